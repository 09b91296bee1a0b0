"""examples/generate.c on SmolLM2-135M as Q4_K_M, which tests/ggml/make-models.sh produces."""

import os
from pathlib import Path

from llama_reference import ReferenceModel, compute_relative_errors, read_trace, run_generate

VOCABULARY_SIZE = 49152


def test_logits_match_float64_over_64_tokens(tmp_path):
    path = Path(os.environ["GENERATE_MODEL"])
    result = run_generate(path, "Once upon a time", 61, tmp_path)
    assert result.returncode == 0, result.stderr
    trace = read_trace(tmp_path, VOCABULARY_SIZE)
    errors = compute_relative_errors(
        trace["logits"], ReferenceModel(path).compute_logits(trace["token"])
    )
    print(
        result.stdout.decode(), f"relative L2: maximum {errors.max():.2e}, mean {errors.mean():.2e}"
    )
    print(f"{trace['dispatch_count'][0]} dispatches")
    assert trace["submission_count"].tolist() == [1] * 64
    assert errors.max() < 1e-2
