"""Small operators and Python constructs of ordinary models, by each route that can save them."""

# TorchScript knows only typing.Optional.
# ruff: noqa: UP045

from typing import Optional

import onnx
import onnxruntime
import pytest
import rnnvm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import rnn

TABLE = torch.arange(60.0).view(12, 5).sin()
GRID = torch.tensor([-1.0, -0.5, 0.0, 0.0, 0.25, 2.0])
DYNAMIC = {"dynamic_shapes": ({0: torch.export.Dim.AUTO},)}


def labels(x):
    return (x[:, 0] * 2.5).long().abs() % 12


def bags(x, mode, padding=-11):
    offsets = torch.tensor([0, 0, 1, 3])
    return F.embedding_bag(labels(x), TABLE, offsets, mode=mode, padding_idx=padding)


def written_diagonal(x):
    y = x.clone()
    y.t().diagonal(1).mul_(3)
    return y


# Each takes [T, 4].
OPERATORS = {
    "bag_sum": lambda x: bags(x, "sum"),
    "bag_mean": lambda x: bags(x, "mean"),
    "bag_max": lambda x: bags(x, "max"),
    "bucketize": lambda x: torch.bucketize(x.round(), GRID, right=True),
    "search_data": lambda x: torch.searchsorted(x[:, 0].sort()[0], x, side="right"),
    "search_rows": lambda x: torch.searchsorted(x.t().sort()[0], x.t().cos().contiguous()),
    "durations": lambda x: x.repeat_interleave(labels(x), 0),
    "positions": lambda x: torch.repeat_interleave(labels(x)),
    "runs": lambda x: torch.stack(labels(x).unique_consecutive(return_counts=True)),
    "run_of_each": lambda x: (x > 0).long().unique_consecutive(return_inverse=True)[1],
    "equal_rows": lambda x: (x[:, :2] > 0).float().unique_consecutive(dim=0),
    "diag": lambda x: torch.diag(x[:, 1], -2) @ torch.diag(x[:, 0], 2),
    "diag_embed": lambda x: torch.diag_embed(x, 1, 2, 0),
    "diagonal": lambda x: torch.cat([x.diagonal(-1), x.diag(2), x.diagonal(5)]),
    "written_diagonal": written_diagonal,
    "patches": lambda x: F.unfold(x[None, None], (2, 3), (2, 1), (1, 2), (1, 2)),
    "nanmean": lambda x: x.log().nanmean(1) + x.log().nansum(),
    "heaviside": lambda x: torch.heaviside(x.round(), x[0]),
    "pad_sequence": lambda x: rnn.pad_sequence([x[:2], x, x[1:]], True, 7.0, "left"),
    "log_prob": lambda x: torch.distributions.Normal(x, GRID[4], False).log_prob(x[0]),
    "grouped_attention": lambda x: F.scaled_dot_product_attention(
        x.t()[..., None], x.t()[:2, :, None], x.t()[2:, :, None], is_causal=True, enable_gqa=True
    ),
}


@pytest.mark.parametrize("route", ["export", "trace"])
@pytest.mark.parametrize("name", OPERATORS)
def test_operator_at_other_lengths(save, compare, name, route):
    options = DYNAMIC if route == "export" else {}
    path = save(OPERATORS[name], route, torch.randn(9, 4), **options)
    compare(OPERATORS[name], path, "T,4", [torch.randn(n, 4) for n in (9, 6, 33)])


def test_the_mean_of_an_empty_bag_by_onnx(save, compare):
    def model(x):
        return bags(x, "mean", None)

    path = save(model, "onnx", torch.randn(9, 2), input_names=["x"], dynamic_axes={"x": [0]})
    compare(model, path, (), [torch.randn(30, 2)])


class Encoder(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options)
        self.attention = nn.MultiheadAttention(8, 4, batch_first=True)

    def forward(self, x):
        padding = (x[:, :, 0] > 0.5).cumsum(1) > 1
        y = self.layer(x, src_key_padding_mask=padding)
        later = torch.ones_like(x[0] @ x[0].t()).triu(1) > 0
        z, weights = self.attention(y, y, y, attn_mask=later, key_padding_mask=padding)
        return torch.cat([z, weights], 2)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_fused_attention_of_a_trace(save, compare, options):
    model = Encoder(**options).eval()
    with torch.no_grad():
        path = save(model, "trace", torch.randn(2, 5, 8))
        compare(model, path, "B,T,8", [torch.randn(2, 5, 8), torch.randn(3, 7, 8)])


class Resetting(nn.Module):
    """Its state is None at first, and again after each loud frame."""

    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(4, 3)

    def forward(self, x: Tensor) -> Tensor:
        state: Optional[tuple[Tensor, Tensor]] = None
        total = torch.zeros(1, 3)
        for t in range(x.size(0)):
            if bool(x[t, 0] > 0.8):
                state = None
            elif bool(x[t, 1] > -0.5):
                state = self.cell(x[t : t + 1], state)
            if state is not None:
                total = total + state[0]
        return total


class Forked(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(4, 2) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        pending: list[torch.jit.Future[Tensor]] = []
        for head in self.heads:
            pending.append(torch.jit.fork(head, x))
        with torch.autograd.profiler.record_function("waiting"):
            y = torch.stack([torch.jit.wait(each) for each in pending])
        with torch.autocast("cpu", enabled=False):
            return y.tanh()


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        dense = torch.randn(4, 4).relu()
        self.register_buffer("coordinates", dense.to_sparse())
        self.register_buffer("rows", dense.t().to_sparse_csr())

    def forward(self, x: Tensor) -> Tensor:
        return torch.sparse.mm(self.coordinates, self.rows @ x.t())


@pytest.mark.parametrize("kind", [Resetting, Forked, Sparse])
def test_scripted_construct(save, compare, kind):
    model = kind().eval()
    compare(model, save(model, "script"), "T,4", [torch.randn(n, 4) for n in (1, 7, 40, 0)])


@pytest.mark.parametrize("route", ["export", "trace"])
def test_labels_and_forks_by_other_routes(save, compare, route):
    model = Forked().eval()
    compare(model, save(model, route, torch.randn(5, 4)), (), [torch.randn(5, 4)])


class Remade(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(0))

    def forward(self, x: Tensor) -> Tensor:
        if self.level.shape != x.shape:
            self.level = torch.ones_like(x)
        self.level = self.level * 0.5 + x
        return self.level


def test_state_that_is_made_again_for_each_new_shape(save, compare):
    shapes = [(2, 3), (2, 3), (3, 2), (3, 2), (1, 6), (4, 6), (4, 6)]
    compare(Remade(), save(Remade(), "script"), "B,N", [torch.randn(each) for each in shapes])


class Observer(nn.Module):
    def forward(self, seen: dict[str, Tensor], seen_before: Tensor) -> Tensor:
        y = seen["speed"] - 2 * seen["angle"] + seen_before
        return y * seen["gain"] if "gain" in seen else y


@pytest.mark.parametrize("keys", [["angle", "speed"], ["gain", "speed", "angle"]])
@pytest.mark.parametrize("route", ["script", "trace"])
def test_dict_input(save, route, keys):
    seen, before = {key: torch.randn(3) for key in keys}, torch.randn(3)
    named = {f"seen_{key}": value for key, value in seen.items()} | {"seen_before": before}
    path = save(Observer(), route, (seen, before))
    program = rnnvm.compile(path, inputs=[f"{name}=N" for name in named])
    got = program.context()(*(named[port.name] for port in program.inputs))
    torch.testing.assert_close(got, Observer()(seen, before))


def onnx_model(path, text, **constants):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 18]> g ' + text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.numpy(), name))
    onnx.save(model, path)
    return path


def test_a_default_holds_until_a_flag_names_it_and_then_starts_the_state(tmp_path):
    text = "(float[B, 3] x, float[B, 3] h) => (float[B, 3] y, float[B, 3] next) "
    start, x = torch.tensor([[1.0, 2, 3]]), torch.randn(2, 3)
    path = onnx_model(tmp_path / "m.onnx", text + "{ next = Add(x, h) y = Neg(next) }", h=start)
    torch.testing.assert_close(rnnvm.compile(path).context()(x)[1], x + start)
    torch.testing.assert_close(rnnvm.compile(path, inputs="h=B,3").context()(x, x)[1], 2 * x)
    context = rnnvm.compile(path, state={"next": "h"}).context()
    for calls in (1, 2):
        torch.testing.assert_close(context(x), -(start + calls * x))
    context.reset_state()
    torch.testing.assert_close(context(x), -(start + x))


def test_an_optional_input_can_be_left_out(tmp_path):
    text = """(float[3] x, optional(float[3]) h) => (float[3] y) {
        given = OptionalHasElement(h)
        y = If(given) <then_branch = a () => (z) { v = OptionalGetElement(h) z = Add(x, v) },
                       else_branch = b () => (w) { w = Neg(x) }> }"""
    path, x = onnx_model(tmp_path / "m.onnx", text), torch.randn(3)
    torch.testing.assert_close(rnnvm.compile(path).context()(x, x), 2 * x)
    torch.testing.assert_close(rnnvm.compile(path, bind={"h": None}).context()(x), -x)


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.activation = activation
        self.conv, self.gru = nn.Conv1d(5, 5, 3, padding=1), nn.GRU(8, 8, batch_first=True)
        self.dense, self.norm, self.out = nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3)

    def forward(self, x):
        y = self.gru(self.activation(self.conv(x)))[0]
        y = self.norm(y + self.dense(self.activation(self.dense(y))))
        y = (y @ y.transpose(1, 2) * 0.3).softmax(-1).transpose(1, 2) @ y
        return self.activation(self.out(y[:, -1]) * 1.0)


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.ReLU(), nn.LeakyReLU(0.3), nn.Hardsigmoid(), nn.Hardtanh(-0.2, 0.4), nn.Tanh()),
        *(nn.ELU(0.6), nn.SELU(), nn.Softplus(), nn.SiLU(), nn.GELU(), nn.GELU("tanh")),
    ],
    ids=str,
)
def test_a_file_that_onnx_runtime_optimised(save, compare, tmp_path, activation):
    model, x = Block(activation).eval(), torch.randn(2, 5, 8)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(save(model, "onnx", x, opset_version=17), options)
    with torch.no_grad():
        compare(model, options.optimized_model_filepath, (), [x])
