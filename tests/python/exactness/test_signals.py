"""Fourier transforms, windows and complex arithmetic give PyTorch's numbers."""

import math

import pytest
import rnnvm
import torch
from torch.nn import functional

ROUTES = ["script", "trace", "export"]
FUNCTIONS = []


@FUNCTIONS.append
def transforms_in_each_norm(x):
    z = torch.fft.ifft(torch.fft.fft(x, dim=0, norm="ortho") * x, n=90, norm="forward")
    return torch.fft.irfft(torch.fft.rfft(z.imag, n=75) + 1, n=77, norm="ortho")


@FUNCTIONS.append
def products_and_quotients(x):
    z = torch.complex(x, x.flip(1) + 3)
    w = torch.polar(x.abs() + 1, x)
    y = (z * w.conj() - 2 * z) / w + x / z - z / (x * x + 1) + z**2 + (1 - z)
    return torch.view_as_real(y @ z.transpose(0, 1)) / 100


@FUNCTIONS.append
def complex_numbers(x):
    z = x.abs() * torch.exp(2j * math.pi * x) + (0.5 - 1.5j)
    return torch.stack([z.angle(), z.sqrt().real, z.log().imag, (z**0.3).abs(), x.angle()])


@FUNCTIONS.append
def moves_of_complex_tensors(x):
    z = torch.fft.rfft(x)
    low, high = z.chunk(2, dim=1)
    y = torch.cat([functional.pad(high, (1, 2), value=0.5), low.flip(0), x[:, :3]], dim=1)
    y = torch.where(y.real > 0, y, torch.zeros_like(y))
    return torch.view_as_real(y.unsqueeze(0).permute(2, 0, 1).sum(1) + y.mean())


@FUNCTIONS.append
def writes_to_complex_tensors(x):
    z = torch.fft.rfft(x)
    part = z.imag
    z[:, 20:] = 0
    z[:, :4] *= z[:, 4:8]
    z *= 0.1
    return torch.fft.irfft(z) + part[:, :1]


@FUNCTIONS.append
def writes_through_a_complex_view(x):
    pairs = x.clone().reshape(3, -1, 2)
    torch.view_as_complex(pairs).mul_(1j)
    return pairs


@FUNCTIONS.append
def overlapping_patches(x):
    return functional.fold(x.reshape(1, 12, 25), (6, 10), (2, 3), padding=(0, 1), stride=(1, 2))


@FUNCTIONS.append
def windows(x):
    n = x.size(1)
    return x * torch.stack([
        torch.hann_window(n), torch.hann_window(n, periodic=False), torch.hamming_window(n),
        torch.hamming_window(n, False, 0.6, 0.4), torch.blackman_window(n),
        torch.bartlett_window(n), torch.bartlett_window(n, periodic=False),
        torch.kaiser_window(n), torch.kaiser_window(n, False, 30.0),
        torch.hann_window(1).expand(n), torch.sinc(x[0] * x[1].round()),
    ]).unsqueeze(1)  # fmt: skip


@FUNCTIONS.append
def spectrogram_of_a_complex_signal(x):
    z = torch.stft(torch.complex(x, x.flip(0)), 12, 4, window=torch.ones(12), pad_mode="constant")
    return torch.view_as_real(
        torch.istft(z * 1j, 12, 4, window=torch.ones(12), return_complex=True)
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_function(function, route, save, compare):
    x = torch.randn(3, 100)
    compare(function, save(function, route, x), ["3,100"], [x], atol=1e-4)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 66, 97, 320, 400, 441, 512, 960, 4096, 8192])
def test_lengths(length, save, compare):
    def there_and_back(x):
        z = torch.fft.rfft(x, norm="ortho")
        return torch.cat(
            [z.real, z.imag, torch.fft.irfft(z * z, length), torch.fft.ifft(z).imag], 1
        )

    x = torch.randn(3, length)
    compare(there_and_back, save(there_and_back, "trace", x), [f"B,{length}"], [x, x[:1]])


class Resynthesis(torch.nn.Module):
    def __init__(self, size, hop, window, center, pad_mode, normalized, onesided, extra):
        super().__init__()
        self.size, self.hop, self.center, self.pad_mode = size, hop, center, pad_mode
        self.normalized, self.onesided, self.extra = normalized, onesided, extra
        self.register_buffer("window", torch.hamming_window(window))

    def forward(self, x):
        count = self.window.size(0)
        z = torch.stft(x, self.size, self.hop, count, self.window, self.center, self.pad_mode,
                       self.normalized, self.onesided, True)  # fmt: skip
        length = x.size(-1) + self.extra if self.extra != 0 else None
        return torch.istft(z * z.abs().tanh(), self.size, self.hop, count, self.window,
                           self.center, self.normalized, self.onesided, length)  # fmt: skip


@pytest.mark.filterwarnings("ignore:The length of signal is shorter")
@pytest.mark.parametrize("route", ["script", "trace"])
@pytest.mark.parametrize(
    "options",
    [
        (128, 32, 128, True, "reflect", False, True, 0),
        (100, 30, 70, True, "constant", True, True, -7),
        (75, 20, 75, True, "replicate", False, True, 90),
        (16, 16, 16, False, "reflect", True, False, 0),
        (80, 7, 80, False, "reflect", False, True, 5),
        (32, 8, 31, True, "circular", False, False, 0),
    ],
)
def test_stft_and_its_inverse(options, route, save, compare):
    model = Resynthesis(*options)
    examples = [torch.randn(2, 300), torch.randn(1, 131), torch.randn(3, 256)]
    compare(model, save(model, route, examples[0]), ["B,T"], examples)


@pytest.mark.parametrize(("example", "other"), [((2, 300), (3, 211)), ((300,), (211,))])
def test_a_static_export_of_stft_takes_other_sizes(example, other, save, compare):
    model = Resynthesis(128, 32, 128, True, "reflect", False, True, 0)
    path = save(model, "export", torch.randn(example))
    compare(model, path, ["B,T" if len(example) == 2 else "T"], [torch.randn(other)])


def test_windows_that_leave_gaps_are_refused(save):
    def uncentred(x):
        z = torch.stft(x, 16, 4, window=torch.hann_window(16), center=False, return_complex=True)
        return torch.istft(z, 16, 4, window=torch.hann_window(16), center=False)

    with pytest.raises(rnnvm.Error, match="do not overlap everywhere"):
        rnnvm.compile(save(uncentred, "script"), inputs=["B,T"])


def test_int16_keeps_its_type_and_wraps(save, compare):
    def louder(x):
        return x * 3 + (x.float() / 7).to(torch.int16)

    x = torch.tensor([[-32768, -1, 0, 12000, 32767]], dtype=torch.int16)
    compare(louder, save(louder, "trace", x), ["B,T:i16"], [x], rtol=0, atol=0)
