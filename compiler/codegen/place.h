// Where a value's elements lie: a register and symbolic strides.

#ifndef RNNVM_COMPILER_CODEGEN_PLACE_H_
#define RNNVM_COMPILER_CODEGEN_PLACE_H_

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace rnnvm::codegen {

// Axes from the outermost in memory to the innermost.
using Order = std::vector<int>;

Order RowMajor(size_t rank);

struct Place {
  int reg = -1;  // -1 for an absent operand.
  ir::Expr offset;
  ir::Shape sizes;
  ir::Shape strides;
  std::optional<ir::Expr> index;  // Selects along the first axis.

  static Place Dense(int reg, const ir::Shape& sizes, const Order& order);
  static Place Dense(int reg, const ir::Shape& sizes) {
    return Dense(reg, sizes, RowMajor(sizes.size()));
  }

  Place Through(const ir::Window& window) const;
  Place Permuted(const Order& order) const;
  // The same elements in another shape, unless that needs a copy.
  std::optional<Place> Reshaped(const ir::Shape& shape) const;
  // The order that keeps most of this layout in a copy of the new shape.
  Order OrderAfterReshape(const ir::Shape& shape) const;
  // By falling stride. Axes of size 1 come first.
  Order PhysicalOrder() const;
  bool Repeats() const;

  // Whether both address the same elements in the same positions.
  bool SameAs(const Place& other) const;
};

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_PLACE_H_
