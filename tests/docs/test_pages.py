"""The docs' C and CMake come from programs that the tests build and run, and their links work."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/*.md"))
PROGRAMS = {
    "c": ["examples/*.c", "tests/**/*.c"],
    "cmake": ["tests/install/*/CMakeLists.txt"],
}
for_each_page = pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)


def normalize_whitespace(text):
    """Removes indentation and line breaks, which depend on the nesting depth."""
    return " ".join(text.split())


@for_each_page
@pytest.mark.parametrize("language", PROGRAMS)
def test_code_is_an_excerpt_of_a_tested_program(page, language):
    programs = [
        normalize_whitespace(path.read_text())
        for glob in PROGRAMS[language]
        for path in ROOT.glob(glob)
    ]
    blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    assert [
        code for code in blocks if not any(normalize_whitespace(code) in text for text in programs)
    ] == []


@for_each_page
def test_link_targets_exist(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in README.read_text()] == []
