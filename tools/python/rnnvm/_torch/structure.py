"""How the arguments and the result of a module nest."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from rnnvm._options import Options
from rnnvm._structure import Parameter, Structure, Tree, fixed, tree_of
from rnnvm._torch.example import Example, declared_parameters, method_of
from rnnvm._torch.trial import Trial

_INPUT = object()
_EMPTY = inspect.Parameter.empty


def _argument(value: Any) -> Tree:
    return tree_of(value, lambda leaf: Tree("tensor") if leaf is _INPUT else fixed(leaf))


def _parameters(
    module: torch.nn.Module, example: Example, options: Options
) -> list[Parameter] | None:
    """None if an argument is of a class that only PyTorch can take apart."""
    args, kwargs = example.arguments(example.leaves([_INPUT] * len(example.inputs)))
    given = dict(zip(example.parameters, (*args, *kwargs.values()), strict=True))
    declared = declared_parameters(module, options.method)
    bound = {name.lower() for name in options.bind}
    parameters = []
    for name in dict.fromkeys([*example.parameters[: len(args)], *declared, *kwargs]):
        kind, default = declared.get(name, (None, _EMPTY))
        if name not in given and default is _EMPTY:
            continue
        tree = _argument(given.get(name, default))
        # To leave it out must not mean a default that the program was not compiled for.
        is_implied = default is _EMPTY or _argument(default) == tree or name.lower() in bound
        is_keyword = kind == inspect.Parameter.KEYWORD_ONLY or (kind is None and name in kwargs)
        parameters.append(
            Parameter(name, tree, not is_keyword, is_implied and tree.count_ports() == 0)
        )
    ports = sum(parameter.tree.count_ports() for parameter in parameters)
    return parameters if ports == len(example.inputs) else None


def _output(leaf: Any) -> Tree:
    if isinstance(leaf, torch.Tensor):
        return Tree("tensor", leaf.dim())
    if leaf is None or isinstance(leaf, (int, float)):
        return fixed(None) if leaf is None else Tree("number")
    raise TypeError(f"a {type(leaf).__name__} cannot be built again")


def _tree_of_type(kind: Any) -> Tree:
    """From a TorchScript type. Raises TypeError for one that does not tell its items."""
    if isinstance(kind, torch.TupleType):
        return Tree("tuple", None, [*map(_tree_of_type, kind.elements())])
    if isinstance(kind, (torch.IntType, torch.FloatType, torch.BoolType)):
        return Tree("number")
    if isinstance(kind, torch.TensorType):
        return Tree("tensor")
    raise TypeError(f"the items of a {kind} are not known")


def with_structure(module: torch.nn.Module, example: Example | None, options: Options) -> Options:
    """A scripted module needs no example. What cannot be told stays flat."""
    parameters = result = None
    # The module and the classes of its arguments raise errors of any type.
    if example is not None:
        with suppress(Exception):
            parameters = _parameters(module, example, options)
    with suppress(Exception):
        if example is None:
            result = _tree_of_type(method_of(module, options.method).schema.returns[0].type)
        else:
            result = tree_of(Trial(module, example, [example.values]).results[0], _output)
    return replace(options, structure=Structure(parameters, result))
