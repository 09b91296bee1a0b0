"""Runs the benchmark's programs as a user would."""

import csv
import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ["ANYMUL_TEST_BUILD"])
SMALL_MATRIX = ("--type", "F16", "-m", "16", "-k", "64", "-n", "1")
SMALL_NODE_SIZES = ("-m", "16", "-k", "64", "-n", "2")


def run_program(*arguments, **options):
    return subprocess.run(arguments, capture_output=True, encoding="utf-8", check=False, **options)


def assert_succeeds(*arguments, **options):
    result = run_program(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_bench(*arguments):
    return assert_succeeds(BUILD / "anymul", "bench", *arguments)


def parse_rows(text):
    return list(csv.DictReader(text.splitlines()))


def parse_columns(text, *names):
    return [tuple(row[name] for name in names) for row in parse_rows(text)]
