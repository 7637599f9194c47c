"""The package's exception, and the compiler's messages in Python's terms."""

from __future__ import annotations

import enum
import re


class Status(enum.IntEnum):
    """The kinds of failure, as rnnvm_status names and numbers them."""

    INVALID_ARGUMENT = 1
    IO_ERROR = 2
    INVALID_PROGRAM = 3
    INVALID_INPUT = 4
    OUTPUT_TOO_SMALL = 5
    OUT_OF_MEMORY = 6
    UNAVAILABLE = 7
    LIMIT_EXCEEDED = 8


class Error(RuntimeError):
    """A bad model, program or input. The message has the cause and the remedy."""

    __module__ = "rnnvm"

    def __init__(self, message: str = "", status: int = Status.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = Status(status)


_SWITCHES = ("stream", "ragged", "trust-input")
_MAPPINGS = ("bind", "state", "metadata")
_OTHERS = ("input", "delay", "unroll", "weights", "keep-output", "method", "device", "gemm")
# A word after a flag is its value if it could not be English.
_VALUE = r"[^\s,=]+[,=]\S*\w|\d+|[A-Z]{2,}|f32|f16|int8|full|cpu|packed"
_FLAG = re.compile(
    rf"(?<![^\s(])--({'|'.join(_SWITCHES + _MAPPINGS + _OTHERS)})(?![\w-])"
    rf"((?: (?:{_VALUE})\b(?: --\1(?= ))?)*)"
)


def _keyword(flag: re.Match[str]) -> str:
    name = "inputs" if flag[1] == "input" else flag[1].replace("-", "_")
    if flag[1] in _SWITCHES:
        return f"{name}=True{flag[2]}"
    values = [word for word in flag[2].split() if not word.startswith("--")]
    if name in _MAPPINGS and values and all("=" in value for value in values):
        pairs = (value.split("=", 1) for value in values)
        items = (f"{key!r}: {value if name == 'bind' else repr(value)}" for key, value in pairs)
        return f"{name}={{{', '.join(items)}}}"
    spelled = ", ".join(value if value.isdecimal() else repr(value) for value in values)
    return f"{name}=[{spelled}]" if len(values) > 1 else f"{name}={spelled}"


def with_keywords(message: str) -> str:
    """Respells each flag of the command as the keyword that does the same."""
    return _FLAG.sub(_keyword, message.replace("--input flags", "shapes in --input"))
