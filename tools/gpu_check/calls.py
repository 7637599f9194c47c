"""Checks the ways to call a GPU context: replayed graphs, threads, and each array library."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

# After PyTorch, which may bring a newer C++ library than the system has.
import rnnvm  # isort: skip

FEATURES = 48
# Each repeats, so that its graph is replayed, also after 70 has moved the memory.
LENGTHS = [9, 9, 4, 9, 4, 4, 70, 9, 70, 4, 70, 9]


def make_program() -> rnnvm.Program:
    layer = torch.nn.GRU(FEATURES, 64, num_layers=2).eval()
    example = (torch.randn(5, 3, FEATURES), torch.zeros(2, 3, 64))
    inputs = [f"T,3,{FEATURES}", "2,3,64"]
    return rnnvm.compile(layer, example, inputs=inputs, state={1: 1}, via="trace")


def compare(
    program: rnnvm.Program,
    device: str = "cuda",
    call: Callable[[rnnvm.Context, Any], Any] = rnnvm.Context.__call__,
    read: Callable[[Any], Any] = np.asarray,
) -> None:
    """Reads no result until all calls are queued, which shows one that a later call spoils."""
    gpu, cpu = program.context(device=device), program.context()
    random = np.random.default_rng(0)
    pieces = [random.standard_normal((steps, 3, FEATURES), np.float32) for steps in LENGTHS]
    results = [call(gpu, piece) for piece in pieces]
    for piece, result in zip(pieces, results, strict=True):
        np.testing.assert_allclose(read(result), cpu(piece), atol=1e-4)


def threads(program: rnnvm.Program) -> None:
    """Contexts open and close while others record."""
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compare, [program] * 12))


def pytorch(program: rnnvm.Program) -> None:
    """Device pointers on each GPU, with every call on a new stream."""
    for device in (f"cuda:{number}" for number in range(torch.cuda.device_count())):

        def call(context: rnnvm.Context, piece: Any, device: str = device) -> Any:
            with torch.cuda.stream(stream := torch.cuda.Stream(device)):
                return context(torch.from_numpy(piece).to(device)), stream

        def read(result: Any) -> Any:
            with torch.cuda.stream(result[1]):
                return result[0].cpu().numpy()

        compare(program, device, call, read)


def capturing(program: rnnvm.Program) -> None:
    context, x = program.context(device="cuda"), torch.zeros(4, 3, FEATURES, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        np.testing.assert_raises_regex(rnnvm.Error, "is capturing", context, x + 1)


def cupy(program: rnnvm.Program) -> None:
    library = importlib.import_module("cupy")
    with library.cuda.Stream(non_blocking=True):
        compare(program, call=lambda context, x: context(library.asarray(x)), read=library.asnumpy)


def jax(program: rnnvm.Program) -> None:
    # It would otherwise take three quarters of the GPU's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    library = importlib.import_module("jax")
    gpu = library.devices("gpu")[0]
    compare(program, call=lambda context, x: context(library.device_put(x, gpu)))


def main() -> int:
    program = make_program()
    checks: dict[str, Callable[[rnnvm.Program], None]] = {"replays": compare, "threads": threads}
    if "--rehearse" not in sys.argv:
        checks |= {"torch": pytorch, "cupy": cupy, "jax": jax, "capturing": capturing}
    failed = False
    for name, check in checks.items():
        if name in ("cupy", "jax") and importlib.util.find_spec(name) is None:
            print(f"{name}: not run, since it is not installed")
            continue
        try:
            check(program)
            print(f"{name}: passed")
        except Exception:  # The other checks must still run.
            print(f"{name}: FAILED\n{traceback.format_exc()}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
