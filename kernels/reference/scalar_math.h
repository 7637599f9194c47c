// The functions of functions.h on single numbers, for the host and for CUDA.

#ifndef RNNVM_KERNELS_REFERENCE_SCALAR_MATH_H_
#define RNNVM_KERNELS_REFERENCE_SCALAR_MATH_H_

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernels/reference/element.h"
#include "kernels/reference/half.h"
#include "schema/operands.h"

namespace rnnvm::kernels {

template <typename T>
RNNVM_HOST_DEVICE bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(x);
  } else {
    return false;
  }
}

// Keeps a NaN.
template <std::floating_point T>
RNNVM_HOST_DEVICE T Clamp(T x, std::type_identity_t<T> low,
                          std::type_identity_t<T> high) {
  if (x < low) return low;
  return x > high ? high : x;
}

namespace scalar {

template <typename T>
RNNVM_HOST_DEVICE T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <typename T>
RNNVM_HOST_DEVICE T Softplus(T x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
}

// Independent of the rounding mode, unlike std::nearbyint.
template <typename T>
RNNVM_HOST_DEVICE T RoundHalfToEven(T x) {
  const bool halfway = 2 * std::abs(x - std::trunc(x)) == 1;
  return halfway ? 2 * std::round(x / 2) : std::round(x);
}

template <typename T>
RNNVM_HOST_DEVICE T WithSignOfDivisor(T remainder, T divisor) {
  const bool opposed = remainder != 0 && (remainder < 0) != (divisor < 0);
  return opposed ? remainder + divisor : remainder;
}

RNNVM_HOST_DEVICE inline int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

// The functions that are spelled alike for floats and integers.
template <typename T>
RNNVM_HOST_DEVICE T ApplyCommon(Function function, T a, T b, T c) {
  switch (function) {
      // clang-format off
    case Function::kSign: return a > 0 ? 1 : (a < 0 ? -1 : a);
    case Function::kNot: return a == 0;
    case Function::kRelu: return a < 0 ? 0 : a;
    case Function::kMin: return b < a || IsNan(b) ? b : a;
    case Function::kMax: return b > a || IsNan(b) ? b : a;
    case Function::kEqual: return a == b;
    case Function::kNotEqual: return a != b;
    case Function::kLess: return a < b;
    case Function::kLessEqual: return a <= b;
    case Function::kAnd: return a != 0 && b != 0;
    case Function::kOr: return a != 0 || b != 0;
    case Function::kSelect: return a != 0 ? b : c;
    default: return 0;  // The verifier admits no other function.
      // clang-format on
  }
}

}  // namespace scalar

// Computes in T. Not for Function::kConstant.
template <std::floating_point T>
RNNVM_HOST_DEVICE T Apply(Function function, T a, T b, T c = 0) {
  switch (function) {
      // clang-format off
    case Function::kAbs: return std::abs(a);
    case Function::kNeg: return -a;
    case Function::kFloor: return std::floor(a);
    case Function::kCeil: return std::ceil(a);
    case Function::kRound: return scalar::RoundHalfToEven(a);
    case Function::kTrunc: return std::trunc(a);
    case Function::kRoundToHalf: return HalfToFloat(FloatToHalf(static_cast<float>(a)));
    case Function::kSqrt: return std::sqrt(a);
    case Function::kExp: return std::exp(a);
    case Function::kExpm1: return std::expm1(a);
    case Function::kLog: return std::log(a);
    case Function::kLog1p: return std::log1p(a);
    case Function::kLog2: return std::log2(a);
    case Function::kLog10: return std::log10(a);
    case Function::kSigmoid: return scalar::Sigmoid(a);
    case Function::kTanh: return std::tanh(a);
    case Function::kSoftplus: return scalar::Softplus(a);
    case Function::kErf: return std::erf(a);
    case Function::kSin: return std::sin(a);
    case Function::kCos: return std::cos(a);
    case Function::kTan: return std::tan(a);
    case Function::kAsin: return std::asin(a);
    case Function::kAcos: return std::acos(a);
    case Function::kAtan: return std::atan(a);
    case Function::kSinh: return std::sinh(a);
    case Function::kCosh: return std::cosh(a);
    case Function::kAsinh: return std::asinh(a);
    case Function::kAcosh: return std::acosh(a);
    case Function::kAtanh: return std::atanh(a);
    case Function::kAdd: return a + b;
    case Function::kSub: return a - b;
    case Function::kMul: return a * b;
    case Function::kDiv: return a / b;
    case Function::kMod: return scalar::WithSignOfDivisor(std::fmod(a, b), b);
    case Function::kFmod: return std::fmod(a, b);
    // In double, so that a whole power is exact in CUDA's math library too.
    case Function::kPow: return static_cast<T>(std::pow(double{a}, double{b}));
    case Function::kAtan2: return std::atan2(a, b);
    case Function::kLeakyRelu: return a < 0 ? a * b : a;
    default: return scalar::ApplyCommon(function, a, b, c);
      // clang-format on
  }
}

// Not for Function::kConstant, nor where DividesByZero.
RNNVM_HOST_DEVICE inline int64_t Apply(Function function, int64_t a, int64_t b,
                                       int64_t c = 0) {
  // Unsigned arithmetic wraps.
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto negated = static_cast<int64_t>(0 - x);
  switch (function) {
      // clang-format off
    case Function::kAbs: return a < 0 ? negated : a;
    case Function::kNeg: return negated;
    case Function::kAdd: return static_cast<int64_t>(x + y);
    case Function::kSub: return static_cast<int64_t>(x - y);
    case Function::kMul: return static_cast<int64_t>(x * y);
    // Dividing the smallest integer by -1 would trap.
    case Function::kDiv: return b == -1 ? negated : a / b;
    case Function::kMod: return b == -1 ? 0 : scalar::WithSignOfDivisor(a % b, b);
    case Function::kFmod: return b == -1 ? 0 : a % b;
    case Function::kPow: return scalar::IntegerPower(a, b);
    case Function::kLeakyRelu: return a < 0 ? static_cast<int64_t>(x * y) : a;
    case Function::kBitAnd: return a & b;
    case Function::kBitOr: return a | b;
    case Function::kBitXor: return a ^ b;
    default: return scalar::ApplyCommon(function, a, b, c);
      // clang-format on
  }
}

// As Apply(), except that floats are computed in double and rounded once.
template <typename T>
T ApplyExactly(Function function, T a, T b, T c = 0) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(Apply<double>(function, a, b, c));
  } else {
    return Apply(function, a, b, c);
  }
}

// Whether TopK lists row[i] before row[j].
template <typename Row>
RNNVM_HOST_DEVICE bool RanksBefore(const Row& row, int64_t i, int64_t j,
                                   bool largest) {
  const auto less = [](auto a, auto b) { return IsNan(b) ? !IsNan(a) : a < b; };
  if (less(row[j], row[i])) return largest;
  return less(row[i], row[j]) ? !largest : i < j;
}

constexpr bool DividesByZero(Function function, int64_t b) {
  return b == 0 && (function == Function::kDiv || function == Function::kMod ||
                    function == Function::kFmod);
}

template <std::floating_point T>
RNNVM_HOST_DEVICE T Activate(const Activation& activation, T x) {
  const T alpha = activation.alpha;
  const T beta = activation.beta;
  switch (activation.kind) {
      // clang-format off
    case ActivationKind::kIdentity: return x;
    case ActivationKind::kRelu: return x < 0 ? 0 : x;
    case ActivationKind::kTanh: return std::tanh(x);
    case ActivationKind::kSigmoid: return scalar::Sigmoid(x);
    case ActivationKind::kAffine: return alpha * x + beta;
    case ActivationKind::kLeakyRelu: return x < 0 ? alpha * x : x;
    case ActivationKind::kThresholdedRelu: return x <= alpha ? 0 : x;
    case ActivationKind::kScaledTanh: return alpha * std::tanh(beta * x);
    case ActivationKind::kHardSigmoid: return Clamp(alpha * x + beta, 0, 1);
    case ActivationKind::kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case ActivationKind::kSoftsign: return x / (1 + std::abs(x));
    case ActivationKind::kSoftplus: return scalar::Softplus(x);
    case ActivationKind::kSilu: return x * scalar::Sigmoid(x);
      // clang-format on
  }
  return x;
}

// The three activations of a recurrent cell, each with its input clipped.
struct CellActivations {
  static CellActivations Of(const Call& call) {
    return {call.ActivationAt(cell::kGate, cell::kGateAlpha),
            call.ActivationAt(cell::kCandidate, cell::kCandidateAlpha),
            call.ActivationAt(cell::kOutput, cell::kOutputAlpha),
            call.floats[cell::kClip]};
  }

  template <typename T>
  RNNVM_HOST_DEVICE T Gate(T x) const {
    return Activate(gate, Clamp(x, -clip, clip));
  }
  template <typename T>
  RNNVM_HOST_DEVICE T Candidate(T x) const {
    return Activate(candidate, Clamp(x, -clip, clip));
  }
  template <typename T>
  RNNVM_HOST_DEVICE T Output(T x) const {
    return Activate(output, Clamp(x, -clip, clip));
  }

  Activation gate;
  Activation candidate;
  Activation output;
  float clip = 0;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_SCALAR_MATH_H_
