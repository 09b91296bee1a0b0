"""Includes point one way, as docs/architecture.md draws them."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# A file may include its own layer and those before it.
LAYERS = [
    "include",
    "src/core",
    "src/weights",
    "src/gguf",
    "shaders",
    "src/ops",
    "src/graph",
    "src/runtime",
    "src/backends",
    "conformance",
    "integrations",
    "tools/common",
    "tools/bench",
    "tools/tune",
    "tools/cli",
    "bindings",
]
# These reach only some of the layers before them.
RESTRICTED = {
    "integrations": {"include"},
    "src/ops": {"include", "src/core", "src/weights", "shaders"},
}
# The constants that portable shaders share with their planner.
SHADER_INTERFACES = set(ROOT.glob("src/ops/*_interface.h"))
SEARCH_PATH = [ROOT, ROOT / "src", ROOT / "include", ROOT / "shaders", ROOT / "integrations/ggml"]
SUFFIXES = {".c", ".h", ".comp", ".glsl", ".slang"}
GPU_HEADER = re.compile(r"vulkan|webgpu|wgpu")


def get_layer(path):
    return next((layer for layer in LAYERS if path.is_relative_to(ROOT / layer)), None)


def list_sources():
    directories = {layer.split("/")[0] for layer in LAYERS}
    paths = (path for directory in directories for path in (ROOT / directory).rglob("*"))
    return [path for path in paths if path.suffix in SUFFIXES and "node_modules" not in path.parts]


def list_include_names(path):
    return re.findall(r'^#include ["<](.*?)[">]', path.read_text(), re.MULTILINE)


def resolve_includes(path):
    """Leaves out the headers of the system, of dependencies and of the build."""
    for name in list_include_names(path):
        candidates = [(directory / name).resolve() for directory in [path.parent, *SEARCH_PATH]]
        yield from [
            candidate for candidate in candidates if candidate.is_file() and candidate != path
        ][:1]


INCLUDES = {
    path: list(resolve_includes(path)) for path in list_sources() if "dist" not in path.parts
}


def may_include(source, header):
    source_layer, header_layer = get_layer(source), get_layer(header)
    if source_layer == header_layer or (source_layer == "shaders" and header in SHADER_INTERFACES):
        return True
    lower_layers = LAYERS[: LAYERS.index(source_layer)]
    return header_layer in RESTRICTED.get(source_layer, lower_layers)


def test_every_source_belongs_to_a_layer():
    assert [path for path in INCLUDES if get_layer(path) is None] == []
    assert {get_layer(path) for path in INCLUDES} == set(LAYERS)


def test_includes_point_to_lower_layers():
    pairs = [(source, header) for source, headers in INCLUDES.items() for header in headers]
    assert [pair for pair in pairs if not may_include(*pair)] == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("src/ops/norm/plan.c", "src/runtime/device.h"),
        ("tools/bench/timer.c", "tools/cli/cli.h"),
        ("src/runtime/run.c", "conformance/cases.h"),
        ("integrations/ggml/graph.c", "src/core/error.h"),
    ],
)
def test_an_include_in_the_wrong_direction_is_rejected(source, header):
    assert not may_include(ROOT / source, ROOT / header)


def test_headers_have_no_cycle():
    assert len(list(graphlib.TopologicalSorter(INCLUDES).static_order())) == len(INCLUDES)


def test_only_back_ends_include_gpu_headers():
    layers = LAYERS[1 : LAYERS.index("src/backends")]
    sources = [
        path for path in INCLUDES if get_layer(path) in layers and path.suffix in {".c", ".h"}
    ]
    assert [path for path in sources if any(map(GPU_HEADER.search, list_include_names(path)))] == []


def test_back_ends_include_no_operation():
    sources = [path for path in INCLUDES if get_layer(path) == "src/backends"]
    headers = {header for path in sources for header in INCLUDES[path]}
    assert [header for header in headers if header.parent.parent == ROOT / "src/ops"] == []
