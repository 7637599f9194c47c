import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy.typing as npt

from rnnvm._arrays import TensorInfo
from rnnvm._state import State

version: str
instruction_set: str
most_weight_bytes: float

class Program:
    """A compiled model. It is immutable, may be shared by threads, and can be pickled."""

    def __init__(self, data: bytes, /) -> None: ...
    def __bytes__(self) -> bytes: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a program without state, with the model's own arguments and result."""
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def states(self) -> list[TensorInfo]: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    @property
    def hop(self) -> int:
        """The pieces of a stream are multiples of this long. 0 for other programs."""

    @property
    def delay(self) -> int:
        """How many of their own positions late the outputs of a stream are."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .rvm file. A failure keeps an existing one."""

    def context(
        self,
        *,
        device: str = "cpu",
        threads: int = 1,
        gemm: Literal["auto", "packed", "blas"] = "auto",
        memory_limit: int = 0,
        instruction_budget: int = 0,
    ) -> Context:
        """A new stream of calls, with the initial state. A limit of 0 is none.

        The device is "cpu", "reference", "cuda" for the current GPU, or "cuda:N".
        """

class Context:
    """The state and memory of one stream of calls. It serves one thread at a time.

    A copy or a pickle has the program, the options and the state, but no reserve.
    """

    def __call__(self, *inputs: Any) -> Any:
        """Runs once, without the GIL. Returns the output, or a tuple of several.

        Outputs are PyTorch tensors if an input is one, and NumPy arrays otherwise.
        """

    def reserve(self, shapes: Sequence[Sequence[int]], dynamic_elements: int = 0) -> None:
        """Takes the working memory for inputs up to these shapes, and refuses more."""

    def clone(self) -> Context:
        """A context with the same options and a copy of the state."""

    @property
    def memory(self) -> int:
        """The bytes of state and working memory."""

    @property
    def state(self) -> State:
        """The state tensors by name, to read and to assign."""

    def select_rows(self, rows: npt.ArrayLike) -> None:
        """Makes a new batch of state from these rows of the old one. -1 is a fresh row."""

    def reset_state(self, row: int | None = None) -> None:
        """Returns the state, or one row of its batch, to the initial value."""

    def save_state(self, row: int | None = None) -> bytes: ...
    def restore_state(self, saved: bytes, row: int | None = None) -> None: ...

def load_file(path: str, /) -> Program: ...
def share(program: Program, /) -> Program: ...
def python_call(program: Program, /) -> bytes: ...
def compile_model(
    source: str | bytes,
    inputs: list[str],
    trust_input: bool,
    binds: list[str],
    states: list[str],
    metadata: list[str],
    keep_outputs: list[str],
    method: str,
    stream: bool,
    delay: int,
    ragged: bool,
    unroll: str,
    weights: list[str],
    python_call: str,
    /,
) -> tuple[Program, list[str]]: ...
def get_state(context: Context, name: str, /) -> npt.NDArray[Any]: ...
def set_state(context: Context, name: str, value: npt.NDArray[Any], /) -> None: ...
def run_on_device(
    context: Context,
    capsules: list[Any],
    stream: int,
    allocate: Callable[[tuple[int, ...], str], tuple[Any, int]] | None,
) -> list[Any]: ...
def run_command(words: list[str], /) -> int: ...
