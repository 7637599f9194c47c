"""Each test meets a refusal, and then follows its remedy."""

import re

import onnx
import pytest
import rnnvm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROUTES = ["export", "trace", "script", "onnx", "dynamo"]
X = torch.arange(12.0).view(3, 4).sin()


def refusal(path, **options):
    with pytest.raises(rnnvm.Error) as caught:
        rnnvm.compile(path, **options)
    return str(caught.value)


class Policy(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean = x.tanh()
        action = mean + 0.1 * torch.empty_like(x).normal_()
        action += torch.randn_like(x)
        return torch.stack([action, action]).clamp(-1, 1)[0], mean, x.sum(1)


class Noisy(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return x + torch.randn_like(x), x.tanh(), x.sum(1)


@pytest.mark.parametrize("route", ROUTES)
def test_a_sampled_output_can_be_left_out(save, route):
    options = {"output_names": ["a", "b", "c"]} if route == "onnx" else {}
    path = save(Noisy() if route == "onnx" else Policy(), route, X, **options)
    assert re.search("random.*Pass the noise in.*keep_output=", refusal(path, inputs="3,4"))
    assert "random" in refusal(path, inputs="3,4", keep_output=[0, 1])
    assert "no such output" in refusal(path, inputs="3,4", keep_output=[1, 99])
    context = rnnvm.compile(path, inputs="3,4", keep_output=[2, 1]).context()
    torch.testing.assert_close(context(X), (X.tanh(), X.sum(1)))


def test_a_number_that_is_both_a_name_and_a_position(save):
    path = save(Noisy(), "onnx", X, output_names=["a", "b", "c"])
    model = onnx.load(path)
    for output, name in zip(model.graph.output, "279", strict=True):
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name = name
    onnx.save(model, path)
    assert "0 for the first, or 9 for the second" in refusal(path, keep_output=2)
    torch.testing.assert_close(rnnvm.compile(path, keep_output="9").context()(X), X.sum(1))


def test_state_refuses_such_a_number_too(save):
    path = save(lambda h: (h * 2, h + 1), "onnx", X, input_names=["h"], output_names=["a", "b"])
    model = onnx.load(path)
    for port in model.graph.output:
        (node,) = (node for node in model.graph.node if node.output == [port.name])
        node.output[0] = port.name = {"a": "1", "b": "7"}[port.name]
    onnx.save(model, path)
    assert "0 for the first, or 7 for the second" in refusal(path, state={"1": "h"})
    context = rnnvm.compile(path, state={"7": "h"}).context()
    assert [context().max() for _ in range(3)] == [0, 2, 4]


def writes_noise(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x * 2
    y[0].add_(torch.randn_like(x[0]))
    return x, y


def writes_through_an_unknown_view(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x * 2
    torch.hsplit(y, 2)[0].zero_()
    return x, y


def writes_through_a_view_shaped_by_noise(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x * 2
    y.view_as(torch.randn_like(x)).add_(1)
    return x, y


def writes_through_a_broadcast_with_noise(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x * 2
    torch.broadcast_tensors(torch.randn_like(x), y)[1].zero_()
    return x, y


def writes_the_running_mean_of_noise(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x[0] * 2
    noise = torch.randn_like(x)
    y = torch.batch_norm(noise, None, None, mean, x[0].exp(), True, 0.1, 1e-5, False)
    return y, mean


@pytest.mark.parametrize(
    "model",
    [
        writes_noise,
        writes_through_an_unknown_view,
        writes_through_a_view_shaped_by_noise,
        writes_through_a_broadcast_with_noise,
        writes_the_running_mean_of_noise,
    ],
)
@pytest.mark.parametrize("route", ["export", "script"])
def test_a_write_by_what_is_left_out_is_not_lost(save, route, model):
    assert "unsupported" in refusal(save(model, route, X), inputs="3,4", keep_output=1)


def test_a_write_through_a_cast_to_the_type_of_noise_is_not_lost(save):
    def model(x):
        y = x * 2
        y.type_as(torch.randn_like(x)).zero_()  # TorchScript itself drops this line.
        return x, y

    assert "unsupported" in refusal(save(model, "export", X), keep_output=1)


def adds_a_key(x: Tensor) -> tuple[Tensor, Tensor]:
    seen = {"a": x}
    seen.setdefault("b", x * 2)
    return x, x * len(seen)


def removes_an_item(x: Tensor) -> tuple[Tensor, Tensor]:
    sums = [x.sum(), x.sum() + 1]
    sums.remove(sums[0])
    return x, sums[0]


def writes_two_results(x: Tensor) -> tuple[Tensor, Tensor]:
    values = x * 2
    _, indices = torch.cummax(x, 0, values=values, indices=x.long())
    return indices, values


@pytest.mark.parametrize("model", [adds_a_key, removes_an_item, writes_two_results])
def test_an_unsupported_write_that_only_a_script_shows_is_not_lost(save, model):
    assert "unsupported" in refusal(save(model, "script", X), inputs="3,4", keep_output=1)


def writes_only_copies(x: Tensor) -> tuple[Tensor, Tensor]:
    y = x * 2
    noise = torch.batch_norm(torch.randn_like(x), None, None, y[0], y[1], False, 0.1, 1e-5, False)
    return (y @ torch.cat([y, noise]).t()).relu_(), y


@pytest.mark.parametrize("route", ["export", "script"])
def test_a_write_into_a_copy_can_be_left_out(save, route):
    program = rnnvm.compile(save(writes_only_copies, route, X), inputs="3,4", keep_output=1)
    torch.testing.assert_close(program.context()(X), X * 2)


def test_noise_that_is_passed_in(save):
    class Given(nn.Module):
        def forward(self, x, noise):
            return x + noise

    context = rnnvm.compile(save(Given(), "export", (X, X.cos()))).context()
    torch.testing.assert_close(context(X, X), 2 * X)


def test_state_keeps_its_output_and_the_models_numbering(save):
    class Counter(nn.Module):
        def forward(self, x, total):
            return torch.rand_like(x), total + x, total - x

    path = save(Counter(), "export", (X, X.cos()))
    context = rnnvm.compile(path, state={1: 1}, keep_output=2).context()
    torch.testing.assert_close([context(X), context(X)], [-X, 0 * X])


@pytest.mark.parametrize("function", [torch.logit, torch.rot90, lambda x: torch.xlogy(x, x + 2)])
def test_decomposing_is_offered_where_it_works(save, compare, function):
    path = save(function, "export", X)
    assert "run_decompositions" in refusal(path)
    torch.export.save(torch.export.load(path).run_decompositions(), path)
    compare(function, path, (), [X])


@pytest.mark.parametrize("function", [torch.linalg.svdvals, lambda x: torch.logit(x).lgamma()])
def test_decomposing_is_not_offered_elsewhere(save, function):
    assert "decompos" not in refusal(save(function, "export", X))


class Drops(nn.Module):
    def __init__(self, always):
        super().__init__()
        self.always = always

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, 0.5, self.always or self.training)


@pytest.mark.parametrize("route", ROUTES)
def test_dropout_that_eval_does_not_turn_off(save, compare, route):
    message = refusal(save(Drops(True).eval(), route, X), inputs="3,4")
    assert "training=self.training" in message
    assert route != "script" or "eval()" not in message
    compare(lambda x: x, save(Drops(False).eval(), route, X), "3,4", [X])


@pytest.mark.parametrize("route", ["export", "trace"])
def test_dropout_that_eval_turns_off(save, route):
    assert "Call model.eval()" in refusal(save(Drops(False), route, X))


class Stepper(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 6, num_layers=2, batch_first=True)

    def forward(self, x, h, c):
        return self.lstm(x, (h, c))[0]


@pytest.mark.parametrize("batch", ["B", "5"])
@pytest.mark.parametrize("route", ["export", "trace", "onnx"])
def test_a_clash_of_sizes_names_the_other_inputs(save, route, batch):
    model = Stepper().eval()
    options = {"input_names": ["x", "h", "c"]} if route == "onnx" else {}
    example = (torch.randn(2, 7, 4), torch.randn(2, 2, 6), torch.randn(2, 2, 6))
    path = save(model, route, example, **options)
    message = refusal(path, inputs=f"{batch},7,4")
    flags = re.findall(r"[hc]=2,\w,6", message)
    assert flags == [f"h=2,{batch},6", f"c=2,{batch},6"], message
    given = (torch.randn(5, 7, 4), torch.randn(2, 5, 6), torch.randn(2, 5, 6))
    context = rnnvm.compile(path, inputs=[f"{batch},7,4", *flags]).context()
    torch.testing.assert_close(context(*given), model(*given).detach())


@pytest.mark.parametrize("dtype", [torch.complex64, torch.bfloat16, torch.float8_e5m2])
def test_an_unsupported_type_is_named(save, dtype):
    assert str(dtype) in refusal(save(torch.clone, "export", X.to(dtype)))
    assert rnnvm.compile(save(torch.clone, "export", X)).inputs


@pytest.mark.parametrize("route", ["export", "script"])
def test_autocast_that_is_on(save, route):
    class Narrow(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return x @ x.t()

    assert "enabled=False" in refusal(save(Narrow(), route, X), inputs="3,4")


def test_an_encoder_that_nests_its_input(save, compare):
    class Padded(nn.Module):
        def __init__(self, nests):
            super().__init__()
            layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
            self.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor=nests)

        def forward(self, x):
            return self.encoder(x[None], src_key_padding_mask=torch.arange(3)[None] > 1)

    with torch.no_grad():
        assert "enable_nested_tensor=False" in refusal(save(Padded(True).eval(), "trace", X))
        model = Padded(False).eval()
        compare(model, save(model, "trace", X), (), [X])


class TwoMethods(nn.Module):
    @torch.jit.export
    def encode(self, x: Tensor) -> Tensor:
        return x.cumsum(0)

    @torch.jit.export
    def join(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y


def test_a_missing_method_lists_the_others(save, compare):
    path = save(TwoMethods(), "script")
    assert "encode, join" in refusal(path, inputs="T,4")
    compare(TwoMethods().encode, path, "T,4", [X], method="encode")
    assert "TorchScript" in refusal(save(torch.tanh, "export", X), method="encode")


def test_a_mobile_flatbuffer_is_named(save, compare, tmp_path):
    path = str(tmp_path / "model.ptl")
    torch.jit.script(nn.Tanh())._save_for_lite_interpreter(path, _use_flatbuffer=True)
    assert re.search("flatbuffer.*torch.jit.save", refusal(path))
    compare(torch.tanh, save(nn.Tanh(), "script"), "T,4", [X])


def test_a_git_lfs_pointer_is_named(save, compare):
    model = nn.Linear(4, 400).requires_grad_(False)
    path = save(model, "dynamo", X)
    for file in (path, path.with_suffix(".onnx.data")):
        content = file.read_bytes()
        file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
        assert "git lfs pull" in refusal(path)
        with pytest.raises(rnnvm.Error, match="git lfs pull"):
            rnnvm.load(path.with_suffix(".onnx.data") if file != path else path)
        file.write_bytes(content)
    compare(model, path, (), [X])
