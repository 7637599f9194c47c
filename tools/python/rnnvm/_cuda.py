"""Calls on arrays in a GPU's memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from rnnvm._core import Context, run_on_device
from rnnvm._errors import Error

_DLPACK_CUDA = 2
_DLPACK_DEFAULT_STREAM = 1


def is_on_gpu(value: Any) -> bool:
    locate = getattr(value, "__dlpack_device__", None)
    return locate is not None and locate()[0] == _DLPACK_CUDA


def _export(arrays: Sequence[Any], stream: int) -> list[Any]:
    return [array.__dlpack__(stream=stream or _DLPACK_DEFAULT_STREAM) for array in arrays]


def _call_torch(torch: Any, context: Context, inputs: Sequence[Any]) -> list[Any]:
    def allocate(shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=inputs[0].device)
        return tensor, tensor.data_ptr()

    # PyTorch exports only from its current device.
    with torch.cuda.device(inputs[0].device):
        stream = torch.cuda.current_stream().cuda_stream
        dense = [value.detach().contiguous() for value in inputs]
        return run_on_device(context, _export(dense, stream), stream, allocate)


def _call_cupy(cupy: Any, context: Context, inputs: Sequence[Any]) -> list[Any]:
    def allocate(shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        array = cupy.empty(shape, dtype)
        return array, array.data.ptr

    with inputs[0].device:
        stream = cupy.cuda.get_current_stream().ptr
        dense = [cupy.asarray(value, order="C") for value in inputs]
        return run_on_device(context, _export(dense, stream), stream, allocate)


def _call_any(context: Context, inputs: Sequence[Any]) -> list[Any]:
    """For a library such as JAX, whose streams are hidden. The call waits for the GPU."""
    if not hasattr(inputs[0], "__array_namespace__"):
        raise Error(
            f"a {type(inputs[0]).__name__} names no array library for the results. "
            "Pass arrays that are all of PyTorch, all of CuPy, or of an array API library."
        )
    library = inputs[0].__array_namespace__()
    return list(map(library.from_dlpack, run_on_device(context, _export(inputs, 0), 0, None)))


def call(context: Context, inputs: tuple[Any, ...]) -> Any:
    """Runs on the current stream of PyTorch or CuPy, or for another library on the default one."""
    if not all(map(is_on_gpu, inputs)):
        raise Error("some inputs are on the GPU and some are not. Move them all to one device.")
    if len({value.__dlpack_device__()[1] for value in inputs}) > 1:
        raise Error("the inputs are on different GPUs. Move them all to the context's.")
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and all(isinstance(value, torch.Tensor) for value in inputs):
        results = _call_torch(torch, context, inputs)
    elif cupy is not None and all(isinstance(value, cupy.ndarray) for value in inputs):
        results = _call_cupy(cupy, context, inputs)
    else:
        results = _call_any(context, inputs)
    return results[0] if len(results) == 1 else tuple(results)
