#include "compiler/passes/patterns.h"

#include <utility>
#include "compiler/passes/rewriter.h"
#include "schema/map_code.h"

namespace rnnvm::passes {

std::optional<Application> AsApplication(Value value) {
  const Node* node = value.node();
  const auto is_f32 = [](Value x) {
    return ir::StorageType(x.dtype()) == DType::kF32;
  };
  if (node == nullptr || !node->Is(Opcode::kMap) || !is_f32(value) ||
      MapCode(*node).empty()) {
    return std::nullopt;
  }
  std::vector<Application::Operand> slots;
  for (const Value input : node->inputs) {
    if (!is_f32(input)) return std::nullopt;
    slots.push_back({Resolve(input)});
  }
  const MapCode code(*node);
  for (size_t k = 0; k + 1 < code.size(); ++k) {
    if (code[k].function != Function::kConstant) return std::nullopt;
    slots.push_back({{}, code.ValueOf<float>(code[k])});
  }
  const MapOp last = code[code.size() - 1];
  Application application = {last.function};
  for (int k = 0; k < InfoOf(last.function).operands; ++k)
    application.operands.push_back(slots[last.slots[k]]);
  return application;
}

std::vector<Application::Operand> ArgumentsOf(Value value, Function function) {
  const std::optional<Application> application = AsApplication(value);
  if (!application || application->function != function) return {};
  return application->operands;
}

Values OperandsOf(Value value, Function function) {
  Values operands;
  for (const Application::Operand& operand : ArgumentsOf(value, function)) {
    if (!operand.value) return {};
    operands.push_back(operand.value);
  }
  return operands;
}

std::optional<WithNumber> AsWithNumber(Value value, Function function) {
  const std::vector<Application::Operand> x = ArgumentsOf(value, function);
  if (x.empty()) return std::nullopt;
  if (x[0].value && !x[1].value) return WithNumber{x[0].value, x[1].number};
  const bool commutes =
      function == Function::kAdd || function == Function::kMul;
  if (commutes && !x[0].value) return WithNumber{x[1].value, x[0].number};
  return std::nullopt;
}

namespace {

// clamp(x, 0, top) / top. Any scale and shift of x stay part of the argument.
std::optional<Activated> AsHardSigmoid(Value value) {
  float top = 1;
  if (const auto quotient = AsWithNumber(value, Function::kDiv)) {
    value = quotient->operand;
    top = quotient->number;
  }
  const auto capped = AsWithNumber(value, Function::kMin);
  if (!capped || capped->number != top || top <= 0) return std::nullopt;
  const Activation activation = {ActivationKind::kHardSigmoid, 1 / top, 0};
  const Values rectified = OperandsOf(capped->operand, Function::kRelu);
  if (!rectified.empty()) return Activated{activation, rectified[0]};
  const auto floored = AsWithNumber(capped->operand, Function::kMax);
  if (!floored || floored->number != 0) return std::nullopt;
  return Activated{activation, floored->operand};
}

}  // namespace

std::optional<Activated> AsActivated(Value value) {
  using enum ActivationKind;
  for (const auto& [function, kind] :
       {std::pair(Function::kSigmoid, kSigmoid),
        std::pair(Function::kTanh, kTanh), std::pair(Function::kRelu, kRelu),
        std::pair(Function::kSoftplus, kSoftplus)}) {
    if (const Values x = OperandsOf(value, function); !x.empty())
      return Activated{{kind}, x[0]};
  }
  if (const auto leaky = AsWithNumber(value, Function::kLeakyRelu))
    return Activated{{kLeakyRelu, leaky->number}, leaky->operand};
  if (const Values x = OperandsOf(value, Function::kMul);
      !x.empty() && OperandsOf(x[1], Function::kSigmoid) == Values{x[0]})
    return Activated{{kSilu}, x[0]};
  if (const Values x = OperandsOf(value, Function::kDiv); !x.empty()) {
    const auto divisor = AsWithNumber(x[1], Function::kAdd);
    if (divisor && divisor->number == 1 &&
        OperandsOf(divisor->operand, Function::kAbs) == Values{x[0]})
      return Activated{{kSoftsign}, x[0]};
  }
  return AsHardSigmoid(value);
}

Value ChannelVector(ir::Builder& builder, const Application::Operand& operand,
                    int axis, const Expr& size) {
  const Value value = operand.value;
  if (!size.IsConstant()) return {};
  if (!value) return builder.Full({size}, operand.number);
  const bool is_view = value.node() != nullptr && value.node()->op == Op::kView;
  const Value source = is_view ? value.node()->inputs[0] : value;
  if (!source.is_constant()) return {};
  ViewSpec spec =
      is_view ? value.node()->spec : ViewSpec::Identity(value.shape());
  const Tensor tensor = source.AsTensor();
  for (int k = 0; k < spec.axes.size(); ++k) {
    const ViewSpec::Axis& other = spec.axes[k];
    if (k != axis && other.source >= 0 && other.size != 1 &&
        tensor.strides[other.source] != 0) {
      return {};
    }
  }
  spec.axes = {spec.axes[axis]};
  const Value vector = builder.View(source, spec);
  return vector.is_constant() ? vector : Value();
}

Value RepeatedPattern(ir::Builder& builder, Value value) {
  if (const std::optional<double> uniform = value.AsUniform())
    return builder.Scalar(*uniform, value.dtype());
  if (value.is_constant()) return value;
  const Node* view = value.node();
  if (view == nullptr || view->op != Op::kView ||
      !view->inputs[0].is_constant())
    return {};
  ViewSpec rows = view->spec;
  while (!rows.axes.empty() &&
         (rows.axes[0].source < 0 || rows.axes[0].size == 1))
    rows.axes.erase(rows.axes.begin());
  if (!ir::AsConstants(rows.shape()) || !ir::AsConstants(rows.starts))
    return {};
  const Value pattern = builder.View(view->inputs[0], rows);
  return pattern.is_constant() ? pattern : Value();
}

bool IsDense(const Node* node) {
  return node != nullptr && node->Is(Opcode::kMatMul) && node->ints[0] == 0 &&
         node->inputs[1].is_constant() && node->inputs[1].rank() == 2;
}

bool IsUnitView(const Node* node) {
  if (node == nullptr || node->op != Op::kView ||
      !node->spec.IsPermutationOf(node->inputs[0].shape())) {
    return false;
  }
  int previous = -1;
  for (const ViewSpec::Axis& axis : node->spec.axes) {
    if (axis.source < 0) continue;
    if (axis.source < previous) return false;
    previous = axis.source;
  }
  return true;
}

Value JoinViews(ir::Builder& builder, const Values& parts, int axis) {
  for (const Value part : parts) {
    if (part.node() == nullptr || part.node()->op != Op::kView ||
        part.node()->inputs[0] != parts[0].node()->inputs[0]) {
      return {};
    }
  }
  const ViewSpec& first = parts[0].node()->spec;
  ViewSpec joined = first;
  ViewSpec::Axis& along = joined.axes[axis];
  if (along.size == 1 && parts.size() > 1) {
    for (int k = 0; k < first.starts.size(); ++k) {
      const Expr step = parts[1].node()->spec.starts[k] - first.starts[k];
      if (step != 0) along = {1, k, step};
    }
  }
  if (along.source < 0 || !along.step.IsConstant()) return {};
  along.size = 0;
  for (const Value part : parts) {
    ViewSpec expected = joined;
    expected.starts[along.source] =
        first.starts[along.source] + along.size * along.step;
    expected.axes[axis].size = part.dim(axis);
    if (part.dim(axis) == 1) expected.axes[axis] = {1};
    if (part.node()->spec != expected) return {};
    along.size = along.size + part.dim(axis);
  }
  return builder.View(parts[0].node()->inputs[0], joined);
}

}  // namespace rnnvm::passes
