#!/usr/bin/env python3
"""Times rnnvm beside ONNX Runtime, PyTorch and OpenVINO, all in float32.

    bench/compare.py                        the standard layers
    bench/compare.py a.onnx b.onnx=in.npz   and these models, on zeros or on the arrays given

The contenders take turns, and each one's time is the median call of its best round. The table
goes to standard output as Markdown. Needs numpy, onnx, onnxruntime and a release build; PyTorch
and OpenVINO get a column if they are installed.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

Call = Callable[[], object]
Arrays = dict[str, Any]
ROUND_SECONDS = 0.15
LARGEST_ERROR = 1e-4


@dataclass(frozen=True)
class Layer:
    kind: str
    inputs: int
    hidden: int
    steps: int
    batch: int

    @property
    def gates(self) -> int:
        return (4 if self.kind == "LSTM" else 3) * self.hidden

    def __str__(self) -> str:
        return f"{self.kind} {self.inputs}→{self.hidden}, T={self.steps}, B={self.batch}"


LAYERS = [
    Layer("LSTM", 1, 16, 512, 1),
    Layer("GRU", 1, 32, 512, 1),
    Layer("LSTM", 1, 40, 512, 2),
    Layer("LSTM", 8, 32, 128, 8),
    Layer("LSTM", 128, 128, 1, 1),
    Layer("LSTM", 40, 64, 100, 1),
    Layer("GRU", 256, 256, 100, 1),
    Layer("LSTM", 256, 256, 100, 1),
    Layer("LSTM", 512, 512, 50, 1),
    Layer("LSTM", 256, 256, 50, 16),
    Layer("LSTM", 512, 512, 25, 32),
]


@dataclass(frozen=True)
class Machine:
    """What one core can do."""

    flops: float
    bandwidths: dict[int, float]  # Bytes a second, by the size of what is read again and again.

    @staticmethod
    def measure(benchmarks: Path) -> Machine:
        options = ["filter=^Read/", "min_time=0.02", "repetitions=5", "format=json"]
        report = json.loads(output_of(benchmarks, *(f"--benchmark_{o}" for o in options)))
        runs = [run for run in report["benchmarks"] if run["run_type"] == "iteration"]
        bandwidths: dict[int, float] = {}
        for run in runs:
            size = int(run["name"].split("/")[1])
            bandwidths[size] = max(bandwidths.get(size, 0.0), run["bytes_per_second"])
        return Machine(max(run["peak"] for run in runs), bandwidths)

    def limits_us(self, layer: Layer) -> tuple[float, float]:
        """The time of the multiply-adds, and of reading W once and R for every step."""
        w, r = layer.inputs * layer.gates, layer.hidden * layer.gates
        resident = 4 * (r if layer.steps > 1 else w + r)
        size = min(self.bandwidths, key=lambda known: abs(known - resident))
        arithmetic = 2 * layer.steps * layer.batch * (w + r) / self.flops
        return 1e6 * arithmetic, 1e6 * 4 * (w + layer.steps * r) / self.bandwidths[size]


@dataclass(frozen=True)
class Row:
    name: str
    times: dict[str, float]
    limits: tuple[float, float] | None

    @property
    def speedup(self) -> float:
        return min(us for who, us in self.times.items() if who != "rnnvm") / self.times["rnnvm"]


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def write_layer(layer: Layer, path: Path) -> Arrays:
    """Saves the layer as an ONNX model, and returns its input."""
    rng = np.random.default_rng(0)
    shapes = {
        "W": (1, layer.gates, layer.inputs),
        "R": (1, layer.gates, layer.hidden),
        "B": (1, 2 * layer.gates),
    }
    weights = [
        numpy_helper.from_array((rng.uniform(-1, 1, shape) / layer.hidden**0.5).astype("f"), name)
        for name, shape in shapes.items()
    ]
    x = rng.standard_normal((layer.steps, layer.batch, layer.inputs)).astype("f")
    node = helper.make_node(layer.kind, ["x", *shapes], ["y"], hidden_size=layer.hidden)
    if layer.kind == "GRU":
        node.attribute.append(helper.make_attribute("linear_before_reset", 1))
    graph = helper.make_graph(
        [node],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 4)],
        weights,
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return {"x": x}


def read_inputs(model: Path, archive: str) -> Arrays:
    """The arrays of `archive` in order, or zeros with each free size 1."""
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    declared = [value for value in graph.input if value.name not in weights]
    if archive:
        names = [value.name for value in declared]
        arrays = np.load(archive)
        if len(arrays) != len(names):
            sys.exit(f"{archive} needs one array for each of: {', '.join(names)}")
        return dict(zip(names, arrays.values(), strict=True))
    return {
        value.name: np.zeros(
            [max(dim.dim_value, 1) for dim in value.type.tensor_type.shape.dim],
            helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
        )
        for value in declared
    }


def onnxruntime_peer(model: Path, inputs: Arrays) -> tuple[Call, list[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return lambda: session.run_with_iobinding(binding), session.run(None, inputs)


def torch_peer(layer: Layer, inputs: Arrays) -> Call:
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    module = getattr(torch.nn, layer.kind)(layer.inputs, layer.hidden).eval()
    x = torch.from_numpy(inputs["x"])
    return lambda: module(x)


def openvino_peer(model: Path, inputs: Arrays) -> Call:
    openvino = importlib.import_module("openvino")
    # Left to itself it computes in bfloat16 where the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def median_us(call: Call) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def race(
    rnnvm: Path, model: Path, inputs: Arrays, layer: Layer | None, rounds: int, folder: Path
) -> dict[str, float]:
    call, answer = onnxruntime_peer(model, inputs)
    peers = {"ONNX Runtime": call}
    if layer is not None and importlib.util.find_spec("torch"):
        peers["PyTorch"] = torch_peer(layer, inputs)
    if importlib.util.find_spec("openvino"):
        try:
            peers["OpenVINO"] = openvino_peer(model, inputs)
        except RuntimeError as refusal:
            print(f"OpenVINO cannot run {model}: {refusal}", file=sys.stderr)

    files = [folder / f"input{i}.npy" for i in range(len(inputs))]
    for file, array in zip(files, inputs.values(), strict=True):
        np.save(file, array)
    output_of(rnnvm, "run", model, *files, "-o", folder / "ours.npz")
    for ours, theirs in zip(np.load(folder / "ours.npz").values(), answer, strict=True):
        error = np.linalg.norm(ours.astype("d") - theirs)
        if not error <= LARGEST_ERROR * max(float(np.linalg.norm(theirs)), 1.0):
            sys.exit(f"{model}: rnnvm and ONNX Runtime disagree")

    times: dict[str, list[float]] = {who: [] for who in ("rnnvm", *peers)}
    for _ in range(rounds):
        report = output_of(rnnvm, "bench", model, *files, "--seconds", ROUND_SECONDS, "--json")
        times["rnnvm"].append(json.loads(report)["median_us"])
        for who, peer in peers.items():
            times[who].append(median_us(peer))
    return {who: min(us) for who, us in times.items()}


def table(rows: list[Row]) -> str:
    contenders = list(dict.fromkeys(who for row in rows for who in row.times))
    lines = [["µs", *contenders, "Speed-up", "FMA limit", "Read limit"]]
    lines.append(["---"] + ["--:"] * (len(lines[0]) - 1))
    for row in rows:
        times = [f"{row.times[who]:.1f}" if who in row.times else "" for who in contenders]
        limits = [f"{us:.1f}" for us in row.limits] if row.limits else ["", ""]
        lines.append([row.name, *times, f"{row.speedup:.2f}", *limits])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: list[Row]) -> str:
    """An SVG bar for each row: the fastest peer's time over ours."""
    left, span, pitch = 220, 400, 24
    unit = span / max(1.0, *(row.speedup for row in rows))
    height = pitch * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + span + 60}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="18">Speed over the fastest peer; the line is level</text>',
    ]
    for i, row in enumerate(rows):
        y, width = pitch * (i + 1) + 8, row.speedup * unit
        colour = "#3b6ea5" if row.speedup >= 1 else "#c0504d"
        name = row.name.replace("&", "&amp;").replace("<", "&lt;")
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>',
            f'<text x="{left + width + 5:.0f}" y="{y + 13}">{row.speedup:.2f}</text>',
        ]
    parts.append(f'<path d="M{left + unit:.0f} {pitch + 2}V{height - 12}" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL.onnx[=INPUTS.npz]")
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="where to write an SVG chart")
    args = parser.parse_args()
    rnnvm = args.build / "bin/rnnvm"
    machine = Machine.measure(args.build / "bin/rnnvm_benchmarks")
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for layer in LAYERS:
            model = folder / "layer.onnx"
            times = race(rnnvm, model, write_layer(layer, model), layer, args.rounds, folder)
            rows.append(Row(str(layer), times, machine.limits_us(layer)))
        for argument in args.models:
            path, _, archive = argument.partition("=")
            model = Path(path)
            times = race(rnnvm, model, read_inputs(model, archive), None, args.rounds, folder)
            rows.append(Row(model.stem, times, None))
    print(f"One core peaks at {machine.flops / 1e9:.0f} GFLOP/s.\n\n{table(rows)}")
    if args.chart:
        args.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
