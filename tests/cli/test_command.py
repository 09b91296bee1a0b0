"""The command line itself, `devices`, and operation without a driver."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    GPU_BACKENDS,
    MUL,
    REFERENCE_MUL,
    assert_fails,
    assert_rows_match,
    assert_succeeds,
    generate_activations,
)
from models import write_single_tensor_model

ROOT = Path(__file__).parents[2]
TIERS = ["vector", "tiled", "staged", "direct"]


def list_commands():
    return re.findall(r"^  ([a-z]+) ", assert_succeeds("--help"), re.MULTILINE)


def test_version_matches_the_header():
    header = (ROOT / "include/anymul/anymul.h").read_text(encoding="utf-8")
    version = re.search(r'ANYMUL_VERSION "(.*)"', header)[1]
    assert assert_succeeds("--version") == f"anymul {version}\n"


def test_each_command_has_its_own_help():
    assert {"devices", "inspect", "mul"} <= set(list_commands())
    for command in list_commands():
        assert assert_succeeds(command, "--help").startswith(f"Usage: anymul {command}")


@pytest.mark.parametrize("manual", ["docs/command.md", "tools/cli/anymul.1"])
def test_manual_names_every_command_and_option(manual):
    text = (ROOT / manual).read_text(encoding="utf-8").replace("\\-", "-")
    mentioned = set(re.findall(r"-[a-z-]+", text))
    for command in list_commands():
        assert f"anymul {command}" in text
        for spellings in re.findall(
            r"(?:(-[a-z]), )?(--[a-z-]+)", assert_succeeds(command, "--help")
        ):
            assert mentioned.intersection(spellings)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "a command is required"),
        ("multiply", "unknown command 'multiply'"),
        ("inspect", "too few arguments (0 of 1); usage: anymul inspect MODEL.gguf"),
        ("inspect a b", "unexpected argument 'b'"),
        ("inspect a --jso", "unknown option '--jso'"),
        ("inspect a --ids b", "unknown option '--ids'"),
        ("inspect a --json=yes", "--json ('yes') must be given without a value"),
        ("devices --device", "--device requires a value"),
        ("devices --device -1", "--device ('-1') must be an integer"),
        ("devices --device 1x", "--device ('1x') must be an integer"),
        ("devices --device 4294967296", "must be an integer from 0 to 4294967295"),
        ("devices --backend cuda", "--backend ('cuda') must be vulkan, webgpu or reference"),
        ("devices --backend reference", "--backend (reference) must be vulkan or webgpu"),
        ("devices --max-tier fast", "--max-tier ('fast') must be vector"),
        ("mul a b c", "add -o Y.npy"),
    ],
)
def test_invalid_command_line_is_rejected(arguments, cause):
    assert cause in assert_fails(*arguments.split())


def test_options_are_accepted_anywhere_before_a_double_dash():
    w = write_single_tensor_model("F32", 3, 8)
    np.save("-x.npy", generate_activations(2, 8))
    assert_succeeds(
        "--backend=reference", "mul", "model.gguf", "--output=y.npy", "--", "w", "-x.npy"
    )
    assert_rows_match(np.load("y.npy"), generate_activations(2, 8) @ w.T)


def test_devices_lists_every_back_end_of_the_build():
    devices = json.loads(assert_succeeds("devices", "--json"))
    assert {device["backend"] for device in devices} == set(GPU_BACKENDS)
    table = assert_succeeds("devices")
    for device in devices:
        assert device["tiers"] in (TIERS[:2], TIERS[:3], TIERS)
        assert f"{device['backend']} {device['index']}: {device['name']}\n" in table
        assert ", ".join(device["tiers"]) + "\n" in table


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_options_select_the_device_and_cap_its_tiers(backend):
    choice = ("devices", "--json", "--backend", backend, "--device")
    [device] = json.loads(assert_succeeds(*choice, "0", "--max-tier", "vector"))
    assert (device["backend"], device["index"], device["tiers"]) == (backend, 0, ["vector"])
    assert "99" in assert_fails(*choice, "99")


@pytest.mark.parametrize("backend", [name for name in GPU_BACKENDS if name == "vulkan"])
def test_without_a_driver_only_gpu_work_fails(backend):
    w = write_single_tensor_model("Q8_0", 3, 32)
    np.save("x.npy", generate_activations(2, 32))
    driverless_environment = {**os.environ, "VK_DRIVER_FILES": str(Path("none.json").resolve())}
    for arguments in (["devices"], MUL):
        message = assert_fails(*arguments, "--backend", backend, env=driverless_environment)
        assert "Vulkan" in message
        assert "driver" in message
    assert "Q8_0" in assert_succeeds("inspect", "model.gguf", env=driverless_environment)
    assert_succeeds(*REFERENCE_MUL, env=driverless_environment)
    assert_rows_match(np.load("y.npy"), generate_activations(2, 32) @ w.T)
