"""Times calls on tensors that are already on the GPU, beside cuDNN in true float32."""

from __future__ import annotations

import functools
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

# After PyTorch, which may bring a newer C++ library than the system has.
import rnnvm  # isort: skip

LARGEST_ERROR = 1e-4
LARGEST_PERSISTENT = 96
# A third call is the first to replay a graph that it did not record.
WARM_UP_CALLS = 3
TIMED_CALLS = 15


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


def make_model(layer: Layer) -> tuple[Any, list[Any]]:
    """The layer as a module that returns y, and its inputs."""
    extra = {"proj_size": layer.projection} if layer.projection else {}
    rnn = torch.nn.utils.rnn

    class Model(torch.nn.Module):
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


def gpu_us(call: Callable[[], object]) -> float:
    """The median time between two CUDA events around the call."""
    square = torch.ones(6144, 6144, device="cuda")
    times = []
    for _ in range(TIMED_CALLS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The host queues the call while the GPU does this, so Python's time is not counted.
        torch.mm(square, square)
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return float(statistics.median(times))


def time_layer(layer: Layer, device: str) -> list[float]:
    """The times of cuDNN, of ours and of our persistent kernel. None are taken on the CPU."""
    model, inputs = make_model(layer)
    expected = model(*inputs)
    with tempfile.NamedTemporaryFile(suffix=".pt") as file:
        torch.jit.trace(model, tuple(inputs), check_trace=False).save(file.name)
        program = rnnvm.compile(file.name)
    placed = [tensor.to(device) for tensor in inputs]
    model.to(device)
    # PyTorch wants lengths on the host.
    subjects: list[Callable[[], Any]] = [lambda: model(placed[0], *inputs[1:])]
    fits = layer.hidden <= LARGEST_PERSISTENT and layer.steps > 1 and not layer.projection
    for persistent in ("0", "1") if fits else ("0",):
        os.environ["RNNVM_CUDA_PERSISTENT"] = persistent
        subjects.append(functools.partial(program.context(device="cuda"), *placed))
    for subject in subjects * WARM_UP_CALLS:
        torch.testing.assert_close(subject().cpu(), expected, atol=LARGEST_ERROR, rtol=0)
    return [gpu_us(subject) for subject in subjects if device == "cuda"]


def main() -> int:
    rehearsal = "--rehearse" in sys.argv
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
    failed = False
    for layer in REHEARSED_LAYERS if rehearsal else LAYERS:
        try:
            times = time_layer(layer, "cpu" if rehearsal else "cuda")
        except (AssertionError, RuntimeError) as failure:
            print(f"| {layer} | failed: {' '.join(str(failure).split())} | | | |")
            failed = True
            continue
        if times:
            cells = " | ".join([f"{us:.1f}" for us in times] + [""] * (3 - len(times)))
            print(f"| {layer} | {cells} | {times[0] / min(times[1:]):.2f} |")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
