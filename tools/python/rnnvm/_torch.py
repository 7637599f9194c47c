"""Saves a PyTorch module in a form that the compiler reads."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from rnnvm._core import Error


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _free_dimensions(
    module: torch.nn.Module, arguments: tuple[Any, ...], shapes: Sequence[str]
) -> Any:
    """Tells the export to keep each named size symbolic, where the module allows it."""
    named = dict(zip(inspect.signature(module.forward).parameters, arguments, strict=False))
    unnamed = _tensors(arguments)
    free = torch.export.ShapesCollection()  # type: ignore[no-untyped-call, unused-ignore]
    for text in shapes:
        name, _, shape = text.rpartition("=")
        tensor = named.get(name) if name else next(unnamed, None)
        sizes = [size.strip() for size in shape.partition(":")[0].split(",") if size.strip()]
        # The compiler reports a shape that fits no input.
        if not isinstance(tensor, torch.Tensor) or len(sizes) != tensor.dim():
            continue
        axes = [axis for axis, size in enumerate(sizes) if not size.isdigit()]
        for axis in axes:
            if tensor.shape[axis] < 2:
                raise Error(
                    f"the free dimension {sizes[axis]} has size {tensor.shape[axis]} in the "
                    "example, which torch.export treats as fixed. Give it a size of 2 or more."
                )
        free[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    return free


def save_module(module: Any, example: Any, shapes: Sequence[str], path: Path) -> None:
    """Writes the module to `path`, with the free dimensions of `shapes`."""
    if not isinstance(module, torch.nn.Module):
        raise Error(f"cannot compile a {type(module).__name__}. Pass a path or an nn.Module.")
    if isinstance(module, torch.jit.ScriptModule):
        module.save(str(path))
        return
    if example is None:
        raise Error("a module needs an example of its arguments: rnnvm.compile(module, x).")
    arguments = example if isinstance(example, tuple) else (example,)
    free = _free_dimensions(module, arguments, shapes)
    with warnings.catch_warnings():
        # PyTorch warns about a cache inside its own recurrent layers.
        warnings.filterwarnings("ignore", r"The tensor attributes? (\S*\._flat_weights\S* )+w")
        torch.export.save(torch.export.export(module, arguments, dynamic_shapes=free), path)
