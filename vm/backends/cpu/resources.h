// What the CPU kernels of one context share: SIMD routines, threads and
// weights.

#ifndef RNNVM_VM_BACKENDS_CPU_RESOURCES_H_
#define RNNVM_VM_BACKENDS_CPU_RESOURCES_H_

#include <cstdint>
#include <memory>

#include "kernels/blas/blas.h"
#include "kernels/cpu/blas_race.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/routines.h"
#include "kernels/cpu/thread_pool.h"
#include "vm/backends/cpu/cpu_backend.h"
#include "vm/backends/weight_cache.h"
#include "vm/error.h"

namespace rnnvm::vm::cpu {

class CpuResources {
 public:
  CpuResources(const Settings& settings, WeightCache& weights,
               std::unique_ptr<kernels::cpu::ThreadPool> pool);

  const kernels::cpu::Routines& routines() const { return routines_; }

  // The best routines for rows of `width` floats.
  const kernels::cpu::Routines& RoutinesFor(int64_t width) const;

  int64_t cache_bytes() const { return cache_bytes_; }
  rnnvm_gemm gemm() const { return gemm_; }

  // Whether OpenBLAS is to run `count` float GEMMs of these sizes.
  bool WantsBlas(const kernels::cpu::GemmShape& shape, int64_t count) const;

  // In a reserved context OpenBLAS, which locks and allocates, runs only if the
  // options force it.
  void MarkReserved();
  int threads() const { return pool_ != nullptr ? pool_->threads() : 1; }
  bool reserved() const { return reserved_; }

  // As many threads as `multiply_adds` keep busy, and at most `limit`.
  kernels::cpu::Team TeamFor(double multiply_adds, int64_t limit) const;
  kernels::cpu::Team TeamOf(int parts) const { return {pool_.get(), parts}; }

  // The packed form of constant weights. Null if there is no memory.
  const std::byte* Pack(const kernels::cpu::MatrixSource& source,
                        const kernels::cpu::PackedLayout& layout, Error& error);

 private:
  platform::Isa isa_;
  int64_t cache_bytes_;
  const kernels::cpu::Routines& routines_;
  rnnvm_gemm gemm_;
  size_t packed_limit_;
  bool reserved_ = false;
  WeightMemo weights_;
  std::unique_ptr<kernels::cpu::ThreadPool> pool_;
};

// Null, with `error` set, if OpenBLAS cannot be loaded.
kernels::blas::GemmFunction RequireBlas(Error& error);

// A matrix of weights, with the scales of its columns if those are present.
kernels::cpu::MatrixSource ScaledSource(const Tensor& weights,
                                        const Tensor& scales);

}  // namespace rnnvm::vm::cpu

#endif  // RNNVM_VM_BACKENDS_CPU_RESOURCES_H_
