"""A loop that an export unrolled gives PyTorch's numbers at other lengths, or a refusal."""

import pytest
import rnnvm
import torch
import torch.nn.functional as F
from torch import nn

WIDTH = 8


class Cells(nn.Module):
    """Weights for any of the functions below."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.a, self.b, self.c = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.joined = nn.Linear(2 * WIDTH, 4 * WIDTH)
        self.lstm = nn.LSTMCell(WIDTH, WIDTH)
        self.gru = nn.GRUCell(WIDTH, WIDTH)
        self.start = nn.Parameter(torch.randn(WIDTH))
        self.eval().requires_grad_(False)

    def forward(self, x):
        return self.function(self, x)


def zeros(x):
    return x.new_zeros(x.size(0), WIDTH)


def steps(m, rows, h):
    outputs = []
    for row in rows:
        h = torch.sin(m.a(row) + m.b(h)) * 0.9 + h * torch.sigmoid(m.c(row)) * 0.3
        outputs.append(h)
    return outputs


def rows_of(x):
    return [x[:, t] for t in range(x.size(1))]


def plain(m, x):
    return torch.stack(steps(m, rows_of(x), zeros(x)), 1)


def backwards(m, x):
    return torch.stack(steps(m, rows_of(x)[::-1], zeros(x))[::-1], 1)


def two_directions_by_step(m, x):
    forward = steps(m, rows_of(x), zeros(x))
    backward = steps(m, rows_of(x)[::-1], zeros(x))[::-1]
    return torch.stack([f * b for f, b in zip(forward, backward, strict=True)], 1)


def stock_cells(m, x):
    h = c = g = zeros(x)
    outputs = []
    for row in x.unbind(1):
        h, c = m.lstm(row, (h, c))
        g = m.gru(h, g)
        outputs.append(g)
    return torch.stack(outputs, 1) + c[:, None]


def hard_lstm(m, x):
    h = c = zeros(x)
    outputs = []
    for row in rows_of(x):
        i, f, g, o = m.joined(torch.cat([row, h], 1)).chunk(4, 1)
        c = F.hardsigmoid(f) * c + F.hardsigmoid(i) * F.softsign(g)
        h = F.hardsigmoid(o) * torch.relu(c)
        outputs.append(h)
    return torch.stack(outputs, 1)


def into_a_buffer(m, x):
    y = torch.zeros(x.size(0), x.size(1), WIDTH)
    for t, h in enumerate(steps(m, rows_of(x), zeros(x))):
        y[:, t] = h
    return y + x


def slices(m, x):
    h = zeros(x)[:, None]
    outputs = []
    for t in range(x.size(1)):
        h = torch.tanh(m.a(x[:, t : t + 1]) - m.b(h) * h)
        outputs.append(h)
    return torch.cat(outputs, 1)


def first_step_apart(m, x):
    outputs = [m.c(x[:, 0])]
    return torch.stack(outputs + steps(m, rows_of(x)[1:], outputs[0]), 1)


def spiking(m, x):
    """The output is a step behind the input."""
    current = voltage = zeros(x)
    outputs = []
    for row in rows_of(x):
        voltage = 0.7 * voltage + current - (voltage > 0.6).float()
        current = 0.8 * current + m.a(row)
        outputs.append(voltage)
    return torch.stack(outputs, 1)


def second_order(m, x):
    before = last = earlier_row = zeros(x)
    outputs = []
    for row in rows_of(x):
        before, last = last, torch.tanh(m.a(last) - 0.3 * before + row * earlier_row)
        earlier_row = row
        outputs.append(last)
    return torch.stack(outputs, 1)


def matrix_state(m, x):
    memory = x.new_zeros(x.size(0), WIDTH, WIDTH)
    peak = zeros(x) - 1e30
    outputs = []
    for row in rows_of(x):
        outputs.append((memory @ m.c(row)[..., None])[..., 0] + torch.exp(peak))
        peak = torch.maximum(peak - 0.3, -row.abs())
        memory = memory * 0.9 + m.a(row)[:, :, None] * m.b(row)[:, None]
    return torch.stack(outputs, 1)


def running_product(m, x):
    product = torch.ones_like(x[:, 0])
    for row in rows_of(x):
        product = product * torch.cos(row)
    return product


STREAMS = {
    "plain": plain,
    "two_layers": lambda m, x: plain(m, F.layer_norm(plain(m, x) + x, (WIDTH,))),
    "learned_start": lambda m, x: torch.stack(steps(m, rows_of(x), m.start.expand_as(x[:, 0])), 1),
    "time_major": lambda m, x: torch.stack(steps(m, x.transpose(0, 1), zeros(x))).transpose(0, 1),
    "no_state": lambda m, x: torch.stack([m.a(row).tanh() for row in rows_of(x)], 1),
    **{f.__name__: f for f in (hard_lstm, into_a_buffer, slices, spiking)},
    **{f.__name__: f for f in (second_order, matrix_state)},
}
ROLLS = {
    **STREAMS,
    "last_only": lambda m, x: m.c(steps(m, rows_of(x), zeros(x))[-1]),
    "last_of_backwards": lambda m, x: steps(m, rows_of(x)[::-1], zeros(x))[-1],
    "start_from_data": lambda m, x: torch.stack(steps(m, rows_of(x), x.mean(1)), 1),
    "two_directions": lambda m, x: torch.cat([plain(m, x), backwards(m, x)], -1),
    **{f.__name__: f for f in (backwards, two_directions_by_step, stock_cells)},
    **{f.__name__: f for f in (first_step_apart, running_product)},
}


def varying(change):
    """A loop whose step `t` of `n` goes through `change`."""

    def function(m, x):
        h, n = zeros(x), int(x.size(1))
        for t in range(n):
            h = change(torch.tanh(m.a(h) + x[:, t]), t, n)
        return h

    return function


def mean_of_steps(m, x):
    return sum(steps(m, rows_of(x), zeros(x))) / int(x.size(1))


DOES_NOT_ROLL = {
    "scale_by_step": varying(lambda h, t, n: h / (t + 1)),
    "scale_by_length": varying(lambda h, t, n: h / n),
    "every_other_step": varying(lambda h, t, n: -h if t % 2 else h),
    "late_step_apart": varying(lambda h, t, n: h.cos() if t == n - 2 else h),
    "half_way_apart": varying(lambda h, t, n: h.cos() if t == n // 2 else h),
    "mean_of_steps": mean_of_steps,
    "middle_output": lambda m, x: plain(m, x) + steps(m, rows_of(x), zeros(x))[-2][:, None],
    "last_row_by_number": lambda m, x: plain(m, x) + x[:, int(x.size(1)) - 1, None],
    "all_but_the_last_row": lambda m, x: steps(m, rows_of(x)[:-1], zeros(x))[-1],
    "back_from_the_last_but_one": lambda m, x: steps(m, rows_of(x)[-2::-1], zeros(x))[-1],
    "steps_side_by_side": lambda m, x: torch.cat(steps(m, rows_of(x), zeros(x)), 1),
    "table_of_positions": lambda m, x: stock_cells(m, x) + m.a.weight[: int(x.size(1))],
    "repeated_summary": lambda m, x: torch.stack([plain(m, x).mean(1)] * int(x.size(1)), 1),
}
ROUTES = ["trace", "export"]


def sequences(*lengths):
    return [torch.randn(2, length, WIDTH) for length in lengths]


@pytest.mark.parametrize(("route", "exported"), [("trace", 5), ("export", 7)])
@pytest.mark.parametrize("name", ROLLS)
def test_an_unrolled_loop_takes_any_length(save, compare, name, exported, route):
    model = Cells(ROLLS[name])
    path = save(model, route, *sequences(exported))
    compare(model, path, "2,T,8", sequences(1, 2, exported, 19))
    compare(model, path, "2,T,8", sequences(9), trust_input=True)
    for length in (3, exported, 11):
        compare(model, path, f"2,{length},8", sequences(length))


@pytest.mark.parametrize("name", ["plain", "backwards"])
def test_a_decomposed_stack_rolls(compare, tmp_path, name):
    model = Cells(ROLLS[name])
    exported = torch.export.export(model, tuple(sequences(6))).run_decompositions()
    torch.export.save(exported, tmp_path / "model.pt2")
    compare(model, tmp_path / "model.pt2", "2,T,8", sequences(1, 13))


class Remembers(Cells):
    def __init__(self):
        super().__init__(None)
        self.register_buffer("h", torch.ones(2, WIDTH))

    def forward(self, x):
        outputs = steps(self, rows_of(x), self.h.clone())
        self.h.copy_(outputs[-1])
        return torch.stack(outputs, 1)


def test_the_final_state_reaches_a_buffer(save, compare):
    model = Remembers()
    compare(model, save(model, "export", *sequences(5)), "2,T,8", sequences(3, 1, 9))


@pytest.mark.parametrize("name", STREAMS)
def test_it_streams(save, name):
    model = Cells(STREAMS[name])
    path = save(model, "trace", *sequences(6))
    context = rnnvm.compile(path, inputs="B,T,8", stream=True).context()
    x = torch.randn(3, 14, WIDTH)
    pieces = [context(piece) for piece in x.split([1, 5, 2, 6], 1)]
    torch.testing.assert_close(torch.cat(pieces, 1), model(x), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", DOES_NOT_ROLL)
def test_a_loop_that_depends_on_its_length_keeps_it(save, compare, name, route):
    model = Cells(DOES_NOT_ROLL[name])
    path = save(model, route, *sequences(8))
    with pytest.raises(rnnvm.Error, match="T being 8"):
        rnnvm.compile(path, inputs="2,T,8")
    compare(model, path, "2,8,8", sequences(8))


def reading(read, skipped=0):
    """A loop whose step `t` takes `read(x, t, T)`. In a trace, T stays a tensor."""

    def function(m, x):
        rows = [read(x, t, x.size(1)) for t in range(x.size(1) - skipped)]
        return steps(m, rows, zeros(x))[-1]

    return Cells(function)


COUNTED_FROM_THE_END = {
    "negative": lambda x, t, n: x[:, -1 - t],
    "select": lambda x, t, n: x[:, n - 1 - t],
}
HIDDEN_POSITIONS = {
    "narrow": lambda x, t, n: x.narrow(1, n - 1 - t, 1)[:, 0],
    "rotated": lambda x, t, n: x[:, (t + n // 2) % n],
    "suffix": lambda x, t, n: x[:, n - 1 - t :].mean(1),
    "prefix": lambda x, t, n: x[:, : n - t].mean(1),
    "mask": lambda x, t, n: (x * (torch.arange(n) == t)[:, None]).sum(1),
    "lengths": lambda x, t, n: x[torch.arange(2), (x[..., 0] < 99).sum(1) - 1 - t],
}


@pytest.mark.parametrize("trust_input", [False, True])
@pytest.mark.parametrize("name", COUNTED_FROM_THE_END)
def test_a_traced_loop_that_counts_from_the_end_rolls(save, compare, name, trust_input):
    model = reading(COUNTED_FROM_THE_END[name])
    path = save(model, "trace", *sequences(8))
    compare(model, path, "2,T,8", sequences(1, 8, 13), trust_input=trust_input)
    compare(model, path, "2,11,8", sequences(11), trust_input=trust_input)


@pytest.mark.parametrize(
    "model",
    [
        *(reading(read) for read in HIDDEN_POSITIONS.values()),
        *(reading(read, skipped=3) for read in (COUNTED_FROM_THE_END | HIDDEN_POSITIONS).values()),
    ],
)
def test_steps_without_literal_positions_keep_their_length(save, model):
    path = save(model, "trace", *sequences(8))
    for inputs in ("2,T,8", "2,11,8"):
        with pytest.raises(rnnvm.Error, match="may depend on .* being 8"):
            rnnvm.compile(path, inputs=inputs)


def decoder(m, x):
    return steps(m, [x.mean(1)] * int(x.size(1)), zeros(x))[-1]


def growing_decoder(m, x):
    y = x.mean(1, keepdim=True)
    for _ in range(x.size(1) - 1):
        y = torch.cat([y, m.a(y[:, -1:]).sin()], 1)
    return y


def parallel_scan(m, x):
    shift = 1
    while shift < x.size(1):
        x = x + 0.5 * F.pad(x, (0, 0, shift, -shift))
        shift *= 2
    return x


def chunks_from_the_end(m, x):
    n = x.size(1)
    return steps(m, [x[:, n - t - 6 : n - t].sum(1) for t in range(0, n, 6)], zeros(x))[-1]


@pytest.mark.parametrize("route", [*ROUTES, "onnx"])
@pytest.mark.parametrize("function", [decoder, growing_decoder, parallel_scan, chunks_from_the_end])
def test_a_loop_that_reads_no_rows_keeps_its_length(save, compare, function, route):
    model = Cells(function)
    path = save(model, route, *sequences(12))
    with pytest.raises(rnnvm.Error, match="T being 12"):
        rnnvm.compile(path, inputs="2,T,8")
    compare(model, path, "2,12,8", sequences(12))


def test_a_loop_over_a_fixed_length_leaves_an_equal_batch_free(save, compare):
    model = Cells(decoder)
    path = save(model, "trace", torch.randn(6, 6, WIDTH))
    compare(model, path, "B,6,8", sequences(6))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.adaptive_avg_pool1d(x.transpose(1, 2), 4),
        lambda x: sum(part.amax(1) for part in x.chunk(4, 1)),
    ],
)
def test_shares_of_the_axis_are_no_steps(save, compare, function):
    compare(function, save(function, "trace", *sequences(12)), "2,T,8", sequences(8, 20))


def test_the_taps_of_a_filter_are_no_steps(save, compare):
    def taps(x):
        padded = F.pad(x, (0, 0, 3, 0))
        return sum(padded[:, k : k + x.size(1)] * 0.3**k for k in range(4))

    compare(taps, save(taps, "trace", *sequences(7)), "2,T,8", sequences(1, 12))


@pytest.mark.parametrize("name", ["plain", "into_a_buffer", "two_layers"])
def test_a_fixed_length_does_not_grow_the_file(save, tmp_path, name):
    sizes = []
    for length in (20, 80):
        program = rnnvm.compile(save(Cells(ROLLS[name]), "trace", *sequences(length)))
        program.save(tmp_path / "model.rvm")
        sizes.append((tmp_path / "model.rvm").stat().st_size)
    assert sizes[1] <= sizes[0] + 64
