// Conversions between float and the bits of an IEEE 754 binary16.

#ifndef RNNVM_KERNELS_REFERENCE_HALF_H_
#define RNNVM_KERNELS_REFERENCE_HALF_H_

#include <bit>
#include <cstdint>

namespace rnnvm::kernels {

// Exact, also while denormals are flushed.
constexpr float HalfToFloat(uint16_t half) {
  const uint32_t sign = uint32_t{half & 0x8000U} << 16;
  const uint32_t exponent = (half >> 10) & 0x1FU;
  const uint32_t fraction = half & 0x3FFU;
  if (exponent == 0) {
    const float magnitude = static_cast<float>(fraction) * 0x1p-24F;
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(magnitude));
  }
  const uint32_t rebiased = exponent == 0x1F ? 0xFF : exponent + 112;
  return std::bit_cast<float>(sign | (rebiased << 23) | (fraction << 13));
}

// Rounds to nearest, ties to even. Too large a value becomes infinite.
constexpr uint16_t FloatToHalf(float value) {
  constexpr uint32_t kInfinity = 0x7F800000;
  constexpr uint32_t kOverflow = 0x477FF000;        // 65520
  constexpr uint32_t kSmallestNormal = 0x38800000;  // 2^-14
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  if (magnitude > kInfinity) return sign | 0x7E00U;
  if (magnitude >= kOverflow) return sign | 0x7C00U;
  if (magnitude < kSmallestNormal) {
    // The last place of 0.5 is 2^-24, so the addition does the rounding.
    const float shifted = std::bit_cast<float>(magnitude) + 0.5F;
    return sign | (std::bit_cast<uint32_t>(shifted) & 0x7FFU);
  }
  const uint32_t rounded = magnitude + 0xFFFU + ((magnitude >> 13) & 1U);
  return sign | ((rounded - (112U << 23)) >> 13);
}

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_HALF_H_
