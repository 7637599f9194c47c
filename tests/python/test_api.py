"""The Python API, as installed. tests/package runs these on the wheel."""

import pickle
import runpy
import subprocess
import threading
import wave
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
import rnnvm
import torch

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"


@pytest.fixture(scope="module")
def demo():
    return rnnvm.compile(DEMO / "waveform.onnx")


@pytest.fixture(scope="module")
def gru():
    torch.manual_seed(0)
    module = torch.nn.GRU(3, 5, num_layers=2).eval().requires_grad_(False)
    return module, rnnvm.compile(module, torch.randn(4, 2, 3), inputs="T,B,3", stream=True)


def test_gives_pytorchs_answer_at_changing_shapes(demo):
    sample = np.load(DEMO / "sample.npy")
    expected = np.load(DEMO / "pytorch_answer.npz")["probabilities"]
    context = demo.context()
    results = [context(sample.repeat(batch, 0)) for batch in (1, 3, 3, 0, 2)]
    for result, batch in zip(results, (1, 3, 3, 0, 2), strict=True):
        assert result.shape == (batch, 3)
        np.testing.assert_allclose(result, expected.repeat(batch, 0), atol=1e-5)


def test_takes_strided_arrays_lists_and_tensors(demo):
    sample = np.load(DEMO / "sample.npy")
    context = demo.context()
    expected = context(sample)
    np.testing.assert_array_equal(context(sample.repeat(2, 1)[:, ::2]), expected)
    np.testing.assert_array_equal(context(sample.tolist()), expected)
    assert torch.equal(context(torch.tensor(sample, requires_grad=True)), torch.tensor(expected))


def test_errors_name_the_cause(demo, tmp_path):
    with pytest.raises(rnnvm.Error, match="must be float32, but holds int64"):
        demo.context()(np.zeros((1, 4, 1), np.int64))
    with pytest.raises(rnnvm.Error, match="1 inputs, but 0"):
        demo.context()()
    with pytest.raises(rnnvm.Error, match="one of: cpu"):
        demo.context(device="tpu")
    with pytest.raises(rnnvm.Error, match="not a .rvm program"):
        rnnvm.load(DEMO / "waveform.onnx")
    with pytest.raises(rnnvm.Error, match="missing.onnx"):
        rnnvm.compile(tmp_path / "missing.onnx")
    with pytest.raises(rnnvm.Error, match="size of 2 or more"):
        rnnvm.compile(torch.nn.GRU(3, 5), torch.zeros(4, 1, 3), inputs="T,B,3")


def run_sample(program):
    return program.context()(np.load(DEMO / "sample.npy"))


def test_a_program_is_saved_and_pickled(demo, tmp_path):
    demo.save(tmp_path / "demo.rvm")
    assert bytes(rnnvm.load(tmp_path / "demo.rvm")) == bytes(demo)
    assert pickle.loads(pickle.dumps(demo)).inputs == demo.inputs
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(run_sample, demo).result(), run_sample(demo))


def test_a_module_streams_with_free_dimensions(gru):
    module, program = gru
    assert program.inputs[0].shape == ("T", "B", 3)
    x = torch.randn(9, 3, 3)
    y, h = module(x)
    stream = program.context()
    first, _ = stream(x[:4])
    moved = program.context()
    moved.reserve([(5, 1, 3)])
    moved.restore_state(stream.save_state(row=2), row=0)
    torch.testing.assert_close(moved(x[4:, 2:])[0], y[4:, 2:])
    rest, last = stream.clone()(x[4:])
    torch.testing.assert_close((torch.cat([first, rest]), last), (y, h))
    stream.reset_state()
    torch.testing.assert_close(stream(x)[0], y)


def test_a_call_releases_the_gil_and_guards_its_context(demo):
    context = demo.context(device="reference")
    worker = threading.Thread(target=context, args=(np.zeros((1, 50_000, 1), "f"),))
    worker.start()
    with pytest.raises(rnnvm.Error, match="in use"):
        while worker.is_alive():
            context.reset_state()
    worker.join()


def test_python_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "python" / "streaming.py"))
    assert float(capsys.readouterr().out.split()[-1]) < 1e-5


class Loudness(torch.nn.Module):
    """Has Silero VAD's signature, and calls any loud frame speech."""

    def forward(self, window):
        return (window[:, 64:].abs().mean(1, keepdim=True) - 0.1).mul(100).sigmoid()


def test_cpp_example(tmp_path):
    rnnvm.compile(Loudness(), torch.zeros(1, 576)).save(tmp_path / "vad.rvm")
    frames = np.repeat(np.array([0, 9000, 0, 9000], "<i2"), 25 * 512)
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(frames.tobytes())
    example = ROOT / "build" / "release" / "bin" / "example_speech_segments"
    printed = subprocess.check_output([example, tmp_path / "vad.rvm", tmp_path / "sound.wav"])
    assert printed.split() == [b"0.80", b"1.60", b"2.40", b"3.20"]


def test_the_instruction_set_is_named():
    assert rnnvm.instruction_set() in ("avx512", "avx2", "sse", "neon", "scalar")


def test_metadata_travels_with_the_program():
    module = torch.nn.Linear(2, 2).eval()
    program = rnnvm.compile(module, torch.zeros(1, 2), metadata={"author": "Zoë"})
    assert rnnvm.load(bytes(program)).metadata == {
        "author": "Zoë",
        "producer": f"rnnvm {rnnvm.__version__}",
    }
    with pytest.raises(rnnvm.Error, match="cannot hold '='"):
        rnnvm.compile(module, torch.zeros(1, 2), metadata={"a=b": "c"})
