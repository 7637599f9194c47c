// The form in which the CPU runs float Maps: code for a machine whose one
// register, the accumulator, holds several vectors.

#ifndef RNNVM_KERNELS_CPU_MAP_PROGRAM_H_
#define RNNVM_KERNELS_CPU_MAP_PROGRAM_H_

#include <array>
#include <cstdint>

#include "schema/functions.h"

namespace rnnvm::kernels::cpu {

inline constexpr int kAccumulatorVectors = 8;
inline constexpr int kMapTensors = 24;

// The address of each tensor, then of the constants and of the spilled values.
enum MapSlot : uint8_t { kConstantsSlot = kMapTensors, kSpillsSlot, kMapSlots };
using MapAddresses = std::array<float*, kMapSlots>;

// One action and its operand. An action with more operands has them in the
// entries that follow it.
struct MapAction {
  // Each operand that is a splat moves its action on: the first by 1, and the
  // second by 2.
  enum Kind : uint8_t {
    kEnd,
    kStoreAndEnd,
    kStore,
    kSpill,  // Stores whole vectors, which a later load can be forwarded.
    kApply,  // `function` of two operands in memory.
    kSquare,
    kRelu,
    kAbs,
    kSqrt,
    kExp,
    kSigmoid,
    kTanh,
    kLoad,
    kAdd = kLoad + 2,
    kSub = kAdd + 2,
    kSubFrom = kSub + 2,
    kMul = kSubFrom + 2,
    kDiv = kMul + 2,
    kDivInto = kDiv + 2,
    kMax = kDivInto + 2,
    kMin = kMax + 2,
    kLess = kMin + 2,
    kGreater = kLess + 2,
    kNotEqual = kGreater + 2,
    kLeakyRelu = kNotEqual + 2,
    // These round twice, as the two functions do that they stand for.
    kMulThenAdd = kLeakyRelu + 2,    // accumulator * a + b
    kAddProduct = kMulThenAdd + 4,   // accumulator + a * b
    kLoadProduct = kAddProduct + 4,  // a * b
    kSelect = kLoadProduct + 4,      // accumulator != 0 ? a : b
    kLoadSum = kSelect + 4,          // a * b + c, where c is no splat
    kKindCount = kLoadSum + 4,
  };

  // The operand is at addresses[slot] + offset + position * advance, where
  // `position` counts the vectors of a row, or the rows, that went before.
  int64_t advance = 0;
  int32_t offset = 0;
  uint8_t slot = kConstantsSlot;
  uint8_t kind = kEnd;
  bool splats = false;  // One float there stands for a whole vector.
  Function function = Function::kConstant;
};

// It covers a block line by line. A line of vectors runs along a row, or down
// the rows if those are short. The accumulator then spans several rows.
struct MapProgram {
  const MapAction* actions = nullptr;
  bool runs_down = false;
  int tensors = 0;
  const int64_t* line_strides = nullptr;  // For each tensor.
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_MAP_PROGRAM_H_
