"""Compiles recurrent networks and runs them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from rnnvm import _core, _keras
from rnnvm._arrays import TensorInfo
from rnnvm._core import Context, Error, Program
from rnnvm._options import Options

if TYPE_CHECKING:
    import keras
    import torch

__all__ = ["Context", "Error", "Program", "TensorInfo", "compile", "load"]
__version__ = _core.version


def load(source: str | os.PathLike[str] | bytes) -> Program:
    """Loads a .rvm file, from its path or its bytes."""
    return Program(source) if isinstance(source, bytes) else _core.load_file(os.fspath(source))


def compile(
    model: str | os.PathLike[str] | torch.nn.Module | keras.Model,
    example: Any = None,
    *,
    inputs: str | Sequence[str] = (),
    trust_input: bool = False,
    bind: Mapping[str, float | None] | None = None,
    state: Mapping[str | int, str | int] | Sequence[str | int] | None = None,
    metadata: Mapping[str, str] | None = None,
    keep_output: str | int | Sequence[str | int] = (),
    method: str = "forward",
    stream: bool = False,
    delay: int = 0,
    ragged: bool = False,
    unroll: Literal["auto", "full", "none"] = "auto",
    weights: Literal["auto", "f32", "f16", "int8"] = "auto",
    via: Literal["export", "trace", "script"] | None = None,
    verify: bool = True,
) -> Program:
    """Compiles a model file, a PyTorch module or a Keras model.

    The keywords up to `weights` are the flags of `rnnvm compile`. A module is exported, traced or
    scripted, whichever first gives a program that agrees with it, and is left unchanged.

    Args:
        model: A path, a module in eval mode, or a Keras model.
        example: For a module, one call's argument or a tuple of its arguments. For a Keras model,
            inputs to compare on instead of random ones.
        inputs: Shapes such as "B,T,40", in which a name is a free dimension.
        trust_input: Overrules a refusal of `inputs` that rests only on suspicion.
        bind: Fixed values of scalar inputs.
        state: For each output that feeds the next call, its input; names or positions. Or the
            input that the model writes its state into, or a list of those.
        metadata: Text to store in the program.
        keep_output: The only outputs to keep; names or positions.
        method: The method of a module to compile.
        stream: Makes the model take its sequence in pieces.
        delay: How many positions late a stream's outputs are, so that it can look ahead.
        ragged: Gives a stream a last input: how many frames of each row are real.
        unroll: Whether to unroll recurrences of static length.
        weights: How the weights are stored.
        via: For a module, the only route to try.
        verify: Whether to compare the program with the module or the Keras model.
    """
    shapes = [inputs] if isinstance(inputs, str) else list(inputs)
    state = [state] if isinstance(state, str) else state or {}
    options = Options(
        inputs=shapes,
        trust_input=trust_input,
        bind=bind or {},
        state=state if isinstance(state, Mapping) else {},
        written=() if isinstance(state, Mapping) else state,
        metadata=metadata or {},
        keep_output=[keep_output] if isinstance(keep_output, (str, int)) else keep_output,
        method=method,
        stream=stream,
        delay=delay,
        ragged=ragged,
        unroll=unroll,
        weights=weights,
    )
    if isinstance(model, (str, os.PathLike)):
        if example is not None or via is not None:
            raise Error("a model file takes no example or via=. Give shapes with inputs=.")
        compiled = options.compile(model)
    elif via is None and _keras.is_model(model):  # With the torch back end it is a module too.
        compiled = _keras.compile_model(model, example, options, verify)
    else:
        from rnnvm._torch import compile_module  # Only a module needs PyTorch.

        compiled = compile_module(model, example, options, via, verify)
    for warning in compiled.warnings:
        warnings.warn(warning, stacklevel=2)
    return compiled.program
