"""State by name, state that a model writes into its argument, and what inspect suggests."""

import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rnnvm
import torch
from torch import nn

GENERATOR = Path(__file__).resolve().parents[2] / "examples" / "generator"


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Conv1d(4, 5, 3)
        self.rnn = nn.LSTM(5, 6, 2, batch_first=True)

    def forward(self, x):
        x = self.front(nn.functional.pad(x.transpose(1, 2), (2, 0)))
        return self.rnn(x.transpose(1, 2))[0]


def stream(model, **options):
    return rnnvm.compile(model, torch.randn(2, 9, 4), inputs="B,T,4", stream=True, **options)


def suggestions(program, tmp_path):
    program.save(tmp_path / "model.rvm")
    command = [sys.executable, "-m", "rnnvm", "inspect", tmp_path / "model.rvm", "--json"]
    return json.loads(subprocess.check_output(command))["state_suggestions"]


@pytest.mark.parametrize("via", ["export", "trace", "script"])
def test_names_come_from_the_model(via):
    context = stream(Tagger().eval(), via=via, verify=False).context()
    assert list(context.state) == ["front.history", "rnn.h", "rnn.c", "rnn.h_1", "rnn.c_1"]
    bare = stream(nn.GRU(4, 5, batch_first=True).eval(), via=via, verify=False)
    assert [state.name for state in bare.states] == ["gru.h"]


@torch.no_grad()
def test_another_program_adopts_live_streams():
    model, x = Tagger().eval(), torch.randn(3, 12, 4)
    old = stream(model, via="script").context()
    torch.testing.assert_close(old(x[:, :7])[:, -1], torch.tensor(old.state["rnn.h_1"]))
    new = stream(model, via="script", weights="f16", ragged=True).context()
    with pytest.raises(rnnvm.Error, match="another program"):
        new.restore_state(old.save_state())
    new.state.update(old.state)
    torch.testing.assert_close(new(x[:, 7:], [5, 5, 5]), model(x)[:, 7:], rtol=0, atol=2e-3)


def test_a_refused_assignment_changes_nothing():
    context = stream(Tagger().eval(), via="script", verify=False).context(device="reference")
    context.select_rows(np.array([-1, -1]))
    before = context.save_state()
    with pytest.raises(rnnvm.Error, match=r"must be f32\[B, 6\], but is given f32\[2, 7\]"):
        context.state.update({"rnn.h": torch.ones(2, 6), "rnn.c": np.ones((2, 7))})
    with pytest.raises(KeyError, match="It has: front.history"):
        context.state["h"] = 0
    assert context.save_state() == pickle.loads(pickle.dumps(context)).save_state() == before


class Lazy(nn.Module):
    total: torch.Tensor | None

    def __init__(self):
        super().__init__()
        self.total = None

    def forward(self, x):
        total = self.total
        total = x if total is None else total + x
        self.total = total
        return total


def test_a_first_call_does_not_overwrite_what_was_set():
    x = torch.ones(2, 3)
    program = rnnvm.compile(Lazy().eval(), x, inputs="B,3", via="script")
    old, new = program.context(), program.context()
    old(x)
    new.state["total"] = old.state["total"]
    with pytest.raises(rnnvm.Error, match="Copy 'total.is_set' as well"):
        new(x)
    new.state.update(old.state)
    assert new(x).tolist() == (2 * x).tolist()


class ResetsItself(nn.Module):
    """Starts again when the batch size changes, as Silero VAD does."""

    def __init__(self):
        super().__init__()
        self.total, self.rows = torch.zeros(0), 0

    def forward(self, x):
        if self.rows != x.size(0) or not len(self.total):
            self.total = torch.zeros_like(x)
        self.total, self.rows = self.total + x, x.size(0)
        return self.total


def test_a_module_that_resets_itself_keeps_selected_and_set_rows():
    program = rnnvm.compile(torch.jit.script(ResetsItself()), inputs="B,1")
    context, seeded = program.context(), program.context()
    context([[1.0], [2.0]])
    context.select_rows(torch.tensor([1, -1, 0]))
    seeded.state["total"] = context.state["total"]
    for each in pickle.loads(pickle.dumps(context)), context, seeded:
        assert each([[10.0]] * 3).tolist() == [[12], [10], [11]]


class WritesTensor(nn.Module):
    def forward(self, x, state):
        y = x * 0.3 + state[0] * 0.7 + state[1]
        state[0] = x
        state[1] = y.tanh()
        return y


class WritesList(nn.Module):
    def forward(self, x, state: list[torch.Tensor]):
        y = x * 0.3 + state[0] * 0.7 + state[1]
        state[0] = x
        state[1].add_(y.tanh())
        return y


@pytest.mark.parametrize("route", ["export", "decomposed", "trace", "script", "list"])
def test_state_that_is_written_into_an_argument(route, tmp_path):
    model, state = WritesTensor().eval(), torch.zeros(2, 4)
    source, options, names = model, {"example": (torch.ones(4), state), "via": route}, ["state"]
    if route == "decomposed":
        source, options = tmp_path / "model.pt2", {}
        exported = torch.export.export(model, (torch.ones(4), state.clone()))
        torch.export.save(exported.run_decompositions(), source)
    if route == "list":
        model, state, names = WritesList(), [torch.zeros(4), torch.zeros(4)], ["state_0", "state_1"]
        source, options = torch.jit.script(model), {"inputs": ["x=4", "state_0=4", "state_1=4"]}
    assert suggestions(rnnvm.compile(source, **options), tmp_path) == names
    with pytest.raises(rnnvm.Error, match="no write into that input"):
        rnnvm.compile(source, **options, state="x")
    context = rnnvm.compile(source, **options, state="state").context()
    for x in torch.randn(5, 4):
        torch.testing.assert_close(context(x), model(x, state))


class Predictor(nn.Module):
    """Passes its lengths and mask through, and returns c before h."""

    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(4, 4)

    def forward(self, x, lengths, mask, h, c):
        y, (h, c) = self.rnn(x, (h, c))
        return y * mask, lengths, lengths // 2, 1 - mask, c, h


def test_only_state_is_suggested(tmp_path):
    example = (
        torch.ones(3, 2, 4),
        torch.tensor([3, 2]),
        torch.ones(3, 2, 1),
        *torch.ones(2, 1, 2, 4),
    )
    program = rnnvm.compile(Predictor().eval(), example, via="script")
    assert suggestions(program, tmp_path) == ["output5=h", "output4=c"]


@torch.no_grad()
def test_generator_example(monkeypatch):
    monkeypatch.syspath_prepend(GENERATOR.parents[1])
    example = runpy.run_path(str(GENERATOR / "generate.py"))
    habits = runpy.run_path(str(GENERATOR / "train_generator.py"))["HABITS"]
    program = example["load"]()
    texts = example["sample"](program, ["the old owl ", "the small otter often "])
    for text, animal in zip(texts, ["owl", "otter"], strict=True):
        assert text.removesuffix(".").endswith(tuple(habits[animal]))
    model = torch.jit.load(GENERATOR / "generator.pt")
    prompt = "the young bee "
    beams = example["beam_search"](program, prompt)
    assert len({text for _, text in beams}) == 8
    for score, text in beams:
        ids = torch.tensor([example["ALPHABET"].index(character) for character in text])
        steps = model(ids[None, :-1])[0].gather(1, ids[1:, None])
        assert score == pytest.approx(steps[len(prompt) - 1 :].sum().item(), abs=1e-3)
