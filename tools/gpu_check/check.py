#!/usr/bin/env python3
"""Checks the CUDA back end on a GPU: parity, compute-sanitizer, and timings beside cuDNN.

Runs from the folder that bundle.py makes. Each stage has a time limit, and together they stay
under eight minutes. Exits 0 if every stage passed.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
RNNVM = HERE / "bin/rnnvm"
JOBS = min(os.cpu_count() or 1, 16)
PERSISTENT = {"RNNVM_CUDA_PERSISTENT": "1"}
# These run on the CPU whatever the device, and need OpenBLAS.
KERNEL_TESTS = "Cpu/*:-*OpenBlas*"
SECONDS = {"kernels": 70, "persistent": 30, "cases": 120, "sanitizer": 25, "timings": 150}
ROUND_SECONDS = 0.1
LARGEST_ERROR = 1e-4


@dataclass(frozen=True)
class Layer:
    kind: str
    hidden: int
    batch: int
    steps: int
    projection: int = 0
    ragged: bool = False

    def __str__(self) -> str:
        notes = f", projected to {self.projection}" * bool(self.projection)
        notes += ", ragged" * self.ragged
        return f"{self.kind} H={self.hidden}, B={self.batch}, T={self.steps}{notes}"


LAYERS = [
    Layer("LSTM", 256, 8, 100, projection=128),
    Layer("LSTM", 64, 8, 100, ragged=True),
    Layer("GRU", 256, 64, 100, ragged=True),
    *(
        Layer(kind, hidden, batch, steps)
        for hidden in (64, 256, 1024)
        for kind in ("LSTM", "GRU")
        for batch, steps in ((1, 1), (1, 100), (8, 100), (64, 1), (64, 100))
    ),
]
REHEARSED_LAYERS = [
    Layer("LSTM", 16, 2, 3, projection=8),
    Layer("GRU", 16, 3, 5, ragged=True),
    Layer("LSTM", 16, 1, 1),
]


def call(command: Sequence[object], seconds: float, settings: dict[str, str]) -> str | None:
    """The command's output, or None, after printing its end, if it failed or took too long."""
    libraries = [str(HERE / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = os.environ | settings | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, env=environment, capture_output=True, text=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        print(f"No answer in {seconds} s: {' '.join(words)}")
        return None
    if done.returncode != 0:
        print((done.stdout + done.stderr)[-3000:])
    return done.stdout if done.returncode == 0 else None


def kernel_tests(pattern: str, seconds: float, settings: dict[str, str]) -> bool:
    def shard(index: int) -> bool:
        sharding = {"GTEST_TOTAL_SHARDS": str(JOBS), "GTEST_SHARD_INDEX": str(index)}
        command = [HERE / "bin/kernels_test", f"--gtest_filter={pattern}", "--gtest_brief=1"]
        return call(command, seconds, settings | sharding | {"RNNVM_TEST_CUDA": "1"}) is not None

    with ThreadPoolExecutor(JOBS) as pool:
        return all(pool.map(shard, range(JOBS)))


def cases(patterns: list[str]) -> bool | None:
    if not (HERE / "check_cases.py").exists():
        return None
    flags = ["--rnnvm", RNNVM, "--jobs", JOBS, "--run-flags=--device cuda", *patterns]
    report = call([sys.executable, HERE / "check_cases.py", *flags], SECONDS["cases"], {})
    return report is not None


def sanitizer() -> bool | None:
    program = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path="/usr/local/cuda/bin"
    )
    if program is None:
        return None
    subjects = {
        "memcheck": "Cpu/CudaOnly*:Cpu/MatMul*EveryTile*:Cpu/Sliding*Pooling*",
        "racecheck": "Cpu/Recurrence*SmallLayers*:Cpu/Reduction*LongSums*",
        "synccheck": "Cpu/Recurrence*SmallLayers*:Cpu/CudaOnly*AlongRows*",
    }
    reports = [
        call(
            [program, "--error-exitcode=1", f"--tool={tool}", HERE / "bin/kernels_test"],
            SECONDS["sanitizer"],
            PERSISTENT | {"RNNVM_TEST_CUDA": "1", "GTEST_FILTER": pattern},
        )
        for tool, pattern in subjects.items()
    ]
    return None not in reports


def make_model(torch: Any, layer: Layer) -> tuple[Any, list[Any]]:
    """The layer as a module that returns y, and its inputs."""
    extra = {"proj_size": layer.projection} if layer.projection else {}
    rnn = torch.nn.utils.rnn

    class Model(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.layer = getattr(torch.nn, layer.kind)(layer.hidden, layer.hidden, **extra)

        def forward(self, x: Any, *lengths: Any) -> Any:
            if not lengths:
                return self.layer(x)[0]
            packed = rnn.pack_padded_sequence(x, lengths[0])
            return rnn.pad_packed_sequence(self.layer(packed)[0])[0]

    inputs = [torch.randn(layer.steps, layer.batch, layer.hidden)]
    if layer.ragged:
        inputs.append(torch.linspace(layer.steps, 1, layer.batch).long())
    return Model().eval(), inputs


def torch_us(model: Any, inputs: list[Any], device: str) -> float:
    """From host memory to host memory, as `rnnvm bench` times a call."""
    model.to(device)
    times: list[float] = []
    while len(times) < 8 or sum(times[3:]) < ROUND_SECONDS:
        start = time.perf_counter()
        model(inputs[0].to(device), *inputs[1:]).cpu()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[3:])


def time_layer(torch: Any, layer: Layer, device: str, folder: Path) -> list[float] | None:
    """PyTorch's time, ours, and ours with the persistent kernel; None if ours is wrong."""
    model, inputs = make_model(torch, layer)
    torch.jit.trace(model, tuple(inputs), check_trace=False).save(str(folder / "model.pt"))
    files = [folder / f"input{i}.npy" for i in range(len(inputs))]
    for file, tensor in zip(files, inputs, strict=True):
        np.save(file, tensor.numpy())
    np.savez(folder / "want.npz", model(*inputs).numpy())
    subject = [folder / "model.pt", *files, "--device", "cuda"]
    check = [RNNVM, "check", *subject, "--expect", folder / "want.npz", "--atol", LARGEST_ERROR]
    bench = [RNNVM, "bench", *subject, "--seconds", ROUND_SECONDS, "--json"]
    times = [torch_us(model, inputs, device)]
    # Larger weights do not fit one block.
    for settings in [{}, PERSISTENT] if layer.hidden <= 64 else [{}]:
        if call(check, 20, settings) is None or (report := call(bench, 20, settings)) is None:
            return None
        times.append(json.loads(report)["median_us"])
    return times


def timings(rehearsal: bool) -> bool:
    torch = importlib.import_module("torch")
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")
    # cuDNN's recurrent layers default to TF32, and have a switch of their own.
    if hasattr(torch.backends.cudnn, "rnn"):
        torch.backends.cudnn.rnn.fp32_precision = "ieee"
    else:
        torch.backends.cudnn.allow_tf32 = False
    if not rehearsal:
        print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, float32, µs\n")
        print("| Layer | cuDNN | rnnvm | persistent | Speed-up |\n|---|--:|--:|--:|--:|")
    deadline = time.monotonic() + SECONDS["timings"]
    passed = True
    for layer in REHEARSED_LAYERS if rehearsal else LAYERS:
        if time.monotonic() > deadline:
            print(f"| {layer} | out of time | | | |")
            continue
        with tempfile.TemporaryDirectory() as folder:
            times = time_layer(torch, layer, "cpu" if rehearsal else "cuda", Path(folder))
        if times is None:
            print(f"| {layer} | failed | | | |")
            passed = False
        elif not rehearsal:
            cells = " | ".join([f"{us:.0f}" for us in times] + [""] * (3 - len(times)))
            print(f"| {layer} | {cells} | {times[0] / min(times[1:]):.2f} |", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse",
        type=Path,
        metavar="STAND_IN",
        help="run a little of each stage on this host stand-in, and print no times",
    )
    stand_in = parser.parse_args().rehearse
    if stand_in:
        os.environ["RNNVM_CUDA_LIBRARY"] = str(stand_in.resolve())
    probe = [HERE / "bin/kernels_test", "--gtest_filter=Cpu/CudaOnly*Empty*", "--gtest_brief=1"]
    if call(probe, 20, {"RNNVM_TEST_CUDA": "1", "GTEST_BREAK_ON_FAILURE": "1"}) is None:
        print("The CUDA back end does not start here. Run this on a machine with a GPU.")
        return 1
    stages = {
        "kernels": lambda: kernel_tests(
            "Cpu/CudaOnly*" if stand_in else KERNEL_TESTS, SECONDS["kernels"], {}
        ),
        "persistent kernel": lambda: kernel_tests(
            "Cpu/Recurrence*Small*" if stand_in else "Cpu/Recurrence*:-*OpenBlas*",
            SECONDS["persistent"],
            PERSISTENT,
        ),
        "cases": lambda: cases(["control_flow"] if stand_in else []),
        "compute-sanitizer": lambda: None if stand_in else sanitizer(),
        "timings": lambda: timings(bool(stand_in)),
    }
    outcomes = []
    for name, stage in stages.items():
        outcomes.append(stage())
        verdict = {True: "passed", False: "FAILED", None: "not run"}[outcomes[-1]]
        print(f"{name}: {verdict}", flush=True)
    return 1 if False in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
