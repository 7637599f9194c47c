// The text form of the IR.

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/graph.h"
#include "schema/map_code.h"

namespace rnnvm::ir {
namespace {

std::string NameText(const Node& node) {
  constexpr std::array kNames = {"View",   "Reshape", "Concat",
                                 "Update", "",        "ReadScalar",
                                 "Check",  "If",      "Loop"};
  return node.op == Op::kKernel ? NameOf(node.opcode)
                                : kNames[static_cast<int>(node.op)];
}

std::string SpecText(const ViewSpec& spec) {
  std::vector<std::string> axes;
  for (const ViewSpec::Axis& axis : spec.axes) {
    axes.push_back(axis.source < 0 ? "new" : absl::StrCat("a", axis.source));
    if (axis.step != 1) axes.back() += "*" + axis.step.ToString();
  }
  return absl::StrCat(" from ", ToString(spec.starts), " along [",
                      absl::StrJoin(axes, ", "), "]");
}

std::string AttributeText(const Node& node) {
  if (node.Is(Opcode::kMap)) return " " + MapCode(node).ToString();
  const auto list = [](const auto& numbers) {
    return numbers.empty()
               ? ""
               : absl::StrCat(" {", absl::StrJoin(numbers, ", "), "}");
  };
  return list(node.ints) + list(node.floats);
}

// Numbers values as it meets them, so that the text ignores dead ones.
class Printer {
 public:
  std::string Print(const Graph& graph) {
    for (const Port& input : graph.inputs) {
      absl::StrAppend(&text_, "input ", input.name, ": ",
                      input.value ? Definition(input.value) : "bound", "\n");
    }
    for (const State& state : graph.states) {
      absl::StrAppend(&text_, "state ", state.name, ": ",
                      Definition(state.current), "\n");
    }
    for (const Node* node : graph.body.nodes) Print(*node, "");
    for (const Port& output : graph.outputs) {
      absl::StrAppend(&text_, "output ", output.name, ": ", Use(output.value),
                      "\n");
    }
    for (const State& state : graph.states) {
      absl::StrAppend(&text_, "next ", state.name, ": ", Use(state.next), "\n");
    }
    return text_;
  }

 private:
  std::string Use(Value value) {
    if (!value) return "_";
    if (const auto& elements = value.data()->elements) {
      return ToString(*elements);
    }
    if (value.is_constant()) {
      const std::optional<float> uniform = value.AsUniform();
      return uniform ? absl::StrCat(*uniform) : "const " + TypeText(value);
    }
    const int number = static_cast<int>(numbers_.size());
    return absl::StrCat("%",
                        numbers_.emplace(value.id(), number).first->second);
  }

  std::string Definition(Value value) {
    return value ? Use(value) + " " + TypeText(value) : "_";
  }

  std::string List(const std::vector<Value>& values,
                   const std::vector<Expr>& scalars, bool defines) {
    std::vector<std::string> parts;
    parts.reserve(values.size() + scalars.size());
    for (const Value value : values) {
      parts.push_back(defines ? Definition(value) : Use(value));
    }
    for (const Expr& scalar : scalars) parts.push_back(scalar.ToString());
    return absl::StrJoin(parts, ", ");
  }

  void Print(const Node& node, const std::string& indent) {
    const std::string results = List(node.outputs, node.defines, true);
    absl::StrAppend(&text_, indent, results, results.empty() ? "" : " = ",
                    NameText(node), "(", List(node.inputs, node.scalars, false),
                    ")", AttributeText(node));
    if (node.op == Op::kView || node.op == Op::kUpdate) {
      text_ += SpecText(node.spec);
    }
    absl::StrAppend(&text_, node.source.empty() ? "" : "  # ", node.source,
                    "\n");
    for (const Block* block : node.blocks) {
      absl::StrAppend(&text_, indent, "  block(",
                      List(block->params, block->scalar_params, true), ")\n");
      for (const Node* inner : block->nodes) Print(*inner, indent + "    ");
      absl::StrAppend(&text_, indent, "    yield ",
                      List(block->results, block->scalar_results, false), "\n");
    }
  }

  std::string text_;
  std::map<int, int> numbers_;
};

}  // namespace

std::string TypeText(Value value) {
  return NameOf(value.dtype()) + ToString(value.shape());
}

std::string ToText(const Graph& graph) { return Printer().Print(graph); }

}  // namespace rnnvm::ir
