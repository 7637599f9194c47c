// Evaluates Python's loops and branches, as IR loops and Ifs where their course
// depends on run-time values.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CONTROL_FLOW_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CONTROL_FLOW_H_

#include <functional>
#include <optional>
#include <vector>

#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch {

struct PythonLoop {
  std::optional<Expr> count;
  std::function<Expr()> condition;  // Tested before each step.
  std::function<void(const Expr& step)> body;
  // The enclosing function's variables, in the same order on each call.
  std::function<std::vector<HeapSlot>()> variables = [] {
    return std::vector<HeapSlot>();
  };
};

// A short loop is unrolled, and so is one whose body needs its counter while
// compiling. A first step that changes a variable's type is peeled off.
void Repeat(Heap& heap, const PythonLoop& loop);

// Evaluates both sides of a data-dependent branch, and merges them into an If.
// Afterwards each slot holds what the side that was taken left in it. A side
// that cannot be reached is not evaluated.
void Branch(Heap& heap, const Expr& condition,
            const std::function<void()>& then_body,
            const std::function<void()>& else_body);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CONTROL_FLOW_H_
