#include "compiler/import/common/quantization.h"

#include "compiler/import/common/elementwise.h"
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
