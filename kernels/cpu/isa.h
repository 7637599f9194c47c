// The instruction sets that the kernels are compiled for.

#ifndef RNNVM_KERNELS_CPU_ISA_H_
#define RNNVM_KERNELS_CPU_ISA_H_

#include <array>
#include <cstdint>

namespace rnnvm::kernels::cpu {

enum class Isa : uint8_t {
  kBaseline,  // What the compiler may assume: NEON on 64-bit Arm.
  kAvx2,
  kAvx512,
  kAvx512Vnni,
  kNeonDot,  // With Arm's dot product of bytes.
};

// From worst to best. A CPU that has one has all before it.
#if defined(__aarch64__)
inline constexpr std::array kIsas = {Isa::kBaseline, Isa::kNeonDot};
#else
inline constexpr std::array kIsas = {Isa::kBaseline, Isa::kAvx2, Isa::kAvx512,
                                     Isa::kAvx512Vnni};
#endif

// The best one that this CPU and its operating system support.
Isa BestIsa();

// The size of one core's L2 cache, or a typical size if the system does not
// say.
int64_t CoreCacheBytes();

const char* NameOf(Isa isa);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_ISA_H_
