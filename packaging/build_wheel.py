#!/usr/bin/env python3
"""Builds one manylinux wheel for x86-64 and every supported Python. Run by `make wheel`.

nanobind has Python's stable ABI from 3.12 on. So the wheel also holds an extension for each older
release, which Python prefers by its file name.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAINS = ROOT / "build" / "toolchains"
PREFIX = TOOLCHAINS / "manylinux"
ONNX = ROOT / "build" / "wheel-onnx"
COMPILERS = f"{PREFIX}/bin/x86_64-conda-linux-gnu"
TOOLS = Path(sysconfig.get_path("scripts"))
LINKED_STATICALLY = ("cli11", "hdf5-static", "libabseil-static", "nlohmann_json", "libopenblas")
# With AVX2, the runtime asks OpenBLAS for one of two cores. An alias leaves out another's kernels.
BLAS_CORES = {
    "COOPERLAKE": "SKYLAKEX",
    "SAPPHIRERAPIDS": "SKYLAKEX",
    "EXCAVATOR": "HASWELL",
    "ZEN": "HASWELL",
}
FROM_DEBIAN = ("libflatbuffers-dev", "libhwy-dev", "libonnx-dev", "libxxhash-dev")


def run(*words: str | Path, **environment: str) -> None:
    subprocess.run(words, check=True, env=os.environ | environment)


def build_onnx_classes() -> None:
    """Debian's build of them needs Debian's protobuf, so only its schema is taken."""
    if (ONNX / "onnx.o").exists():
        return
    ONNX.mkdir(parents=True, exist_ok=True)
    run(PREFIX / "bin" / "protoc", "-I/usr/include", f"--cpp_out={ONNX}", "onnx/onnx.proto")
    (ONNX / "onnx" / "onnx_pb.h").write_text('#include "onnx/onnx.pb.h"\n')
    flags = ["-O1", "-fPIC", f"-I{ONNX}", f"-I{PREFIX}/include"]
    run(f"{COMPILERS}-g++", *flags, "-c", ONNX / "onnx" / "onnx.pb.cc", "-o", ONNX / "onnx.o")


def build_for(version: str, scratch: Path) -> Path:
    """Returns the folder of the unpacked wheel."""
    settings = {
        "CMAKE_C_COMPILER": f"{COMPILERS}-gcc",
        "CMAKE_CXX_COMPILER": f"{COMPILERS}-g++",
        "CMAKE_PREFIX_PATH": PREFIX,
        # The oldest systems have no C++20 library. libgcc stays shared, because Python ends a
        # daemon thread with the system's unwinder.
        "CMAKE_MODULE_LINKER_FLAGS": "-static-libstdc++ -Wl,--as-needed",
        "CMAKE_CXX_STANDARD_LIBRARIES": f"-L{PREFIX}/lib -lsz -lz",  # For libhdf5.a.
        "RNNVM_BLAS_LINK_OPTIONS": "-Wl,"
        + ",".join(f"--defsym=gotoblas_{a}=gotoblas_{b}" for a, b in BLAS_CORES.items()),
        "RNNVM_HDF5_LIBRARY": PREFIX / "lib" / "libhdf5.a",
        "RNNVM_ONNX_INCLUDE_DIR": ONNX,
        "RNNVM_ONNX_PROTO_LIBRARY": ONNX / "onnx.o",
        "RNNVM_WITH_CUDA": "OFF",
    }
    folder = scratch / version
    run(
        *(TOOLCHAINS / f"python{version}" / "bin" / "python", "-m", "pip", "wheel", ROOT),
        *("--no-deps", "--wheel-dir", folder, "-Cwheel.py-api=cp312"),
        f"-Cbuild-dir=build/manylinux-{version}",
        *(f"-Ccmake.define.{name}={value}" for name, value in settings.items()),
        PKG_CONFIG_LIBDIR=str(PREFIX / "lib" / "pkgconfig"),
    )
    return unpack(folder)


def unpack(folder: Path) -> Path:
    (wheel,) = folder.glob("*.whl")
    run(TOOLS / "wheel", "unpack", wheel, "--dest", folder / "unpacked")
    (unpacked,) = (folder / "unpacked").iterdir()
    return unpacked


def add_notices(unpacked: Path) -> None:
    (info,) = unpacked.glob("*.dist-info")
    notices = info / "licenses"
    # auditwheel has put a hash in the name of each.
    copied = {re.sub(r"-\w{8}\.so", ".so", path.name) for path in unpacked.glob("*.libs/*")}
    for record in (PREFIX / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in LINKED_STATICALLY or any(
            f"lib/{name}" in package["files"] for name in copied
        ):
            texts = Path(package["extracted_package_dir"], "info", "licenses")
            shutil.copytree(texts, notices / f"{package['name']}-{package['version']}")
    for name in FROM_DEBIAN:
        shutil.copy(Path("/usr/share/doc", name, "copyright"), notices / name)
    shutil.copy("/usr/share/common-licenses/Apache-2.0", notices)
    (binding,) = Path(sysconfig.get_path("purelib")).glob("nanobind-*/licenses")
    shutil.copytree(binding, notices / "nanobind")
    shutil.copy(ROOT / "THIRD_PARTY.md", notices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="+", help="of Python, from the oldest up to 3.12")
    versions = parser.parse_args().versions
    build_onnx_classes()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        *older, whole = [build_for(version, scratch) for version in versions]
        for unpacked in older:
            (extension,) = unpacked.glob("rnnvm/_core.*.so")
            shutil.copy(extension, whole / "rnnvm")
        # The compiler has added its own prefix.
        run(TOOLS / "patchelf", "--remove-rpath", *whole.glob("rnnvm/*.so"))
        (tags,) = whole.glob("*.dist-info/WHEEL")
        tags.write_text(tags.read_text().replace("cp312", "cp" + versions[0].replace(".", "")))
        run(TOOLS / "wheel", "pack", whole, "--dest-dir", scratch)
        run(
            *(sys.executable, "-m", "auditwheel", "repair"),
            *scratch.glob("*.whl"),
            *("--plat", "manylinux_2_28_x86_64", "--only-plat"),
            *("--wheel-dir", scratch / "repaired"),
            LD_LIBRARY_PATH=str(PREFIX / "lib"),
            PATH=f"{TOOLS}:{os.environ['PATH']}",
        )
        repaired = unpack(scratch / "repaired")
        add_notices(repaired)
        (ROOT / "dist").mkdir(exist_ok=True)
        run(TOOLS / "wheel", "pack", repaired, "--dest-dir", ROOT / "dist")


if __name__ == "__main__":
    main()
