"""Compiles a PyTorch module by the first route whose program agrees with it."""

from __future__ import annotations

import io
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rnnvm import _core
from rnnvm._errors import Error
from rnnvm._options import Compiled, Options
from rnnvm._torch.copying import copy_module, keep_random_state
from rnnvm._torch.example import Arguments, Example
from rnnvm._torch.reference import Reference
from rnnvm._torch.routes import ROUTES, as_saved
from rnnvm._torch.structure import with_structure
from rnnvm._torch.trial import Trial, describe

_MOST_SAVED_BYTES = 1 << 31  # The compiler's limit on a file.


def save_exported(exported: Any) -> bytes:
    archive = io.BytesIO()
    torch.export.save(exported, archive)
    return archive.getvalue()


def _require_room(module: torch.nn.Module, verify: bool) -> None:
    """Refuses a module that is too large before any route has copied and saved it."""
    tensors = (*module.parameters(), *module.buffers())
    dense = {x.data_ptr(): x for x in tensors if x.layout == torch.strided and x.is_contiguous()}
    if (size := sum(x.nbytes for x in dense.values())) > _MOST_SAVED_BYTES:
        raise Error(
            f"the module's weights take {size / 2**30:.3g} GiB, and the limit is 2 GiB. "
            "Use a smaller model."
        )
    size = sum(4 * x.numel() for x in dense.values() if x.is_floating_point())
    if verify and size > _core.most_weight_bytes:
        raise Error(
            f"the module is compared with a program of f32 weights, which take {size / 1e9:.3g} "
            f"GB, and the limit is {_core.most_weight_bytes / 1e9:.3g} GB. "
            "Pass verify=False and weights='int8'."
        )


def compile_module(
    module: Any, example: Arguments | None, options: Options, via: str | None, verify: bool
) -> Compiled:
    if not isinstance(module, torch.nn.Module):
        raise Error(
            f"cannot compile a {type(module).__name__}. Pass a path, bytes, an nn.Module, "
            "an ExportedProgram, an onnx.ModelProto or a Keras model."
        )
    _require_room(module, verify)
    if via is not None and via not in ROUTES:
        raise Error(f"via is '{via}', but must be one of: {' '.join(ROUTES)}")
    with tempfile.TemporaryDirectory() as folder, keep_random_state(), warnings.catch_warnings():
        # PyTorch warns of what a route might lose, and the comparison settles that.
        warnings.simplefilter("ignore")
        path = Path(folder) / "module.pt2"
        if isinstance(module, torch.jit.ScriptModule):
            if via == "export":
                raise Error("a scripted or traced module cannot be exported. Leave out via=.")
            return _compile_torchscript(module, example, options, verify, path)
        if example is None:
            raise Error("a module needs an example of its arguments: rnnvm.compile(module, x).")
        routes = [via] if via else list(ROUTES)
        described = Example(module, example, options)
        if "export" in routes:
            described.require_exportable_sizes()
        reference = Reference(module, described, not options.keep_output) if verify else None
        options = with_structure(module, described, options)
        if reference and reference.short_sizes != described.sizes:
            # An export takes time for each step, even of a stock layer.
            with suppress(Error):
                short = described.at(reference.short_sizes)
                return _try_routes(module, short, options, routes, reference, path)
        return _try_routes(module, described, options, routes, reference, path)


def _compile_torchscript(
    module: torch.jit.ScriptModule,
    example: Arguments | None,
    options: Options,
    verify: bool,
    path: Path,
) -> Compiled:
    if example is None:
        module.save(str(path))
        return with_structure(module, None, options).compile(path)
    # The compiler reads it in eval mode, however it is saved.
    module = copy_module(module).eval()
    described = Example(module, example, options)
    options = as_saved(module, described, with_structure(module, described, options), path)
    if not verify:
        return options.compile(path)
    compiled, _ = _compile_verified(
        path, options, Reference(module, described, not options.keep_output), "script"
    )
    return compiled


def _compile_verified(
    path: Path, options: Options, reference: Reference, route: str
) -> tuple[Compiled, bool]:
    """Raises unless the program agrees. Also tells whether it takes every size that was tried."""
    # Not with stream=True, where trust would also overrule doubts that are not compared.
    if reference.rules_out_frozen_sizes(route) and not options.stream:
        options = replace(options, trust_input=True)
    plain = options.plain()
    compiled = plain.compile(path)
    is_complete = reference.check(compiled.program, route)
    return compiled if options == plain else options.compile(path), is_complete


def _try_routes(
    module: torch.nn.Module,
    example: Example,
    options: Options,
    routes: Sequence[str],
    reference: Reference | None,
    path: Path,
) -> Compiled:
    failures: dict[str, Exception] = {}
    incomplete = None
    for route in routes:
        try:
            if route == "trace" and reference is None and failures:
                # Nobody asked for a trace, and nothing would notice what it loses.
                Trial(module, example, [example.values]).require_no_read_of_data(set())
            with keep_random_state():
                saved = ROUTES[route](copy_module(module), example, options, path)
            if reference is None:
                return saved.compile(path)
            compiled, is_complete = _compile_verified(path, saved, reference, route)
        except Exception as failure:  # PyTorch raises errors of any type.
            failures[route] = failure
            continue
        if is_complete:
            return compiled
        incomplete = incomplete or compiled
    if incomplete:
        return incomplete
    first = failures[routes[0]]
    if len(routes) > 1 and isinstance(first, Error) and len({*map(str, failures.values())}) == 1:
        raise first  # The cause is in the keywords, not in a route.
    lines = [f"  {route}: {describe(failure)}" for route, failure in failures.items()]
    if any(part.training for part in module.modules()):
        lines.append("The module is in training mode. Call module.eval() first.")
    raise Error("\n".join(["no route gives a program that matches the module:", *lines])) from first
