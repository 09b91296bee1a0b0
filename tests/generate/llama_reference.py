"""Runs examples/generate.c, and computes the same forward pass with NumPy in float64."""

import os
import subprocess
from pathlib import Path

import gguf
import numpy as np


def run_generate(
    model: Path, prompt: str, token_count: object, directory: Path
) -> subprocess.CompletedProcess:
    options = ["--webgpu"] if os.environ["GENERATE_BACKEND"] == "webgpu" else []
    command = [os.environ["GENERATE"], model, prompt, str(token_count), *options]
    return subprocess.run(command, cwd=directory, capture_output=True, check=False)


def read_trace(directory: Path, vocabulary_size: int) -> np.ndarray:
    """Returns the records that trace.c wrote, one for each token."""
    counters = [(name, np.uint32) for name in ("token", "submission_count", "dispatch_count")]
    return np.fromfile(
        directory / "trace.bin", [*counters, ("logits", np.float32, vocabulary_size)]
    )


def compute_relative_errors(logits: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.linalg.norm(logits - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


class ReferenceModel:
    def __init__(self, path: Path) -> None:
        self.reader = gguf.GGUFReader(path)
        self.tensors = {
            tensor.name.removesuffix(".weight"): tensor for tensor in self.reader.tensors
        }
        self.head_count = self.get_value("attention.head_count")

    def get_value(self, key: str) -> float:
        return self.reader.fields[f"llama.{key}"].contents()

    def dequantize(self, name: str) -> np.ndarray:
        tensor = self.tensors[name]
        return gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)

    def multiply(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.dequantize(name).T

    def normalize(self, name: str, x: np.ndarray) -> np.ndarray:
        epsilon = self.get_value("attention.layer_norm_rms_epsilon")
        return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + epsilon) * self.dequantize(name)

    def apply_rope(self, x: np.ndarray) -> np.ndarray:
        """Rotates adjacent pairs of x, whose shape is (tokens, heads, head size)."""
        count = self.get_value("rope.dimension_count")
        frequencies = self.get_value("rope.freq_base") ** (-np.arange(0, count, 2) / count)
        if "rope_freqs" in self.tensors:
            frequencies /= self.dequantize("rope_freqs")
        rotations = np.exp(1j * np.arange(len(x))[:, None, None] * frequencies)
        rotated = x[..., :count].copy().view(np.complex128) * rotations
        return np.concatenate([rotated.view(np.float64), x[..., count:]], axis=-1)

    def attend(self, prefix: str, x: np.ndarray) -> np.ndarray:
        q = self.multiply(prefix + "attn_q", x).reshape(len(x), self.head_count, -1)
        head_size = q.shape[-1]
        k, v = (
            self.multiply(prefix + name, x).reshape(len(x), -1, head_size)
            for name in ("attn_k", "attn_v")
        )
        k, v = (array.repeat(self.head_count // array.shape[1], axis=1) for array in (k, v))
        scores = np.einsum("qhd,khd->hqk", self.apply_rope(q), self.apply_rope(k)) / np.sqrt(
            head_size
        )
        scores = np.where(np.tri(len(x), dtype=bool), scores, -np.inf)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        return np.einsum("hqk,khd->qhd", weights, v).reshape(len(x), -1)

    def compute_logits(self, tokens: np.ndarray) -> np.ndarray:
        x = self.dequantize("token_embd")[tokens]
        for layer in range(self.get_value("block_count")):
            prefix = f"blk.{layer}."
            attended = self.attend(prefix, self.normalize(prefix + "attn_norm", x))
            x = x + self.multiply(prefix + "attn_output", attended)
            h = self.normalize(prefix + "ffn_norm", x)
            gate, up = (self.multiply(prefix + name, h) for name in ("ffn_gate", "ffn_up"))
            x = x + self.multiply(prefix + "ffn_down", gate / (1 + np.exp(-gate)) * up)
        output = "output" if "output" in self.tensors else "token_embd"
        return self.multiply(output, self.normalize("output_norm", x))
