"""Python floats, float64, integers, NaN and rounded lengths give PyTorch's numbers."""

import math

import pytest
import rnnvm
import torch
import torch.nn.functional as F

MODELS = []


@MODELS.append
def clock(x):
    now, steps = 0.0, 0
    while now < x.size(0) / 5:
        now += 0.1
        steps += 1
    return x * steps


@MODELS.append
def fraction_of_length(x):
    return x[: int(x.size(0) * 0.7)]


@MODELS.append
def rounded_lengths(x):
    n = x.size(0)
    return torch.tensor(
        [
            math.ceil(n * 0.1),
            math.floor(n / 0.1),
            int(round(n / 4)),
            int(n**0.5),
            int(math.log(n) / math.log(10.0)),
        ]
    )


@MODELS.append
def item_is_a_double(x):
    return torch.tensor((float(x[0, 0]) + 1e9) - 1e9)


@MODELS.append
def float_from_branch(x):
    scale = 0.1 if x.size(0) > 5 else 0.7
    return x.double() * scale


@MODELS.append
def timestamps(x):
    return (x.double() + 1.7e9).diff(dim=0)


@MODELS.append
def double_argmax(x):
    return (x.double() + 1e9).argmax(1)


@MODELS.append
def double_functions(x):
    y = x.double()
    return torch.stack(
        [
            y.exp(),
            y.tanh(),
            y.sigmoid(),
            y.abs().log10(),
            y.abs().sqrt(),
            y.erf(),
            y.abs().log2(),
            y.exp2(),
            y.atan2(y + 1),
            y % 0.1,
            y.abs().rsqrt(),
        ]
    )


@MODELS.append
def double_activations(x):
    y = x.double()
    return torch.stack(
        [
            F.leaky_relu(y, 0.1),
            F.elu(y, 0.3),
            F.softplus(y),
            F.gelu(y),
            F.silu(y),
            F.hardtanh(y, -0.1, 0.1),
            F.selu(y),
            F.hardsigmoid(y),
            F.threshold(y, 0.1, 0.3),
        ]
    )


@MODELS.append
def double_in_loop(x):
    h = torch.full([4], 1e9, dtype=torch.float64)
    for t in range(x.size(0)):
        h = h + x[t]
    return h - 1e9


@MODELS.append
def big_integers(x):
    return ((x * 100).long() + 2**53 + 1) % 1000


@MODELS.append
def bytes_over_float(x):
    return (x.abs() * 50).to(torch.uint8) / 255.0


@MODELS.append
def bytes_wrap(x):
    return (x.abs() * 50).to(torch.uint8) * 7 + 200


@MODELS.append
def scalar_int_times_float(x):
    return (x > 0).sum() * 0.1


@MODELS.append
def floor_division(x):
    y = (x * 9).long()
    return torch.stack([y // -4, y % -4, y.fmod(4), torch.div(y, 4, rounding_mode="trunc")])


@MODELS.append
def whole_powers(x):
    k = (x.abs() * 3).floor()
    return (
        torch.stack([2**k, 10**k, k**3, (k * k) ** 0.5, (-k) ** 2, (-2.0) ** k, k**k])
        .clamp(max=1e6)
        .long()
    )


@MODELS.append
def linspace_indices(x):
    return torch.linspace(0, x.size(0) - 1, 7).long()


@MODELS.append
def linspace_integers(x):
    return torch.linspace(-3, 30, x.size(0), dtype=torch.int64)


@MODELS.append
def nan_extremes(x):
    y = x.sqrt()
    return torch.stack(
        [
            y.min(1)[0],
            y.max(1)[0],
            y.amin(1),
            y.amax(1),
            torch.minimum(y, x)[:, 0],
            y.clamp(0.2, 0.5)[:, 1],
            y.relu()[:, 2],
        ]
    )


@MODELS.append
def nan_positions(x):
    y = x.sqrt()
    return torch.stack([y.argmin(1), y.argmax(1), y.min(1)[1], y.max(1)[1]])


@MODELS.append
def nan_signs(x):
    y = x.sqrt()
    return y.sign() + torch.linalg.vector_norm(y, 0, [1], True)


@pytest.mark.parametrize("model", MODELS)
def test_scripted(save, compare, model):
    examples = [torch.randn(n, 4) for n in (1, 7, 10, 30, 90, 1000)]
    is_double = model(examples[0]).dtype == torch.float64
    tolerance = {"rtol": 1e-11, "atol": 1e-11} if is_double else {}
    path = save(model, "script")
    compare(model, path, "T,4", examples, **tolerance)
    compare(model, path, "10,4", examples[2:3], **tolerance)


@pytest.mark.parametrize("route", ["trace", "export"])
@pytest.mark.parametrize("name", ["timestamps", "bytes_over_float", "scalar_int_times_float"])
def test_recorded_numbers_keep_their_type(save, compare, name, route):
    model = next(each for each in MODELS if each.__name__ == name)
    x = torch.randn(10, 4)
    compare(model, save(model, route, x), [], [x])


def tenths(x):
    return x * (float(x.size(0)) // 0.1)


@pytest.mark.parametrize("inputs", ["T", "10"])
def test_floor_division_of_floats_is_torchscripts(save, compare, inputs):
    path = save(tenths, "script")
    compare(torch.jit.load(path), path, inputs, [torch.ones(10)])


@pytest.mark.parametrize("scale", [0.7, 1.1, 2.1])
@pytest.mark.parametrize(
    ("mode", "shape"),
    [
        ("nearest", "1,2,T"),
        ("nearest-exact", "1,2,T"),
        ("linear", "1,2,T"),
        ("nearest", "1,2,T,7"),
        ("bilinear", "1,2,T,7"),
        ("bicubic", "1,2,T,7"),
    ],
)
def test_resizing(save, compare, mode, shape, scale):
    def model(x):
        return F.interpolate(x, scale_factor=scale, mode=mode)

    sizes = [[int(n) for n in shape.replace("T", t).split(",")] for t in ("7", "10", "90", "200")]
    examples = [torch.randn(each) for each in sizes]
    compare(model, save(model, "trace", torch.randn(sizes[0])), shape, examples)


@pytest.mark.parametrize("align_corners", [False, True])
def test_positions_in_a_long_signal_round_as_pytorchs(save, compare, align_corners):
    def model(x):
        return F.interpolate(x, size=44_100, mode="linear", align_corners=align_corners)

    x = torch.randn(1, 1, 16_000)
    compare(model, save(model, "trace", x), [], [x])


def total(x):
    return x.sum()


def spread(x):
    return x.std()


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (total, lambda: torch.full((20_000_000,), 0.1)),
        (spread, lambda: torch.randn(10_000) + 1e6),
    ],
)
def test_reductions_do_not_drift(save, model, make):
    x = make()
    got = rnnvm.compile(save(model, "script"), inputs="N").context()(x)
    assert float(got) == pytest.approx(float(model(x.double())), rel=1e-5)
