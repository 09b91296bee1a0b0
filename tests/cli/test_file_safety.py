"""No command replaces an input, leaves a temporary file, or uses a file that changed meanwhile."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import (
    GPU_BACKENDS,
    MUL,
    REFERENCE_MUL,
    assert_fails,
    assert_succeeds,
    generate_activations,
    inject_faults,
    read_directory,
    run_command,
)
from models import generate_weights, write_model

SHARDS = [f"model-0000{i}-of-00002.gguf" for i in (1, 2)]
MUL_WITH_ALL_INPUTS = ("mul", SHARDS[0], "w", "x.npy", "--ids", "ids.npy", "--tuning", "tuning")


def write_all_inputs() -> None:
    tensors = {"other": generate_weights("F32", 2, 8), "w": generate_weights("F32", 2, 3, 8)}
    write_model(tensors, split_max_tensors=1)
    np.save("x.npy", generate_activations(1, 8))
    np.save("ids.npy", np.zeros((1, 1), np.int32))
    Path("tuning").write_text("anymul tuning 1\n")


def write_mul_inputs() -> None:
    """The model spans several pages of any size."""
    weights = generate_weights("F32", 1, 256)
    weights.blocks = np.tile(weights.blocks, (256, 1))
    write_model({"w": weights})
    np.save("x.npy", generate_activations(2, 256))
    Path("y.npy").write_text("previous result")


def create_alias(kind: str, path: str) -> str:
    if kind in ("symlink", "link"):
        getattr(os, kind)(path, "alias")
        return "alias"
    os.symlink(".", "directory")
    return {"same": path, "absolute": str(Path(path).resolve()), "nested": f"directory/{path}"}[
        kind
    ]


@pytest.mark.parametrize("kind", ["same", "absolute", "nested", "symlink", "link"])
@pytest.mark.parametrize(
    ("command", "path"),
    [
        *((MUL_WITH_ALL_INPUTS, path) for path in [*SHARDS, "x.npy", "ids.npy", "tuning"]),
        *((("tune", SHARDS[0]), path) for path in SHARDS),
    ],
)
def test_output_must_not_be_an_input(command, path, kind):
    write_all_inputs()
    output_path = create_alias(kind, path)
    expected = read_directory()
    message = assert_fails(*command, "-o", output_path, "--backend", "reference")
    assert f"--output ({output_path}) must not be the same file as the input {path}" in message
    assert read_directory() == expected


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o666, 0o755], ids=oct)
def test_replaced_output_keeps_its_mode_under_any_umask(mode):
    write_mul_inputs()
    Path("y.npy").chmod(mode)
    assert_succeeds(*REFERENCE_MUL, umask=0o077)
    assert np.load("y.npy").shape == (2, 256)
    assert Path("y.npy").stat().st_mode & 0o777 == mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root changes a file's owner")
def test_replaced_output_keeps_its_owner_and_group():
    write_mul_inputs()
    os.chown("y.npy", 1234, 5678)
    assert_succeeds(*REFERENCE_MUL)
    assert (Path("y.npy").stat().st_uid, Path("y.npy").stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_read_only_output_is_not_replaced():
    write_mul_inputs()
    Path("y.npy").chmod(0o444)
    assert "cannot write y.npy" in assert_fails(*REFERENCE_MUL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_during_the_write_changes_no_file(number):
    write_mul_inputs()
    expected = read_directory()
    result = run_command(
        *REFERENCE_MUL,
        **inject_faults(write_signal=int(number)),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert result.returncode == -number
    assert read_directory() == expected


def test_ignored_signal_stays_ignored():
    write_mul_inputs()
    assert_succeeds(
        *REFERENCE_MUL,
        **inject_faults(write_signal=int(signal.SIGHUP)),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    assert np.load("y.npy").shape == (2, 256)


def assert_fails_after_truncation(command: tuple, path: str, map_count: int, size: int) -> None:
    expected = f"anymul: {path} was truncated from {Path(path).stat().st_size} to {size} bytes"
    result = run_command(*command, **inject_faults(path=path, map_count=map_count, size_bytes=size))
    assert result.returncode == 1
    assert expected in result.stderr
    assert Path("y.npy").read_text() == "previous result"
    assert not list(Path().glob("*.part"))


@pytest.mark.parametrize("map_count", [1, 2])
@pytest.mark.parametrize(
    "command",
    [
        MUL,
        *((name, "model.gguf") for name in ("inspect", "check", "bench")),
        ("tune", "model.gguf", "-o", "t"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_model_truncated_before_its_header_is_read(command, map_count):
    write_mul_inputs()
    assert_fails_after_truncation(command, "model.gguf", map_count, 0)


# Reading past the last page raises SIGBUS, but the rest of that page reads as zeros.
@pytest.mark.parametrize("lost_bytes", [200_000, 4])
@pytest.mark.parametrize(
    "command",
    [
        *((*MUL, "--backend", backend) for backend in ["reference", *GPU_BACKENDS]),
        ("check", "model.gguf", "--max-tier", "vector"),
    ],
    ids=" ".join,
)
def test_model_truncated_before_its_tensor_is_read(command, lost_bytes):
    write_mul_inputs()
    size = Path("model.gguf").stat().st_size - lost_bytes
    assert_fails_after_truncation(command, "model.gguf", 2, size)


@pytest.mark.parametrize("path", ["x.npy", "ids.npy", "tuning"])
def test_other_input_truncated_while_open(path):
    write_all_inputs()
    Path("y.npy").write_text("previous result")
    assert_fails_after_truncation((*MUL_WITH_ALL_INPUTS, "-o", "y.npy"), path, 1, 0)


def test_other_shard_truncated_while_open():
    write_all_inputs()
    Path("y.npy").write_text("previous result")
    command = (*MUL_WITH_ALL_INPUTS, "-o", "y.npy", "--backend", "reference")
    assert_fails_after_truncation(command, SHARDS[1], 1, Path(SHARDS[1]).stat().st_size - 64)


def test_model_rewritten_in_place_while_open():
    write_mul_inputs()
    size = Path("model.gguf").stat().st_size
    faults = inject_faults(path="model.gguf", map_count=2, size_bytes=size)
    assert "model.gguf was modified while it was open" in assert_fails(*REFERENCE_MUL, **faults)
