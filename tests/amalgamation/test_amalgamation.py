"""Builds the two files outside the checkout, and runs tests/runtime on the result.

Run by `make test-amalgamation`.
"""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
SOURCE = BUILD / "amalgamation"
ONE_ISA = "-DRNNVM_ONE_ISA" + (" -march=x86-64-v3" if platform.machine() == "x86_64" else "")


def run(*words, **environment):
    done = subprocess.run(
        words, capture_output=True, text=True, check=False, env=os.environ | environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_and_test(command, folder):
    for name in ("rnnvm.h", "rnnvm.cc"):
        shutil.copy(SOURCE / name, folder)
    library = folder / "librnnvm.so.1"
    flags = "-std=c++20 -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -s -MD -MF"
    run(*command.split(), *flags.split(), folder / "read", folder / "rnnvm.cc", "-o", library)
    assert not re.search("hwy|flatbuffers|xxhash", (folder / "read").read_text())
    tests = BUILD / "release" / "bin" / "runtime_test"
    assert str(library) in run("ldd", tests, LD_LIBRARY_PATH=str(folder))
    assert "Files/ReleasedProgram" in run(tests, LD_LIBRARY_PATH=str(folder))
    return library


@pytest.mark.parametrize("command", ["g++ -O2", "clang++-19 -O2", "g++ -O0"])
def test_one_command_builds_it(command, tmp_path):
    build_and_test(command, tmp_path)


def test_it_needs_no_extension_of_the_language(tmp_path):
    # The exception is in a macro of Highway that MSVC does not get.
    strict = "-pedantic-errors -Wno-gnu-zero-variadic-macro-arguments"
    build_and_test(f"clang++-19 -O1 -DRNNVM_NO_EXTENSIONS {strict}", tmp_path)


def test_it_is_small_with_one_instruction_set(tmp_path):
    command = f"g++ -Os {ONE_ISA} -DRNNVM_NO_THREADS -ffunction-sections -Wl,--gc-sections"
    library = build_and_test(command, tmp_path)
    assert library.stat().st_size <= 500_000
    assert not re.search("pthread_create|dlopen", run("nm", "--dynamic", library))


def test_it_carries_the_notices():
    head = (SOURCE / "rnnvm.cc").read_text().partition("\n#")[0]
    for words in ("FlatBuffers", "Highway", "Yann Collet", "END OF TERMS AND CONDITIONS"):
        assert words in head
