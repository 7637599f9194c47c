// Packed sequences. They stay padded, with a length for each row, unless a
// model computes on the packed form itself.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PACKED_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PACKED_H_

#include "compiler/import/pytorch/eval/object.h"

namespace rnnvm::compiler::torch {

// `padded` is [T, B, ...]. Checks that the lengths are in 1..T and descend.
Packed Pack(Builder& b, Value padded, Value lengths);
// The tensor that PyTorch would have.
Value Materialize(Builder& b, const Packed& packed);
// Inverts Materialize(), for `data` that is packed like `layout`.
Packed Repad(Builder& b, Value data, const Packed& layout);
// [steps, B, ...], with `fill` past each row's length.
Value Unpack(Builder& b, const Packed& packed, const Expr& steps, double fill);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_PACKED_H_
