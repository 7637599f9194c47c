// Evaluates both sides of a data-dependent branch, and merges them into an If.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_BRANCHES_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_BRANCHES_H_

#include <functional>

#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch {

// Afterwards each slot holds what the side that was taken left in it. A side
// that cannot be reached is not evaluated.
void Branch(Heap& heap, const Expr& condition,
            const std::function<void()>& then_body,
            const std::function<void()>& else_body);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_BRANCHES_H_
