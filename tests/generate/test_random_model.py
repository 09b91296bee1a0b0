"""examples/generate.c on tiny seeded Llama models, written with ggml's `gguf` package."""

import gguf
import numpy as np
import pytest
from llama_reference import ReferenceModel, compute_relative_errors, read_trace, run_generate

Type = gguf.GGMLQuantizationType
LAYER_COUNT, HIDDEN_SIZE, FEED_FORWARD_SIZE, HEAD_SIZE = 2, 128, 256, 32
LAYER_MATRICES = {
    "attn_q": (Type.Q4_0, HIDDEN_SIZE, HIDDEN_SIZE),
    "attn_k": (Type.Q4_0, 2 * HEAD_SIZE, HIDDEN_SIZE),
    "attn_v": (Type.Q8_0, 2 * HEAD_SIZE, HIDDEN_SIZE),
    "attn_output": (Type.Q5_1, HIDDEN_SIZE, HIDDEN_SIZE),
    "ffn_gate": (Type.Q5_0, FEED_FORWARD_SIZE, HIDDEN_SIZE),
    "ffn_up": (Type.Q5_0, FEED_FORWARD_SIZE, HIDDEN_SIZE),
    "ffn_down": (Type.Q6_K, HIDDEN_SIZE, FEED_FORWARD_SIZE),
}

# Each token's bytes, as GPT-2 spells it, and as SentencePiece does.
TOKENS = [
    (b"<s>", "<s>", "<s>"),
    (b"a", "a", "a"),
    (b"ab", "ab", "ab"),
    (b" ab", "Ġab", "▁ab"),
    (b"\n", "Ċ", "<0x0A>"),
    (b"\x1b", "ě", "<0x1B>"),
    ("í".encode(), "ÃŃ", "í"),
    ("€".encode(), "âĤ¬", "€"),
    *((f"[{i}]".encode(), f"[{i}]", f"[{i}]") for i in range(8, 99)),
]
PROMPT, PROMPT_TOKENS = "aab ab\n\x1bí€", [1, 2, 3, 4, 5, 6, 7]
METADATA = {
    "llama.block_count": LAYER_COUNT,
    "llama.context_length": 32,
    "llama.embedding_length": HIDDEN_SIZE,
    "llama.feed_forward_length": FEED_FORWARD_SIZE,
    "llama.attention.head_count": HIDDEN_SIZE // HEAD_SIZE,
    "llama.attention.head_count_kv": 2,
    "llama.attention.layer_norm_rms_epsilon": 1e-3,
    "llama.rope.dimension_count": HEAD_SIZE,
    "llama.rope.freq_base": 500.0,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.tokens": [token[1] for token in TOKENS],
    "tokenizer.ggml.bos_token_id": 0,
    "tokenizer.ggml.eos_token_id": len(TOKENS),  # never generated
}
SENTENCEPIECE = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": [token[2] for token in TOKENS],
}


def generate_matrix(random, type_, m, k):
    if type_ != Type.Q6_K:
        return gguf.quantize(random.normal(0, k**-0.5, (m, k)).astype(np.float32), type_), type_
    # The package cannot quantize to K types. Random codes have a magnitude of 1400 scales.
    blocks = random.integers(0, 256, (m, 210), np.uint8)
    blocks[:, 208:] = np.float16([k**-0.5 / 1400]).view(np.uint8)
    return blocks, type_


def generate_vector(random, size):
    return random.uniform(0.5, 1.5, size).astype(np.float32), Type.F32


def write_model(path, metadata=None, tensors=None, architecture="llama"):
    """`metadata` and `tensors` override the defaults, and None removes one."""
    random = np.random.default_rng(1)
    all_tensors = {
        "token_embd.weight": generate_matrix(random, Type.Q8_0, len(TOKENS), HIDDEN_SIZE),
        "output_norm.weight": generate_vector(random, HIDDEN_SIZE),
    }
    for layer in range(LAYER_COUNT):
        for name in ("attn_norm", "ffn_norm"):
            all_tensors[f"blk.{layer}.{name}.weight"] = generate_vector(random, HIDDEN_SIZE)
        for name, matrix in LAYER_MATRICES.items():
            all_tensors[f"blk.{layer}.{name}.weight"] = generate_matrix(random, *matrix)

    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (METADATA | (metadata or {})).items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in (all_tensors | (tensors or {})).items():
        if tensor is not None:
            writer.add_tensor(name, tensor[0], raw_dtype=tensor[1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def generate_tokens(directory, token_count, **options):
    """Returns the output, the trace, and the float64 logits."""
    path = write_model(directory / "model.gguf", **options)
    result = run_generate(path, PROMPT, token_count, directory)
    assert (result.returncode, result.stderr) == (0, b"")
    trace = read_trace(directory, len(TOKENS))
    return result.stdout, trace, ReferenceModel(path).compute_logits(trace["token"])


def format_output(tokens):
    return b"".join(TOKENS[token][0] for token in tokens).replace(b"\x1b", rb"\x1b") + b"\n"


RANDOM = np.random.default_rng(2)
UNTIED_WITH_PARTIAL_ROPE = {
    "metadata": SENTENCEPIECE | {"llama.rope.dimension_count": 24},
    "tensors": {
        "output.weight": generate_matrix(RANDOM, Type.Q8_0, len(TOKENS), HIDDEN_SIZE),
        "rope_freqs.weight": generate_vector(RANDOM, 12),
    },
}


@pytest.mark.parametrize(
    ("options", "start_tokens"), [({}, []), (UNTIED_WITH_PARTIAL_ROPE, [0])], ids=["tied", "untied"]
)
def test_logits_match_float64_with_one_submission_per_token(tmp_path, options, start_tokens):
    output, trace, expected = generate_tokens(tmp_path, 9, **options)
    errors = compute_relative_errors(trace["logits"], expected)
    print(f"relative L2 {errors.max():.2e}, {trace['dispatch_count'][0]} dispatches")
    assert errors.max() < 2e-3  # the f16 KV cache rounds by up to 2^-11 in each of two layers

    generated = expected[-9:].argmax(axis=-1).tolist()
    assert trace["token"].tolist() == start_tokens + PROMPT_TOKENS + generated[:-1]
    assert output == format_output(PROMPT_TOKENS + generated)
    assert set(trace["submission_count"]) == {1}
    assert trace["dispatch_count"][0] <= 5 * LAYER_COUNT + 3  # embedding, final norm, output


def test_generation_stops_at_the_end_token(tmp_path):
    path = write_model(tmp_path / "model.gguf")
    end_token = int(ReferenceModel(path).compute_logits(PROMPT_TOKENS)[-1].argmax())
    output, trace, _ = generate_tokens(
        tmp_path, 9, metadata={"tokenizer.ggml.eos_token_id": end_token}
    )
    assert (output, trace["token"].tolist()) == (format_output(PROMPT_TOKENS), PROMPT_TOKENS)


def assert_fails(path, message, prompt=PROMPT, token_count=1):
    result = run_generate(path, prompt, token_count, path.parent)
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "gpt2\x1b[2J\x9b"}, r"general.architecture (gpt2\x1b[2J\xc2\x9b)"),
        ({"metadata": {"llama.block_count": None}}, "no metadata key 'llama.block_count'"),
        ({"metadata": {"llama.block_count": 1 << 20}}, "no tensor 'blk.2.attn_norm.weight'"),
        ({"metadata": {"llama.attention.head_count": 0}}, "head_count (0) must be from 1"),
        ({"metadata": {"llama.rope.scaling.factor": 4.0}}, "scaling.factor (4) must be 1"),
        (
            {"metadata": {"llama.feed_forward_length": 64}},
            "ffn_gate.weight must be one matrix of 64 x 128",
        ),
        ({"metadata": {"tokenizer.ggml.model": "bert"}}, "model (bert) must be llama or gpt2"),
        (
            {"tensors": {"blk.0.attn_q.bias": generate_vector(RANDOM, HIDDEN_SIZE)}},
            "attn_q.bias is not part",
        ),
    ],
)
def test_an_unsupported_model_is_rejected(tmp_path, options, message):
    assert_fails(write_model(tmp_path / "model.gguf", **options), message)


@pytest.mark.parametrize(
    ("prompt", "token_count", "message"),
    [
        ("", 1, "PROMPT must not be empty"),
        ("abz", 1, "no token matches the prompt at 'z'"),
        ("a", "many", "TOKEN_COUNT (many) must be an integer"),
        ("a", 0, "TOKEN_COUNT (0) must be positive"),
        ("a", 32, "fit a context of 32"),
    ],
)
def test_invalid_arguments_are_rejected(tmp_path, prompt, token_count, message):
    assert_fails(write_model(tmp_path / "model.gguf"), message, prompt, token_count)
