#include "compiler/codegen/layouts.h"

#include <algorithm>

namespace rnnvm::codegen {

Order RowsThenColumns(const StridedView& place) {
  Order order = place.PhysicalOrder();
  const int last = static_cast<int>(order.size()) - 1;
  std::erase(order, last);
  order.push_back(last);
  return order;
}

std::optional<StridedView> AsMatrix(const StridedView& place,
                                    const Order& order) {
  StridedView rows = place.Permuted(order);
  rows.sizes.pop_back();
  rows.strides.pop_back();
  std::optional<StridedView> matrix = rows.Reshaped({Product(rows.sizes)});
  if (matrix) {
    matrix->sizes.push_back(place.sizes.back());
    matrix->strides.push_back(place.strides.back());
  }
  return matrix;
}

Layouts::Layouts(const ir::Graph& graph) : places_(graph.value_count()) {
  ForEachNode(graph.body, [&](const Node& node) {
    for (int k = 0; k < node.outputs.size(); ++k) {
      const Shape& shape = node.outputs[k].shape();
      std::optional<StridedView>& place = places_[node.outputs[k].id()];
      if (node.op == Op::kView)
        place = Expected(node.inputs[0]).Through(node.spec);
      if (node.op == Op::kReshape)
        place = Expected(node.inputs[0]).Reshaped(shape);
      if (!place) place = StridedView::Dense(0, shape, Choose(node, k));
    }
  });
}

StridedView Layouts::Expected(Value value) const {
  StridedView place =
      places_[value.id()].value_or(StridedView::Dense(0, value.shape()));
  if (const auto& constant = value.data()->constant) {
    place.strides.assign(constant->strides.begin(), constant->strides.end());
  }
  return place;
}

Order Layouts::OrderOf(Value value) const {
  return Expected(value).PhysicalOrder();
}

bool Layouts::Copies(const Node& reshape) const {
  return !Expected(reshape.inputs[0]).Reshaped(reshape.outputs[0].shape());
}

// The axis order of the input with the most axes above size 1. Constants and
// broadcasts are ignored.
Order Layouts::Follow(const std::vector<Value>& inputs, int rank) const {
  Order best = RowMajor(rank);
  int64_t best_score = 0;
  for (const Value input : inputs) {
    const StridedView place = Expected(input);
    const int64_t axes = rank - std::ranges::count(place.sizes, Expr(1));
    // Ties go to a kernel's output, whose layout already suits the kernels
    // around it.
    const Node* maker = input.node();
    const bool computed =
        maker && (maker->op != Op::kView || maker->inputs[0].node());
    const int64_t score = 2 * axes + (computed ? 1 : 0);
    if (input.is_constant() || place.Repeats() || score <= best_score) continue;
    best = place.PhysicalOrder();
    best_score = score;
  }
  return best;
}

Order Layouts::Choose(const Node& node, int output) const {
  const Value value = node.outputs[output];
  if (node.op == Op::kReshape) {
    return Expected(node.inputs[0]).OrderAfterReshape(value.shape());
  }
  if (node.op == Op::kUpdate) {
    const bool pads =
        node.inputs[0].AsUniform() && node.inputs[1].rank() == value.rank();
    return Follow({node.inputs[pads ? 1 : 0]}, value.rank());
  }
  if (node.op == Op::kConcat) return Follow(node.inputs, value.rank());
  if (node.op != Op::kKernel) return RowMajor(value.rank());
  const auto first_input = [&] {
    return Expected(
        node.operand(static_cast<int>(WrittenCount(node.record()))));
  };
  switch (node.record().layout) {
    case schema::Layout::kRowMajor:
      break;
    case schema::Layout::kLikeInputs:
      return Follow(node.inputs, value.rank());
    case schema::Layout::kChannelsLast:
      return {0, 2, 3, 1};
    case schema::Layout::kLikeInputRows:
      // A batch of products with a matrix each cannot merge its rows.
      if (first_input().sizes.size() != value.rank() ||
          (node.Is(Opcode::kMatMul) && node.operand(matmul::kB).rank() > 2))
        break;
      return RowsThenColumns(first_input());
    case schema::Layout::kLikeInputWithoutReduced: {
      Order order = first_input().PhysicalOrder();
      std::erase_if(order, [&](int axis) { return axis >= value.rank(); });
      return order;
    }
  }
  return RowMajor(value.rank());
}

}  // namespace rnnvm::codegen
