"""The keywords of rnnvm.compile that the compiler takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rnnvm._core import Error, Program, compile_file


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
    weights: str
    delay: int = 0
    ragged: bool = False
    keep_output: Sequence[str | int] = ()
    method: str = "forward"
    written: Sequence[str | int] = ()  # The inputs that state= names alone.

    def plain(self) -> Options:
        """Without the options that change on purpose what a call takes or gives."""
        return replace(
            self, state={}, written=(), stream=False, delay=0, ragged=False, weights="f32"
        )

    def compile(self, path: str | os.PathLike[str]) -> Compiled:
        if any("=" in key for key in self.metadata):
            raise Error("a key of metadata cannot hold '='. Rename it.")
        program, warnings = compile_file(
            os.fspath(path),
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
            self.weights,
        )
        return Compiled(program, warnings)
