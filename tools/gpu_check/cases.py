"""Runs the bundled acceptance cases on the GPU, all in this process, so that CUDA starts once."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

from check import HERE, JOBS, NOT_RUN
from rnnvm._core import run_command

# Held while the process's output is redirected.
_output = threading.Lock()


def run_here(words: list[str]) -> subprocess.CompletedProcess[str]:
    """Runs the rnnvm command in this process. Its `stderr` has both streams."""
    with _output, tempfile.TemporaryFile("w+", errors="replace") as text:
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in saved:
                os.dup2(text.fileno(), stream)
            status = run_command(words)
        finally:
            for stream, original in saved.items():
                os.dup2(original, stream)
                os.close(original)
        text.seek(0)
        return subprocess.CompletedProcess(words, status, "", text.read())


def main(groups: list[str]) -> int:
    if not (HERE / "check_cases.py").exists():
        print("No cases were bundled.")
        return NOT_RUN
    checker = importlib.import_module("check_cases")

    class Tool(checker.Tool):  # type: ignore[name-defined]
        def call(self, *words: object) -> object:
            # Compiling needs no GPU, so it goes on in parallel.
            return run_here([*map(str, words)]) if words[0] == "run" else super().call(*words)

    tool = Tool(str(HERE / "bin/rnnvm"), (), ("--device", "cuda"))
    failed = 0
    with ThreadPoolExecutor(JOBS) as pool:
        for group in groups or sorted(folder.name for folder in (HERE / "cases").glob("*/")):
            cases = checker.select(HERE / "cases", [group])
            verdicts = pool.map(lambda folder: checker.verdict(tool, folder), cases.values())
            for name, why in zip(cases, verdicts, strict=True):
                failed += why is not None
                if why is not None:
                    with _output:
                        print(f"FAIL {name}: {why}")
            print(f"{group}: {len(cases)} cases, {failed} failures so far")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
