// Sets the floating-point mode for the length of a run.

#ifndef RNNVM_PLATFORM_FLOAT_MODE_H_
#define RNNVM_PLATFORM_FLOAT_MODE_H_

#include <cstdint>

#include "platform/target.h"

#if RNNVM_X86_64 || defined(__SSE2__)
#include <xmmintrin.h>
#elif defined(_MSC_VER)
#include <intrin.h>
#endif

namespace rnnvm::platform {

// The processor's control register, and the value that a run wants in it.
struct FloatControl {
#if RNNVM_X86_64 || (defined(__SSE2__) && !defined(__wasm__))
  static constexpr bool kCanFlush = true;
  static uint64_t Get() { return _mm_getcsr(); }
  static void Set(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
  static uint64_t Wanted(uint64_t mode) {
    constexpr uint64_t kStatusFlags = 0x3f;
    constexpr uint64_t kFlushAndMaskAll = 0x9fc0;
    return (mode & kStatusFlags) | kFlushAndMaskAll;
  }
#elif RNNVM_ARM64 || defined(__ARM_FP)
  static constexpr bool kCanFlush = true;
#if defined(_MSC_VER)
  static uint64_t Get() { return _ReadStatusReg(ARM64_FPCR); }
  static void Set(uint64_t mode) { _WriteStatusReg(ARM64_FPCR, mode); }
#elif RNNVM_ARM64
  static uint64_t Get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static uint64_t Get() {
    uint32_t mode = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
  }
  static void Set(uint32_t mode) {
    asm volatile("vmsr fpscr, %0" : : "r"(mode));
  }
#endif
  static uint64_t Wanted(uint64_t mode) {
    constexpr uint64_t kRoundingAndTraps = 0xc09f00;
    constexpr uint64_t kFlush = 1 << 24;
    return (mode & ~kRoundingAndTraps) | kFlush;
  }
#else
#ifndef __wasm__  // Which has no such mode, as the docs say.
#pragma message("rnnvm cannot flush denormals on this processor.")
#endif
  static constexpr bool kCanFlush = false;
  static uint64_t Get() { return 0; }
  static void Set(uint64_t /*mode*/) {}
  static uint64_t Wanted(uint64_t mode) { return mode; }
#endif
};

// While it lives, denormals flush to zero, results round to nearest, and no
// exception traps. On silent input a state would otherwise decay into
// denormals, which slow every step that touches them.
class ScopedFloatMode : FloatControl {
 public:
  ScopedFloatMode() : saved_(Get()) {
    if (Wanted(saved_) != saved_) Set(Wanted(saved_));
  }
  ~ScopedFloatMode() {
    if (Wanted(saved_) != saved_) Set(saved_);
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_FLOAT_MODE_H_
