// The arithmetic peak of a core, which the kernels are measured against.

#ifndef RNNVM_BENCH_PEAK_H_
#define RNNVM_BENCH_PEAK_H_

#include <cstdint>

#include "platform/cpu.h"

namespace rnnvm::bench {

// Runs nothing but independent multiply-adds, and returns how many
// floating-point operations that was.
int64_t RunMultiplyAdds(platform::Isa isa, int64_t rounds, float* sink);

}  // namespace rnnvm::bench

#endif  // RNNVM_BENCH_PEAK_H_
