"""Compiles recurrent networks and runs them."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rnnvm import _core
from rnnvm._arrays import TensorInfo
from rnnvm._core import Context, Error, Program

if TYPE_CHECKING:
    import torch

__all__ = ["Context", "Error", "Program", "TensorInfo", "compile", "load"]
__version__ = _core.version


def load(source: str | os.PathLike[str] | bytes) -> Program:
    """Loads a .rvm file, from its path or its bytes."""
    return Program(source) if isinstance(source, bytes) else _core.load_file(os.fspath(source))


def compile(
    model: str | os.PathLike[str] | torch.nn.Module,
    example: Any = None,
    *,
    inputs: str | Sequence[str] = (),
    bind: Mapping[str, float] | None = None,
    state: Mapping[str | int, str | int] | None = None,
    stream: bool = False,
    unroll: Literal["auto", "full", "none"] = "auto",
    weights: Literal["f32", "f16", "int8"] = "f32",
) -> Program:
    """Compiles an ONNX, .pt2 or TorchScript file, or a PyTorch module.

    The keywords are the flags of `rnnvm compile`.

    Args:
        model: A path, or a module in eval mode.
        example: For a module, one call's argument or a tuple of its arguments.
        inputs: Shapes such as "B,T,40", in which a name is a free dimension.
        bind: Fixed values of scalar inputs.
        state: For each output that feeds the next call, its input; names or positions.
        stream: Makes a causal model take its sequence in pieces.
        unroll: Whether to unroll recurrences of static length.
        weights: How the weights are stored.
    """
    shapes = [inputs] if isinstance(inputs, str) else list(inputs)
    binds = [f"{name}={value + 0}" for name, value in (bind or {}).items()]
    states = [f"{out}={into}" for out, into in (state or {}).items()]

    def compile_file(path: str) -> Program:
        program, notes = _core.compile_file(path, shapes, binds, states, stream, unroll, weights)
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return program

    if isinstance(model, (str, os.PathLike)):
        if example is not None:
            raise Error("a model file takes no example. Give shapes with inputs=.")
        return compile_file(os.fspath(model))
    from rnnvm._torch import save_module  # Only a module needs PyTorch.

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "module.pt2"
        save_module(model, example, shapes, path)
        return compile_file(str(path))
