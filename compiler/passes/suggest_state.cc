// Finds the inputs that look like state, for `rnnvm inspect` to suggest.
//
// State is changed by the data. So an output of an input's type is not enough:
// lengths and masks pass through a model, or change only by themselves.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "compiler/passes/passes.h"
#include "schema/format.h"

namespace rnnvm::passes {
namespace {

// The ids of the values that `result` is computed from, or with `only_moves`
// that it shows.
std::set<int> SourcesOf(Value result, bool only_moves) {
  std::set<int> sources;
  Values pending = {result};
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!value || !sources.insert(value.id()).second) continue;
    const Node* node = value.node();
    if (node == nullptr) continue;
    const bool moves = node->OnlyMoves() || node->Is(Opcode::kScatter) ||
                       node->Is(Opcode::kScatterElements);
    if (moves || !only_moves)
      ForEachUse(
          *node, [&](Value x) { pending.push_back(x); }, [](const Expr&) {});
  }
  return sources;
}

class StateFinder {
 public:
  explicit StateFinder(ir::Graph& graph)
      : graph_(graph), is_taken_(graph.outputs.size()) {
    for (const ir::Port& output : graph.outputs) {
      shown_.push_back(SourcesOf(output.value, /*only_moves=*/true));
      sources_.push_back(SourcesOf(output.value, /*only_moves=*/false));
    }
  }

  void Run() {
    if (graph_.inputs.size() < 2) return;
    for (size_t k = 1; k < graph_.inputs.size(); ++k)
      Visit(graph_.inputs[k], false);
    if (graph_.state_hints.empty()) Visit(graph_.inputs[0], true);
  }

 private:
  void Suggest(const std::string& hint) {
    if (hint.size() <= schema::kMaxTextBytes)
      graph_.state_hints.push_back(hint);
  }

  bool ReadsAnotherInput(const std::set<int>& sources, Value input) const {
    return std::ranges::any_of(graph_.inputs, [&](const ir::Port& other) {
      return other.value && other.value != input &&
             sources.contains(other.value.id());
    });
  }

  // Suggests the first free output of the input's type that passes `fits`.
  // Output 0 is the result, which must stay in the signature.
  template <typename Fits>
  bool Pair(const ir::Port& input, const Fits& fits) {
    for (size_t k = 1; k < graph_.outputs.size(); ++k) {
      const ir::Port& output = graph_.outputs[k];
      if (is_taken_[k] || output.dtype != input.dtype ||
          output.value.shape() != input.value.shape() || !fits(k))
        continue;
      is_taken_[k] = true;
      Suggest(output.name + "=" + input.name);
      return true;
    }
    return false;
  }

  // The final values of the layers and loops that `input` starts. Null for a
  // backward layer, which a later call cannot continue.
  Values FinalsOf(Value input) const {
    Values finals;
    for (const Node* node : graph_.body.nodes) {
      size_t starts = node->op == Op::kLoop ? node->inputs.size() : 0;
      const bool is_layer = node->Is(Opcode::kRecurrence);
      if (is_layer) starts = recurrence::kC + 1;
      const bool is_backward = is_layer && node->ints[cell::kReverse] != 0;
      for (size_t k = 0; k < starts; ++k) {
        if (SourcesOf(node->inputs[k], /*only_moves=*/true)
                .contains(input.id()))
          finals.push_back(is_backward ? Value() : node->outputs[k]);
      }
    }
    return finals;
  }

  // The first input is usually the data.
  void Visit(const ir::Port& input, bool is_first) {
    const Value x = input.value;
    // With a second dynamic size, it is a sequence.
    if (!x || std::ranges::count(x.shape(), false, &Expr::IsConstant) > 1)
      return;
    if (input.written &&
        ReadsAnotherInput(SourcesOf(input.written, /*only_moves=*/false), x)) {
      if (!Pair(input, [&](size_t k) {
            return graph_.outputs[k].value == input.written;
          }))
        Suggest(input.name);
      return;
    }
    const Values finals = FinalsOf(x);
    if (std::ranges::count(finals, Value()) > 0) return;
    const auto shows_finals = [&](size_t k) {
      return std::ranges::all_of(
          finals, [&](Value last) { return shown_[k].contains(last.id()); });
    };
    const auto follows_data = [&](size_t k) {
      return sources_[k].contains(x.id()) && ReadsAnotherInput(sources_[k], x);
    };
    if (!finals.empty()) {
      Pair(input, shows_finals);
    } else if (!is_first && x.is_float()) {
      Pair(input, follows_data);
    }
  }

  ir::Graph& graph_;
  std::vector<bool> is_taken_;  // These three are by output.
  std::vector<std::set<int>> shown_;
  std::vector<std::set<int>> sources_;
};

}  // namespace

void SuggestState(ir::Graph& graph) { StateFinder(graph).Run(); }

}  // namespace rnnvm::passes
