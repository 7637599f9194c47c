#!/usr/bin/env python3
"""Writes the fixtures of amp models, with the answers of the same networks in PyTorch.

Each signal is split into calls, so the programs must carry their state.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

FIXTURES = Path(__file__).parent / "fixtures"
BATCH, CALLS, FRAMES = 2, 4, 5


def write(name, model, channels, network, silence=0):
    x = torch.randn(BATCH, CALLS * FRAMES, channels)
    y = network(functional.pad(x, (0, 0, silence, 0)))[:, silence:]
    folder = FIXTURES / Path(name).stem
    folder.mkdir(exist_ok=True)
    for file, signal in [("inputs", x), ("outputs", y)]:
        np.savez(folder / file, torch.stack(signal.split(FRAMES, 1)).numpy())
    (folder / "flags").write_text("--steps\n")
    text = json.dumps(model, default=lambda tensor: tensor.double().round(decimals=8).tolist())
    (folder / f"model{Path(name).suffix}").write_text(text + "\n")


def causal(conv, x):
    reach = (conv.kernel_size[0] - 1) * conv.dilation[0]
    return conv(functional.pad(x.mT, (reach, 0))).mT


def flat(*tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def rtneural():
    conv, dense = nn.Conv1d(2, 4, 3, dilation=2, groups=2), nn.Linear(2, 1)
    gru, lstm = nn.GRU(4, 3, batch_first=True), nn.LSTM(3, 2, batch_first=True)
    scale, shift, mean, variance, slopes = torch.rand(5, 4)
    update_first = [3, 4, 5, 0, 1, 2, 6, 7, 8]
    w, r, *biases = (weight[update_first] for weight in gru.parameters())
    kernel, recurrent, bias, other_bias = lstm.parameters()

    def layer(kind, size, *weights, **more):
        return {"type": kind, "shape": [None, None, size], "weights": weights, **more}

    window = {"kernel_size": [3], "dilation": [2], "groups": 2, "activation": "elu"}
    layers = [
        layer("unknown", 2),
        layer("conv1d", 4, conv.weight.permute(2, 1, 0), conv.bias, **window),
        layer("batchnorm", 4, scale, shift, mean, variance, epsilon=0.5),
        layer("prelu", 4, slopes[None]),
        layer("gru", 3, w.T, r.T, torch.stack(biases), activation="tanh"),
        layer("activation", 3, activation="softmax"),
        layer("lstm", 2, kernel.T, recurrent.T, bias + other_bias, activation=""),
        layer("dense", 1, dense.weight.T, dense.bias),
    ]

    def network(x):
        x = x * torch.tensor([0.1, 1])
        y = (functional.elu(causal(conv, x)) - mean) / (variance + 0.5).sqrt() * scale + shift
        y = gru(torch.where(y < 0, y * slopes, y))[0].softmax(-1)
        return (dense(lstm(y)[0]) + x[..., :1]) * 10

    gains = {"in_skip": 1, "in_gain": -20, "out_gain": 20, "metadata": {"samplerate": "44100"}}
    write("amp_aidax.json", {"in_shape": [None, None, 2], **gains, "layers": layers}, 2, network)


def guitarml():
    net = nn.ModuleDict({"rec": nn.GRU(2, 3, 2, batch_first=True), "lin": nn.Linear(3, 1, False)})
    about = {"model": "SimpleRNN", "unit_type": "GRU", "input_size": 2, "hidden_size": 3}
    about |= {"num_layers": 2, "output_size": 1, "skip": 1, "bias_fl": False}
    model = {"model_data": about, "state_dict": net.state_dict()}
    write("amp_guitarml.json", model, 2, lambda x: net.lin(net.rec(x)[0]) + x[..., :1])


def nam_lstm():
    lstm, head = nn.LSTM(1, 3, 2, batch_first=True), nn.Linear(3, 1)
    # This state is not at rest, so the silence matters.
    h, c = torch.randn(2, 2, 1, 3)
    weights = []
    for k, (w, r, bias, other_bias) in enumerate(lstm.all_weights):
        weights += [torch.cat([w, r], 1), bias + other_bias, h[k], c[k]]
    config = {"input_size": 1, "hidden_size": 3, "num_layers": 2}
    model = {"version": "0.5.2", "architecture": "LSTM", "config": config}
    model["weights"] = flat(*weights, *head.parameters())
    start = (h.repeat(1, BATCH, 1), c.repeat(1, BATCH, 1))
    write("amp_nam_lstm.nam", model, 1, lambda x: head(lstm(x, start)[0]), silence=24000)


def nam_wavenet():
    """A gated array in the first spelling, and then one with the later settings."""
    first = {"input_size": 1, "channels": 2, "kernel_size": 2, "dilations": [1, 7], "gated": True}
    first |= {"activation": "Tanh", "head_size": 4, "head_bias": False, "condition_size": 1}
    second = {"input_size": 2, "channels": 4, "bottleneck": 2, "kernel_sizes": [3, 2]}
    second |= {"dilations": [2, 1], "groups_input": 2, "condition_size": 1, "gating_mode": "none"}
    second |= {"activation": [{"type": "LeakyReLU", "negative_slope": 0.3}, "Softsign"]}
    second |= {"head1x1": {"active": True, "out_channels": 4, "groups": 1}}
    second |= {"head": {"out_channels": 1, "kernel_size": 3, "bias": True}}
    second |= {"conv_pre_film": {"active": False}}
    convs = []

    def conv(x, outputs, taps=1, **more):
        convs.append(nn.Conv1d(x.shape[-1], outputs, taps, **more))
        return causal(convs[-1], x)

    def network(signal):
        x, head = conv(signal, 2, bias=False), 0
        for dilation in first["dilations"]:
            z = conv(x, 4, 2, dilation=dilation) + conv(signal, 4, bias=False)
            z = z[..., :2].tanh() * z[..., 2:].sigmoid()
            x, head = x + conv(z, 2), head + z
        head, x = conv(head, 4, bias=False), conv(x, 4, bias=False)
        for taps, dilation, activate in [(3, 2, nn.LeakyReLU(0.3)), (2, 1, nn.Softsign())]:
            z = conv(x, 2, taps, dilation=dilation, groups=2) + conv(signal, 2, bias=False)
            x, head = x + conv(activate(z), 4), head + conv(activate(z), 4)
        y = conv(head, 1, 3) * 0.5
        model["weights"] = flat(*nn.ModuleList(convs).parameters(), torch.tensor(0.5))
        return y

    config = {"layers": [first, second], "head": None, "head_scale": 0.5}
    model = {"version": "0.7.0", "architecture": "WaveNet", "config": config, "sample_rate": 96000}
    sizes = {"submodels": [{"max_value": 1.0, "model": model}]}
    container = {"version": "0.7.0", "architecture": "SlimmableContainer", "config": sizes}
    write("amp_nam_wavenet.nam", container, 1, network, silence=32)


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        for make in (rtneural, guitarml, nam_lstm, nam_wavenet):
            make()
