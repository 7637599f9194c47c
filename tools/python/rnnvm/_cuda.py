"""Calls on arrays in a GPU's memory."""

from __future__ import annotations

import sys
from typing import Any

from rnnvm._core import Context, Error, run_on_device

_DLPACK_CUDA = 2
_DLPACK_DEFAULT_STREAM = 1


def is_on_gpu(value: Any) -> bool:
    locate = getattr(value, "__dlpack_device__", None)
    return locate is not None and locate()[0] == _DLPACK_CUDA


def call(context: Context, inputs: tuple[Any, ...]) -> Any:
    """Runs on PyTorch's current stream, or for another library on the default one."""
    if not all(map(is_on_gpu, inputs)):
        raise Error("some inputs are on the GPU and some are not. Move them all to one device.")
    torch = sys.modules.get("torch")
    if torch is not None and all(isinstance(value, torch.Tensor) for value in inputs):
        stream = torch.cuda.current_stream(inputs[0].device).cuda_stream
        dense = [value.detach().contiguous() for value in inputs]
        capsules = [value.__dlpack__(stream=stream or _DLPACK_DEFAULT_STREAM) for value in dense]
        views = run_on_device(context, capsules, stream)
        results = [torch.from_dlpack(view).clone() for view in views]
    else:
        library = inputs[0].__array_namespace__()
        capsules = [value.__dlpack__(stream=_DLPACK_DEFAULT_STREAM) for value in inputs]
        views = run_on_device(context, capsules, 0)
        results = [library.asarray(library.from_dlpack(view), copy=True) for view in views]
    return results[0] if len(results) == 1 else tuple(results)
