"""How a model's arguments and its result nest around the program's flat inputs and outputs.

A program stores this as JSON, so it is still called in the same way after it is saved.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rnnvm._errors import Error, Status


class Tree(NamedTuple):
    """One level of nesting.

    | kind          | detail                                 |
    | tensor        | Its rank, if that is known             |
    | number        |                                        |
    | fixed         | The value, which is no input or output |
    | tuple, list   |                                        |
    | dict          | The keys                               |
    | named, record | A class's module, name and fields      |
    """

    kind: str
    detail: Any = None
    items: Sequence[Tree] = ()

    @staticmethod
    def parse(data: Any) -> Tree:
        kind, detail, items = data
        return Tree(kind, detail, [*map(Tree.parse, items)])

    def count_ports(self) -> int:
        return (self.kind in ("tensor", "number")) + sum(item.count_ports() for item in self.items)


class Parameter(NamedTuple):
    name: str
    tree: Tree
    is_positional: bool = True
    may_be_left_out: bool = False


class Structure(NamedTuple):
    """None stands for a side of which nothing is known."""

    parameters: Sequence[Parameter] | None = None
    result: Tree | None = None

    def to_json(self) -> str:
        return "" if self == Structure() else json.dumps(self, separators=(",", ":"))

    @staticmethod
    def parse(text: bytes) -> Structure:
        given, result = json.loads(text or "[null,null]")
        return Structure(
            given and [Parameter(name, Tree.parse(tree), *rest) for name, tree, *rest in given],
            result and Tree.parse(result),
        )


def fixed(value: Any) -> Tree:
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    return Tree("fixed", value if isinstance(value, (int, float, str, type(None))) else repr(value))


def tree_of(value: Any, leaf: Callable[[Any], Tree]) -> Tree:
    """Describes the containers, and leaves all else to `leaf`."""
    kind = type(value)
    # The results of torch.max and the like have their fields only in __match_args__.
    fields = getattr(kind, "__match_args__", None) if isinstance(value, tuple) else None
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
    if fields is not None:
        items = [tree_of(getattr(value, field), leaf) for field in fields]
        detail = [kind.__module__, kind.__qualname__, list(fields)]
        return Tree("named" if isinstance(value, tuple) else "record", detail, items)
    if isinstance(value, Mapping) and all(isinstance(key, (str, int)) for key in value):
        return Tree("dict", list(value), [tree_of(item, leaf) for item in value.values()])
    if isinstance(value, (tuple, list)):
        items = [tree_of(item, leaf) for item in value]
        return Tree("list" if isinstance(value, list) else "tuple", None, items)
    return leaf(value)


def take_inputs(tree: Tree, value: Any, place: str, inputs: list[Any]) -> None:
    """Appends the parts of an argument that are inputs. `place` names it in messages."""
    if tree.kind in ("tensor", "number"):
        if value is not None and not isinstance(value, Mapping):
            return inputs.append(value)
        wanted = f"a {tree.kind}"
    elif tree.kind == "fixed":
        if fixed(value).detail == tree.detail:
            return None
        wanted = repr(tree.detail)
    elif tree.kind in ("dict", "record"):
        keys = tree.detail if tree.kind == "dict" else tree.detail[2]
        given = vars(value) if dataclasses.is_dataclass(value) else value
        if isinstance(given, Mapping) and given.keys() == set(keys):
            for key, item in zip(keys, tree.items, strict=True):
                take_inputs(item, given[key], f"{place}[{key!r}]", inputs)
            return None
        wanted = f"a dict with the keys {keys}"
    else:
        if isinstance(value, (tuple, list)) and len(value) == len(tree.items):
            for index, item in enumerate(tree.items):
                take_inputs(item, value[index], f"{place}[{index}]", inputs)
            return None
        wanted = f"a tuple or list of {len(tree.items)} items"
    raise Error(
        f"argument {place} must be {wanted}, as when the program was compiled. Pass that, or "
        "compile another program for this call.",
        Status.INVALID_INPUT,
    )


@functools.cache
def _stand_in(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name.rpartition(".")[2], fields, rename=True)


def _instance(tree: Tree, items: list[Any]) -> Any:
    """Of the model's class, if that is loaded. A file must not make us import or call anything."""
    module, name, fields = tree.detail
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = getattr(kind, "__dict__", {}).get(part)
    if tree.kind == "named":
        is_same = isinstance(kind, type) and getattr(kind, "_fields", None) == tuple(fields)
        return tuple.__new__(kind if is_same else _stand_in(name, tuple(fields)), items)
    values = dict(zip(fields, items, strict=True))
    if not isinstance(kind, type) or list(getattr(kind, "__dataclass_fields__", ())) != fields:
        return values
    record = dict.__new__(kind) if issubclass(kind, dict) else object.__new__(kind)
    for field, value in values.items():
        object.__setattr__(record, field, value)
        if isinstance(record, collections.OrderedDict) and value is not None:
            collections.OrderedDict.__setitem__(record, field, value)  # As in Hugging Face's.
    return record


def build_result(tree: Tree, outputs: collections.deque[Any]) -> Any:
    """Takes the outputs that it needs from the front."""
    if tree.kind == "fixed":
        return tree.detail
    if tree.kind in ("tensor", "number"):
        return outputs.popleft() if tree.kind == "tensor" else outputs.popleft().item()
    # A scripted loop returns the list that it fills as one stacked output.
    if tree.kind == "list" and tree.items:
        first = tree.items[0]
        if first.kind == "number" and outputs[0].ndim == 1:
            return outputs.popleft().tolist()
        if first.kind == "tensor" and first.detail == outputs[0].ndim - 1:
            return list(outputs.popleft())
    items = [build_result(item, outputs) for item in tree.items]
    if tree.kind == "dict":
        return dict(zip(tree.detail, items, strict=True))
    if tree.kind in ("named", "record"):
        return _instance(tree, items)
    return items if tree.kind == "list" else tuple(items)


def named_leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Names the parts of an argument as the compiler names inputs: state_0, batch_x."""
    if isinstance(value, Mapping):
        parts: Any = value.items()
    elif isinstance(value, tuple) or (
        isinstance(value, list) and any(getattr(item, "ndim", 0) for item in value)
    ):
        parts = enumerate(value)
    else:
        if value is not None:
            yield name, value
        return
    for key, part in parts:
        yield from named_leaves(f"{name}_{key}" if name else str(key), part)
