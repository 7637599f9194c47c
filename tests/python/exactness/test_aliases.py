"""A write in place reaches every alias as in PyTorch, or the model is refused."""

import pytest
import rnnvm
import torch

VIEWS, CONTROL_FLOW, UNKNOWABLE = [], [], []


@VIEWS.append
def unbind_sees_a_later_write(x):
    y = x.clone()
    rows = y.unbind(0)
    y.neg_()
    return torch.stack(rows) + rows[-1]


@VIEWS.append
def last_part_of_a_split(x):
    y = x.clone()
    y.split(3)[-1].zero_()
    return y


@VIEWS.append
def chunks_of_gates(x):
    gates = x * 2
    i, f = gates.chunk(2, 1)
    i.sigmoid_()
    f.tanh_().mul_(i)
    return gates


@VIEWS.append
def unfold_sees_a_later_write(x):
    y = x.clone()
    windows = y.unfold(1, 2, 1)
    y[:, 1] = 7.0
    return windows.sum(-1)


@VIEWS.append
def unfold_without_overlap(x):
    y = x.clone()
    y.unfold(1, 2, 2)[:, :, 0].mul_(3)
    return y


@VIEWS.append
def reshape_of_a_transpose(x):
    y = x.clone()
    y.t().reshape(-1).add_(1)
    return y


@VIEWS.append
def reshape_of_a_crop(x):
    y = x.clone()
    y[:, :2].reshape(-1).add_(1)
    y[:, ::2].flatten().mul_(2)
    return y


@VIEWS.append
def contiguous_of_an_elementwise_result(x):
    y = x.t() * 2
    y.contiguous().add_(1)
    y.t().contiguous().mul_(3)
    return y


@VIEWS.append
def flatten_of_a_reduction(x):
    y = torch.stack([x, x]).permute(2, 1, 0).mean(2)
    y.flatten().add_(1)
    return y


@VIEWS.append
def conversions_that_do_not_copy(x):
    y = x.clone()
    y.float().add_(1)
    y.to(torch.float32).mul_(2)
    y.to(x.device).neg_()
    y.cpu().add_(5)
    torch.as_tensor(y).mul_(2)
    return y


@VIEWS.append
def conversions_that_copy(x):
    y = x.clone()
    y.double().add_(1)
    y.to(torch.float32, copy=True).mul_(2)
    y.double().float().sub_(3)
    y.half().float().sub_(3)
    return y


@VIEWS.append
def operators_that_change_nothing_still_copy(x):
    y = x.clone()
    (y * 1).add_(1)
    torch.cat([y]).add_(2)
    y.repeat(1, 1).add_(3)
    y.roll(0, 0).add_(4)
    torch.nn.functional.pad(y, (0, 0)).add_(5)
    y.unsqueeze(0).sum(0).add_(6)
    y[:, [0, 1, 2, 3]].add_(7)
    return y


@VIEWS.append
def detach_shares_elements_but_not_shape(x):
    y = x.clone()
    z = y.detach()
    z.unsqueeze_(0)
    z.add_(1)
    return y


@VIEWS.append
def masks_and_indices_write_through_views(x):
    y = x.clone()
    view = y.t()[1:]
    view[view > 0] = 2.0
    view[torch.tensor([0, 2])] += 1.0
    return y


@CONTROL_FLOW.append
def loop_accumulates_in_place(x):
    total = torch.zeros(4)
    same = total
    for t in range(x.size(0)):
        total += x[t]
    return same * 2


@CONTROL_FLOW.append
def loop_writes_then_reassigns(x):
    h = torch.zeros(4)
    for t in range(x.size(0)):
        h += x[t]
        h = torch.tanh(h)
    return h


@CONTROL_FLOW.append
def loop_swaps_two_buffers(x):
    a, b = torch.zeros(4), torch.ones(4)
    for t in range(x.size(0)):
        a.add_(b * x[t])
        a, b = b, a
    return a - 2 * b


@CONTROL_FLOW.append
def loop_starts_two_from_one(x):
    h = c = torch.zeros(4)
    for t in range(x.size(0)):
        h += x[t]
        c = c * 0.5 + h
    return c


@CONTROL_FLOW.append
def loop_keeps_the_previous_row(x):
    y = x.clone()
    previous = y[0]
    for t in range(1, y.size(0)):
        y[t] += previous
        previous = y[t]
    return y


@CONTROL_FLOW.append
def loop_over_unbind(x):
    y = x.clone()
    for k, row in enumerate(y.unbind(0)):
        row.add_(k)
    return y


@CONTROL_FLOW.append
def loop_over_split(x):
    y = x.clone()
    for part in y.split(3):
        part.sub_(part.mean())
    return y


@CONTROL_FLOW.append
def list_holds_clones(x):
    h = torch.zeros(4)
    outputs = []
    for t in range(x.size(0)):
        h += x[t]
        outputs.append(h.clone())
    return torch.stack(outputs)


@CONTROL_FLOW.append
def list_item_is_written_after_it_is_added(x):
    outputs = []
    for t in range(x.size(0)):
        h = x[t] * 2
        outputs.append(h)
        h.add_(1)
    return torch.stack(outputs)


@CONTROL_FLOW.append
def list_repeats_one_state(x):
    states = [torch.zeros(4)] * 2
    for t in range(x.size(0)):
        states[0] += x[t]
        states[1] = states[1] + 1
    return torch.stack(states)


@CONTROL_FLOW.append
def list_is_a_delay_line(x):
    line = [x[0] * 0, x[0] * 1, x[0] * 2]
    for t in range(x.size(0)):
        oldest = line.pop(0)
        oldest.copy_(x[t] + line[0])
        line.append(oldest)
    return torch.stack(line)


@CONTROL_FLOW.append
def branch_chooses_a_view(x):
    y = x.clone()
    half = y[:, :2] if bool(x.sum() > 0) else y[:, 1:]
    half.zero_()
    y.add_(1)
    return y + half.sum()


@CONTROL_FLOW.append
def branch_may_copy(x):
    y = x.clone()
    z = y
    if x.size(0) > 2:
        z = z * 2
    y.add_(1)
    z.mul_(3)
    return y + z


@CONTROL_FLOW.append
def branches_in_a_row(x):
    a, b, c = x + 1, x + 2, x + 3
    p = a if bool(x[0, 0] > 0) else b
    q = p if bool(x[0, 1] > 0) else c
    r = a if bool(x[0, 2] > 0) else q
    r.mul_(2)
    q.add_(1)
    b.neg_()
    return torch.stack([a, b, c, p, q, r])


@CONTROL_FLOW.append
def choice_is_written_in_a_loop(x):
    a, b = torch.zeros(4), torch.ones(4)
    chosen = a if bool(x.sum() > 0) else b
    for t in range(x.size(0)):
        b.add_(chosen)
        a.add_(x[t])
    return a + b


@CONTROL_FLOW.append
def branch_in_a_loop_chooses_a_sum(x):
    up, down = torch.zeros(4), torch.zeros(4)
    for t in range(x.size(0)):
        target = up if bool(x[t, 0] > 0) else down
        target += x[t]
    return up - 2 * down


@UNKNOWABLE.append
def loop_keeps_an_alias_of_its_start(x):
    start = x[0].clone()
    h = start
    for t in range(1, x.size(0)):
        h = h + x[t]
    h.mul_(2)
    return start + h


@UNKNOWABLE.append
def list_holds_one_tensor_many_times(x):
    h = torch.zeros(4)
    outputs = []
    for t in range(x.size(0)):
        h += x[t]
        outputs.append(h)
    return torch.stack(outputs)


@UNKNOWABLE.append
def list_of_views_sees_a_later_write(x):
    y = x.clone()
    rows = [y[t] for t in range(y.size(0))]
    y.mul_(2)
    return torch.stack(rows)


@UNKNOWABLE.append
def branch_makes_two_names_one(x):
    if bool(x.sum() > 0):
        a = x + 1
        b = a
    else:
        a = x + 2
        b = x + 3
    a.mul_(2)
    return b


@UNKNOWABLE.append
def loop_keeps_the_best_row(x):
    y = x.clone()
    best = y[0]
    for t in range(y.size(0)):
        if bool(y[t].sum() > best.sum()):
            best = y[t]
    best.zero_()
    return y


@UNKNOWABLE.append
def contiguous_of_a_carried_transpose(x):
    h = x.t() * 1
    for _ in range(x.size(0)):
        h = h * 0.5
    h.contiguous().add_(1)
    return h


def examples(*lengths):
    """Both signs of each, so that every branch is taken."""
    return [sign * x for x in (torch.randn(n, 4) for n in lengths) for sign in (1, -1)]


@pytest.mark.parametrize("model", VIEWS + CONTROL_FLOW)
def test_scripted(save, compare, model):
    path = save(model, "script")
    compare(model, path, "T,4", examples(1, 2, 5, 20))
    compare(model, path, "5,4", examples(5))


@pytest.mark.parametrize("route", ["trace", "export"])
@pytest.mark.parametrize("model", VIEWS)
def test_recorded(save, compare, model, route):
    compare(model, save(model, route, torch.randn(5, 4)), [], examples(5))


@pytest.mark.parametrize("model", UNKNOWABLE)
def test_an_alias_that_is_in_doubt_is_refused(save, model):
    with pytest.raises(rnnvm.Error, match=r"line \d+\) writes in place.*clone\(\)"):
        rnnvm.compile(save(model, "script"), inputs="T,4")
