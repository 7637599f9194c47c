#include "compiler/ir/graph.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/constants.h"

namespace rnnvm::ir {
namespace {

void ForEachUse(const Block& block, const std::function<void(Value)>& on_value,
                const std::function<void(const Expr&)>& on_expr);

void VisitValue(Value value, const std::function<void(Value)>& on_value,
                const std::function<void(const Expr&)>& on_expr) {
  if (!value) return;
  on_value(value);
  for (const Expr& size : value.shape()) on_expr(size);
  if (const auto& elements = value.data()->elements) {
    for (const Expr& element : *elements) on_expr(element);
  }
}

void ForEachUse(const Block& block, const std::function<void(Value)>& on_value,
                const std::function<void(const Expr&)>& on_expr) {
  for (const Node* node : block.nodes) ForEachUse(*node, on_value, on_expr);
  for (const Value result : block.results) {
    VisitValue(result, on_value, on_expr);
  }
  for (const Expr& result : block.scalar_results) on_expr(result);
}

}  // namespace

DType Value::dtype() const { return *this ? data_->dtype : DType::kF32; }

const Shape& Value::shape() const {
  static const auto* const scalar = new Shape();
  return *this ? data_->shape : *scalar;
}

Expr Value::dim(int axis) const {
  if (axis < 0) axis += rank();
  return axis >= 0 && axis < rank() ? shape()[axis] : 1;
}

Node* Value::node() const { return *this ? data_->node : nullptr; }
int Value::id() const { return *this ? data_->id : -1; }
bool Value::is_constant() const { return *this && data_->constant; }

Tensor Value::AsTensor() const {
  if (!*this || !data_->constant) return {};
  const ConstantData& constant = *data_->constant;
  Tensor tensor = {.dtype = constant.stored,
                   .present = true,
                   .constant = true,
                   .rank = rank()};
  for (int axis = 0; axis < rank(); ++axis) {
    tensor.sizes[axis] = shape()[axis].constant_term();
    tensor.strides[axis] = constant.strides[axis];
  }
  const int64_t offset = tensor.Count() == 0 ? 0 : constant.offset;
  tensor.data = const_cast<std::byte*>(constant.bytes->data()) +
                offset * SizeOf(constant.stored);
  return tensor;
}

std::optional<std::vector<int64_t>> Value::AsInts() const {
  if (!is_constant() || is_float()) return std::nullopt;
  return ReadElements<int64_t>(AsTensor());
}

std::optional<std::vector<float>> Value::AsFloats() const {
  if (!is_constant()) return std::nullopt;
  return ReadElements<float>(AsTensor());
}

std::optional<std::vector<Expr>> Value::AsExprs() const {
  if (*this && data_->elements) return data_->elements;
  const auto ints = AsInts();
  if (!ints) return std::nullopt;
  return std::vector<Expr>(ints->begin(), ints->end());
}

std::optional<double> Value::AsUniform() const {
  constexpr int kMostMoves = 16;
  Value source = *this;
  for (int moves = 0; moves < kMostMoves && source.node() != nullptr; ++moves) {
    if (!IsAlias(source.node())) return std::nullopt;
    source = source.node()->inputs[0];
  }
  if (!source.is_constant()) return std::nullopt;
  return UniformElement(source.AsTensor());
}

int State::BatchAxis() const {
  const Shape& sizes = current.shape();
  const auto batch = std::ranges::find_if_not(sizes, &Expr::IsConstant);
  const bool has_batch =
      std::ranges::count(sizes, false, &Expr::IsConstant) == 1 &&
      batch->AsSymbol();
  return has_batch ? static_cast<int>(batch - sizes.begin()) : -1;
}

int64_t CountNodes(const Block& block) {
  int64_t count = std::ssize(block.nodes);
  for (const Node* node : block.nodes) {
    for (const Block* inner : node->blocks) count += CountNodes(*inner);
  }
  return count;
}

ViewSpec ViewSpec::Identity(const Shape& shape) {
  ViewSpec spec = {.starts = std::vector<Expr>(shape.size())};
  for (int axis = 0; axis < shape.size(); ++axis) {
    spec.axes.push_back({shape[axis], axis});
  }
  return spec;
}

Shape ViewSpec::shape() const {
  Shape sizes;
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  return sizes;
}

ViewSpec ViewSpec::Then(const ViewSpec& next) const {
  ViewSpec joined = {.starts = starts};
  for (int k = 0; k < axes.size(); ++k) {
    if (axes[k].source < 0) continue;
    Expr& start = joined.starts[axes[k].source];
    start = start + next.starts[k] * axes[k].step;
  }
  for (const Axis& axis : next.axes) {
    if (axis.source < 0 || axes[axis.source].source < 0) {
      joined.axes.push_back({axis.size});
    } else {
      const Axis& through = axes[axis.source];
      joined.axes.push_back(
          {axis.size, through.source, axis.step * through.step});
    }
  }
  return joined;
}

bool ViewSpec::IsPermutationOf(const Shape& source) const {
  std::vector<bool> shown(source.size());
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    if (axis.source < 0 || shown[axis.source] || axis.step != 1 ||
        axis.size != source[axis.source]) {
      return false;
    }
    shown[axis.source] = true;
  }
  for (int axis = 0; axis < source.size(); ++axis) {
    if (starts[axis] != 0 || (!shown[axis] && source[axis] != 1)) return false;
  }
  return true;
}

Value Graph::NewValue(DType dtype, Shape shape) {
  values_.push_back(
      {.id = value_count(), .dtype = dtype, .shape = std::move(shape)});
  return Value(&values_.back());
}

Expr Graph::NewSymbol(std::string name, Bounds bounds, bool is_input_size) {
  const int id = symbol_count_++;
  if (!is_input_size) name += std::to_string(id);
  return Expr::Symbol(id, std::move(name), bounds, is_input_size);
}

void ForEachNode(const Block& block, const std::function<void(Node&)>& visit) {
  for (Node* node : block.nodes) {
    visit(*node);
    for (const Block* inner : node->blocks) ForEachNode(*inner, visit);
  }
}

void ForEachUse(const Node& node, const std::function<void(Value)>& on_value,
                const std::function<void(const Expr&)>& on_expr) {
  for (const Value input : node.inputs) VisitValue(input, on_value, on_expr);
  for (const Value output : node.outputs) {
    for (const Expr& size : output.shape()) on_expr(size);
  }
  for (const Expr& scalar : node.scalars) on_expr(scalar);
  for (const Expr& start : node.spec.starts) on_expr(start);
  for (const ViewSpec::Axis& axis : node.spec.axes) {
    on_expr(axis.size);
    on_expr(axis.step);
  }
  for (const Block* block : node.blocks) ForEachUse(*block, on_value, on_expr);
}

void ForEachPart(Node& node, const std::function<void(Value)>& on_value,
                 const std::function<void(Expr&)>& on_expr) {
  std::ranges::for_each(node.inputs, on_value);
  std::ranges::for_each(node.outputs, on_value);
  std::ranges::for_each(node.scalars, on_expr);
  std::ranges::for_each(node.spec.starts, on_expr);
  for (ViewSpec::Axis& axis : node.spec.axes) {
    on_expr(axis.size);
    on_expr(axis.step);
  }
  for (Block* block : node.blocks) {
    std::ranges::for_each(block->params, on_value);
    std::ranges::for_each(block->results, on_value);
    std::ranges::for_each(block->scalar_results, on_expr);
  }
}

void CountUses(Graph& graph) {
  const auto for_each_use = [&](const std::function<void(Value)>& visit) {
    ForEachUse(graph.body, visit, [](const Expr&) {});
    for (const Port& output : graph.outputs) visit(output.value);
    for (const State& state : graph.states) visit(state.next);
  };
  const auto clear = [](Value value) {
    if (value) value.data()->uses = 0;
  };
  ForEachNode(graph.body, [&](const Node& node) {
    std::for_each(node.outputs.begin(), node.outputs.end(), clear);
    for (const Block* block : node.blocks) {
      std::for_each(block->params.begin(), block->params.end(), clear);
    }
  });
  for_each_use(clear);
  for_each_use([](Value value) { ++value.data()->uses; });
}

}  // namespace rnnvm::ir
