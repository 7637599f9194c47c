#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "compiler/ports.h"

namespace rnnvm::passes {
namespace {

std::vector<std::string> PortNames(const std::vector<ir::Port>& ports) {
  std::vector<std::string> names;
  for (const ir::Port& port : ports) names.push_back(port.name);
  return names;
}

int FindPort(const std::vector<ir::Port>& ports, const std::string& key) {
  return compiler::FindPort(PortNames(ports), key);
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

// The input of this name or number, or else the items of such a list or tuple.
std::vector<int> FindArgument(const std::vector<ir::Port>& inputs,
                              const std::string& key) {
  if (const int whole = FindPort(inputs, key); whole >= 0) return {whole};
  std::vector<int> items;
  for (int k = 0; k < std::ssize(inputs); ++k) {
    const std::string& name = inputs[k].name;
    if (name.starts_with(key + "_") &&
        absl::ascii_isdigit(name[key.size() + 1]))
      items.push_back(k);
  }
  return items;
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

absl::Status ConnectPorts(ir::Graph& graph, const compiler::Options& options) {
  ir::Builder builder(graph);
  std::set<int> outputs;
  std::set<int> inputs;
  const size_t first = graph.states.size();
  const auto connect = [&](int in, Value next) {
    const Value current = graph.inputs[in].value;
    if (!current || !inputs.insert(in).second) {
      builder.Fail(
          "that input is bound, or is state already. Name each input once.");
      return;
    }
    const Value initial = graph.inputs[in].fallback;
    builder.AddState(graph.inputs[in].name,
                     initial ? initial : builder.Scalar(0, current.dtype()),
                     current.shape());
    if (builder.ok()) graph.states.back().current = current;
    if (!next)
      builder.Fail("what the model leaves in '" + graph.inputs[in].name +
                   "' cannot be followed. Return it, and write OUT=IN.");
    builder.SetNextState(current, next);
  };
  for (const std::string& pair : options.states) {
    builder.SetSource("--state " + pair);
    const size_t equals = pair.find('=');
    const auto require_one = [&](const std::vector<ir::Port>& ports,
                                 const std::string& key, const char* role) {
      if (const auto doubt = compiler::AmbiguityOf(PortNames(ports), key, role))
        builder.Fail(*doubt);
    };
    if (equals == std::string::npos) {
      const std::vector<int> items = FindArgument(graph.inputs, pair);
      const auto is_written = [&](int in) {
        const ir::Port& input = graph.inputs[in];
        return input.written && input.written != input.value;
      };
      if (std::ranges::none_of(items, is_written)) {
        builder.Fail(absl::StrCat(
            items.empty() ? "there is no such input"
                          : "the file shows no write into that input",
            ". Name one that it writes, or write OUT=IN with one of the "
            "outputs ",
            ListPorts(graph.outputs), " and one of the inputs ",
            ListPorts(graph.inputs), "."));
      }
      for (const int in : items) connect(in, graph.inputs[in].written);
    } else {
      require_one(graph.outputs, pair.substr(0, equals), "output");
      require_one(graph.inputs, pair.substr(equals + 1), "input");
      const int out = FindPort(graph.outputs, pair.substr(0, equals));
      const int in = FindPort(graph.inputs, pair.substr(equals + 1));
      if (out < 0 || in < 0) {
        builder.Fail(absl::StrCat(
            "there is no such ", out < 0 ? "output" : "input",
            ". Write OUT=IN with one of the outputs ", ListPorts(graph.outputs),
            " and one of the inputs ", ListPorts(graph.inputs), "."));
      } else {
        outputs.insert(out);
        connect(in, graph.outputs[out].value);
      }
    }
    if (!builder.ok()) return builder.status();
  }
  for (int out = 0;
       out < std::ssize(graph.outputs) && !options.keep_outputs.empty(); ++out)
    outputs.insert(out);
  for (const std::string& key : options.keep_outputs) {
    const int out = FindPort(graph.outputs, key);
    if (out < 0)
      return absl::InvalidArgumentError(absl::StrCat(
          "--keep-output ", key, ": there is no such output. The outputs are ",
          ListPorts(graph.outputs), "."));
    outputs.erase(out);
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
