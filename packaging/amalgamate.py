#!/usr/bin/env python3
"""Writes the runtime as rnnvm.h and one rnnvm.cc, with its libraries and their notices inside.

rnnvm.hpp, the optional C++ wrapper, is written beside them.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
API = ROOT / "vm" / "include" / "rnnvm"
PACKAGES = {"FlatBuffers": "libflatbuffers-dev", "Highway": "libhwy-dev", "xxHash": "libxxhash-dev"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
DIRECTIVE = re.compile(r"\s*#\s*(if|el|endif)")
# Highway's headers that are read once for each instruction set have the second kind.
GUARD = re.compile(
    r"#ifndef (\w+)\n#define \1\n|#if defined\(\w+\) ==\s*(\\\n\s*)?defined\(HWY_TARGET_TOGGLE\)"
)
UNUSED_TARGETS = re.compile(r"hwy/ops/(arm_sve|rvv|wasm_256)-inl\.h")
SELF_INCLUSION = re.compile(r"#(undef|define) HWY_TARGET_INCLUDE\b")


class Inliner:
    """Replaces an include by its file, unless that was read whenever this line is."""

    def __init__(self, headers: Path) -> None:
        self.roots = [ROOT, headers]
        # The files that have been read, for each #if that is open.
        self.scopes: list[set[str]] = [{"rnnvm/rnnvm.h"}]

    def include(self, name: str, line: str) -> Iterator[str]:
        if any(name in scope for scope in self.scopes) or UNUSED_TARGETS.match(name):
            return
        path = next((root / name for root in self.roots if (root / name).is_file()), None)
        if path is None:
            yield line
            return
        self.scopes[-1].add(name)
        yield f"// ---- {name} ----\n"
        yield from self.expand(path.read_text(encoding="utf-8"))

    def expand(self, text: str) -> Iterator[str]:
        is_guard: list[bool] = []
        position = 0
        for line in text.splitlines(keepends=True):
            directive = match[1] if (match := DIRECTIVE.match(line)) else ""
            if directive == "if":
                is_guard.append(not is_guard and GUARD.match(text, position) is not None)
                if not is_guard[-1]:
                    self.scopes.append(set())
            elif directive == "el" and not is_guard[-1]:
                self.scopes[-1].clear()
            elif directive == "endif" and not is_guard.pop():
                self.scopes.pop()
            position += len(line)
            if match := INCLUDE.match(line):
                yield from self.include(match[1], line)
            elif not SELF_INCLUSION.match(line):
                yield line


def includes(*patterns: str) -> str:
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    names = [path.relative_to(ROOT).as_posix() for path in paths]
    # Only the command inspects programs, and the CUDA back end is a plug-in.
    left_out = ("vm/inspection.cc", "vm/backends/cuda/")
    return "".join(f'#include "{name}"\n' for name in names if not name.startswith(left_out))


def notices() -> str:
    texts = {
        name: Path("/usr/share/doc", package, "copyright") for name, package in PACKAGES.items()
    }
    texts["The Apache License"] = Path("/usr/share/common-licenses/Apache-2.0")
    lines = ["This file holds code of FlatBuffers, Highway and xxHash, with includes inlined."]
    for name, path in texts.items():
        lines += ["", f"==== {name} ====", *path.read_text(encoding="utf-8").splitlines()]
    return "".join(f"// {line}".rstrip() + "\n" for line in lines)


def source(headers: Path) -> str:
    version = ".".join(re.findall(r"RNNVM_VERSION_\w+ (\d+)", (API / "rnnvm.h").read_text()))
    inliner = Inliner(headers)

    def inlined(text: str) -> str:
        return "".join(inliner.expand(text))

    first = inlined(includes("schema/**/*.cc", "kernels/reference/*.cc", "kernels/cpu/*.cc"))
    first += inlined(includes("vm/**/*.cc", "kernels/cpu/simd/dispatch.h"))
    first += inlined('#include "hwy/targets.h"\n#include "hwy/foreach_target.h"\n')
    for_each_target = inlined(includes("kernels/cpu/simd/*.cc"))
    # The system's headers come last, because of their macros.
    last = inlined(includes("platform/*.cc"))
    return f"""\
// The runtime of rnnvm {version}, written by `make amalgamation`. Build it beside rnnvm.h:
//
//   c++ -std=c++20 -O2 -c rnnvm.cc
//
// It includes itself once for each instruction set, so it must keep its name.
//
{notices()}
#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rnnvm.cc"
#define RNNVM_VERSION "{version}"
#define RNNVM_NO_PLUGINS
#define RNNVM_BLAS_LIBRARY ""
#define RNNVM_PLUGIN_INTERFACE ""
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#ifdef _MSC_VER
#pragma warning(disable : 4996 5030)
#endif
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wrestrict"
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#pragma GCC diagnostic ignored "-Wunused-function"
#endif

#include "rnnvm.h"
{first}
#endif  // HWY_TARGET_INCLUDE

{for_each_target}
#if HWY_ONCE
{last}
#endif
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("headers", type=Path, help="the folder `generated` of a configured build")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    files = {
        "rnnvm.cc": source(args.headers),
        "rnnvm.h": (API / "rnnvm.h").read_text(),
        "rnnvm.hpp": (API / "rnnvm.hpp").read_text().replace('"rnnvm/rnnvm.h"', '"rnnvm.h"'),
    }
    for name, text in files.items():
        (args.output / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
