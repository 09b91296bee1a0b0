"""`anymul tune` and --tuning, as a user runs them."""

import csv
import errno
import json
import re
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
from harness import (
    GPU_BACKENDS,
    MUL,
    assert_fails,
    assert_rows_match,
    assert_succeeds,
    generate_activations,
    inject_faults,
    read_directory,
    run_command,
    run_mul,
)
from models import generate_weights, write_model, write_single_tensor_model

TILED = ("--max-tier", "tiled")
SHAPE = ("--type", "F16", "-m", "32", "-k", "256")
SMALL_SEARCH = ("--max-tier", "vector", "-n", "1")
for_each_backend = pytest.mark.parametrize("backend", GPU_BACKENDS)


def write_tuning(backend, *entries, newline="\n"):
    """Follows docs/tuning.md, and shares no code with the library's writer."""
    [device] = json.loads(
        assert_succeeds("devices", "--json", "--backend", backend, "--device=0", *TILED)
    )
    name = re.sub(rb"[^ -~]", b"?", device["name"].encode()).decode()
    lines = ["anymul tuning 1", f"backend {backend}", f"device {name}", *entries]
    text = "".join(f"{line}\n" for line in lines)
    Path("t").write_text(f"{text}crc32 {zlib.crc32(text.encode()):08x}\n", newline=newline)


def list_kernels(*arguments):
    rows = csv.DictReader(
        assert_succeeds("bench", "--csv", *SHAPE, *TILED, *arguments).splitlines()
    )
    return [row["kernel"] for row in rows]


@for_each_backend
def test_file_contains_the_printed_choices_and_loads(backend):
    w = generate_weights("F16", 32, 256)
    others = {
        "same": w,
        "norm": generate_weights("F32", 8),
        "experts": generate_weights("F16", 2, 8, 8),
    }
    write_model({"w": w, **others})
    choice = ("--backend", backend, "--max-tier", "vector")
    output = assert_succeeds(
        "tune", "model.gguf", "-o", "é t", "-n", "2,1", *choice, **inject_faults()
    )
    assert re.findall(r"^\w+ m=\d+ k=\d+", output, re.MULTILINE) == ["F16 m=32 k=256"]
    assert re.findall(r"^ +(\d+) ", output, re.MULTILINE) == ["1", "2"]

    choices = re.findall(r"^ +(\d+) .* (\S+), splits=(\d+)$", output, re.MULTILINE)
    assert [n for n, _, _ in choices] == ["1", "2"]
    assert len(re.findall(r" 2000\.0 +1000\.0 +2\.00", output)) == 2
    entry = "F16 m=32 k=256 n={0}-{0} kernel={1} splits={2}"
    write_tuning(backend, *(entry.format(*entry_fields) for entry_fields in choices))
    assert Path("é t").read_bytes() == Path("t").read_bytes()
    x = generate_activations(2, 256)
    assert_rows_match(run_mul(x, extra=(*choice, "--tuning", "é t")), x @ w.values.T, 1e-5)


@for_each_backend
def test_an_entry_changes_the_kernel_within_its_range_and_the_cap(backend):
    vector_kernel, tiled_kernel = list_kernels("--backend", backend, "-n", "1,200")
    assert (vector_kernel[:6], tiled_kernel[:5]) == ("vector", "tiled")
    write_tuning(backend, f"F16 m=32 k=256 n=2-3 kernel={tiled_kernel} splits=2", newline="\r\n")
    tuned = ("--backend", backend, "--tuning", "t")
    assert list_kernels(*tuned, "-n", "1,2,3") == [vector_kernel, tiled_kernel, tiled_kernel]
    assert list_kernels(*tuned, "-n", "2", "--max-tier", "vector")[0].startswith("vector")

    w = write_single_tensor_model("F16", 32, 256)
    x = generate_activations(3, 256)
    assert_rows_match(run_mul(x, extra=(*tuned, *TILED)), x @ w.T, 1e-5)


@pytest.mark.parametrize(
    "command", [("bench",), ("check",), MUL], ids=lambda arguments: arguments[0]
)
def test_a_bad_file_stops_each_command_with_the_reason(command):
    write_single_tensor_model("F16", 32, 256)
    np.save("x.npy", generate_activations(1, 256))
    arguments = (*command, *TILED, "--tuning")
    assert "missing" in assert_fails(*arguments, "missing")
    assert "not a tuning file" in assert_fails(*arguments, "model.gguf")
    write_tuning(GPU_BACKENDS[0])
    Path("t").write_text(Path("t").read_text().replace("device ", "device x"))
    assert "checksum" in assert_fails(*arguments, "t")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "add -o FILE"),
        ("-o model.gguf", "--output (model.gguf) must be a tuning file"),
        ("-o t model.gguf", "only stacked matrices"),
        ("-o no/directory", "cannot write no/directory"),
        ("-o .", "not a regular file"),
        ("--output=", "the length of the output path (0)"),
        ("-o t missing.gguf", "missing.gguf"),
        ("-o t --tuning t", "--tuning (t) must not be given"),
        ("-o t -n 4097", "--n (4097) must be at most 4096"),
        ("-o t --type all -m 1,2,3,4", "(2320) must be at most 1024"),
        ("-o t --backend reference", "--backend (reference) must be vulkan or webgpu"),
    ],
)
def test_invalid_arguments_name_the_cause_and_change_no_file(arguments, cause):
    write_single_tensor_model("F16", 2, 8, 8)
    Path("t").write_text("anymul tuning 1\n")
    before = read_directory()
    assert cause in assert_fails("tune", *arguments.split())
    assert read_directory() == before


def run_interrupted_tune(number: signal.Signals, **faults: int) -> None:
    """Tunes matrices with m = 32 and m = 64."""
    arguments = ("tune", "-o", "t", "--type", "F16", "-m", "32,64", "-k", "256", *SMALL_SEARCH)
    result = run_command(
        *arguments,
        **inject_faults(**faults),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert result.returncode == -number, result.stderr
    assert list(read_directory()) == [Path("t")]


def read_tuned_row_counts() -> list[str]:
    assert len(list_kernels("--tuning", "t", "-n", "1")) == 1
    return re.findall(r" m=(\d+) ", Path("t").read_text())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE])
def test_a_signal_saves_the_finished_matrices(number):
    run_interrupted_tune(number, search_signal=int(number), search_count=2)
    assert read_tuned_row_counts() == ["32"]


def test_a_signal_during_the_write_saves_every_matrix():
    run_interrupted_tune(signal.SIGINT, write_signal=int(signal.SIGINT))
    assert read_tuned_row_counts() == ["32", "64"]


@pytest.mark.parametrize(("search_count", "expected"), [(1, ["64"]), (2, ["32", "64"])])
def test_a_signal_keeps_the_existing_entries(search_count, expected):
    entry = "F16 m=64 k=256 n=1-1 kernel=vector-1x1x8-16x1-d2-raw splits=37"
    write_tuning(GPU_BACKENDS[0], entry)
    run_interrupted_tune(signal.SIGINT, search_signal=int(signal.SIGINT), search_count=search_count)
    assert read_tuned_row_counts() == expected
    assert entry in Path("t").read_text()


@pytest.mark.parametrize(
    ("encoding", "suffix"), [("utf-8-sig", ""), ("utf-8", "\n"), ("utf-8-sig", "\r\n \t\r\n")]
)
def test_a_file_saved_by_an_editor_applies_and_can_be_replaced(encoding, suffix):
    [kernel] = list_kernels("-n", "200")
    write_tuning(GPU_BACKENDS[0], f"F16 m=32 k=256 n=1-1 kernel={kernel} splits=1")
    Path("t").write_bytes((Path("t").read_text() + suffix).encode(encoding))
    assert list_kernels("-n", "1") != list_kernels("--tuning", "t", "-n", "1") == [kernel]
    assert_succeeds("tune", "-o", "t", *SHAPE, *SMALL_SEARCH, **inject_faults())
    assert kernel.encode() not in Path("t").read_bytes()


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_named(encoding, mark):
    Path("t").write_text(f"{mark}anymul tuning 1\n", encoding=encoding)
    assert "encoded as UTF-16: save it as UTF-8" in assert_fails("bench", "--tuning", "t")


def test_results_that_cannot_be_saved_are_printed():
    result = run_command(
        "tune", "-o", "t", *SHAPE, *SMALL_SEARCH, **inject_faults(write_errno=errno.ENOSPC)
    )
    assert result.returncode == 1
    assert "cannot write t: No space left" in result.stderr
    assert read_directory() == {}
    Path("t").write_text(result.stdout[result.stdout.index("anymul tuning 1") :])
    assert len(list_kernels("--tuning", "t", "-n", "1")) == 1
