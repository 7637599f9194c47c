// Handles squeeze on an axis of dynamic size. Ranks are static, so the axis is
// kept even when its size is 1 and the framework would drop it. That is
// harmless if only the rank of an output differs. Any other use of the tensor
// adds a run-time check that the size is not 1.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_KEPT_AXES_H_
#define RNNVM_COMPILER_IMPORT_COMMON_KEPT_AXES_H_

#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

struct KeptAxis {
  int axes_behind = 0;
  Expr size;

  bool operator==(const KeptAxis&) const = default;
};
using KeptAxes = std::vector<KeptAxis>;

struct Squeezed {
  ir::ViewSpec spec;
  KeptAxes kept;
};

// Drops each of `axes` whose size is 1 for all but tiny inputs.
Squeezed SqueezeAxes(Builder& b, const Shape& shape,
                     const std::vector<int>& axes);

// Checks that no kept axis has size 1, for a use that depends on the rank.
void RequireKeptAxes(Builder& b, const KeptAxes& kept);

struct KeptOperand {
  int rank = 0;
  KeptAxes kept;
};

// The kept axes of the result of an operator that broadcasts its operands, and
// then works on their last `mixed_axes` axes alone.
KeptAxes PassKeptAxes(Builder& b, const std::vector<KeptOperand>& operands,
                      int mixed_axes);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_KEPT_AXES_H_
