"""What a module computes at many sizes, and whether a program computes the same."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch

from rnnvm._core import Context, Program
from rnnvm._errors import Error
from rnnvm._torch.example import Example, Sizes
from rnnvm._torch.outputs import flatten, type_difference, value_difference
from rnnvm._torch.rounding import rounding_error
from rnnvm._torch.state import find_state
from rnnvm._torch.trial import Trial, describe
from rnnvm._torch.watcher import Comparison, Site, Watcher

# A free size above this is shortened, except where it is the one that a trial varies.
_SHORT = 64
# Tried where Python code reads sizes, while a call stays within _MOST_WORK.
_LONG_SIZES = (17, 67, 259, 1027, 4099)
_LONGEST = 4 * _LONG_SIZES[-1]
_MOST_THRESHOLDS = 16
_MOST_WORK = 1 << 23
# An error of this many times the module's own rounding error is no disagreement.
_ROUNDING_MARGIN = 8


class Reference:
    """Calls the module twice in a row at the example's sizes, and at others that it takes.

    Attributes:
        short_sizes: The example's sizes with the long ones shortened, if the module takes that.
    """

    def __init__(self, module: torch.nn.Module, example: Example, keeps_all: bool) -> None:
        self._keeps_all = keeps_all
        self._module = module
        self._example = example
        self._random = torch.Generator().manual_seed(0)
        self._trials: list[tuple[Sizes, Trial]] = [(example.sizes, self._run_example())]
        # The remainder keeps a size divisible as it was by the usual strides.
        short = {name: n if n <= _SHORT else 16 + n % 16 for name, n in example.sizes.items()}
        if short != example.sizes and not self._add(short):
            short = example.sizes
        self.short_sizes = short
        work = self._trials[-1][1].watchers[0].work
        for name, size in example.sizes.items():
            for other in sorted({1, 2, 3, size + 1, 2 * size, 2 * size + 1} - {short[name]}):
                self._add({**short, name: other})
        if len(short) > 1:  # The module may need its sizes to grow together.
            self._add({name: 2 * size for name, size in short.items()})
        if any(watcher.reads_sizes for watcher in self._watchers()):
            self._add_long_sizes(work)

    def rules_out_frozen_sizes(self, route: str) -> bool:
        """Whether a number in the route's graph can equal a free size only by coincidence.

        An export may freeze any size that Python code reads, but a trace only one that becomes a
        plain number. What PyTorch's own code freezes shows in the comparison.
        """
        for watcher in self._watchers():
            if watcher.reads_sizes if route == "export" else watcher.converts_sizes:
                return False
        return all(
            any(sizes[name] != size for sizes, _ in self._trials)
            for name, size in self._example.sizes.items()
        )

    def _watchers(self) -> Iterable[Watcher]:
        return (watcher for _, trial in self._trials for watcher in trial.watchers)

    def _run_example(self) -> Trial:
        example = self._example
        similar = example.resized(example.sizes, self._random)
        # A module may refuse made-up data, or a second call.
        for later_calls in ([similar], [example.values], []):
            try:
                return Trial(self._module, example, [example.values, *later_calls])
            except Exception as failure:
                cause = failure
        raise Error(
            "the module fails on the example, with the shapes of inputs=. "
            f"Give it one that it takes. {describe(cause)}"
        ) from cause

    def _add(self, sizes: Sizes) -> Trial | None:
        for random in (self._random, None):
            calls = [self._example.resized(sizes, random) for _ in self._trials[0][1].calls]
            try:
                trial = Trial(self._module, self._example, calls)
            except Exception:  # Where the module fails, there is nothing to agree with.
                continue
            self._trials.append((sizes, trial))
            return trial
        return None

    def _add_long_sizes(self, work: float) -> None:
        """`work` is that of a call at the short sizes."""
        seen = {n for watcher in self._watchers() for n in watcher.thresholds if 3 < n < _LONGEST}
        thresholds = sorted(map(math.floor, seen))[-_MOST_THRESHOLDS:]
        candidates = {*_LONG_SIZES, *thresholds, *(n + 1 for n in thresholds)}
        for name, size in self.short_sizes.items():
            work_per_size = work / max(size, 1)
            for other in sorted(candidates - {sizes[name] for sizes, _ in self._trials}):
                # The first long size is always tried, since a call's fixed cost is not yet known.
                if other > max(size, _LONG_SIZES[0]) and work_per_size * other > _MOST_WORK:
                    break
                if trial := self._add({**self.short_sizes, name: other}):
                    work_per_size = trial.watchers[0].work / other

    def check(self, program: Program, route: str) -> bool:
        """Raises unless the program that `route` gave agrees with the module.

        Returns False if it refuses a call in which a free dimension is 1. Its ranks are static,
        so it cannot always follow a squeeze.
        """
        if route == "trace":
            assertions: set[Any] = set()
            for _, trial in self._trials:
                trial.require_no_read_of_data(assertions)
        is_complete = all([self._compare(program, sizes, trial) for sizes, trial in self._trials])
        if route != "script":
            self._require_state(program)
            if self._untried_branch:
                raise Error(
                    f"{self._untried_branch} compares a free dimension, and only the example's "
                    "side of that branch would be kept. Make the module scriptable, or give the "
                    "size as a number in inputs=."
                )
        return is_complete

    def _run(self, context: Context, inputs: Iterable[torch.Tensor]) -> Iterable[torch.Tensor]:
        converted = [
            value if entry.dtype is None else value.to("cpu", entry.dtype)
            for entry, value in zip(self._example.inputs, inputs, strict=True)
        ]
        outputs = context(*converted)
        return map(torch.as_tensor, outputs if isinstance(outputs, tuple) else [outputs])

    def _compare(self, program: Program, sizes: Sizes, trial: Trial) -> bool:
        is_example = sizes == self._example.sizes
        has_size_one = 1 in sizes.values()
        context = program.context()
        # An output keeps its number when others are left out.
        numbers = [int(port.name.removeprefix("output")) for port in program.outputs]
        for index, inputs in enumerate(trial.calls):
            place = ", ".join(f"{name}={size}" for name, size in sizes.items())
            place = "at the example" if is_example else f"at {place}"
            place += ", in the second call" if index > 0 else ""
            try:
                outputs = dict(zip(numbers, self._run(context, inputs), strict=True))
            except Error as refusal:
                if has_size_one and not is_example:
                    return False
                raise Error(f"{place}, the module runs but the program fails: {refusal}") from None
            if difference := self._difference(outputs, trial, index, has_size_one):
                raise Error(f"{place}, {difference}. {self._remedy(is_example, index)}")
        return True

    def _difference(
        self, outputs: dict[int, torch.Tensor], trial: Trial, index: int, may_be_squeezed: bool
    ) -> str | None:
        wanted = flatten(trial.results[index], outputs)
        if max(outputs, default=-1) >= len(wanted) or (
            self._keeps_all and len(outputs) < len(wanted)
        ):
            return f"there are {len(outputs)} outputs, but the module gives {len(wanted)}"
        rounding = None
        for k, got in outputs.items():
            want = wanted[k]
            difference = type_difference(got, want, may_be_squeezed)
            if not difference and value_difference(got, want):
                rounding = rounding or rounding_error(
                    self._module, self._example, trial, index, outputs
                )
                difference = value_difference(got, want, _ROUNDING_MARGIN * rounding[k])
            if difference:
                return f"output{k} {difference}"
        return None

    def _remedy(self, is_example: bool, index: int) -> str:
        if index > 0 and self._state:
            return f"Keep '{self._state[0]}' in a buffer that forward writes in place."
        if not is_example:
            return "Make the module scriptable, or give the size as a number in inputs=."
        return "If the difference is expected, as for a quantized module, pass verify=False."

    @cached_property
    def _state(self) -> list[str]:
        return find_state(self._module, self._example, self._trials[0][1].calls)

    def _require_state(self, program: Program) -> None:
        for name in self._state:
            if all(state.name != name for state in program.states):
                raise Error(
                    f"the module keeps state in '{name}', and the program would not. Keep it in "
                    "a buffer that forward writes in place, or make the module scriptable."
                )

    @cached_property
    def _untried_branch(self) -> str | None:
        """Where a free size is compared and no trial took the other side, unless that raises."""
        seen: dict[tuple[int, Site], list[tuple[Comparison, Trial]]] = defaultdict(list)
        for _, trial in self._trials:
            for index, watcher in enumerate(trial.watchers):
                for site, comparison in watcher.comparisons.items():
                    seen[index, site].append((comparison, trial))
        for (index, site), records in seen.items():
            varies = len({comparison.difference for comparison, _ in records}) > 1
            is_one_sided = len({comparison.outcome for comparison, _ in records}) == 1
            comparison, trial = records[0]
            if varies and is_one_sided and not trial.failure_if_flipped(site, index):
                return comparison.where
        return None
