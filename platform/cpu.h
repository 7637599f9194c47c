// The processor: its instruction sets and its cache.

#ifndef RNNVM_PLATFORM_CPU_H_
#define RNNVM_PLATFORM_CPU_H_

#include <array>
#include <cstdint>

#include "platform/target.h"

namespace rnnvm::platform {

enum class Isa : uint8_t {
  kBaseline,  // What the compiler may assume, such as NEON on 64-bit Arm.
  kAvx2,
  kAvx512,
  kAvx512Vnni,
  kNeonDot,  // With Arm's dot product of bytes.
};

// Those that the kernels are compiled for, from worst to best. A CPU that has
// one has all before it.
#if RNNVM_X86_DISPATCH
inline constexpr std::array kIsas = {Isa::kBaseline, Isa::kAvx2, Isa::kAvx512,
                                     Isa::kAvx512Vnni};
#elif RNNVM_ARM64 && !defined(RNNVM_ONE_ISA)
inline constexpr std::array kIsas = {Isa::kBaseline, Isa::kNeonDot};
#else
inline constexpr std::array kIsas = {Isa::kBaseline};
#endif

// The best one that this CPU and its operating system support.
Isa BestIsa();

const char* NameOf(Isa isa);

bool CpuIsAmd();

// The size of one core's L2 cache, or a typical size if the system does not
// say.
int64_t CoreCacheBytes();

}  // namespace rnnvm::platform

#endif  // RNNVM_PLATFORM_CPU_H_
