// Inlines a map into the map that is its only reader. The value between them
// must have a type that storing would not change.

#include <algorithm>

#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using kernels::Domain;
using kernels::Function;
namespace map = kernels::map;

size_t StepCount(const Node& node) {
  return node.ints.size() / map::kStepWidth;
}

Domain DomainOf(const Node& node) {
  return static_cast<Domain>(node.ints[map::kDomain]);
}

bool StoresExactly(const Node& node) {
  const ir::DType dtype = node.outputs[0].dtype();
  if (dtype != ir::DType::kBool) {
    if (DomainOf(node) == Domain::kFloat) return IsFloat(dtype);
    return dtype == (DomainOf(node) == Domain::kDouble ? ir::DType::kF64
                                                       : ir::DType::kI64);
  }
  if (StepCount(node) == 0) return false;
  const auto last =
      static_cast<Function>(node.ints[node.ints.size() - map::kStepWidth]);
  return GivesBool(last);
}

// An input of the reader: the inputs of the map that makes it, or itself.
struct Source {
  const Node* inlined = nullptr;
  ir::Values inputs;
};

Source Expand(const Node& reader, Value input, Rewriter& rewriter) {
  const Node* view = rewriter.SoleProducer(input);
  // Through a view that repeats elements, their work would be repeated too.
  const bool sees_through =
      view != nullptr && view->op == Op::kView &&
      std::ranges::all_of(view->window.axes, [](const ir::Window::Axis& axis) {
        return axis.size == 1 || (axis.source >= 0 && axis.step.IsConstant());
      });
  const Node* maker =
      sees_through ? rewriter.SoleProducer(view->inputs[0]) : view;
  if (maker == nullptr || !maker->Is(ir::Opcode::kMap) ||
      DomainOf(*maker) != DomainOf(reader) || !StoresExactly(*maker)) {
    return {nullptr, {input}};
  }
  Source source = {maker, maker->inputs};
  for (Value& operand : source.inputs) {
    if (sees_through) operand = rewriter.builder().View(operand, view->window);
  }
  return source;
}

// Appends the steps of `from`, whose inputs are in `slots`. Returns its result.
int64_t AppendSteps(const Node& from, std::vector<int64_t> slots, Node& to) {
  for (size_t at = map::kFirstStep; at < from.ints.size();
       at += map::kStepWidth) {
    const int operands = kernels::kFunctions[from.ints[at]].operands;
    std::array<int64_t, map::kStepWidth> step = {from.ints[at]};
    for (int k = 1; k <= operands; ++k) step[k] = slots[from.ints[at + k]];
    if (operands == 0 && DomainOf(from) == Domain::kFloat) {
      step[1] = static_cast<int64_t>(to.floats.size());
      to.floats.push_back(from.floats[from.ints[at + 1]]);
    } else if (operands == 0) {
      step[1] = from.ints[at + 1];
    }
    slots.push_back(static_cast<int64_t>(to.inputs.size() + StepCount(to)));
    to.ints.insert(to.ints.end(), step.begin(), step.end());
  }
  return slots.back();
}

}  // namespace

void FuseMaps(Node& node, Rewriter& rewriter) {
  if (!node.Is(ir::Opcode::kMap)) return;
  std::vector<Source> sources;
  size_t steps = StepCount(node);
  size_t inputs = node.inputs.size();
  Node fused = {.opcode = ir::Opcode::kMap,
                .ints = {node.ints[0]},
                .source = node.source};
  for (const Value input : node.inputs) {
    Source source = Expand(node, input, rewriter);
    if (source.inlined != nullptr) {
      steps += StepCount(*source.inlined);
      inputs += source.inputs.size() - 1;
      if (steps > map::kMaxSteps || inputs > map::kMaxInputs)
        source = {nullptr, {input}};
    }
    for (const Value operand : source.inputs) {
      if (std::ranges::count(fused.inputs, operand) == 0)
        fused.inputs.push_back(operand);
    }
    sources.push_back(std::move(source));
  }
  if (std::ranges::count(sources, nullptr, &Source::inlined) == sources.size())
    return;
  std::vector<int64_t> results;
  for (const Source& source : sources) {
    std::vector<int64_t> slots;
    for (const Value operand : source.inputs) {
      slots.push_back(std::ranges::find(fused.inputs, operand) -
                      fused.inputs.begin());
    }
    results.push_back(
        source.inlined ? AppendSteps(*source.inlined, slots, fused) : slots[0]);
  }
  AppendSteps(node, results, fused);
  const Value old = node.outputs[0];
  rewriter.Replace(old, rewriter.Reissue(fused, old.dtype(), old.shape()));
}

}  // namespace rnnvm::passes
