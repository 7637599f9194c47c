// Flattens the result of a model's forward into the program's outputs.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OUTPUTS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OUTPUTS_H_

#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch {

// Adds the tensors and numbers in `result` as output0, output1, ...
void AddOutputs(Heap& heap, const Object& result);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_OUTPUTS_H_
