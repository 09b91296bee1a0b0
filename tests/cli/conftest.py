"""Each test runs in an empty directory of its own."""

import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
