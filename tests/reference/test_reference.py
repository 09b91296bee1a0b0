"""The CPU reference against NumPy in float64, with weights that ggml's `gguf` package decodes."""

import os
import subprocess

import gguf
import numpy as np
import pytest

Type = gguf.GGMLQuantizationType
EXPERTS, GET_ROWS = 1, 2
ACTIVATIONS = [
    lambda t: t,
    lambda t: np.maximum(t, 0),
    lambda t: t / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (t + 0.044715 * t**3))),
    lambda t: t / (1 + np.exp(-t)),
]
COMBINATIONS = [lambda old, new: new, np.add, np.multiply]


class Problem:
    """Operands as strided arrays in one block of memory, and the fields that describe them."""

    def __init__(self, path):
        self.path = path
        self.random = np.random.default_rng(1)
        self.memory = np.full(1 << 20, 0xFF, np.uint8)
        self.end = 8
        self.fields = {}

    def add_operand(self, name, values, padding=0, transposed=False):
        stored = values.swapaxes(-1, -2) if transposed else values
        padded = np.ndarray(np.add(stored.shape, padding), values.dtype, self.memory, self.end)
        view = padded[tuple(slice(size) for size in stored.shape)]
        view[...] = stored
        self.fields[f"{name}.offset_bytes"] = self.end
        self.fields[f"{name}.transposed"] = transposed
        strides = ["stride_bytes", "batch_stride_bytes[0]", "batch_stride_bytes[1]"]
        for field, stride in zip(strides, view.strides[-2::-1], strict=False):
            self.fields[f"{name}.{field}"] = stride if padding else 0
        self.end += (padded.nbytes + 15) // 8 * 8
        return view.swapaxes(-1, -2) if transposed else view

    def add_floats(self, name, shape, dtype=np.float32, **layout):
        self.fields[f"{name}.type"] = Type.F16 if dtype == np.float16 else Type.F32
        return self.add_operand(name, self.random.normal(size=shape).astype(dtype), **layout)

    def add_blocks(self, name, shape, type_):
        self.fields[f"{name}.type"] = type_
        blocks = gguf.quantize(self.random.normal(size=shape).astype(np.float32), type_)
        return gguf.dequantize(self.add_operand(name, blocks), type_).astype(np.float64)

    def run_reference(self, fields):
        self.memory.tofile(self.path)
        assignments = [f"{name}={float(value)}" for name, value in (self.fields | fields).items()]
        command = [os.environ["REFERENCE_SOLVE"], self.path, *assignments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def assert_result(self, y, expected, fields):
        """Y is the exact result rounded once, and no other byte changes."""
        result = self.run_reference(fields)
        assert result.returncode == 0, result.stderr
        before, old_y = self.memory.copy(), y.copy()
        self.memory[:] = np.fromfile(self.path, np.uint8)
        np.testing.assert_allclose(y, expected, rtol=np.finfo(y.dtype).eps * 0.501, atol=1e-12)
        y[...] = old_y
        np.testing.assert_array_equal(self.memory, before)


@pytest.fixture
def problem(tmp_path):
    return Problem(tmp_path / "memory")


def multiply_float64(x, w):
    return x.astype(np.float64) @ w.astype(np.float64).swapaxes(-1, -2)


@pytest.mark.parametrize("type_", ["F16", "BF16", "Q4_0", "Q5_1", "Q8_0", "TQ1_0", "MXFP4"])
def test_weights_of_any_type(problem, type_):
    w = problem.add_blocks("w", (7, 512), Type[type_])
    x = problem.add_floats("x", (70, 512))
    problem.assert_result(
        problem.add_floats("y", (70, 7)), multiply_float64(x, w), {"m": 7, "k": 512, "n": 70}
    )


def test_bf16_activations(problem):
    w = problem.add_floats("w", (5, 19))
    x = problem.add_blocks("x", (3, 19), Type.BF16)
    problem.assert_result(
        problem.add_floats("y", (3, 5)), multiply_float64(x, w), {"m": 5, "k": 19, "n": 3}
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("transposed", ["", "w", "x", "y", "wxy"])
def test_batches_broadcast_in_any_layout(problem, transposed, padding, dtype):
    shapes = {"w": (2, 3, 5, 13), "x": (4, 9, 6, 13), "y": (4, 9, 6, 5)}
    w, x, y = (
        problem.add_floats(name, shape, dtype, padding=padding, transposed=name in transposed)
        for name, shape in shapes.items()
    )
    batches = {"w_batches[0]": 3, "w_batches[1]": 2, "batches[0]": 9, "batches[1]": 4}
    expected = multiply_float64(x, w.repeat(2, axis=0).repeat(3, axis=1))
    problem.assert_result(y, expected, {"m": 5, "k": 13, "n": 6} | batches)


@pytest.mark.parametrize("per_matrix", [False, True])
@pytest.mark.parametrize("combine", range(3))
@pytest.mark.parametrize("activation", range(4))
def test_epilogues(problem, activation, combine, per_matrix):
    w, x = problem.add_floats("w", (2, 3, 5, 9)), problem.add_floats("x", (2, 3, 4, 9))
    y = problem.add_floats("y", (2, 3, 4, 5))
    scales = problem.add_floats("ending.scales", (6,)).reshape(2, 3, 1, 1)
    bias = problem.add_floats("ending.bias", (6, 5), padding=2).reshape(2, 3, 1, 5)
    biased = -0.75 * multiply_float64(x, w) * scales + (bias if per_matrix else bias[0, 0])
    fields = {"m": 5, "k": 9, "n": 4, "w_batches[0]": 3, "w_batches[1]": 2, "ending.scale": -0.75}
    fields |= {"ending.activation": activation, "ending.combine": combine}
    fields |= {"ending.bias_per_matrix": per_matrix}
    problem.assert_result(y, COMBINATIONS[combine](y, ACTIVATIONS[activation](biased)), fields)


@pytest.mark.parametrize("combine", range(3))
@pytest.mark.parametrize("x_per_slot", [False, True])
def test_experts_give_zeros_for_ids_out_of_range(problem, x_per_slot, combine):
    w = problem.add_blocks("w", (3, 5, 32), Type.Q4_0)
    x = problem.add_floats("x", (90, 2, 32) if x_per_slot else (90, 32), padding=1)
    y = problem.add_floats("y", (90, 2, 5), padding=1)
    ids = problem.add_operand("ids", problem.random.integers(-1, 4, (90, 2), np.int32), padding=3)
    scales, bias = (
        problem.add_floats("ending.scales", (3,)),
        problem.add_floats("ending.bias", (3, 5)),
    )

    clamped_ids = ids.clip(0, 2)
    token_rows = x.reshape(90, -1, 1, 32)
    result = (
        multiply_float64(token_rows, w[clamped_ids])[:, :, 0] * scales[clamped_ids, None]
        + bias[clamped_ids]
    )
    result[ids != clamped_ids] = 0
    fields = {"operation": EXPERTS, "m": 5, "k": 32, "n": 90, "slots": 2, "w_batches[0]": 3}
    fields |= {"x_per_slot": x_per_slot, "ending.bias_per_matrix": 1, "ending.combine": combine}
    problem.assert_result(y, COMBINATIONS[combine](y, result), fields)


@pytest.mark.parametrize("transposed", [False, True])
def test_get_rows(problem, transposed):
    w = problem.add_blocks("w", (4, 64), Type.Q8_0)
    problem.add_operand("ids", np.array([3, 0, 4, 3, -1], np.int32))
    y = problem.add_floats("y", (5, 64), padding=1, transposed=transposed)
    expected = [w[3], w[0], 0 * w[0], w[3], 0 * w[0]]
    problem.assert_result(y, expected, {"operation": GET_ROWS, "m": 4, "k": 64, "n": 5})


def test_an_empty_sum_is_zero_before_the_bias(problem):
    bias = problem.add_floats("ending.bias", (5,))
    problem.assert_result(problem.add_floats("y", (2, 5)), [bias, bias], {"m": 5, "k": 0, "n": 2})


def test_an_operand_past_its_buffer_is_rejected(problem):
    problem.add_floats("y", (1, 5))
    result = problem.run_reference({"m": 5, "k": 1 << 16, "n": 1})
    assert result.returncode == 1
    assert "W ends at byte" in result.stderr
