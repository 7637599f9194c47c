#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace rnnvm::passes {
namespace {

// The position of the port that has this name, or else this number; or -1.
int FindPort(const std::vector<ir::Port>& ports, const std::string& key) {
  const auto named = std::ranges::find(ports, key, &ir::Port::name);
  if (named != ports.end()) return static_cast<int>(named - ports.begin());
  int position = -1;
  return absl::SimpleAtoi(key, &position) && position < ports.size() ? position
                                                                     : -1;
}

std::string ListPorts(const std::vector<ir::Port>& ports) {
  std::string list;
  for (size_t k = 0; k < ports.size(); ++k) {
    absl::StrAppend(&list, k > 0 ? ", " : "", k, " '", ports[k].name, "'");
  }
  return list;
}

void ErasePorts(std::vector<ir::Port>& ports, const std::set<int>& positions) {
  for (auto it = positions.rbegin(); it != positions.rend(); ++it) {
    ports.erase(ports.begin() + *it);
  }
}

// A state starts as zeros, so the remaining inputs must give its sizes.
void RequireSizesFromInputs(ir::Builder& builder, const ir::State& state) {
  for (const Expr& size : state.current.shape()) {
    const auto has_size = [&](const ir::Port& input) {
      return std::ranges::count(input.value.shape(), size) > 0;
    };
    if (size.IsConstant() ||
        std::ranges::any_of(builder.graph().inputs, has_size))
      continue;
    builder.Refuse(absl::StrCat(
        "the state '", state.name, "' is ", ToString(state.current.shape()),
        ", and no other input has the size ", size.ToString(),
        ". Give it a number, or the name of an input's size, with --input ",
        state.name, "=DIMS."));
  }
}

}  // namespace

absl::Status ConnectState(ir::Graph& graph,
                          const std::vector<std::string>& pairs) {
  ir::Builder builder(graph);
  std::set<int> outputs;
  std::set<int> inputs;
  const size_t first = graph.states.size();
  for (const std::string& pair : pairs) {
    builder.SetSource("--state " + pair);
    const size_t equals = std::min(pair.find('='), pair.size());
    const int out = FindPort(graph.outputs, pair.substr(0, equals));
    const int in =
        FindPort(graph.inputs, pair.substr(std::min(equals + 1, pair.size())));
    if (out < 0 || in < 0) {
      builder.Fail(absl::StrCat(
          "there is no such ", out < 0 ? "output" : "input",
          ". Write OUT=IN with one of the outputs ", ListPorts(graph.outputs),
          " and one of the inputs ", ListPorts(graph.inputs), "."));
    } else if (!graph.inputs[in].value || !inputs.insert(in).second) {
      builder.Fail(
          "that input is bound, or is state already. Name each input once.");
    }
    if (!builder.ok()) return builder.status();
    outputs.insert(out);
    const Value current = graph.inputs[in].value;
    graph.states.push_back({graph.inputs[in].name, current, current,
                            builder.Scalar(0, current.dtype())});
    builder.SetNextState(current, graph.outputs[out].value);
  }
  ErasePorts(graph.outputs, outputs);
  ErasePorts(graph.inputs, inputs);
  builder.SetSource("--state");
  for (size_t k = first; k < graph.states.size(); ++k) {
    RequireSizesFromInputs(builder, graph.states[k]);
  }
  return builder.status();
}

}  // namespace rnnvm::passes
