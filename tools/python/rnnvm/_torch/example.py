"""The example's arguments as a flat list of inputs, and similar inputs of other sizes."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from rnnvm._errors import Error
from rnnvm._options import Options

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "f64": torch.float64,
    "i64": torch.int64,
    "i32": torch.int32,
    "i16": torch.int16,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

Sizes = Mapping[str, int]


@dataclass
class Input:
    name: str
    position: int  # Among the leaves of the arguments.
    shape: tuple[int | str, ...]  # A name is a free dimension.
    dtype: torch.dtype | None  # As the program takes it; None for a Python number.

    def flag(self) -> str:
        """Its shape and type as --input spells them."""
        dtype = f":{_DTYPE_NAMES[self.dtype]}" if self.dtype else ""
        return ",".join(map(str, self.shape)) + dtype


def method_of(module: torch.nn.Module, method: str) -> Any:
    # A layer that was scripted on its own has overloads, the first for tensors.
    for name in (method, f"{method}__0"):
        if callable(found := getattr(module, name, None)):
            return found
    raise Error(f"the module has no method '{method}'. Name one that it has with method=.")


def entry_of(module: torch.nn.Module, method: str) -> Any:
    """What a user would call. For forward that is the module, which also runs its hooks."""
    return module if method == "forward" and hasattr(module, method) else method_of(module, method)


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


class Declared(NamedTuple):
    """A parameter of forward. TorchScript's names need not suit inspect.Parameter."""

    kind: Any
    default: Any


def declared_parameters(module: torch.nn.Module, method: str) -> dict[str, Declared]:
    kinds = inspect.Parameter
    if not isinstance(module, torch.jit.ScriptModule):
        parameters = inspect.signature(method_of(module, method)).parameters
        return {name: Declared(each.kind, each.default) for name, each in parameters.items()}
    return {
        each.name: Declared(
            kinds.KEYWORD_ONLY if each.kwarg_only else kinds.POSITIONAL_OR_KEYWORD,
            each.default_value if each.has_default_value() else kinds.empty,
        )
        for each in method_of(module, method).schema.arguments[1:]
    }


def _by_name(module: torch.nn.Module, method: str, example: Arguments) -> dict[str, Any]:
    """The arguments in the order of the parameters."""
    declared, count = declared_parameters(module, method), len(example.args)
    names: list[str] = []
    for name, (kind, _) in declared.items():
        if kind == inspect.Parameter.VAR_POSITIONAL:
            names += [f"{name}_{k}" for k in range(count)]
        elif kind not in (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD):
            names.append(name)
    if len(names) < count:
        raise Error(
            f"the example has {count} arguments, but {method} takes {len(names)}. "
            "If one argument is a tuple, wrap it in another: ((a, b),)."
        )
    given = dict(zip(names, example.args, strict=False))
    if repeated := given.keys() & example.kwargs.keys():
        raise Error(f"'{min(repeated)}' is in both the example and kwargs=. Keep one.")
    ordered = {name: example.kwargs[name] for name in declared if name in example.kwargs}
    return {**given, **ordered, **example.kwargs}


def _resized(value: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Repeats or drops elements evenly, which keeps their range and order."""
    if value.numel() == 0:
        return value.new_zeros(shape)
    for axis, size in enumerate(shape):
        positions = torch.arange(size, device=value.device) * value.shape[axis] // max(size, 1)
        value = value.index_select(axis, positions)
    return value


def _similar(value: torch.Tensor, shape: Sequence[int], random: torch.Generator) -> torch.Tensor:
    """Random elements of the example's kind: within its range, or its own if they are discrete."""
    if value.numel() == 0 or (value.dim() < 2 and not value.is_floating_point()):
        return _resized(value, shape)  # Lengths may have to stay sorted.
    elements = value.flatten().cpu()
    first, second = elements[torch.randint(len(elements), (2, *shape), generator=random)]
    if value.is_floating_point() and bool(elements.isfinite().all()):
        fraction = torch.rand(tuple(shape), generator=random).to(value.dtype)
        if elements.min() == elements.max():
            first = first + fraction  # An example of zeros would hide most faults.
        elif not torch.equal(elements, elements.round()):
            first = first + fraction * (second - first)
    return first.to(value.device)


class Example:
    """One call of a module, with the shapes that `inputs=` and the values that `bind=` give it.

    Attributes:
        parameters: The names of the arguments, with the positional ones first.
        inputs: What the program takes, in order.
        values: The example's value of each of those.
        sizes: The example's size of each free dimension.
        tensors: The position of each tensor among the leaves by its name, bound ones included.
        numbers: The Python numbers among the arguments that are no inputs, by name.
    """

    def __init__(self, module: torch.nn.Module, example: Arguments, options: Options) -> None:
        self.method = options.method
        arguments = _by_name(module, self.method, example)
        self.parameters = list(arguments)
        self._positional_count = len(example.args)
        leaves, self._structure = pytree.tree_flatten_with_path(tuple(arguments.values()))
        self._leaves: list[Any] = []
        self.inputs: list[Input] = []
        self.tensors: dict[str, int] = {}
        self.numbers: dict[str, float | None] = {}
        # torch.export spells the names in lower case.
        bound = {name.lower(): value for name, value in options.bind.items()}
        for position, (path, leaf) in enumerate(leaves):
            keys = re.findall(r"\w+", pytree.keystr(path[1:]))
            name = "_".join([self.parameters[path[0].idx], *keys])
            is_bound = name.lower() in bound
            if is_bound and bound[name.lower()] is None:
                leaf = self.numbers[name] = None
            elif isinstance(leaf, torch.Tensor):
                self.tensors[name] = position
                leaf = torch.full_like(leaf, bound[name.lower()]) if is_bound else leaf.detach()
                if not is_bound:
                    self.inputs.append(Input(name, position, tuple(leaf.shape), leaf.dtype))
            elif isinstance(leaf, (int, float)):
                leaf = bound.get(name.lower(), leaf)
                if is_bound or not isinstance(module, torch.jit.ScriptModule):
                    self.numbers[name] = leaf
                else:
                    self.inputs.append(Input(name, position, (), None))
            self._leaves.append(leaf)
        self.sizes: dict[str, int] = {}
        self._apply_flags(options.inputs)
        for entry in self.inputs:
            if entry.dtype not in (None, *DTYPES.values()):
                raise Error(
                    f"input '{entry.name}' is of {entry.dtype}, which is not supported. "
                    "Convert it to float32 or int64."
                )
        self.values = self.resized(self.sizes)

    def _apply_flags(self, flags: Sequence[str]) -> None:
        """Matches the flags to the inputs as the compiler does."""
        listed = f"The example's inputs are: {', '.join(entry.name for entry in self.inputs)}."
        if all(map(str.isidentifier, flags)) and self.inputs and len(self.inputs[0].shape) > 1:
            flags = [",".join(flags)] if flags else []  # ("B", "T") cannot be two vectors here.
        unmatched = {entry.name: entry for entry in self.inputs}
        unnamed = []
        for flag in flags:
            name, _, text = flag.rpartition("=")
            if not name:
                unnamed.append(text)
                continue
            key = name if name in unmatched else {k.lower(): k for k in unmatched}.get(name.lower())
            if key is None:
                raise Error(f"inputs=: '{name}' is no input, or is given twice. {listed}")
            self._apply_flag(unmatched.pop(key), text)
        rest = list(unmatched.values())
        if len(unnamed) < len(rest):
            rest = [entry for entry in rest if entry.dtype is not None]
        if len(unnamed) > len(rest):
            raise Error(f"inputs= has {len(flags)} shapes, which is too many. {listed}")
        for entry, text in zip(rest, unnamed, strict=False):
            self._apply_flag(entry, text)

    def _apply_flag(self, entry: Input, text: str) -> None:
        dims, _, dtype = text.partition(":")
        words = [word.strip() for word in dims.split(",")] if dims else []
        are_sizes = all(word.isdecimal() or word.isidentifier() for word in words)
        if not are_sizes or (dtype and dtype not in DTYPES):
            raise Error(f"inputs=: cannot read '{text}'. Write it like B,T,40 or B,T:i64.")
        if len(words) != len(entry.shape):
            raise Error(
                f"inputs=: '{text}' has {len(words)} sizes, but '{entry.name}' has the shape "
                f"{list(entry.shape)} in the example. Give one size for each axis."
            )
        for word, size in zip(words, entry.shape, strict=True):
            if not word.isdecimal():
                self.sizes.setdefault(word, int(size))
        entry.shape = tuple(int(word) if word.isdecimal() else word for word in words)
        if dtype and entry.dtype is not None:
            entry.dtype = DTYPES[dtype]

    def require_exportable_sizes(self) -> None:
        for name, size in self.sizes.items():
            if size < 2:
                raise Error(
                    f"the free dimension {name} has size {size} in the example, which "
                    "torch.export treats as fixed. Give it a size of 2 or more."
                )

    def at(self, sizes: Sizes) -> Example:
        """The same call at other sizes."""
        other = copy.copy(self)
        other.values = self.resized(sizes)
        other._leaves = self.leaves(other.values)
        other.sizes = dict(sizes)
        return other

    def resized(self, sizes: Sizes, random: torch.Generator | None = None) -> list[Any]:
        """Inputs of these sizes: the example's own elements, or with `random` similar ones."""
        values = []
        for entry in self.inputs:
            value = self._leaves[entry.position]
            if entry.dtype is not None:
                shape = [sizes[size] if isinstance(size, str) else size for size in entry.shape]
                new = _similar(value, shape, random) if random else _resized(value, shape)
                new = self._fit_lengths(entry, new, sizes, stretch=random is not None)
                # The module gets what is left after the conversion to the program's type.
                value = new.to(entry.dtype).to(value.dtype)
            values.append(value)
        return values

    def _fit_lengths(
        self, entry: Input, value: torch.Tensor, sizes: Sizes, stretch: bool
    ) -> torch.Tensor:
        """Keeps integers that may be lengths within their dimension, or makes them fill it."""
        if value.dim() > 1 or value.dtype not in (torch.int32, torch.int64) or not value.numel():
            return value
        for name, before in self.sizes.items():
            if name not in entry.shape and sizes[name] != before and value.max() <= before:
                if stretch:
                    value = torch.where(value == before, sizes[name], value)
                value = value.clamp(max=sizes[name])
        return value

    def leaves(self, values: Sequence[Any]) -> list[Any]:
        """The flat arguments for these inputs. They are copies, which forward may write."""
        leaves = list(self._leaves)
        for entry, value in zip(self.inputs, values, strict=True):
            leaves[entry.position] = value
        return [leaf.clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

    def arguments(self, leaves: Sequence[Any]) -> Arguments:
        values, count = pytree.tree_unflatten(leaves, self._structure), self._positional_count
        keywords = zip(self.parameters[count:], values[count:], strict=True)
        return Arguments(values[:count], dict(keywords))
