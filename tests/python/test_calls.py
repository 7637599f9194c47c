"""A program is called as its model was."""

import collections
import dataclasses
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import rnnvm
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

DEMO = Path(__file__).resolve().parents[2] / "examples" / "demo"
ROUTES = ["export", "trace", "script"]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(4, 6, batch_first=True)

    def forward(self, x, state: tuple[torch.Tensor, torch.Tensor], gain: float = 2.0):
        y, state = self.rnn(x, state)
        return y * gain, state


def step_arguments(batch=2, steps=5):
    return torch.randn(batch, steps, 4), (torch.randn(1, batch, 6), torch.randn(1, batch, 6))


STEP_SHAPES = {"x": ("B", "T", 4), "state": ((1, "B", 6), (1, "B", 6))}


@pytest.mark.parametrize("via", ROUTES)
def test_takes_and_returns_the_modules_structure(via):
    module = Step().eval()
    program = rnnvm.compile(module, step_arguments(), inputs=STEP_SHAPES, via=via)
    x, (h, c) = step_arguments(3, 9)
    want = module(x, (h, c))
    for copy in (program, rnnvm.load(bytes(program)), pickle.loads(pickle.dumps(program))):
        for got in (copy(x, (h, c)), copy(state=[h, c], x=x), copy(x, (h, c), 2.0)):
            assert type(got) is tuple and type(got[1]) is tuple
            assert_close(got, want)
    assert_close(program.context()(x, h, c), (want[0], *want[1]))
    assert isinstance(program(x.numpy(), (h.numpy(), c.numpy()))[1][0], np.ndarray)


def test_a_call_that_differs_from_the_compiled_one_is_refused():
    module = Step().eval()
    x, state = step_arguments()
    program = rnnvm.compile(module, (x, state, 3.0))
    assert_close(program(x, state, gain=3), module(x, state, 3))
    for args, kwargs, cause in [
        ((x, state), {}, "'gain' is missing"),  # The module would use its default.
        ((x, state, 2.0), {}, "'gain' must be 3.0"),
        ((x, state[0], 3.0), {}, "'state' must be a tuple or list of 2"),
        ((x, (state[0], None), 3.0), {}, r"'state'\[1\] must be a tensor"),
        ((x, state, 3.0, 1), {}, "too many"),
        ((x, state, 3.0), {"x": x}, "given twice"),
    ]:
        with pytest.raises(rnnvm.Error, match=cause) as refusal:
            program(*args, **kwargs)
        assert refusal.value.status == rnnvm.Status.INVALID_INPUT
    assert_close(rnnvm.compile(module, (x, state), bind={})(x, state), module(x, state))


class Forecast(NamedTuple):
    mean: torch.Tensor
    extras: dict


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(3, 5, batch_first=True)

    def forward(self, batch, h=None, shift=None, *, scale):
        y, h = self.rnn(batch["past"] - batch["level"], h)
        extras = {"state": [h], "none": None, "steps": y.shape[1], "best": y.max(1)}
        return Forecast(y * scale + (0 if shift is None else shift), extras)


def test_dicts_keywords_and_named_tuples():
    module = Forecaster().eval()
    batch = {"past": torch.randn(2, 6, 3), "level": torch.randn(3)}
    keywords = {"scale": torch.randn(5), "shift": torch.randn(5)}
    program = rnnvm.compile(module, batch, kwargs=keywords, inputs={"batch": {"past": "B,T,3"}})
    batch = {"level": torch.randn(3), "past": torch.randn(3, 4, 3)}
    want = module(batch, **keywords)
    for got in (
        program(batch, **keywords),
        program(batch, None, keywords["shift"], scale=keywords["scale"]),
    ):
        assert type(got) is Forecast and type(got.extras["state"]) is list
        assert got.extras["steps"] == 4 and type(got.extras["steps"]) is int
        assert_close(got.extras["best"].indices, want.extras["best"].indices)
        assert_close(got, want)
    with pytest.raises(rnnvm.Error, match="'h' must be None"):
        program(batch, torch.zeros(1, 3, 5), **keywords)
    with pytest.raises(rnnvm.Error, match="keys"):
        program({"past": batch["past"]}, **keywords)


@dataclasses.dataclass
class Scores:
    logits: torch.Tensor
    loss: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name=f"{__name__}.Scores")


class Scorer(nn.Module):
    def forward(self, x):
        return Scores(x.tanh())


def test_a_class_that_is_not_loaded_gets_a_stand_in(monkeypatch):
    x = torch.randn(3)
    for model, example in ((Scorer(), x), (torch.export.export(Scorer(), (x,)), None)):
        program = rnnvm.compile(model, example)
        assert type(program(x)) is Scores and program(x).loss is None
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, __name__)
            assert_close(program(x), {"logits": x.tanh(), "loss": None})


class Collector(nn.Module):
    def forward(self, x):
        rows = []
        for t in range(x.size(0)):
            rows.append(x[t] * t)
        return rows, x.size(0)


def test_a_scripted_list_has_the_calls_length():
    program = rnnvm.compile(Collector(), torch.randn(3, 2), inputs=("T", 2), via="script")
    x = torch.randn(5, 2)
    assert_close(program(x), Collector()(x))


def test_saved_models_keep_their_structure(tmp_path):
    module = Step().eval()
    x, state = step_arguments()
    want = module(x, state, 3.0)
    exported = torch.export.export(module, (x, state), {"gain": 3.0})
    torch.export.save(exported, tmp_path / "step.pt2")
    for model in (exported, tmp_path / "step.pt2", (tmp_path / "step.pt2").read_bytes()):
        program = rnnvm.compile(model)
        assert_close(program(x, state=state, gain=3.0), want)
        with pytest.raises(rnnvm.Error, match="must be 3.0"):
            program(x, state, gain=1.0)
    scripted = rnnvm.compile(torch.jit.script(module), inputs=STEP_SHAPES, bind={"gain": 3.0})
    assert_close(scripted(x, state), want)
    assert_close(scripted(state=state, x=x), want)


def test_an_onnx_model_is_called_by_position_or_name():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> '
        "g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }"
    )
    for source in (model, model.SerializeToString()):
        program = rnnvm.compile(source, inputs={"a": (2,), "b": [2]})
        a, b = [5, 7], np.array([1.0, 2.0])
        for got in (program(a, b), program(b=b, a=a), program({"b": b, "a": a}), program((a, b))):
            assert got.tolist() == [4, 5]
    with pytest.raises(rnnvm.Error, match="'c' is no input"):
        program(a, c=b)
    with pytest.raises(rnnvm.Error, match="1 arrays, but must be 2"):
        program(a)


class Packer(nn.Module):
    def __init__(self, enforce_sorted):
        super().__init__()
        self.enforce_sorted = enforce_sorted
        self.embed = nn.Embedding(20, 4)
        self.rnn = nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True)

    def forward(self, words, lengths):
        packed = pack_padded_sequence(self.embed(words), lengths.cpu(), True, self.enforce_sorted)
        packed, (h, c) = self.rnn(packed)
        return pad_packed_sequence(packed, batch_first=True)[0], (h, c)


@pytest.mark.parametrize("enforce_sorted", [True, False])
def test_a_module_that_packs_needs_only_inputs(enforce_sorted):
    module = Packer(enforce_sorted).eval()
    example = torch.randint(20, (3, 6)), torch.tensor([6, 4, 2])
    program = rnnvm.compile(module, example, inputs={"words": ("B", "T"), "lengths": ("B",)})
    words = torch.randint(20, (4, 11))
    lengths = torch.tensor([9, 7, 7, 1] if enforce_sorted else [7, 1, 9, 7])
    assert_close(program(words, lengths), module(words, lengths))
    assert_close(program(words.int(), lengths=lengths.tolist()), module(words, lengths))


def test_other_widths_are_converted_if_the_values_fit():
    module = nn.Linear(2, 1).eval()
    program = rnnvm.compile(module, torch.zeros(1, 2))
    x = torch.tensor([[0.5, -3]])
    for given in (x.double(), x.half(), x.bfloat16(), x.numpy().astype(">f8"), x.tolist()):
        assert_close(torch.as_tensor(program(given)), module(x))
        assert_close(torch.as_tensor(program.context()(given)), module(x))
    for given, cause in (([[1e300, 0]], "cannot hold"), ([[1], [2, 3]], "regular"), ("a", "holds")):
        with pytest.raises(rnnvm.Error, match=cause):
            program(given)


def test_threads_share_a_program_which_is_then_freed():
    module = nn.GRU(3, 8).eval()
    program = rnnvm.compile(module, torch.randn(4, 2, 3), inputs="T,B,3")
    inputs = [torch.randn(200 + k, 2, 3) for k in range(32)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(program, inputs)), [module(x) for x in inputs])
    count = collections.Counter(map(type, gc.get_objects()))[rnnvm.Program]
    del program
    gc.collect()
    assert collections.Counter(map(type, gc.get_objects()))[rnnvm.Program] <= count - 2


def test_a_program_with_state_asks_for_a_context():
    module, x = nn.GRU(3, 5).eval(), torch.randn(4, 2, 3)
    program = rnnvm.compile(module, x, inputs="T,B,3", stream=True)
    with pytest.raises(rnnvm.Error, match=r"program.context\(\)"):
        program(x)
    assert_close(program.context()(x), module(x))
    assert repr(program).startswith(
        "<rnnvm.Program (input: float32[T, B, 3]) -> (output0: float32[T, B, 5],"
    )
    assert repr(program).endswith("state (gru.h: float32[B, 5]), hop 1, delay 0>")


def test_errors_carry_their_status(tmp_path):
    program = rnnvm.compile(DEMO / "waveform.onnx")
    x = np.zeros((1, 999, 1), "f")
    for action, status in [
        (lambda: rnnvm.load(tmp_path / "missing.rvm"), "IO_ERROR"),
        (lambda: program.save(tmp_path / "missing" / "a.rvm"), "IO_ERROR"),
        (lambda: rnnvm.load(bytes(program)[:-8]), "INVALID_PROGRAM"),
        (lambda: rnnvm.compile(b"plain words"), "INVALID_ARGUMENT"),
        (
            lambda: rnnvm.compile(DEMO / "waveform.onnx", inputs={"x": (None, 3)}),
            "INVALID_ARGUMENT",
        ),
        (lambda: program(x[0]), "INVALID_INPUT"),
        (lambda: program.context(instruction_budget=1)(x), "LIMIT_EXCEEDED"),
    ]:
        with pytest.raises(rnnvm.Error) as failure:
            action()
        assert pickle.loads(pickle.dumps(failure.value)).status.name == status


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("as in --input 1,T,40. If", "as in inputs='1,T,40'. If"),
        (
            "--input a=DIMS --input b=DIMS, or --input or --bind.",
            "inputs=['a=DIMS', 'b=DIMS'], or inputs= or bind=.",
        ),
        ("--bind NAME=VALUE, --state h=h0: no", "bind={'NAME': VALUE}, state={'h': 'h0'}: no"),
        ("Add --delay 3, or --trust-input.", "Add delay=3, or trust_input=True."),
        ("(--device cpu) --weights f16", "(device='cpu') weights='f16'"),
        ("node 'a--stream' --output x", "node 'a--stream' --output x"),
    ],
)
def test_messages_speak_of_keywords(flags, keywords):
    assert rnnvm._errors.with_keywords(flags) == keywords


def test_a_shape_may_be_names_alone():
    module, words = nn.Embedding(9, 2), torch.ones(2, 3, dtype=torch.int64)
    assert rnnvm.compile(module, words, inputs=("B", "T")).inputs[0].shape == ("B", "T")


def test_weights_take_patterns():
    module = nn.Sequential(nn.Embedding(500, 64), nn.Linear(64, 64)).eval()
    words = torch.arange(9)
    exact = rnnvm.compile(module, words)
    small = rnnvm.compile(module, words, weights={"*": "int8", "1": "f32"})
    assert len(bytes(exact)) - len(bytes(small)) == pytest.approx(500 * (64 * 3 - 4), abs=1000)
    assert_close(small(words), module(words), rtol=0, atol=0.03)
    with pytest.raises(
        rnnvm.Error, match="^weights=: 'head' matches no layer. Name one of: '0', '1'"
    ):
        rnnvm.compile(module, words, weights={"head": "f16"})


def test_a_module_past_a_limit_is_refused_before_it_is_copied(monkeypatch):
    monkeypatch.setattr("rnnvm._core.most_weight_bytes", 10_000)
    module, words = nn.Embedding(100, 64), torch.arange(9)
    with pytest.raises(rnnvm.Error, match="Pass verify=False and weights='int8'"):
        rnnvm.compile(module, words)
    assert len(bytes(rnnvm.compile(module, words, verify=False, weights="int8"))) < 10_000
    module = nn.Module()
    module.table = nn.Parameter(torch.empty(2_000_000, 300))  # Its pages are never touched.
    with pytest.raises(rnnvm.Error, match="limit is 2 GiB"):
        rnnvm.compile(module, torch.zeros(1))


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRUCell(3, 4)
        self.value = nn.Linear(4, 1)

    def forward(self, x, h: torch.Tensor | None = None):
        return self.rnn(x, h)

    def act(self, x, h):
        h = self.forward(x, h)
        return torch.multinomial(h.softmax(1), 1), self.value(h), h


@pytest.mark.parametrize("via", ROUTES)
def test_a_method_without_its_random_output(via):
    module, x, h = Policy().eval(), torch.randn(2, 3), torch.randn(2, 4)
    options = {"inputs": ["B,3", "B,4"], "method": "act", "via": via}
    program = rnnvm.compile(module, (x, h), keep_output=[1, 2], **options)
    assert_close(program(x, h=h), module.act(x, h)[1:])
    stream = rnnvm.compile(module, (x, h), keep_output=1, state={2: "h"}, **options).context()
    stream(x)
    assert_close(stream(x), module.act(x, module(x))[1])
    assert_close(rnnvm.compile(module, (x, h), bind={"h": None}, via=via)(x), module(x))
    assert not hasattr(Policy.act, "_torchscript_modifier")


class Guarded(nn.Module):
    def __init__(self, branches):
        super().__init__()
        self.branches = branches

    def forward(self, x):
        assert x.min() > -100
        if self.branches and x.max() > 100:
            return x.reshape(999)  # It fails at once, but is no assertion.
        return x.tanh()


def test_a_trace_may_drop_an_assertion_but_no_branch():
    x = torch.randn(5)
    assert_close(rnnvm.compile(Guarded(False), x, via="trace")(x), x.tanh())
    with pytest.raises(rnnvm.Error, match="uses a tensor's elements"):
        rnnvm.compile(Guarded(True), x, via="trace")
