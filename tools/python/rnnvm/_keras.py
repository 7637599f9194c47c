"""Compiles a Keras model through its .keras file, and compares the program with it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from rnnvm._core import Program
from rnnvm._errors import Error
from rnnvm._options import Compiled, Options
from rnnvm._structure import Parameter, Structure, Tree, fixed, tree_of

Arrays = Sequence[npt.NDArray[Any]]

_BATCH = 3
_LENGTHS = (12, 48, 192)  # Windows may need more than the first.


def is_model(model: object) -> bool:
    """Tells without importing Keras."""
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    return not packages.isdisjoint({"keras", "tf_keras"})


def compile_model(model: Any, example: Any, options: Options, verify: bool) -> Compiled:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.keras"
        try:
            model.save(str(path))
        except Exception as failure:  # Keras raises errors of any type.
            raise Error(f"Keras cannot save this {type(model).__name__}: {failure}") from failure
        options = replace(options, structure=_structure_of(model))
        compiled = options.compile(path)
        if verify:
            # These options change on purpose what a call takes or gives.
            plain = replace(options.plain(), inputs=[], bind={}, keep_output=[])
            _verify(model, (compiled if plain == options else plain.compile(path)).program, example)
    return compiled


def _in_order(tree: Tree) -> Tree:
    """Keras sorts the keys of a dict."""
    items = [*map(_in_order, tree.items)]
    if tree.kind != "dict":
        return tree._replace(items=items)
    by_key = dict(zip(tree.detail, items, strict=True))
    return Tree("dict", sorted(by_key), [by_key[key] for key in sorted(by_key)])


def _structure_of(model: Any) -> Structure:
    """Only a functional model tells how its inputs and outputs nest."""
    nests = getattr(model, "input", None), getattr(model, "output", None)
    if any(nest is None for nest in nests):
        return Structure()
    inputs, outputs = (_in_order(tree_of(nest, lambda _: Tree("tensor"))) for nest in nests)
    parameters = [Parameter("inputs", inputs), Parameter("training", fixed(False), True, True)]
    # A list of inputs may also be given as a dict, by their names.
    return Structure(parameters if inputs.kind in ("tensor", "dict") else None, outputs)


def _flatten(nest: Any) -> list[Any]:
    """The leaves, in Keras's order."""
    if isinstance(nest, Mapping):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, (list, tuple)):
        return [leaf for part in nest for leaf in _flatten(part)]
    return [] if nest is None else [nest]


def _to_numpy(tensor: Any) -> npt.NDArray[Any]:
    """Takes a tensor of any of Keras's back ends."""
    return np.array(tensor.detach().cpu() if hasattr(tensor, "detach") else tensor)


def _states(layer: Any) -> Iterator[Any]:
    if hasattr(layer, "forward_layer"):
        children = [layer.forward_layer, layer.backward_layer]
    else:
        children = getattr(layer, "layers", [])
    for child in children:
        yield from _states(child)
    if not children and getattr(layer, "stateful", False):
        yield from _flatten(layer.states)


@contextmanager
def _from_the_start(model: Any) -> Iterator[None]:
    """Zeroes the state of stateful layers, and puts it back afterwards."""
    saved = [(state, _to_numpy(state.numpy())) for state in _states(model)]
    try:
        for state, value in saved:
            state.assign(np.zeros_like(value))
        yield
    finally:
        for state, value in saved:
            state.assign(value)


def _random_inputs(program: Program, length: int) -> Arrays:
    """Numbers below 2 are valid tokens too, and frames of zeros try any mask."""
    random = np.random.default_rng(0)
    arrays = []
    for _, dtype, sizes in program.inputs:
        shape = [n if isinstance(n, int) else _BATCH if n == "B" else length for n in sizes]
        array = random.uniform(0, 2, shape)
        if array.ndim > 1:
            array[1:, ::3] = 0
        arrays.append(array.astype(dtype))
    return arrays


def _answers(model: Any, arrays: Arrays, calls: int) -> list[Arrays]:
    inputs: Any = arrays[0] if len(arrays) == 1 else list(arrays)
    if isinstance(ports := getattr(model, "input", None), Mapping):
        inputs = dict(zip(sorted(ports), arrays, strict=True))
    with _from_the_start(model):
        results = (model(inputs, training=False) for _ in range(calls))
        return [[_to_numpy(leaf) for leaf in _flatten(result)] for result in results]


def _verify(model: Any, program: Program, example: Any) -> None:
    if example is None:
        candidates: Iterator[Arrays] = (_random_inputs(program, n) for n in _LENGTHS)
    else:
        given = _flatten(example)
        if len(given) != len(program.inputs):
            raise Error(f"the example must hold {len(program.inputs)} arrays, one for each input.")
        ports = zip(given, program.inputs, strict=True)
        candidates = iter([[_to_numpy(array).astype(port.dtype) for array, port in ports]])
    for arrays in candidates:
        try:
            expected = _answers(model, arrays, calls=2 if program.states else 1)
        except Exception as failure:  # Keras raises errors of any type.
            last_failure = failure
            continue
        context = program.context()
        for outputs in expected:
            _compare(program, _flatten(context(*arrays)), outputs)
        return
    raise Error(
        "Keras rejects the inputs on which the program was to be compared with the model. Pass an "
        f"example that it takes, or verify=False. Keras says: {last_failure}"
    ) from last_failure


def _compare(program: Program, ours: Arrays, theirs: Arrays) -> None:
    for port, got, want in zip(program.outputs, ours, theirs, strict=True):
        # A GPU multiplies in TF32, and Keras computes float16 models as such.
        tolerance = 2e-2 if want.dtype == np.float16 else 1e-3
        scale = np.abs(want[np.isfinite(want)].astype(float)).max(initial=1e-3)
        if got.shape != want.shape or not np.allclose(got, want, 0, tolerance * scale, True):
            raise Error(
                f"output '{port.name}' of the program differs from the model's, so the model does "
                "something that its saved file does not record. Build it from Keras's own layers."
            )
