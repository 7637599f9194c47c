// Decides whether one row of a batch can restart while the others go on.
//
// Resetting a row leaves alone the state that all rows share, such as a flag
// that the first call sets. That is right only if the row's results are then
// those of a fresh context.

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/value_numbering.h"

namespace rnnvm::passes {
namespace {

using ir::State;
using Numbers = std::vector<ValueNumber>;

bool IsShared(const State& state) { return state.BatchAxis() < 0; }

class RowAnalysis {
 public:
  explicit RowAnalysis(ir::Graph& graph) : graph_(graph) {
    for (const State& state : graph.states) {
      if (IsShared(state)) continue;
      const Expr rows = state.current.dim(state.BatchAxis());
      const int id = rows.AsSymbol().value_or(-1);
      batch_sizes_[id] = Expr::Symbol(id, rows.ToString(), {1, kMaxSize}, true);
    }
  }

  bool has_rows() const { return !batch_sizes_.empty(); }

  bool CanRestartRows() {
    Numbers states;
    for (const State& state : graph_.states)
      states.push_back(Blank().Filled(state.current, state.initial));
    const ValueNumbering fresh = Call(states);
    const Numbers settled = SettledValues(fresh);
    const Numbers running = WithRows(settled, 1);
    const ValueNumbering later = Call(running);
    for (size_t k = 0; k < states.size(); ++k) {
      if (IsShared(graph_.states[k])) {
        states[k] = settled[k];
      } else if (graph_.states[k].is_made_by_first_call) {
        AdoptFirstValue(graph_.states[k], fresh, later, states[k]);
      }
    }
    const ValueNumbering restarted = Call(states);
    return RowsAgree(fresh, restarted) &&
           StayInStep(fresh, restarted, running) && RecordSettled(settled);
  }

 private:
  // A module may remember its batch size, and start again when that changes. So
  // selecting rows must update it, which the VM can do for a + b * rows.
  bool RecordSettled(const Numbers& settled) {
    std::map<size_t, std::vector<int64_t>> found;
    for (size_t k = 0; k < settled.size(); ++k) {
      const State& state = graph_.states[k];
      const std::optional<Expr>& value = settled[k].scalar;
      if (!IsShared(state) || !value || !IsSameInEachCall(settled[k])) continue;
      const auto at = [&](int64_t rows) {
        return value->Substitute([=](int) { return Expr(rows); })
            .constant_term();
      };
      const Expr slope = Expr(at(1)) - at(0);
      if (state.current.rank() == 0 && !state.current.is_float() &&
          *value == slope * batch_sizes_.begin()->second + at(0)) {
        found[k] = {at(0), slope.constant_term()};
      } else if (!value->IsConstant()) {
        return false;
      }
    }
    for (const auto& [k, line] : found) graph_.states[k].settled = line;
    return true;
  }
  ValueNumbering Blank() const { return {graph_, batch_sizes_}; }

  ValueNumbering Call(const Numbers& states) const {
    ValueNumbering call = Blank();
    call.Run(states);
    return call;
  }

  Numbers WithRows(Numbers states, int tag) const {
    for (size_t k = 0; k < states.size(); ++k) {
      if (!IsShared(graph_.states[k]))
        states[k] = ValueNumbering::Unknown(graph_.states[k].current, tag);
    }
    return states;
  }

  bool IsSameInEachCall(const ValueNumber& number) const {
    if (!number.scalar) return number.uniform.has_value();
    std::vector<int> symbols;
    number.scalar->CollectSymbols(symbols);
    return std::ranges::all_of(
        symbols, [&](int id) { return batch_sizes_.contains(id); });
  }

  // The shared states after any number of calls: what the first call leaves, if
  // later ones keep that, and otherwise unknown.
  Numbers SettledValues(const ValueNumbering& fresh) const {
    Numbers states;
    for (const State& state : graph_.states)
      states.push_back(fresh.Of(state.next));
    for (bool changed = true; changed;) {
      changed = false;
      const ValueNumbering call = Call(WithRows(states, 1));
      for (size_t k = 0; k < states.size(); ++k) {
        const State& state = graph_.states[k];
        const ValueNumber unknown = ValueNumbering::Unknown(state.current, 1);
        if (states[k].id == unknown.id ||
            (IsSameInEachCall(states[k]) &&
             call.Of(state.next).id == states[k].id))
          continue;
        states[k] = unknown;
        changed = true;
      }
    }
    return states;
  }

  // Where later calls read the state, the first reads a value that it has just
  // made. If that is a constant, a reset row starts from it.
  void AdoptFirstValue(State& state, const ValueNumbering& fresh,
                       const ValueNumbering& later, ValueNumber& number) {
    ir::Builder b(graph_);
    ForEachNode(graph_.body, [&](const Node& node) {
      for (const Value merged : node.outputs) {
        if (node.op != Op::kIf || later.Of(merged).origin != state.current)
          continue;
        const ValueNumber first = fresh.Of(merged);
        const Value pattern = RepeatedPattern(b, first.origin);
        if (!pattern || first.origin.shape() != state.current.shape() ||
            pattern.dtype() != state.current.dtype())
          continue;
        state.initial = pattern;
        number = first;
      }
    });
  }

  bool HasRows(Value value) const {
    return std::ranges::any_of(batch_sizes_, [&](const auto& entry) {
      const Expr count = Product(value.shape());
      return count.Uses(entry.first) || !count.KnownAtBind();
    });
  }

  bool RowsAgree(const ValueNumbering& a, const ValueNumbering& b) const {
    const auto agrees = [&](Value value) {
      return !HasRows(value) || a.Of(value).id == b.Of(value).id;
    };
    return std::ranges::all_of(graph_.outputs, agrees, &ir::Port::value) &&
           std::ranges::all_of(graph_.states, agrees, &State::next);
  }

  // Whether two contexts that agreed in one call agree in all later ones. They
  // may go on differing in shared state that no row reads, such as a counter.
  bool StayInStep(const ValueNumbering& fresh, const ValueNumbering& restarted,
                  const Numbers& running) const {
    Numbers others = running;
    const auto note_differences = [&](const ValueNumbering& a,
                                      const ValueNumbering& b) {
      bool changed = false;
      for (size_t k = 0; k < others.size(); ++k) {
        const State& state = graph_.states[k];
        if (others[k].id != running[k].id ||
            a.Of(state.next).id == b.Of(state.next).id)
          continue;
        others[k] = ValueNumbering::Unknown(state.current, 2);
        changed = true;
      }
      return changed;
    };
    note_differences(fresh, restarted);
    const ValueNumbering one = Call(running);
    for (;;) {
      const ValueNumbering other = Call(others);
      if (!RowsAgree(one, other)) return false;
      if (!note_differences(one, other)) return true;
    }
  }

  ir::Graph& graph_;
  std::map<int, Expr>
      batch_sizes_;  // By symbol. A batch with rows is not empty.
};

}  // namespace

void SeparateRows(ir::Graph& graph) {
  RowAnalysis analysis(graph);
  if (!analysis.has_rows() || std::ranges::none_of(graph.states, IsShared) ||
      analysis.CanRestartRows())
    return;
  for (State& state : graph.states) state.ties_rows = IsShared(state);
}

}  // namespace rnnvm::passes
