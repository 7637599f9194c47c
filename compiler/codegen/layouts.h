// Chooses the order in memory of each value's axes, so that kernels meet their
// operands in the form that they are fastest on, and transposes stay views.

#ifndef RNNVM_COMPILER_CODEGEN_LAYOUTS_H_
#define RNNVM_COMPILER_CODEGEN_LAYOUTS_H_

#include <vector>

#include "compiler/codegen/strided_view.h"

namespace rnnvm::codegen {

class Layouts {
 public:
  explicit Layouts(const ir::Graph& graph);

  // For a value that gets memory of its own.
  Order OrderOf(Value value) const;
  // Whether this Reshape is expected to need a copy.
  bool Copies(const Node& reshape) const;

 private:
  // The strides that the value would have if no buffer were shared.
  StridedView Expected(Value value) const;
  Order Choose(const Node& node, int output) const;
  Order Follow(const std::vector<Value>& inputs, int rank) const;

  std::vector<std::optional<StridedView>> places_;
};

// The rows of a product with one right matrix, in their order in memory, and
// then the last axis.
Order RowsThenColumns(const StridedView& place);

// place[..., N] as [rows, N], with the leading axes taken in `order`.
std::optional<StridedView> AsMatrix(const StridedView& place,
                                    const Order& order);

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_LAYOUTS_H_
