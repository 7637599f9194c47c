// Chooses Highway's targets and dispatches among them, without linking its
// library. Include it before any header of Highway.

#ifndef RNNVM_KERNELS_CPU_SIMD_DISPATCH_H_
#define RNNVM_KERNELS_CPU_SIMD_DISPATCH_H_

#include "kernels/cpu/isa.h"

// Highway compiles for the targets of Isa and no others. A lower bit is a later
// target, and scalable vectors cannot be kept in arrays.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#elif defined(__aarch64__)
#define HWY_DISABLED_TARGETS (HWY_NEON - 1)
#define HWY_COMPILE_ONLY_STATIC
#else
#define HWY_COMPILE_ONLY_EMU128
#endif

namespace rnnvm::kernels::cpu {

// A build for a later CPU than the baseline has no code for earlier ones.
template <typename Function>
Function ForIsa(Isa isa, Function baseline, Function avx2, Function avx512) {
  const bool has_avx512 = isa == Isa::kAvx512 || isa == Isa::kAvx512Vnni;
  if (has_avx512 && avx512 != nullptr) return avx512;
  return isa != Isa::kBaseline && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace rnnvm::kernels::cpu

#define RNNVM_FOR_ISA(isa, name)                              \
  ForIsa<decltype(&HWY_STATIC_DISPATCH(name))>(               \
      isa, &HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), \
      HWY_CHOOSE_AVX3(name))

// Defines `name`, which calls this file's Install for an instruction set.
#define RNNVM_EXPORT_INSTALL(name)                              \
  void rnnvm::kernels::cpu::name(Isa isa, Routines& routines) { \
    RNNVM_FOR_ISA(isa, Install)(routines);                      \
  }

// Unrolls a loop of constant length, so that arrays of vectors are registers.
#define RNNVM_UNROLLED _Pragma("GCC unroll 32")

#endif  // RNNVM_KERNELS_CPU_SIMD_DISPATCH_H_
