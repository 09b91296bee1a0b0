"""Invalid, corrupt and malicious files get a message that names the cause."""

import os
import struct
from pathlib import Path

import pytest
from harness import assert_fails, run_inspect
from models import (
    ARRAY,
    STRING,
    UINT32,
    Entry,
    RawModel,
    Type,
    create_nested_array,
    create_split_keys,
)

HUGE = 2**62
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4000000000\n"


def encode_counts(tensor_count, pair_count):
    return b"GGUF" + struct.pack("<IQQ", 3, tensor_count, pair_count) + bytes(64)


def create_model_with_value(type_, value, key="key"):
    return RawModel(metadata=[(key, type_, value)])


def create_model_with_entry(**fields):
    return RawModel([Entry(**fields)])


FILES = {
    "empty": (b"", "is empty"),
    "LFS pointer": (LFS_POINTER, "is a Git LFS pointer"),
    "safetensors": (struct.pack("<Q", 20) + b'{"__metadata__": {}}', "is a safetensors file"),
    "ggml": (struct.pack("<II", 0x67676D6C, 32000), "is an old ggml .bin file"),
    "ggmf": (struct.pack("<II", 0x67676D66, 1), "is an old ggml .bin file"),
    "ggjt": (struct.pack("<II", 0x67676A74, 3), "is an old ggml .bin file"),
    "PyTorch": (b"PK\3\4" + bytes(60), "PyTorch checkpoint"),
    "array": (b"\x93NUMPY\1\0", "is a NumPy array"),
    "web page": (b"<!doctype html>", "is a web page"),
    "zeros": (bytes(4096), "is not a GGUF file"),
    "truncated in the header": (bytes(RawModel())[:30], "is incomplete: it ends inside its header"),
    "truncated in the data": (bytes(RawModel())[:-1], "is incomplete: it has 127 of 128 bytes"),
    "version 0": (RawModel(version=0), "version 0"),
    "version 4": (RawModel(version=4), "version 4"),
    "value type": (create_model_with_value(13, b""), "unknown type 13"),
    "alignment 0": (create_model_with_value(UINT32, 0, "general.alignment"), "its alignment is 0"),
    "alignment as text": (
        create_model_with_value(STRING, "32", "general.alignment"),
        "not an integer",
    ),
    "shard number": (RawModel(metadata=create_split_keys(2, 2, 1)), "split.no is 2"),
    "duplicate names": (RawModel([Entry(), Entry()]), "two tensors are named 'w'"),
    "zero in a name": (create_model_with_entry(name=b"w\0x"), "zero byte"),
    "partial block": (
        create_model_with_entry(type=Type.Q4_0),
        "rows of 8 values, and Q4_0 has blocks of 32",
    ),
    "misaligned offset": (create_model_with_entry(offset=4), "cannot start at offset 4"),
    "offset that wraps": (create_model_with_entry(offset=2**64 - 32), "cannot start at offset"),
    "hazard: sizes overflow": (
        create_model_with_entry(shape=(2**32, 2**32)),
        "size of tensor 'w' overflows",
    ),
    "bytes that wrap": (create_model_with_entry(shape=(HUGE,)), "size of tensor 'w' overflows"),
    "tensor count": (encode_counts(2**18 + 1, 0), "limit of 262144 tensors"),
    "pair count": (encode_counts(0, HUGE), "limit of 128 MiB of header"),
    "string length": (
        create_model_with_value(STRING, struct.pack("<Q", 2**64 - 1)),
        "limit of 128 MiB",
    ),
    "number count": (
        create_model_with_value(ARRAY, struct.pack("<IQ", UINT32, HUGE)),
        "limit of 128 MiB",
    ),
    "string count": (
        create_model_with_value(ARRAY, struct.pack("<IQ", STRING, HUGE)),
        "limit of 128 MiB",
    ),
    "nesting": (create_model_with_value(ARRAY, create_nested_array(17)), "limit of 16 levels"),
    "shard count": (RawModel(metadata=create_split_keys(0, 10000, 1)), "limit of 9999 shards"),
    "name length": (create_model_with_entry(name=b"w" * 256), "limit of 255 bytes"),
    "dimension count": (create_model_with_entry(shape=(1,) * 17), "limit of 16 dimensions"),
    "outer dimensions overflow": (
        create_model_with_entry(shape=(2**32, 2**32, 1, 1, 8)),
        "overflows",
    ),
}


@pytest.mark.parametrize("case", FILES)
def test_error_names_the_cause(case):
    contents, cause = FILES[case]
    Path("model.gguf").write_bytes(bytes(contents))
    message = assert_fails("inspect", "model.gguf")
    assert message.startswith("anymul: model.gguf ")
    assert cause in message


@pytest.mark.parametrize(
    ("create", "cause"),
    [(os.mkdir, "is a directory"), (os.mkfifo, "is a pipe"), (lambda _: None, "No such file")],
)
def test_non_regular_file_is_rejected(create, cause):
    create("model.gguf")
    assert cause in assert_fails("inspect", "model.gguf", timeout=10)


def test_count_limit_applies_even_if_the_file_is_large_enough():
    create_model_with_value(ARRAY, struct.pack("<IQ", STRING, 2**29)).write()
    os.truncate("model.gguf", 2**33)
    assert "limit of 128 MiB of header" in assert_fails("inspect", "model.gguf")


def test_many_tensors_are_listed_in_order():
    names = [f"blk.{i}.ffn_down.weight" for i in range(100_000)]
    RawModel([Entry(name.encode()) for name in names]).write()
    assert [tensor["name"] for tensor in run_inspect()["tensors"]] == names
