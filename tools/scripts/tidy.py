#!/usr/bin/env python3
"""Runs clang-tidy on the sources of a build, skipping those that passed before.

A pass is remembered under the user's cache folder by a hash of the checks, the compiler flags,
the source and the project headers that it includes, so it holds in any checkout.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE_ROOTS = (ROOT, ROOT / "vm" / "include")
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rnnvm" / "tidy"


def with_headers(source: Path) -> list[Path]:
    """The source and every project file that it includes, directly or not."""
    found, pending = {source}, [source]
    while pending:
        for name in INCLUDE.findall(pending.pop().read_text()):
            for header in (root / name for root in INCLUDE_ROOTS):
                if header.is_file() and header not in found:
                    found.add(header)
                    pending.append(header)
    return sorted(found)


def fingerprint(source: Path, settings: str) -> str:
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", *sorted(ROOT.glob("schema/*.fbs")), *with_headers(source)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def lint(tidy: str, build: Path, source: Path, settings: str) -> bool:
    record = CACHE / fingerprint(source, settings)
    if record.exists():
        return True
    flags = ["-p", str(build), "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
    done = subprocess.run([tidy, *flags, str(source)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    record.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("only", nargs="*", type=Path, help="files or folders; by default all")
    parser.add_argument("--clang-tidy", default="clang-tidy-19")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    build = args.build.resolve()
    wanted = [path.resolve() for path in args.only] or [ROOT]
    commands = {
        source: entry["command"]
        for entry in json.loads((build / "compile_commands.json").read_text())
        if (source := Path(entry["file"]).resolve()).suffix == ".cc"
        and not source.is_relative_to(build)
        and any(source.is_relative_to(path) for path in wanted)
    }
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = [
            pool.submit(lint, args.clang_tidy, build, source, args.clang_tidy + command)
            for source, command in commands.items()
        ]
    failures = sum(not run.result() for run in runs)
    print(f"clang-tidy: {len(runs) - failures} files clean, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
