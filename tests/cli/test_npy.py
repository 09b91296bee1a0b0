"""Every form of an .npy file gives the result of the plain one, and invalid files are rejected."""

import io
from pathlib import Path

import numpy as np
import pytest
from harness import (
    REFERENCE_MUL,
    assert_fails,
    assert_rows_match,
    assert_succeeds,
    generate_activations,
)
from models import write_single_tensor_model


def save_to_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def encode_npy(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def encode_npy_with_shape(shape):
    return encode_npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def assert_product(file, x):
    w = write_single_tensor_model("F32", 3, 8)
    Path("x.npy").write_bytes(file)
    assert_succeeds(*REFERENCE_MUL)
    assert_rows_match(np.load("y.npy"), x.astype(np.float64) @ w.T)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_version_width_and_order(version, dtype, order):
    x = generate_activations(2, 3, 5, 8).astype(dtype, order=order)
    assert_product(save_to_bytes(x, (version, 0)), x)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 8L), }\n",
        '{"shape":(2,8,),"fortran_order":False,"descr":"<f4"}',
    ],
)
def test_headers_as_other_programs_write_them(header):
    assert_product(
        encode_npy(header, generate_activations(2, 8).tobytes()), generate_activations(2, 8)
    )


INVALID_FILES = {
    "empty": (b"", "is not an .npy file"),
    "text": (b"1, 2, 3, 4, 5, 6, 7, 8", "is not an .npy file"),
    "truncated in the header": (save_to_bytes(np.ones(8))[:40], "is incomplete"),
    "truncated in the values": (save_to_bytes(np.ones(8))[:-3], "is incomplete: it lacks 3 bytes"),
    "version 4": (b"\x93NUMPY\4\0\0\0\0\0", "version 4"),
    "huge header": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "limit of 65535 bytes"),
    "no shape": (encode_npy("{'descr': '<f4', 'fortran_order': False}"), "corrupt header"),
    "negative size": (encode_npy_with_shape((-1, 8)), "corrupt header"),
    "size that wraps to zero": (encode_npy_with_shape((2**61, 8)), "is incomplete"),
    "five dimensions": (save_to_bytes(np.ones((1, 1, 1, 1, 8))), "limit of 4 dimensions"),
    "integers": (save_to_bytes(np.ones(8, np.int64)), "'<i8', not float16, float32 or float64"),
    "complex": (save_to_bytes(np.ones(8, np.complex64)), "'<c8'"),
    "pickled": (save_to_bytes(np.ones(8, object)), "'|O'"),
    "records": (save_to_bytes(np.ones(8, "f4,f4")), "does not contain a numeric array"),
    "beyond float32": (save_to_bytes(np.full(8, 1e300)), "1e+300, which is too large for float32"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_is_rejected(case):
    file, cause = INVALID_FILES[case]
    write_single_tensor_model("F32", 3, 8)
    Path("x.npy").write_bytes(file)
    message = assert_fails(*REFERENCE_MUL)
    assert message.startswith("anymul: x.npy ")
    assert cause in message


def test_ids_must_be_integers():
    write_single_tensor_model("F32", 2, 3, 8)
    np.save("x.npy", generate_activations(1, 8))
    np.save("ids.npy", np.ones((1, 1)))
    assert "'<f8', not integers" in assert_fails(*REFERENCE_MUL, "--ids", "ids.npy")
