"""Drives the example page in headless Chromium, and compares with the native command.

Run by `make test-browser`, which leaves screenshots in build/wasm.
"""

import functools
import http.server
import re
import shutil
import subprocess
import sysconfig
import threading
import wave
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "wasm"
DENOISER = ROOT / "examples" / "denoiser" / "denoiser.pt"
SILERO = Path(sysconfig.get_path("purelib")) / "silero_vad" / "data" / "silero_vad.onnx"
RATE = 16000
# Keeps what the page hands to the loudspeaker.
RECORD_PLAYING = """
    const start = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function () {
      if (this.context instanceof AudioContext) window.played = [...this.buffer.getChannelData(0)];
      start.call(this);
    };"""


def rnnvm(*words):
    subprocess.run([ROOT / "build" / "release" / "bin" / "rnnvm", *words], check=True)


def compile_denoiser(folder, *flags):
    rate = f"--metadata=sample_rate={RATE}"
    rnnvm("compile", DENOISER, "-o", folder / "denoiser.rvm", rate, *flags)
    return folder / "denoiser.rvm"


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """A noisy sentence between silences: its samples, and a WAV file of them."""
    path = tmp_path_factory.mktemp("sound") / "speech.wav"
    subprocess.run(["espeak-ng", "-w", path, "This sentence runs in a browser."], check=True)
    with wave.open(str(path)) as file:
        said = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2
        times = np.arange(0, len(said), file.getframerate() / RATE)
    clean = np.pad(np.interp(times, np.arange(len(said)), said), RATE)
    pcm = (clean + np.random.default_rng(0).normal(0, 400, len(clean))).astype(np.int16)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    return pcm.astype(np.float32) / 32768, path


@pytest.fixture(scope="module")
def silero(tmp_path_factory):
    program = tmp_path_factory.mktemp("silero") / "vad.rvm"
    flags = "--input input=B,576 --input state=2,B,128 --bind sr=16000 --state stateN=state"
    rnnvm("compile", SILERO, "-o", program, *flags.split(), f"--metadata=sample_rate={RATE}")
    return program


@pytest.fixture(scope="module")
def open_page():
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=BUILD / "web")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            yield functools.partial(
                browser.new_page,
                base_url=f"http://127.0.0.1:{server.server_port}",
                viewport={"width": 900, "height": 820},
            )
        server.shutdown()


@pytest.fixture
def page(open_page):
    page = open_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.add_init_script(RECORD_PLAYING)
    page.goto("/example/")
    yield page
    page.close()
    assert not errors


def submit(page, program, sound):
    page.set_input_files("#program", program)
    page.set_input_files("#sound", sound)
    page.click("#run")
    expect(page.locator("#run")).to_be_enabled(timeout=60000)
    return page.text_content("#status")


def test_a_denoiser_sounds_as_it_does_natively(page, speech, tmp_path):
    samples, sound = speech
    program = compile_denoiser(tmp_path, "--input=B,T", "--stream", "--delay=256")
    status = submit(page, program, sound)
    assert 0 < float(re.search(r"real-time factor of (.*)\.$", status)[1]) < 1
    page.screenshot(path=BUILD / "denoiser.png")
    page.click("#input button")
    heard = np.array(page.evaluate("played"), np.float32)
    np.testing.assert_allclose(heard, samples, atol=1 / 32768)
    page.click("#output button")
    np.save(tmp_path / "in.npy", np.pad(heard, (0, 256 + -len(heard) % 256))[None])
    rnnvm("run", program, tmp_path / "in.npy", "-o", tmp_path / "out.npy")
    native = np.load(tmp_path / "out.npy")[0, 256:][: len(heard)]
    assert np.abs(native).max() > 0.05
    np.testing.assert_allclose(page.evaluate("played"), native, atol=1e-5)


def test_silero_vad_gives_the_native_answer(page, speech, silero, tmp_path):
    frames = np.lib.stride_tricks.sliding_window_view(speech[0], 576)[::512, None]
    np.save(tmp_path / "in.npy", frames)
    rnnvm("run", silero, tmp_path / "in.npy", "--steps", "-o", tmp_path / "out.npy")
    native = np.load(tmp_path / "out.npy").ravel()
    assert native.min() < 0.1 and native.max() > 0.9
    script = """async ([file, frames]) => {
        const { Runtime } = await import("../rnnvm.js");
        const context = (await Runtime.create()).load(new Uint8Array(file)).createContext();
        const run = (frame) => context.run([{ data: new Float32Array(frame), shape: [1, 576] }]);
        return frames.map((frame) => run(frame)[0].data[0]);
    }"""
    got = page.evaluate(script, [silero.read_bytes(), frames[:, 0].tolist()])
    print("largest difference:", np.abs(got - native).max())
    np.testing.assert_allclose(got, native, atol=1e-5)


def test_an_output_that_is_no_sound_is_only_drawn(page, speech, silero):
    assert "real-time factor" in submit(page, silero, speech[1])
    expect(page.locator("#output h2")).to_contain_text("to 1.0")
    expect(page.locator("#output button")).to_be_hidden()
    page.screenshot(path=BUILD / "silero.png")


def test_names_from_a_model_stay_text(page, speech, tmp_path):
    model = SILERO.read_bytes()
    # Of the same length, so that the file stays whole.
    (tmp_path / "named.onnx").write_bytes(model.replace(b"\x06output", b"\x06<b>out"))
    flags = "--input input=B,576 --input state=2,B,128 --bind sr=16000 --state stateN=state"
    rnnvm("compile", tmp_path / "named.onnx", "-o", tmp_path / "named.rvm", *flags.split())
    submit(page, tmp_path / "named.rvm", speech[1])
    for place in ("#signature", "#output h2"):
        expect(page.locator(place)).to_contain_text("<b>out")
    assert page.locator("b").count() == 0


def test_wrong_files_are_named_with_a_remedy(page, speech, tmp_path):
    sound = speech[1]
    assert "not a .rvm program" in submit(page, sound, sound)
    whole = compile_denoiser(tmp_path, "--input=1,T")
    assert "cannot read this sound" in submit(page, whole, whole)
    assert "with --stream" in submit(page, whole, sound)
    features = ROOT / "tests" / "compatibility" / "format1" / "onnx_causal" / "program.rvm"
    assert "one channel of samples" in submit(page, features, sound)
    expect(page.locator("#results")).to_be_hidden()
