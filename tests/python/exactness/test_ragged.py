"""Each stream of a ragged batch gets PyTorch's answer, however its rows are steered."""

import copy
import pickle
import random

import pytest
import rnnvm
import torch
from test_streams import CHANNELS, PARTS, compile_stream
from torch import nn
from torch.nn import functional


class Server:
    """Keeps each row's inputs and outputs so far, and checks them when the row leaves."""

    def __init__(self, model, program, rng):
        self.model, self.program, self.rng = model, program, rng
        self.context = program.context()
        self.rows = []
        self.select()

    def check(self, x, y):
        # A stream gives only what no later input could change.
        longer = torch.cat([x, torch.randn(CHANNELS, 600)], 1)
        want = functional.pad(self.model(longer[None])[0], (self.program.delay, 0))
        torch.testing.assert_close(y, want[:, : y.size(1)], rtol=1e-4, atol=1e-4)

    def select(self):
        picks = [self.rng.randrange(-1, len(self.rows)) for _ in range(self.rng.randint(1, 4))]
        self.context.select_rows(picks)
        for row in set(range(len(self.rows))) - set(picks):
            self.check(*self.rows[row])
        self.rows = [self.rows[k] if k >= 0 else (torch.zeros(CHANNELS, 0),) * 2 for k in picks]

    def move(self):
        by_name = self.program.context()
        by_name.state.update(self.context.state)
        pickled = pickle.loads(pickle.dumps(self.context))
        self.context = self.rng.choice([by_name, pickled, copy.deepcopy(self.context)])

    def feed(self):
        hop, hops = self.program.hop, self.rng.choice([1, 2, 5, 17])
        counts = [self.rng.randint(0, hops) for _ in self.rows]
        x = torch.randn(len(counts), CHANNELS, hops * hop)
        for row, count in enumerate(counts):
            x[row, :, count * hop :] = torch.nan
        y = self.context(x, torch.tensor(counts) * hop)
        for row, count in enumerate(counts):
            made = y.size(2) // hops * count
            assert not y[row, :, made:].any()
            new = x[row, :, : count * hop], y[row, :, :made]
            self.rows[row] = [torch.cat(pair, 1) for pair in zip(self.rows[row], new, strict=True)]


@pytest.mark.parametrize("seed", range(33))
@torch.no_grad()
def test_random_schedule(seed, save):
    rng = random.Random(seed)
    parts = [PARTS[seed % len(PARTS)], *rng.choices(PARTS, k=rng.randint(0, 2))]
    model = nn.Sequential(*(part(rng) for part in rng.sample(parts, len(parts)))).eval()
    model.append(nn.Conv1d(CHANNELS, CHANNELS, 2))
    path = save(model, "trace", torch.randn(2, CHANNELS, 2999))
    shape = f"B,{CHANNELS},T"
    delay = compile_stream(path, shape).delay
    options = {"stream": True, "ragged": True, "trust_input": True}
    server = Server(model, rnnvm.compile(path, inputs=shape, delay=delay, **options), rng)
    for _ in range(50):
        rng.choices([server.feed, server.select, server.move], [12, 1, 1])[0]()
    for row in server.rows:
        server.check(*row)
