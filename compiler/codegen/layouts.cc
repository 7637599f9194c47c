#include "compiler/codegen/layouts.h"

#include <algorithm>

namespace rnnvm::codegen {

using ir::Node;
using ir::Op;
using ir::Opcode;
using ir::Value;

Order RowsThenColumns(const Place& place) {
  Order order = place.PhysicalOrder();
  const int last = static_cast<int>(order.size()) - 1;
  std::erase(order, last);
  order.push_back(last);
  return order;
}

std::optional<Place> AsMatrix(const Place& place, const Order& order) {
  Place rows = place.Permuted(order);
  rows.sizes.pop_back();
  rows.strides.pop_back();
  std::optional<Place> matrix = rows.Reshaped({Product(rows.sizes)});
  if (matrix) {
    matrix->sizes.push_back(place.sizes.back());
    matrix->strides.push_back(place.strides.back());
  }
  return matrix;
}

Layouts::Layouts(const ir::Graph& graph) : places_(graph.value_count()) {
  ForEachNode(graph.body, [&](const Node& node) {
    for (int k = 0; k < node.outputs.size(); ++k) {
      const ir::Shape& shape = node.outputs[k].shape();
      std::optional<Place>& place = places_[node.outputs[k].id()];
      if (node.op == Op::kView)
        place = Expected(node.inputs[0]).Through(node.window);
      if (node.op == Op::kReshape)
        place = Expected(node.inputs[0]).Reshaped(shape);
      if (!place) place = Place::Dense(0, shape, Choose(node, k));
    }
  });
}

Place Layouts::Expected(Value value) const {
  Place place = places_[value.id()].value_or(Place::Dense(0, value.shape()));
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

// The order of the input that has the most to say about it.
Order Layouts::Follow(const std::vector<Value>& inputs, int rank) const {
  Order best = RowMajor(rank);
  int64_t best_score = 0;
  for (const Value input : inputs) {
    const Place place = Expected(input);
    const int64_t axes = rank - std::ranges::count(place.sizes, ir::Expr(1));
    // A computed value has the layout that the neighbouring kernels like.
    const ir::Node* maker = input.node();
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
  if (node.op == Op::kConcat || node.Is(Opcode::kMap)) {
    return Follow(node.inputs, value.rank());
  }
  if (node.Is(Opcode::kConv) || node.Is(Opcode::kConvTranspose) ||
      node.Is(Opcode::kPool)) {
    return {0, 2, 3, 1};  // Channels last: kernels are vectorised across them.
  }
  if ((node.Is(Opcode::kMatMul) && node.inputs[1].rank() == 2) ||
      node.Is(Opcode::kSoftmax) || node.Is(Opcode::kNormalize)) {
    return RowsThenColumns(Expected(node.inputs[0]));
  }
  if (node.Is(Opcode::kRecurrence) && output == kernels::recurrence::kY) {
    return RowsThenColumns(Expected(node.inputs[kernels::recurrence::kX]));
  }
  if (node.Is(Opcode::kReduce)) {
    Order order = Expected(node.inputs[0]).PhysicalOrder();
    std::erase_if(order, [&](int axis) { return axis >= value.rank(); });
    return order;
  }
  return RowMajor(value.rank());
}

}  // namespace rnnvm::codegen
