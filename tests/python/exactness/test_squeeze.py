"""A squeeze of a dynamic size that is 1 changes only an output's rank, or fails the call."""

import pytest
import rnnvm
import torch

NOTICE_THE_AXIS = []


@NOTICE_THE_AXIS.append
def squeeze_then_softmax(x):
    return x.squeeze().softmax(0)


@NOTICE_THE_AXIS.append
def squeeze_then_dim(x):
    y = x.squeeze(0)
    return x * y.dim()


@NOTICE_THE_AXIS.append
def squeeze_then_index(x):
    return x.squeeze(0)[0]


@NOTICE_THE_AXIS.append
def squeeze_then_loop(x):
    h = x.squeeze(0)
    for _ in range(x.size(0)):
        h = h * 2
    return h.sum(0)


@NOTICE_THE_AXIS.append
def squeeze_then_branch(x):
    h = x.squeeze(0)
    if bool(x.sum() > 0):
        h = h * 2
    return h.sum(0)


@NOTICE_THE_AXIS.append
def squeeze_in_place(x):
    h = x.clone()
    h.squeeze_(0)
    return h.sum(0)


@pytest.mark.parametrize("model", NOTICE_THE_AXIS)
def test_size_one_fails_the_call_unless_it_is_compiled_in(save, compare, model):
    path = save(model, "script")
    compare(model, path, "T,4", [torch.randn(2, 4), torch.randn(5, 4)])
    with pytest.raises(rnnvm.Error, match=r"line \d+.*squeeze.*inputs="):
        rnnvm.compile(path, inputs="T,4").context()(torch.randn(1, 4))
    compare(model, path, "1,4", [torch.randn(1, 4)])


def head(x):
    return x.squeeze().tanh().softmax(-1)


def test_an_output_may_keep_the_axis(save):
    x = torch.randn(1, 4)
    got = rnnvm.compile(save(head, "script"), inputs="T,4").context()(x)
    torch.testing.assert_close(got, head(x)[None])
