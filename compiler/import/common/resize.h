// Interpolation to a new size, one axis at a time.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_RESIZE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_RESIZE_H_

#include <cstdint>
#include <optional>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// The names follow ONNX's Resize.
struct Interpolation {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kTfHalfPixel,
    kAlignCorners,
    kAsymmetric
  };
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };

  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  double cubic_coefficient = -0.75;
  // Gives no weight to neighbours beyond the edge, instead of repeating it.
  bool exclude_outside = false;
  // Rounds the ratio of the sizes to a float first, as PyTorch does.
  bool rounds_ratio = false;
  // The condition under which the ratio of the sizes replaces the scale. Some
  // engines do that when the length is unchanged or doubles.
  Expr ignores_scale = 0;
};

// floor(size * scale), with the product rounded to `precision`: f32 in ONNX
// Runtime, and f64 in PyTorch.
Expr ScaledSize(Builder& b, const Expr& size, double scale, DType precision);

// `scale` defaults to the ratio of the new size to the old.
Value ResizeAxis(Builder& b, Value x, int axis, const Expr& size,
                 std::optional<double> scale, const Interpolation& how);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_RESIZE_H_
