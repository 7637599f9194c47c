#include "compiler/passes/patterns.h"

#include "compiler/passes/rewriter.h"

namespace rnnvm::passes {

using ir::Expr;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Window;
using kernels::Function;

std::optional<Application> AsApplication(Value value) {
  namespace map = kernels::map;
  const Node* node = value.node();
  const auto is_f32 = [](Value x) {
    return ir::StorageType(x.dtype()) == ir::DType::kF32;
  };
  if (node == nullptr || !node->Is(ir::Opcode::kMap) || !is_f32(value) ||
      node->ints.size() == map::kFirstStep) {
    return std::nullopt;
  }
  std::vector<Application::Operand> slots;
  for (const Value input : node->inputs) {
    if (!is_f32(input)) return std::nullopt;
    slots.push_back({Resolve(input)});
  }
  const size_t last = node->ints.size() - map::kStepWidth;
  for (size_t at = map::kFirstStep; at < last; at += map::kStepWidth) {
    if (static_cast<Function>(node->ints[at]) != Function::kConstant)
      return std::nullopt;
    slots.push_back({{}, node->floats[node->ints[at + 1]]});
  }
  Application application = {static_cast<Function>(node->ints[last])};
  for (int k = 0; k < InfoOf(application.function).operands; ++k) {
    application.operands.push_back(slots[node->ints[last + 1 + k]]);
  }
  return application;
}

ir::Values OperandsOf(Value value, Function function) {
  const std::optional<Application> application = AsApplication(value);
  if (!application || application->function != function) return {};
  ir::Values operands;
  for (const Application::Operand& operand : application->operands) {
    if (!operand.value) return {};
    operands.push_back(operand.value);
  }
  return operands;
}

Value ChannelVector(ir::Builder& builder, const Application::Operand& operand,
                    int axis, const Expr& size) {
  const Value value = operand.value;
  if (!size.IsConstant()) return {};
  if (!value) return builder.Full({size}, operand.number);
  const bool is_view = value.node() != nullptr && value.node()->op == Op::kView;
  const Value source = is_view ? value.node()->inputs[0] : value;
  if (!source.is_constant()) return {};
  Window window =
      is_view ? value.node()->window : Window::Identity(value.shape());
  const kernels::Tensor tensor = source.AsTensor();
  for (int k = 0; k < window.axes.size(); ++k) {
    const Window::Axis& other = window.axes[k];
    if (k != axis && other.source >= 0 && other.size != 1 &&
        tensor.strides[other.source] != 0) {
      return {};
    }
  }
  window.axes = {window.axes[axis]};
  const Value vector = builder.View(source, window);
  return vector.is_constant() ? vector : Value();
}

Value RepeatedPattern(ir::Builder& builder, Value value) {
  if (const std::optional<double> uniform = value.AsUniform())
    return builder.Scalar(*uniform, value.dtype());
  if (value.is_constant()) return value;
  const ir::Node* view = value.node();
  if (view == nullptr || view->op != ir::Op::kView ||
      !view->inputs[0].is_constant())
    return {};
  ir::Window rows = view->window;
  while (!rows.axes.empty() &&
         (rows.axes[0].source < 0 || rows.axes[0].size == 1))
    rows.axes.erase(rows.axes.begin());
  if (!ir::AsConstants(rows.shape()) || !ir::AsConstants(rows.starts))
    return {};
  const Value pattern = builder.View(view->inputs[0], rows);
  return pattern.is_constant() ? pattern : Value();
}

bool IsDense(const Node* node) {
  return node != nullptr && node->Is(ir::Opcode::kMatMul) &&
         node->ints[0] == 0 && node->inputs[1].is_constant() &&
         node->inputs[1].rank() == 2;
}

bool IsUnitView(const Node* node) {
  if (node == nullptr || node->op != Op::kView ||
      !node->window.IsPermutationOf(node->inputs[0].shape())) {
    return false;
  }
  int previous = -1;
  for (const Window::Axis& axis : node->window.axes) {
    if (axis.source < 0) continue;
    if (axis.source < previous) return false;
    previous = axis.source;
  }
  return true;
}

Value JoinViews(ir::Builder& builder, const ir::Values& parts, int axis) {
  for (const Value part : parts) {
    if (part.node() == nullptr || part.node()->op != Op::kView ||
        part.node()->inputs[0] != parts[0].node()->inputs[0]) {
      return {};
    }
  }
  const Window& first = parts[0].node()->window;
  Window joined = first;
  Window::Axis& along = joined.axes[axis];
  if (along.size == 1 && parts.size() > 1) {
    for (int k = 0; k < first.starts.size(); ++k) {
      const Expr step = parts[1].node()->window.starts[k] - first.starts[k];
      if (step != 0) along = {1, k, step};
    }
  }
  if (along.source < 0 || !along.step.IsConstant()) return {};
  along.size = 0;
  for (const Value part : parts) {
    Window expected = joined;
    expected.starts[along.source] =
        first.starts[along.source] + along.size * along.step;
    expected.axes[axis].size = part.dim(axis);
    if (part.dim(axis) == 1) expected.axes[axis] = {1};
    if (part.node()->window != expected) return {};
    along.size = along.size + part.dim(axis);
  }
  return builder.View(parts[0].node()->inputs[0], joined);
}

}  // namespace rnnvm::passes
