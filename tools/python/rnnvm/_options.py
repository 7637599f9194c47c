"""The keywords of rnnvm.compile that the compiler takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

from rnnvm._core import Program, compile_model
from rnnvm._errors import Error
from rnnvm._structure import Structure


def _is_size(item: Any) -> bool:
    return isinstance(item, (str, Integral))


def _spell(name: str, shape: Any) -> list[str]:
    if isinstance(shape, Mapping):
        parts: Any = shape.items()
    elif isinstance(shape, (tuple, list)) and not all(map(_is_size, shape)):
        parts = enumerate(shape)
    elif isinstance(shape, (str, tuple, list)):
        text = shape if isinstance(shape, str) else ",".join(map(str, shape))
        return [f"{name}={text}" if name else text]
    else:
        raise Error(
            f"inputs=: {shape!r} is no shape or size. Write shapes like 'B,T,40' or "
            "('B', 'T', 40), with a name for each free size."
        )
    # The items of an argument are named after it. Unnamed shapes stay so, and go in order.
    is_named = name or isinstance(shape, Mapping)
    prefix = f"{name}_" if name else ""
    return [flag for key, part in parts for flag in _spell(f"{prefix}{key}" * bool(is_named), part)]


def spell_inputs(inputs: Any) -> list[str]:
    """Each shape of `inputs=` as --input spells it."""
    if isinstance(inputs, (str, Mapping)) or any(isinstance(item, Integral) for item in inputs):
        return _spell("", inputs)
    return [flag for shape in inputs for flag in _spell("", shape)]


class Compiled(NamedTuple):
    program: Program
    warnings: list[str]


@dataclass(frozen=True)
class Options:
    inputs: Sequence[str]
    trust_input: bool
    bind: Mapping[str, float | None]
    state: Mapping[str | int, str | int]
    metadata: Mapping[str, str]
    stream: bool
    unroll: str
    weights: Sequence[str]
    delay: int = 0
    ragged: bool = False
    keep_output: Sequence[str | int] = ()
    method: str = "forward"
    written: Sequence[str | int] = ()  # The inputs that state= names alone.
    structure: Structure = Structure()

    def plain(self) -> Options:
        """Without the options that change on purpose what a call takes or gives."""
        kept = [*self.keep_output, *self.state] if self.keep_output else self.keep_output
        plain = replace(self, state={}, written=(), keep_output=kept, weights=["f32"])
        return replace(plain, stream=False, delay=0, ragged=False)

    def compile(self, source: str | os.PathLike[str] | bytes) -> Compiled:
        if any("=" in key for key in self.metadata):
            raise Error("a key of metadata cannot hold '='. Rename it.")
        # These two leave the program with other outputs or inputs than the model has.
        structure = self.structure._replace(result=None) if self.keep_output else self.structure
        structure = structure._replace(parameters=None) if self.ragged else structure
        program, warnings = compile_model(
            os.fspath(source),
            list(self.inputs),
            self.trust_input,
            [f"{name}={None if value is None else value + 0}" for name, value in self.bind.items()],
            [f"{out}={into}" for out, into in self.state.items()] + [*map(str, self.written)],
            [f"{key}={value}" for key, value in self.metadata.items()],
            [*map(str, self.keep_output)],
            self.method,
            self.stream,
            self.delay,
            self.ragged,
            self.unroll,
            list(self.weights),
            structure.to_json(),
        )
        return Compiled(program, warnings)
