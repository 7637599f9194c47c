// The CPU kernel of MatMul: a batch of GEMMs, shared among threads.

#ifndef RNNVM_KERNELS_CPU_MATMUL_H_
#define RNNVM_KERNELS_CPU_MATMUL_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/matrix.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/thread_pool.h"

namespace rnnvm::kernels::cpu {

// The output, the bias and the addend have contiguous rows.
struct MatMulPlan {
  enum Strided : uint8_t { kOut, kA, kB, kAddend, kStridedCount };
  enum class Source : uint8_t {
    kCached,   // `b` is a prepacked constant.
    kInPlace,  // OpenBLAS reads the operand directly.
    kPacked,   // Each run packs the operand into `panels`.
  };

  Source source = Source::kCached;
  bool split_rows = false;  // The team shares the rows, and not the columns.
  Activation activation;
  Team team;
  Matrix b;
  // Each run sets the addresses and reverses the order of the panels, so that
  // it starts with those that the last run left in the cache.
  mutable Gemm gemm;
  int64_t b_row_stride = 0;
  int64_t b_column_stride = 0;
  Area<float> panels;
  Area<std::byte> part_scratch;
  int64_t part_bytes = 0;
  Loops<kStridedCount> batches;
};

void Run(const MatMulPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt);

// One GEMM on one thread, too small for blocks or a detour to be worth their
// cost.
struct DirectMatMulPlan {
  const Routines* routines = nullptr;
  Panels b;  // In f32.
  Activation activation;
  mutable Gemm gemm;
};

void Run(const DirectMatMulPlan& plan, void* const* data, std::byte* scratch);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MATMUL_H_
