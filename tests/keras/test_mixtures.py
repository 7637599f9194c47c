"""Seeded stacks of Keras layers, each with one mix of streaming options."""

import importlib
import random
from pathlib import Path

import keras
import pytest
import tf_keras


@pytest.mark.parametrize("seed", range(14))
def test_a_mixture_streams(seed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "python" / "exactness")
    streams = importlib.import_module("mixed_streams")
    choose = random.Random(seed)
    package = [keras, tf_keras][seed % 2]
    package.utils.set_random_seed(seed)
    layers, sequences = package.layers, {"return_sequences": True}
    recurrences = [
        layers.GRU(6, reset_after=False, **sequences),
        layers.LSTM(5, recurrent_activation="hard_sigmoid", **sequences),
        layers.SimpleRNN(7, activation="softsign", **sequences),
        layers.RNN([layers.GRUCell(4), layers.LSTMCell(6)], **sequences),
    ]
    others = [
        layers.Conv1D(6, 3, padding="causal", dilation_rate=3, activation="elu"),
        layers.SeparableConv1D(5, 5, padding="same"),
        layers.Conv1D(4, 2, strides=2),
        layers.Conv1DTranspose(4, 2, strides=2),
        layers.MaxPooling1D(3),
        layers.UpSampling1D(2),
        layers.LayerNormalization(),
        layers.TimeDistributed(layers.Dense(8, "gelu")),
    ]
    parts = choose.sample(recurrences, 2) + choose.sample(others, 3)
    choose.shuffle(parts)
    model = package.Sequential([package.Input((None, 3)), *parts])
    path = tmp_path / choose.choice(["model.keras", "model.h5"])
    model.save(str(path))
    is_ragged, weights = choose.random() < 0.7, choose.choice(["f32", "f32", "f16"])
    program = streams.compile_stream(path, ragged=is_ragged, weights=weights)
    streams.serve(program, model, 3, is_ragged, 1e-4 if weights == "f32" else 2e-2, seed)
