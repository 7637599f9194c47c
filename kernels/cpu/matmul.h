// The MatMul primitive.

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
    kCached,   // `b` is complete.
    kInPlace,  // It is the operand itself.
    kPacked,   // Each run packs the operand into `panels`.
  };

  Source source = Source::kCached;
  bool split_rows = false;  // The team shares the rows, and not the columns.
  Activation activation;
  Team team;
  Matrix b;
  // All but the addresses. A run turns it around, so that the next one starts
  // with the panels that are still in the cache.
  mutable Product product;
  int64_t b_row_stride = 0;
  int64_t b_column_stride = 0;
  Area<float> panels;
  Area<std::byte> part_scratch;
  size_t part_bytes = 0;
  Loops<kStridedCount> batches;
};

void Run(const MatMulPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MATMUL_H_
