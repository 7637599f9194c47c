// Tracks the strides that PyTorch would give a tensor. They do not affect our
// layout, but decide whether reshape() and contiguous() alias or copy.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_STRIDES_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_STRIDES_H_

#include <optional>
#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler::torch {

// Null if unknown. An empty list stands for a contiguous tensor.
using Strides = std::optional<Shape>;

inline Strides Contiguous() { return Shape(); }

Strides StridesThrough(const Strides& strides, const Shape& shape,
                       const ir::ViewSpec& spec);

// The strides of the result of view().
Strides StridesAfterReshape(const Strides& strides, const Shape& from,
                            const Shape& to);

// The conditions under which contiguous() and reshape() make no copy, if known.
// They may depend on sizes, since an axis of size 1 can have any stride.
std::optional<Expr> IsContiguous(const Strides& strides, const Shape& shape);
std::optional<Expr> ReshapesAsView(const Strides& strides, const Shape& from,
                                   const Shape& to);

struct StridedShape {
  Strides strides;
  Shape shape;
};

// Whether its axes lie in memory in their own order, perhaps with gaps.
bool IsInOrder(const StridedShape& tensor);

// An elementwise result is dense, with its axes in the order of its operands'.
Strides ElementwiseStrides(const std::vector<StridedShape>& operands,
                           const Shape& result);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_EVAL_STRIDES_H_
