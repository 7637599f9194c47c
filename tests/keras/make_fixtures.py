#!/usr/bin/env python3
"""Writes the Keras fixtures, with Keras's answers. Needs tensorflow and tf_keras.

The folders are laid out as tests/compiler/import/make_fixtures.py says.
"""

import io
import zipfile
from pathlib import Path

import h5py
import keras
import models
import numpy as np
import tf_keras

FIXTURES = Path(__file__).parent.parent / "compiler/import/fixtures"
# An .h5 file is large, so only small models have one.
AS_HDF5 = [models.nested, models.tagger]
IN_KERAS_2 = [models.masks, models.frame_wise, models.attention, models.functions, *AS_HDF5]


def start(name, inputs, outputs, flags=""):
    folder = FIXTURES / name
    folder.mkdir(exist_ok=True)
    np.savez_compressed(folder / "inputs.npz", *inputs)
    np.savez_compressed(folder / "outputs.npz", *outputs)
    (folder / "flags").write_text(flags + "\n")
    return folder


def save_deflated(model, path):
    model.save(path)
    stored = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in stored.namelist():
            archive.writestr(name, stored.read(name))


def write_model(make, package):
    model = models.build(make, package)
    inputs = models.example(model)
    name = f"keras{package.__version__[0]}_{make.__name__}"
    folder = start(name, inputs, models.answers(model, inputs))
    save_deflated(model, folder / "model.keras")
    if make in AS_HDF5:
        model.save(folder / "model.h5")


def write_stateful():
    def make(keras):
        ly = keras.layers
        both = ly.Bidirectional(ly.GRU(2, stateful=True, return_sequences=True))
        x = models.sequence(keras, batch_size=models.BATCH)
        return keras.Sequential([x, ly.Masking(), both, ly.LSTM(2, stateful=True)])

    model = models.build(make, tf_keras)
    calls = np.stack(np.split(models.example(model, steps=6)[0], 3, axis=1))
    folder = start("keras2_stateful", [calls], [np.stack([model(x) for x in calls])], "--steps")
    save_deflated(model, folder / "model.keras")


def write_cudnn():
    """These layers run only on a GPU, but the plain ones load their weights."""

    def make(lstm, gru):
        layers = [models.sequence(tf_keras), lstm(2, return_sequences=True), gru(4)]
        return models.build(lambda keras: keras.Sequential(layers), tf_keras)

    from tf_keras.src.layers import CuDNNGRU, CuDNNLSTM

    path = start("keras2_cudnn", [], []) / "model.h5"
    make(CuDNNLSTM, CuDNNGRU).save(path)
    plain = make(tf_keras.layers.LSTM, tf_keras.layers.GRU)
    plain.load_weights(path)
    inputs = models.example(plain)
    start("keras2_cudnn", inputs, models.answers(plain, inputs))


def write_refused():
    def create(name):
        return h5py.File(FIXTURES / "refused" / f"{name}.h5", "w")

    with create("weights") as file:
        file["layers/dense/vars/0"] = np.ones(2, "f")
    with create("link") as file:
        file["kernel"] = h5py.ExternalLink("other.h5", "/kernel")
    with create("storage") as file:
        file.create_dataset("kernel", (2,), "f", external=[("other.bin", 0, 8)])
    with create("virtual") as file:
        layout = h5py.VirtualLayout((2,), "f")
        layout[:] = h5py.VirtualSource("other.h5", "kernel", (2,))
        file.create_virtual_dataset("kernel", layout)
    with create("filter") as file:
        file.create_dataset("kernel", data=np.ones(64, "f"), compression="lzf")
    with create("huge") as file:
        file.create_dataset("kernel", (1 << 14, 1 << 14), "f", chunks=(8, 8))


if __name__ == "__main__":
    for each in models.MODELS:
        write_model(each, keras)
    for each in IN_KERAS_2:
        write_model(each, tf_keras)
    write_stateful()
    write_cudnn()
    write_refused()
