"""Runs llama.cpp's test-backend-ops on the plug-in, and asserts the number of cases that pass.

That program reports success even for a back end that supports nothing. Each type runs in a
process of its own, since most of the time goes to compiling that type's pipelines.
"""

import argparse
import csv
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

OPERATIONS = ("MUL_MAT", "MUL_MAT_ID")

# Of llama.cpp v0.9.0's cases: a pattern for their parameters, and how many of each must pass.
SELECTIONS = {
    "all": ("", {"MUL_MAT": 2630, "MUL_MAT_ID": 1182}),
    "subset": (r"(?=type_a=(f16|q4_0),.*,n=[14],k=\d{1,3},)", {"MUL_MAT": 145, "MUL_MAT_ID": 76}),
    "batched": (
        r"(?=type_a=(f16|q4_0),type_b=f32,(m=(16|64),n=16|n_mats=4,n_used=2,b=.,m=512,n=32),k=256,)",
        {"MUL_MAT": 26, "MUL_MAT_ID": 4},
    ),
}


def run_program(arguments, *options):
    """Returns the process, and a row for each case."""
    process = subprocess.run(
        [arguments.program, *options, "-b", "anymul", "--output", "csv"],
        cwd=arguments.libraries,  # where ggml finds its CPU back end
        env={**os.environ, "GGML_BACKEND_PATH": arguments.plugin},
        capture_output=True,
        text=True,
        check=False,
    )
    return process, list(csv.DictReader(process.stdout.splitlines()))


def list_shards(arguments, pattern):
    """The operations and types that have cases, those with the most first."""
    process, rows = run_program(arguments, "support", "-o", ",".join(OPERATIONS), "-p", pattern)
    if not rows:
        sys.exit(f"the plug-in has no device:\n{process.stderr}")
    sizes = Counter((row["op_name"], re.match(r"type_a=\w+,", row["op_params"])[0]) for row in rows)
    return [shard for shard, _ in sizes.most_common()]


def get_outcome(row):
    """A case that does not run names each back end that does not support it."""
    if row["supported"] == "1":
        return "failed" if row["error_message"] else "passed"
    return "unsupported by the CPU" if "CPU" in row["backend_name"] else "unsupported"


def run_shard(arguments, pattern, operation, type_pattern):
    process, rows = run_program(
        arguments, "test", "-o", operation, "-p", f"^{pattern}{type_pattern}"
    )
    counts = Counter(get_outcome(row) for row in rows)
    for row in rows:
        if get_outcome(row) in ("failed", "unsupported"):
            print(get_outcome(row), row["backend_name"], operation, row["op_params"])
    if process.returncode:
        print(process.stderr)
        counts["processes failed"] += 1
    print(operation, type_pattern, dict(counts), flush=True)
    return operation, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selection", choices=SELECTIONS)
    parser.add_argument("program", type=os.path.abspath, help="test-backend-ops")
    parser.add_argument("plugin", type=os.path.abspath, help="libggml-anymul.so")
    parser.add_argument("libraries", help="the directory with llama.cpp's libraries")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    arguments = parser.parse_args()
    pattern, expected = SELECTIONS[arguments.selection]

    totals = {operation: Counter() for operation in OPERATIONS}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        shards = list_shards(arguments, pattern)
        for operation, counts in pool.map(lambda s: run_shard(arguments, pattern, *s), shards):
            totals[operation] += counts

    for operation, counts in totals.items():
        print(f"{operation}: {dict(counts)}; {expected[operation]} must pass")
    return any(
        counts["passed"] != expected[operation] or counts["failed"] or counts["processes failed"]
        for operation, counts in totals.items()
    )


if __name__ == "__main__":
    sys.exit(main())
