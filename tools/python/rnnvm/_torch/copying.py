"""Keeps the user's module and random generators out of reach of the calls made while compiling."""

from __future__ import annotations

import copy
import gc
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch

Module = TypeVar("Module", bound=torch.nn.Module)


@contextmanager
def keep_random_state() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _can_copy(item: Any) -> bool:
    if isinstance(item, (torch.nn.Module, FunctionType)) or hasattr(type(item), "__deepcopy__"):
        return True
    try:
        item.__reduce_ex__(4)
    except Exception:  # A lock, a file or a Python module, for example.
        return False
    return True


def reachable(root: Any, stop: type = torch.jit.ScriptModule) -> Iterator[Any]:
    """The objects that `root` holds, in closures too, without looking inside one of type `stop`."""
    seen, pending = set(), [root]
    while pending:
        item = pending.pop()
        if not isinstance(item, CellType):
            yield item
        if id(item) in seen or isinstance(item, (type, ModuleType, torch.Tensor, stop)):
            continue
        seen.add(id(item))
        if isinstance(item, FunctionType):
            pending.extend(item.__closure__ or ())
        elif isinstance(item, CellType) or _can_copy(item):
            pending.extend(gc.get_referents(item))


def copy_module(module: Module) -> Module:
    """A deep copy, also where copy.deepcopy fails or would leave a way back to the original."""
    memo: dict[int, Any] = {}
    cells: dict[int, tuple[CellType, CellType]] = {}
    for item in reachable(module):
        if id(item) in memo or isinstance(item, type):
            continue
        if isinstance(item, torch.Tensor):
            if not item.is_leaf:
                memo[id(item)] = item.detach().clone()
        elif isinstance(item, FunctionType) and item.__closure__:
            # A lambda or a hook may have captured the module.
            closure = [cells.setdefault(id(old), (old, CellType()))[1] for old in item.__closure__]
            function = memo[id(item)] = FunctionType(
                item.__code__, item.__globals__, item.__name__, item.__defaults__, tuple(closure)
            )
            function.__kwdefaults__ = item.__kwdefaults__
            vars(function).update(vars(item))
        elif not _can_copy(item):
            memo[id(item)] = item
    result = copy.deepcopy(module, memo)
    for old, new in cells.values():
        with suppress(ValueError):  # The cell is empty.
            new.cell_contents = copy.deepcopy(old.cell_contents, memo)
    return result
