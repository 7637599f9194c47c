// The compiler extensions that the runtime uses, each with a standard form.

#ifndef RNNVM_PLATFORM_BUILTINS_H_
#define RNNVM_PLATFORM_BUILTINS_H_

#include <cstdint>

#include "platform/target.h"

#if !RNNVM_GNU && RNNVM_X86_64
#include <xmmintrin.h>
#endif

#if RNNVM_GNU
#define RNNVM_PRAGMA(text) _Pragma(#text)
#define RNNVM_UNROLL(count) RNNVM_PRAGMA(GCC unroll count)
#define RNNVM_INLINE_LAMBDA __attribute__((always_inline))
#else
#define RNNVM_UNROLL(count)
#define RNNVM_INLINE_LAMBDA
#endif

// MinGW's `printf` means Microsoft's old dialect, which C++ does not get.
#if defined(__MINGW32__) && !defined(__clang__)
#define RNNVM_PRINTF(text, first) gnu::format(gnu_printf, text, first)
#else
#define RNNVM_PRINTF(text, first) gnu::format(printf, text, first)
#endif

// On Windows, GCC spills AVX vectors with aligned moves to a stack that it does
// not align. This has the assembler make each such move an unaligned one.
#if defined(__MINGW64__) && RNNVM_X86_64 && !defined(__clang__)
asm(R"(
.ifndef .Lrnnvm_unaligned
.set .Lrnnvm_unaligned, 1
.irp type, s, d
.macro vmovap\type operands:vararg
vmovup\type \operands
.endm
.endr
.irp bits, , 32, 64
.macro vmovdqa\bits operands:vararg
vmovdqu\bits \operands
.endm
.endr
.endif
)");
#endif

namespace rnnvm::platform {

// Each sets `out` to the result, wrapped if it does not fit.
inline bool AddOverflows(int64_t a, int64_t b, int64_t& out) {
#if RNNVM_GNU
  return __builtin_add_overflow(a, b, &out);
#else
  out = static_cast<int64_t>(static_cast<uint64_t>(a) + b);
  return (out < a) != (b < 0);
#endif
}

inline bool MultiplyOverflows(int64_t a, int64_t b, int64_t& out) {
#if RNNVM_GNU
  return __builtin_mul_overflow(a, b, &out);
#else
  out = static_cast<int64_t>(static_cast<uint64_t>(a) * b);
  return a == -1 ? b == INT64_MIN : a != 0 && out / a != b;
#endif
}

// Starts to fetch a line into the cache of level 1 or 2. Any address will do.
template <int kLevel = 1>
[[gnu::always_inline]] inline void Prefetch(
    [[maybe_unused]] const void* address) {
#if RNNVM_GNU
  __builtin_prefetch(address, 0, 4 - kLevel);
#elif RNNVM_X86_64
  _mm_prefetch(static_cast<const char*>(address),
               kLevel == 1 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
}

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_BUILTINS_H_
