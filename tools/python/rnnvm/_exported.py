"""Reads from a .pt2 archive how its arguments and result nest. It needs no PyTorch."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

from rnnvm._structure import Parameter, Structure, Tree, fixed

_LARGEST_JSON = 128 << 20  # The compiler refuses more.


def _read_module(source: str | bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
        (member,) = (
            member
            for member in archive.infolist()
            if member.filename.endswith(".json") and member.file_size <= _LARGEST_JSON
            if "models/" in member.filename or "serialized_exported_program" in member.filename
        )
        return json.loads(archive.read(member))["graph_module"]


def _tree(spec: Any, leaves: Iterator[Tree], fields: Mapping[str, Any]) -> Tree:
    if spec["type"] is None:
        return next(leaves)
    items = [_tree(child, leaves, fields) for child in spec["children_spec"]]
    if spec["type"] == "collections.namedtuple":
        module, _, name = spec["context"].rpartition(".")
        return Tree("named", [module, name, fields[spec["context"]]["field_names"]], items)
    if spec["type"] in ("builtins.tuple", "builtins.list"):
        return Tree(spec["type"].removeprefix("builtins."), None, items)
    keys = json.loads(spec["context"])
    if keys and isinstance(keys[0], list):  # A dataclass lists the fields that are None apart.
        module, _, name = spec["type"].rpartition(".")
        nones = [fixed(None)] * len(keys[1])
        return Tree("record", [module, name, keys[0] + keys[1]], items + nones)
    return Tree("dict", keys, items)


def _input(spec: Any, bind: Mapping[str, Any]) -> Tree:
    ((kind, value),) = (spec.get("arg") or spec["value"]).items()
    if not isinstance(value, dict):
        return fixed(None if kind == "as_none" else value)
    name = value.get("name") or value["as_name"]
    return fixed(bind[name]) if name in bind else Tree("tensor")


def _output(spec: Any) -> Tree:
    (kind,) = spec["arg"]
    return fixed(None) if kind == "as_none" else Tree("tensor" if kind == "as_tensor" else "number")


def structure_of(source: str | bytes, bind: Mapping[str, Any]) -> Structure:
    """Empty for any other file. The compiler says what is wrong with a damaged one."""
    if isinstance(source, str) and not os.path.isfile(source):
        return Structure()  # A pipe can be read only once.
    try:
        module = _read_module(source)
        signature, specs = module["module_call_graph"][0]["signature"], module["signature"]
        fields = module.get("treespec_namedtuple_fields", {})
        given = (s.get("user_input") or s.get("constant_input") for s in specs["input_specs"])
        inputs = (_input(spec, bind) for spec in given if spec)
        outputs = (_output(s["user_output"]) for s in specs["output_specs"] if "user_output" in s)
        args, kwargs = _tree(json.loads(signature["in_spec"])[1], inputs, fields).items
        result = _tree(json.loads(signature["out_spec"])[1], outputs, fields)
        names = signature.get("forward_arg_names") or [f"arg{k}" for k in range(len(args.items))]
        named = zip(
            [*names[: len(args.items)], *kwargs.detail], [*args.items, *kwargs.items], strict=True
        )
        parameters = [
            Parameter(name, tree, k < len(args.items), tree.count_ports() == 0)
            for k, (name, tree) in enumerate(named)
        ]
    except Exception:  # Damaged archives and JSON raise errors of many types.
        return Structure()
    return Structure(parameters, result)
