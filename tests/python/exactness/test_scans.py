"""The ways to write a scan give PyTorch's numbers, whole and in pieces."""

import pytest
import rnnvm
import torch
from torch._higher_order_ops.associative_scan import associative_scan, associative_scan_op
from torch._higher_order_ops.scan import scan

FREE = {"dynamic_shapes": ({0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO},)}


def mixed(x):
    return x @ torch.arange(64.0).view(8, 8).sin() / 4


def scanned(x, reverse=False):
    def step(state, row):
        h = torch.tanh(mixed(state[0]) + row * state[1])
        return (h, state[1] * 0.9 + row.abs()), h.clone()

    start = (torch.zeros_like(x[:, 0]), torch.ones_like(x[:, 0]))
    return scan(step, start, x.transpose(0, 1), reverse=reverse)[1].transpose(0, 1)


def affine(left, right):
    return left[0] * right[0], right[0] * left[1] + right[1]


def pointwise(x):
    """The operator that associative_scan's pointwise mode exports, which needs a GPU."""
    rows = x.transpose(0, 1)
    both = associative_scan_op(
        lambda a, b, c, d: list(affine((a, b), (c, d))), [rows.sigmoid(), rows.cos()], ()
    )
    return both[1].transpose(0, 1)


class ComplexState(torch.nn.Module):
    def forward(self, x):
        pole = torch.polar(torch.full([8], 0.9), torch.arange(8.0))
        h = torch.complex(torch.zeros_like(x[:, 0]), torch.zeros_like(x[:, 0]))
        states = []
        for t in range(x.size(1)):
            h = pole * h + x[:, t]
            states.append(h)
        return torch.stack(states, 1).imag


class Buffers(torch.nn.Module):
    def forward(self, x):
        y, z = torch.empty_like(x), torch.zeros_like(x)
        h = torch.zeros_like(x[:, 0])
        for t in range(x.size(1)):
            z[:, t] = h
            h = torch.sin(h + x[:, t])
            y[:, t] = h
        return y - 2 * z


CAUSAL = {
    "scan": (scanned, "export"),
    "associative_scan": (pointwise, "export"),
    "cumsum": (lambda x: x.cumsum(1), "export"),
    "cumprod": (lambda x: x.cos().cumprod(1), "export"),
    "logcumsumexp": (lambda x: x.logcumsumexp(1), "export"),
    "complex_state": (ComplexState(), "script"),
    "buffers": (Buffers(), "script"),
}


@pytest.mark.parametrize("name", CAUSAL)
def test_a_scan_takes_any_length_and_streams(save, compare, name):
    model, route = CAUSAL[name]
    path = save(model, route, torch.randn(2, 5, 8), **FREE)
    x = torch.randn(3, 12, 8)
    compare(model, path, "B,T,8", [x])
    context = rnnvm.compile(path, inputs="B,T,8", stream=True).context()
    pieces = [context(piece) for piece in x.split([1, 4, 7], 1)]
    torch.testing.assert_close(torch.cat(pieces, 1), model(x), rtol=1e-4, atol=1e-5)


FIXED = {
    "reversed_scan": lambda x: scanned(x, reverse=True),
    "generic": lambda x: associative_scan(affine, (x.sigmoid(), x), 1, combine_mode="generic")[1],
    "vmap": lambda x: torch.vmap(lambda row: row.softmax(0) @ row.mT, in_dims=1)(x),
    "nested_vmap": lambda x: torch.vmap(torch.vmap(lambda row: row * row.sum()))(x),
    "tensor_split_evenly": lambda x: torch.cat(x.tensor_split(3, 1)[::-1], 1),
    "tensor_split_at": lambda x: torch.cat(x.tensor_split([5, 2, -1, 20], 1)[::-1], 1),
    "diff": lambda x: x.diff(2, 1, prepend=x[:, :1] * 2, append=x[:, 2:4]),
}


@pytest.mark.parametrize("name", FIXED)
def test_at_the_exported_length(save, compare, name):
    model = FIXED[name]
    compare(model, save(model, "export", torch.randn(2, 7, 8)), [], [torch.randn(2, 7, 8)])
