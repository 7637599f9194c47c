// Evaluates a Python loop, as an IR loop wherever that is possible.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LOOPS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LOOPS_H_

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

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LOOPS_H_
