#!/usr/bin/env python3
"""Times rnnvm's Fourier transforms beside ONNX Runtime's and PyTorch's, on one thread.

Prints a Markdown table, as compare.py does. Needs PyTorch as well.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from compare import ROUND_SECONDS, median_us, output_of, race
from onnx import TensorProto, helper, numpy_helper

SIZE = 512
HOP = 128
SAMPLES = 160_000  # Ten seconds at 16 kHz.
ROUNDS = 5


class Resynthesis(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.window = torch.hann_window(SIZE)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        spectrum = torch.stft(x, SIZE, HOP, window=self.window, return_complex=True)
        return torch.istft(spectrum, SIZE, HOP, window=self.window)


def one_frame(rnnvm: Path, folder: Path) -> tuple[float, float]:
    graph = helper.make_graph(
        [helper.make_node("STFT", ["x", "hop", "window"], ["y"])],
        "stft",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, SIZE, 1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 4)],
        [
            numpy_helper.from_array(np.array(HOP), "hop"),
            numpy_helper.from_array(torch.hann_window(SIZE).numpy(), "window"),
        ],
    )
    model = folder / "stft.onnx"
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), model)
    times = race(rnnvm, model, {"x": torch.randn(1, SIZE, 1).numpy()}, None, ROUNDS, folder)
    return times["rnnvm"], times["ONNX Runtime"]


def there_and_back(rnnvm: Path, folder: Path) -> tuple[float, float]:
    module, x = Resynthesis(), torch.randn(1, SAMPLES)
    model, samples, answer = folder / "resynthesis.pt", folder / "x.npy", folder / "y.npy"
    torch.jit.trace(module, x).save(model)
    np.save(samples, x.numpy())
    np.save(answer, module(x).numpy())
    output_of(rnnvm, "check", model, samples, "--expect", answer)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        report = output_of(rnnvm, "bench", model, samples, "--seconds", ROUND_SECONDS, "--json")
        ours.append(json.loads(report)["median_us"])
        theirs.append(median_us(lambda: module(x)))
    return min(ours), min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    rnnvm = parser.parse_args().build / "bin/rnnvm"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| µs | rnnvm | Peer | Share of the peer's time |\n| --- | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in {
            f"One frame of a {SIZE}-point STFT, beside ONNX Runtime": one_frame,
            "STFT and inverse of ten seconds, beside PyTorch": there_and_back,
        }.items():
            ours, theirs = measure(rnnvm, Path(folder))
            print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
