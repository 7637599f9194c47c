// Sets the floating-point mode for the length of a run.

#ifndef RNNVM_KERNELS_CPU_FLOAT_MODE_H_
#define RNNVM_KERNELS_CPU_FLOAT_MODE_H_

#include <cstdint>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace rnnvm::kernels::cpu {

// While it lives, denormals flush to zero, results round to nearest, and no
// exception traps. On silent input a state would otherwise decay into
// denormals, which slow every step that touches them.
class ScopedFloatMode {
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
#if defined(__SSE2__)
  static uint64_t Get() { return _mm_getcsr(); }
  static void Set(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
  static uint64_t Wanted(uint64_t mode) {
    constexpr uint64_t kStatusFlags = 0x3f;
    constexpr uint64_t kFlushAndMaskAll = 0x9fc0;
    return (mode & kStatusFlags) | kFlushAndMaskAll;
  }
#elif defined(__aarch64__)
  static uint64_t Get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
  static uint64_t Wanted(uint64_t mode) {
    constexpr uint64_t kRoundingAndTraps = 0xc09f00;
    constexpr uint64_t kFlush = 1 << 24;
    return (mode & ~kRoundingAndTraps) | kFlush;
  }
#else
  static uint64_t Get() { return 0; }
  static void Set(uint64_t /*mode*/) {}
  static uint64_t Wanted(uint64_t mode) { return mode; }
#endif

  uint64_t saved_;
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_FLOAT_MODE_H_
