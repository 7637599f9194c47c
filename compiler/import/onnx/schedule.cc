#include "compiler/import/onnx/model.h"

#include <cstddef>
#include <utility>

#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::onnx {
namespace {

// The names that a node reads, with those that its subgraphs capture.
std::vector<std::string> NamesRead(const Node& node) {
  std::vector<std::string> names = node.inputs;
  for (const auto& [unused, attribute] : node.attributes) {
    if (!attribute.graph) continue;
    const Graph& graph = *attribute.graph;
    std::set<std::string> read;
    for (const Port& output : graph.outputs) read.insert(output.name);
    for (const Node& inner : graph.nodes) {
      for (std::string& name : NamesRead(inner)) read.insert(std::move(name));
    }
    for (const Port& input : graph.inputs) read.erase(input.name);
    for (const auto& initializer : graph.initializers)
      read.erase(initializer.first);
    for (const Node& inner : graph.nodes) {
      for (const std::string& name : inner.outputs) read.erase(name);
    }
    names.insert(names.end(), read.begin(), read.end());
  }
  return names;
}

using Edges = std::vector<std::vector<size_t>>;

// The nodes that `pending` depend on, each with its in-degree.
std::map<size_t, size_t> FindLive(const Edges& sources,
                                  std::vector<size_t> pending) {
  std::map<size_t, size_t> live;
  while (!pending.empty()) {
    const size_t node = pending.back();
    pending.pop_back();
    if (live.emplace(node, sources[node].size()).second) {
      pending.insert(pending.end(), sources[node].begin(), sources[node].end());
    }
  }
  return live;
}

}  // namespace

absl::StatusOr<std::vector<const Node*>> Schedule(const Graph& graph) {
  std::map<std::string, size_t> producers;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string& name : graph.nodes[node].outputs) {
      if (!name.empty() && !producers.emplace(name, node).second) {
        return Invalid("two nodes define '", name,
                       "'. The model is malformed; export it again.");
      }
    }
  }
  Edges sources(graph.nodes.size());
  Edges readers(graph.nodes.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string& name : NamesRead(graph.nodes[node])) {
      if (const auto found = producers.find(name); found != producers.end()) {
        sources[node].push_back(found->second);
        readers[found->second].push_back(node);
      }
    }
  }
  std::vector<size_t> roots;
  for (const Port& output : graph.outputs) {
    if (producers.contains(output.name))
      roots.push_back(producers[output.name]);
  }

  std::map<size_t, size_t> waiting = FindLive(sources, roots);
  std::set<size_t> ready;
  for (const auto& [node, count] : waiting) {
    if (count == 0) ready.insert(node);
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    const size_t node = ready.extract(ready.begin()).value();
    order.push_back(&graph.nodes[node]);
    waiting.erase(node);
    for (const size_t reader : readers[node]) {
      if (waiting.contains(reader) && --waiting[reader] == 0)
        ready.insert(reader);
    }
  }
  if (waiting.empty()) return order;
  const Node& stuck = graph.nodes[waiting.begin()->first];
  return Invalid("node '", stuck.name, "' (", stuck.op,
                 ") depends on a cycle of nodes that feed each other. Write a "
                 "recurrence as Loop or Scan.");
}

}  // namespace rnnvm::compiler::onnx
