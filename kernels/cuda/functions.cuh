// The functions of functions.h in device code, with the accurate forms of the
// math library.

#ifndef RNNVM_KERNELS_CUDA_FUNCTIONS_CUH_
#define RNNVM_KERNELS_CUDA_FUNCTIONS_CUH_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/grid.cuh"
#include "kernels/reference/functions.h"
#include "kernels/reference/half.h"

namespace rnnvm::kernels::cuda {

template <typename T>
__device__ bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(x);
  } else {
    return false;
  }
}

__device__ inline float Sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ inline float Softplus(float x) {
  return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

// Keeps a NaN.
__device__ inline float Clamp(float x, float low, float high) {
  if (x < low) return low;
  return x > high ? high : x;
}

__device__ inline float Activate(const Activation& activation, float x) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case ActivationKind::kIdentity:
      return x;
    case ActivationKind::kRelu:
      return x < 0 ? 0 : x;
    case ActivationKind::kTanh:
      return tanhf(x);
    case ActivationKind::kSigmoid:
      return Sigmoid(x);
    case ActivationKind::kAffine:
      return alpha * x + beta;
    case ActivationKind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case ActivationKind::kThresholdedRelu:
      return x <= alpha ? 0 : x;
    case ActivationKind::kScaledTanh:
      return alpha * tanhf(beta * x);
    case ActivationKind::kHardSigmoid:
      return Clamp(alpha * x + beta, 0, 1);
    case ActivationKind::kElu:
      return x < 0 ? alpha * expm1f(x) : x;
    case ActivationKind::kSoftsign:
      return x / (1 + fabsf(x));
    case ActivationKind::kSoftplus:
      return Softplus(x);
    case ActivationKind::kSilu:
      return x * Sigmoid(x);
  }
  return x;
}

template <typename T>
__device__ T WithSignOfDivisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0)
             ? remainder + divisor
             : remainder;
}

// The functions that read the same in both domains.
template <typename T>
__device__ T ApplyCommon(Function function, T a, T b, T c) {
  switch (function) {
    case Function::kSign:
      return a > 0 ? 1 : (a < 0 ? -1 : a);
    case Function::kNot:
      return a == 0;
    case Function::kRelu:
      return a < 0 ? 0 : a;
    case Function::kMin:
      return b < a || IsNan(b) ? b : a;
    case Function::kMax:
      return b > a || IsNan(b) ? b : a;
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

__device__ inline float Apply(Function function, float a, float b,
                              float c = 0) {
  switch (function) {
    case Function::kAbs:
      return fabsf(a);
    case Function::kNeg:
      return -a;
    case Function::kFloor:
      return floorf(a);
    case Function::kCeil:
      return ceilf(a);
    case Function::kRound:
      return rintf(a);
    case Function::kTrunc:
      return truncf(a);
    case Function::kRoundToHalf:
      return HalfToFloat(FloatToHalf(a));
    case Function::kSqrt:
      return sqrtf(a);
    case Function::kExp:
      return expf(a);
    case Function::kExpm1:
      return expm1f(a);
    case Function::kLog:
      return logf(a);
    case Function::kLog1p:
      return log1pf(a);
    case Function::kSigmoid:
      return Sigmoid(a);
    case Function::kTanh:
      return tanhf(a);
    case Function::kSoftplus:
      return Softplus(a);
    case Function::kErf:
      return erff(a);
    case Function::kSin:
      return sinf(a);
    case Function::kCos:
      return cosf(a);
    case Function::kTan:
      return tanf(a);
    case Function::kAsin:
      return asinf(a);
    case Function::kAcos:
      return acosf(a);
    case Function::kAtan:
      return atanf(a);
    case Function::kSinh:
      return sinhf(a);
    case Function::kCosh:
      return coshf(a);
    case Function::kAsinh:
      return asinhf(a);
    case Function::kAcosh:
      return acoshf(a);
    case Function::kAtanh:
      return atanhf(a);
    case Function::kAdd:
      return a + b;
    case Function::kSub:
      return a - b;
    case Function::kMul:
      return a * b;
    case Function::kDiv:
      return a / b;
    case Function::kMod:
      return WithSignOfDivisor(fmodf(a, b), b);
    case Function::kFmod:
      return fmodf(a, b);
    case Function::kPow:
      return b == 2 ? a * a : powf(a, b);
    case Function::kAtan2:
      return atan2f(a, b);
    case Function::kLeakyRelu:
      return a < 0 ? a * b : a;
    default:
      return ApplyCommon(function, a, b, c);
  }
}

__device__ inline int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

// A divisor is not 0.
__device__ inline int64_t Apply(Function function, int64_t a, int64_t b,
                                int64_t c = 0) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto negated = static_cast<int64_t>(0 - x);
  switch (function) {
    case Function::kAbs:
      return a < 0 ? negated : a;
    case Function::kNeg:
      return negated;
    case Function::kAdd:
      return static_cast<int64_t>(x + y);
    case Function::kSub:
      return static_cast<int64_t>(x - y);
    case Function::kMul:
      return static_cast<int64_t>(x * y);
    case Function::kDiv:
      return b == -1 ? negated : a / b;
    case Function::kMod:
      return b == -1 ? 0 : WithSignOfDivisor(a % b, b);
    case Function::kFmod:
      return b == -1 ? 0 : a % b;
    case Function::kPow:
      return IntegerPower(a, b);
    case Function::kLeakyRelu:
      return a < 0 ? static_cast<int64_t>(x * y) : a;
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

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_FUNCTIONS_CUH_
