"""Compiles recurrent networks and runs them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from rnnvm import _core, _exported, _keras
from rnnvm._arrays import TensorInfo
from rnnvm._core import Context, Program
from rnnvm._errors import Error, Status, with_keywords
from rnnvm._options import Options, spell_inputs

if TYPE_CHECKING:
    import keras
    import onnx
    import torch

__all__ = [
    "Context",
    "Error",
    "Program",
    "Status",
    "TensorInfo",
    "compile",
    "instruction_set",
    "load",
]
__version__ = _core.version


def instruction_set() -> str:
    """The vectors that the CPU kernels use on this machine, such as "avx2" or "neon"."""
    return _core.instruction_set


def load(source: str | os.PathLike[str] | bytes) -> Program:
    """Loads a .rvm file, from its path or its bytes."""
    return Program(source) if isinstance(source, bytes) else _core.load_file(os.fspath(source))


def _as_file(model: Any) -> str | bytes | None:
    """The path or the bytes of a model that holds its graph. It imports no framework."""
    if isinstance(model, (str, os.PathLike)):
        return os.fsdecode(model)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return bytes(model)
    kind = type(model).__name__
    if kind == "ExportedProgram":
        from rnnvm._torch import save_exported

        return save_exported(model)
    if kind not in ("ModelProto", "ONNXProgram"):
        return None
    try:
        return bytes(getattr(model, "model_proto", model).SerializeToString())
    except Exception as failure:  # Each release of protobuf has its own error.
        raise Error(
            f"the ONNX model cannot be serialised, as happens past the limit of 2 GiB: {failure}"
        ) from failure


def compile(
    model: str
    | os.PathLike[str]
    | bytes
    | torch.nn.Module
    | torch.export.ExportedProgram
    | onnx.ModelProto
    | keras.Model,
    example: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    inputs: str | Sequence[Any] | Mapping[str, Any] = (),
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
    weights: str | Sequence[str] | Mapping[str, str] = "auto",
    via: Literal["export", "trace", "script"] | None = None,
    verify: bool = True,
) -> Program:
    """Compiles a model file, a PyTorch module or a Keras model.

    The keywords from `inputs` to `weights` are the flags of `rnnvm compile`. A module is exported,
    traced or scripted, whichever first gives a program that agrees with it, and is left unchanged.

    Args:
        model: A file's path or bytes, a module in eval mode, an ExportedProgram, an ONNX model
            or a Keras model.
        example: For a module, one call's argument or a tuple of its arguments. For a Keras model,
            inputs to compare on instead of random ones.
        kwargs: For a module, that call's keyword arguments.
        inputs: Shapes such as "B,T,40" or ("B", "T", 40), in which a name is a free dimension.
            One, a list in order, or a dict by name.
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
        weights: How the weights are stored: "auto", "f32", "f16" or "int8". Or a dict of those by
            patterns of layer names, in which the last that covers a layer wins.
        via: For a module, the only route to try.
        verify: Whether to compare the program with the module or the Keras model.
    """
    if isinstance(weights, Mapping):
        weights = [f"{pattern}={kind}" for pattern, kind in weights.items()]
    state = [state] if isinstance(state, str) else state or {}
    options = Options(
        inputs=spell_inputs(inputs),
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
        weights=[weights] if isinstance(weights, str) else weights,
    )
    if (file := _as_file(model)) is not None:
        if example is not None or kwargs or via is not None:
            raise Error(
                "a saved model takes no example, kwargs= or via=. Give shapes with inputs=."
            )
        structure = _exported.structure_of(file, options.bind)
        compiled = replace(options, structure=structure).compile(file)
    elif via is None and _keras.is_model(model):  # With the torch back end it is a module too.
        compiled = _keras.compile_model(model, example, options, verify)
    else:
        from rnnvm._torch import compile_module  # Only a module needs PyTorch.
        from rnnvm._torch.example import Arguments

        args = () if example is None else example if isinstance(example, tuple) else (example,)
        arguments = None if example is None and not kwargs else Arguments(args, kwargs or {})
        compiled = compile_module(model, arguments, options, via, verify)
    for warning in compiled.warnings:
        warnings.warn(with_keywords(warning), stacklevel=2)
    return compiled.program
