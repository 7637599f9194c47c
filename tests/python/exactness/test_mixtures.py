"""Seeded stacks of unlike parts, each by one route and with one mix of streaming options."""

import random

import pytest
import torch
import torch.nn.functional as F
from mixed_streams import compile_stream, serve
from torch import Tensor, nn

WIDTH = 8


class Layer(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.rnn = kind(WIDTH, options.pop("hidden", WIDTH), batch_first=True, **options)

    def forward(self, x: Tensor) -> Tensor:
        return self.rnn(x)[0]


class Window(nn.Module):
    def __init__(self, layer, before, after=0, mode="constant"):
        super().__init__()
        self.layer, self.pads, self.mode = layer, [before, after], mode

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(F.pad(x.transpose(1, 2), self.pads, self.mode)).transpose(1, 2).tanh()


class MinimalGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.mix = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        h = torch.zeros_like(x[:, 0])
        steps = []
        for t in range(x.size(1)):
            keep = self.gate(torch.cat([x[:, t], h], 1)).sigmoid()
            h = keep * h + (1 - keep) * F.softsign(self.mix(x[:, t] + keep * h))
            steps.append(h)
        return torch.stack(steps, 1)


class Leak(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        level = torch.zeros_like(x[:, 0])
        steps = []
        for frame in x.unbind(1):
            level = torch.maximum(0.75 * level, frame)
            steps.append(frame - level)
        return torch.stack(steps, 1)


class RunningSum(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (0.25 * x.cumsum(1)).sin() + F.layer_norm(x, [8])


class FramewiseMatrix(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        matrix = torch.diag_embed(x.sigmoid()) + x.unsqueeze(2) * 0.125
        return matrix.softmax(2).diagonal(0, 2, 3) + x.nanmean(2, keepdim=True)


RECURRENCES = [
    lambda: Layer(nn.GRU, num_layers=2),
    lambda: Layer(nn.LSTM, bias=False),
    lambda: Layer(nn.RNN, nonlinearity="relu"),
    MinimalGate,
    Leak,
]
OTHERS = [
    lambda: Window(nn.Conv1d(WIDTH, WIDTH, 3, dilation=2), 4),
    lambda: Window(nn.Conv1d(WIDTH, WIDTH, 5, padding=2, groups=2), 0),
    lambda: Window(nn.Conv1d(WIDTH, WIDTH, 4, stride=2), 2),
    lambda: Window(nn.ConvTranspose1d(WIDTH, WIDTH, 3, stride=3), 0),
    lambda: Window(nn.AvgPool1d(3, 1), 1, 1, "replicate"),
    lambda: nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GLU()),
    RunningSum,
    FramewiseMatrix,
]


@pytest.mark.parametrize("seed", range(36))
def test_a_mixture_streams(save, seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    route = ["script", "trace", "export"][seed % 3]
    parts = choose.sample(RECURRENCES, 2) + choose.sample(OTHERS, 3)
    choose.shuffle(parts)
    model = nn.Sequential(*(part() for part in parts)).eval().requires_grad_(False)
    is_ragged, weights = choose.random() < 0.6, choose.choice(["f32", "f32", "f16", "int8"])
    path = save(model, route, torch.randn(7, 22, WIDTH))
    program = compile_stream(path, inputs=f"B,T,{WIDTH}", ragged=is_ragged, weights=weights)
    tolerance = {"f32": 1e-4, "f16": 1e-2, "int8": 0.1}[weights]
    serve(program, lambda x: model(torch.from_numpy(x)), WIDTH, is_ragged, tolerance, seed)
