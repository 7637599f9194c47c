// Fourier transforms and window functions.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/fourier.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/ops/complex.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

// The first arguments of stft and istft.
struct Framing {
  explicit Framing(Call& call)
      : length(call.Integer(1, "n_fft")),
        hop(call.Integer(2, "hop_length", length / 4)) {
    Builder& b = call.b;
    const Expr size = call.Size(3, "win_length", length);
    b.Check(And(LessEqual(size, length), hop > 0 && hop <= kMaxSize),
            "win_length must be at most n_fft, and hop_length positive");
    const Value given = call.OptionalTensor(4, "window");
    const Expr margin = FloorDiv(length - size, 2);
    window = b.Pad(given ? given : b.Full({size}, 1), {margin},
                   {length - size - margin}, b.Scalar(0));
  }

  int64_t length;
  int64_t hop;
  Value window;  // Centred in `length`.
};

Object Stft(Call& call) {
  Builder& b = call.b;
  const Framing framing(call);
  // One overload has `center` and `pad_mode` in front of the other flags.
  const bool may_centre = call.Get(6, "pad_mode").Is<std::string>() ||
                          call.Has(Call::kKeyword, "center");
  const int flags = may_centre ? 7 : 5;
  const Expr margin =
      may_centre && call.Flag(5, "center", true) ? framing.length / 2 : 0;
  const std::string mode =
      may_centre ? call.String(6, "pad_mode", "reflect") : "";
  if (call.Flag(flags + 3, "align_to_window"))
    return b.Refuse(
        "align_to_window is not supported. Pad the signal with "
        "torch.nn.functional.pad instead.");
  const auto frames = [&](Value x) {
    if (x && margin != 0) {
      const Object padding = call.heap.NewList({Int{margin}, Int{margin}});
      x = ToValue(call.heap,
                  CallOperator(call.heap, "pad",
                               {{call.heap.NewTensor(x)}, {padding}, {mode}}));
    }
    return x ? SwapAxes(b, Frames(b, x, -1, framing.length, framing.hop), -1,
                        -2)
             : x;
  };
  const ComplexValue x = ToComplex(call.heap, call.Get(0));
  const ComplexValue z =
      Fourier(b, {frames(x.real), frames(x.imaginary)}, -2, framing.length,
              {.one_sided = call.Flag(flags + 1, "onesided", !x.imaginary),
               .exponent = call.Flag(flags, "normalized") ? 0.5 : 0,
               .window = framing.window});
  if (call.Flag(flags + 2, "return_complex", static_cast<bool>(x.imaginary)))
    return FromComplex(call.heap, z);
  return b.Stack({z.real, z.imaginary}, -1);
}

// PyTorch refuses to divide by a sum of squared windows that is nearly zero.
// This does so for a constant window, between `start` and `cut` before the end.
void CheckOverlap(Builder& b, const Framing& framing, int64_t start,
                  const Expr& cut) {
  const int64_t frames = 2 * (framing.length / framing.hop + 1);
  const auto sums =
      OverlapCopies(b, Square(b, framing.window), 1, frames, framing.hop)
          .AsFloats();
  if (!sums) return;
  const auto is_zero = [](float sum) { return sum < 1e-11F; };
  const auto gap = std::find_if(sums->begin() + start, sums->end(), is_zero);
  b.Check(
      LessEqual(sums->end() - gap, Max(cut, 0)),
      "the windows do not overlap everywhere, so the signal cannot be "
      "recovered. Use center=True, a shorter hop or a window without zeros.");
}

Object Istft(Call& call) {
  Builder& b = call.b;
  const Framing framing(call);
  ComplexValue z = ToComplex(call.heap, call.Get(0));
  const int rank = z.real.rank();
  b.Check(z.imaginary && (rank == 2 || rank == 3),
          "the input must be complex, with 2 or 3 axes");
  if (!b.ok()) return None();
  const bool one_sided =
      call.Flag(7, "onesided", z.real.dim(-2) != framing.length);
  b.CheckEqual(z.real.dim(-2),
               one_sided ? framing.length / 2 + 1 : framing.length,
               "the number of bins");
  const Expr count = z.real.dim(-1);
  b.Check(Less(0, count), "the input has no frames. Give a longer input.");
  const int64_t start = call.Flag(5, "center", true) ? framing.length / 2 : 0;
  const Expr total = (count - 1) * framing.hop + framing.length;
  const Expr length = call.Size(8, "length", total - 2 * start);
  NoteInteger(b, ir::Literal::Kind::kSize, length);
  CheckOverlap(b, framing, start, total - start - length);
  z = Fourier(b, z, -2, framing.length,
              {.inverse = true,
               .one_sided = !call.Flag(9, "return_complex"),
               .exponent = call.Flag(6, "normalized") ? 0.5 : 1,
               .window = framing.window});
  // Each row has its own envelope, so that rows of a stream can restart.
  Value envelope = OverlapCopies(b, Square(b, framing.window), z.real.dim(-3),
                                 count, framing.hop);
  if (rank == 2) envelope = b.Squeeze(envelope, 0);
  const auto signal = [&](Value frames) {
    if (!frames) return frames;
    const Value sums = OverlapAdd(b, SwapAxes(b, frames, -1, -2), framing.hop);
    const Expr kept = Min(length, total - start);
    Shape after(rank - 1);
    after.back() = length - kept;
    const Value x = b.Div(b.Narrow(sums, -1, start, kept),
                          b.Narrow(envelope, -1, start, kept));
    return b.Pad(x, Shape(rank - 1), after, Like(b, x, 0));
  };
  return FromComplex(call.heap, {signal(z.real), signal(z.imaginary)});
}

// The functions of torch.fft.
Object NamedTransform(Call& call, bool inverse, bool one_sided) {
  const ComplexValue x = ToComplex(call.heap, call.Get(0));
  const int axis = call.Axis(2, "dim", x.real.rank(), -1);
  const Expr size = x.real.dim(axis);
  const Expr length =
      call.Size(1, "n", inverse && one_sided ? 2 * size - 2 : size);
  NoteInteger(call.b, ir::Literal::Kind::kWindow, length, size);
  const std::string norm = call.String(3, "norm", "backward");
  const double exponent = norm == "ortho"                  ? 0.5
                          : (norm == "forward") != inverse ? 1
                                                           : 0;
  return FromComplex(call.heap, Fourier(call.b, x, axis, length,
                                        {inverse, one_sided, exponent}));
}

// What those decompose to. Only the last of the axes is one-sided.
enum class Signals : uint8_t {
  kRealToComplex,
  kComplexToComplex,
  kComplexToReal
};

Object DecomposedTransform(Call& call, Signals signals) {
  ComplexValue x = ToComplex(call.heap, call.Get(0));
  const std::vector<int> axes = call.Axes(1, "dim", x.real.rank());
  const bool to_real = signals == Signals::kComplexToReal;
  FourierOptions options = {
      .inverse = to_real || (signals == Signals::kComplexToComplex &&
                             !call.Flag(3, "forward")),
      .exponent = static_cast<double>(call.Integer(2, "normalization")) / 2};
  for (const int axis : axes) {
    const bool is_last = axis == axes.back();
    options.one_sided =
        is_last && (to_real || (signals == Signals::kRealToComplex &&
                                call.Flag(3, "onesided")));
    x = Fourier(
        call.b, x, axis,
        is_last && to_real ? call.Size(3, "last_dim_size") : x.real.dim(axis),
        options);
  }
  return FromComplex(call.heap, x);
}

// The sum that undoes Tensor.unfold's framing, to which istft decomposes.
Value UnfoldBackward(Call& call) {
  Builder& b = call.b;
  const Shape shape = call.Sizes(1, "input_sizes");
  const int axis = call.Axis(2, "dim", static_cast<int>(shape.size()));
  b.CheckEqual(call.Input().dim(-1), call.Size(3, "size"), "a frame's size");
  const Value sums =
      b.MoveAxis(OverlapAdd(b, b.MoveAxis(call.Input(), axis, -2),
                            call.Integer(4, "step")),
                 -1, axis);
  Shape after(shape.size());
  for (int k = 0; k < shape.size(); ++k) after[k] = shape[k] - sums.dim(k);
  return b.Pad(sums, Shape(shape.size()), after, Like(b, sums, 0));
}

// torch.nn.functional.fold, which is an overlap-add along each of two axes.
Value FoldPatches(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const Shape sizes = call.Sizes(1, "output_size");
  const std::vector<int64_t> patch = call.PerAxis(2, "kernel_size", 2);
  const std::vector<int64_t> pads = call.PerAxis(4, "padding", 2);
  const std::vector<int64_t> hops = call.PerAxis(5, "stride", 2);
  if (call.PerAxis(3, "dilation", 2) != std::vector<int64_t>{1, 1} ||
      sizes.size() != 2 || std::min(hops[0], hops[1]) < 1)
    return b.Refuse(
        "fold needs two sizes, positive strides and no dilation. Use a "
        "transposed convolution.");
  Shape shape = Joined(
      SubShape(x.shape(), 0, x.rank() - 2),
      {FloorDiv(x.dim(-2), Expr(patch[0]) * patch[1]), patch[0], patch[1]});
  for (const int k : {0, 1})
    shape.push_back(FloorDiv(sizes[k] + Expr(2) * pads[k] - patch[k], hops[k]) +
                    1);
  Value y = OverlapAdd(b, b.MoveAxis(b.Reshape(x, shape), -3, -1), hops[1]);
  y = SwapAxes(b, OverlapAdd(b, SwapAxes(b, y, -3, -1), hops[0]), -2, -1);
  if (!b.ok()) return {};
  Shape before(y.rank());
  Shape after(y.rank());
  for (const int k : {0, 1}) {
    const int axis = y.rank() - 2 + k;
    before[axis] = -Expr(pads[k]);
    after[axis] = sizes[k] + pads[k] - y.dim(axis);
  }
  return b.Pad(y, before, after, Like(b, y, 0));
}

// `shape` gives the f64 window, from its size and its period.
Lowering WindowFunction(
    const std::function<Value(Call&, const Expr&, const Expr&)>& shape) {
  return [shape](Call& call) {
    Builder& b = call.b;
    const Expr size = call.Size(0, "window_length");
    NoteInteger(b, ir::Literal::Kind::kSize, size);
    const Value window =
        shape(call, size, call.Flag(1, "periodic", true) ? size : size - 1);
    return b.Cast(b.Where(b.FromExpr(Equal(size, 1), DType::kBool),
                          Like(b, window, 1), window),
                  call.Type(Call::kKeyword, DType::kF32));
  };
}

Lowering FixedCosineWindow(const std::vector<double>& coefficients) {
  return WindowFunction([=](Call& call, const Expr& size, const Expr& period) {
    return CosineWindow(call.b, size, period, coefficients);
  });
}

Value Hamming(Call& call, const Expr& size, const Expr& period) {
  return CosineWindow(
      call.b, size, period,
      {call.Number(2, "alpha", 0.54), -call.Number(3, "beta", 0.46)});
}

// From -1 at the start of a period to 1 at its end.
Value Ramp(Builder& b, const Expr& size, const Expr& period) {
  return Shift(b,
               b.Div(Scale(b, b.Cast(b.Iota(size), DType::kF64), 2),
                     b.FromExpr(period, DType::kF64)),
               -1);
}

Value Bartlett(Call& call, const Expr& size, const Expr& period) {
  const Value distance =
      call.b.Map(Function::kAbs, {Ramp(call.b, size, period)});
  return call.b.Sub(Like(call.b, distance, 1), distance);
}

// The Bessel function I0, by its power series in x * x / 4.
Value Kaiser(Call& call, const Expr& size, const Expr& period) {
  Builder& b = call.b;
  const double beta = std::abs(call.Number(2, "beta", 12));
  if (!(beta <= 80))
    return b.Refuse("beta must be at most 80, or the window overflows.");
  const auto bessel = [&](Value x) {
    Value sum = Like(b, x, 1);
    for (int k = static_cast<int>(beta) + 20; k > 0; --k)
      sum = Shift(b, b.Mul(sum, Scale(b, x, beta * beta / (4.0 * k * k))), 1);
    return sum;
  };
  const Value one = b.Scalar(1, DType::kF64);
  const Value values = bessel(b.Sub(one, Square(b, Ramp(b, size, period))));
  return b.Div(values, bessel(one));
}

Value Sinc(Call& call) {
  Builder& b = call.b;
  const Value x = Scale(b, AsFloat(b, call.Input()), std::numbers::pi);
  const Value is_zero = b.Map(Function::kEqual, {x, Like(b, x, 0)});
  return b.Where(is_zero, Like(b, x, 1), b.Div(b.Map(Function::kSin, {x}), x));
}

}  // namespace

void AddSpectralOperators(OperatorTable& table) {
  table["_fft_c2c"] = With(DecomposedTransform, Signals::kComplexToComplex);
  table["_fft_c2r"] = With(DecomposedTransform, Signals::kComplexToReal);
  table["_fft_r2c"] = With(DecomposedTransform, Signals::kRealToComplex);
  table["bartlett_window"] = WindowFunction(Bartlett);
  table["blackman_window"] = FixedCosineWindow({0.42, -0.5, 0.08});
  table["col2im"] = FoldPatches;
  table["fft_fft"] =
      With(NamedTransform, /*inverse=*/false, /*one_sided=*/false);
  table["fft_ifft"] =
      With(NamedTransform, /*inverse=*/true, /*one_sided=*/false);
  table["fft_irfft"] =
      With(NamedTransform, /*inverse=*/true, /*one_sided=*/true);
  table["fft_rfft"] =
      With(NamedTransform, /*inverse=*/false, /*one_sided=*/true);
  table["hamming_window"] = WindowFunction(Hamming);
  table["hann_window"] = FixedCosineWindow({0.5, -0.5});
  table["istft"] = Istft;
  table["kaiser_window"] = WindowFunction(Kaiser);
  table["sinc"] = table["special_sinc"] = Sinc;
  table["stft"] = Stft;
  table["unfold_backward"] = UnfoldBackward;
}

}  // namespace rnnvm::compiler::torch
