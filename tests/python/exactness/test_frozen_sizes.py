"""A size that differs from the export's gives PyTorch's numbers, or a refusal."""

import math

import pytest
import rnnvm
import torch
import torch.nn.functional as F

TABLE = torch.arange(512.0).view(64, 8).sin()
WEIGHT = TABLE[:8].clone()
KERNEL = torch.arange(192.0).view(8, 8, 3).cos() / 8
EXAMPLE = (2, 12, 8)


def unrolled(x):
    h = torch.zeros_like(x[:, 0])
    for t in range(x.size(1)):
        h = torch.tanh(h + x[:, t] / (t + 1))
    return h


def heads(x):
    b, t, _ = x.shape
    q = x.view(b, t, 2, -1).transpose(1, 2)
    return ((q @ q.transpose(2, 3) / 2).softmax(-1) @ q).transpose(1, 2).reshape(b, t, 8)


# A trace records how these read the size. An export records a number.
READ_THE_SIZE = {
    "index_of_the_last": lambda x: x.gather(1, (x > 0).long() * (x.size(1) - 1)),
    "zeros_of_that_size": lambda x: torch.cat(
        [x, x.new_zeros(x.size(1), 2, 8).cos().transpose(0, 1)], 1
    ),
    "crop_longer_than_the_example": lambda x: x.tanh()[:, :25],
    "last_by_size": lambda x: x[:, x.size(1) - 1],
    "first_half": lambda x: x[:, : x.size(1) // 2],
    "all_but_two": lambda x: x[:, -(x.size(1) - 2) :],
    "crop_after_conv": lambda x: F.conv1d(x.mT, KERNEL, padding=2)[..., : x.size(1)],
    "mean": lambda x: x.sum(1) / x.size(1),
    "mean_with_epsilon": lambda x: x.sum(1) / (x.size(1) + 1e-3),
    "mean_then_linear": lambda x: (x.sum(1) @ WEIGHT) / x.size(1),
    "variance": lambda x: (x - x.mean(1, True)).square().sum(1) / (x.size(1) - 1),
    "root_scale": lambda x: x * x.size(1) ** -0.5,
    "argmax_from_end": lambda x: x.size(1) - 1 - x.argmax(1),
    "length_as_feature": lambda x: torch.cat([x, torch.full_like(x, x.size(1))], -1),
    "position_table": lambda x: x + TABLE[: x.size(1)],
    "pad_to_fixed": lambda x: F.pad(x, (0, 0, 0, 40 - x.size(1))),
    "pad_by_cat": lambda x: torch.cat([x, x.new_zeros(2, 40 - x.size(1), 8)], 1),
    "repeat_summary": lambda x: x.mean(1, True).repeat(1, x.size(1), 1),
    "resize_double": lambda x: F.interpolate(x.mT, size=2 * x.size(1)),
    "view_pairs": lambda x: x.reshape(2, x.size(1) // 2, -1),
    "heads": heads,
}
# Both record a number.
FREEZE_THE_SIZE = {
    "mean_by_len": lambda x: x.sum(1) / len(x[0]),
    "first_third": lambda x: x[:, : int(x.size(1)) // 3],
    "last_70_percent": lambda x: x[:, -int(x.size(1) * 0.7) :],
    "log_scale": lambda x: x * math.log(x.size(1)),
    "flip_by_list": lambda x: x[:, list(range(x.size(1)))[::-1]],
    "full_max_pool": lambda x: F.max_pool1d(x.mT, int(x.size(1))),
    "half_pool": lambda x: F.avg_pool1d(x.mT, int(x.size(1)) // 2),
    "roll_all_but_one": lambda x: x.roll(int(x.size(1)) - 1, 1),
    "stack_summary": lambda x: torch.stack([x.mean(1)] * x.size(1), 1),
    "unrolled": unrolled,
}
IGNORE_THE_SIZE = {
    "last_frame": lambda x: x[:, -1],
    "differences": lambda x: x[:, 1:] - x[:, :-1],
    "causal_crop": lambda x: F.conv1d(x.mT, KERNEL, padding=2)[..., :-2],
    "causal_pad": lambda x: F.conv1d(F.pad(x.mT, (2, 0)), KERNEL),
    "lookahead": lambda x: F.conv1d(F.pad(x.mT, (0, 2)), KERNEL),
    "every_other": lambda x: x[:, ::2],
    "flip": lambda x: x.flip(1),
    "statistics": lambda x: torch.cat([x.mean(1), x.std(1), x.amax(1)], -1),
    "attention": lambda x: (x @ x.mT / math.sqrt(8)).softmax(-1) @ x,
    "masked_mean": lambda x: (x * (x > 0)).sum(1) / ((x > 0).sum(1) + 1e-6),
    "scales": lambda x: (x * 0.5 + 1) / 255,
    "decibels": lambda x: 20 * (x.square().mean(1) + 1e-6).log10(),
    "view_heads": lambda x: x.view(2, -1, 2, 4).sum(2),
    "rows_and_back": lambda x: (x.reshape(-1, 8) @ WEIGHT).view(2, -1, 8),
    "pool": lambda x: F.max_pool1d(x.mT, 2),
    "group_norm": lambda x: F.group_norm(x.mT, 2),
    "upsample": lambda x: F.interpolate(x.mT, scale_factor=2.0),
}


def examples():
    return [torch.randn(2, length, 8) for length in (6, 30)]


def assert_refused(path):
    for inputs in ("2,T,8", "2,30,8"):
        with pytest.raises(rnnvm.Error, match=r"(node '|line \d).*(inputs=|trust_input=True)"):
            rnnvm.compile(path, inputs=inputs)


@pytest.mark.parametrize("name", READ_THE_SIZE)
def test_a_size_that_is_read_is_free_only_in_a_trace(save, compare, name):
    model = READ_THE_SIZE[name]
    compare(model, save(model, "trace", torch.randn(EXAMPLE)), "2,T,8", examples())
    assert_refused(save(model, "export", torch.randn(EXAMPLE)))


@pytest.mark.parametrize("route", ["trace", "export"])
@pytest.mark.parametrize("name", FREEZE_THE_SIZE)
def test_a_frozen_size_cannot_change(save, compare, name, route):
    model = FREEZE_THE_SIZE[name]
    path = save(model, route, torch.randn(EXAMPLE))
    assert_refused(path)
    compare(model, path, "2,12,8", [torch.randn(EXAMPLE)])


@pytest.mark.parametrize("route", ["trace", "export"])
@pytest.mark.parametrize("name", IGNORE_THE_SIZE)
def test_any_other_size_can(save, compare, name, route):
    model = IGNORE_THE_SIZE[name]
    path = save(model, route, torch.randn(EXAMPLE))
    compare(model, path, "2,T,8", examples())
    compare(model, path, "2,30,8", examples()[1:])


class CropAfterEllipsis(torch.nn.Module):
    def forward(self, x):
        return x.transpose(1, 2)[..., :25]


class CropOfALongerAxis(torch.nn.Module):
    def forward(self, x):
        return torch.cat([x, x], 1)[:, :50]


class CropOfFeatures(torch.nn.Module):
    def forward(self, x):
        return x.tanh()[..., :8]


def test_a_dropped_crop_is_suspect_only_along_the_changed_size(save, compare):
    for model in (CropAfterEllipsis(), CropOfALongerAxis()):
        assert_refused(save(model, "export", torch.randn(EXAMPLE)))
    model = CropOfFeatures()
    compare(model, save(model, "export", torch.randn(EXAMPLE)), "2,T,8", examples())


def test_trust_input_overrules_a_suspicion(save, compare):
    def model(x):
        return x[:, 3:]

    path = save(model, "export", torch.randn(EXAMPLE))
    assert_refused(path)
    compare(model, path, "2,T,8", examples(), trust_input=True)


def test_trust_input_does_not_overrule_a_certainty(save):
    path = save(READ_THE_SIZE["position_table"], "export", torch.randn(EXAMPLE))
    with pytest.raises(rnnvm.Error, match="depends on T being 12"):
        rnnvm.compile(path, inputs="2,T,8", trust_input=True)


@pytest.mark.parametrize(("length", "message"), [(6, "from 8"), (42, "up to 40"), (13, r"2\*n")])
def test_recorded_ranges_are_checked(save, compare, length, message):
    model = READ_THE_SIZE["mean"]
    sizes = ({1: 2 * torch.export.Dim("n", min=4, max=20)},)
    path = save(model, "export", torch.randn(EXAMPLE), dynamic_shapes=sizes)
    compare(model, path, [], [torch.randn(2, 8, 8), torch.randn(2, 40, 8)])
    with pytest.raises(rnnvm.Error, match=message):
        rnnvm.compile(path).context()(torch.randn(2, length, 8))


LONE_FILLS = {
    "zeros": lambda x: x.new_zeros(x.size(0), 3),
    "ones": lambda x: x.new_ones(x.size(0), 3),
    "vector": lambda x: x.new_zeros(x.size(0)),
    "last_axis": lambda x: x.new_zeros(3, x.size(0)),
    "stacked": lambda x: torch.stack([x.new_zeros(x.size(0), 3)] * 2),
    "plus_bias": lambda x: x.new_zeros(x.size(0), 8) + WEIGHT[0],
    "plus_sum": lambda x: x.new_zeros(x.size(0), 8) + x.sum((0, 1)),
    "product": lambda x: (x.new_zeros(x.size(0), 8) @ WEIGHT + WEIGHT[1]).tanh(),
    "summed": lambda x: (x.new_zeros(x.size(0), 8) + x.amax((0, 1))).sum(0),
    "counted": lambda x: x.new_ones(x.size(0)).sum() + x.amax(),
}


@pytest.mark.parametrize("route", ["export", "dynamo"])
@pytest.mark.parametrize("batch", [1, 5, 8])
@pytest.mark.parametrize("name", LONE_FILLS)
def test_a_fill_that_never_meets_the_changed_size_is_refused(save, name, batch, route):
    if (name, route) == ("counted", "dynamo"):
        pytest.skip("the file has a bare number, which the rules for operands judge")
    path = save(lambda x: (x @ WEIGHT, LONE_FILLS[name](x)), route, torch.randn(batch, 12, 8))
    with pytest.raises(rnnvm.Error, match=f"B being {batch}"):
        rnnvm.compile(path, inputs="B,12,8")
