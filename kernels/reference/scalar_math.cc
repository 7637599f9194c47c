#include "kernels/reference/scalar_math.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/reference/half.h"

namespace rnnvm::kernels::reference {
namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double Softplus(double x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
}

template <typename T>
T Sign(T x) {
  if (x > 0) return 1;
  return x < 0 ? -1 : x;
}

template <typename T>
T WithSignOfDivisor(T remainder, T divisor) {
  const bool opposed = remainder != 0 && (remainder < 0) != (divisor < 0);
  return opposed ? remainder + divisor : remainder;
}

// Independent of the rounding mode, unlike std::nearbyint.
double RoundHalfToEven(double x) {
  const bool halfway = std::abs(x - std::trunc(x)) == 0.5;
  return halfway ? 2 * std::round(x / 2) : std::round(x);
}

int64_t Wrap(uint64_t value) { return static_cast<int64_t>(value); }

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return Wrap(result);
}

// The functions that read the same in both domains.
template <typename T>
T ApplyCommon(Function function, T a, T b, T c) {
  switch (function) {
    case Function::kSign:
      return Sign(a);
    case Function::kNot:
      return a == 0;
    case Function::kRelu:
      return a < 0 ? 0 : a;
    case Function::kMin:
      return std::isnan(b) ? b : std::min(a, b);
    case Function::kMax:
      return std::isnan(b) ? b : std::max(a, b);
    case Function::kEqual:
      return a == b;
    case Function::kNotEqual:
      return a != b;
    case Function::kLess:
      return a < b;
    case Function::kLessEqual:
      return a <= b;
    case Function::kAnd:
      return a != 0 && b != 0;
    case Function::kOr:
      return a != 0 || b != 0;
    case Function::kSelect:
      return a != 0 ? b : c;
    default:
      return 0;  // The verifier admits no other function.
  }
}

double ApplyInDouble(Function function, double a, double b, double c) {
  switch (function) {
    case Function::kAbs:
      return std::abs(a);
    case Function::kNeg:
      return -a;
    case Function::kFloor:
      return std::floor(a);
    case Function::kCeil:
      return std::ceil(a);
    case Function::kRound:
      return RoundHalfToEven(a);
    case Function::kTrunc:
      return std::trunc(a);
    case Function::kRoundToHalf:
      return HalfToFloat(FloatToHalf(static_cast<float>(a)));
    case Function::kSqrt:
      return std::sqrt(a);
    case Function::kExp:
      return std::exp(a);
    case Function::kExpm1:
      return std::expm1(a);
    case Function::kLog:
      return std::log(a);
    case Function::kLog1p:
      return std::log1p(a);
    case Function::kSigmoid:
      return Sigmoid(a);
    case Function::kTanh:
      return std::tanh(a);
    case Function::kSoftplus:
      return Softplus(a);
    case Function::kErf:
      return std::erf(a);
    case Function::kSin:
      return std::sin(a);
    case Function::kCos:
      return std::cos(a);
    case Function::kTan:
      return std::tan(a);
    case Function::kAsin:
      return std::asin(a);
    case Function::kAcos:
      return std::acos(a);
    case Function::kAtan:
      return std::atan(a);
    case Function::kSinh:
      return std::sinh(a);
    case Function::kCosh:
      return std::cosh(a);
    case Function::kAsinh:
      return std::asinh(a);
    case Function::kAcosh:
      return std::acosh(a);
    case Function::kAtanh:
      return std::atanh(a);
    case Function::kAdd:
      return a + b;
    case Function::kSub:
      return a - b;
    case Function::kMul:
      return a * b;
    case Function::kDiv:
      return a / b;
    case Function::kMod:
      return WithSignOfDivisor(std::fmod(a, b), b);
    case Function::kFmod:
      return std::fmod(a, b);
    case Function::kPow:
      return std::pow(a, b);
    case Function::kAtan2:
      return std::atan2(a, b);
    case Function::kLeakyRelu:
      return a < 0 ? a * b : a;
    default:
      return ApplyCommon(function, a, b, c);
  }
}

}  // namespace

float Apply(Function function, float a, float b, float c) {
  return static_cast<float>(ApplyInDouble(function, a, b, c));
}

int64_t Apply(Function function, int64_t a, int64_t b, int64_t c) {
  const auto bits_a = static_cast<uint64_t>(a);
  const auto bits_b = static_cast<uint64_t>(b);
  switch (function) {
    case Function::kAbs:
      return a < 0 ? Wrap(-bits_a) : a;
    case Function::kNeg:
      return Wrap(-bits_a);
    case Function::kAdd:
      return Wrap(bits_a + bits_b);
    case Function::kSub:
      return Wrap(bits_a - bits_b);
    case Function::kMul:
      return Wrap(bits_a * bits_b);
    // Dividing the smallest integer by -1 would trap.
    case Function::kDiv:
      return b == -1 ? Wrap(-bits_a) : a / b;
    case Function::kMod:
      return b == -1 ? 0 : WithSignOfDivisor(a % b, b);
    case Function::kFmod:
      return b == -1 ? 0 : a % b;
    case Function::kPow:
      return IntegerPower(a, b);
    case Function::kLeakyRelu:
      return a < 0 ? Wrap(bits_a * bits_b) : a;
    case Function::kBitAnd:
      return a & b;
    case Function::kBitOr:
      return a | b;
    case Function::kBitXor:
      return a ^ b;
    default:
      return ApplyCommon(function, a, b, c);
  }
}

double Activate(const Activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case ActivationKind::kIdentity:
      return x;
    case ActivationKind::kRelu:
      return x < 0 ? 0 : x;
    case ActivationKind::kTanh:
      return std::tanh(x);
    case ActivationKind::kSigmoid:
      return Sigmoid(x);
    case ActivationKind::kAffine:
      return alpha * x + beta;
    case ActivationKind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case ActivationKind::kThresholdedRelu:
      return x <= alpha ? 0 : x;
    case ActivationKind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case ActivationKind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case ActivationKind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case ActivationKind::kSoftsign:
      return x / (1 + std::abs(x));
    case ActivationKind::kSoftplus:
      return Softplus(x);
    case ActivationKind::kSilu:
      return x * Sigmoid(x);
  }
  return x;
}

}  // namespace rnnvm::kernels::reference
