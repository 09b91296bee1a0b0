"""Writes GGUF files: with ggml's gguf package, and byte by byte for those that it cannot write."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
UINT16, UINT32, INT32, STRING, ARRAY = 2, 4, 5, 8, 9
SCALARS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))


@dataclass
class Weights:
    type: Type
    blocks: np.ndarray  # bytes, whose last axis is a row

    @property
    def values(self):
        return gguf.dequantize(self.blocks, self.type).astype(np.float64)


def generate_weights(type_name, *shape, seed=0):
    """Random bytes, of which only the blocks of moderate magnitude are kept."""
    type_ = Type[type_name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[type_]
    count = np.prod(shape) // block_values
    blocks = np.random.default_rng(seed).integers(0, 256, (100 * count, block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        absmax = np.abs(Weights(type_, blocks).values).max(axis=1)
    moderate = blocks[(absmax > 0.1) & (absmax < 100)][:count]
    return Weights(type_, moderate.reshape(gguf.quant_shape_to_byte_shape(shape, type_)))


def write_model(tensors, path="model.gguf", **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    for name, weights in tensors.items():
        writer.add_tensor(name, weights.blocks, raw_dtype=weights.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_single_tensor_model(type_name, *shape):
    """Writes model.gguf with the tensor "w", and returns its values."""
    weights = generate_weights(type_name, *shape)
    write_model({"w": weights})
    return weights.values


@dataclass
class Entry:
    name: bytes = b"w"
    shape: tuple = (1, 8)
    type: int = Type.F32
    data: bytes = bytes(32)
    offset: int | None = None


def create_entry(weights, name=b"w"):
    return Entry(name, weights.values.shape, weights.type, weights.blocks.tobytes())


@dataclass
class RawModel:
    """Metadata is a list of (key, type, value). An array's value is (type, items), and a value
    given as bytes is written as it is."""

    entries: list = field(default_factory=lambda: [Entry()])
    metadata: list = field(default_factory=list)
    version: int = 3
    order: str = "<"
    alignment: int = 32

    def pack(self, layout, *numbers):
        """N in the layout is a count, whose width depends on the version."""
        count = "I" if self.version == 1 else "Q"
        return struct.pack(self.order + layout.replace("N", count), *numbers)

    def string(self, text):
        return self.pack("N", len(text)) + text

    def value(self, type_, value):
        if isinstance(value, bytes):
            return value
        if type_ == STRING:
            return self.string(value.encode())
        if type_ == ARRAY:
            item_type, items = value
            values = b"".join(self.value(item_type, item) for item in items)
            return self.pack("IN", item_type, len(items)) + values
        return self.pack(SCALARS[type_], value)

    def pad(self, data):
        return data + bytes(-len(data) % self.alignment)

    def __bytes__(self):
        header = bytearray(b"GGUF")
        header += self.pack("INN", self.version, len(self.entries), len(self.metadata))
        for key, type_, value in self.metadata:
            header += self.string(key.encode()) + self.pack("I", type_) + self.value(type_, value)
        data = bytearray()
        for entry in self.entries:
            rank = len(entry.shape)
            offset = len(data) if entry.offset is None else entry.offset
            header += self.string(entry.name)
            header += self.pack(f"I{rank}NIQ", rank, *entry.shape[::-1], entry.type, offset)
            data += self.pad(entry.data)
        return bytes(self.pad(header) + data if self.entries else header)

    def write(self, path="model.gguf"):
        Path(path).write_bytes(bytes(self))


def create_nested_array(depth):
    return (
        (STRING, ["leaf", ""])
        if depth == 1
        else (ARRAY, [create_nested_array(depth - 1), (0, [7])])
    )


def create_metadata_of_all_types():
    scalars = [(f"scalar.{type_}", type_, 1) for type_ in SCALARS]
    arrays = [(f"array.{type_}", ARRAY, (type_, [1, 0, 1])) for type_ in SCALARS]
    others = [("name", STRING, "é"), ("name", STRING, "twice"), ("empty", ARRAY, (ARRAY, []))]
    return [*scalars, *arrays, *others, ("nested", ARRAY, create_nested_array(16))]


def create_split_keys(shard, shard_count, tensor_count):
    return [
        ("split.no", UINT16, shard),
        ("split.count", UINT16, shard_count),
        ("split.tensors.count", INT32, tensor_count),
    ]
