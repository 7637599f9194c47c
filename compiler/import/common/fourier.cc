#include "compiler/import/common/fourier.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {
namespace {

// Up to this length, a product with the dense matrix is faster than the FFT.
constexpr int64_t kLongestByMatrix = 64;
constexpr int64_t kLongestTransform = 1 << 20;

// Exact at each quarter turn, so that real bins have no imaginary noise.
Value RootsOfUnity(Builder& b, int64_t length) {
  if (!b.Afford(2.0 * sizeof(float) * static_cast<double>(length))) return {};
  std::vector<float> roots(2 * length);
  for (int64_t k = 0; k < length; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) /
                         static_cast<double>(length);
    const std::array parts = {std::cos(angle), std::sin(angle)};
    for (const int part : {0, 1})
      roots[part * length + k] = static_cast<float>(
          4 * k % length == 0 ? std::round(parts[part]) : parts[part]);
  }
  return b.Floats({2, length}, roots);
}

// The primitive, from x[..., parts, :] to [..., result...].
Value EmitFft(Builder& b, Value x, const Shape& result, int64_t length,
              const FourierOptions& options) {
  const Value window =
      options.window ? b.Cast(options.window, DType::kF32) : Value();
  const auto transform = [&](Value rows) {
    const auto scale = static_cast<float>(std::pow(length, -options.exponent));
    return b.Emit(
        {.opcode = Opcode::kFft,
         .inputs = {rows, RootsOfUnity(b, length), window},
         .ints = {options.inverse ? 1 : 0},
         .floats = {scale}},
        {{DType::kF32,
          Joined(SubShape(rows.shape(), 0, rows.rank() - 2), result)}})[0];
  };
  x = b.Cast(x, DType::kF32);
  if (length > kLongestByMatrix || (window && !window.is_constant()))
    return transform(x);
  const Expr count = x.dim(-2) * x.dim(-1);
  const Value basis = b.Reshape(AsFloat(b, Diagonal(b, count, count, 0)),
                                {count, x.dim(-2), x.dim(-1)});
  const Value product = b.MatMul(MergeAxes(b, x, x.rank() - 2, x.rank() - 1),
                                 MergeAxes(b, transform(basis), 1, 2));
  return b.Reshape(product,
                   Joined(SubShape(x.shape(), 0, x.rank() - 2), result));
}

// Cuts the last axis to `size`, or pads it with zeros.
Value WithLastSize(Builder& b, Value x, const Expr& size) {
  Shape after(x.rank());
  if (!after.empty()) after.back() = size - x.dim(-1);
  return b.Pad(x, Shape(x.rank()), after, Like(b, x, 0));
}

}  // namespace

ComplexValue Fourier(Builder& b, ComplexValue x, int axis, const Expr& length,
                     const FourierOptions& options) {
  const int64_t size = length.AsConstant().value_or(0);
  if (size < 1 || size > kLongestTransform) {
    return {Refuse(b, "the transform's length is ", length.ToString(),
                   ", but must be a constant from 1 to ", kLongestTransform,
                   ". Fix it with --input.")};
  }
  if (options.window && RequireRank(b, options.window, 1, "the window"))
    b.CheckEqual(options.window.dim(0), size, "the window's length");
  const int64_t half = size / 2 + 1;
  const bool gives_real = options.inverse && options.one_sided;
  const auto rows = [&](Value part) {
    return WithLastSize(b, b.MoveAxis(AsFloat(b, part), axis, -1),
                        gives_real ? half : size);
  };
  // The primitive takes real signals only of even length.
  const bool is_halved =
      options.one_sided && size % 2 == 0 && (gives_real || !x.imaginary);
  Values parts = {rows(x.real)};
  const DType dtype = parts[0].dtype();
  if (x.imaginary) {
    parts.push_back(rows(x.imaginary));
  } else if (gives_real || !is_halved) {
    parts.push_back(b.Full(parts[0].shape(), 0, dtype));
  }
  if (gives_real && !is_halved) {
    for (const int k : {0, 1}) {
      const Value mirror = b.Flip(b.Narrow(parts[k], -1, 1, half - 1), -1);
      parts[k] = b.Concat({parts[k], Scale(b, mirror, k == 0 ? 1 : -1)}, -1);
    }
  }
  const Shape result = !is_halved   ? Shape{2, size}
                       : gives_real ? Shape{1, size}
                                    : Shape{2, half};
  Value y =
      b.Cast(EmitFft(b, b.Stack(parts, -2), result, size, options), dtype);
  if (options.one_sided && !gives_real) y = b.Narrow(y, -1, 0, half);
  const auto part = [&](int k) {
    return b.MoveAxis(b.Select(y, -2, k), -1, axis);
  };
  return {part(0), gives_real ? Value() : part(1)};
}

Value CosineWindow(Builder& b, const Expr& size, const Expr& period,
                   const std::vector<double>& coefficients) {
  const Value turns =
      b.Div(b.Cast(b.Iota(size), DType::kF64), b.FromExpr(period, DType::kF64));
  Value window = Like(b, turns, coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k) {
    const Value angles =
        Scale(b, turns, 2 * std::numbers::pi * static_cast<double>(k));
    window = b.Add(window,
                   Scale(b, b.Map(Function::kCos, {angles}), coefficients[k]));
  }
  return window;
}

Value OverlapAdd(Builder& b, Value frames, int64_t hop) {
  if (frames.rank() < 2 || hop < 1 || hop > kMaxSize)
    return b.Fail("overlap-add needs frames, and a positive step between them");
  const int axis = frames.rank() - 2;
  if (frames.dim(axis) == 1) return b.Squeeze(frames, axis);
  const Expr layers = CeilDiv(frames.dim(-1), hop);
  const Expr width = layers * hop;
  Shape before(axis + 2);
  before[axis] = layers - 1;
  Shape after = before;
  after.back() = width - frames.dim(-1);
  const Value flat = MergeAxes(
      b, b.Pad(frames, before, after, Like(b, frames, 0)), axis, axis + 1);
  // Each hop of the result sums the last hop of one frame, the hop before that
  // of the next frame, and so on.
  ir::ViewSpec spec = ir::ViewSpec::Identity(SubShape(frames.shape(), 0, axis));
  spec.starts.push_back(width - hop);
  spec.axes.insert(spec.axes.end(),
                   {{frames.dim(axis) + layers - 1, axis, width},
                    {hop, axis, 1},
                    {layers, axis, width - hop}});
  const Value sums =
      b.Reduce(reduce::kSum, b.View(flat, spec), {-1}, /*keep_axes=*/false);
  return b.Narrow(MergeAxes(b, sums, axis, axis + 1), axis, 0,
                  (frames.dim(axis) - 1) * hop + frames.dim(-1));
}

Value OverlapCopies(Builder& b, Value frame, const Expr& rows,
                    const Expr& count, int64_t hop) {
  const Expr layers = CeilDiv(frame.dim(0), hop);
  const Value hops =
      b.Reshape(WithLastSize(b, frame, layers * hop), {layers, 1, hop});
  const Value sums =
      b.Conv(b.Full({rows, 1, count}, 1, frame.dtype()),
             b.Transpose(b.Flip(hops, 0), {2, 1, 0}), {}, 1,
             {.pads_begin = {layers - 1}, .pads_end = {layers - 1}});
  return b.Narrow(MergeAxes(b, SwapAxes(b, sums, 1, 2), 1, 2), 1, 0,
                  (count - 1) * hop + frame.dim(0));
}

}  // namespace rnnvm::compiler
