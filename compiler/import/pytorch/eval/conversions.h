// Converts between Python objects and IR values. On an object that does not
// convert, each function fails the builder and returns a placeholder.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CONVERSIONS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CONVERSIONS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/import/common/sequence.h"
#include "compiler/import/pytorch/eval/heap.h"

namespace rnnvm::compiler::torch {

// A tensor, or a number as a rank-0 one.
Value ToValue(Heap& heap, const Object& object);
// A number, or a tensor of one element.
Expr ToExpr(Heap& heap, const Object& object);
Expr ToCondition(Heap& heap, const Object& object);
// A number that must be known at compile time; `what` names it in the error.
int64_t ToKnownInt(Heap& heap, const Object& object, const std::string& what);
double ToKnownReal(Heap& heap, const Object& object, const std::string& what);
Sequence ToSequence(Heap& heap, const Object& list);

// The kind of an object that is a single IR value, and the way back.
std::optional<Leaf> LeafOf(const Object& object);
Object FromValue(Heap& heap, Value value, Leaf leaf);
// The complex view of a tensor whose last axis has the two parts.
Complex FromPairs(Heap& heap, const Tensor& pairs);
// The Python type of a tensor's elements.
Leaf NumberLeaf(Value value);
// The Python number in a tensor of one element.
Object ToNumber(Heap& heap, Value value);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_CONVERSIONS_H_
