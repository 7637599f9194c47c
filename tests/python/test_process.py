"""Signals, forks and the interpreter's exit, each in a process of its own."""

import os
import subprocess
import sys
import textwrap
import threading

import pytest
import rnnvm
import torch
from torch import nn


class Counting(nn.Module):
    """Counts its calls in its state, around some work."""

    def __init__(self, work):
        super().__init__()
        self.work = work
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        return self.work(x), self.calls.clone()


class Loop(nn.Module):
    def forward(self, x):
        y = x[0]
        for _ in range(x.size(0) * x.size(0) * x.size(0)):
            y = y.cos()
        return y


class Layer(nn.Module):
    def __init__(self, features, units, **options):
        super().__init__()
        self.features, self.rnn = features, nn.LSTM(features, units, **options)

    def forward(self, x):
        frames = x.expand(x.size(0), 100).reshape(-1, 1, 1).expand(-1, 2, self.features)
        return self.rnn(frames)[1][0]


class Product(nn.Module):
    def forward(self, x):
        square = (x * x.t()).sin()
        return (square @ square).sum()


class Convolution(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.conv = kind(256, 256, 64, stride=2)

    def forward(self, x):
        return self.conv(x.t().repeat(256, 20).unsqueeze(0)).sum()


def save(work, path):
    rnnvm.compile(torch.jit.script(Counting(work)), inputs="T,1").save(path)
    return str(path)


def python(code, *arguments):
    """Runs the code, which must end well and print no error, and returns what it prints."""
    imports = "import os, signal, sys, threading, time\nimport numpy as np, rnnvm\n"
    done = subprocess.run(
        [sys.executable, "-c", imports + textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


INTERRUPT = """
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    def interrupt(work):
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        start = time.process_time()
        try:
            work()
        except KeyboardInterrupt:
            print(time.process_time() - start)
"""


@pytest.mark.parametrize(
    "work, threads, gemm",
    [
        (Loop(), 1, "auto"),
        (Layer(1, 256), 1, "auto"),
        (Layer(1, 512), 2, "auto"),
        (Layer(8, 256, bidirectional=True), 2, "auto"),
        (Product(), 1, "packed"),
        (Product(), 2, "blas"),
        (Convolution(nn.Conv1d), 2, "auto"),
        (Convolution(nn.ConvTranspose1d), 1, "auto"),
    ],
)
def test_ctrl_c_stops_a_run_and_keeps_the_state(work, threads, gemm, tmp_path):
    code = """
    context = rnnvm.load(sys.argv[1]).context(threads=int(sys.argv[2]), gemm=sys.argv[3])
    short = np.ones((8, 1), "f")
    before, _ = context(short)
    interrupt(lambda: context(np.ones((10_000, 1), "f")))
    after, calls = context(short)
    print(np.allclose(before, after), calls[0])
    """
    path = save(work, tmp_path / "program.rvm")
    seconds, same, calls = python(INTERRUPT + code, path, threads, gemm)
    assert float(seconds) < 6
    assert (same, calls) == ("True", "2.0")


def test_a_signal_during_a_short_run_keeps_the_state_or_lets_it_finish(tmp_path):
    code = """
    context = rnnvm.load(sys.argv[1]).context()
    x = np.ones((60, 1), "f")  # Some milliseconds, which is less than the time between polls.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    try:
        context(x)
    except KeyboardInterrupt:
        print(context(x)[1][0])
    ticks = []
    signal.signal(signal.SIGALRM, lambda *_: ticks.append(1e-310 * len(x)))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    print(context(np.ones((300, 1), "f"))[1][0], len(ticks) > 1, all(ticks))
    signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert python(code, save(Loop(), tmp_path / "program.rvm")) == ["1.0", "2.0", "True", "True"]


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    """Has about 130,000 operations once its calls are inlined."""
    lines = ["def f0(x):\n  return (x * x).sum(0, keepdim=True).sin()"]
    lines += [f"def f{k + 1}(x):\n  return f{k}(f{k}(x))" for k in range(15)]

    class Holder(nn.Module):
        pass

    module = torch.jit.script(Holder())
    functions = [
        text.replace("(x):", "(self, x):")
        .replace("(f", "(self.f")
        .replace("return f", "return self.f")
        for text in lines
    ]
    module.define("\n".join([*functions, "def forward(self, x):\n  return self.f15(x)\n"]))
    path = tmp_path_factory.mktemp("slow") / "model.pt"
    module.save(str(path))
    return path


def test_ctrl_c_stops_a_compile(slow_model):
    code = """
    start = time.process_time()
    rnnvm.compile(sys.argv[1], inputs="B,3")
    print(time.process_time() - start)
    interrupt(lambda: rnnvm.compile(sys.argv[1], inputs="B,3"))
    """
    whole, interrupted = map(float, python(INTERRUPT + code, slow_model))
    assert interrupted < 0.6 * whole


def test_ctrl_c_stops_the_wait_for_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    code = """
    interrupt(lambda: rnnvm.compile(sys.argv[1]))
    interrupt(lambda: rnnvm.load(f"/dev/fd/{os.pipe()[0]}"))
    """
    assert len(python(INTERRUPT + code, tmp_path / "pipe")) == 2


def test_a_program_passes_through_a_pipe_between_threads(tmp_path):
    program = rnnvm.compile(nn.Linear(300, 300), torch.zeros(300))
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=program.save, args=(tmp_path / "pipe",))
    writer.start()
    assert bytes(rnnvm.load(tmp_path / "pipe")) == bytes(program)
    writer.join()


@pytest.mark.parametrize(
    "call",
    [
        "context(np.ones((4, 1), 'f'))",
        "context([[1.0]] * 3)",
        "context(np.ones((2000, 1), 'f'))",
        "program.context(), program.inputs",
        "rnnvm.compile(sys.argv[2], inputs='B,3')",
    ],
)
def test_python_exits_cleanly_while_daemon_threads_are_busy(call, slow_model, tmp_path):
    code = f"""
    program = rnnvm.load(sys.argv[1])
    def work(context):
        while True:
            {call}
    for _ in range(2):
        threading.Thread(target=work, args=(program.context(),), daemon=True).start()
    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.05)  # Hands the GIL over while Python is finalizing.
    sys.slow = Slow()
    time.sleep(0.2)
    print("done")
    """
    path = save(Product(), tmp_path / "program.rvm")
    for _ in range(3):
        assert python(code, path, slow_model) == ["done"]


def test_globals_print_no_leak_report(tmp_path):
    code = """
    import ctypes
    program = rnnvm.load(sys.argv[1])
    context = program.context()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(globals()))  # As some libraries do.
    """
    assert python(code, save(Loop(), tmp_path / "program.rvm")) == []


def test_a_forked_child_runs_and_frees_an_inherited_context(tmp_path):
    code = """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    context = rnnvm.load(sys.argv[1]).context(threads=2)
    x = np.ones((2, 1), "f")
    want, _ = context(x)
    if os.fork() == 0:
        signal.alarm(20)
        threading.Thread(target=time.sleep, args=(100,), daemon=True).start()
        got, calls = context(x)
        del context
        sys.exit(0 if np.allclose(got, want) and calls == 2 else 1)
    print(os.wait()[1])
    """
    assert python(code, save(Layer(8, 256), tmp_path / "program.rvm")) == ["0"]
