#!/usr/bin/env python3
"""Packs all that check.py needs on a machine with a GPU into one archive.

That machine needs the NVIDIA driver, C and C++ libraries as new as this one's, and the release of
Python that the extension was built for, with NumPy and PyTorch. It needs no network.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

LARGEST_BYTES = 40_000_000
# These belong to the machine that runs the bundle.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cublas\w*|cuda\w*)\.so")
# Published models are not ours to pass on, refusals need no GPU, and CI leaves out the rest.
SKIPPED_CASES = shutil.ignore_patterns("real_*", "refuse_*", "*tflite", "cells", "everyday", "*.md")
HERE = Path(__file__).resolve().parent


def libraries_of(binary: Path) -> list[Path]:
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    paths = map(Path, re.findall(r"=> (/\S+)", listing))
    return [path for path in paths if not SYSTEM_LIBRARIES.match(path.name)]


def add_binary(binary: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    subprocess.run(["strip", "-o", folder / binary.name, binary], check=True)
    (folder.parent / "lib").mkdir(exist_ok=True)
    for library in libraries_of(binary):
        shutil.copy(library, folder.parent / "lib")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--shared", type=Path, help="a folder with check_cases.py and cases/")
    args = parser.parse_args()
    backend = args.build / "lib/librnnvm_cuda.so"
    if not backend.exists():
        sys.exit(f"There is no {backend}. Install the CUDA toolkit, and configure again.")

    extensions = list(args.build.glob("lib/_core.*.so"))
    if not extensions:
        sys.exit("There is no Python extension. Configure with -DRNNVM_BUILD_PYTHON=ON, and build.")

    bundle = args.build / "gpu-check"
    shutil.rmtree(bundle, ignore_errors=True)
    bundle.mkdir()
    add_binary(args.build / "bin/rnnvm", bundle / "bin")
    add_binary(args.build / "bin/kernels_test", bundle / "bin")
    add_binary(backend, bundle / "lib")
    shutil.copytree(HERE.parent / "python/rnnvm", bundle / "rnnvm")
    for extension in extensions:
        add_binary(extension, bundle / "rnnvm")
    for name in ("check.py", "cases.py", "calls.py", "timings.py"):
        shutil.copy(HERE / name, bundle)
    if args.shared and (args.shared / "check_cases.py").exists():
        shutil.copy(args.shared / "check_cases.py", bundle)
        shutil.copytree(args.shared / "cases", bundle / "cases", ignore=SKIPPED_CASES)

    archive = bundle.with_suffix(".tar.gz")
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(bundle, bundle.name)
    size = archive.stat().st_size
    print(f"{archive}: {size / 1e6:.1f} MB. Unpack it, and run: python3 gpu-check/check.py")
    return 0 if size <= LARGEST_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
