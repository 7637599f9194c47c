"""Modules that use what no fixture does, each with its calls and PyTorch's answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import rnnvm
import torch
from torch import Tensor, nn
from torch.nn import functional

CALLS = 4


class Recording(NamedTuple):
    """With state, each tensor has a first axis of calls."""

    name: str
    program: rnnvm.Program
    inputs: list[Tensor]
    outputs: list[Tensor]


class Doubles(nn.Module):
    def forward(self, x: Tensor, levels: Tensor) -> tuple[Tensor, ...]:
        bins = torch.zeros_like(x).scatter_add(0, levels.long().abs() % 3, x)
        positive = x.float().exp()
        return (
            (x + 1e9).cumsum(0) - 1e9,
            x.sum(),
            bins,
            positive.log2(),
            positive.log10(),
            levels * 3,
        )


class Enhancer(nn.Module):
    """Has a hop, a delay, transforms and histories."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.front, self.rnn = nn.Conv1d(9, 6, 3, padding=1), nn.GRU(6, 9, batch_first=True)

    def forward(self, sound: Tensor) -> Tensor:
        bins = torch.stft(sound, 16, 8, window=self.window, return_complex=True)
        gain = self.rnn(self.front(bins.abs()).transpose(1, 2))[0].transpose(1, 2)
        return torch.istft(bins * gain.sigmoid(), 16, 8, window=self.window)


class Causal(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front, self.rnn = nn.Conv1d(3, 4, 3, dilation=4), nn.LSTM(4, 5, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.rnn(self.front(functional.pad(x.transpose(1, 2), [8, 0])).transpose(1, 2))[0]


class Remembers(nn.Module):
    """Keeps its batch size, and with `ties_rows` a count that every row reads."""

    def __init__(self, ties_rows: bool) -> None:
        super().__init__()
        self.ties_rows, self.rows = ties_rows, 0
        self.register_buffer("level", torch.zeros(0))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        if self.rows != x.size(0):
            self.level = torch.zeros_like(x)
        self.rows = x.size(0)
        self.level = 0.5 * self.level + x
        if self.ties_rows:
            self.calls += 1
        return self.level + self.calls


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.rnn = nn.Embedding(20, 16), nn.GRU(16, 4)

    def forward(self, tokens: Tensor, h: Tensor) -> dict[str, Tensor]:
        y, h = self.rnn(self.words(tokens), h)
        return {"y": y, "h": h}


def in_calls(whole: Tensor) -> Tensor:
    return torch.stack(whole.chunk(CALLS, 1))


def streams() -> Iterator[Recording]:
    model, sound, delay = Enhancer().eval(), torch.randn(2, 160), 24
    program = rnnvm.compile(torch.jit.script(model), inputs="B,T", stream=True, delay=delay)
    late = functional.pad(model(sound), [delay, 0])
    yield Recording("enhancer", program, [in_calls(sound[:, :96])], [in_calls(late[:, :96])])

    model, x = torch.jit.script(Causal().eval()), torch.randn(3, 5 * CALLS, 3)
    program = rnnvm.compile(model, inputs="B,T,3", stream=True)
    yield Recording("history", program, [in_calls(x)], [in_calls(model(x))])

    lengths, pieces = torch.tensor([[5, 0, 2], [3, 5, 0], [0, 1, 5], [4, 4, 4]]), in_calls(x)
    answers = torch.zeros(CALLS, 3, 5, 5)
    for row in range(3):
        is_real = torch.arange(5) < lengths[:, row, None]
        answers[:, row][is_real] = model(pieces[:, row][is_real][None])[0]
    program = rnnvm.compile(model, inputs="B,T,3", stream=True, ragged=True)
    yield Recording("ragged", program, [pieces, lengths], [answers])


def recordings() -> Iterator[Recording]:
    torch.manual_seed(0)
    yield from streams()
    given = (torch.randn(6).double(), torch.tensor([-20000, 7, 2, 30000, 0, -5], dtype=torch.int16))
    program = rnnvm.compile(Doubles().eval(), given, metadata={"rate": "16000", "näme": "→"})
    yield Recording("doubles", program, list(given), list(Doubles()(*given)))

    for name, ties_rows in {"settled": False, "tied_rows": True}.items():
        model, x = torch.jit.script(Remembers(ties_rows)), torch.randn(CALLS, 2, 3)
        program = rnnvm.compile(model, inputs="B,3")
        yield Recording(name, program, [x], [torch.stack([model(piece) for piece in x])])

    model, given = Tagger().eval(), (torch.randint(20, (5, 2)), torch.randn(1, 2, 4))
    model.words.weight.data = model.words.weight.half().float()
    for weights in ("f16", "int8"):
        program = rnnvm.compile(model, given, weights={"words": weights})
        yield Recording(f"embedding_{weights}", program, list(given), [*model(*given).values()])
