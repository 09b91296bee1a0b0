"""The peer that times ggml's Vulkan back end."""

import os

import pytest
from programs import (
    BUILD,
    SMALL_MATRIX,
    SMALL_NODE_SIZES,
    assert_succeeds,
    parse_columns,
    parse_rows,
    run_bench,
    run_program,
)

PEER = (BUILD / "ggml_peer", f"{os.environ['ANYMUL_TEST_LLAMA']}/libggml-vulkan.so")
CASE = ("suite", "operation", "type", "m", "k", "n", "matrices", "products")
HEADER = f"backend,{','.join(CASE)}\n"


def test_peer_times_every_multiplication_case():
    listed = run_bench("--suite", "costs,attention,experts,endings", *SMALL_MATRIX, "--list")
    measured = assert_succeeds(*PEER, input=listed)
    assert parse_columns(measured, *CASE) == [
        each for each in parse_columns(listed, *CASE) if each[0] != "costs"
    ]
    assert all(float(row["us"]) > 0 for row in parse_rows(measured))


def test_peer_times_every_node_case():
    listed = run_bench(
        "--suite", "fused-attention,memory", "--type", "F32", *SMALL_NODE_SIZES, "--list"
    )
    assert parse_columns(assert_succeeds(*PEER, input=listed), *CASE) == parse_columns(
        listed, *CASE
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a CSV"),
        (HEADER + "none,quick,plain,F16,8\n", "field count of a line (5)"),
        (HEADER + "none,quick,nope,F16,8,8,1,1,1\n", "operation ('nope') must be"),
        (HEADER + "none,quick,plain,Q4_0,8,8,1,1,1\n", "multiple of 32"),
        (HEADER + "none,quick,experts,F16,8,8,1,2,4\n", "are invalid for operation"),
        (HEADER + "none,quick,keys,F16,8,8,1,3,4\n", "are invalid for operation"),
        (HEADER + "none,quick,plain,F16,8,8,1,1,4\n", "are invalid for operation"),
    ],
)
def test_invalid_input_is_rejected(text, cause):
    result = run_program(*PEER, input=text)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
