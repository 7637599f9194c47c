// Exponentials and activations. docs/kernels.md states their error bounds.
//
// The polynomials are minimax fits on the ranges given.

#if defined(RNNVM_KERNELS_CPU_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RNNVM_KERNELS_CPU_SIMD_MATH_INL_H_
#undef RNNVM_KERNELS_CPU_SIMD_MATH_INL_H_
#else
#define RNNVM_KERNELS_CPU_SIMD_MATH_INL_H_
#endif

#include <limits>

#include "kernels/cpu/simd/vector-inl.h"
#include "platform/float_mode.h"
#include "schema/functions.h"

#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline constexpr float kLog2E = 1.44269504F;

// Adding this rounds to an integer n, and leaves n + 127 in the lowest bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

// 2^n from such a sum, for n in [-126, 127].
HWY_INLINE Vector PowerOfTwo(Vector biased) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, biased)));
}

// e^x = 2^n (1 + fraction), for an integer n.
struct Exponential {
  Vector biased;  // n + kRounder
  Vector fraction;
};

HWY_INLINE Exponential Decompose(Vector x) {
  const Vector biased = hn::MulAdd(x, Splat(kLog2E), Splat(kRounder));
  const Vector n = hn::Sub(biased, Splat(kRounder));
  // ln 2 in two parts, of which the first has an exact product with n.
  const Vector r = hn::NegMulAdd(n, Splat(1.42860682e-6F),
                                 hn::NegMulAdd(n, Splat(0.693145752F), x));
  // (expm1(r) - r) / r^2 on [-ln 2 / 2, ln 2 / 2], in pairs for a short chain.
  const Vector square = hn::Mul(r, r);
  const Vector low = hn::MulAdd(r, Splat(0.166665435F), Splat(0.499999982F));
  const Vector high =
      hn::MulAdd(square, Splat(0.0013882518F),
                 hn::MulAdd(r, Splat(0.00836653816F), Splat(0.0416672004F)));
  return {biased, hn::MulAdd(square, hn::MulAdd(square, high, low), r)};
}

// For x in [-87, 88].
HWY_INLINE Vector ExpInRange(Vector x) {
  const Exponential e = Decompose(x);
  return hn::MulAdd(PowerOfTwo(e.biased), e.fraction, PowerOfTwo(e.biased));
}

HWY_INLINE Vector Expm1InRange(Vector x) {
  const Exponential e = Decompose(x);
  return hn::MulAdd(PowerOfTwo(e.biased), e.fraction,
                    hn::Sub(PowerOfTwo(e.biased), Splat(1)));
}

HWY_INLINE Vector Exp(Vector x) {
  // At the lower clamp the power is 0. At the upper one it would be out of
  // range, so there the result is doubled instead.
  const Exponential e = Decompose(Clamp(x, -88, 89));
  const Vector capped = hn::Min(e.biased, Splat(kRounder + 127));
  const Vector result =
      hn::Mul(PowerOfTwo(capped), hn::Add(e.fraction, Splat(1)));
  return hn::MulAdd(result, hn::Sub(e.biased, capped), result);
}

HWY_INLINE Vector Expm1(Vector x) {
  return hn::IfThenElse(hn::Gt(x, Splat(20)), Exp(x),
                        Expm1InRange(Clamp(x, -20, 20)));
}

// 2^(x scale) = power (even + odd) / (even - odd), where odd = f odd_factor.
//
// Sigmoid and tanh divide anyway, so this Pade approximant of 2^f, for f in
// [-1/2, 1/2], costs them less than a polynomial, and has a shorter chain.
struct PowerRatio {
  HWY_INLINE PowerRatio(Vector x, float scale) {
    constexpr float kLn2 = 0.693147181F;
    const Vector biased = hn::MulAdd(x, Splat(scale), Splat(kRounder));
    power = PowerOfTwo(biased);
    f = hn::MulAdd(x, Splat(scale), hn::Sub(Splat(kRounder), biased));
    const Vector square = hn::Mul(f, f);
    even = hn::MulAdd(square, Splat(kLn2 * kLn2 / 10), Splat(1));
    odd_factor =
        hn::MulAdd(square, Splat(kLn2 * kLn2 * kLn2 / 120), Splat(kLn2 / 2));
  }

  Vector power;
  Vector f;
  Vector even;
  Vector odd_factor;
};

// The quotient at the lower clamp is denormal, so a run gives exactly 0 there.
HWY_INLINE Vector Sigmoid(Vector x) {
  const PowerRatio e(Clamp(x, -88, 30), -kLog2E);
  const Vector above = hn::MulAdd(e.f, e.odd_factor, e.even);
  const Vector below = hn::NegMulAdd(e.f, e.odd_factor, e.even);
  const Vector y = Divide(below, hn::MulAdd(e.power, above, below));
  if constexpr (platform::FloatControl::kCanFlush) return y;
  return hn::IfThenZeroElse(hn::Lt(y, Splat(std::numeric_limits<float>::min())),
                            y);
}

// In this form nothing cancels near zero, where the power is 1.
HWY_INLINE Vector Tanh(Vector x) {
  const PowerRatio e(Clamp(x, -10, 10), 2 * kLog2E);
  const Vector more = hn::Add(e.power, Splat(1));
  const Vector less = hn::Sub(e.power, Splat(1));
  const Vector odd = hn::Mul(e.f, e.odd_factor);
  return Divide(hn::MulAdd(more, odd, hn::Mul(less, e.even)),
                hn::MulAdd(less, odd, hn::Mul(more, e.even)));
}

// (1 - z) n + z h, in the form that is exact where the gate saturates.
HWY_INLINE Vector Blend(Vector z, Vector n, Vector h) {
  return hn::MulAdd(hn::Sub(Splat(1), z), n, hn::Mul(z, h));
}

HWY_INLINE Vector Log(Vector x) {
  // Highway's logarithm is defined on positive, finite numbers only.
  const Mask regular = hn::And(hn::Gt(x, Zeros()), hn::Lt(x, Splat(kInfinity)));
  const Vector special =
      hn::IfThenElse(hn::Eq(x, Zeros()), Splat(-kInfinity),
                     hn::IfThenElse(hn::Lt(x, Zeros()), hn::NaN(kFloats), x));
  return hn::IfThenElse(
      regular, hn::Log(kFloats, hn::IfThenElse(regular, x, Splat(1))), special);
}

HWY_INLINE Vector Log1p(Vector x) {
  // The ratio makes up for what rounding took from 1 + x.
  const Vector sum = hn::Add(x, Splat(1));
  const Vector corrected = hn::Mul(Log(sum), Divide(x, hn::Sub(sum, Splat(1))));
  return hn::IfThenElse(
      hn::Or(hn::Eq(sum, Splat(1)), hn::Eq(x, Splat(kInfinity))), x, corrected);
}

HWY_INLINE Vector Relu(Vector x) { return AtLeast(Zeros(), x); }

HWY_INLINE Vector LeakyRelu(Vector x, Vector slope) {
  return hn::IfThenElse(hn::Lt(x, Zeros()), hn::Mul(x, slope), x);
}

HWY_INLINE Vector Softplus(Vector x) {
  return hn::Add(Relu(x), Log1p(Exp(hn::Neg(hn::Abs(x)))));
}

// The coefficients rise from the constant term.
template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

HWY_INLINE Vector Erf(Vector x) {
  const Vector size = hn::Abs(x);
  // erf(x) / x for x^2 in [0, 1], and ln erfc(1 + t) for t in [0, 3].
  const Vector ratio = Polynomial(hn::Mul(x, x), 1.12837917F, -0.376126271F,
                                  0.112836002F, -0.0268544446F, 0.00518953545F,
                                  -0.000802084226F, 7.88912281e-05F);
  const Vector log_rest =
      Polynomial(Clamp(hn::Sub(size, Splat(1)), 0, 3), -1.84960553F,
                 -2.63896555F, -0.84313537F, -0.0414245451F, 0.00974934582F,
                 -0.00171362598F, 0.000154234619F);
  const Vector far = hn::CopySign(hn::Sub(Splat(1), ExpInRange(log_rest)), x);
  return hn::IfThenElse(hn::Ge(size, Splat(1)), far, hn::Mul(x, ratio));
}

HWY_INLINE Vector Activate(ActivationKind kind, Vector alpha, Vector beta,
                           Vector x) {
  switch (kind) {
    case ActivationKind::kIdentity:
      return x;
    case ActivationKind::kRelu:
      return Relu(x);
    case ActivationKind::kTanh:
      return Tanh(x);
    case ActivationKind::kSigmoid:
      return Sigmoid(x);
    case ActivationKind::kAffine:
      return hn::MulAdd(alpha, x, beta);
    case ActivationKind::kLeakyRelu:
      return LeakyRelu(x, alpha);
    case ActivationKind::kThresholdedRelu:
      return hn::IfThenZeroElse(hn::Le(x, alpha), x);
    case ActivationKind::kScaledTanh:
      return hn::Mul(alpha, Tanh(hn::Mul(beta, x)));
    case ActivationKind::kHardSigmoid:
      return Clamp(hn::MulAdd(alpha, x, beta), 0, 1);
    case ActivationKind::kElu:
      return hn::IfThenElse(hn::Lt(x, Zeros()),
                            hn::Mul(alpha, Expm1InRange(Clamp(x, -20, 0))), x);
    case ActivationKind::kSoftsign:
      return Divide(x, hn::Add(Splat(1), hn::Abs(x)));
    case ActivationKind::kSoftplus:
      return Softplus(x);
    case ActivationKind::kSilu:
      return hn::Mul(x, Sigmoid(x));
  }
  return x;
}

}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // RNNVM_KERNELS_CPU_SIMD_MATH_INL_H_
