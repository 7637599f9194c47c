#include "kernels/cpu/isa.h"

#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace rnnvm::kernels::cpu {
namespace {

#if defined(__x86_64__)
// Older Clang does not know this feature by name.
bool HasF16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

Isa Detect() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2") ||
      !HasF16c()) {
    return Isa::kBaseline;
  }
  if (!__builtin_cpu_supports("avx512f") ||
      !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512bw")) {
    return Isa::kAvx2;
  }
  return __builtin_cpu_supports("avx512vnni") ? Isa::kAvx512Vnni : Isa::kAvx512;
}
#elif defined(__aarch64__) && defined(__linux__)
Isa Detect() {
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? Isa::kNeonDot
                                                    : Isa::kBaseline;
}
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
Isa Detect() { return Isa::kNeonDot; }
#else
Isa Detect() { return Isa::kBaseline; }
#endif

}  // namespace

Isa BestIsa() {
  static const Isa best = Detect();
  return best;
}

int64_t CoreCacheBytes() {
  constexpr int64_t kUsual = 1 << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const int64_t told = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (told > 0) return told;
#endif
  return kUsual;
}

const char* NameOf(Isa isa) {
  constexpr std::array kNames = {"baseline", "avx2", "avx512", "avx512vnni",
                                 "neondot"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace rnnvm::kernels::cpu
