// Reads a value as a sum of products with constant matrices, however an
// exporter has split, joined and ordered them.

#ifndef RNNVM_COMPILER_PASSES_LINEAR_FORM_H_
#define RNNVM_COMPILER_PASSES_LINEAR_FORM_H_

#include <optional>
#include <vector>

#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {

// value[..., N] = sum of source[..., K] weights[K, N], plus bias[N].
struct LinearForm {
  struct Term {
    Value source;
    Value weights;
  };
  std::vector<Term> terms;
  Value bias;  // Null for none.

  // Null if `source` has no term.
  Value WeightsOf(Value source) const;
};

// Each source has the leading shape of `value`. With `rest`, one term of the
// outermost sum need not be linear, and is returned there. The views that this
// adds to the graph are dead unless they get used.
std::optional<LinearForm> AsLinearForm(Rewriter& rewriter, Value value,
                                       Value* rest = nullptr);

}  // namespace rnnvm::passes

#endif  // RNNVM_COMPILER_PASSES_LINEAR_FORM_H_
