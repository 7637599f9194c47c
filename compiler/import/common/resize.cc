#include "compiler/import/common/resize.h"

#include <array>
#include <cmath>
#include <numeric>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"

namespace rnnvm::compiler {
namespace {

using Coordinates = Interpolation::Coordinates;
using Mode = Interpolation::Mode;
using Rounding = Interpolation::Rounding;

// Where each output position lies on the input's axis.
Value SourcePositions(Builder& b, const Expr& from, const Expr& to,
                      std::optional<double> scale, const Interpolation& how) {
  const Coordinates coordinates = how.coordinates;
  const auto real = [&](const Expr& size) {
    return AsFloat(b, b.FromExpr(size));
  };
  const auto unscale = [&](Value x) {
    if (how.rounds_ratio)
      return b.Mul(x,
                   scale ? b.Scalar(1 / *scale) : b.Div(real(from), real(to)));
    // Multiplying first keeps whole positions exact.
    return scale ? b.Div(x, b.Scalar(*scale))
                 : b.Div(b.Mul(x, real(from)), real(to));
  };
  const Value index = AsFloat(b, b.Iota(to));
  if (coordinates == Coordinates::kAsymmetric) return unscale(index);
  if (coordinates == Coordinates::kAlignCorners) {
    const Value gaps = real(Max(to - 1, 1));
    return how.rounds_ratio ? b.Mul(index, b.Div(real(from - 1), gaps))
                            : b.Div(b.Mul(index, real(from - 1)), gaps);
  }
  if (coordinates == Coordinates::kHalfPixel && how.rounds_ratio) {
    // PyTorch rounds once, in a fused multiply-add.
    const Value exact = b.Mul(b.Cast(Shift(b, index, 0.5), DType::kF64),
                              b.Cast(unscale(b.Scalar(1)), DType::kF64));
    return b.Cast(Shift(b, exact, -0.5), DType::kF32);
  }
  const Value centre = unscale(Shift(b, index, 0.5));
  if (coordinates == Coordinates::kTfHalfPixel) return centre;
  const Value position = Shift(b, centre, -0.5);
  if (coordinates == Coordinates::kPytorchHalfPixel)
    return b.Mul(position, real(Less(1, to)));
  if (coordinates == Coordinates::kHalfPixel) return position;
  return b.Add(position, Scale(b, b.Sub(real(from), unscale(real(to))), 0.5));
}

Value RoundPositions(Builder& b, Value positions, Rounding rounding) {
  if (rounding == Rounding::kHalfDown) positions = Shift(b, positions, -0.5);
  if (rounding == Rounding::kHalfUp) positions = Shift(b, positions, 0.5);
  const bool up =
      rounding == Rounding::kHalfDown || rounding == Rounding::kCeil;
  return b.Map(up ? Function::kCeil : Function::kFloor, {positions});
}

// Keys' cubic kernel at a distance within 1 (`near`) or between 1 and 2.
Value CubicWeight(Builder& b, Value distance, bool near, double a) {
  const std::array<double, 4> coefficients =
      near ? std::array{a + 2, -(a + 3), 0.0, 1.0}
           : std::array{a, -5 * a, 8 * a, -4 * a};
  Value weight = b.Scalar(0);
  for (const double coefficient : coefficients)
    weight = Shift(b, b.Mul(weight, distance), coefficient);
  return weight;
}

// How often the resizing repeats each element, if that is all it does; else 0.
// Unlike a gather, a repeat can stream.
int64_t RepeatCount(const Expr& from, const Expr& to,
                    std::optional<double> scale, const Interpolation& how) {
  const int64_t count =
      scale ? std::llround(*scale)
            : DivideExactly(to, from).value_or(0).AsConstant().value_or(0);
  const auto factor = static_cast<double>(count);
  // A ratio that is rounded down puts some positions on the element before.
  const bool repeats =
      how.mode == Mode::kNearest &&
      how.coordinates == Coordinates::kAsymmetric &&
      how.rounding == Rounding::kFloor && count > 0 && to == from * count &&
      scale.value_or(factor) == factor &&
      (!how.rounds_ratio || static_cast<float>(1 / factor) * factor >= 1);
  return repeats ? count : 0;
}

}  // namespace

Expr ScaledSize(Builder& b, const Expr& size, double scale, DType precision) {
  constexpr int64_t kLargestFactor = 1 << 30;
  if (!(scale > 0 && scale < kLargestFactor)) {
    Fail(b, "the scale ", scale, " is out of range");
    return 0;
  }
  // A product with such a scale is exact, and the size stays symbolic.
  constexpr int64_t kDenominator = 64;
  if (const double numerator = scale * kDenominator;
      numerator == std::floor(numerator)) {
    const int64_t common =
        std::gcd(static_cast<int64_t>(numerator), kDenominator);
    return FloorDiv(size * (static_cast<int64_t>(numerator) / common),
                    kDenominator / common);
  }
  const Value product = Scale(b, b.FromExpr(size, precision), scale);
  return Max(b.ToExpr(b.Cast(product, DType::kI64)), 0);
}

Value ResizeAxis(Builder& b, Value x, int axis, const Expr& size,
                 std::optional<double> scale, const Interpolation& how) {
  const Expr from = x.dim(axis);
  if (size == from && (scale.value_or(1) == 1 || how.ignores_scale == 1))
    return x;
  if (!scale) {
    NoteInteger(b, ir::Literal::Kind::kSize, size);
    NoteInteger(b, ir::Literal::Kind::kWindow, size, from);
  }
  if (const int64_t factor = RepeatCount(from, size, scale, how); factor > 0)
    return RepeatEach(b, x, axis, factor);
  Value positions = SourcePositions(b, from, size, scale, how);
  if (scale && *scale != std::floor(*scale) && how.ignores_scale != 0) {
    positions =
        b.Where(b.FromExpr(how.ignores_scale, DType::kBool),
                SourcePositions(b, from, size, std::nullopt, how), positions);
  }
  const auto inside = [&](Value index) {
    return Clamp(b, index, b.FromExpr(0), b.FromExpr(from - 1));
  };
  if (how.mode == Mode::kNearest) {
    return b.Gather(
        x,
        inside(b.Cast(RoundPositions(b, positions, how.rounding), DType::kI64)),
        axis);
  }
  const Value base = b.Map(Function::kFloor, {positions});
  const int reach = how.mode == Mode::kCubic ? 2 : 1;
  Value total;
  Value total_weight = b.Scalar(0);
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const Value neighbour = Shift(b, base, tap);
    const Value distance = b.Map(Function::kAbs, {b.Sub(positions, neighbour)});
    Value weight = how.mode == Mode::kCubic
                       ? CubicWeight(b, distance, tap == 0 || tap == 1,
                                     how.cubic_coefficient)
                       : b.Sub(b.Scalar(1), distance);
    const Value index = b.Cast(neighbour, DType::kI64);
    if (how.exclude_outside) {
      weight = b.Where(b.Map(Function::kEqual, {index, inside(index)}), weight,
                       b.Scalar(0));
      total_weight = b.Add(total_weight, weight);
    }
    const Value term = b.Mul(b.Gather(AsFloat(b, x), inside(index), axis),
                             AlongAxis(b, weight, axis, x.rank()));
    total = total ? b.Add(total, term) : term;
  }
  if (how.exclude_outside)
    total = b.Div(total, AlongAxis(b, total_weight, axis, x.rank()));
  return b.Cast(total, x.dtype());
}

}  // namespace rnnvm::compiler
