"""Consecutive calls of a fresh copy of a module."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from rnnvm._errors import Error
from rnnvm._torch.copying import copy_module, keep_random_state
from rnnvm._torch.example import Example, forward_of
from rnnvm._torch.watcher import Watcher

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
    function = module if hasattr(module, "forward") else forward_of(module)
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


class Trial:
    """Raises what the module raises."""

    def __init__(self, module: torch.nn.Module, example: Example, calls: Sequence[Inputs]) -> None:
        fresh = copy_module(module)
        self.calls = calls
        self.watchers = [Watcher() for _ in calls]
        with keep_random_state():
            self.results = [
                call(fresh, example, inputs, watcher)
                for inputs, watcher in zip(calls, self.watchers, strict=True)
            ]

    def require_no_read_of_data(self) -> None:
        for watcher in self.watchers:
            if watcher.data_read:
                raise Error(
                    f"{watcher.data_read} uses a tensor's elements in Python, and a trace would "
                    "keep the example's. Use torch.where, or make the module scriptable."
                )
