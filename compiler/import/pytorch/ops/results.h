// Tracks what an operator's result has besides its value: PyTorch's strides,
// and the axes that an earlier squeeze has kept.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_OPS_RESULTS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_OPS_RESULTS_H_

#include <string>

#include "compiler/import/pytorch/ops/call.h"

namespace rnnvm::compiler::torch {

// Whether each element of the result comes from the same place of the operands.
bool IsElementwise(const std::string& name);

// Gives each bare Value in a result a storage. `name` has no in-place suffix.
Object AdoptResult(Heap& heap, const std::string& name,
                   const Arguments& arguments, const Object& result);

// The result of an operator that returns `view` if `is_view` holds, and else a
// copy of it. Null means that the condition is unknown. `strides` are those
// that the result has either way.
Tensor ViewOrCopy(Heap& heap, const Tensor& view,
                  const std::optional<Expr>& is_view, const Strides& strides);

// Takes the kept axes off the arguments of an operator that does not notice
// them, and returns those of its result, counted as in the first argument.
KeptAxes TakeKeptAxes(Heap& heap, const std::string& name,
                      Arguments& arguments);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_OPS_RESULTS_H_
