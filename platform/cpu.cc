#include "platform/cpu.h"

#include <algorithm>
#include <bit>

#if RNNVM_X86_64 && defined(_MSC_VER)
#include <intrin.h>
#elif RNNVM_X86_64
#include <cpuid.h>
#elif RNNVM_ARM64 && defined(__linux__)
#include <sys/auxv.h>
#endif
#if RNNVM_POSIX
#include <unistd.h>
#endif

namespace rnnvm::platform {
namespace {

#if RNNVM_X86_64
struct CpuidLeaf {
  uint32_t eax, ebx, ecx, edx;
};

CpuidLeaf Cpuid(uint32_t leaf) {
#if defined(_MSC_VER)
  int words[4];
  __cpuidex(words, static_cast<int>(leaf), 0);
  return std::bit_cast<CpuidLeaf>(words);
#else
  CpuidLeaf words = {};
  __cpuid_count(leaf, 0, words.eax, words.ebx, words.ecx, words.edx);
  return words;
#endif
}

// The kinds of register that the operating system saves.
uint32_t SavedRegisters() {
#if defined(_MSC_VER)
  return static_cast<uint32_t>(_xgetbv(0));
#else
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

template <typename... Bits>
bool HasBits(uint32_t word, Bits... bits) {
  return ((word >> bits & 1) && ...);
}

Isa DetectIsa() {
  // Bits of Cpuid(1).ecx, of Cpuid(7).ebx and .ecx, and of SavedRegisters().
  enum { kFma = 12, kSavesRegisters = 27, kAvx = 28, kF16c = 29 };
  enum {
    kBmi = 3,
    kAvx2 = 5,
    kBmi2 = 8,
    kF = 16,
    kDq = 17,
    kBw = 30,
    kVl = 31
  };
  enum { kVnni = 11 };
  enum { kXmm = 1, kYmm = 2, kMasks = 5, kZmm = 6, kMoreZmm = 7 };
  if (Cpuid(0).eax < 7 ||
      !HasBits(Cpuid(1).ecx, kFma, kSavesRegisters, kAvx, kF16c))
    return Isa::kBaseline;
  const CpuidLeaf more = Cpuid(7);
  const uint32_t saved = SavedRegisters();
  if (!HasBits(more.ebx, kBmi, kAvx2, kBmi2) || !HasBits(saved, kXmm, kYmm))
    return Isa::kBaseline;
  // The AVX-512 kernels need GNU assembly.
  if (!RNNVM_GNU || !HasBits(more.ebx, kF, kDq, kBw, kVl) ||
      !HasBits(saved, kMasks, kZmm, kMoreZmm))
    return Isa::kAvx2;
  return HasBits(more.ecx, kVnni) ? Isa::kAvx512Vnni : Isa::kAvx512;
}
#elif RNNVM_ARM64 && defined(__linux__)
Isa DetectIsa() {
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? Isa::kNeonDot
                                                    : Isa::kBaseline;
}
#elif RNNVM_ARM64 && defined(__ARM_FEATURE_DOTPROD)
Isa DetectIsa() { return Isa::kNeonDot; }
#else
Isa DetectIsa() { return Isa::kBaseline; }
#endif

int64_t DetectCacheBytes() {
#if defined(_SC_LEVEL2_CACHE_SIZE)
  return sysconf(_SC_LEVEL2_CACHE_SIZE);
#elif RNNVM_X86_64
  return int64_t{Cpuid(0x80000006).ecx >> 16} << 10;
#else
  return 0;
#endif
}

}  // namespace

Isa BestIsa() {
  static const Isa best = std::min(DetectIsa(), kIsas.back());
  return best;
}

const char* NameOf(Isa isa) {
  constexpr std::array kNames = {"baseline", "avx2", "avx512", "avx512vnni",
                                 "neondot"};
  return kNames[static_cast<int>(isa)];
}

bool CpuIsAmd() {
#if RNNVM_X86_64
  constexpr uint32_t kAuth = 0x68747541;  // Of "AuthenticAMD".
  return Cpuid(0).ebx == kAuth;
#else
  return false;
#endif
}

int64_t CoreCacheBytes() {
  constexpr int64_t kUsual = 1 << 20;
  static const int64_t told = DetectCacheBytes();
  return told > 0 ? told : kUsual;
}

}  // namespace rnnvm::platform
