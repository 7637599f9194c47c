"""Finds the attributes in which a module keeps state from one call to the next."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import torch

from rnnvm._torch.copying import copy_module, reachable
from rnnvm._torch.example import Example
from rnnvm._torch.outputs import flatten
from rnnvm._torch.trial import Inputs, call
from rnnvm._torch.watcher import Watcher

_BOOKKEEPING = set(vars(torch.nn.Module()))


class _WriteOnly:
    """Stands in for a counter, a log or a value kept for debugging. Reading it raises."""

    def _absorb(self, *values: Any) -> _WriteOnly:
        return self

    def _refuse(self, *values: Any) -> NoReturn:
        raise TypeError("the attribute is read")

    __add__ = __setitem__ = append = extend = _absorb
    __bool__ = __eq__ = __ne__ = _refuse


def _attributes(module: torch.nn.Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The full name, the dict and the key of each buffer and plain attribute."""
    for prefix, part in module.named_modules():
        if isinstance(part, torch.jit.ScriptModule):
            continue
        for holder in (vars(part), part._buffers):
            for key in holder.keys() - _BOOKKEEPING:
                yield f"{prefix}.{key}".lstrip("."), holder, key


def _fingerprint(value: Any) -> bytes:
    digest = hashlib.sha256()
    for item in reachable(value, stop=torch.nn.Module):
        if isinstance(item, torch.Tensor) and not isinstance(item, torch.nn.Parameter):
            with suppress(RuntimeError, TypeError):  # It may have no elements, as a fake tensor.
                item = (item.float() if item.dtype == torch.bfloat16 else item).numpy(force=True)
        if isinstance(item, (np.ndarray, np.generic)):
            digest.update(item.tobytes())
        elif isinstance(item, (int, float, str)):
            digest.update(f"{item!r},".encode())
    return digest.digest()


def find_state(module: torch.nn.Module, example: Example, calls: Sequence[Inputs]) -> list[str]:
    """The attributes that the second of two calls both reads and changes.

    Their effect may show only many calls later, so comparing outputs cannot rule them out.
    """
    fresh = copy_module(module)
    snapshots = []
    for inputs in calls:
        call(fresh, example, inputs, Watcher())
        snapshots.append({name: _fingerprint(held[key]) for name, held, key in _attributes(fresh)})

    def is_read(name: str) -> bool:
        blinded = copy_module(fresh)
        for other, holder, key in list(_attributes(blinded)):
            if other == name:
                holder[key] = _WriteOnly()
        try:
            flatten(call(blinded, example, calls[-1], Watcher()))
        except Exception:
            return True
        return False

    changed = [name for name, now in snapshots[-1].items() if snapshots[0].get(name) != now]
    return sorted(filter(is_read, changed))
