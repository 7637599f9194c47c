#!/usr/bin/env python3
"""Records a new format version in formatN/, which is then never changed.

Needs the rnnvm package and PyTorch. Each fixture of tests/compiler/import, and each of modules.py,
is compiled, and kept with its inputs and its framework's answers. A program with state also gets
that state, whole and its first row, as it is after the first call.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import modules
import numpy as np
import rnnvm
import torch

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/compiler/import/fixtures"
VARIANTS = {
    "looped": ("onnx_dense", "--unroll none"),
    "f16": ("onnx_dense", "--weights f16"),
    "int8": ("onnx_dense", "--weights int8"),
}


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "rnnvm", *map(str, words)], text=True)


def save_states(folder):
    context = rnnvm.load(folder / "program.rvm").context()
    inputs = [calls[0] for calls in np.load(folder / "inputs.npz").values()]
    context(*inputs)
    (folder / "whole.state").write_bytes(context.save_state())
    with contextlib.suppress(rnnvm.Error):  # Its batch size may be fixed.
        (folder / "row0.state").write_bytes(context.save_state(0))


def freeze(fixture, more_flags, folder):
    folder.mkdir(parents=True)
    flags = f"{(fixture / 'flags').read_text()} {more_flags}".replace("--steps", "").split()
    model = min(fixture.glob("model.*"))
    if model.suffix == ".pt" and "--input" not in flags:
        for array in np.load(fixture / "inputs.npz").values():
            flags += ["--input", ",".join(map(str, array.shape))]
    command("compile", model, *flags, "-o", folder / "program.rvm")
    for name in ("inputs.npz", "outputs.npz"):
        shutil.copy(fixture / name, folder)
    complete(folder)


def record(recording, folder):
    folder.mkdir()
    recording.program.save(folder / "program.rvm")
    for name, tensors in {"inputs.npz": recording.inputs, "outputs.npz": recording.outputs}.items():
        np.savez_compressed(folder / name, *(tensor.numpy() for tensor in tensors))
    complete(folder)


def complete(folder):
    if folder.name.endswith("int8"):  # No other engine has these weights.
        files = [folder / "program.rvm", folder / "inputs.npz", "-o", folder / "outputs.npz"]
        command("run", *files, "--device", "reference")
    if rnnvm.load(folder / "program.rvm").states:
        save_states(folder)


def main():
    report = command("inspect", FIXTURES / "onnx_dense/model.text.onnx", "--json")
    version = Path(__file__).parent / f"format{json.loads(report)['format_version']}"
    version.mkdir()
    shutil.copy(ROOT / "schema/program.fbs", version)
    for flags in sorted(FIXTURES.glob("*/flags")):
        # These importers add nothing to the format.
        if not flags.parent.name.startswith(("keras", "amp")):
            freeze(flags.parent, "", version / flags.parent.name)
    for name, (fixture, more_flags) in VARIANTS.items():
        freeze(FIXTURES / fixture, more_flags, version / f"{fixture}_{name}")
    with torch.no_grad():
        for recording in modules.recordings():
            record(recording, version / recording.name)


if __name__ == "__main__":
    main()
