// Turns quantized tensors back into floats, in which all arithmetic is done.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_QUANTIZATION_H_
#define RNNVM_COMPILER_IMPORT_COMMON_QUANTIZATION_H_

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// (x - zero_point) * scale as f32. A parameter is a scalar, a vector along
// `axis`, or null.
Value Dequantize(Builder& b, Value x, Value scale, Value zero_point, int axis);

// Inverts Dequantize(), rounding halves to even and saturating to u8 or i8.
Value Quantize(Builder& b, Value x, Value scale, Value zero_point, int axis,
               DType dtype);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_QUANTIZATION_H_
