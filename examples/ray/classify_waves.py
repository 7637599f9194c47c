#!/usr/bin/env python3
"""Maps the demo's classifier over a data set with Ray. Needs ray[data].

The program is compiled once and pickled to the workers, and each makes a context of its own.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import ray
import rnnvm

MODEL = Path(__file__).resolve().parents[1] / "demo" / "waveform.onnx"
Batch = dict[str, npt.NDArray[Any]]


def make_wave(row: dict[str, Any]) -> dict[str, Any]:
    """A noisy sine, square or sawtooth wave, and which of those it is."""
    random = np.random.default_rng(row["id"])
    phase = (np.arange(64) / random.uniform(8, 24) + random.uniform()) % 1
    sine = np.sin(2 * np.pi * phase)
    label = row["id"] % 3
    wave = 0.8 * [sine, np.sign(sine), 2 * phase - 1][label] + random.normal(0, 0.05, len(phase))
    return {"id": row["id"], "label": label, "wave": wave.astype(np.float32)}


class Classifier:
    def __init__(self, program: rnnvm.Program) -> None:
        self._context = program.context()

    def __call__(self, batch: Batch) -> Batch:
        scores = self._context(batch["wave"][:, :, None])
        return {"id": batch["id"], "label": batch["label"], "guess": scores.argmax(1)}


def classify(count: int) -> list[dict[str, Any]]:
    program = rnnvm.compile(MODEL)
    waves = ray.data.range(count).map(make_wave)
    workers = ray.data.ActorPoolStrategy(size=2)
    return waves.map_batches(
        Classifier, fn_constructor_args=(program,), batch_size=64, compute=workers, num_cpus=0.5
    ).take_all()


def main() -> None:
    rows = classify(600)
    print(f"right: {sum(row['guess'] == row['label'] for row in rows)} of {len(rows)}")


if __name__ == "__main__":
    main()
