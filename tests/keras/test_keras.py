"""Compares rnnvm.compile with the installed Keras 2 and 3. `make test-keras` runs this."""

import keras
import models
import numpy as np
import pytest
import rnnvm
import tf_keras

each_keras = pytest.mark.parametrize("package", [keras, tf_keras], ids=["keras3", "keras2"])


@each_keras
@pytest.mark.parametrize("make", models.MODELS, ids=lambda make: make.__name__)
def test_a_model_object_gives_its_numbers(make, package):
    model = models.build(make, package)
    inputs = models.example(model, steps=10)
    ours = models.flatten(rnnvm.compile(model).context()(*inputs))
    for got, want in zip(ours, models.answers(model, inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@each_keras
def test_the_state_of_a_model_is_left_alone(package):
    layer = package.layers.GRU(2, stateful=True)
    model = package.Sequential([package.Input((None, 3), batch_size=2), layer])
    x = np.ones((2, 4, 3), "f")
    first = np.array(model(x))
    context = rnnvm.compile(model).context()
    np.testing.assert_array_equal(layer.states[0].numpy(), first)
    np.testing.assert_allclose(context(x), first, atol=1e-5)
    np.testing.assert_allclose(context(x), model(x), atol=1e-5)


@each_keras
def test_what_the_file_does_not_record_is_noticed(package):
    layer = package.layers.Dense(2)
    model = package.Sequential([package.Input((3,)), layer])
    layer.call = lambda inputs, **_: inputs[:, :2]
    with pytest.raises(rnnvm.Error, match="differs from the model's"):
        rnnvm.compile(model)
    assert len(rnnvm.compile(model, verify=False).outputs) == 1


@each_keras
def test_a_lambda_is_refused(package):
    twice = package.layers.Lambda(lambda x: 2 * x, name="twice")
    with pytest.raises(rnnvm.Error, match="twice.*Python"):
        rnnvm.compile(package.Sequential([package.Input((3,)), twice]))


@each_keras
def test_a_program_takes_and_returns_the_models_dicts(package):
    inputs = {"z": package.Input((None, 3), name="z"), "a": package.Input((2,), name="a")}
    last = package.layers.GRU(2, name="rnn")(inputs["z"])
    model = package.Model(inputs, {"sum": package.layers.Add()([last, inputs["a"]]), "last": last})
    random = np.random.default_rng(0)
    batch = {"z": random.random((2, 5, 3)), "a": random.random((2, 2))}
    got, want = rnnvm.compile(model)(batch, training=False), model(batch)
    assert got.keys() == want.keys()
    for key in want:
        np.testing.assert_allclose(got[key], want[key], atol=1e-5)
    with pytest.raises(rnnvm.Error, match="Name one of: 'rnn'"):
        rnnvm.compile(model, weights={"gru": "f16"})
