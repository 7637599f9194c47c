"""The PyTorch modules behind the fixtures. Each covers one family of operators or constructs."""

# TorchScript reads these annotations while scripting, and knows only typing.Optional.
# ruff: noqa: UP045

from typing import NamedTuple, Optional

import torch
from torch import Tensor, nn
from torch._higher_order_ops.associative_scan import associative_scan
from torch._higher_order_ops.scan import scan
from torch.nn import functional
from torch.nn.utils import rnn


class Layer(nn.Module):
    """A stock layer, which must reach the same instructions by every route."""

    def __init__(self, kind: type[nn.RNNBase]) -> None:
        super().__init__()
        self.layer = kind(3, 4, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


class Elementwise(nn.Module):
    def forward(self, x: Tensor, n: Tensor) -> list[Tensor]:
        f = functional
        return [
            f.gelu(x, approximate="tanh") + f.gelu(x) + f.mish(x) + f.silu(x) + f.selu(x),
            f.celu(x, 0.7) + f.elu(x, 0.3) + f.leaky_relu(x, 0.2) + f.logsigmoid(x),
            f.softplus(x, 2.0, 1.0) + f.softshrink(x) + f.hardshrink(x) + f.threshold(x, 0.1, 2.0),
            f.glu(x, 2),
            torch.addcmul(x, x, x, value=0.5) + torch.lerp(x, x * x, 0.3) + x.abs().rsqrt(),
            torch.logaddexp(x, -x) + torch.atan2(x, x + 1) + x % 0.7 + torch.fmod(x, 0.7),
            torch.nan_to_num(x.log(), 3.0) + torch.where(x > 0, x, 2.0) + x.round() + 2**x,
            torch.div(n, -3, rounding_mode="floor") + torch.div(n, 3, rounding_mode="trunc"),
            n / 2 + n % 3 + (n * 0.5).clamp(max=1.0),
            ((n > 1) & (n < 4)) | ~(n != 0),
            (x > 0).float() * n.sum(),
        ]


class Reductions(nn.Module):
    def forward(self, x: Tensor) -> list[Tensor]:
        largest, where = x.max(1)
        top = x.topk(2, dim=2, largest=False)
        return [
            x.sum([0, 2]) + x.mean([0, 2]) + x.amax([0, 2]) + x.prod(0).prod(1),
            x.std(1, keepdim=True) + x.var(1, unbiased=False, keepdim=True),
            x.norm(p=1, dim=2) + x.norm(p=2, dim=2) + x.logsumexp(2),
            functional.normalize(x, dim=1) + x.cumsum(1) + x.sort(1).values,
            functional.cosine_similarity(x, x.flip(0), dim=2),
            largest + x.min(),
            where + x.argmin(),
            top.values,
            top.indices,
            (x > 1).any(1) ^ (x > -1).all(1),
        ]


class Rearranging(nn.Module):
    def forward(self, x: Tensor) -> list[Tensor]:
        first, second = x.split([1, 3], dim=2)
        return [
            torch.cat([second, first], -1).roll(2, 1).movedim(0, 2),
            x.repeat(1, 2, 1).repeat_interleave(2, dim=2),
            x.unfold(1, 3, 2).flatten(2),
            x.unflatten(2, [2, 2]).transpose(1, 3).reshape(x.size(0), -1),
            functional.pad(x, [2, 1], mode="reflect") + functional.pad(x, [1, 2], mode="replicate"),
            functional.pad(x, [1, -1, 0, 2], value=0.5),
            torch.stack(x.chunk(2, 2), 1)[:, :, ::2, -1:],
            x[:, :1].expand(-1, 3, -1).narrow(2, 1, 2).tril(),
            x.new_full([2], 3.0) + torch.linspace(0.0, 1.0, 2) + torch.arange(0.5, 2.0, 1.0),
        ]


class Indexing(nn.Module):
    def forward(self, x: Tensor, n: Tensor) -> list[Tensor]:
        rows = torch.arange(x.size(0))
        index = n[:, None, None].expand(-1, 1, x.size(2))
        put = x.clone()
        put[rows, n] = 7.0
        put[put < 0] = -1.0
        return [
            x[rows, n - 1] + x[rows, :, n].sum(),
            x[:, n],
            x.gather(1, index),
            x.scatter(1, index, 2.0) + x.scatter_add(1, index, x),
            x.index_select(1, n),
            functional.one_hot(n, 5),
            put,
        ]


class Aliases(nn.Module):
    """Writes through views, which every alias must see."""

    def forward(self, x: Tensor) -> list[Tensor]:
        y = x * 2
        row = y[0]
        flat = y.view(-1)
        copy = y.transpose(1, 2).contiguous()
        y[:, 1:3].add_(1.0)
        row.t()[1].neg_()
        flat[::5].zero_()
        y.chunk(2, 2)[1].sigmoid_()
        return [y + 0, row + 0, flat + 0, copy]


class Spatial(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 3, padding="same", dilation=2, groups=2)
        self.up = nn.ConvTranspose1d(4, 2, 3, stride=2, padding=1, output_padding=1)
        self.norms = nn.Sequential(
            nn.GroupNorm(2, 4), nn.InstanceNorm1d(4, affine=True), nn.BatchNorm1d(4), nn.PReLU(4)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        f = functional
        x = x.transpose(1, 2)
        image = x.unsqueeze(1)
        return [
            self.up(self.norms(self.conv(x))),
            f.max_pool1d(x, 2, ceil_mode=True),
            f.avg_pool1d(x, 3, 2, 1, ceil_mode=True),
            f.avg_pool2d(image, 3, 1, 1, count_include_pad=False),
            f.adaptive_avg_pool1d(x, 1),
            f.interpolate(x, scale_factor=2.0),
            f.interpolate(x, size=[7], mode="linear", align_corners=True),
            f.interpolate(image, scale_factor=1.5, mode="bilinear"),
        ]


class Signals(nn.Module):
    def forward(self, x: Tensor) -> list[Tensor]:
        spectrum = torch.stft(x.flatten(1), 8, 4, 6, x[0, :2].flatten()[:6], return_complex=True)
        return [
            spectrum.transpose(1, 2).abs(),
            torch.view_as_real(torch.fft.rfft(x, dim=1, norm="ortho")),
            x.cumprod(1) + x.logcumsumexp(1),
            torch.hstack([x.diff(dim=1), x]),
            functional.pixel_shuffle(x.mT.unsqueeze(3), 2),
        ]


class Spectra(nn.Module):
    def forward(self, x: Tensor) -> list[Tensor]:
        signal = x.flatten(1).repeat(1, 8).sinc()
        window = torch.hann_window(72) + torch.hamming_window(72) + torch.blackman_window(72)
        z = torch.stft(signal, 72, 24, window=window, return_complex=True)
        z = z.conj() * torch.polar(z.abs().tanh(), z.real) + 1j
        w = torch.complex(x * torch.bartlett_window(4), x.exp() * torch.kaiser_window(4))
        return [
            torch.istft(z, 72, 24, window=window),
            torch.fft.irfft(torch.fft.ifft(torch.fft.fft(w, dim=1) * w).conj_physical()),
            torch.view_as_complex(x.reshape(2, 10, 2)).angle() + w.imag.sum(),
            torch.ops.aten.unfold_backward(torch.special.sinc(x), [2, 17], 1, 4, 3),
            functional.fold(x.mT, (1, 12), (1, 4), stride=(1, 2)),
        ]


class Decomposed(nn.Module):
    """What the transforms decompose to."""

    def forward(self, x: Tensor) -> list[Tensor]:
        z = torch.fft.ifft(torch.fft.rfft2(x).conj() * 2, dim=1)
        return [torch.fft.irfft2(z)]


class Transducer(nn.Module):
    """Greedy decoding, with lists that grow in nested loops and in branches."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(4, 4)
        self.embed = nn.Embedding(4, 4)

    def forward(self, x: Tensor) -> list[Tensor]:
        tokens = [0]
        h = torch.zeros(1, 4)
        states: list[Tensor] = []
        for t in range(x.size(1)):
            for _ in range(6):
                best = int((x[0, t] + h[0]).argmax())
                if best == 0 or best == tokens[-1]:
                    break
                tokens.append(best)
                h = self.cell(self.embed(torch.tensor([best])), h)
            states = states + [h]
        return [torch.tensor(tokens), torch.cat(states)]


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(4, 4, batch_first=True)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.bilinear = nn.Bilinear(4, 4, 2)

    def forward(self, x: Tensor) -> list[Tensor]:
        y = self.gru(x)[0]
        return [
            self.attention(x, y, y)[0],
            functional.scaled_dot_product_attention(x, y, y, is_causal=True),
            torch.einsum("bti,bsi->bts", x, y) + torch.baddbmm(x[:, :, :1], x, y.mT, beta=0.5),
            self.bilinear(x, y),
        ]


class PackedData(nn.Module):
    """Computes on the packed form between two layers."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, 5, proj_size=3)
        self.gru = nn.GRU(3, 2, bidirectional=True)

    def forward(self, x: Tensor, n: Tensor) -> list[Tensor]:
        y = self.lstm(rnn.pack_padded_sequence(x, n + 1, True, False))[0]
        centred = y.data - y.data.mean(0)
        z, h = self.gru(rnn.PackedSequence(centred, y.batch_sizes, y[2], y[3]))
        return [rnn.pad_packed_sequence(z, True, -1.0)[0], h, y.data, y.batch_sizes]


class Pair(NamedTuple):
    h: Tensor
    c: Tensor


class Loops(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(4, 4)
        self.sizes = {"skip": 2}

    def first_above(self, x: Tensor, limit: float) -> int:
        for t in range(x.size(1)):
            if float(x[0, t, 0]) > limit:
                return t
        return -1

    def forward(self, x: Tensor) -> list[Tensor]:
        state: Optional[tuple[Tensor, Tensor]] = None
        backward: list[Tensor] = []
        for t in range(x.size(1) - 1, -1, -1):
            state = self.cell(x[:, t], state)
            backward.insert(0, state[0])
        assert state is not None
        pair = Pair(state[0], state[1])

        history = [pair.h]
        kept: list[int] = []
        total = 0.0
        for t, frame in enumerate(x.unbind(1)):
            if t == self.sizes["skip"]:
                continue
            history.append(torch.stack(history).mean(0) + history[-1] * frame)
            total += float(frame.sum())
            if bool(frame[0, 0] > 0):
                kept.append(t)
        numbers = torch.tensor([total, float(self.first_above(x, 0.3))])
        return [torch.stack(backward[::-1]), torch.cat(history), torch.tensor(kept), numbers]


class LazyState(nn.Module):
    """State that starts as None or empty, and a counter."""

    state: Optional[tuple[Tensor, Tensor]]

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True)
        self.state = None
        self.tail = torch.zeros(0)
        self.calls = 0

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            joined = torch.cat([self.tail, x], 1)
            self.tail = x[:, -2:]
            y, state = self.lstm(x, self.state)
            self.state = state
            self.calls += 1
            if self.calls % 3 == 0:
                self.state = None
        return y * self.calls + joined.sum()


class BufferState(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(4, 3)
        self.register_buffer("recent", torch.randn(3, 2, 3))

    def forward(self, x: Tensor) -> Tensor:
        h = self.cell(x.mean(1), self.recent[-1])
        self.recent[:-1] = self.recent[1:].clone()
        self.recent[-1] = h
        return self.recent.sum(0)


class Branching(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos() * 2, (x,))


class Unrolled(nn.Module):
    """An export unrolls this loop, and no two of its steps are alike."""

    def forward(self, x: Tensor) -> Tensor:
        total = x[:, 0]
        for t in range(1, x.size(1)):
            total = 0.7**t * total + x[:, t]
        return total


class Rolled(nn.Module):
    """Two unrolled loops that roll again: one backwards, and one of which only the end is used."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x: Tensor) -> list[Tensor]:
        h, states = torch.zeros_like(x[:, 0]), []
        for t in reversed(range(x.size(1))):
            h = torch.sin(self.mix(h) + x[:, t]) - 0.3 * h
            states.insert(0, h)
        y = torch.stack(states, 1) + x
        total = y[:, 0]
        for t in range(1, x.size(1)):
            total = 0.7 * total + y[:, t]
        return [y, total]


class Scans(nn.Module):
    def forward(self, x: Tensor) -> list[Tensor]:
        def step(h: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            return torch.sin(h + row), h * row

        left, right = x.tensor_split([1], 2)
        return [
            *scan(step, torch.ones(2, 4), x.transpose(0, 1)),
            associative_scan(torch.mul, right, 1, combine_mode="generic"),
            right.diff(dim=2, prepend=left),
        ]


class Singular(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.linalg.svdvals(x) + torch.linalg.det(x[:, :4])[:, None]


class Corners(nn.Module):
    """Where rounding, a mask or an alias decides the answer."""

    def forward(self, x: Tensor):
        first = x[0, 0, :1]
        one = first.new_ones(1)
        quotients = torch.div(
            torch.cat([one, 6 * one, -one, first]),
            torch.cat([one / 10, one / 5, one / 0, -one / 3]),
            rounding_mode="floor",
        )
        mask = torch.arange(5).unsqueeze(1) > torch.arange(5)
        written = x.clone()
        written[:, :4].reshape(2, 2, 2, 4).zero_()
        return (
            quotients,
            (3 * x).trunc(),
            first + torch.arange(0, 2.1, 0.3),
            ((x.sign() / 1024).half() * 102400.0).float(),
            functional.scaled_dot_product_attention(x, x, x, mask),
            functional.interpolate(x[:, :, :2], size=82),
            written,
        )


class Everyday(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("links", torch.randn(5, 5).relu().to_sparse())

    def forward(self, x: Tensor) -> list[Tensor]:
        first = torch.jit.wait(torch.jit.fork(torch.select, x, 0, 0))
        labels, offsets = (first[:, 0] > 0).long(), torch.tensor([0, 2, 2])
        grid = x[1, :, 0].sort()[0]
        torch.ops.profiler._record_function_exit(torch.ops.profiler._record_function_enter("old"))
        with torch.autograd.profiler.record_function("links"):
            mixed = torch.sparse.addmm(first, self.links, torch.sparse.mm(self.links, first))
        with torch.autocast("cpu", enabled=False):
            mixed = mixed + self.links.to_dense() @ first
        return [
            mixed,
            functional.embedding_bag(labels, first, offsets, mode="mean"),
            torch._embedding_bag(first, labels, offsets, False, 2)[0],
            torch._embedding_bag_forward_only(first, labels, offsets)[0],
            torch.searchsorted(grid, first) + torch.bucketize(first, grid, right=True),
            torch.unique_consecutive(labels),
            first.repeat_interleave(labels, 0),
            rnn.pad_sequence([first, first[:2]]),
            torch.diag(grid, 1) + torch.diag_embed(grid, -1),
            first.diagonal_scatter(first.diagonal(1), -2),
            functional.unfold(x[None], [2, 2]),
            torch.broadcast_tensors(x, first[0])[1].round().heaviside(x),
            x.log().nansum(1) + x.log().nanmean(),
        ]


class FusedAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        return self.layer.self_attn(y, y, y)[0]


class PaddedEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.TransformerEncoder(FusedAttention().layer, 1)

    def forward(self, x: Tensor) -> Tensor:
        padding = torch.arange(5) > torch.tensor([[2], [4]])
        # PyTorch's fast path leaves zeros at the padding, and its other path does not.
        return self.encoder(x, src_key_padding_mask=padding).masked_fill(padding[:, :, None], 0)


class QuantizedTables(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.bags = nn.Embedding(4, 8), nn.EmbeddingBag(4, 8, mode="sum")

    def forward(self, n: Tensor) -> list[Tensor]:
        return [self.words(n), self.bags(n, torch.tensor([0, 1, 2]))]
