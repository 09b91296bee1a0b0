"""`anymul bench`: which cases it lists, and what it prints for them."""

from itertools import product

import gguf
import numpy as np
import pytest
from programs import (
    BUILD,
    SMALL_MATRIX,
    SMALL_NODE_SIZES,
    parse_columns,
    parse_rows,
    run_bench,
    run_program,
)


def test_grid_has_six_types_three_shapes_and_eight_n():
    types = ("F16", "Q4_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K")
    shapes = (("4096", "4096"), ("14336", "4096"), ("4096", "14336"))
    counts = ("1", "4", "8", "16", "32", "64", "128", "512")
    expected = [(name, *shape, n) for name, shape, n in product(types, shapes, counts)]
    assert sorted(parse_columns(run_bench("--grid", "--list"), "type", "m", "k", "n")) == sorted(
        expected
    )


def test_lists_override_the_suite_without_duplicates():
    listed = run_bench("--grid", "--type", "q4_0", "-k", "64", "-n", "3,3", "--list")
    assert parse_columns(listed, "type", "m", "k", "n") == [
        ("Q4_0", "4096", "64", "3"),
        ("Q4_0", "14336", "64", "3"),
    ]


def test_the_suite_of_types_has_all_29():
    assert len(set(parse_columns(run_bench("--suite", "types", "--list"), "type"))) == 29


def test_seed_determines_the_random_shapes():
    first, again, other = (run_bench("--suite", "wide", "--seed", seed, "--list") for seed in "112")
    assert first == again != other


def test_a_model_gives_its_distinct_matrices(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "test")
    for name, shape in {"a": (8, 32), "b": (8, 32), "norm": (32,), "experts": (4, 6, 32)}.items():
        writer.add_tensor(name, np.ones(shape, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    listed = run_bench(tmp_path / "model.gguf", "-n", "2", "--list")
    assert parse_columns(listed, "operation", "type", "m", "k", "matrices") == [
        ("plain", "F16", "8", "32", "1"),
        ("experts", "F16", "6", "32", "4"),
    ]


def test_every_operation_runs_and_its_rates_follow_from_its_time():
    # The matrices that one token reads, and the products that it takes.
    expected_counts = {"keys": (8, 32), "values": (8, 32), "experts": (8, 8), "gated": (2, 2)}
    expected_counts |= dict.fromkeys(("plain", "bias-gelu", "residual"), (1, 1))
    measured = parse_rows(
        run_bench(
            "--suite", "attention,experts,endings", *SMALL_MATRIX, "--max-tier", "vector", "--csv"
        )
    )
    assert sorted(row["operation"] for row in measured) == sorted(expected_counts)
    for row in measured:
        matrices, products = expected_counts[row["operation"]]
        us = float(row["us"])
        assert float(row["gb_per_s"]) * us * 1e3 == pytest.approx(matrices * 16 * 64 * 2, rel=0.01)
        assert float(row["tflop_per_s"]) * us * 1e6 == pytest.approx(products * 2048, rel=0.01)
        assert row["kernel"].startswith("vector")


def test_fused_attention_suite_has_three_key_counts_by_three_query_counts():
    listed = run_bench("--suite", "fused-attention", "--list")
    assert parse_columns(listed, "m", "n") == list(
        product(("512", "8192", "65536"), ("1", "16", "512"))
    )
    assert set(parse_columns(listed, "type", "k", "matrices", "products")) == {
        ("F16", "128", "8", "32")
    }


def test_every_node_runs_and_its_rates_count_its_operands():
    m, k, n = 16, 64, 2
    x = m * k * n
    element_counts = dict.fromkeys(
        ("rms-norm", "layer-norm", "l2-norm", "silu", "gelu", "copy"), 2 * x
    )
    element_counts |= {
        "attention": 2 * 32 * k * n + 2 * 8 * k * m + m * n // 2,  # the mask is F16
        "add": 3 * x,
        "multiply": 2 * x + k,
        "swiglu": 3 * x,
        "rope": 2 * x + n,
        "rope-neox": 2 * x + n,
        "get-rows": 2 * k * n + n,
        "set-rows": 2 * k * n + 2 * n,  # the indices are I64
        "concat": 4 * x,
        "repeat": x + k * n,
        "pad": 2 * x + 64 * m * n,
        "softmax": 2 * x + k * n,
        "sum-rows": x + m * n,
        "top-k": k * n + m * n,
    }
    options = ("--type", "F32", *SMALL_NODE_SIZES, "--max-tier", "vector", "--csv")
    measured = parse_rows(run_bench("--suite", "fused-attention,memory", *options))
    assert sorted(row["operation"] for row in measured) == sorted(element_counts)
    for row in measured:
        us = float(row["us"])
        expected_bytes = 4 * element_counts[row["operation"]]
        expected_flops = 4 * k * 32 * (15 + 16) if row["operation"] == "attention" else 0
        assert float(row["gb_per_s"]) * us * 1e3 == pytest.approx(expected_bytes, rel=0.005)
        assert float(row["tflop_per_s"]) * us * 1e6 == pytest.approx(expected_flops, rel=0.005)
        assert row["kernel"]


def test_costs_have_times_and_no_rates():
    measured = parse_rows(
        run_bench("--suite", "costs", *SMALL_MATRIX, "--max-tier", "vector", "--csv")
    )
    assert [row["operation"] for row in measured] == ["start", "warm", "record", "host"]
    assert all(float(row["us"]) > 0 and not row["gb_per_s"] for row in measured)


def test_a_models_shapes_are_warmed_in_one_call():
    shapes = ("--type", "F16,Q8_0", "--m", "16", "--k", "64", "--n", "1")
    measured = parse_rows(run_bench("--suite", "costs", *shapes, "--max-tier", "vector", "--csv"))
    first, second = (row for row in measured if row["operation"] == "warm")
    assert (first["type"], second["type"]) == ("F16", "Q8_0")
    assert first["us"] == second["us"]


def test_the_table_has_a_heading_and_a_row():
    *_, heading, row = run_bench(*SMALL_MATRIX, "--max-tier", "vector").splitlines()
    assert heading.split()[-4:] == ["µs", "GB/s", "TFLOP/s", "kernel"]
    assert row.split()[:5] == ["plain", "F16", "16", "64", "1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--suite", "grid,nope"], "--suite ('nope') must be"),
        (["--type", "Q9"], "Q9"),
        (["-k", "100"], "multiple of 256"),
        (["-n", "1,,2"], "--n ('') must be an integer"),
        (["-m", "0"], "--m ('0') must be an integer"),
        (["-n", "1," * 64 + "1"], "at most 64 items"),
        (["--suite", "cliffs", "--type", "all", "-m", "1,2,3"], "at most 4096 cases"),
        (["--grid", "model.gguf"], "mutually exclusive"),
        (["missing.gguf"], "missing.gguf"),
        (["--backend", "reference"], "--backend (reference) must be"),
        (["--operation", "nope"], "--operation ('nope') must be"),
        (["--operation", "add"], "--operation (add) must name an operation of the suites (quick)"),
        (["--operation", "add", "model.gguf"], "must not be given with a model"),
        (["--suite", "memory", "--type", "Q8_0"], "type (Q8_0) must be F32 or F16 for rms-norm"),
        (["--suite", "fused-attention", "-m", "8"], "n (16) must be at most m (8) for attention"),
        (["--suite", "memory", "--operation", "top-k", "-k", "8"], "m (40) must be at most k (8)"),
        (["--suite", "memory", "--operation", "rope", "-k", "7"], "k (7) must be even"),
        (["--suite", "memory", "-m", "1048576", "-k", "1048576"], "less than 68719476736 bytes"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, cause):
    result = run_program(BUILD / "anymul", "bench", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
