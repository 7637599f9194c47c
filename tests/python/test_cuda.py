"""CUDA arrays through DLPack, on the stand-in device of tests/cuda.

The array libraries are imitations that keep the rules of the real ones for streams and devices.
"""

import contextlib
import ctypes
import functools
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rnnvm

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"
STAND_IN = ROOT / "build" / "release" / "tests" / "cuda"
TO_DEVICE, TO_HOST = 1, 2
DLPACK_CUDA = 2
NON_BLOCKING = 1

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    ]


@functools.cache
def function_of(name):
    path = STAND_IN / "librnnvm_simulated_device.so"
    # Its functions have C++ names.
    symbols = subprocess.check_output(["nm", "-D", "--format=just-symbols", path], text=True)
    (symbol,) = [word for word in symbols.split() if f"in{len(name)}{name}E" in word]
    return getattr(ctypes.CDLL(str(path)), symbol)


def cuda(name, *arguments):
    assert function_of(name)(*arguments) == 0


def current_gpu():
    number = ctypes.c_int()
    cuda("cudaGetDevice", ctypes.byref(number))
    return number.value


def new_stream():
    stream = ctypes.c_void_p()
    cuda("cudaStreamCreateWithFlags", ctypes.byref(stream), NON_BLOCKING)
    return stream.value


def copy(to, source, size, kind, stream):
    to, source, stream = map(ctypes.c_void_p, (to, source, stream))
    cuda("cudaMemcpyAsync", to, source, ctypes.c_size_t(size), kind, stream)
    cuda("cudaStreamSynchronize", stream)


@contextlib.contextmanager
def using(gpu):
    previous = current_gpu()
    cuda("cudaSetDevice", gpu)
    try:
        yield
    finally:
        cuda("cudaSetDevice", previous)


class Array:
    """Memory of the current GPU, which only that GPU exports."""

    def __init__(self, host):
        self.host, self.gpu, address = host, current_gpu(), ctypes.c_void_p()
        cuda("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(host.nbytes))
        self.address = address.value
        copy(self.address, host.ctypes.data, host.nbytes, TO_DEVICE, None)

    @classmethod
    def empty(cls, shape, dtype, device=None):
        return cls(np.full(shape, np.nan, dtype))

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.gpu

    def __dlpack__(self, stream):
        if current_gpu() != self.gpu or stream == 0:
            raise BufferError
        capsule = self.host.__dlpack__()
        tensor = DLTensor.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.data, tensor.device_type, tensor.device_id = self.address, DLPACK_CUDA, self.gpu
        return capsule

    def read(self, stream):
        host = np.empty_like(self.host)
        with using(self.gpu):
            copy(host.ctypes.data, self.address, host.nbytes, TO_HOST, stream)
        return host


class JaxArray(Array):
    """It shares the memory of what it imports, and reads it on a stream of its own."""

    def __array_namespace__(self):
        return JaxArray

    @classmethod
    def from_dlpack(cls, source):
        array = cls.__new__(cls)
        array.stream, array.gpu = new_stream(), source.__dlpack_device__()[1]
        array.capsule = source.__dlpack__(stream=array.stream)
        tensor = DLTensor.from_address(capsule_pointer(array.capsule, b"dltensor"))
        array.address, array.host = tensor.data, np.empty(tensor.shape[: tensor.rank], "f")
        return array


class TorchTensor(Array):
    device = property(lambda self: self.gpu)

    def data_ptr(self):
        return self.address

    def detach(self):
        return self

    contiguous = detach


class CupyArray(Array):
    device = property(lambda self: using(self.gpu))
    data = property(lambda self: SimpleNamespace(ptr=self.address))


def imitate(name, current_stream):
    """A library's module and its type of array."""
    if name == "torch":
        api = SimpleNamespace(device=using, current_stream=lambda: current_stream)
        members = {"Tensor": TorchTensor, "float32": "f", "empty": TorchTensor.empty}
        return SimpleNamespace(cuda=api, **members), TorchTensor
    api = SimpleNamespace(get_current_stream=lambda: current_stream)
    members = {"ndarray": CupyArray, "asarray": lambda x, order: x, "empty": CupyArray.empty}
    return SimpleNamespace(cuda=api, **members), CupyArray


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setenv("RNNVM_CUDA_LIBRARY", str(STAND_IN / "librnnvm_cuda_stand_in.so"))
    return rnnvm.compile(DEMO / "waveform.onnx")


@pytest.fixture
def samples(program):
    """Two inputs, each with its answer, which differ."""
    sample = np.load(DEMO / "sample.npy")
    expected = np.load(DEMO / "pytorch_answer.npz")["probabilities"]
    silence = np.zeros_like(sample)
    other = program.context()(silence)
    assert abs(other - expected).max() > 1e-2
    return [(sample, expected), (silence, other)]


def test_results_outlive_later_calls_and_are_ready_on_any_stream(program, samples):
    context = program.context(device="cuda")
    results = [context(JaxArray(x)) for x, _ in samples]
    np.testing.assert_allclose(results[1].read(results[1].stream), samples[1][1], atol=1e-5)
    del context
    np.testing.assert_allclose(results[0].read(results[0].stream), samples[0][1], atol=1e-5)


@pytest.mark.parametrize("gpu", [0, 1])
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_each_call_follows_the_current_stream(program, samples, monkeypatch, name, gpu):
    context = program.context(device=f"cuda:{gpu}")
    current = SimpleNamespace()
    module, array_type = imitate(name, current)
    monkeypatch.setitem(sys.modules, name, module)
    with using(gpu):
        calls = [(array_type(x), new_stream()) for x, _ in samples]
    results = []
    for x, stream in calls:
        current.ptr = current.cuda_stream = stream
        results.append((context(x), stream))
    assert current_gpu() == 0
    for (result, stream), (_, expected) in zip(results[::-1], samples[::-1], strict=True):
        assert isinstance(result, array_type)
        np.testing.assert_allclose(result.read(stream), expected, atol=1e-5)


def test_a_pickle_keeps_its_gpu_and_one_of_release_1_loads(program, samples):
    x, expected = samples[0]
    context = pickle.loads(pickle.dumps(program.context(device="cuda:1")))
    with pytest.raises(rnnvm.Error, match="not in the memory of GPU 1"):
        context(JaxArray(x))
    old = rnnvm.Context.__new__(rnnvm.Context)
    old.__setstate__(context.__getstate__()[:7])
    np.testing.assert_allclose(old(x), expected, atol=1e-5)


def test_refusals(program, samples):
    x = samples[0][0]
    context = program.context(device="cuda")
    with pytest.raises(rnnvm.Error, match="must be f32.*but is f64"):
        context(JaxArray(x.astype("d")))
    with pytest.raises(rnnvm.Error, match="names no array library"):
        context(Array(x))
    with pytest.raises(rnnvm.Error, match="(?i)cuda"):
        program.context()(JaxArray(x))
    with pytest.raises(rnnvm.Error, match="there is no GPU 2"):
        program.context(device="cuda:2")
    with pytest.raises(rnnvm.Error, match="must be one of"):
        program.context(device="cuda:one")
