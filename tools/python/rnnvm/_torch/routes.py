"""The ways to save a module in a form that the compiler reads.

Each may change the module, and returns the options that give its file the same signature: the
example's tensors in order, with its other arguments fixed.
"""

from __future__ import annotations

import copy
import inspect
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.jit import _recursive
from torch.overrides import TorchFunctionMode

from rnnvm._options import Options
from rnnvm._torch.example import Example, entry_of, method_of
from rnnvm._torch.outputs import flatten


def _respelled(options: Options, names: Sequence[str]) -> Options:
    """Spells inputs as in `names`, since torch.export has them in lower case and a script not."""
    spelling = {name.lower(): name for name in names} | {name: name for name in names}

    def respell(name: Any) -> Any:
        return spelling.get(name) or spelling.get(str(name).lower(), name)

    return replace(
        options,
        bind={respell(name): value for name, value in options.bind.items()},
        state={output: respell(name) for output, name in options.state.items()},
        written=[respell(name) for name in options.written],
    )


def _for_flat_tensors(example: Example, options: Options) -> Options:
    options = _respelled(options, [name.lower() for name in example.tensors])
    numbers = {name.lower() for name in example.numbers}
    bind = {name: value for name, value in options.bind.items() if name.lower() not in numbers}
    inputs = [entry.flag() for entry in example.inputs]
    return replace(options, inputs=inputs, bind=bind, method="forward")


@contextmanager
def _silence() -> Iterator[None]:
    """A failed export logs and prints its partial graph, though another route may succeed."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.ERROR))
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


class _KeepSlices(TorchFunctionMode):
    """Keeps x[:n] in an export, which drops it where it covers the example's whole axis.

    Only a slice from 0 is dropped, so its start is respelled as one before any axis begins.
    """

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            tensor, index, *rest = args

            def keep(part: Any) -> Any:
                if not isinstance(part, slice) or type(part.stop) is not int:
                    return part
                is_from_zero = part.start is None or (type(part.start) is int and part.start == 0)
                may_cover = any(statically_known_true(n <= part.stop) for n in tensor.shape)
                return slice(-(2**62), part.stop, part.step) if is_from_zero and may_cover else part

            index = tuple(map(keep, index)) if isinstance(index, tuple) else keep(index)
            args = (tensor, index, *rest)
        return function(*args, **(kwargs or {}))


def _export(module: torch.nn.Module, example: Example, options: Options, path: Path) -> Options:
    leaves = example.leaves(example.values)
    free = torch.export.ShapesCollection()  # type: ignore[no-untyped-call, unused-ignore]
    for entry in example.inputs:
        axes = [axis for axis, size in enumerate(entry.shape) if isinstance(size, str)]
        if axes:
            # AUTO keeps a size symbolic where the module allows it.
            free[leaves[entry.position]] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    args, kwargs = example.arguments(leaves)
    shapes = free if example.sizes else None
    if options.method != "forward":
        # The twin shares the weights and submodules, and the method can still call forward.
        twin = copy.copy(module)
        vars(twin).update(_forward_hooks={}, _forward_pre_hooks={})
        vars(twin).update(forward=method_of(module, options.method))
        module = twin
    with _silence():
        with _KeepSlices() if example.sizes else nullcontext():
            exported = torch.export.export(module, args, dict(kwargs), dynamic_shapes=shapes)
        torch.export.save(exported, path)
    return _for_flat_tensors(example, options)


def _trace(module: torch.nn.Module, example: Example, options: Options, path: Path) -> Options:
    leaves = example.leaves(example.values)

    class Flat(torch.nn.Module):
        """Takes and returns only tensors, as the tracer needs."""

        def __init__(self) -> None:
            super().__init__()
            # Not as a submodule, whose name would become part of each state's.
            for registry in ("_parameters", "_buffers", "_modules"):
                vars(self)[registry].update(vars(module)[registry])

        def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            given = dict(zip(example.tensors.values(), tensors, strict=True))
            args, kwargs = example.arguments([given.get(k, leaf) for k, leaf in enumerate(leaves)])
            return tuple(flatten(entry_of(module, options.method)(*args, **kwargs)))

    # The tracer names the inputs after the signature. An export's are in lower case.
    names = ["self", *map(str.lower, example.tensors)]
    vars(Flat.forward)["__signature__"] = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )
    initial = [
        (value, value.detach().clone()) for value in (*module.parameters(), *module.buffers())
    ]
    tensors = tuple(leaves[position] for position in example.tensors.values())
    # The fast path of attention may nest its tensors, which the compiler refuses.
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            traced = torch.jit.trace(Flat(), tensors, check_trace=False)
            for value, before in initial:  # Tracing was a call, which advanced the state.
                value.copy_(before)
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
    traced.save(str(path))
    return _for_flat_tensors(example, options)


def _script(module: torch.nn.Module, example: Example, options: Options, path: Path) -> Options:
    for part in module.modules():
        if hasattr(part, "_jit_is_scripting"):  # Or Lightning's properties raise.
            vars(part)["_jit_is_scripting"] = True
    with ExitStack() as patches:
        # A failure stays in PyTorch's cache of types, and would hide its cause from later attempts.
        store = _recursive.ConcreteTypeStore()
        patches.enter_context(mock.patch.object(_recursive, "concrete_type_store", store))
        if options.method != "forward":
            function = method_of(module, options.method).__func__
            patches.enter_context(mock.patch.dict(vars(function)))
            torch.jit.export(function)
        scripted = torch.jit.script(module)
    return as_saved(scripted, example, options, path)


def as_saved(module: Any, example: Example, options: Options, path: Path) -> Options:
    """For a module that is scripted or traced already."""
    module.save(str(path))
    options = _respelled(options, [*example.numbers, *example.tensors])
    inputs = [f"{entry.name}={entry.flag()}" for entry in example.inputs]
    # An optional argument that no flag describes is None already.
    bind = {**example.numbers, **options.bind}
    return replace(options, inputs=inputs, bind={k: v for k, v in bind.items() if v is not None})


ROUTES: dict[str, Callable[[torch.nn.Module, Example, Options, Path], Options]] = {
    "export": _export,
    "trace": _trace,
    "script": _script,
}
