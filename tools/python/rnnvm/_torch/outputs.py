"""A module's result as the flat outputs of a program, and how two sets of outputs differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from rnnvm._errors import Error
from rnnvm._torch.example import DTYPES

# The defaults of `rnnvm check`.
_RTOL = 1e-4
_ATOL = 1e-5


def flatten(result: Any, like: Mapping[int, torch.Tensor] | None = None) -> list[torch.Tensor]:
    """The tensors and numbers of a result, in order.

    A scripted loop returns the list that it fills as one stacked output. So a list is stacked
    where the outputs `like` have a tensor of the next higher rank.
    """
    outputs: list[torch.Tensor] = []

    def add(item: Any) -> None:
        if isinstance(item, torch.Tensor):
            outputs.append(item)
        elif isinstance(item, (int, float)):
            outputs.append(torch.tensor(item))
        elif isinstance(item, (tuple, list, dict)):
            first = len(outputs)
            for part in item.values() if isinstance(item, dict) else item:
                add(part)
            parts = outputs[first:]
            if (
                isinstance(item, list)
                and like is not None
                and first in like
                and {part.shape for part in parts} == {like[first].shape[1:]}
                and like[first].dim() > 0
            ):
                outputs[first:] = [torch.stack(parts)]
        elif item is not None:
            parts = pytree.tree_leaves(item)
            if len(parts) == 1 and parts[0] is item:
                raise Error(
                    f"forward returns a {type(item).__name__}. "
                    "Return tensors and numbers, or tuples, lists and dicts of them."
                )
            add(tuple(parts))

    add(result)
    return outputs


def distance(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
    """The absolute error of each element. NaN equals NaN, and is far from all else."""
    same = (got == want) | (got.isnan() & want.isnan())
    error = (got.double() - want.double()).abs().nan_to_num(torch.inf, torch.inf)
    if not want.is_floating_point():
        error = error.clamp(min=1)  # Large integers may round to one double.
    return error.masked_fill(same, 0)


def type_difference(got: torch.Tensor, want: torch.Tensor, may_be_squeezed: bool) -> str | None:
    """With `may_be_squeezed`, axes of size 1 are ignored, since a program's ranks are static."""
    shapes = [[n for n in each.shape if n != 1 or not may_be_squeezed] for each in (got, want)]
    if shapes[0] != shapes[1]:
        return f"has the shape {list(got.shape)}, but the module's has {list(want.shape)}"
    # A scalar may be a Python number, which has no width.
    if got.dtype != want.dtype and want.dim() > 0 and want.dtype in DTYPES.values():
        return f"is of {got.dtype}, but the module's is of {want.dtype}"
    return None


def value_difference(got: torch.Tensor, want: torch.Tensor, slack: float = 0) -> str | None:
    """Names the worst element that is off by more than the tolerance plus `slack`."""
    got = got.reshape(want.shape)
    excess = distance(got, want) - slack
    if want.is_floating_point() and want.numel():
        size = want.double().abs().nan_to_num(0, 0)
        # Small outputs get a small absolute tolerance, so that it hides nothing.
        excess -= _RTOL * size + _ATOL * min(1.0, size.max().item())
    if not (excess > 0).any():
        return None
    at = tuple(int(index) for index in torch.unravel_index(excess.argmax(), want.shape))
    return f"is {got[at].item():.7g} at {list(at)}, but the module gives {want[at].item():.7g}"
