// Chooses Highway's targets and dispatches among them, without linking its
// library. Include it before any header of Highway.

#ifndef RNNVM_KERNELS_CPU_SIMD_DISPATCH_H_
#define RNNVM_KERNELS_CPU_SIMD_DISPATCH_H_

#include "platform/builtins.h"
#include "platform/cpu.h"

// Highway compiles for the targets of Isa and no others. A lower bit is a later
// target, and scalable vectors cannot be kept in arrays.
#if RNNVM_X86_DISPATCH
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX3 - 1) | (RNNVM_GNU ? 0 : HWY_AVX3) | HWY_SSE4 | HWY_SSSE3)
#else
#define HWY_DISABLED_TARGETS \
  ((RNNVM_ARM64 ? HWY_NEON - 1 : HWY_AVX3 - 1) | HWY_RVV)
#define HWY_COMPILE_ONLY_STATIC
#endif
// No kernel uses them, and -march=x86-64-v3 leaves them out.
#define HWY_DISABLE_PCLMUL_AES

namespace rnnvm::kernels::cpu {

using platform::Isa;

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

// Defines `name`, which calls its namesake for an instruction set.
#define RNNVM_EXPORT_INSTALL(name)                              \
  void rnnvm::kernels::cpu::name(Isa isa, Routines& routines) { \
    RNNVM_FOR_ISA(isa, name)(routines);                         \
  }

// Unrolls a loop of constant length, so that arrays of vectors are registers.
#define RNNVM_UNROLLED RNNVM_UNROLL(32)

#ifdef __clang__
// Unrolling is only a hint, which Clang declines for some loops.
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

// Highway's assertions call its library. They would be on in an unoptimised
// build, and under Clang's sanitizers.
#ifndef HWY_IS_DEBUG_BUILD
#define HWY_IS_DEBUG_BUILD 0
#endif

#endif  // RNNVM_KERNELS_CPU_SIMD_DISPATCH_H_
