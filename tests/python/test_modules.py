"""rnnvm.compile(module) gives the module's numbers or raises, and changes nothing."""

import random
import threading

import numpy as np
import pytest
import rnnvm
import torch
from torch import Tensor, nn

# At T=7, no length is a multiple of another or next to it.
OTHER_SHAPES = [(1, 1, 3), (1, 5, 3), (5, 13, 3), (3, 120, 3), (2, 20_011, 3)]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class After(nn.Module):
    """A function of an LSTM's input and output. It cannot be scripted."""

    def __init__(self, function):
        super().__init__()
        self.rnn = nn.LSTM(3, 4, batch_first=True)
        self.function = lambda *values: function(*values)

    def forward(self, x):
        return self.function(x, self.rnn(x)[0])


def compile_free(module, **options):
    return rnnvm.compile(module.eval(), torch.randn(2, 7, 3), inputs="B,T,3", **options)


def assert_agrees(program, module, shapes=OTHER_SHAPES):
    for shape in shapes:
        x = torch.randn(shape)
        with torch.no_grad():
            torch.testing.assert_close(program.context()(x), module(x), rtol=1e-4, atol=1e-5)


def assert_agrees_call_by_call(program, module, calls=12):
    context = program.context()
    for _ in range(calls):
        x = torch.randn(2, 7, 3)
        with torch.no_grad():
            torch.testing.assert_close(context(x), module(x), rtol=1e-4, atol=1e-5)


def asserting(x, y):
    assert x.size(-1) == 3 and x.size(0) == y.size(0)
    if x.size(1) > 1_000_000:
        raise ValueError("too long")
    return y if x.size(1) > 0 else x


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: y.sum(1) / x.size(1),
        lambda x, y: y[:, x.size(1) - 2 :],
        lambda x, y: torch.cat([y, y], 1)[:, : x.size(1)],
        lambda x, y: y.reshape(-1, 4).view(x.size(0), -1),
        lambda x, y: y[:, x.shape[1] // 2] * x.shape[0],
        lambda x, y: 1e-9 * y.sum(1) / x.size(1),
        lambda x, y: y[:, : x.size(1) // 1000 + 1],
        asserting,
    ],
)
def test_arithmetic_on_sizes_is_right_at_other_sizes(function):
    module = After(function)
    program = compile_free(module)
    assert_agrees(program, module)
    x = torch.randn(4, 9, 3)
    assert (program.context()(x) / module(x)).median().item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: y * 2 if x.size(1) > 10 else y,
        lambda x, y: y * 2 if x.shape[1] == 13 else y,
        lambda x, y: y * 2 if x.size(1) > 1_000_000 else y,
        lambda x, y: y * 2 if x.size(1) / 16000 > 30 else y,
        lambda x, y: y if x.size(1) % 512 else y * 2,
        lambda x, y: y * 2 if len(x) == 40 else y,
        lambda x, y: y * 2 if int(x.size(1)) > 500 else y,
        lambda x, y: y * 2 if x.size(0) == 1 else y,
        lambda x, y: y * min(x.size(1), 100_000),
        lambda x, y: y / len(x),
        lambda x, y: y * 2 if x.max() > 100 else y,
        lambda x, y: y * 2 if x[x > 100].numel() > 0 else y,
    ],
)
def test_a_decision_that_no_route_keeps_is_refused(function):
    with pytest.raises(rnnvm.Error, match=r"(?s)export: .+trace: .+script: "):
        compile_free(After(function))


class Branching(nn.Module):
    def __init__(self, limit):
        super().__init__()
        self.rnn, self.limit = nn.GRU(3, 4, batch_first=True), limit

    def forward(self, x: Tensor, gain: float = 1.0):
        y = self.rnn(x)[0] * gain
        return y * 2 if x.size(1) > self.limit else y


@pytest.mark.parametrize("limit", [10, 100, 20_000])
def test_a_branch_on_the_length_is_scripted(limit):
    module = Branching(limit)
    assert_agrees(compile_free(module), module)
    for via in ("export", "trace"):
        with pytest.raises(rnnvm.Error, match=via):
            compile_free(module, via=via)
    fixed = rnnvm.compile(module, torch.randn(2, 7, 3), inputs="B,7,3", via="trace")
    assert_agrees(fixed, module, [(5, 7, 3)])


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.h = nn.GRU(3, 4, batch_first=True), torch.zeros(1, 2, 4)

    def forward(self, x):
        y, self.h = self.rnn(x, self.h)
        return y


class WarmingUp(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x if self.calls > 5 else x * 0


class Delaying(nn.Module):
    def __init__(self):
        super().__init__()
        self.past = [torch.zeros(2, 7, 3) for _ in range(4)]

    def forward(self, x):
        self.past.append(x)
        return x + self.past.pop(0)


class Accumulating(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3), persistent=False)

    def forward(self, x):
        self.total += x.sum((0, 1))
        return x + self.total


@pytest.mark.parametrize("kind", [Remembering, WarmingUp])
def test_state_in_a_plain_attribute_is_kept(kind):
    module = kind().eval()
    module(torch.randn(2, 7, 3))  # Leaves a tensor with a gradient, which deepcopy refuses.
    assert_agrees_call_by_call(rnnvm.compile(module, torch.randn(2, 7, 3)), module)


@pytest.mark.parametrize("kind", [Remembering, WarmingUp, Delaying])
@pytest.mark.parametrize("via", ["export", "trace"])
def test_a_route_that_drops_state_is_refused(kind, via):
    with pytest.raises(rnnvm.Error, match="'(h|calls|past)'.* buffer"):
        rnnvm.compile(kind().eval(), torch.zeros(2, 7, 3), via=via)


@pytest.mark.parametrize("via", ["export", "trace", "script"])
def test_every_route_starts_from_the_buffers_as_they_are(via):
    module = Accumulating().eval()
    assert_agrees_call_by_call(compile_free(module, via=via), module)


def test_the_module_the_example_and_the_generators_stay_unchanged():
    class Busy(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.lock, self.calls, self.log = Accumulating(), threading.Lock(), 0, []
            self.step = lambda x: self.inner(x)

        def forward(self, x):
            self.calls += 1
            self.log.append((random.random(), np.random.rand()))
            self.last = self.step(x.mul_(2))
            return self.last

    class Noisy(Busy):
        def forward(self, x):
            return super().forward(x) + torch.rand(3)

    x = torch.ones(2, 7, 3)
    modules = Busy().eval(), Noisy().eval()
    before = torch.get_rng_state(), random.getstate(), np.random.get_state()[1:3]
    program = rnnvm.compile(modules[0], x, inputs="B,T,3")
    with pytest.raises(rnnvm.Error):
        rnnvm.compile(modules[1], x)
    assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]
    np.testing.assert_equal(np.random.get_state()[1:3], before[2])
    assert x.eq(1).all()
    for module in modules:
        assert (module.calls, module.log, module.inner.total.tolist()) == (0, [], [1, 1, 1])
    torch.testing.assert_close(program.context()(x.clone()), modules[0](x))


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(3, 4)

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor], gain: float, rate: Tensor):
        y, state = self.rnn(x, state)
        return {"y": y * gain * rate}, state


@pytest.mark.parametrize("via", ["export", "trace", "script"])
def test_every_route_gives_one_signature_and_takes_the_options(via):
    module, zeros = Nested().eval(), torch.zeros(1, 2, 4)
    example = (torch.randn(7, 2, 3), (zeros, zeros), 0.5, torch.tensor(1))
    options = {"inputs": ["state_1=1,B,4", "T,B,3", "1,B,4"], "bind": {"rate": 4}, "via": via}
    plain = rnnvm.compile(module, example, **options)
    assert [entry.name for entry in plain.inputs] == ["x", "state_0", "state_1"]
    program = rnnvm.compile(module, example, state={1: 1, 2: 2}, weights="f16", **options)
    x, context = torch.randn(10, 3, 3), program.context()
    got = torch.cat([context(piece) for piece in x.split(4)])
    torch.testing.assert_close(got, 2 * module.rnn(x)[0], rtol=0, atol=5e-3)


def test_tokens_and_lengths_stay_valid_at_other_sizes():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.rnn = nn.Embedding(9, 3), nn.GRU(3, 4, batch_first=True)

        def forward(self, tokens, lengths):
            packed = nn.utils.rnn.pack_padded_sequence(self.embed(tokens), lengths, True)
            y, _ = nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], True)
            return y.sum(1) / tokens.size(1)

    module = Tagger().eval()
    example = (torch.randint(9, (3, 6)), torch.tensor([6, 4, 1]))
    program = rnnvm.compile(module, example, inputs=["B,T", "B"])
    other = (torch.randint(9, (4, 11)), torch.tensor([11, 9, 9, 2]))
    torch.testing.assert_close(program.context()(*other), module(*other))


def test_rounding_that_the_module_amplifies_is_no_disagreement():
    def positions(x, y):
        rates = torch.exp(torch.arange(4.0) * -0.3)
        return y + torch.sin(torch.arange(x.size(1))[:, None] * rates)

    module = After(positions)
    assert_agrees(compile_free(module), module, OTHER_SHAPES[:3])
    half = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)).half().eval()
    x = torch.randn(5, 3).half()
    got = rnnvm.compile(half, x, inputs="B,3").context()(x)
    torch.testing.assert_close(got, half(x), rtol=0, atol=2e-3)


def test_scripted_and_traced_modules_are_compared_too():
    module, x = Branching(10).eval(), torch.randn(2, 13, 3)
    scripted = rnnvm.compile(torch.jit.script(module), (x, 1.0), inputs="B,T,3")
    torch.testing.assert_close(scripted.context()(x, 3.0), module(x, 3.0))
    layer = nn.GRU(3, 4)
    assert_agrees(compile_free(torch.jit.script(layer)), layer, OTHER_SHAPES[:3])
    mean = After(lambda x, y: y.sum(1) / x.size(1)).eval()
    assert_agrees(compile_free(torch.jit.trace(mean, x)), mean)


def test_a_branch_on_data_is_scripted_without_noise(capfd):
    class Limiter(nn.Module):
        def forward(self, x):
            return x / 100 if x.max() > 100 else x

    context = compile_free(Limiter()).context()
    assert context(torch.full((1, 1, 3), 200.0)).tolist() == [[[2, 2, 2]]]
    assert capfd.readouterr().err == ""


def test_verify_false_takes_the_export_but_no_trace_of_a_branch_on_data():
    program = rnnvm.compile(WarmingUp().eval(), torch.ones(3), verify=False)
    assert not program.states
    with pytest.raises(rnnvm.Error, match="elements in Python"):
        compile_free(After(lambda x, y: y * 2 if x.max() > 100 else y), verify=False)


def test_errors_name_the_cause():
    module, x = nn.Linear(3, 2), torch.zeros(4, 3)
    for arguments, cause in [
        ({"example": x, "via": "onnx"}, "one of: export trace script"),
        ({"example": x.t()}, "fails on the example"),
        ({"example": (x, x)}, "2 arguments"),
        ({"example": x, "inputs": "B,T,3"}, "one size for each axis"),
        ({"example": x, "inputs": "y=B,3"}, "'y' is no input"),
    ]:
        with pytest.raises(rnnvm.Error, match=cause):
            rnnvm.compile(module, **arguments)
    with pytest.raises(rnnvm.Error, match=r"module\.eval\(\)"):
        rnnvm.compile(nn.Dropout(), torch.ones(100))


@pytest.mark.parametrize(
    "function, via",
    [(lambda x, y: y / 7, "export"), (lambda x, y: y[:, :7].reshape(x.size(0), -1), "trace")],
)
def test_a_number_that_equals_the_length_by_coincidence_compiles(function, via):
    module = After(function)
    assert_agrees(compile_free(module, via=via), module)


@pytest.mark.parametrize(
    "rare, via",
    [
        (lambda x, y: y[:, 0] / x.size(1), "export"),
        (lambda x, y: y[:, : int(x.size(1))].sum(1), "trace"),
        (lambda x, y: y[:, : len(x[0])].sum(1), "trace"),
    ],
)
def test_a_frozen_size_that_no_sample_shows_is_refused_unless_trusted(rare, via):
    module = After(lambda x, y: torch.where(x.sum() > 1e6, rare(x, y), y[:, 0]))
    with pytest.raises(rnnvm.Error, match="the number 7"):
        compile_free(module, via=via)
    assert_agrees(compile_free(module, via=via, trust_input=True), module, OTHER_SHAPES[:3])


class Capitals(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Accumulating()

    def forward(self, X, H, Gain):
        return self.inner(X) * Gain + H, H + 1


@pytest.mark.parametrize("via", ["export", "trace", "script"])
@pytest.mark.parametrize("spell", [str, str.lower])
def test_every_route_takes_names_in_either_case_and_names_state_alike(via, spell):
    example = (torch.zeros(2, 7, 3), torch.zeros(3), torch.tensor(1.0))
    options = {"bind": {spell("Gain"): 2}, "state": {1: spell("H")}, "via": via}
    program = rnnvm.compile(Capitals().eval(), example, **options)
    assert [entry.name for entry in program.inputs] == ["X" if via == "script" else "x"]
    assert "inner.total" in [entry.name for entry in program.states]
    context = program.context()
    assert [context(example[0]).unique().item() for _ in range(2)] == [2, 3]


def zero_the_start(x, y):
    y = y.clone()
    y[:, :100] = 0
    return y


@pytest.mark.parametrize(
    "function", [lambda x, y: y[:, :100], lambda x, y: x[:, 0:20_000, :2], zero_the_start]
)
def test_an_export_keeps_a_crop_that_is_longer_than_the_example(function):
    module = After(function)
    assert_agrees(compile_free(module, via="export"), module)


def test_a_long_example_is_exported_short_and_compared_at_its_own_length():
    exported_at = []

    class Recording(nn.GRU):
        def forward(self, x):
            if torch.compiler.is_exporting():
                exported_at.append(int(x.size(1)))
            return super().forward(x)[0]

    module, x = Recording(3, 4, batch_first=True).eval(), torch.randn(2, 1000, 3)
    assert_agrees(rnnvm.compile(module, x, inputs="B,T,3"), module)
    assert exported_at == [24]
    with pytest.raises(rnnvm.Error, match="at B=2, T=24, output0 is"):
        rnnvm.compile(After(lambda x, y: y * (len(x[0]) > 900)), x, inputs="B,T,3", via="trace")
