"""The state of a context, as a mapping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy.typing as npt

from rnnvm._arrays import TensorInfo, as_dense
from rnnvm._core import Context, get_state, set_state


class State(Mapping[str, npt.NDArray[Any]]):
    """Reading a tensor gives a copy. To change the state, assign a whole tensor."""

    def __init__(self, context: Context, tensors: Sequence[TensorInfo]) -> None:
        self._context = context
        self._tensors = {tensor.name: tensor for tensor in tensors}

    def __getitem__(self, name: str) -> npt.NDArray[Any]:
        return get_state(self._context, self._find(name).name)

    def __setitem__(self, name: str, value: Any) -> None:
        on_host = value.cpu() if hasattr(value, "cpu") else value
        set_state(self._context, name, as_dense(on_host, name, self._find(name).dtype)[0])

    def update(self, values: Mapping[str, Any]) -> None:
        """Assigns each of `values`. If one is refused, the state stays as it was."""
        before = self._context.save_state()
        try:
            for name, value in values.items():
                self[name] = value
        except BaseException:
            self._context.restore_state(before)
            raise

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"State({list(self._tensors.values())})"

    def _find(self, name: str) -> TensorInfo:
        if name not in self._tensors:
            raise KeyError(f"the program has no state {name!r}. It has: {', '.join(self)}.")
        return self._tensors[name]
