#include "compiler/import/common/elementwise.h"

#include <cmath>
#include <numbers>

#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {
namespace {

Value Aligned(Builder& b, Value parameter, int axis, int rank) {
  parameter = b.Cast(parameter, DType::kF32);
  if (Product(parameter.shape()) == 1) return b.Reshape(parameter, {});
  return parameter.rank() == 1
             ? AlongAxis(b, parameter, b.Axis(axis, rank), rank)
             : parameter;
}

}  // namespace

Value Like(Builder& b, Value x, double number) {
  // Unlike a cast to f16, this does not round: f16 is computed in f32.
  return b.Scalar(number, x.dtype());
}

Value Scale(Builder& b, Value x, double factor) {
  return factor == 1 ? x : b.Mul(x, Like(b, x, factor));
}

Value Shift(Builder& b, Value x, double offset) {
  return offset == 0 ? x : b.Add(x, Like(b, x, offset));
}

Value AsFloat(Builder& b, Value x) {
  return x.is_float() ? x : b.Cast(x, DType::kF32);
}

Value Square(Builder& b, Value x) { return b.Mul(x, x); }

Value Reciprocal(Builder& b, Value x) { return b.Div(Like(b, x, 1), x); }

Value Clamp(Builder& b, Value x, Value low, Value high) {
  if (low) x = b.Map(Function::kMax, {x, low});
  return high ? b.Map(Function::kMin, {x, high}) : x;
}

Value Clamp(Builder& b, Value x, double low, double high) {
  return Clamp(b, x, Like(b, x, low), Like(b, x, high));
}

Value IsNan(Builder& b, Value x) { return b.Map(Function::kNotEqual, {x, x}); }

Value IsInfinite(Builder& b, Value x) {
  if (!x.is_float()) return b.Full(x.shape(), 0, DType::kBool);
  return b.Map(Function::kEqual,
               {b.Map(Function::kAbs, {x}), Like(b, x, kInfinity)});
}

Value LogAddExp(Builder& b, Value x, Value y) {
  const Value high = b.Map(Function::kMax, {x, y});
  const Value gap = b.Sub(b.Map(Function::kMin, {x, y}), high);
  const Value sum = b.Add(high, b.Map(Function::kSoftplus, {gap}));
  return b.Where(IsInfinite(b, high), high, sum);
}

Value BitNot(Builder& b, Value x) {
  if (x.dtype() == DType::kBool) return b.Map(Function::kNot, {x});
  return b.Map(Function::kBitXor,
               {x, Like(b, x, x.dtype() == DType::kU8 ? 255 : -1)});
}

Value Gelu(Builder& b, Value x, bool tanh_approximation) {
  Value curve;
  if (tanh_approximation) {
    const Value cubic = b.Add(x, Scale(b, b.Mul(Square(b, x), x), 0.044715));
    curve = b.Map(Function::kTanh,
                  {Scale(b, cubic, std::sqrt(2 / std::numbers::pi))});
  } else {
    curve = b.Map(Function::kErf, {Scale(b, x, 1 / std::numbers::sqrt2)});
  }
  return b.Mul(Scale(b, x, 0.5), Shift(b, curve, 1));
}

Value Elu(Builder& b, Value x, double alpha) {
  // Activate() takes f32 parameters, which would lose precision in f64.
  if (x.dtype() == DType::kF64) return ExpLinear(b, x, alpha, 1);
  return b.Activate(x, {ActivationKind::kElu, static_cast<float>(alpha)});
}

Value ExpLinear(Builder& b, Value x, double alpha, double input_scale) {
  const Value curve =
      Scale(b, b.Map(Function::kExpm1, {Scale(b, x, input_scale)}), alpha);
  return b.Where(b.Map(Function::kLess, {x, Like(b, x, 0)}), curve, x);
}

Value Celu(Builder& b, Value x, double alpha) {
  return ExpLinear(b, x, alpha, 1 / alpha);
}

Value HardSigmoid(Builder& b, Value x) {
  if (x.dtype() == DType::kF64)
    return b.Div(Clamp(b, Shift(b, x, 3), 0, 6), Like(b, x, 6));
  return b.Activate(x, {ActivationKind::kHardSigmoid, 1.0f / 6, 0.5f});
}

Value HardSwish(Builder& b, Value x) { return b.Mul(x, HardSigmoid(b, x)); }

Value Mish(Builder& b, Value x) {
  return b.Mul(x, b.Map(Function::kTanh, {b.Map(Function::kSoftplus, {x})}));
}

Value Shrink(Builder& b, Value x, double threshold, double bias) {
  const Value is_small =
      b.Map(Function::kLessEqual,
            {b.Map(Function::kAbs, {x}), Like(b, x, threshold)});
  return b.Where(is_small, Like(b, x, 0),
                 b.Sub(x, Scale(b, b.Map(Function::kSign, {x}), bias)));
}

Value Dequantize(Builder& b, Value x, Value scale, Value zero_point, int axis) {
  Value real = b.Cast(x, DType::kF32);
  if (zero_point) real = b.Sub(real, Aligned(b, zero_point, axis, x.rank()));
  return scale ? b.Mul(real, Aligned(b, scale, axis, x.rank())) : real;
}

Value Quantize(Builder& b, Value x, Value scale, Value zero_point, int axis,
               DType dtype) {
  if (dtype != DType::kU8 && dtype != DType::kI8)
    return b.Refuse("only uint8 and int8 quantization is supported");
  Value level =
      b.Map(Function::kRound,
            {b.Div(b.Cast(x, DType::kF32), Aligned(b, scale, axis, x.rank()))});
  if (zero_point) level = b.Add(level, Aligned(b, zero_point, axis, x.rank()));
  const double lowest = dtype == DType::kU8 ? 0 : -128;
  return b.Cast(Clamp(b, level, lowest, lowest + 255), dtype);
}

}  // namespace rnnvm::compiler
