"""Watches a module's Python code for decisions that an export or a trace would freeze.

Sizes reach that code as a subclass of int, which reports each comparison that it takes part in.
"""

from __future__ import annotations

import operator
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
# These only pass a call of a tensor's method on to the mode.
_FORWARDING_FILES = {_TORCH_FOLDER + name for name in ("_tensor.py", "overrides.py")}

_READS_SIZE = {"size", "shape", "numel", "nelement", "__len__"}
_READS_DATA = {
    *("__int__", "__float__", "__index__", "__array__", "__contains__"),
    *("item", "tolist", "numpy", "equal", "allclose", "is_nonzero"),
}
_SIZED_BY_DATA = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}

# Work is counted in elements written. These are the rates for a call and for a multiply-add.
_WORK_OF_CALL = 1000
_WORK_OF_MULTIPLY_ADD = 1 / 64

_active: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


class Site(NamedTuple):
    """One execution of a comparison within a call."""

    code: CodeType
    offset: int
    repeat: int


class Comparison(NamedTuple):
    where: str
    difference: float  # Of its operands.
    outcome: bool


def _where(frame: FrameType) -> str:
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_TORCH_FOLDER)


class _Size(int):
    """A tensor's size."""


class _Derived(int):
    """An integer that was computed from a size."""


class _DerivedFloat(float):
    """A float that was computed from a size."""


def _plain(number: Any) -> Any:
    if isinstance(number, (_Size, _Derived)):
        return int.__int__(number)
    return float.__float__(number) if isinstance(number, _DerivedFloat) else number


def _arithmetic(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if not all(isinstance(operand, (int, float)) for operand in operands):
            return NotImplemented
        plain = [_plain(operand) for operand in operands][:: -1 if is_reflected else 1]
        result = function(*plain)
        watcher = _active.get()
        if watcher is None:
            return result
        is_shift = function in (operator.add, operator.sub) and not is_reflected
        if is_shift and type(operands[1]) is int and operands[1] == 0:
            return operands[0]  # A size less nothing is still that size.
        if function in (operator.floordiv, operator.truediv, operator.mod):
            watcher.thresholds.add(plain[1])
        if isinstance(result, float):
            return _DerivedFloat(result)
        return _Derived(result) if isinstance(result, int) else result

    return method


def _comparison(function: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    def method(self: Any, other: Any = 0) -> Any:
        if not isinstance(other, (int, float)):
            return NotImplemented
        outcome = function(_plain(self), _plain(other))
        watcher, caller = _active.get(), sys._getframe(1)
        if watcher is None or not _is_users(caller):
            return outcome
        return watcher.record(caller, self, other, outcome)

    return method


def _conversion(kind: type) -> Callable[[Any], Any]:
    def method(self: Any) -> Any:
        if watcher := _active.get():
            watcher.converts_sizes = True
        return kind(_plain(self))

    return method


def _add_operators(kind: type, base: type) -> None:
    methods: dict[str, Any] = {
        "neg": _arithmetic(operator.neg),
        "abs": _arithmetic(operator.abs),
        "bool": _comparison(operator.ne),
        "int": _conversion(int),
        "float": _conversion(float),
        "hash": base.__hash__,
        "reduce_ex": lambda self, protocol: (base, (_plain(self),)),
    }
    for name in ("add", "sub", "mul", "floordiv", "truediv", "mod"):
        methods[name] = _arithmetic(getattr(operator, name))
        methods["r" + name] = _arithmetic(getattr(operator, name), is_reflected=True)
    for name in ("lt", "le", "eq", "ne", "gt", "ge"):
        methods[name] = _comparison(getattr(operator, name))
    for name, method in methods.items():
        setattr(kind, f"__{name}__", method)


_add_operators(_Size, int)
_add_operators(_Derived, int)
_add_operators(_DerivedFloat, float)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class Watcher(TorchFunctionMode):
    """Watches one call, as a context manager. It inverts the test at `flipped`.

    Attributes:
        comparisons: Those of sizes.
        thresholds: Numbers that a size is compared with or divided by.
        reads_sizes: Whether code outside PyTorch asks for any size.
        converts_sizes: Whether it takes one as a plain number, by len(), int() or float().
        truth_tests: The lines that ask whether a tensor is true.
        data_read: The first line at which its elements reach Python in another way.
        work: A measure of the call's cost that does not depend on the machine.
        work_at_flip: The work that was done before the inverted comparison.
    """

    def __init__(self, flipped: Site | None = None) -> None:
        super().__init__()
        self.comparisons: dict[Site, Comparison] = {}
        self.thresholds: set[float] = set()
        self.reads_sizes = False
        self.converts_sizes = False
        self.truth_tests: dict[Site, str] = {}
        self.data_read: str | None = None
        self.work = 0.0
        self.work_at_flip: float | None = None
        self._flipped = flipped
        self._repeats: Counter[tuple[CodeType, int]] = Counter()
        self._has_sizes_from_data = False

    def __enter__(self) -> Watcher:
        self._token = _active.set(self)
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        _active.reset(self._token)

    def record(self, caller: FrameType, left: Any, right: Any, outcome: bool) -> bool:
        if self._has_sizes_from_data:
            self.data_read = self.data_read or _where(caller)
        if isinstance(left, _Size) and _plain(right) <= 0:
            return outcome  # It only asks whether a tensor is empty.
        site = self._next_site(caller)
        self.comparisons[site] = Comparison(_where(caller), _plain(left) - _plain(right), outcome)
        self.thresholds.add(_plain(right))
        return self._decide(site, outcome)

    def _next_site(self, caller: FrameType) -> Site:
        instruction = (caller.f_code, caller.f_lasti)
        self._repeats[instruction] += 1
        return Site(*instruction, self._repeats[instruction])

    def _decide(self, site: Site, outcome: bool) -> bool:
        if site != self._flipped:
            return outcome
        self.work_at_flip = self.work
        return not outcome

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name == "__get__":  # A property.
            name = getattr(function.__self__, "__name__", "")
        caller = sys._getframe(1)
        while caller.f_back and caller.f_code.co_filename in _FORWARDING_FILES:
            caller = caller.f_back
        if name in _READS_SIZE:
            return self._read_size(name, result, caller) if _is_users(caller) else result
        if name == "__bool__" and _is_users(caller):
            site = self._next_site(caller)
            self.truth_tests[site] = _where(caller)
            return self._decide(site, result)
        if name in _READS_DATA and _is_users(caller):
            self.data_read = self.data_read or _where(caller)
        self._count(name, tensors_in((args, kwargs)), tensors_in(result), len(args))
        return result

    def _read_size(self, name: str, size: Any, caller: FrameType) -> Any:
        self.reads_sizes = True
        if name == "__len__":
            self.converts_sizes = True
            # len() gives a plain int, so its comparisons can only be guessed.
            self.thresholds.update(n for n in caller.f_code.co_consts if isinstance(n, int))
            if self._has_sizes_from_data:
                self.data_read = self.data_read or _where(caller)
        return torch.Size(map(_Size, size)) if isinstance(size, torch.Size) else _Size(size)

    def _count(
        self, name: str, operands: list[torch.Tensor], results: list[torch.Tensor], arity: int
    ) -> None:
        has_mask = any(operand.dtype == torch.bool for operand in operands[1:])
        self._has_sizes_from_data |= (
            name in _SIZED_BY_DATA
            or (name == "where" and arity == 1)
            or (name == "__getitem__" and has_mask)
        )
        weights = [w for w in operands if isinstance(w, torch.nn.Parameter) and w.dim() > 1]
        depth = sum(weight.shape[1:].numel() for weight in weights)
        for result in results:
            self.work += _WORK_OF_CALL + result.numel() * (1 + depth * _WORK_OF_MULTIPLY_ADD)
