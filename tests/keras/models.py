"""Keras models that together use every supported layer. Each takes keras or tf_keras."""

import numpy as np

BATCH, STEPS, FEATURES = 4, 7, 3


def is_keras3(keras):
    return hasattr(keras, "ops")


def sequence(keras, *shape, **more):
    return keras.Input((None, *(shape or (FEATURES,))), **more)


def recurrent(keras):
    ly = keras.layers
    x, h, c = sequence(keras), keras.Input((2,)), keras.Input((2,))
    both = {"return_sequences": True, "return_state": True}
    cells = [ly.GRUCell(3, reset_after=False), ly.LSTMCell(2), ly.SimpleRNNCell(2)]
    custom_backward = ly.GRU(3, go_backwards=True, return_sequences=True)
    outputs = [
        *ly.LSTM(2, recurrent_activation="hard_sigmoid", **both)(x, initial_state=[h, c]),
        *ly.GRU(2, activation="relu", use_bias=False, go_backwards=True, **both)(x),
        *ly.RNN(cells, go_backwards=True, **both)(x),
        ly.LSTM(2, activation="selu")(x),
        ly.GRU(2, activation="gelu", reset_after=False)(x),
        ly.GRU(2, activation="mish", go_backwards=True, return_sequences=True)(x),
        ly.SimpleRNN(2, activation="softmax")(x),
        *ly.Bidirectional(ly.GRU(2, **both), merge_mode=None)(x, initial_state=[h, c]),
        ly.Bidirectional(ly.LSTM(2, return_sequences=True), backward_layer=custom_backward)(x),
        ly.Bidirectional(ly.SimpleRNN(2), merge_mode="ave")(x),
    ]
    return keras.Model([x, h, c], outputs)


def masks(keras):
    ly = keras.layers
    x, tokens, h = sequence(keras), keras.Input((None,), dtype="int32"), keras.Input((3,))
    a, b = ly.Masking()(x), ly.Embedding(3, FEATURES, mask_zero=True)(tokens)
    steps = {"return_sequences": True}
    merges = [ly.Add(), ly.Subtract(), ly.Multiply(), ly.Average(), ly.Maximum(), ly.Minimum()]
    merged = [merge([a, b]) for merge in [*merges, ly.Concatenate(), ly.Concatenate(axis=1)]]
    merged += [ly.Add()([x, b]), ly.Multiply()([b, x]), ly.Concatenate()([x, b])]
    pool = ly.GlobalAveragePooling1D()
    outputs = [
        ly.LSTM(2, **steps)(a),
        ly.GRU(2, go_backwards=True, **steps)(b),
        ly.GRU(3)(a, initial_state=h),
        ly.GRU(2, activation="gelu", **steps)(a),
        ly.RNN(ly.LSTMCell(2), zero_output_for_mask=True)(a),
        ly.Bidirectional(ly.LSTM(2, **steps), merge_mode="sum")(b),
        ly.SimpleRNN(2)(ly.TimeDistributed(ly.Dense(2))(ly.GRU(2, **steps)(ly.Dropout(0.5)(b)))),
        ly.SimpleRNN(2)(ly.Conv1D(2, 1)(a)),
        *[pool(each) for each in merged[:-2] if each.shape[-1] == FEATURES],
        *[ly.SimpleRNN(1, **steps)(each) for each in merged[-5:]],
    ]
    return keras.Model([x, tokens, h], outputs)


def windows(keras):
    ly = keras.layers
    x, video = sequence(keras, 4), sequence(keras, 5, 4, 2)
    image = ly.GlobalAveragePooling3D(keepdims=True)(video) + video
    image = ly.ConvLSTM2D(2, (2, 3), strides=(2, 1), go_backwards=True)(image)
    lines = [
        ly.Conv1D(4, 3, padding="causal", dilation_rate=2, groups=2, activation="elu"),
        ly.Conv1D(2, 4, strides=3, padding="same"),
        ly.Conv1DTranspose(2, 3, strides=2, padding="same"),
        ly.Conv1DTranspose(2, 2, strides=3),
        ly.DepthwiseConv1D(3, depth_multiplier=2),
        ly.SeparableConv1D(3, 2, depth_multiplier=2, padding="same"),
        ly.MaxPooling1D(3, 2, padding="same"),
        ly.AveragePooling1D(4, 3, padding="same"),
        ly.ZeroPadding1D((1, 2)),
        ly.Cropping1D((2, 1)),
        ly.UpSampling1D(3),
        ly.GlobalMaxPooling1D(data_format="channels_first"),
    ]
    planes = [
        ly.Conv2D(2, 2, padding="same", use_bias=False),
        ly.Conv2DTranspose(2, 3, strides=2),
        ly.DepthwiseConv2D(2),
        ly.SeparableConv2D(2, 2),
        ly.MaxPooling2D(),
        ly.AveragePooling2D((2, 1)),
        ly.ZeroPadding2D(((1, 0), (2, 1))),
        ly.Cropping2D(((1, 0), (0, 1))),
        ly.UpSampling2D((1, 2), data_format="channels_first"),
        ly.GlobalMaxPooling2D(),
        ly.GlobalAveragePooling2D(),
        ly.SpatialDropout2D(0.5),
    ]
    volumes = [
        ly.MaxPooling3D(),
        ly.AveragePooling3D(2, padding="same"),
        ly.ZeroPadding3D(),
        ly.Cropping3D(((1, 0), (0, 2), (1, 1))),
        ly.UpSampling3D((1, 2, 1)),
        ly.GlobalMaxPooling3D(),
        ly.SpatialDropout3D(0.5),
        ly.TimeDistributed(keras.Sequential([ly.Conv2D(1, 3), ly.Flatten()])),
    ]
    rows = ly.Reshape((-1, 2, 2))(x)
    mask = keras.Input((None,), dtype="bool")
    outputs = [layer(x) for layer in lines] + [layer(image) for layer in planes]
    outputs += [
        ly.GlobalAveragePooling3D()(y) if len(y.shape) == 5 else y
        for y in (layer(video) for layer in volumes)
    ]
    outputs += ly.ConvLSTM1D(2, 2, padding="same", return_state=True)(rows, mask=mask)
    return keras.Model([x, video, mask], outputs)


def frame_wise(keras):
    ly = keras.layers
    x, fixed = sequence(keras, 4), keras.Input((3, 4))
    names = ["exponential", "hard_sigmoid", "softplus", "softsign", "swish"]
    layers = [ly.Activation(name) for name in names] + [
        ly.Dense(2, activation=ly.LeakyReLU(0.1)),
        ly.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="d"),
        ly.BatchNormalization(center=False),
        ly.LayerNormalization(),
        ly.UnitNormalization(),
        ly.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1], invert=True),
        ly.Rescaling(0.5, 1),
        ly.ELU(0.5),
        ly.PReLU(shared_axes=[1]),
        ly.ReLU(max_value=0.8, negative_slope=0.2, threshold=0.3),
        ly.Softmax(axis=1),
        ly.Permute((2, 1)),
        ly.RMSNormalization() if hasattr(ly, "RMSNormalization") else ly.Identity(),
        ly.Identity() if is_keras3(keras) else ly.ThresholdedReLU(0.3),
    ]
    for layer in [
        ly.ActivityRegularization(0.1),
        ly.AlphaDropout(0.5),
        ly.GaussianDropout(0.5),
        ly.GaussianNoise(1),
        ly.SpatialDropout1D(0.5),
    ]:
        layers.append(layer)
    adapted = ly.Normalization(axis=(1, 2))
    adapted.adapt(np.random.default_rng(0).normal(size=(9, 3, 4)))
    flat = ly.Flatten()(fixed)
    outputs = [layer(x) for layer in layers] + [
        adapted(fixed),
        ly.BatchNormalization(axis=1)(fixed),
        ly.LayerNormalization(axis=1, scale=False)(fixed),
        ly.GroupNormalization(2)(fixed),
        ly.RepeatVector(2)(flat),
        ly.Dot(2, normalize=True)([x, fixed]),
        ly.Dot(1)([flat, flat]),
        ly.Add()([x, ly.Dense(4)(flat)]),
    ]
    return keras.Model([x, fixed], outputs)


def attention(keras):
    ly = keras.layers
    x, tokens = sequence(keras), keras.Input((None,), dtype="int32")

    def masked():
        return ly.Embedding(3, FEATURES, mask_zero=True)(tokens)

    both = masked()
    residual = ly.Add()([both, ly.MultiHeadAttention(2, 2)(both, both)])
    outputs = [
        ly.SimpleRNN(2)(residual),
        ly.Attention(use_scale=True)([ly.Masking()(x), masked()], use_causal_mask=True),
        *ly.Attention(score_mode="concat")([x, x, x * 2], return_attention_scores=True),
        ly.AdditiveAttention()([x, masked()], use_causal_mask=True),
        ly.MultiHeadAttention(2, 3, 1, dropout=0.1, output_shape=(2,))(masked(), x, masked()),
        *ly.MultiHeadAttention(1, 2, use_bias=False)(
            x, x, use_causal_mask=True, return_attention_scores=True
        ),
    ]
    return keras.Model([x, tokens], outputs)


def nested(keras):
    ly = keras.layers
    inner_input, shared = sequence(keras), ly.Dense(FEATURES)
    y = ly.BatchNormalization()(shared(inner_input))
    y = ly.Dense(FEATURES, trainable=False)(y)
    inner = keras.Model(inner_input, [ly.BatchNormalization()(ly.Dense(FEATURES)(y)), y])
    stack = keras.Sequential([sequence(keras), ly.Dense(FEATURES), ly.GRU(FEATURES)])
    x = sequence(keras, name="x")
    first, _ = inner(ly.Masking()(x))
    second, side = inner(ly.Dense(FEATURES)(shared(first)))
    return keras.Model(x, {"last": ly.Add()([stack(first), stack(second)]), "all": side})


def functions(keras):
    x = sequence(keras, 4)
    if is_keras3(keras):
        f = math = nn = keras.ops
        reductions = [f.sum, f.mean, f.max, f.min]
        own = [f.concatenate([x, x], 1), f.clip(x, -0.5, 0.5), f.flip(x, 1), f.power(x, 2)]
        own += [*f.split(x, [1], 2), f.reshape(x, (-1, 2))]
        every, some = f.all, f.any
    else:
        import tensorflow as f

        math, nn = f.math, f.nn
        reductions = [f.reduce_sum, f.reduce_mean, f.reduce_max, f.reduce_min]
        own = [f.concat([x, x], 1), f.clip_by_value(x, -0.5, 0.5), f.reverse(x, [1]), x**2]
        own += [*f.split(x, [1, 3], 2), f.reshape(x, [f.shape(x)[0], -1])]
        every, some = f.reduce_all, f.reduce_any
    positive, y = math.abs(x) + 1, x[:, ::-1]
    tests = [x > y, x >= 0, x < y, x <= 0, math.equal(x, y), math.not_equal(x, 0)]
    tests += [math.logical_and(*tests[:2]), math.logical_or(math.logical_not(tests[0]), tests[1])]
    alike = [g(x) for g in (math.cos, math.exp, math.sign, math.sin, math.square, math.tanh)]
    alike += [g(positive) for g in (math.log, math.log1p, math.sqrt)]
    alike += [g(x) for g in (nn.relu, nn.selu, nn.sigmoid, nn.silu, nn.softplus, nn.softsign)]
    alike += [nn.elu(x), nn.gelu(x), nn.gelu(x, approximate=True), nn.leaky_relu(x)]
    alike += [nn.softmax(x, 1), nn.log_softmax(x), -x, 1 - x, x / positive, x * np.ones(4, "f")]
    alike += [math.maximum(x, y), math.minimum(x, 0.0), f.where(tests[0], x, y)]
    alike += [f.cast(test, "float32") for test in tests] + [f.zeros_like(x), f.ones_like(x)]
    outputs = [
        f.stack(alike, 1),
        *own,
        *[reduce(x, axis=1, keepdims=True) for reduce in reductions],
        every(tests[1], axis=-1),
        some(tests[0], axis=(1, 2)),
        f.matmul(x, f.transpose(x, (0, 2, 1))),
        f.squeeze(f.expand_dims(x[:, -1, 1:3], 1), 1),
        x[:, None, 1:-1:2, 0],
        f.broadcast_to(f.expand_dims(x[0, 0], 0), (2, 4)),
    ]
    return keras.Model(x, outputs)


def tagger(keras):
    ly = keras.layers
    layers = [ly.Embedding(3, 2, mask_zero=True), ly.LSTM(3, return_sequences=True), ly.Dense(2)]
    return keras.Sequential([keras.Input((None,), dtype="int32"), *layers])


def forecaster(keras):
    ly = keras.layers
    layers = [ly.Conv1D(2, 2, padding="causal"), ly.GRU(3, return_sequences=True), ly.Dense(2)]
    return keras.Sequential([keras.Input((STEPS, FEATURES)), *layers])


MODELS = [recurrent, masks, windows, frame_wise, attention, nested, functions, tagger, forecaster]


def build(make, keras):
    """The model with random weights, of which the variances stay positive."""
    model = make(keras)
    random = np.random.default_rng(1)
    for weight in model.weights:
        if "count" not in weight.name:
            low = 0.5 if "variance" in weight.name else -0.8
            weight.assign(random.uniform(low, 0.8, tuple(weight.shape)).astype("float32"))
    for layer in model.layers:
        if hasattr(layer, "adapt"):
            layer.finalize_state()
    return model


def example(model, steps=STEPS):
    """Inputs with padding at the start, in gaps and at the end."""
    random = np.random.default_rng(2)
    arrays = []
    for port in model.inputs:
        shape = [BATCH] + [size or steps for size in port.shape[1:]]
        if "float" not in str(port.dtype):
            array = random.integers(1, 3, shape).astype(getattr(port.dtype, "name", port.dtype))
            array[0, -3:] = array[1, 2] = array[2, :1] = 0
        else:
            array = random.normal(size=shape).astype("float32")
            if port.shape[1] is None:
                array[0, -2:] = array[1, :2] = array[2, 1:4:2] = 0
        arrays.append(array)
    return arrays


def flatten(nest):
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, (list, tuple)):
        return [leaf for part in nest for leaf in flatten(part)]
    return [np.asarray(nest)]


def answers(model, arrays):
    return flatten(model(arrays if len(arrays) > 1 else arrays[0]))
