"""CUDA arrays through DLPack, on the stand-in device of tests/cuda."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rnnvm

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"
STAND_IN = ROOT / "build" / "release" / "tests" / "cuda"
TO_DEVICE, TO_HOST = 1, 2
DLPACK_CUDA = 2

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


def cuda(name, *arguments):
    path = STAND_IN / "librnnvm_simulated_device.so"
    # Its functions have C++ names.
    symbols = subprocess.check_output(["nm", "-D", "--format=just-symbols", path], text=True)
    (symbol,) = [word for word in symbols.split() if f"{len(name)}{name}E" in word]
    assert getattr(ctypes.CDLL(str(path)), symbol)(*arguments) == 0


def copy(to, source, size, kind):
    cuda("cudaMemcpyAsync", to, source, ctypes.c_size_t(size), kind, None)
    cuda("cudaStreamSynchronize", None)


class DeviceArray:
    """The least that an array library has. Its results are downloaded at once."""

    def __init__(self, host):
        self.host, self.address = host, ctypes.c_void_p()
        cuda("cudaMalloc", ctypes.byref(self.address), ctypes.c_size_t(host.nbytes))
        copy(self.address, ctypes.c_void_p(host.ctypes.data), host.nbytes, TO_DEVICE)

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, stream):
        capsule = self.host.__dlpack__()
        tensor = DLTensor.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.data, tensor.device_type = self.address, DLPACK_CUDA
        return capsule

    def __array_namespace__(self):
        return DeviceArray

    asarray = staticmethod(np.array)

    @staticmethod
    def from_dlpack(view):
        assert view.__dlpack_device__() == (DLPACK_CUDA, 0)
        capsule = view.__dlpack__()
        tensor = DLTensor.from_address(capsule_pointer(capsule, b"dltensor"))
        host = np.empty(tensor.shape[: tensor.rank], np.float32)
        copy(ctypes.c_void_p(host.ctypes.data), ctypes.c_void_p(tensor.data), host.nbytes, TO_HOST)
        return host


def test_device_arrays_go_in_and_come_out(monkeypatch):
    monkeypatch.setenv("RNNVM_CUDA_LIBRARY", str(STAND_IN / "librnnvm_cuda_stand_in.so"))
    program = rnnvm.compile(DEMO / "waveform.onnx")
    sample = np.load(DEMO / "sample.npy")
    expected = np.load(DEMO / "pytorch_answer.npz")["probabilities"]
    context = program.context(device="cuda")
    np.testing.assert_allclose(context(DeviceArray(sample)), expected, atol=1e-5)
    np.testing.assert_allclose(context(sample), expected, atol=1e-5)
    with pytest.raises(rnnvm.Error, match="must be f32.*but is f64"):
        context(DeviceArray(sample.astype("d")))
    with pytest.raises(rnnvm.Error, match="(?i)cuda"):
        program.context()(DeviceArray(sample))
