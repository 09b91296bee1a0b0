"""All valid GGUF files open, and `anymul inspect` lists them."""

import os
import re
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest
from harness import (
    REFERENCE_MUL,
    assert_fails,
    assert_rows_match,
    assert_succeeds,
    generate_activations,
    run_command,
    run_inspect,
    run_mul,
)
from models import (
    UINT32,
    Entry,
    RawModel,
    Type,
    create_entry,
    create_metadata_of_all_types,
    create_split_keys,
    generate_weights,
    write_model,
)

TENSORS = {
    "token_embd.weight": generate_weights("Q6_K", 7, 256),
    "output_norm.weight": generate_weights("F32", 256),
    "blk.0.ffn_up_exps.weight": generate_weights("Q4_0", 3, 5, 64),
    "blk.0.attn_q.weight": generate_weights("Q8_0", 9, 32),
    "blk.0.attn_k.weight": generate_weights("F16", 2, 3, 4, 5),
}
SHARDS = [f"model-0000{i}-of-00004.gguf" for i in (1, 2, 3, 4)]


def assert_weights_match(weights, **where):
    x = generate_activations(*weights.values.shape)
    transposed = weights.values.swapaxes(-1, -2)
    assert_rows_match(run_mul(x, **where), x @ transposed)


def read_tensor_table(path="model.gguf"):
    """Returns the lines that `inspect` prints after the metadata."""
    return assert_succeeds("inspect", path).split("\n\n")[-1].splitlines()


def write_shards(tensors=TENSORS):
    write_model(tensors, split_max_tensors=2, small_first_shard=True)


def test_inspect_agrees_with_ggmls_reader():
    write_model(TENSORS)
    expected = [
        {
            "name": tensor.name,
            "type": tensor.tensor_type.name,
            "type_number": tensor.tensor_type,
            "shape": tensor.shape.tolist()[::-1],
            "size_bytes": tensor.n_bytes,
            "shard": 1,
            "offset_bytes": tensor.data_offset,
        }
        for tensor in gguf.GGUFReader("model.gguf").tensors
    ]
    listing = run_inspect()
    listing.pop("metadata", None)  # tests/gguf covers it
    assert listing == {
        "version": 3,
        "byte_order": "little",
        "shards": 1,
        "size_bytes": sum(weights.blocks.size for weights in TENSORS.values()),
        "tensors": expected,
    }


def test_inspect_prints_a_table():
    write_shards()
    assert read_tensor_table(SHARDS[0]) == [
        "name                      type      shape                     size",
        "token_embd.weight         Q6_K      (7, 256)                1.5 kB",
        "output_norm.weight        F32       (256,)                  1.0 kB",
        "blk.0.ffn_up_exps.weight  Q4_0      (3, 5, 64)               540 B",
        "blk.0.attn_q.weight       Q8_0      (9, 32)                  306 B",
        "blk.0.attn_k.weight       F16       (2, 3, 4, 5)             240 B",
        "5 tensors, 3.6 kB; GGUF version 3, little-endian, in 4 shards",
    ]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", ["<", ">"])
def test_every_version_and_byte_order_with_every_kind_of_metadata(version, order):
    weights = generate_weights("F32", 3, 8)
    entry = Entry(shape=(3, 8), data=weights.values.astype(order + "f4").tobytes())
    RawModel([Entry(b"first"), entry], create_metadata_of_all_types(), version, order).write()
    listing = run_inspect()
    assert (listing["version"], listing["byte_order"] == "big") == (version, order == ">")
    assert_weights_match(weights)


@pytest.mark.parametrize("alignment", [1, 8, 24, 64, 4096])
def test_any_alignment(alignment):
    weights = generate_weights("F32", 3, 8)
    entries = [Entry(b"odd", (3,), Type.I8, bytes(3)), create_entry(weights)]
    RawModel(entries, [("general.alignment", UINT32, alignment)], alignment=alignment).write()
    assert_weights_match(weights)


def test_big_endian_as_ggmls_converter_writes_it():
    names = ["F32", "F16", "BF16", "Q4_0", "Q8_0", "Q4_K", "Q6_K", "MXFP4", "NVFP4"]
    tensors = {name: generate_weights(name, 3, 512) for name in names}
    write_model(tensors)
    converter = [sys.executable, "-m", "gguf.scripts.gguf_convert_endian", "model.gguf", "big"]
    subprocess.run(converter, input=b"YES\n", capture_output=True, check=True)
    assert run_inspect()["byte_order"] == "big"
    for name, weights in tensors.items():
        assert_weights_match(weights, tensor=name)


# The types that the pinned converter lacks: their number, values in a block, and a block's fields.
BLOCKS = {
    "Q4_1": (3, 32, "2H 16s"),
    "Q5_0": (6, 32, "H I 16s"),
    "Q5_1": (7, 32, "2H I 16s"),
    "Q2_K": (10, 256, "16s 64s 2H"),
    "Q3_K": (11, 256, "32s 64s 12s H"),
    "Q5_K": (13, 256, "2H 12s 32s 128s"),
    "IQ4_NL": (20, 32, "H 16s"),
    "IQ4_XS": (23, 256, "2H 4s 128s"),
    "TQ1_0": (34, 256, "48s 4s H"),
    "TQ2_0": (35, 256, "64s H"),
    "Q1_0": (41, 128, "H 16s"),
    "Q2_0": (42, 64, "H 16s"),
    "F8_E4M3": (43, 1, "B"),
}


@pytest.mark.parametrize("type_name", BLOCKS)
def test_big_endian_blocks_give_the_result_of_little_endian_ones(type_name):
    number, block_values, fields = BLOCKS[type_name]
    size = 3 * 512 // block_values * struct.calcsize("<" + fields)
    finite_bytes = np.random.default_rng(0).integers(0x20, 0x50, size, np.uint8).tobytes()
    blocks = list(struct.iter_unpack("<" + fields, finite_bytes))
    results = []
    for order in "<>":
        data = b"".join(struct.pack(order + fields, *block) for block in blocks)
        RawModel([Entry(shape=(3, 512), type=number, data=data)], order=order).write()
        results.append(run_mul(generate_activations(512)))
    assert results[0].all()
    assert np.array_equal(*results)


def test_big_endian_codebook_type_is_listed_and_rejected():
    RawModel([create_entry(generate_weights("IQ2_XS", 1, 256))], order=">").write()
    assert run_inspect()["tensors"][0]["type"] == "IQ2_XS"
    assert "IQ2_XS have no big-endian form" in assert_fails(*REFERENCE_MUL)


def test_no_tensors():
    RawModel([], create_metadata_of_all_types()).write()
    assert run_inspect()["tensors"] == []
    assert read_tensor_table() == ["0 tensors, 0 B; GGUF version 3, little-endian"]
    assert "no tensors" in assert_fails(*REFERENCE_MUL)


@pytest.mark.parametrize(
    ("entry", "listed_type", "cause"),
    [
        (Entry(type=137), None, "has type 137, which is unknown"),
        (Entry(type=4), None, "has type 4, which is unknown"),
        (Entry(type=Type.I32), "I32", "has type I32, which is not a type of weights"),
        (Entry(shape=(0, 1, 8), data=b""), "F32", "has a dimension of 0"),
        (Entry(shape=(1, 1, 1, 1, 8)), "F32", "has rank 5, and weights have a rank of at most 4"),
    ],
)
def test_unsupported_tensor_is_listed_and_affects_no_other(entry, listed_type, cause):
    weights = generate_weights("Q8_0", 3, 32)
    RawModel([entry, create_entry(weights, b"good")]).write()
    assert [tensor["type"] for tensor in run_inspect()["tensors"]] == [listed_type, "Q8_0"]
    assert (listed_type or f"type {entry.type}") in assert_succeeds("inspect", "model.gguf")
    assert_weights_match(weights, tensor="good")
    assert cause in assert_fails(*REFERENCE_MUL)


@pytest.mark.parametrize("shape", [(6, 5, 3, 2, 4), (2, 1, 3) * 5 + (2,)], ids=len)
def test_a_tensor_of_high_rank_is_listed_with_its_full_shape(shape):
    weights = generate_weights("Q8_0", 3, 32)
    RawModel(
        [Entry(shape=shape, data=bytes(4 * np.prod(shape))), create_entry(weights, b"good")]
    ).write()
    tensor = run_inspect()["tensors"][0]
    assert (tuple(tensor["shape"]), tensor["size_bytes"]) == (shape, 4 * np.prod(shape))
    assert str(shape) in assert_succeeds("inspect", "model.gguf")
    assert ",Q8_0,3,32," in assert_succeeds("bench", "model.gguf", "--list")
    assert_weights_match(weights, tensor="good")


# Type 42 as a fork writes it: 34 bytes for 128 values, where Q2_0 has 36.
FORK_ENTRY = Entry(shape=(64, 128), type=42, data=bytes(64 * 34))


@pytest.mark.parametrize(
    "command",
    [
        REFERENCE_MUL,
        ("mul", "model.gguf", "next", "x.npy", "-o", "y.npy"),
        ("check", "model.gguf"),
        ("bench", "model.gguf"),
        ("tune", "model.gguf", "-o", "t"),
    ],
    ids=" ".join,
)
def test_using_an_overlapping_tensor_names_both_tensors_and_sizes(command):
    weights = generate_weights("Q8_0", 3, 32)
    next_entry = Entry(b"next", (8, 8), data=bytes(256))
    RawModel([FORK_ENTRY, next_entry, create_entry(weights, b"good")]).write()
    offsets = [tensor["offset_bytes"] for tensor in run_inspect()["tensors"]]
    assert_weights_match(weights, tensor="good")
    result = run_command(*command)
    assert result.returncode == 1
    assert f"'w' (Q2_0, {64 * 36} bytes at offset {offsets[0]})" in result.stderr
    assert f"'next' (F32, 256 bytes at offset {offsets[1]})" in result.stderr


def test_a_nonstandard_block_size_is_not_reported_as_an_incomplete_download():
    RawModel([FORK_ENTRY, replace(FORK_ENTRY, name=b"last")]).write()
    assert "overlaps tensor 'last'" in assert_fails("inspect", "model.gguf")


@pytest.mark.parametrize("seed", range(8))
def test_exactly_the_overlapping_tensors_are_rejected(seed):
    generator = np.random.default_rng(seed)
    starts, row_counts = generator.integers(0, 24, 8), generator.integers(0, 6, 8)
    entries = [
        Entry(str(i).encode(), (row_count, 8), data=bytes(128), offset=32 * start)
        for i, (start, row_count) in enumerate(zip(starts, row_counts, strict=True))
    ]
    RawModel(entries).write()
    np.save("x.npy", generate_activations(8))
    rows = [set(range(start, end)) for start, end in zip(starts, starts + row_counts, strict=True)]
    for i, own_rows in enumerate(rows):
        expected = {str(j) for j, other in enumerate(rows) if j != i and own_rows & other}
        result = run_command(
            "mul", "model.gguf", str(i), "x.npy", "-o", "y", "--backend", "reference"
        )
        named = set(re.findall(r"overlaps tensor '(\d)'", result.stderr))
        assert named <= expected
        assert bool(named) == bool(expected)


@pytest.mark.parametrize("shard", SHARDS)
def test_any_shard_opens_the_whole_model(shard):
    write_shards()
    listed = [(tensor["name"], tensor["shard"]) for tensor in run_inspect(shard)["tensors"]]
    assert listed == list(zip(TENSORS, [2, 2, 3, 3, 4], strict=True))
    for name in list(TENSORS)[::2]:
        assert_weights_match(TENSORS[name], model=shard, tensor=name)


def test_shards_that_were_merged_again():
    RawModel(metadata=create_split_keys(0, 0, 1)).write()
    assert run_inspect()["shards"] == 1


def test_a_missing_shard_is_named():
    write_shards()
    Path(SHARDS[2]).unlink()
    assert f"shard 3 of 4 of the model is missing: cannot open {SHARDS[2]}" in assert_fails(
        "inspect", SHARDS[0]
    )


def test_a_truncated_shard_is_named():
    write_shards()
    Path(SHARDS[1]).write_bytes(Path(SHARDS[1]).read_bytes()[:1000])
    assert f"{SHARDS[1]} is incomplete: it has 1000 of" in assert_fails("inspect", SHARDS[3])


def test_a_renamed_shard_is_explained():
    write_shards()
    Path(SHARDS[1]).rename("model.gguf")
    assert "its name must end in -00002-of-00004.gguf" in assert_fails("inspect", "model.gguf")


@pytest.mark.parametrize(
    ("other_shard", "cause"),
    [
        (RawModel(metadata=create_split_keys(3, 4, 6)), "not two shards of one model"),
        (RawModel(metadata=create_split_keys(3, 4, 5), order=">"), "not two shards of one model"),
        (RawModel([], create_split_keys(3, 4, 5)), "a model of 5 tensors, but the shards hold 4"),
    ],
)
def test_a_shard_of_another_model_is_rejected(other_shard, cause):
    write_shards()
    other_shard.write(SHARDS[3])
    assert cause in assert_fails("inspect", SHARDS[0])


@pytest.mark.parametrize(
    ("requested_name", "nearest"),
    [
        ("blk.0.atn_k.weight", "blk.0.attn_k.weight"),
        ("blk.0.ffn_up", "blk.0.ffn_up_exps.weight"),
        ("model.output_norm.weights", "output_norm.weight"),
        ("token_embd.weight" + "?" * 1000, "token_embd.weight"),
    ],
)
def test_a_mistyped_name_suggests_the_nearest(requested_name, nearest):
    write_model(TENSORS)
    assert f"did you mean '{nearest}'?" in assert_fails(
        "mul", "model.gguf", requested_name, "x", "-o", "y"
    )


def test_wide_and_combining_characters_align_in_any_locale():
    column_counts = {"模型.重み": 9, "가중치": 6, "e\u0301": 1, "ten_letter": 10}
    RawModel([Entry(name.encode()) for name in column_counts]).write()
    lines = assert_succeeds("inspect", "model.gguf", env={**os.environ, "LC_ALL": "C"}).splitlines()
    expected = [name + " " * (12 - count) for name, count in column_counts.items()]
    assert [line.partition("F32")[0] for line in lines[1:-1]] == expected


def test_names_are_escaped():
    name = '"\\ %s%n é\x1b[2J\n\x9b\u202e'.encode() + b"\xff"
    shown = r'"\ %s%n é\x1b[2J\x0a\u009b\u202e\xff'
    RawModel([Entry(name)]).write()
    assert run_inspect()["tensors"][0]["name"] == name.decode(errors="replace")
    assert assert_succeeds("inspect", "model.gguf").splitlines()[1].startswith(shown + "  F32")
    assert f"did you mean '{shown}'?" in assert_fails(*REFERENCE_MUL)
