// The CPU kernel of float Maps of one shape, which pass over it together.

#ifndef RNNVM_KERNELS_CPU_MAP_H_
#define RNNVM_KERNELS_CPU_MAP_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/routines.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/thread_pool.h"

namespace rnnvm::kernels::cpu {

struct MapPlan {
  // One that is no f32, or whose rows are not contiguous, has a buffer that
  // stands in for it, a block at a time.
  struct Operand {
    DType dtype = DType::kF32;
    bool is_buffered = false;
    bool is_read = false;  // Before it is written.
    bool is_written = false;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    int64_t buffer_stride = 0;
    Area<float> buffer;
  };

  const Routines* routines = nullptr;
  MapProgram program;
  bool is_one_direct_block = false;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  std::span<const Operand> operands;
  float* constants = nullptr;
  Area<float> spills;
  const Loops<kMapTensors>* outer = nullptr;  // Null if there are no more axes.
  // For a sweep. Each part has scratch memory of its own.
  Team team;
  size_t part_bytes = 0;
};

void Run(const MapPlan& plan, void* const* data, std::byte* scratch);

// Runs it `steps` times, and moves each operand by its stride in bytes after
// each. No element depends on another, so threads take theirs through all
// steps.
void Sweep(const MapPlan& plan, void* const* data, const int64_t* strides,
           int64_t steps, std::byte* scratch);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MAP_H_
