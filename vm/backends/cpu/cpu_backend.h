// The CPU back end, which chooses among the tuned kernels of kernels/cpu.

#ifndef RNNVM_VM_BACKENDS_CPU_CPU_BACKEND_H_
#define RNNVM_VM_BACKENDS_CPU_CPU_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "platform/cpu.h"
#include "vm/backends/backend.h"

namespace rnnvm::vm::cpu {

struct Settings {
  platform::Isa isa = platform::BestIsa();
  rnnvm_gemm gemm = RNNVM_GEMM_AUTO;
  int threads = 1;  // Started whether or not there are cores for them.
  size_t packed_limit = SIZE_MAX;                    // In bytes.
  int64_t cache_bytes = platform::CoreCacheBytes();  // One core's L2.
};

// Null, with `error` set, if the settings cannot be met.
std::unique_ptr<Backend> CreateCpuBackend(const Settings& settings,
                                          WeightCache& weights, Error& error);

}  // namespace rnnvm::vm::cpu

#endif  // RNNVM_VM_BACKENDS_CPU_CPU_BACKEND_H_
