#include "bench/peak.h"

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

int64_t Saturate(int64_t rounds, float* sink) {
  constexpr int kSums = kRegisters * 3 / 4;
  const Vector factor = Splat(*sink);
  Vector sums[kSums];
  RNNVM_UNROLLED for (int i = 0; i < kSums; ++i) sums[i] =
      Splat(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
    RNNVM_UNROLLED for (Vector& sum : sums) sum =
        hn::MulAdd(sum, factor, factor);
  }
  RNNVM_UNROLLED for (int i = 1; i < kSums; ++i) sums[0] =
      hn::Add(sums[0], sums[i]);
  *sink = SumOf(sums[0]);
  return rounds * kSums * kLanes * 2;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
int64_t rnnvm::bench::RunMultiplyAdds(platform::Isa isa, int64_t rounds,
                                      float* sink) {
  using namespace kernels::cpu;  // NOLINT: the macro names its targets.
  return RNNVM_FOR_ISA(isa, Saturate)(rounds, sink);
}
#endif
