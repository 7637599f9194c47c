// The functions of a Map that its machine has no action for, and activations in
// place.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numbers>
#include <utility>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"
#include "kernels/reference/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

// For rare functions, and for arguments outside the range of a vector form.
HWY_NOINLINE Vector LaneByLane(Function function, Vector a, Vector b) {
  float first[kLanes];
  float second[kLanes];
  Write(a, first);
  Write(b, second);
  for (int i = 0; i < kLanes; ++i)
    first[i] = ApplyExactly(function, first[i], second[i]);
  return Read(first);
}

HWY_INLINE bool AllWithin(Vector x, float limit) {
  return hn::AllTrue(kFloats, hn::Le(hn::Abs(x), Splat(limit)));
}

// The lanes that may be an approximation of a whole number. Models truncate and
// compare those, so they must be exact.
HWY_INLINE Mask NearlyWhole(Vector x) {
  constexpr float kLargestError = 4e-6F;
  return hn::Lt(hn::Abs(hn::Sub(x, hn::Round(x))),
                hn::Mul(hn::Abs(x), Splat(kLargestError)));
}

HWY_INLINE Vector LogToBase(Function function, Vector x, float factor) {
  const Vector result = hn::Mul(Log(x), Splat(factor));
  return hn::AllFalse(kFloats, NearlyWhole(result))
             ? result
             : LaneByLane(function, x, x);
}

HWY_INLINE Vector Pow(Vector base, Vector exponent) {
  // The error grows with the logarithm of the result.
  constexpr float kLargestLogarithm = 16;
  const Mask zero = hn::And(hn::Eq(base, Zeros()), hn::Gt(exponent, Zeros()));
  // This also covers the unused lanes of a last vector.
  const Mask one = hn::Eq(exponent, Zeros());
  const Vector logarithm =
      hn::IfThenZeroElse(hn::Or(zero, one), hn::Mul(exponent, Log(base)));
  if (!AllWithin(logarithm, kLargestLogarithm))
    return LaneByLane(Function::kPow, base, exponent);
  const Vector power = hn::IfThenZeroElse(zero, ExpInRange(logarithm));
  const Mask must_be_exact = hn::Or(
      NearlyWhole(power), hn::And(NearlyWhole(base), NearlyWhole(exponent)));
  return hn::AllFalse(kFloats, hn::AndNot(one, must_be_exact))
             ? power
             : LaneByLane(Function::kPow, base, exponent);
}

HWY_INLINE Mask IsZero(Vector x) { return hn::Eq(x, Zeros()); }

// A constant `function` leaves one case of the switch.
HWY_INLINE Vector Compute(Function function, Vector a, Vector b) {
  constexpr float kLargestAngle = 1000;
  switch (function) {
    case Function::kNeg:
      return hn::Neg(a);
    case Function::kSign:
      return hn::IfThenElse(hn::Gt(hn::Abs(a), Zeros()),
                            hn::CopySign(Splat(1), a), a);
    case Function::kNot:
      return Truth(IsZero(a));
    case Function::kExpm1:
      return Expm1(a);
    case Function::kLog:
      return Log(a);
    case Function::kLog1p:
      return Log1p(a);
    case Function::kLog2:
      return LogToBase(function, a, std::numbers::log2e_v<float>);
    case Function::kLog10:
      return LogToBase(function, a, std::numbers::log10e_v<float>);
    case Function::kSoftplus:
      return Softplus(a);
    case Function::kErf:
      return Erf(a);
    case Function::kPow:
      return Pow(a, b);
    case Function::kEqual:
      return Truth(hn::Eq(a, b));
    case Function::kLessEqual:
      return Truth(hn::Le(a, b));
    case Function::kAnd:
      return Truth(hn::Not(hn::Or(IsZero(a), IsZero(b))));
    case Function::kOr:
      return Truth(hn::Not(hn::And(IsZero(a), IsZero(b))));
    case Function::kSin:
      return AllWithin(a, kLargestAngle) ? hn::Sin(kFloats, a)
                                         : LaneByLane(function, a, a);
    case Function::kCos:
      return AllWithin(a, kLargestAngle) ? hn::Cos(kFloats, a)
                                         : LaneByLane(function, a, a);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64 || \
    HWY_TARGET == HWY_WASM
    // The emulations of these are inexact at the edges of their range.
    case Function::kFloor:
      return hn::Floor(a);
    case Function::kCeil:
      return hn::Ceil(a);
    case Function::kRound:
      return hn::Round(a);
    case Function::kTrunc:
      return hn::Trunc(a);
#endif
    default:
      return LaneByLane(function, a, b);
  }
}

template <Function kFunction>
void RunOp(const MapOperands& shared, MapTile tile, float* out) {
  constexpr int kOperands = InfoOf(kFunction).operands == 2 ? 2 : 1;
  const MapOperands operands = shared;  // A copy, which stores cannot alias.
  for (int row = 0; row < tile.rows; ++row) {
    for (int i = 0; i < tile.width; ++i, out += kLanes) {
      Vector x[kOperands];
      RNNVM_UNROLLED for (int k = 0; k < kOperands; ++k) {
        const float* from = operands[k].rows[row];
        x[k] = operands[k].splats ? Splat(*from)
                                  : Read(from + i * kLanes, tile.lanes);
      }
      Write(Compute(kFunction, x[0], x[kOperands - 1]), out);
    }
  }
}

constexpr std::array<MapRoutine, kFunctions.size()> kMapRoutines = {
#define X(name, ...) RunOp<Function::k##name>,
    RNNVM_MAP_FUNCTIONS(X)
#undef X
};

HWY_INLINE void ActivateAs(ActivationKind kind, const Activation& activation,
                           Rows<float> values, int64_t rows, int64_t columns) {
  const Vector alpha = Splat(activation.alpha);
  const Vector beta = Splat(activation.beta);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      float* at = values[row] + i;
      Write(Activate(kind, alpha, beta, Read(at, columns - i)), at,
            columns - i);
    }
  }
}

void ActivateRows(const Activation& activation, Rows<float> values,
                  int64_t rows, int64_t columns) {
  if (values.stride == columns) columns *= std::exchange(rows, 1);
  // Choosing in the loop would cost these two more than their arithmetic.
  if (activation.kind == ActivationKind::kRelu) {
    ActivateAs(ActivationKind::kRelu, activation, values, rows, columns);
  } else if (activation.kind == ActivationKind::kLeakyRelu) {
    ActivateAs(ActivationKind::kLeakyRelu, activation, values, rows, columns);
  } else {
    ActivateAs(activation.kind, activation, values, rows, columns);
  }
}

void InstallElementwise(Routines& routines) {
  routines.map_routines = kMapRoutines.data();
  routines.activate = ActivateRows;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallElementwise)
#endif
