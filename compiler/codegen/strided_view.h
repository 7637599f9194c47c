// Where a value's elements lie: a register and symbolic strides.

#ifndef RNNVM_COMPILER_CODEGEN_STRIDED_VIEW_H_
#define RNNVM_COMPILER_CODEGEN_STRIDED_VIEW_H_

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace rnnvm::codegen {

using ir::Block;
using ir::Expr;
using ir::Node;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::ViewSpec;

// Axes from the outermost in memory to the innermost.
using Order = std::vector<int>;

Order RowMajor(size_t rank);

struct StridedView {
  int reg = -1;  // -1 for an absent operand.
  Expr offset;
  Shape sizes;
  Shape strides;
  std::optional<Expr> index;  // Selects along the first axis.

  static StridedView Dense(int reg, const Shape& sizes, const Order& order);
  static StridedView Dense(int reg, const Shape& sizes) {
    return Dense(reg, sizes, RowMajor(sizes.size()));
  }

  StridedView Through(const ViewSpec& spec) const;
  StridedView Permuted(const Order& order) const;
  // The same elements in another shape, unless that needs a copy.
  std::optional<StridedView> Reshaped(const Shape& shape) const;
  // The order that keeps most of this layout in a copy of the new shape.
  Order OrderAfterReshape(const Shape& shape) const;
  // By falling stride. Axes of size 1 come first.
  Order PhysicalOrder() const;
  bool Repeats() const;

  // Whether both address the same elements in the same positions.
  bool SameAs(const StridedView& other) const;
};

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_STRIDED_VIEW_H_
