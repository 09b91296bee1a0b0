"""Runs the command as a user would."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

BUILD = Path(os.environ["ANYMUL_TEST_BUILD"]).resolve()
GPU_BACKENDS = os.environ["ANYMUL_TEST_BACKENDS"].split()
MUL = ("mul", "model.gguf", "w", "x.npy", "-o", "y.npy")
REFERENCE_MUL = (*MUL, "--backend", "reference")


def run_command(*arguments, program="anymul", **options):
    command = [BUILD / program, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def assert_succeeds(*arguments, **options):
    """Returns the output of a run that must assert_succeeds."""
    result = run_command(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_fails(*arguments, **options):
    """Returns the one-line error message of a run that must fail."""
    result = run_command(*arguments, **options)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    assert result.stderr.startswith("anymul: ")
    assert result.stderr.count("\n") == 1
    return result.stderr


def inject_faults(**settings: object) -> dict:
    """Returns the run_command() options that select fault_injector.c and set its variables."""
    variables = {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()}
    return {"program": "anymul_fault_injector", "env": {**os.environ, **variables}}


def read_directory() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def run_inspect(path="model.gguf"):
    return json.loads(assert_succeeds("inspect", path, "--json"))


def run_mul(x, *, backend="reference", model="model.gguf", tensor="w", extra=()):
    np.save("x.npy", x)
    assert_succeeds("mul", model, tensor, "x.npy", "-o", "y.npy", "--backend", backend, *extra)
    return np.load("y.npy")


def generate_activations(*shape):
    return np.random.default_rng(1).standard_normal(shape, dtype=np.float32)


def assert_rows_match(y, expected, tolerance=1e-6):
    assert (y.dtype, y.shape) == (np.float32, expected.shape)
    errors = np.linalg.norm(y - expected, axis=-1)
    assert np.all(errors <= tolerance * np.linalg.norm(expected, axis=-1))
