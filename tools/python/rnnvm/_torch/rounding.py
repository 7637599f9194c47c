"""Measures how far rounding errors alone move a module's outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rnnvm._torch.copying import copy_module, keep_random_state
from rnnvm._torch.example import Example
from rnnvm._torch.outputs import distance, flatten
from rnnvm._torch.trial import Trial, call
from rnnvm._torch.watcher import tensors_in

_ULPS = 2
_RUNS = 3


class _Jitter(TorchFunctionMode):
    """Moves each new float by a few units in its last place."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random = torch.Generator().manual_seed(seed)

    def move(self, value: torch.Tensor) -> None:
        if not value.is_floating_point() or 0 in value.stride():
            return
        # Layers compute in float32 even in a float64 model.
        ulp = max(torch.finfo(value.dtype).eps, torch.finfo(torch.float32).eps)
        noise = torch.randn(value.shape, generator=self._random).to(value.device)
        # Whole numbers are exact, and may be counts, masks or indices.
        value.copy_(torch.where(value == value.round(), value, value * (1 + _ULPS * ulp * noise)))

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        old = {operand.untyped_storage().data_ptr() for operand in tensors_in((args, kwargs))}
        for value in tensors_in(result):
            if value.untyped_storage().data_ptr() not in old:
                self.move(value)
        return result


def rounding_error(
    module: torch.nn.Module,
    example: Example,
    trial: Trial,
    index: int,
    like: Mapping[int, torch.Tensor],
) -> list[float]:
    """The largest change of each output of the trial's call `index`, flattened like `like`."""
    wanted = flatten(trial.results[index], like)
    errors = [0.0] * len(wanted)
    for seed in range(_RUNS):
        fresh, jitter = copy_module(module), _Jitter(seed)
        calls = [
            [x.clone() if torch.is_tensor(x) else x for x in inputs]
            for inputs in trial.calls[: index + 1]
        ]
        try:
            # The mode does not see into TorchScript, so these are moved too.
            for value in (*fresh.parameters(), *tensors_in(calls)):
                jitter.move(value.detach())
            # With the trial's random numbers, or dropout would pass for a rounding error.
            with keep_random_state():
                results = [call(fresh, example, inputs, jitter) for inputs in calls]
        except Exception:  # The module may insist on exact values. That earns no slack.
            continue
        for k, (moved, want) in enumerate(zip(flatten(results[-1], like), wanted, strict=False)):
            if moved.shape == want.shape and want.numel():
                errors[k] = max(errors[k], distance(moved, want).nan_to_num(0, 0).max().item())
    return errors
