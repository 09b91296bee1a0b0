"""`anymul inspect` lists the metadata that ggml's `gguf` package writes."""

import json
import os
import struct
import subprocess

import gguf
import numpy as np
import pytest

Type = gguf.GGUFValueType
INTEGER_TYPES = [type_ for type_ in Type if "INT" in type_.name]


def write_metadata(path, pairs, **options):
    """`pairs` maps a key to a value, its type and, for an array, its element type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    for key, pair in pairs.items():
        writer.add_key_value(key, *pair)
    for name in ("first", "second") if "split_max_tensors" in options else ():
        writer.add_tensor(name, np.zeros(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def run_inspect(*arguments):
    command = [os.environ["ANYMUL_COMMAND"], "inspect", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def read_json_metadata(path):
    return json.loads(run_inspect(path, "--json"), parse_constant=pytest.fail)["metadata"]


@pytest.mark.parametrize("byte_order", gguf.GGUFEndian)
def test_every_type_has_its_exact_value(tmp_path, byte_order):
    samples = {Type.BOOL: [True, False], Type.STRING: ["é模", "", '"\\\0\n\x1b']}
    for type_ in INTEGER_TYPES:
        limits = np.iinfo(type_.name.lower())
        samples[type_] = [int(limits.min), int(limits.max), 1]
    samples[Type.FLOAT32] = [-0.5, 65536.25]
    samples[Type.FLOAT64] = [0.1 + 0.2, 5e-324, -1.7976931348623157e308]
    pairs = {"nested": ([[["a", "b"], ["c"]], [[1.5]], [[True], [-1, 2]]], Type.ARRAY)}
    for type_, values in samples.items():
        pairs[f"{type_.name}.array"] = (values, Type.ARRAY, type_)
        pairs |= {f"{type_.name}.{i}": (value, type_) for i, value in enumerate(values)}
    path = write_metadata(tmp_path / "model.gguf", pairs, endianess=byte_order)
    expected = {"general.architecture": "llama"} | {key: pair[0] for key, pair in pairs.items()}
    assert json.dumps(read_json_metadata(path)) == json.dumps(expected)  # with order and types


def test_any_float32_round_trips_as_valid_json(tmp_path):
    values = np.random.default_rng(1).integers(0, 1 << 32, 2000, np.uint32).view(np.float32)
    values = np.append(values[np.isfinite(values)], np.float32([1e-5, np.nan, np.inf, -np.inf]))
    path = write_metadata(tmp_path / "model.gguf", {"x": (values.tolist(), Type.ARRAY)})
    listed = read_json_metadata(path)["x"]
    assert listed[-4:] == [1e-5, "NaN", "Infinity", "-Infinity"]
    np.testing.assert_array_equal(np.float32(listed[:-4]), values[:-4])


def test_json_has_a_whole_vocabulary(tmp_path):
    tokens = [f"token{i}" for i in range(150_000)]
    path = write_metadata(tmp_path / "model.gguf", {"tokens": (tokens, Type.ARRAY)})
    assert read_json_metadata(path)["tokens"] == tokens


def test_any_shard_gives_the_metadata_of_the_first(tmp_path):
    write_metadata(tmp_path / "model.gguf", {"key": (7, Type.UINT8)}, split_max_tensors=1)
    metadata = read_json_metadata(tmp_path / "model-00002-of-00002.gguf")
    assert (metadata["key"], metadata["split.no"]) == (7, 0)


def test_version_1_with_a_repeated_key_and_an_empty_array(tmp_path):
    """The package writes none of these."""
    pairs = [
        struct.pack("<I1sIB", 1, b"a", Type.UINT8, 1),
        struct.pack("<I1sIII", 1, b"b", Type.ARRAY, Type.STRING, 0),
        struct.pack("<I1sIIIII2s", 1, b"a", Type.ARRAY, Type.STRING, 2, 0, 2, b"xy"),
    ]
    path = tmp_path / "model.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<III", 1, 0, len(pairs)) + b"".join(pairs))
    assert list(read_json_metadata(path).items()) == [("b", []), ("a", ["", "xy"])]


def test_the_table_abbreviates_and_escapes(tmp_path):
    pairs = {
        "epsilon": (1e-5, Type.FLOAT32),
        "short": (list(range(8)), Type.ARRAY),
        "long": (list(range(1000)), Type.ARRAY),
        "nested": ([[1, 2, 3]] * 5, Type.ARRAY),
        "template": ("a" + "é" * 100, Type.STRING),
        "\x1b[2J": (b"\x1b\n\0\xff", Type.STRING),
        "zero\0key": (True, Type.BOOL),
    }
    path = write_metadata(tmp_path / "model.gguf", pairs)
    assert run_inspect(path).splitlines() == [
        'general.architecture  "llama"',
        "epsilon               1e-05",
        "short                 [0, 1, 2, 3, 4, 5, 6, 7]",
        "long                  [0, 1, 2, 3, 4, 5, 6, 7, ... (1000 elements)]",
        "nested                [[1, 2, 3], [1, 2, 3], ... (5 elements)]",
        f'template              "a{"é" * 31}"... (201 bytes)',
        r'\x1b[2J               "\u001b\u000a\u0000\ufffd"',
        r'"zero\u0000key"  true',
        "",
        "0 tensors, 0 B; GGUF version 3, little-endian",
    ]
    assert read_json_metadata(path)["\x1b[2J"] == "\x1b\n\0\ufffd"
