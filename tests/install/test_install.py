"""Builds and runs the first example outside the checkout, in each way that a C library is used."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from models import write_single_tensor_model

TEST_DIRECTORY = Path(__file__).parent
ROOT = TEST_DIRECTORY.parents[1]
EXAMPLE = ROOT / "examples/first_multiply.c"
HEADERS = sorted((ROOT / "include/anymul").iterdir())


def run_program(*command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def configure_and_build(source, directory, *options):
    # WebGPU builds need slangc on the PATH.
    path = os.pathsep.join([os.environ["PATH"], str(Path(os.environ["SLANGC"]).parent)])
    run_program("cmake", "-S", source, "-B", directory, *options, PATH=path)
    run_program("cmake", "--build", directory)


def build_project(name, *options):
    shutil.copytree(TEST_DIRECTORY / name, name)
    shutil.copy(EXAMPLE, name)
    configure_and_build(name, "build", *options)


def assert_multiplies(program):
    sums = write_single_tensor_model("Q8_0", 5, 64).sum(axis=1)
    printed = np.array(run_program(program, "model.gguf", "w").split(), np.float64)
    assert np.linalg.norm(printed - sums) < 1e-3 * np.linalg.norm(sums)


def list_needed_libraries(path):
    return re.findall(r"NEEDED.*\[lib([\w-]+)", run_program("readelf", "--dynamic", path))


def list_defined_symbols(*arguments):
    return set(
        re.findall(r"^\w+ \w (.*)", run_program("nm", "--defined-only", *arguments), re.MULTILINE)
    )


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def unpack_archive(tmp_path_factory, *options):
    """Returns the unpacked CPack archive of a build whose directory is gone."""
    directory, unpacked = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("unpacked")
    configure_and_build(
        ROOT, directory, "-DANYMUL_TESTS=OFF", "-DCMAKE_INSTALL_LIBDIR=lib", *options
    )
    run_program("cmake", "--build", directory, "--target", "package")
    [archive] = directory.glob("anymul-*.tar.gz")
    run_program("tar", "-xf", archive, "-C", unpacked, "--strip-components=1")
    shutil.rmtree(directory)
    return unpacked


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return unpack_archive(tmp_path_factory, "-DANYMUL_WEBGPU=OFF")


@pytest.fixture(scope="module")
def webgpu_prefix(tmp_path_factory):
    """Without the Vulkan back end, so that programs run on WebGPU by default."""
    return unpack_archive(tmp_path_factory, "-DANYMUL_VULKAN=OFF", "-DANYMUL_WEBGPU=ON")


@pytest.fixture(params=["prefix", "webgpu_prefix"])
def each_prefix(request, monkeypatch):
    """Also hides the build's wgpu-native from the linker and the dynamic loader."""
    installed = request.getfixturevalue(request.param)
    library = Path(os.environ["WEBGPU_LIBRARY"])
    shutil.copytree(
        library.parent,
        "libraries",
        copy_function=os.symlink,
        ignore=lambda directory, names: [
            name for name in names if name == library.name or Path(directory, name).is_dir()
        ],
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("libraries").resolve()))
    return installed


def test_find_package_gives_the_shared_and_the_static_library(each_prefix):
    build_project("installed", f"-DCMAKE_PREFIX_PATH={each_prefix}")
    assert "anymul" in list_needed_libraries("build/app")
    assert "anymul" not in list_needed_libraries("build/static_app")
    assert_multiplies("build/app")
    assert_multiplies("build/static_app")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_gives_the_flags(each_prefix, static):
    prefix = each_prefix
    query = ["--cflags", "--libs", *["--static"] * static]
    flags = run_program("pkgconf", *query, "anymul", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    if static:
        flags = flags.replace("-lanymul", "-l:libanymul.a")
    run_program(
        os.environ["CC"], EXAMPLE, "-o", "app", *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib"
    )
    assert_multiplies("./app")


def test_adopted_webgpu_device_uses_the_programs_wgpu_native(webgpu_prefix):
    library = Path(os.environ["WEBGPU_LIBRARY"])
    flags = [f"-I{webgpu_prefix}/include", f"-isystem{os.environ['WEBGPU_HEADERS']}"]
    for directory, name in [(webgpu_prefix / "lib", "anymul"), (library.parent, "wgpu_native")]:
        flags += [f"-L{directory}", f"-Wl,-rpath,{directory}", f"-l{name}"]
    run_program(os.environ["CC"], ROOT / "examples/webgpu_engine.c", "-o", "app", *flags)
    assert run_program("./app", LD_LIBRARY_PATH="").endswith("300 100 200\n600 400 500\n")
    loaded = re.findall(r"=> (\S*wgpu_native\S*)", run_program("ldd", "app", LD_LIBRARY_PATH=""))
    assert loaded == [str(library)]


def test_fetch_content_builds_it_with_webgpu_alone():
    for directory in ("cmake", "conformance", "include", "shaders", "src", "tools"):
        shutil.copytree(
            ROOT / directory, f"origin/{directory}", ignore=shutil.ignore_patterns("node_modules")
        )
    shutil.copy(ROOT / "CMakeLists.txt", "origin")
    git = ("git", "-C", "origin", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run_program(*git, "init", "--initial-branch=main")
    run_program(*git, "add", ".")
    run_program(*git, "commit", "--no-gpg-sign", "--message", "The working tree")

    url = Path("origin").resolve().as_uri()
    build_project("fetched", f"-DANYMUL_URL={url}", "-DANYMUL_VULKAN=OFF", "-DANYMUL_COMMAND=ON")
    assert_multiplies("build/app")
    assert run_program("build/_deps/anymul-build/tools/cli/anymul", "devices").startswith(
        "webgpu 0"
    )


def test_the_shared_library_exports_what_the_headers_declare(prefix):
    text = "".join(header.read_text() for header in HEADERS if header.name != "webgpu.h")
    declared = set(re.findall(r"^ANYMUL_API [^(]*?(\w+)\(", text, re.MULTILINE))
    assert {"anymul_version", "anymul_graph_create"} <= declared
    assert list_defined_symbols("--dynamic", prefix / "lib/libanymul.so") == declared


def test_static_library_symbols_have_the_prefix(prefix):
    symbols = list_defined_symbols("--extern-only", prefix / "lib/libanymul.a")
    assert "anymul_version" in symbols
    assert [name for name in symbols if not name.startswith("anymul_")] == []


def test_the_shared_library_is_small_and_needs_only_the_c_library(prefix):
    library = prefix / "lib/libanymul.so"
    assert library.stat().st_size <= 4_000_000
    assert set(list_needed_libraries(library)) <= {"c", "m", "dl", "pthread"}


@pytest.mark.parametrize("header", [header.name for header in HEADERS])
@pytest.mark.parametrize(
    ("compiler", "file", "standard"), [("CC", "alone.c", "c11"), ("CXX", "alone.cpp", "c++17")]
)
def test_each_header_compiles_alone(prefix, header, compiler, file, standard):
    Path(file).write_text(f"#include <anymul/{header}>\n")
    include_flags = [f"-isystem{os.environ[name]}" for name in ("VULKAN_HEADERS", "WEBGPU_HEADERS")]
    strict = [f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    run_program(os.environ[compiler], *strict, f"-I{prefix}/include", *include_flags, file)


def test_every_public_header_is_installed(each_prefix):
    installed = {path.name for path in (each_prefix / "include/anymul").iterdir()}
    assert installed == {header.name for header in HEADERS}
    assert {"graph.h", "ops.h"} <= installed


def test_graph_runs_through_the_installed_library(each_prefix):
    flags = run_program(
        "pkgconf", "--cflags", "--libs", "anymul", PKG_CONFIG_PATH=each_prefix / "lib/pkgconfig"
    )
    flags = [*shlex.split(flags), f"-Wl,-rpath,{each_prefix}/lib"]
    run_program(os.environ["CC"], TEST_DIRECTORY / "run_graph.c", "-o", "app", *flags)
    x = np.array([1.0, 2.0, 3.0, 4.0])
    assert np.array(run_program("./app").split(), np.float64) == pytest.approx(
        x / np.sqrt(np.mean(x * x))
    )


def test_command_is_installed_with_its_manual(each_prefix):
    prefix = each_prefix
    version = run_program(
        "pkgconf", "--modversion", "anymul", PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    )
    assert run_program(prefix / "bin/anymul", "--version") == f"anymul {version}"
    assert ".TH ANYMUL 1" in (prefix / "share/man/man1/anymul.1").read_text()
