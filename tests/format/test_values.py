"""Decoders against ggml's `gguf` package, and half precision against NumPy."""

import os
import subprocess

import gguf
import numpy as np
import pytest

DECODED_BY_GGUF = (
    *("F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"),
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
)
DEFINED_HERE = ("Q1_0", "Q2_0", "F8_E4M3")
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)

# Random bytes encode infinities and NaNs on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def convert(tmp_path):
    def run_converter(conversion, data):
        source, result = tmp_path / "source", tmp_path / "result"
        source.write_bytes(data)
        subprocess.run([os.environ["FORMAT_CONVERT"], conversion, source, result], check=True)
        return result.read_bytes()

    return run_converter


@pytest.fixture
def assert_decodes(convert):
    def check(name, blocks, expected):
        values = np.frombuffer(convert(name, b"\0" + blocks.tobytes()), np.float32)
        np.testing.assert_array_equal(values, expected.astype(np.float32).ravel())

    return check


def generate_blocks(block_values, block_bytes):
    """Enough to reach every codebook entry, and an odd number, to end inside a superblock."""
    count = (1 << 19) // block_values + 1
    return np.random.default_rng(1).integers(0, 256, (count, block_bytes), np.uint8)


def get_leading_f16(blocks):
    return blocks[:, :2].copy().view(np.float16).astype(np.float32)


@pytest.mark.parametrize("name", DECODED_BY_GGUF)
def test_decoder_agrees_with_ggml(assert_decodes, name):
    type_ = gguf.GGMLQuantizationType[name]
    blocks = generate_blocks(*gguf.GGML_QUANT_SIZES[type_])
    assert_decodes(name, blocks, gguf.dequantize(blocks, type_))


def test_q1_0_is_its_scale_with_a_sign(assert_decodes):
    blocks = generate_blocks(128, 18)
    positive = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    assert_decodes("Q1_0", blocks, get_leading_f16(blocks) * np.where(positive, 1, -1))


def test_q2_0_runs_from_minus_one_to_two_scales(assert_decodes):
    blocks = generate_blocks(64, 18)
    codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2) & 3).reshape(-1, 64)
    assert_decodes("Q2_0", blocks, get_leading_f16(blocks) * (codes - 1))


def test_f8_e4m3_follows_its_definition(assert_decodes):
    codes = np.arange(256)
    exponent, fraction = codes >> 3 & 15, (codes & 7) / 8
    values = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    values[codes & 127 == 127] = np.nan
    assert_decodes("F8_E4M3", codes.astype(np.uint8), np.where(codes < 128, values, -values))


def test_types_have_the_numbers_and_sizes_of_gguf(convert):
    rows = [line.split() for line in convert("list_types", b"").decode().splitlines()]
    expected = {type_.name: (type_.value, *size) for type_, size in gguf.GGML_QUANT_SIZES.items()}
    # The package lacks two types, and gives Q8_1 the f32 scales that ggml has replaced with f16.
    expected |= {"Q2_0": (42, 64, 18), "F8_E4M3": (43, 1, 1), "Q8_1": (9, 32, 36)}
    assert {row[0]: tuple(map(int, row[1:4])) for row in rows} == expected
    assert {row[0] for row in rows if row[4] == "1"} == {*DECODED_BY_GGUF, *DEFINED_HERE}


def assert_identical(values, expected):
    np.testing.assert_array_equal(values, expected)
    np.testing.assert_array_equal(np.signbit(values), np.signbit(expected))


def test_every_half_widens_exactly(convert):
    values = np.frombuffer(convert("half_to_float", EVERY_HALF.tobytes()), np.float32)
    assert_identical(values, EVERY_HALF.astype(np.float32))


def test_doubles_round_to_the_nearest_half_around_every_tie(convert):
    halves = np.append(EVERY_HALF[:0x7C00].astype(np.float64), 65536)
    ties = (halves[:-1] + halves[1:]) / 2
    extremes = [5e-324, 1e-30, 1e300, np.inf, np.nan]
    near_ties = [np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)]
    magnitudes = np.concatenate([halves, *near_ties, extremes])
    doubles = np.concatenate([magnitudes, -magnitudes])
    values = np.frombuffer(convert("half_from_double", doubles.tobytes()), np.float16)
    assert_identical(values, doubles.astype(np.float16))
