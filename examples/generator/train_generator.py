"""Trains a small character-level model on sentences from a toy grammar.

`python -m examples.generator.train_generator` writes generator.pt beside this file, and needs
torch. The model is written for whole texts, with nothing done for the sake of streaming.
"""

from __future__ import annotations

import random
from pathlib import Path

import torch

from examples.saving import save_scripted

ALPHABET = " .abcdefghijklmnopqrstuvwxyz"
ROUNDS = 1500
# The end of a sentence depends on its subject, which only the recurrence can remember.
HABITS = {
    "owl": ["hunts at night", "sits in the oak"],
    "otter": ["swims in the river", "floats on its back"],
    "bee": ["flies to the hive", "hums in the clover"],
    "mole": ["digs under the lawn", "sleeps in the dark"],
}
MANNERS = ["often", "seldom", "always", "still"]
LOOKS = ["old", "small", "quiet", "young"]


class Generator(torch.nn.Module):
    """Maps characters [batch, time] to the log probabilities of each next one."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(len(ALPHABET), 16)
        self.front = torch.nn.Conv1d(16, 32, 3)
        self.rnn = torch.nn.LSTM(32, 48, batch_first=True)
        self.head = torch.nn.Linear(48, len(ALPHABET))

    def forward(self, characters: torch.Tensor) -> torch.Tensor:
        x = torch.nn.functional.pad(self.embed(characters).transpose(1, 2), (2, 0))
        y, _ = self.rnn(self.front(x).relu().transpose(1, 2))
        return self.head(y).log_softmax(2)


def make_text(length: int) -> list[int]:
    text = ""
    while len(text) < length:
        animal = random.choice(list(HABITS))
        words = [
            random.choice(LOOKS),
            animal,
            random.choice(MANNERS),
            random.choice(HABITS[animal]),
        ]
        text += f"the {' '.join(words)}. "
    return [ALPHABET.index(character) for character in text[:length]]


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Generator()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ROUNDS)
    for _ in range(ROUNDS):
        texts = torch.tensor([make_text(65) for _ in range(32)])
        loss = torch.nn.functional.nll_loss(model(texts[:, :-1]).transpose(1, 2), texts[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    print(f"loss: {loss.item():.3f} for each character")
    save_scripted(model.eval().requires_grad_(False), Path(__file__).with_name("generator.pt"))


if __name__ == "__main__":
    main()
