"""Pieces of a stream give PyTorch's answer for the whole sequence, as late as was asked."""

import random
import re

import pytest
import rnnvm
import torch
from torch import nn
from torch.nn import functional

CHANNELS = 3
ROWS = 3


class Part(nn.Module):
    """Maps [B, CHANNELS, T] to the same, at `rate` times the length."""

    def __init__(self, function, *layers, rate=1):
        super().__init__()
        self.function, self.layers, self.rate = function, nn.ModuleList(layers), rate

    def forward(self, x):
        return self.function(x, *self.layers)


def conv(taps, **options):
    return nn.Conv1d(CHANNELS, CHANNELS, taps, **options)


def padded_conv(rng):
    taps, stride, dilation = rng.randint(1, 5), rng.choice([1, 1, 2, 3]), rng.randint(1, 3)
    pads = (rng.randint(0, 8), rng.randint(0, 3))
    mode = rng.choice(["constant", "constant", "reflect", "replicate"])
    layer = conv(taps, stride=stride, dilation=dilation)
    return Part(lambda x, f: f(functional.pad(x, pads, mode)).tanh(), layer, rate=1 / stride)


def transposed_conv(rng):
    stride, crop = rng.randint(1, 4), rng.randint(0, 3)
    options = {"padding": rng.randint(0, 2), "dilation": rng.randint(1, 2)}
    layer = nn.ConvTranspose1d(CHANNELS, CHANNELS, rng.randint(1, 7), stride, **options)
    return Part(lambda x, f: f(x)[..., : -crop or None], layer, rate=stride)


def pool(rng):
    size, stride = rng.randint(2, 4), rng.randint(1, 3)
    options = (size, stride, rng.randint(0, size // 2))
    layer = rng.choice([nn.MaxPool1d(*options), nn.AvgPool1d(*options, count_include_pad=False)])
    return Part(lambda x, f: f(x), layer, rate=1 / stride)


def recurrence(rng):
    layer = rng.choice([nn.GRU, nn.LSTM, nn.RNN])(CHANNELS, CHANNELS, batch_first=True)
    return Part(lambda x, f: x + f(x.transpose(1, 2))[0].transpose(1, 2), layer)


@torch.jit.script
def smooth(x):
    state = torch.ones_like(x[:, :, 0])
    states = []
    for t in range(x.size(2)):
        state = torch.sin(state * 0.9 + x[:, :, t])
        states.append(state)
    return torch.stack(states, 2)


def loop(_):
    return Part(lambda x: smooth(x))


def running_sum(_):
    return Part(lambda x: (0.1 * x.cos().cumsum(2)).sin())


def shift(rng):
    k = rng.randint(1, 3)
    start = torch.randn(1, CHANNELS, k)

    def by_writing(x):
        y = x.clone()
        y[:, 1:, k:] = x[:, :2, :-k]
        y[:, 0, :k] = 0.25
        return y

    return Part(
        rng.choice(
            [
                by_writing,
                lambda x: x - functional.pad(x, (k, -k), value=0.5),
                lambda x: x + functional.pad(x, (-k, k)),
                lambda x: x * torch.cat([torch.ones_like(x[..., :k]), x[..., :-k]], 2),
                lambda x: x + torch.cat([x[..., :k], x[..., :-k]], 2),
                lambda x: torch.cat([start.expand(x.size(0), -1, -1), x], 2),
                lambda x: x[..., k:] - x[..., :-k],
            ]
        )
    )


def wavenet(rng):
    mode = rng.choice(["constant", "constant", "replicate"])

    def pad_once(x, *layers):
        y, skips = functional.pad(x, (7, 0), mode), 0
        for layer in layers:
            z = layer(y).tanh()
            y, skips = z + y[..., -z.size(2) :], skips + z[..., -x.size(2) :]
        return skips

    return Part(pad_once, *(conv(2, dilation=2**k) for k in range(3)))


def u_net(rng):
    def with_skip(x, down, middle, up):
        y = up(middle(down(x).relu()))
        return x[..., : y.size(2)] + y[..., : x.size(2)]

    up = nn.ConvTranspose1d(CHANNELS, CHANNELS, 4, 2, 1)
    return Part(with_skip, conv(4, stride=2, padding=1), recurrence(rng), up)


def spectral_mask(rng):
    size, hop = rng.choice([(8, 2), (8, 4), (9, 4), (70, 3)])
    window, center = torch.hamming_window(size), rng.random() < 0.6
    mode = rng.choice(["reflect", "constant"])

    def masked(x, layer):
        z = torch.stft(x.sum(1), size, hop, None, window, center, mode, return_complex=True)
        mask = layer(z.abs().transpose(1, 2))[0].transpose(1, 2)
        y = torch.istft(z * mask, size, hop, None, window, center)
        return y.unsqueeze(1) * torch.tensor([[0.5], [1.0], [-0.3]])

    return Part(masked, nn.GRU(size // 2 + 1, size // 2 + 1, batch_first=True))


def regrouping(rng):
    def in_blocks(x):
        blocks = x.unfold(2, 2, 2)
        return (blocks.flip(3) * blocks.sum(3, keepdim=True)).tanh().flatten(2)

    def across_channels(x, layer):
        rows = x.transpose(1, 2).reshape(-1, CHANNELS, 1)
        return layer(rows)[0].sum(2).reshape(x.size(0), -1, CHANNELS).transpose(1, 2)

    return rng.choice(
        [
            Part(in_blocks),
            Part(across_channels, nn.GRU(1, 2, batch_first=True, bidirectional=True)),
            Part(lambda x: x[..., 1::3], rate=1 / 3),
            Part(lambda x: functional.interpolate(x, scale_factor=3.0), rate=3),
        ]
    )


PARTS = [padded_conv, transposed_conv, pool, recurrence, loop, running_sum, shift, wavenet, u_net]
PARTS += [spectral_mask, regrouping]


def compile_stream(path, shape, spare=0):
    """Compiles with `spare` more than the delay that the refusal asks for."""
    options = {"inputs": [shape], "stream": True, "trust_input": True}
    try:
        rnnvm.compile(path, **options)
        needed = 0
    except rnnvm.Error as refusal:
        asked = re.search(r"Add delay=(\d+)", str(refusal))
        assert asked, refusal
        needed = int(asked[1])
        with pytest.raises(rnnvm.Error, match=f"Add delay={needed},"):
            rnnvm.compile(path, **options, delay=needed - 1)
    return rnnvm.compile(path, **options, delay=needed + spare)


def feed(context, x, hop, rng):
    pieces = []
    while x.size(-1) > 0:
        count = hop * rng.choice([0, 1, 1, 1, 2, 5, 17])
        pieces.append(context(x[..., :count]))
        x = x[..., count:]
    return torch.cat(pieces, -1)


def expect_late(got, model, x, delay):
    want = functional.pad(model(x), (delay, 0))[..., : got.size(-1)]
    assert got.size(-1) > delay
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", [*range(120), 344])
@torch.no_grad()
def test_random_model(seed, save):
    rng = random.Random(seed)
    model = nn.Sequential(*(rng.choice(PARTS)(rng) for _ in range(rng.randint(1, 4)))).eval()
    path = save(model, "trace", torch.randn(2, CHANNELS, 2999))
    program = compile_stream(path, f"B,{CHANNELS},T", rng.choice([0, 0, 1, 5]))
    hop, delay = program.hop, program.delay
    rate = torch.tensor([part.rate for part in model], dtype=torch.float64).prod().item()
    length = hop * (int((delay + 40) / rate / hop) + 30)
    x = torch.randn(ROWS, CHANNELS, 2 * length)
    # The cut may fall within the warm-up.
    cut = hop * rng.choice([1, 2, length // hop])

    context = program.context()
    first = feed(context, x[..., :cut], hop, rng)
    restored = program.context()
    restored.restore_state(context.save_state())
    whole = torch.cat([first, feed(restored, x[..., cut:], hop, rng)], -1)
    assert whole.size(-1) == round(rate * x.size(-1))
    expect_late(whole, model, x, delay)

    if program.states:
        context.reset_state(row=1)
    rest = feed(context, x[..., cut:], hop, rng)
    expect_late(torch.cat([first, rest], -1)[::2], model, x[::2], delay)
    expect_late(rest[1:2], model, x[1:2, :, cut:], delay)


@pytest.mark.parametrize(
    ("part", "hop", "delay"),
    [
        (lambda: wavenet(random.Random(0)), 1, 0),
        (lambda: conv(5, padding=2, padding_mode="reflect"), 1, 2),
        (lambda: conv(4), 1, 3),
        (lambda: conv(6, stride=3, padding=3), 3, 0),
        (lambda: nn.ConvTranspose1d(CHANNELS, CHANNELS, 8, 4, 2), 1, 2),
        (lambda: nn.Sequential(nn.ReplicationPad1d((2, 0)), conv(3)), 1, 0),
        (lambda: nn.Sequential(*[nn.ReflectionPad1d((2, 0)), conv(3)] * 3), 1, 2),
    ],
)
@pytest.mark.parametrize("route", ["trace", "export"])
def test_the_delay_is_the_least_possible(part, hop, delay, route, save):
    sizes = {"dynamic_shapes": ({0: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO},)}
    model = nn.Sequential(part()).eval()
    path = save(model, route, torch.randn(2, CHANNELS, 60), **(sizes if route == "export" else {}))
    program = compile_stream(path, f"B,{CHANNELS},T")
    assert (program.hop, program.delay) == (hop, delay)
    x = torch.randn(ROWS, CHANNELS, 60)
    expect_late(feed(program.context(), x, hop, random.Random(1)), model, x, delay)


def written_in_slices(x):
    y = x.clone()
    y[:, 0] = y[:, 0].sigmoid()
    y[:, 1:3] = y[:, 1:3] * 2
    shifted = torch.zeros_like(y)
    shifted[..., 1:] = y[..., :-1]
    return shifted


def test_writes_to_slices_stream_from_onnx(tmp_path):
    pytest.importorskip("onnx")
    path, x = tmp_path / "model.onnx", torch.randn(2, CHANNELS, 20)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "B", 2: "T"}}}
    torch.onnx.export(Part(written_in_slices), (x,), path, **axes, dynamo=False)
    context = rnnvm.compile(path, stream=True, trust_input=True).context()
    expect_late(feed(context, x, 1, random.Random(0)), written_in_slices, x, 0)


@pytest.mark.parametrize(("crop", "late"), [(2, 0), (4, 0), (1, 1)])
def test_a_last_frame_is_as_of_the_latest_complete_one(crop, late, save):
    model = Part(lambda x, f: f(x)[..., :-crop][..., -1], conv(3, padding=2))
    x = torch.randn(2, CHANNELS, 12)
    program = compile_stream(save(model, "trace", x), f"B,{CHANNELS},T")
    context = program.context()
    assert program.delay == late
    for end in (4, 8, 12):
        want = model.layers[0](x)[..., end + 1 - crop - late]
        torch.testing.assert_close(context(x[..., end - 4 : end]), want)


def test_a_piece_must_be_whole_hops(save):
    path = save(conv(8, stride=4, padding=4), "trace", torch.randn(2, CHANNELS, 40))
    with pytest.raises(rnnvm.Error, match="has 6 positions.* multiple of the hop, 4"):
        compile_stream(path, f"B,{CHANNELS},T").context()(torch.randn(1, CHANNELS, 6))


def normalised_so_far(x):
    return x.cumsum(2) / torch.arange(1, x.size(2) + 1)


def test_positions_count_on_from_piece_to_piece(save):
    program = compile_stream(save(normalised_so_far, "script"), "B,3,T")
    x = torch.randn(2, 3, 50)
    expect_late(feed(program.context(), x, 1, random.Random(0)), normalised_so_far, x, 0)


def doubled_if_long(x):
    return x * 2 if x.size(2) > 5 else x


def test_a_branch_on_the_length_waits_until_it_is_settled(save):
    assert compile_stream(save(doubled_if_long, "script"), "B,3,T").delay == 5


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.flip(2), "reverses time"),
        (lambda x: x - x.mean(2, keepdim=True), "reduces or mixes the whole sequence"),
        (lambda x: x - x[..., :1], "by their place"),
        (lambda x: x.roll(2, 2), "end of the whole sequence"),
        (lambda x: torch.cat([x, x.sin()], 2), "one sequence after the end of another"),
        (lambda x: x[..., : x.size(2) // 2], "do not keep pace"),
        (lambda x: x.transpose(1, 2) @ x, "pairs frames|mixes the whole sequence"),
        (lambda x: x / x.size(2), "sequence's length"),
    ],
)
def test_a_refusal_gives_the_reason(function, reason, save):
    path = save(function, "trace", torch.randn(2, CHANNELS, 41))
    with pytest.raises(rnnvm.Error, match=rf"line \d+\): cannot stream, because .*({reason})"):
        rnnvm.compile(path, inputs=[f"B,{CHANNELS},T"], stream=True, delay=100)
