"""Trains a small denoiser on synthetic voices in coloured noise, at 16 kHz.

`python -m examples.denoiser.train_denoiser` writes denoiser.pt beside this file, and needs
torch. The model is written for whole recordings, with nothing done for the sake of streaming.
"""

from __future__ import annotations

import math
from pathlib import Path

import torch

from examples.saving import save_scripted

RATE = 16000
ROUNDS = 600


class Denoiser(torch.nn.Module):
    """Maps samples [batch, time] to the same, by a mask on their spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        self.window = torch.hann_window(256)
        self.narrow = torch.nn.Linear(129, 32)
        self.gru = torch.nn.GRU(32, 32, batch_first=True)
        self.widen = torch.nn.Linear(32, 129)
        self.level = torch.nn.Parameter(torch.ones(129))

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        spectrum = torch.stft(samples, 256, 128, window=self.window, return_complex=True)
        levels = (spectrum.abs() + 0.01).log().transpose(1, 2)
        context, _ = self.gru(self.narrow(levels).tanh())
        mask = (self.level * levels + self.widen(context)).sigmoid().transpose(1, 2)
        return torch.istft(spectrum * mask, 256, 128, window=self.window)


def make_sounds(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Half a second of gliding, pulsing harmonics: with noise, and without."""

    def uniform(low: float, high: float) -> torch.Tensor:
        return low + (high - low) * torch.rand(count, 1)

    seconds = torch.arange(8192) / RATE
    phase = 2 * math.pi * uniform(100, 400) * seconds * (1 + uniform(-0.3, 0.3) * seconds)
    slope = uniform(0.5, 2)
    voice = sum(torch.sin(k * phase) * uniform(0.2, 1) / k**slope for k in range(1, 9))
    pulse = torch.sin(2 * math.pi * (uniform(1, 4) * seconds + uniform(0, 1))) + uniform(0, 1)
    clean = uniform(0.05, 0.4) * pulse.clamp(0, 1) * voice
    white = torch.randn(count, len(seconds))
    return clean + uniform(0.01, 0.1) * (white + uniform(-0.5, 1) * white.roll(1, 1)), clean


def snr(sound: torch.Tensor, clean: torch.Tensor) -> torch.Tensor:
    return 10 * (clean.square().sum(1) / (sound - clean).square().sum(1)).log10().mean()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Denoiser()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ROUNDS)
    for _ in range(ROUNDS):
        noisy, clean = make_sounds(16)
        optimizer.zero_grad()
        (-snr(model(noisy), clean)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    model.eval().requires_grad_(False)
    noisy, clean = make_sounds(200)
    print(f"SNR on new sounds: {snr(noisy, clean):.1f} dB, then {snr(model(noisy), clean):.1f} dB")
    save_scripted(model, Path(__file__).with_name("denoiser.pt"))


if __name__ == "__main__":
    main()
