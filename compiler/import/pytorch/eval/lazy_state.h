// Reads lazily initialised state: an attribute that is None or empty until a
// call assigns it, which is represented as a Maybe.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LAZY_STATE_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LAZY_STATE_H_

#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch {

// A positive number that changes with the size of the tensors in `object`.
Expr SizeToken(Heap& heap, const Object& object);
// A Maybe's value, behind a check that it has one; any other object as it is.
Object Resolve(Heap& heap, const Object& object);
// None or an empty vector: what a Maybe is before it has a value.
bool IsUnset(Heap& heap, const Object& object);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_LAZY_STATE_H_
