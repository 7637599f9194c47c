"""Calls a program as its model was called, and describes it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

from rnnvm._core import Context, Program, python_call, share
from rnnvm._cuda import is_on_gpu
from rnnvm._errors import Error, Status
from rnnvm._structure import Parameter, Structure, build_result, named_leaves, take_inputs

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def _by_parameters(
    parameters: Sequence[Parameter], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    def refusal(cause: str) -> Error:
        names = [parameter.name for parameter in parameters]
        return Error(f"{cause}. The program takes {names}.", Status.INVALID_INPUT)

    positional = [parameter.name for parameter in parameters if parameter.is_positional]
    if len(args) > len(positional):
        raise refusal(f"there are {len(args)} positional arguments, which is too many")
    given = dict(zip(positional, args, strict=False))
    for name, value in kwargs.items():
        if name in given or all(name != parameter.name for parameter in parameters):
            raise refusal(f"{name!r} is no parameter, or is given twice")
        given[name] = value
    inputs: list[Any] = []
    for name, tree, _, may_be_left_out in parameters:
        if name in given:
            take_inputs(tree, given[name], repr(name), inputs)
        elif not may_be_left_out:
            raise refusal(f"argument {name!r} is missing, and the program was compiled with it")
    return inputs


def _by_names(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """For a file that tells only its inputs. Keys name them, and the rest go in order."""

    def refusal(cause: str) -> Error:
        return Error(f"{cause}. The program's inputs are {list(names)}.", Status.INVALID_INPUT)

    named = {**kwargs}
    unnamed: list[Any] = []
    for value in args:
        if isinstance(value, Mapping):
            named |= {f"_{key}": item for key, item in value.items()}
        else:
            unnamed += (leaf for _, leaf in named_leaves("", value))
    given: dict[str, Any] = {}
    for key, value in (leaf for name in named for leaf in named_leaves(name, named[name])):
        # The key of a positional dict follows the name of its parameter, if it has one.
        found = [name for name in names if key in (name, f"_{name}")] or [
            name for name in names if name == key.lower() or (key[0] == "_" and name.endswith(key))
        ]
        if len(found) != 1 or found[0] in given:
            raise refusal(f"{key.removeprefix('_')!r} is no input, or is given twice")
        given[found[0]] = value
    rest = [name for name in names if name not in given]
    if len(rest) != len(unnamed):
        raise refusal(f"there are {len(given) + len(unnamed)} arrays, but must be {len(names)}")
    given.update(zip(rest, unnamed, strict=True))
    return [given[name] for name in names]


class Caller:
    """Keeps a context for each thread that calls at one time."""

    def __init__(self, program: Program) -> None:
        if program.states:
            raise Error(
                "the program keeps state between calls, so it needs a context: "
                "stream = program.context(), and then stream(...)."
            )
        # A context holds its program, so with the original the two would never be freed.
        self._program = share(program)
        self._names = [port.name for port in program.inputs]
        self._idle: defaultdict[str, list[Context]] = defaultdict(list)
        try:
            self._parameters, self._result = Structure.parse(python_call(program))
        except _DAMAGE as damage:
            raise _damaged() from damage

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._parameters is None:
            inputs = _by_names(self._names, args, kwargs)
        else:
            inputs = _by_parameters(self._parameters, args, kwargs)
        device = "cpu"
        if inputs and is_on_gpu(inputs[0]):
            device = f"cuda:{inputs[0].__dlpack_device__()[1]}"
        try:
            context = self._idle[device].pop()
        except IndexError:
            context = self._program.context(device=device)
        try:
            flat = context(*inputs)
        finally:
            self._idle[device].append(context)
        if self._result is None:
            return flat
        outputs = deque(flat if isinstance(flat, tuple) else [flat])
        try:
            result = build_result(self._result, outputs)
        except _DAMAGE as damage:
            raise _damaged() from damage
        if outputs:
            raise _damaged()
        return result


def _damaged() -> Error:
    return Error(
        "the program's record of its arguments and result does not fit it. Call "
        "program.context(), which takes and gives flat tuples.",
        Status.INVALID_PROGRAM,
    )


def call(program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if "_caller" not in vars(program):
        vars(program)["_caller"] = Caller(program)
    return vars(program)["_caller"](args, kwargs)


def describe(program: Program) -> str:
    inputs, outputs, states = (
        ", ".join(f"{name}: {dtype}[{', '.join(map(str, shape))}]" for name, dtype, shape in ports)
        for ports in (program.inputs, program.outputs, program.states)
    )
    text = f"({inputs}) -> ({outputs})"
    text += f", state ({states})" if states else ""
    text += f", hop {program.hop}, delay {program.delay}" if program.hop else ""
    plain = (c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return f"<rnnvm.Program {''.join(plain)}>"
