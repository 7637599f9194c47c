// Inlines a map into the map that is its only reader. The value between them
// must have a type that storing would not change.

#include <algorithm>

#include "compiler/passes/rules.h"
#include "schema/map_code.h"

namespace rnnvm::passes {
namespace {

bool StoresExactly(const Node& node) {
  const MapCode code(node);
  const DType dtype = node.outputs[0].dtype();
  if (dtype == DType::kBool)
    return !code.empty() && InfoOf(code[code.size() - 1].function).gives_bool;
  if (code.domain() == Domain::kFloat) return IsFloat(dtype);
  return dtype ==
         (code.domain() == Domain::kDouble ? DType::kF64 : DType::kI64);
}

// What replaces one input of the reading map: the inputs of the map that is
// inlined, or the input itself.
struct Source {
  const Node* inlined = nullptr;
  Values inputs;
};

Source Expand(const Node& reader, Value input, Rewriter& rewriter) {
  const Node* view = rewriter.SoleProducer(input);
  // Through a view that repeats elements, their work would be repeated too.
  const bool sees_through =
      view != nullptr && view->op == Op::kView &&
      std::ranges::all_of(view->spec.axes, [](const ViewSpec::Axis& axis) {
        return axis.size == 1 || (axis.source >= 0 && axis.step.IsConstant());
      });
  const Node* maker =
      sees_through ? rewriter.SoleProducer(view->inputs[0]) : view;
  if (maker == nullptr || !maker->Is(Opcode::kMap) ||
      MapCode(*maker).domain() != MapCode(reader).domain() ||
      !StoresExactly(*maker)) {
    return {nullptr, {input}};
  }
  Source source = {maker, maker->inputs};
  for (Value& operand : source.inputs) {
    if (sees_through) operand = rewriter.builder().View(operand, view->spec);
  }
  return source;
}

}  // namespace

void FuseMaps(Node& node, Rewriter& rewriter) {
  if (!node.Is(Opcode::kMap)) return;
  std::vector<Source> sources;
  size_t ops = MapCode(node).size();
  size_t inputs = node.inputs.size();
  Node fused = {.opcode = Opcode::kMap, .source = node.source};
  for (const Value input : node.inputs) {
    Source source = Expand(node, input, rewriter);
    if (source.inlined != nullptr) {
      ops += MapCode(*source.inlined).size();
      inputs += source.inputs.size() - 1;
      if (ops > MapCode::kMaxOps || inputs > MapCode::kMaxInputs)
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
  MapEncoder code(MapCode(node).domain(), fused.inputs.size());
  std::vector<int64_t> results;
  for (const Source& source : sources) {
    std::vector<int64_t> slots;
    for (const Value operand : source.inputs) {
      slots.push_back(std::ranges::find(fused.inputs, operand) -
                      fused.inputs.begin());
    }
    results.push_back(source.inlined
                          ? code.Inline(MapCode(*source.inlined), slots)
                          : slots[0]);
  }
  code.Inline(MapCode(node), results);
  fused.ints = code.ints;
  fused.floats = code.floats;
  const Value old = node.outputs[0];
  rewriter.Replace(old, rewriter.Reissue(fused, old.dtype(), old.shape()));
}

}  // namespace rnnvm::passes
