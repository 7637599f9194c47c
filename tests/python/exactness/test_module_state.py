"""Buffers and attributes follow PyTorch over several calls, or the model is refused."""

import pytest
import rnnvm
import torch
from torch import nn


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("a", torch.zeros(4))
        self.register_buffer("b", torch.ones(4))
        self.register_buffer("ring", torch.zeros(3, 4))
        self.calls = 0
        self.clock = 1e9


class ReturnsItsBuffer(Stateful):
    def forward(self, x):
        before = self.a
        self.a += x[0]
        return before * 2


class KeepsTheOldValue(Stateful):
    def forward(self, x):
        before = self.a
        self.a = self.a + x[0]
        return before - 2 * self.a


class SwapsBuffers(Stateful):
    def forward(self, x):
        self.a.add_(x[0] * self.b)
        self.a, self.b = self.b, self.a
        return self.a - 2 * self.b


class WritesARing(Stateful):
    def forward(self, x):
        for t in range(x.size(0)):
            self.ring[self.calls % 3] = x[t]
            self.calls += 1
        return self.ring * 1


class WritesThroughUnbind(Stateful):
    def forward(self, x):
        for row in self.ring.unbind(0):
            row.mul_(0.5).add_(x[0] + self.ring.sum())
        return self.ring * 1


class ChoosesABuffer(Stateful):
    def forward(self, x):
        target = self.a if bool(x.sum() > 0) else self.b
        target += x[0]
        return self.a - 2 * self.b


class KeepsAClock(Stateful):
    def forward(self, x):
        self.clock += 0.1
        return x * (self.clock - 1e9)


class WritesWhatItStored(Stateful):
    def forward(self, x):
        y = x + self.a
        self.a = y[-1]
        y.mul_(2)
        return y


class JoinsTwoBuffers(Stateful):
    def forward(self, x):
        self.a.add_(x[0])
        y = self.a + 2 * self.b
        self.b = self.a
        return y


class StoresAViewOfABuffer(Stateful):
    def forward(self, x):
        self.ring.add_(x[0])
        y = self.a * 1
        self.a = self.ring[1]
        return y


@pytest.mark.parametrize(
    "kind",
    [
        ReturnsItsBuffer,
        KeepsTheOldValue,
        SwapsBuffers,
        WritesARing,
        WritesThroughUnbind,
        ChoosesABuffer,
        KeepsAClock,
        WritesWhatItStored,
    ],
)
def test_consecutive_calls(save, compare, kind):
    compare(kind(), save(kind(), "script"), "T,4", [torch.randn(n, 4) for n in (5, 1, 2, 7, 3, 4)])


@pytest.mark.parametrize("kind", [JoinsTwoBuffers, StoresAViewOfABuffer])
def test_states_that_become_aliases_are_refused(save, kind):
    with pytest.raises(rnnvm.Error, match=r"line \d+\) writes in place.*clone\(\)"):
        rnnvm.compile(save(kind(), "script"), inputs="T,4")
