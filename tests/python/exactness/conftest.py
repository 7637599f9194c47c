"""Compiles saved files, since compiling a module would hide faults behind its self-check."""

import pytest
import rnnvm
import torch


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = lambda x: function(x)

    def forward(self, x):
        return self.function(x)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def save(tmp_path):
    """Saves a function or a module by a route, and returns the path."""

    def save(model, route, example=None, **export_options):
        path = tmp_path / ("model.pt2" if route == "export" else "model.pt")
        module = model if isinstance(model, torch.nn.Module) else Function(model)
        arguments = example if isinstance(example, tuple) else (example,)
        if route == "script":
            torch.jit.script(model).save(str(path))
        elif route == "trace":
            torch.jit.trace(module, arguments, check_trace=False, strict=False).save(str(path))
        elif route in ("onnx", "dynamo"):
            path = path.with_suffix(".onnx")
            torch.onnx.export(module, arguments, path, dynamo=route == "dynamo", **export_options)
        else:
            torch.export.save(torch.export.export(module, arguments, **export_options), path)
        return path

    return save


@pytest.fixture
def compare():
    """Compares consecutive calls of a saved file with those of `model`."""

    def compare(model, path, inputs, examples, rtol=1e-4, atol=1e-5, **options):
        context = rnnvm.compile(path, inputs=inputs, **options).context()
        for x in examples:
            want = model(x.clone())
            torch.testing.assert_close(context(x), want, rtol=rtol, atol=atol, equal_nan=True)

    return compare
