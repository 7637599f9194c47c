#!/usr/bin/env python3
"""Writes the fixtures, with PyTorch's answers. Needs torch, onnx and onnxruntime.

A folder of fixtures/ holds one module saved by several routes (model.ROUTE.EXTENSION), inputs.npz,
outputs.npz, and in `flags` the words that `rnnvm check` needs. The files of fixtures/refused/ must
not compile.
"""

from __future__ import annotations

import copy
import io
import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fixture_models as models
import numpy as np
import torch
from torch import Tensor, nn

FIXTURES = Path(__file__).parent / "fixtures"
EXTENSIONS = {"script": "pt", "trace": "pt", "export": "pt2", "core": "pt2"}
TORCH_ROUTES = "script trace export core"
CALLS = 5


@dataclass
class Fixture:
    name: str
    module: nn.Module
    inputs: tuple[Tensor, ...]
    routes: str
    flags: str = ""
    is_stateful: bool = False
    example: tuple[Tensor, ...] | None = None  # For the export, if not the inputs.


def without_origins(value: Any) -> Any:
    """The JSON without stack traces, which hold the paths of the exporting machine."""
    if isinstance(value, dict):
        return {k: {} if k == "metadata" else without_origins(v) for k, v in value.items()}
    return [without_origins(item) for item in value] if isinstance(value, list) else value


def repack(saved: io.BytesIO, path: Path) -> None:
    """Writes the archive compressed, and without what only debuggers read."""
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if "/models/" in name:
                content = json.dumps(without_origins(json.loads(content))).encode()
            if not name.endswith(("debug_pkl", "serialization_id")) and "sample_inputs" not in name:
                target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def save(module: nn.Module, inputs: tuple[Tensor, ...], route: str, stem: Path) -> None:
    module = copy.deepcopy(module)
    path = stem.with_name(f"{stem.name}.{route}.{EXTENSIONS.get(route, 'onnx')}")
    saved = io.BytesIO()
    if route in ("onnx", "fixed"):
        names = [f"input{index}" for index in range(len(inputs))]
        axes = {"input0": {0: "B", 1: "T"} if route == "onnx" else {0: "B"}}
        torch.onnx.export(module, inputs, path, input_names=names, dynamic_axes=axes, dynamo=False)
        return
    if route == "script":
        torch.jit.save(torch.jit.script(module), saved)
    elif route == "trace":
        before = copy.deepcopy(module.state_dict())
        traced = torch.jit.trace(module, inputs, check_trace=False, strict=False)
        traced.load_state_dict(before)  # Tracing has made one call.
        torch.jit.save(traced, saved)
    else:
        program = torch.export.export(module, inputs)
        torch.export.save(program.run_decompositions() if route == "core" else program, saved)
    repack(saved, path)


def write(fixture: Fixture) -> None:
    folder = FIXTURES / fixture.name
    folder.mkdir(parents=True)
    module = fixture.module.eval().requires_grad_(False)
    for route in fixture.routes.split():
        save(module, fixture.example or fixture.inputs, route, folder / "model")
    inputs = list(fixture.inputs)
    if fixture.is_stateful:
        inputs = [torch.randn(CALLS, *tensor.shape) for tensor in inputs]
        results = torch.stack([module(*frames) for frames in zip(*inputs, strict=True)])
    else:
        results = module(*inputs)
    outputs = [results] if isinstance(results, Tensor) else results
    np.savez_compressed(folder / "inputs.npz", *(tensor.numpy() for tensor in inputs))
    np.savez_compressed(folder / "outputs.npz", *(tensor.detach().numpy() for tensor in outputs))
    (folder / "flags").write_text(fixture.flags + " --steps" * fixture.is_stateful + "\n")


def write_refused(x: Tensor) -> None:
    folder = FIXTURES / "refused"
    folder.mkdir()
    for name, content in {"state_dict": nn.Linear(2, 2).state_dict(), "module": nn.Tanh()}.items():
        saved = io.BytesIO()
        torch.save(content, saved)
        repack(saved, folder / f"{name}.pt")
    for route in ("trace", "export", "onnx"):
        if route != "onnx":
            save(nn.Dropout(0.5).train(), (x,), route, folder / "dropout")
        save(models.Unrolled(), (x,), route, folder / "unrolled")
    save(nn.Sequential(nn.Tanh(), models.Singular()), (x,), "script", folder / "singular")
    save(models.Singular(), (x,), "export", folder / "singular")


def quantized_tables() -> nn.Module:
    config = torch.ao.quantization.float_qparams_weight_only_qconfig
    kinds = dict.fromkeys([nn.Embedding, nn.EmbeddingBag], config)
    return torch.ao.quantization.quantize_dynamic(models.QuantizedTables(), kinds)


def main() -> None:
    torch.manual_seed(0)
    for folder in set(FIXTURES.glob("*")) - set(FIXTURES.glob("onnx_*")):
        shutil.rmtree(folder)
    x, n = torch.randn(2, 5, 4), torch.tensor([1, 3])
    narrow = (x[:, :, :3].contiguous(),)
    longer = (torch.arange(108.0).view(3, 9, 4).sin(),)
    free = "--input B,T,4"
    quantized = torch.ao.quantization.quantize_dynamic(models.Layer(nn.LSTM), dtype=torch.float16)
    for fixture in [
        Fixture("lstm", models.Layer(nn.LSTM), narrow, "script trace export onnx", "--input B,T,3"),
        Fixture("gru", models.Layer(nn.GRU), narrow, "script trace export onnx", "--input B,T,3"),
        Fixture("quantized", quantized, narrow, "script", "--input B,T,3"),
        Fixture("elementwise", models.Elementwise(), (x, torch.arange(-3, 6)), TORCH_ROUTES),
        Fixture("reductions", models.Reductions(), (x,), TORCH_ROUTES + " onnx"),
        Fixture("rearranging", models.Rearranging(), (x,), TORCH_ROUTES),
        Fixture("indexing", models.Indexing(), (x, n), TORCH_ROUTES + " onnx"),
        Fixture("aliases", models.Aliases(), (x,), TORCH_ROUTES),
        Fixture("spatial", models.Spatial(), (x,), TORCH_ROUTES),
        Fixture("attention", models.Attention(), (x,), "trace export core"),
        Fixture("packed", models.PackedData(), (x, n), "script trace", free + " --input B:i64"),
        Fixture("loops", models.Loops(), (x,), "script", free),
        Fixture("transducer", models.Transducer(), (x,), "script", free),
        Fixture("signals", models.Signals(), (x,), "script export"),
        Fixture("branching", models.Branching(), (x,), "export"),
        Fixture("lazy_state", models.LazyState(), (x,), "script", free, is_stateful=True),
        Fixture("buffer_state", models.BufferState(), (x,), TORCH_ROUTES, is_stateful=True),
        Fixture("corners", models.Corners(), (x,), "script export"),
        Fixture("spectra", models.Spectra(), (x,), "script trace export"),
        Fixture("decomposed", models.Decomposed(), (x,), "core"),
        Fixture("scans", models.Scans(), (x,), "export"),
        Fixture("rolled", models.Rolled(), longer, "trace export fixed", free, example=(x,)),
        Fixture("everyday", models.Everyday(), (x,), "script", "--input 2,5,4"),
        Fixture("fused_attention", models.FusedAttention(), (x,), "trace"),
        Fixture("quantized_tables", quantized_tables(), (n,), "script", "--input N:i64"),
        Fixture("padded_encoder", models.PaddedEncoder(), (x,), "script", "--input B,5,4"),
    ]:
        write(fixture)
    write_refused(x)


if __name__ == "__main__":
    main()
