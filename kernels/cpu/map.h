// The CPU kernel of a float Map: one op at a time, over blocks that fit in L1.

#ifndef RNNVM_KERNELS_CPU_MAP_H_
#define RNNVM_KERNELS_CPU_MAP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/routines.h"
#include "kernels/cpu/scratch.h"
#include "schema/map_code.h"

namespace rnnvm::kernels::cpu {

inline constexpr int kMapTensors = 1 + MapCode::kMaxInputs;

// Slot i is tensor i, and the slots after those hold constants and results.
struct MapPlan {
  struct Operand {
    DType dtype = DType::kF32;
    bool direct = false;  // Ops use it in place, not through `buffer`.
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    Strip strip;
    Area<float> buffer;
  };

  struct Op {
    MapRoutine function = nullptr;
    std::array<Strip, 4> strips = {};  // The result first.
    Area<float> buffer;                // For an intermediate result.
  };

  const Routines* routines = nullptr;
  bool single_block = false;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  std::span<const Operand> operands;
  std::span<const Op> ops;
  float** addresses = nullptr;  // One per slot. A run sets all but constants.
  const Loops<kMapTensors>* outer = nullptr;  // Null if there are no more axes.
};

void Run(const MapPlan& plan, void* const* data, std::byte* scratch);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MAP_H_
