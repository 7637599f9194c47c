"""Installs the portable wheel into fresh environments, and uses it outside the checkout.

Run by `make test-wheel`.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "compiler" / "import" / "fixtures"
WHEEL = max(ROOT.glob("dist/*manylinux*.whl"), key=os.path.getmtime)
PYTHONS = sorted(ROOT.glob("build/toolchains/python3*/bin/python"))
MODELS = [
    "gru/model.onnx.onnx",
    "gru/model.export.pt2",
    "gru/model.script.pt",
    "keras3_tagger/model.keras",
    "keras2_tagger/model.h5",
    "amp_nam_lstm/model.nam",
]
# Those of manylinux_2_28's list that the wheel has a use for.
ALLOWED = r"ld-linux-x86-64|lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+)"


def run(*words, **environment):
    done = subprocess.run(
        words, capture_output=True, text=True, check=False, cwd="/", env=os.environ | environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=PYTHONS, ids=lambda python: python.parents[1].name)
def scripts(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(request.param, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", "--quiet", WHEEL)
    return folder / "bin"


def test_it_is_one_small_wheel_with_its_notices():
    assert WHEEL.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert WHEEL.stat().st_size <= 25_000_000
    notices = [name for name in zipfile.ZipFile(WHEEL).namelist() if "/licenses/" in name]
    for library in ("libprotobuf", "libsndfile", "hdf5", "openblas", "libhwy", "nanobind"):
        assert any(library in name for name in notices), library


@pytest.mark.parametrize("model", MODELS)
def test_the_command_compiles_and_runs(scripts, model, tmp_path):
    folder = shutil.copytree((FIXTURES / model).parent, tmp_path / "model")
    files = [folder / Path(model).name, folder / "inputs.npz", "--expect", folder / "outputs.npz"]
    run(scripts / "rnnvm", "check", *files, *(folder / "flags").read_text().split())


def test_it_loads_only_what_manylinux_allows(scripts):
    code = f"""if True:
        import numpy, rnnvm
        program = rnnvm.compile({str(ROOT / "examples/demo/waveform.onnx")!r})
        sample = numpy.load({str(ROOT / "examples/demo/sample.npy")!r})
        assert program.context(gemm="blas")(sample).argmax() == 1
        print(*{{line.split()[-1] for line in open("/proc/self/maps") if "/rnnvm" in line}})"""
    own = [Path(path) for path in run(scripts / "python", "-c", code).split()]
    assert len(own) > 2
    assert all(path.is_relative_to(scripts.parent) for path in own)
    for path in own:
        dynamic = run("readelf", "--dynamic", path)
        for needed in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
            is_own = any(needed == other.name for other in own)
            assert is_own or re.fullmatch(ALLOWED, needed.partition(".so")[0]), (path, needed)
        for runpath in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic):
            assert all(entry.startswith("$ORIGIN") for entry in runpath.split(":")), path


def test_the_python_api_beside_pytorch(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, WHEEL)
    tests = [ROOT / "tests" / "python" / f"test_{name}.py" for name in ("api", "process", "state")]
    run(sys.executable, "-m", "pytest", "-q", *tests, PYTHONPATH=str(tmp_path))
