#!/usr/bin/env python3
"""Checks the CUDA back end on a GPU: parity, compute-sanitizer, and timings beside cuDNN.

Runs from the folder that bundle.py makes. The stages go from most to least informative, and
their time limits add up to nine minutes. Each line is printed and added to check.log as it
comes. Exits 0 if no stage failed.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNELS = [HERE / "bin/kernels_test", "--gtest_brief=1"]
JOBS = min(os.cpu_count() or 1, 8)
PERSISTENT = {"RNNVM_CUDA_PERSISTENT": "1"}
NOT_RUN = 77  # The exit status of a script that has nothing to run on.


def say(line: str) -> None:
    print(line, flush=True)
    with open(HERE / "check.log", "a", encoding="utf-8") as log:
        print(line, file=log)


def library_path() -> str:
    """With the cuBLAS of PyTorch's packages, for a machine that has no CUDA toolkit."""
    found = (file for root in sys.path for file in Path(root).glob("nvidia/*/lib/libcublas.so.*"))
    folders = [HERE / "lib", os.environ.get("LD_LIBRARY_PATH"), *(file.parent for file in found)]
    return os.pathsep.join(str(folder) for folder in folders if folder)


def relay(pipe: int) -> None:
    with open(pipe, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            say(line.rstrip())


def call(command: Sequence[object], seconds: float, settings: dict[str, str]) -> bool | None:
    """Whether the command passed in time, or None if it had nothing to run on."""
    words = [str(word) for word in command]
    source, sink = os.pipe()
    # A daemon, since a child of a stopped command may keep the pipe open.
    reader = threading.Thread(target=relay, args=[source], daemon=True)
    reader.start()
    try:
        status = subprocess.call(
            words, env=os.environ | settings, stdout=sink, stderr=sink, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        say(f"Stopped after {seconds} s: {' '.join(words)}")
        return False
    finally:
        os.close(sink)
        reader.join(1)
    return None if status == NOT_RUN else status == 0


def script(name: str, seconds: float, *words: object) -> bool | None:
    return call([sys.executable, "-u", HERE / name, *words], seconds, {})


def kernel_tests(pattern: str, seconds: float, settings: dict[str, str]) -> bool:
    def shard(index: int) -> bool | None:
        sharding = {"GTEST_TOTAL_SHARDS": str(JOBS), "GTEST_SHARD_INDEX": str(index)}
        # Those with OpenBLAS run on the CPU whatever the device.
        command = [*KERNELS, f"--gtest_filter={pattern}:-*OpenBlas*"]
        return call(command, seconds, settings | sharding)

    with ThreadPoolExecutor(JOBS) as pool:
        return all(list(pool.map(shard, range(JOBS))))


def sanitizer(seconds: float) -> bool | None:
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    program = shutil.which("compute-sanitizer", path=search)
    if program is None:
        say("There is no compute-sanitizer. It comes with the CUDA toolkit.")
        return None
    subjects = {
        "memcheck": "Cpu/CudaOnly*:Cpu/MatMul*EveryTile*:Cpu/Sliding*Pooling*",
        "racecheck": "Cpu/Recurrence*SmallLayers*:Cpu/Reduction*LongSums*",
        "synccheck": "Cpu/Recurrence*SmallLayers*:Cpu/CudaOnly*AlongRows*",
    }

    def check(tool: str) -> bool | None:
        command = [program, "--error-exitcode=1", f"--tool={tool}", *KERNELS]
        return call(command, seconds, PERSISTENT | {"GTEST_FILTER": subjects[tool]})

    with ThreadPoolExecutor(len(subjects)) as pool:
        return all(list(pool.map(check, subjects)))


def stages(rehearsal: bool) -> dict[str, Callable[[], bool | None]]:
    flags = ["--rehearse"] * rehearsal
    return {
        "kernels": lambda: kernel_tests("Cpu/CudaOnly*" if rehearsal else "Cpu/*", 70, {}),
        "cases": lambda: script("cases.py", 140, *["control_flow"] * rehearsal),
        "calls": lambda: script("calls.py", 70, *flags),
        "persistent": lambda: kernel_tests(
            "Cpu/Recurrence*Small*" if rehearsal else "Cpu/Recurrence*", 40, PERSISTENT
        ),
        "sanitizer": lambda: None if rehearsal else sanitizer(70),
        "timings": lambda: script("timings.py", 130, *flags),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(stages(False)), help="these stages")
    parser.add_argument(
        "--rehearse",
        type=Path,
        metavar="STAND_IN",
        help="run a little of each stage on this host stand-in, and print no times",
    )
    args = parser.parse_args()
    backend = args.rehearse.resolve() if args.rehearse else HERE / "lib/librnnvm_cuda.so"
    os.environ.update(
        LD_LIBRARY_PATH=library_path(), RNNVM_CUDA_LIBRARY=str(backend), RNNVM_TEST_CUDA="1"
    )
    if not call([sys.executable, "-c", "import rnnvm"], 20, {"PYTHONPATH": str(HERE)}):
        built = ", ".join(file.name for file in HERE.glob("rnnvm/_core.*.so"))
        say(f"The cases, calls and timings will fail. Use the Python of {built}, with NumPy.")
    probe = [*KERNELS, "--gtest_filter=Cpu/CudaOnly*Empty*", "--gtest_break_on_failure"]
    if not call(probe, 20, {}):
        say("The CUDA back end does not start here, for the reason above.")
        return 1
    outcomes = {}
    for name, stage in stages(bool(args.rehearse)).items():
        if args.only is None or name in args.only:
            say(f"== {name}")
            outcomes[name] = {True: "passed", False: "FAILED", None: "not run"}[stage()]
            say(f"{name}: {outcomes[name]}")
    say(", ".join(f"{name}: {outcome}" for name, outcome in outcomes.items()))
    return int("FAILED" in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
