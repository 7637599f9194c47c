// Elementwise functions that are not primitives, and (de)quantization.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_ELEMENTWISE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_ELEMENTWISE_H_

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// A scalar of the type of `x`.
Value Like(Builder& b, Value x, double number);
// x * factor and x + offset, which emit nothing for 1 and 0.
Value Scale(Builder& b, Value x, double factor);
Value Shift(Builder& b, Value x, double offset);
// Integers and bools become f32; floats stay.
Value AsFloat(Builder& b, Value x);

Value Square(Builder& b, Value x);
Value Reciprocal(Builder& b, Value x);
// Either bound may be null. Where they cross, `high` wins.
Value Clamp(Builder& b, Value x, Value low, Value high);
Value Clamp(Builder& b, Value x, double low, double high);
Value IsNan(Builder& b, Value x);
Value IsInfinite(Builder& b, Value x);
Value LogAddExp(Builder& b, Value x, Value y);
Value BitNot(Builder& b, Value x);

Value Gelu(Builder& b, Value x, bool tanh_approximation);
Value Elu(Builder& b, Value x, double alpha);
// x, or where it is negative alpha * expm1(x * input_scale).
Value ExpLinear(Builder& b, Value x, double alpha, double input_scale);
Value Celu(Builder& b, Value x, double alpha);
inline constexpr double kSeluAlpha = 1.6732632423543772;
inline constexpr double kSeluScale = 1.0507009873554805;
Value HardSigmoid(Builder& b, Value x);
Value HardSwish(Builder& b, Value x);
Value Mish(Builder& b, Value x);
// Zero within `threshold` of zero, and elsewhere moved towards it by `bias`.
Value Shrink(Builder& b, Value x, double threshold, double bias);

// (x - zero_point) * scale as f32. A parameter is a scalar, a vector along
// `axis`, or null.
Value Dequantize(Builder& b, Value x, Value scale, Value zero_point, int axis);

// Inverts Dequantize(), rounding halves to even and saturating to u8 or i8.
Value Quantize(Builder& b, Value x, Value scale, Value zero_point, int axis,
               DType dtype);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_ELEMENTWISE_H_
