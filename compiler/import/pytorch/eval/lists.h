// Reading lists, which may hold runs of unknown length.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LISTS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LISTS_H_

#include <cstddef>

#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {

// One run in place of all the items, which have the form `element`.
Run StackedRun(Heap& heap, const Objects& items, const Form& element);

Expr LengthOf(Heap& heap, const Object& list);
// A negative index counts from the end.
Object ItemAt(Heap& heap, const Object& list, const Expr& index);
// Checks that there are `count` items. Empty after an error.
Objects Unpack(Heap& heap, const Object& list, size_t count);
// All the items, whose number must be known while compiling.
Objects KnownItems(Heap& heap, const Object& list);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LISTS_H_
