#!/usr/bin/env python3
"""Writes the fixtures/onnx_* folders, with ONNX Runtime's answers.

They hold what PyTorch's exporter never writes. make_fixtures.py describes a folder.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

FIXTURES = Path(__file__).parent / "fixtures"
RANDOM = np.random.default_rng(0)


def floats(*shape):
    """Exact as halves too, so that `--weights f16` has the same answers."""
    return RANDOM.uniform(-0.9, 0.9, shape).astype(np.float16).astype(np.float32)


def integers(values, dtype=np.int64):
    return np.array(values, dtype)


def build(inputs, nodes, constants, opsets='"" : 18'):
    """Each result whose name starts with y is an output."""
    text = f"<ir_version: 8, opset_import: [{opsets}]> g ({inputs}) => () {{ {nodes} }}"
    model = onnx.parser.parse_model(text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    for node in model.graph.node:
        for name in filter(lambda name: name.startswith("y"), node.output):
            model.graph.output.add(name=name)
    return model.SerializeToString()


def write(name, inputs, arrays, nodes, constants, calls=0, **options):
    """With `calls`, the first axis is cut into that many pieces for --stream."""
    model = build(inputs, nodes, constants, **options)
    session = onnxruntime.InferenceSession(model)
    names = [port.name for port in session.get_inputs()]
    answers = session.run(None, dict(zip(names, arrays, strict=True)))
    folder = FIXTURES / f"onnx_{name}"
    folder.mkdir(exist_ok=True)
    (folder / "model.text.onnx").write_bytes(model)
    for file, saved in {"inputs.npz": arrays, "outputs.npz": answers}.items():
        pieces = (np.stack(np.split(array, calls)) if calls else array for array in saved)
        np.savez_compressed(folder / file, *pieces)
    (folder / "flags").write_text("--stream --steps\n" if calls else "\n")


def functions():
    unary = "Abs Neg Sign Relu Exp Sigmoid Tanh Softplus Erf Sin Cos Tan Asin Acos Atan Sinh Cosh"
    nodes = [f"y{op} = {op}(x)" for op in unary.split() + ["Asinh", "Atanh", "LeakyRelu"]]
    nodes += ["wide = Mul(x, three) large = Add(x, three)"]
    nodes += [f"y{op} = {op}(wide)" for op in ("Floor", "Ceil", "Round")]
    nodes += [f"y{op} = {op}(large)" for op in ("Sqrt", "Log", "Acosh")]
    for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual"):
        nodes += [f"y{op} = {op}(wide, x) yi{op} = {op}(n, m)"]
    nodes += [f"y{op} = {op}(n, m)" for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod")]
    nodes += [f"y{op} = {op}(yLess, yiLess)" for op in ("And", "Or", "Xor")]
    nodes += ["yNot = Not(yLess) yPow = Pow(large, x) yWhere = Where(yiLess, x, large)"]
    nodes += ["yFmod = Mod<fmod = 1>(large, wide) yiFmod = Mod<fmod = 1>(n, m)"]
    nodes += ["part = Div(x, three) half = Cast<to = 10>(part) yHalf = Cast<to = 1>(half)"]
    arrays = [floats(5), integers([-7, 3, 12, 5, -1]), integers([2, 3, -5, 9, -4])]
    inputs = "float[N] x, int64[N] n, int64[N] m"
    write("functions", inputs, arrays, " ".join(nodes), {"three": np.float32(3)})


def types():
    names = ["float", "float16", "double", "int64", "int32", "uint8", "bool", "int8"]
    codes = [1, 10, 11, 7, 6, 2, 9, 3]
    inputs = ", ".join(f"{name}[N] x{k}" for k, name in enumerate(names))
    nodes = " ".join(f"y{k} = Cast<to = {codes[k - 1]}>(x{k})" for k in range(len(names)))
    arrays = [np.array([0, 1, 100], onnx.helper.tensor_dtype_to_np_dtype(code)) for code in codes]
    write("types", inputs, arrays, nodes, {})


def layer_weights(name, gates, directions=1, width=3, hidden=2):
    return {
        f"w{name}": floats(directions, gates * hidden, width),
        f"r{name}": floats(directions, gates * hidden, hidden),
        f"b{name}": floats(directions, 2 * gates * hidden),
    }


def cells():
    nodes = """
        y1, yh1, yc1 = LSTM<hidden_size = 2, direction = "bidirectional">(x, wl, rl, bl, n, h, h, p)
        y2 = LSTM<hidden_size = 2, direction = "bidirectional", input_forget = 1>(x, wl, rl, bl)
        y3, yh3 = GRU<hidden_size = 2, linear_before_reset = 1>(x, wg, rg, bg, n)
        y4 = GRU<hidden_size = 2, direction = "reverse">(x, wg, rg, bg, n)
        y5 = RNN<hidden_size = 2, clip = 0.5>(x, wn, rn, bn)"""
    activations = "Relu Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu"
    for name in activations.split() + ["Softsign", "Softplus"]:
        nodes += f""" y{name} = RNN<hidden_size = 2, activations = ["{name}"],
            activation_alpha = [0.3], activation_beta = [0.6]>(x, wn, rn, bn)"""
    constants = layer_weights("l", 4, 2) | layer_weights("g", 3) | layer_weights("n", 1)
    inputs = "float[T, B, 3] x, int32[B] n, float[2, B, 2] h"
    arrays = [floats(5, 3, 3), integers([5, 1, 3], np.int32), floats(2, 3, 2)]
    write("cells", inputs, arrays, nodes, constants | {"p": floats(2, 6)})


def dense():
    nodes = """
        all = GRU<hidden_size = 16, linear_before_reset = 1>(x, wg, rg, bg)
        product = MatMul(all, w) gate = Sigmoid(product) y = Mul(product, gate)"""
    constants = layer_weights("g", 3, width=16, hidden=16) | {"w": floats(16, 32)}
    write("dense", "float[3, 2, 16] x", [floats(3, 2, 16) / 4], nodes, constants)


def control():
    nodes = """
        y, ystack = Loop(n, go, x) <body = b (int64 i, bool c, float[N] v)
            => (bool more, float[N] next, float[N] kept) {
          next = Add(v, x) kept = Neg(v) sum = ReduceL1<keepdims = 0>(next)
          more = Less(sum, limit) }>
        ygrown = Loop(n, go, x) <body = g (int64 i, bool c, float[M] v)
            => (bool more, float[K] next) { next = Concat<axis = 0>(v, x) more = Identity(c) }>
        ysum, yrows = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = s (float[N] a,
            float[N] row) => (float[N] next, float[N] out) {
          next = Add(a, row) out = Mul(a, row) }>(x, ystack)
        ychoice = If(go) <then_branch = t () => (float[N] a) { a = Abs(x) },
                          else_branch = e () => (float[M] a) { a = Concat<axis = 0>(x, x) }>
        yrange = Range(zero, n, two) yshape = Shape(ystack)
        yhead = Slice(x, start, yshape0) yshape0 = Shape<end = 1>(ystack)"""
    constants = {"limit": np.float32(5), "zero": 0, "two": 2, "start": integers([1])}
    arrays = [floats(4), integers(7), np.array(True)]
    write("control", "float[N] x, int64 n, bool go", arrays, nodes, constants)


def selection():
    nodes = """
        ytop, yat = TopK(x, two) ylow, ylowat = TopK<largest = 0>(x, two) yrun = CumSum(x, one)
        yrows = Gather(x, n) yeach = GatherElements<axis = 1>(x, yat)
        ysoft = Softmax(x) ylog = LogSoftmax(x) ynorm = LayerNormalization(x, scale, scale)
        where = Unsqueeze(n, last) other = Exp(yrows)"""
    for op in ("Sum", "Mean", "Prod", "Max", "Min"):
        nodes += f" y{op} = Reduce{op}(x, last)"
    for mode in ("none", "add", "mul", "max", "min"):
        nodes += f' ys{mode} = ScatterND<reduction = "{mode}">(x, where, other)'
        nodes += f' ye{mode} = ScatterElements<axis = 1, reduction = "{mode}">(x, yat, ylow)'
    constants = {"two": integers([2]), "one": 1, "last": integers([-1]), "scale": floats(4)}
    arrays = [floats(3, 4), integers([2, -3])]
    write("selection", "float[B, 4] x, int64[2] n", arrays, nodes, constants)


def windows():
    nodes = """
        mixed = Conv<group = 2, strides = [1, 2], dilations = [2, 1], pads = [1, 0, 2, 1]>(x, w, b)
        y = Relu(mixed) yup = ConvTranspose<strides = [2, 3], pads = [0, 1, 1, 0]>(x, w)
        ymax = MaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)
        ymean = AveragePool<kernel_shape = [3, 2], pads = [1, 0, 1, 1]>(x)"""
    constants = {"w": floats(4, 2, 2, 3), "b": floats(4)}
    write("windows", "float[1, 4, H, W] x", [floats(1, 4, 5, 6)], nodes, constants)


def causal():
    nodes = """
        channels = Transpose<perm = [1, 2, 0]>(x) mixed = Conv<pads = [2, 0]>(channels, w)
        steps = Transpose<perm = [2, 0, 1]>(mixed) y = LSTM<hidden_size = 2>(steps, wl, rl, bl)"""
    constants = layer_weights("l", 4) | {"w": floats(3, 3, 3)}
    write("causal", "float[T, B, 3] x", [floats(10, 3, 3)], nodes, constants, calls=5)


def fused():
    nodes = """
        yattention = Attention<q_num_heads = 2, kv_num_heads = 1, is_causal = 1>(x, half, half)
        ygelu = com.microsoft.Gelu(x) ybias = com.microsoft.BiasGelu(x, b)
        yfast = com.microsoft.FastGelu(x, b) yquick = com.microsoft.QuickGelu(x)
        yskip = com.microsoft.SkipLayerNormalization(x, ygelu, b, b, b)
        yconv = com.microsoft.FusedConv<activation = "Clip", activation_params = [0.0, 0.3]>(x, w)
        ygemm = com.microsoft.FusedGemm<activation = "Elu", activation_alpha = 0.4>(m, m, b)
        yproduct = com.microsoft.FusedMatMul<transA = 1, transBatchB = 1, alpha = 0.5>(x, t)
        held = Optional(x) yhas = OptionalHasElement(held) yheld = OptionalGetElement(held)"""
    constants = {"b": floats(4), "w": floats(2, 3, 2), "m": floats(4, 4), "t": floats(3, 2, 5)}
    constants["half"] = floats(2, 3, 2)
    opsets = '"" : 23, "com.microsoft" : 1'
    write("fused", "float[2, 3, 4] x", [floats(2, 3, 4)], nodes, constants, opsets=opsets)


def main():
    for family in (functions, types, cells, dense, control, selection, windows, causal, fused):
        family()


if __name__ == "__main__":
    main()
