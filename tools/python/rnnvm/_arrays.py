"""The Python side of passing arrays to the runtime."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from rnnvm._errors import Error, Status


class TensorInfo(NamedTuple):
    """An input, output or state. A dynamic size is a name, or "?" if it depends on data."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]


def _converted(array: npt.NDArray[Any], name: str, dtype: str) -> npt.NDArray[Any]:
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    lost = np.isinf(result) != np.isinf(array) if result.dtype.kind == "f" else result != array
    if lost.any():
        raise Error(
            f"input {name!r} must be {dtype}, which cannot hold its {array[lost][0]}. "
            "Check the data.",
            Status.INVALID_INPUT,
        )
    return result


def as_dense(value: Any, name: str, dtype: str) -> tuple[npt.NDArray[Any], bool]:
    """The input as a row-major array of the type, and whether it was a PyTorch tensor.

    As in the command, floats and integers of another width are converted if every value fits.
    Python's numbers may also widen from bools to integers to floats.
    """
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(value, torch.Tensor)
    if is_tensor and not value.is_cpu:
        raise Error(
            f"input {name!r} is on {value.device}. Move all inputs to one device.",
            Status.INVALID_INPUT,
        )
    if is_tensor:
        value = value.detach()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value  # NumPy lacks it.
    try:
        array = np.asarray(value, order="C")
    except (ValueError, TypeError, RuntimeError) as failure:
        raise Error(
            f"input {name!r} is no regular array of numbers: {failure}", Status.INVALID_INPUT
        ) from failure
    if array.dtype == dtype:
        return array, is_tensor
    # Where each kind stands among bools, integers and floats.
    have, want = (
        {"b": 0, "i": 1, "u": 1, "f": 2}.get(np.dtype(t).kind, 3) for t in (array.dtype, dtype)
    )
    is_python = not hasattr(value, "dtype")
    if have != want and not (is_python and have < 3 and (have < want or array.size == 0)):
        raise Error(
            f"input {name!r} must be {dtype}, but holds {array.dtype}. Convert it first.",
            Status.INVALID_INPUT,
        )
    return _converted(array, name, dtype), is_tensor
