// Reads Python lists, whose length may be dynamic.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LISTS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LISTS_H_

#include <cstddef>

#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/eval/pytree.h"

namespace rnnvm::compiler::torch {

// All the items as one StackedItems. `element` describes each of them.
StackedItems AsOneStack(Heap& heap, const Objects& items,
                        const TreeSpec& element);

Expr LengthOf(Heap& heap, const Object& list);
// A negative index counts from the end.
Object ItemAt(Heap& heap, const Object& list, const Expr& index);
// Checks that there are `count` items. Empty after an error.
Objects Unpack(Heap& heap, const Object& list, size_t count);
// All the items, whose number must be known while compiling.
Objects KnownItems(Heap& heap, const Object& list);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LISTS_H_
