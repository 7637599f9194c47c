// Finds the hop, and rewrites the graph's sizes for a long sequence of whole
// hops. Their divisions, clamps and broadcasts then simplify away.

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/stream/plan.h"

namespace rnnvm::passes::stream {
namespace {

// More hops than any window or crop of a model spans, and the longest hop.
constexpr int64_t kManyHops = 1 << 24;

// By what the hop must grow, so that the innermost division of time is exact.
int64_t MissingFactor(const Plan& plan, const Expr& x) {
  for (const ir::Term& term : x.terms()) {
    for (const auto& atom : term.factors) {
      if (!std::ranges::binary_search(atom->symbols, *plan.hops.AsSymbol()))
        continue;
      for (const Expr& operand : atom->operands) {
        if (const int64_t factor = MissingFactor(plan, operand); factor > 1)
          return factor;
      }
      if (atom->kind != ir::Atom::Kind::kFloorDiv) continue;
      const int64_t divisor = atom->operands[1].AsConstant().value_or(0);
      for (const ir::Term& part : atom->operands[0].terms()) {
        if (divisor > 1 && divisor <= kManyHops &&
            plan.UsesHops(Expr::FromTerms(0, {part})))
          return divisor / std::gcd(divisor, part.coefficient % divisor);
      }
    }
  }
  return 1;
}

class HopCounter {
 public:
  explicit HopCounter(Plan& plan)
      : plan_(plan), graph_(plan.graph), time_id_(*plan.time.AsSymbol()) {}

  void Run() {
    plan_.hops = graph_.NewSymbol("hops", {kManyHops, kMaxSize}, true);
    graph_.hop = 1;
    for (const Node* node : graph_.body.nodes) {
      if (node->op != Op::kCheck)
        ForEachUse(
            *node, [](Value) {}, [&](const Expr& x) { FitHop(x); });
    }
    for (Node* node : std::exchange(graph_.body.nodes, {})) Visit(*node);
    for (ir::State& state : graph_.states) state.next = Resolve(state.next);
    for (ir::Port& output : graph_.outputs) {
      plan_.b.SetSource("output '" + output.name + "'");
      output.value = Resolve(output.value);
      Settle(output.value);
    }
    for (const ir::Port& input : graph_.inputs) Settle(input.value);
  }

 private:
  Expr Settled(const Expr& x, const Expr& hops) const {
    return x.Substitute([&](int id) -> std::optional<Expr> {
      if (id == time_id_) return hops * graph_.hop;
      const auto found = branch_sizes_.find(id);
      return found != branch_sizes_.end() ? std::optional(found->second)
                                          : std::nullopt;
    });
  }

  void Settle(Expr& x) const { x = Settled(x, plan_.hops); }

  void Settle(Value value) {
    if (!value) return;
    for (Expr& size : value.data()->shape) Settle(size);
    for (const Expr& element : value.data()->elements.value_or(Shape())) {
      if (element.Uses(time_id_))
        plan_.Refuse("it computes with the whole sequence's length");
    }
  }

  void Settle(Node& node) {
    ForEachPart(
        node, [&](Value value) { Settle(value); },
        [&](Expr& x) {
          // A range applies to each piece unchanged.
          if (!node.Is(Opcode::kCheckRange)) Settle(x);
        });
    for (const Block* block : node.blocks) {
      for (Node* inner : block->nodes) Settle(*inner);
    }
  }

  void FitHop(const Expr& x) {
    while (x.Uses(time_id_)) {
      const int64_t factor = MissingFactor(plan_, Settled(x, plan_.hops));
      if (factor == 1 || graph_.hop * factor > kManyHops) return;
      graph_.hop *= static_cast<int>(factor);
    }
  }

  void Visit(Node& node) {
    plan_.b.SetSource(node.source);
    ResolveOperands(node);
    if (node.op == Op::kCheck) return VisitCheck(node);
    if (node.op == Op::kIf && Settled(node.scalars[0], plan_.hops).IsConstant())
      return InlineBranch(node);
    Settle(node);
    graph_.body.nodes.push_back(&node);
  }

  // A check that long sequences pass says nothing about a piece. Any other
  // applies to each piece unchanged.
  void VisitCheck(Node& check) {
    const Expr condition = Settled(check.scalars[0], plan_.hops);
    if (condition == 1) return;
    if (condition == 0 && graph_.hop > 1 && Settled(check.scalars[0], 1) == 0)
      plan_.Refuse(absl::StrCat("it does not take a sequence of whole hops of ",
                                graph_.hop));
    if (condition != 0 && !plan_.UsesHops(condition))
      check.scalars[0] = condition;
    for (Expr& scalar : check.scalars) {
      if (!scalar.Uses(time_id_)) scalar = Settled(scalar, 0);
    }
    graph_.body.nodes.push_back(&check);
  }

  // Keeps the side that long sequences take.
  void InlineBranch(Node& branch) {
    const Expr& condition = branch.scalars[0];
    int64_t wait = 0;
    for (int64_t enough = kManyHops; wait + 1 < enough;) {
      const int64_t middle = (wait + enough) / 2;
      const Expr at_least = Expr::Symbol(*plan_.hops.AsSymbol(), "hops",
                                         {middle, kMaxSize}, true);
      (Settled(condition, at_least).IsConstant() ? enough : wait) = middle;
    }
    if (wait > plan_.branch_wait) {
      plan_.branch_wait = wait;
      plan_.branch_source = branch.source;
    }
    const Block& taken =
        *branch.blocks[Settled(condition, plan_.hops) != 0 ? 0 : 1];
    for (Node* node : taken.nodes) Visit(*node);
    for (size_t k = 0; k < branch.outputs.size(); ++k)
      branch.outputs[k].data()->replacement = Resolve(taken.results[k]);
    for (size_t k = 0; k < branch.defines.size(); ++k)
      branch_sizes_[*branch.defines[k].AsSymbol()] =
          Settled(taken.scalar_results[k], plan_.hops);
  }

  Plan& plan_;
  ir::Graph& graph_;
  int time_id_;
  std::map<int, Expr> branch_sizes_;  // The symbols of inlined branches.
};

}  // namespace

void CountInHops(Plan& plan) { HopCounter(plan).Run(); }

}  // namespace rnnvm::passes::stream
