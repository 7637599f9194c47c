// A squeeze of a dynamic size. Ranks are fixed while compiling, so the axis is
// kept, where the framework would drop it if its size were 1. That is harmless
// as long as only the rank of an output differs. Any other use of the tensor
// makes the program check that the size is not 1.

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

// Drops those of `axes` that have size 1 whenever the inputs are not tiny.
Squeezed SqueezeAxes(Builder& b, const Shape& shape,
                     const std::vector<int>& axes);

// For a use that would notice the kept axes.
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
