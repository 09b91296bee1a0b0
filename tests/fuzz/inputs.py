"""Writes a fuzz target's inputs to a directory, and runs the target on them.

Usage: inputs.py NAME DIRECTORY PROGRAM. The directory then serves libFuzzer as its first corpus.
To keep a finding, add its bytes to the target's function below.
"""

import io
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from models import (
    UINT32,
    Entry,
    RawModel,
    create_entry,
    create_metadata_of_all_types,
    create_split_keys,
    generate_weights,
)


def generate_gguf_inputs() -> Iterator[bytes]:
    types = ["F16", "Q5_1", "Q2_K", "IQ1_S"]
    entries = [create_entry(generate_weights(name, 1, 256), name.encode()) for name in types]
    for version, order in product([1, 3], "<>"):
        yield bytes(RawModel([*entries, Entry(type=137)], [], version, order))
        yield bytes(RawModel([], create_metadata_of_all_types(), version, order))
    yield bytes(RawModel(metadata=[("general.alignment", UINT32, 1)], alignment=1))
    yield bytes(RawModel([Entry(shape=(2**32, 2**32, 0, 2**63))]))
    yield bytes(RawModel([Entry(shape=(2, 1, 1, 1, 4)), Entry(b"alias", offset=0)]))
    yield b"".join(bytes(RawModel([entries[i]], create_split_keys(i, 3, 3))) for i in (2, 0, 1))


def generate_npy_inputs() -> Iterator[bytes]:
    forms = product([1, 3], ["<f2", ">f4", "<f8", "i1", "<u4", ">i8"], [(), (0, 3), (2, 1, 3, 2)])
    for version, dtype, shape in forms:
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype, order="F"), (version, 0))
        yield file.getvalue()


def generate_tuning_inputs() -> Iterator[bytes]:
    text = (Path(__file__).parents[1] / "tune/version1.tuning").read_bytes()
    yield text
    yield text.replace(b"\n", b"\r\n")
    yield b"\xef\xbb\xbf" + text + b" \n"
    yield text.decode().encode("utf-16")


INPUTS = {
    "gguf": generate_gguf_inputs,
    "npy": generate_npy_inputs,
    "tuning": generate_tuning_inputs,
}


def replay_inputs(name: str, directory: str, program: str) -> None:
    Path(directory).mkdir(exist_ok=True)
    files = {Path(directory, f"seed-{i}"): data for i, data in enumerate(INPUTS[name]())}
    for path, data in files.items():
        path.write_bytes(data)
    subprocess.run([program, *files], check=True)


if __name__ == "__main__":
    replay_inputs(*sys.argv[1:])
