"""Installs rnnvm by each route, outside the checkout, and runs the demo model with it.

Run by `make test-packages`. The git routes take the last commit.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "release"
DEMO = ROOT / "examples" / "demo"
CHECK = [DEMO / "sample.npy", "--expect", DEMO / "pytorch_answer.npz"]


def run(*words, **environment):
    done = subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        check=False,
        cwd="/",
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def only(paths):
    (path,) = paths
    return path


def build_consumer(folder, *settings, **environment):
    shutil.copytree(ROOT / "tests" / "package" / "consumer", folder / "source")
    settings += (f"-DEXAMPLES={ROOT / 'examples'}",)
    run("cmake", "-GNinja", "-S", folder / "source", "-B", folder / "build", *settings)
    run("cmake", "--build", folder / "build", "-j", os.cpu_count(), **environment)
    return folder / "build"


def new_python(folder, *requirements):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", "--quiet", *requirements)
    return folder / "bin"


def assert_no_runpath_has_the_current_folder(folder):
    binaries = [
        path
        for path in folder.rglob("*")
        if path.is_file() and (path.parent.name == "bin" or ".so" in path.suffixes)
    ]
    assert binaries
    for binary in binaries:
        for runpath in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "--dynamic", binary)):
            assert all(entry.startswith(("/", "$ORIGIN")) for entry in runpath.split(":")), binary


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run("tar", "-xf", only(BUILD.glob("packages/*.tar.gz")), "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture(scope="module")
def program(prefix):
    run(prefix / "bin" / "rnnvm", "compile", DEMO / "waveform.onnx", "-o", prefix / "demo.rvm")
    return prefix / "demo.rvm"


def test_cmake_package(prefix, program, tmp_path):
    model = f"-DMODEL={DEMO / 'waveform.onnx'}"
    built = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", model)
    assert re.search(r"square (1\.0|0\.9)", run(built / "embedded"))
    for name in ("classify_shared", "classify_static"):
        assert run(built / name, program) == "square\n"
        assert run(built / name, program, "blas") == "square\n"


def test_an_older_cpp_gets_one_error(prefix):
    header = prefix / "include" / "rnnvm" / "rnnvm.hpp"
    words = ["c++", "-std=c++17", "-fsyntax-only", f"-I{prefix}/include", header]
    errors = subprocess.run(words, capture_output=True, text=True, check=False).stderr
    assert errors.count("error:") == 1
    assert "needs C++20" in errors


def test_pkg_config(prefix, program, tmp_path):
    folder = only(prefix.rglob("rnnvm.pc")).parent
    flags = run("pkg-config", "--cflags", "--libs", "rnnvm", PKG_CONFIG_PATH=str(folder)).split()
    source = ROOT / "tests" / "package" / "consumer" / "classify.c"
    run("cc", "-std=c99", "-pedantic", "-Werror", source, "-o", tmp_path / "classify", *flags)
    assert run(tmp_path / "classify", program, LD_LIBRARY_PATH=str(folder.parent)) == "square\n"


def test_deb(program, tmp_path):
    package = only(BUILD.glob("packages/*.deb"))
    assert "libprotobuf" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path)
    run(tmp_path / "usr" / "bin" / "rnnvm", "check", program, *CHECK, "--gemm", "blas")


def test_no_binary_loads_libraries_from_the_current_folder(prefix):
    assert_no_runpath_has_the_current_folder(BUILD)
    assert_no_runpath_has_the_current_folder(prefix)


def test_runtime_is_small_and_exports_only_its_header(prefix):
    library = only(prefix.rglob("librnnvm.so"))
    assert library.stat().st_size <= 1_500_000
    needed = re.findall(r"NEEDED.*\[([\w+]+)", run("readelf", "--dynamic", library))
    assert set(needed) <= {"libc", "libm", "libstdc++", "libgcc_s", "libdl", "libpthread", "ld"}
    header = (prefix / "include" / "rnnvm" / "rnnvm.h").read_text()
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    assert set(exported) == set(re.findall(r"RNNVM_API[^;(#]*\b(rnnvm_\w+)\(", header))


def test_fetch_content_under_thread_sanitizer(program, tmp_path):
    built = build_consumer(
        tmp_path,
        f"-DMODEL={program}",
        f"-DRNNVM_URL=file://{ROOT}",
        f"-DRNNVM_TAG={run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}",
        "-DCMAKE_C_FLAGS=-fsanitize=thread",
        "-DCMAKE_CXX_FLAGS=-fsanitize=thread -Og",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        CCACHE_BASEDIR=str(tmp_path),
    )
    # ThreadSanitizer cannot map its memory where addresses are very random.
    fixed_addresses = ("setarch", os.uname().machine, "-R")
    assert run(*fixed_addresses, built / "classify_static", program) == "square\n"
    assert re.search(r"square (1\.0|0\.9)", run(*fixed_addresses, built / "embedded"))
    assert run(*fixed_addresses, built / "eight_threads", program) == "8 agree\n"


def test_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    scripts = new_python(tmp_path / "venv", only(tmp_path.glob("*.whl")))
    run(scripts / "rnnvm", "check", DEMO / "waveform.onnx", *CHECK, "--gemm", "blas")
    # The API's tests need PyTorch, which this environment has.
    installed = only((tmp_path / "venv").glob("lib/*/site-packages"))
    assert_no_runpath_has_the_current_folder(installed / "rnnvm")
    (tmp_path / "path").mkdir()
    (tmp_path / "path" / "rnnvm").symlink_to(installed / "rnnvm")
    tests = ROOT / "tests" / "python"
    print(run(sys.executable, "-m", "pytest", "-q", tests, PYTHONPATH=str(tmp_path / "path")))


def test_pip_install_from_git(tmp_path):
    scripts = new_python(tmp_path / "venv", f"git+file://{ROOT}")
    code = f"""if True:
        import numpy, rnnvm
        classify = rnnvm.compile({str(DEMO / "waveform.onnx")!r}).context()
        print(classify(numpy.load({str(DEMO / "sample.npy")!r})).argmax())"""
    assert run(scripts / "python", "-c", code) == "1\n"


def test_denoiser_example():
    report = run(BUILD / "bin" / "example_denoiser")
    figures = dict(line.rsplit(": ", 1) for line in report.splitlines())
    assert float(figures["SNR after, in dB"]) > float(figures["SNR before, in dB"]) + 5


def test_c_example():
    lines = dict(line.split() for line in run(BUILD / "bin" / "example_embedded").splitlines())
    assert float(lines["square"]) > 0.9


def test_many_streams_example():
    report = run(BUILD / "bin" / "example_many_streams")
    figures = dict(line.split(": ") for line in report.splitlines())
    assert int(figures["largest batch"]) > 8
    assert float(figures["largest difference"]) < 1e-5
