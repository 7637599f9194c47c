"""Consecutive calls of a fresh copy of a module."""

from __future__ import annotations

import copy
import dis
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from rnnvm._errors import Error
from rnnvm._torch.copying import copy_module, keep_random_state
from rnnvm._torch.example import Example, entry_of
from rnnvm._torch.watcher import Site, Watcher

Inputs = Sequence[Any]


def describe(failure: Exception) -> str:
    """The start of an error's message, on one line."""
    if isinstance(failure, Error):
        return str(failure)
    text = " ".join(str(failure).split())
    return f"{type(failure).__name__}: {text[:400]}{' ...' if len(text) > 400 else ''}"


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN multiplies in TF32 by default, which is too coarse to compare with."""
    if not torch.cuda.is_initialized():
        yield
        return
    with torch.backends.cudnn.flags(enabled=False):
        yield


def call(module: torch.nn.Module, example: Example, inputs: Inputs, mode: Any) -> Any:
    """Calls the module under a mode. The result is on the CPU, and later calls leave it alone."""
    args, kwargs = example.arguments(example.leaves(inputs))
    function = entry_of(module, example.method)
    with torch.no_grad(), _without_cudnn(), mode:
        result = function(*args, **kwargs)
    return pytree.tree_map(
        lambda leaf: (
            leaf.detach().to("cpu", copy=True)
            if isinstance(leaf, torch.Tensor)
            else copy.copy(leaf)
        ),
        result,
    )


def _was_raised_on_purpose(failure: Exception | None) -> bool:
    """A branch that is entered with data not meant for it may fail too, but in an operator."""
    if failure is None:
        return False
    last: Any = failure.__traceback__
    while last.tb_next:
        last = last.tb_next
    return bool(last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"])


class Trial:
    """Raises what the module raises."""

    def __init__(self, module: torch.nn.Module, example: Example, calls: Sequence[Inputs]) -> None:
        fresh = copy_module(module)
        self._module = module
        self._example = example
        self.calls = calls
        self.watchers = [Watcher() for _ in calls]
        with keep_random_state():
            self.results = [
                call(fresh, example, inputs, watcher)
                for inputs, watcher in zip(calls, self.watchers, strict=True)
            ]

    def failure_if_flipped(self, site: Site, index: int) -> Exception | None:
        """What call `index` raises at once when the test at `site` goes the other way."""
        fresh, watcher = copy_module(self._module), Watcher(flipped=site)
        try:
            for inputs in self.calls[:index]:
                call(fresh, self._example, inputs, Watcher())
            call(fresh, self._example, self.calls[index], watcher)
        except Exception as failure:
            return failure if watcher.work == watcher.work_at_flip else None
        return None

    def require_no_read_of_data(self, assertions: set[Any]) -> None:
        """A trace may lose an assertion. `assertions` remembers the ones that were found."""
        for index, watcher in enumerate(self.watchers):
            place = watcher.data_read
            for site, where in watcher.truth_tests.items():
                if place or site[:2] in assertions:
                    continue
                if _was_raised_on_purpose(self.failure_if_flipped(site, index)):
                    assertions.add(site[:2])
                else:
                    place = where
            if place:
                raise Error(
                    f"{place} uses a tensor's elements in Python, and a trace would "
                    "keep the example's. Use torch.where, or make the module scriptable."
                )
