"""`anymul mul` and the first example, against NumPy's float64 on weights that `gguf` decodes."""

import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import (
    GPU_BACKENDS,
    REFERENCE_MUL,
    assert_fails,
    assert_rows_match,
    assert_succeeds,
    generate_activations,
    run_command,
    run_mul,
)
from models import generate_weights, write_model, write_single_tensor_model

TYPES = """F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ1_S IQ1_M IQ2_XXS IQ2_XS
    IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4"""


@pytest.fixture(params=["reference", *GPU_BACKENDS])
def assert_product(request):
    """Keeps to the f32 tiers, whose errors stay small even where a short row's sums cancel."""

    def assert_matches(x, expected, *extra):
        y = run_mul(x, backend=request.param, extra=("--max-tier", "tiled", *extra))
        assert_rows_match(y, expected, 1e-5)

    return assert_matches


@pytest.mark.parametrize("type_name", TYPES.split())
def test_every_type(assert_product, type_name):
    w = write_single_tensor_model(type_name, 19, 512)
    assert_product(generate_activations(3, 512), generate_activations(3, 512) @ w.T)


@pytest.mark.parametrize("backend", GPU_BACKENDS)
def test_default_tier_meets_the_error_bound(backend):
    w = write_single_tensor_model("Q8_0", 300, 96)
    assert_rows_match(
        run_mul(generate_activations(37, 96), backend=backend),
        generate_activations(37, 96) @ w.T,
        1e-3,
    )


@pytest.mark.parametrize("rows", [(), (1,), (37,), (0,), (3, 2), (2, 3, 2), (0, 2)], ids=str)
def test_matrix_broadcasts_over_any_batch_shape(assert_product, rows):
    w = write_single_tensor_model("Q4_0", 19, 96)
    assert_product(generate_activations(*rows, 96), generate_activations(*rows, 96) @ w.T)


def test_a_vector_leaves_no_axis_for_m(assert_product):
    w = write_single_tensor_model("F32", 33)
    assert_product(generate_activations(5, 33), generate_activations(5, 33) @ w)


@pytest.mark.parametrize(
    ("w_batches", "x_batches"),
    [((3,), (3,)), ((2,), (6,)), ((2, 3), (2, 3)), ((2, 3), (4, 6)), ((3,), (2, 6))],
    ids=str,
)
def test_each_matrix_broadcasts_over_consecutive_batches(assert_product, w_batches, x_batches):
    w = write_single_tensor_model("Q8_0", *w_batches, 7, 64)
    x = generate_activations(*x_batches, 5, 64)
    for axis in range(-w.ndim, -2):
        w = np.repeat(w, x.shape[axis] // w.shape[axis], axis)
    assert_product(x, x @ w.swapaxes(-1, -2))


@pytest.mark.parametrize("id_type", ["<i4", ">i8"])
@pytest.mark.parametrize("rows", [(4,), (4, 2)], ids=["shared", "per slot"])
def test_experts(assert_product, id_type, rows):
    w = write_single_tensor_model("Q8_0", 5, 19, 256)
    ids = np.array([[0, 4], [3, 3], [4, 2], [1, 0]], id_type)
    np.save("ids.npy", ids)
    x = generate_activations(*rows, 256)
    assert_product(x, (w[ids] @ x.reshape(4, -1, 256, 1))[..., 0], "--ids", "ids.npy")


@pytest.mark.parametrize(
    ("id_type", "invalid_id", "expected"),
    [
        ("<i4", 2, "ids[2, 1] (2) must be from 0 to 1"),
        ("i1", -1, "ids[2, 1] (-1) must be from 0 to 1"),
        ("u1", 255, "ids[2, 1] (255) must be"),
        (">i8", -(2**31), "ids[2, 1] (-2147483648) must be"),
        ("<i8", 2**32 + 1, "ids.npy contains the id 4294967297"),
        ("<i8", -(2**63), "ids.npy contains the id -9223372036854775808"),
        ("<u8", 2**64 - 1, "ids.npy contains the id 18446744073709551615"),
    ],
)
def test_an_id_out_of_range_is_named(id_type, invalid_id, expected):
    write_single_tensor_model("F32", 2, 3, 8)
    np.save("x.npy", generate_activations(3, 8))
    np.save("ids.npy", np.array([[0, 1], [1, 0], [1, invalid_id]], id_type))
    assert expected in assert_fails(*REFERENCE_MUL, "--ids", "ids.npy")
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    ("w_shape", "x_shape", "ids_shape", "cause"),
    [
        (
            (3, 8),
            (8, 3),
            None,
            "(8, 3), but its last dimension must be k = 8, as W has shape (3, 8)",
        ),
        ((3, 1), (), None, "must be k = 1"),
        ((2, 3, 8), (4, 8), None, "for experts, give --ids"),
        ((2, 3, 8), (3, 4, 8), None, "must have batch sizes that are multiples"),
        ((3, 8), (0, 2**32, 8), None, "must have sizes of at most 4294967295"),
        ((3, 8), (4, 8), (4, 2), "W, (3, 8), must be (experts, m, k)"),
        ((2, 3, 8), (4, 8), (4,), "--ids, (4,), must be (n, slots)"),
        ((2, 3, 8), (5, 8), (4, 2), "X, (5, 8), must be (n, k) or (n, slots, k)"),
        ((2, 3, 8), (4, 3, 8), (4, 2), "X, (4, 3, 8), must be (n, k) or (n, slots, k)"),
    ],
)
def test_incompatible_shapes_are_rejected(w_shape, x_shape, ids_shape, cause):
    write_single_tensor_model("F32", *w_shape)
    np.save("x.npy", generate_activations(*x_shape))
    np.save("ids.npy", np.zeros(ids_shape or (), np.int32))
    Path("y.npy").write_text("previous")
    assert cause in assert_fails(*REFERENCE_MUL, *(["--ids", "ids.npy"] if ids_shape else []))
    assert Path("y.npy").read_text() == "previous"


def run_with_file_size_limit(signal_handler):
    def set_limits():
        signal.signal(signal.SIGXFSZ, signal_handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    write_single_tensor_model("F32", 64, 8)
    np.save("x.npy", generate_activations(64, 8))
    Path("y.npy").write_text("previous")
    return run_command(*REFERENCE_MUL, preexec_fn=set_limits)


def test_failed_write_preserves_the_output():
    assert "cannot write y.npy" in run_with_file_size_limit(signal.SIG_IGN).stderr
    assert Path("y.npy").read_text() == "previous"
    assert sorted(os.listdir()) == ["model.gguf", "x.npy", "y.npy"]


def test_signal_during_the_write_preserves_the_output():
    assert run_with_file_size_limit(signal.SIG_DFL).returncode == -signal.SIGXFSZ
    assert Path("y.npy").read_text() == "previous"
    assert sorted(os.listdir()) == ["model.gguf", "x.npy", "y.npy"]


def test_output_keeps_its_symlink_and_mode():
    w = write_single_tensor_model("F32", 3, 8)
    Path("target").touch(0o600)
    Path("y.npy").symlink_to("target")
    run_mul(generate_activations(8))
    assert_rows_match(np.load("target"), generate_activations(8) @ w.T)
    assert Path("target").stat().st_mode & 0o777 == 0o600


def test_non_regular_output_is_not_replaced():
    write_single_tensor_model("F32", 3, 8)
    np.save("x.npy", generate_activations(8))
    os.mkfifo("y.npy")
    assert "not a regular file" in assert_fails(*REFERENCE_MUL)
    assert Path("y.npy").is_fifo()


def test_paths_and_names_with_spaces_and_accents():
    Path("mes modèles").mkdir()
    model, x, y = (f"mes modèles/{name}" for name in ("été 模型.gguf", "x ñ.npy", "y ü.npy"))
    weights = generate_weights("F16", 3, 8)
    write_model({"poids é": weights}, model)
    np.save(x, generate_activations(8))
    assert_succeeds("mul", model, "poids é", x, "-o", y, "--backend", "reference")
    assert_rows_match(np.load(y), generate_activations(8) @ weights.values.T)


def test_the_first_example_prints_the_sum_of_each_row():
    w = write_single_tensor_model("Q8_0", 300, 96)
    output = assert_succeeds("model.gguf", "w", program="first_multiply")
    assert_rows_match(np.array(output.split(), np.float32), w.sum(axis=1), 1e-3)
    mistyped = run_command("model.gguf", "v", program="first_multiply")
    assert (mistyped.returncode, mistyped.stdout) == (1, "")
    assert "did you mean 'w'" in mistyped.stderr
