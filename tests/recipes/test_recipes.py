"""Runs the blocks of docs/recipes.md. `make test-recipes` installs their libraries."""

import re
from pathlib import Path

import lightning
import numpy as np
import pandas as pd
import pytest
import rnnvm
import silero_vad
import torch
import torchaudio
from pytorch_forecasting import RecurrentNetwork, TemporalFusionTransformer, TimeSeriesDataSet
from sb3_contrib import RecurrentPPO
from torch.testing import assert_close

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "recipes.md").read_text()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def follow(heading, **names):
    """Runs the block under a heading, and returns its variables."""
    exec(re.search(rf"## {re.escape(heading)}.*?```python\n(.*?)```", PAGE, re.S)[1], names)
    return names


def save_checkpoint(module, path):
    trainer = lightning.Trainer(accelerator="cpu", logger=False)
    trainer.strategy.connect(module)
    trainer.save_checkpoint(path)


class Tagger(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.rnn = torch.nn.GRU(8, 12, batch_first=True)
        self.head = torch.nn.Linear(12, 3)

    def forward(self, x):
        return self.head(self.rnn(x)[0])


@pytest.mark.parametrize("by_lightning", [False, True])
def test_checkpoint(by_lightning):
    trained, x = Tagger().eval(), torch.randn(3, 7, 8)
    if by_lightning:
        save_checkpoint(trained, "tagger.ckpt")
        loaded = Tagger.load_from_checkpoint("tagger.ckpt").eval()
        assert_close(rnnvm.compile(loaded, x)(x), trained(x))
    else:
        torch.save(trained.state_dict(), "tagger.ckpt")
    follow("A `state_dict`", Tagger=Tagger)
    assert_close(rnnvm.load("tagger.rvm")(x), trained(x))


def test_recurrent_ppo():
    model = RecurrentPPO("MlpLstmPolicy", "CartPole-v1", seed=0, device="cpu")
    model.save("agent.zip")
    agent = follow("sb3-contrib")["agent"]
    random, state, seen = np.random.default_rng(0), None, set()
    for step in range(40):
        observations = random.normal(size=(3, 4))
        starts = np.array([False, step == 17, False])
        if starts[1]:
            agent.reset_state(1)
        actions, state = model.predict(observations, state, starts, deterministic=True)
        np.testing.assert_array_equal(agent(observations), actions)
        np.testing.assert_allclose(agent.state["c"], state[1], atol=1e-5)
        seen.update(actions)
    assert seen == {0, 1}


@pytest.mark.parametrize("kind", [RecurrentNetwork, TemporalFusionTransformer])
def test_pytorch_forecasting(kind, monkeypatch):
    monkeypatch.setattr("pytorch_forecasting.RecurrentNetwork", kind)
    rows = [
        {"time": t, "shop": str(shop), "price": np.cos(t / 5), "sales": 5 + shop + np.sin(t / 3)}
        for shop in range(3)
        for t in range(40)
    ]
    dataset = TimeSeriesDataSet(
        pd.DataFrame(rows),
        time_idx="time",
        target="sales",
        group_ids=["shop"],
        static_categoricals=["shop"],
        time_varying_known_reals=["price"],
        time_varying_unknown_reals=["sales"],
        min_encoder_length=2,
        max_encoder_length=12,
        max_prediction_length=4,
    )
    trained = kind.from_dataset(dataset, hidden_size=8).eval()
    save_checkpoint(trained, "forecaster.ckpt")
    program = follow("pytorch-forecasting", dataset=dataset)["program"]
    batch, _ = next(iter(dataset.to_dataloader(train=True, batch_size=len(dataset))))
    assert batch["encoder_lengths"].unique().tolist() == list(range(2, 13))
    assert_close(program(batch).prediction, trained(batch).prediction)


def test_rnnt():
    model = torchaudio.models.emformer_rnnt_model(
        input_dim=80,
        encoding_dim=24,
        num_symbols=6,
        segment_length=16,
        right_context_length=4,
        time_reduction_input_dim=8,
        time_reduction_stride=4,
        transformer_num_heads=2,
        transformer_ffn_dim=32,
        transformer_num_layers=2,
        transformer_dropout=0.1,
        transformer_activation="gelu",
        transformer_left_context_length=30,
        transformer_max_memory_size=0,
        transformer_weight_init_scale_strategy="depthwise",
        transformer_tanh_on_mem=True,
        symbol_embedding_dim=12,
        num_lstm_layers=2,
        lstm_layer_norm=True,
        lstm_layer_norm_epsilon=1e-3,
        lstm_dropout=0.3,
    )
    recipe = follow("torchaudio", model=model)
    pieces, one, blank = torch.randn(12, 1, 20, 80), torch.tensor([1]), 5
    predicted, _, state = model.predict(torch.tensor([[blank]]), one, None)
    history, want = None, []
    for piece in pieces:
        encoded, _, history = model.transcribe_streaming(piece, torch.tensor([20]), history)
        for frame in encoded.split(1, dim=1):
            for _ in range(3):
                token = int(model.join(frame, one, predicted, one)[0].argmax())
                if token == blank:
                    break
                want.append(token)
                predicted, _, state = model.predict(torch.tensor([[token]]), one, state)
    assert len(set(want)) > 1
    assert list(recipe["decode"](pieces)) == want


def test_silero_vad():
    vad, theirs = follow("Silero VAD")["vad"], silero_vad.load_silero_vad()
    time = torch.arange(16384) / 16000
    voice = sum(
        torch.sin(2 * torch.pi * 130 * k * (time + 0.1 * time**2)) / k for k in range(1, 20)
    )
    sounds = torch.stack([0.2 * voice * torch.sin(12 * time).abs(), 0.01 * torch.randn(16384)])
    for _ in range(2):
        for frame in sounds.split(512, dim=1):
            assert_close(vad(frame), theirs(frame, 16000), rtol=0, atol=1e-5)
        vad.reset_state()
        theirs.reset_states()
