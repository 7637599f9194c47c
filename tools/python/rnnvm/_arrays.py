"""The Python side of passing arrays to the runtime."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from rnnvm._core import Error


class TensorInfo(NamedTuple):
    """An input, output or state. A dynamic size is a name, or "?" if it depends on data."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]


def as_dense(value: Any, name: str, dtype: str) -> tuple[npt.NDArray[Any], bool]:
    """The input as a row-major array, and whether it was a PyTorch tensor.

    Only strided arrays and Python values are copied. An array keeps its type, so that the
    runtime refuses a wrong one.
    """
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(value, torch.Tensor)
    if is_tensor and not value.is_cpu:
        raise Error(f"input '{name}' is on {value.device}. Move all inputs to one device.")
    array = np.asarray(value.detach() if is_tensor else value, order="C")
    if is_tensor or hasattr(value, "dtype"):
        return array, is_tensor
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise Error(f"input '{name}' must be {dtype}, but holds {array.dtype}. Convert it first.")
    return np.asarray(value, dtype), False
