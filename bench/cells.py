#!/usr/bin/env python3
"""Times ONNX Runtime on the cells of race_cells.py, which times rnnvm, C and eager PyTorch.

Each cell is scripted and exported, so its recurrence is an ONNX Loop.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import onnx
import torch
from compare import median_us, onnxruntime_peer

ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", help="the folder that holds race_cells.py")
    sys.path.insert(0, parser.parse_args().shared)
    cells = importlib.import_module("race_cells")
    for name, (cell, tensors) in cells.rows(**cells.SIZES).items():
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "cell.onnx"
            torch.onnx.export(
                torch.jit.script(cell), tuple(tensors), model, dynamo=False, opset_version=17
            )
            names = [value.name for value in onnx.load(model).graph.input]
            inputs = {key: tensor.numpy() for key, tensor in zip(names, tensors, strict=True)}
            call, _ = onnxruntime_peer(model, inputs)
            print(f"| {name} | {min(median_us(call) for _ in range(ROUNDS)):.0f} |", flush=True)


if __name__ == "__main__":
    main()
