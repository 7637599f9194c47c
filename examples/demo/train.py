#!/usr/bin/env python3
"""Trains the demo: an LSTM that tells noisy sine, square and sawtooth waves apart.

Writes waveform.onnx, sample.npy and pytorch_answer.npz beside itself. Needs torch and onnx.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import torch

CLASSES = ("sine", "square", "sawtooth")
HIDDEN_SIZE = 24
LENGTH = 64
ROUNDS = 1500


class Classifier(torch.nn.Module):
    """Maps samples [batch, time, 1] to a score for each class."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(1, HIDDEN_SIZE, batch_first=True)
        self.head = torch.nn.Linear(HIDDEN_SIZE, len(CLASSES))

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        features, _ = self.lstm(samples)
        return self.head(features[:, -1])


def make_waves(labels: torch.Tensor) -> torch.Tensor:
    """One noisy wave of random period, phase and amplitude for each label."""
    count = len(labels)
    period = 8 + 16 * torch.rand(count, 1)
    phase = (torch.arange(LENGTH) / period + torch.rand(count, 1)) % 1
    sine = torch.sin(2 * math.pi * phase)
    waves = torch.stack([sine, sine.sign(), 2 * phase - 1])[labels, torch.arange(count)]
    amplitude = 0.5 + 0.5 * torch.rand(count, 1)
    return (amplitude * waves + 0.1 * torch.randn(count, LENGTH)).unsqueeze(2)


def train() -> Classifier:
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ROUNDS)
    state = None
    for _ in range(ROUNDS):
        # Each wave starts from the state that the last one left, so that the model learns to
        # forget, and works on an endless stream. A few rows start afresh.
        labels = torch.randint(len(CLASSES), (64,))
        optimizer.zero_grad()
        features, last = model.lstm(make_waves(labels), state)
        state = tuple(part.detach() * (torch.rand(64, 1) > 0.1) for part in last)
        scores = model.head(features[:, LENGTH // 2 :])
        targets = labels[:, None].expand(scores.shape[:2])
        torch.nn.functional.cross_entropy(scores.transpose(1, 2), targets).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return model


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(train(), torch.nn.Softmax(dim=1)).eval().requires_grad_(False)
    labels = torch.randint(len(CLASSES), (2000,))
    accuracy = (model(make_waves(labels)).argmax(dim=1) == labels).float().mean()
    print(f"accuracy on new waves: {accuracy:.1%}")

    folder = Path(__file__).parent
    sample = make_waves(torch.tensor([CLASSES.index("square")]))
    np.save(folder / "sample.npy", sample.numpy())
    np.savez(folder / "pytorch_answer.npz", probabilities=model(sample).numpy())
    torch.onnx.export(
        model,
        (sample,),
        folder / "waveform.onnx",
        input_names=["samples"],
        output_names=["probabilities"],
        dynamic_axes={"samples": {0: "batch", 1: "time"}, "probabilities": {0: "batch"}},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
