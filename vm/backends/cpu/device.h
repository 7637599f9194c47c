// What the kernels of one context share.

#ifndef RNNVM_VM_BACKENDS_CPU_DEVICE_H_
#define RNNVM_VM_BACKENDS_CPU_DEVICE_H_

#include <cstdint>
#include <memory>

#include "kernels/cpu/matrix.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/routines.h"
#include "kernels/cpu/thread_pool.h"
#include "vm/backends/cpu/cpu_backend.h"
#include "vm/backends/weight_cache.h"
#include "vm/error.h"

namespace rnnvm::vm::cpu {

class Device {
 public:
  Device(const Settings& settings, WeightCache& weights,
         std::unique_ptr<kernels::cpu::ThreadPool> pool);

  const kernels::cpu::Routines& routines() const { return routines_; }

  // The routines for rows of this width, multiplied as this type.
  const kernels::cpu::Routines& RoutinesFor(int64_t width,
                                            DType weights = DType::kF32) const;

  rnnvm_gemm gemm() const { return gemm_; }

  // From now on OpenBLAS, which locks and allocates, is used only if forced.
  void MarkReserved();
  int threads() const { return pool_ != nullptr ? pool_->threads() : 1; }
  bool reserved() const { return reserved_; }

  // As many threads as `multiply_adds` keep busy, and at most `limit`.
  kernels::cpu::Team TeamFor(double multiply_adds, int64_t limit) const;
  kernels::cpu::Team TeamOf(int parts) const { return {pool_.get(), parts}; }

  // The packed form of constant weights. Null if there is no memory.
  const std::byte* Pack(const kernels::cpu::MatrixSource& source,
                        const kernels::cpu::PackedLayout& layout, Error& error);

  // Likewise, ready to multiply: by OpenBLAS if the layout is one of rows.
  bool PackMatrix(const kernels::cpu::MatrixSource& source,
                  const kernels::cpu::PackedLayout& layout,
                  kernels::cpu::Matrix& matrix, Error& error);

 private:
  kernels::cpu::Isa isa_;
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

#endif  // RNNVM_VM_BACKENDS_CPU_DEVICE_H_
