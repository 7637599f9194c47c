// Turns the steps of an unrolled loop back into a loop.
//
// A step from the middle is taken for the body. It is then replayed for every
// step through Builder, which returns the graph's own nodes where they are
// equal. Only values that come back in that way are replaced, so the loop is
// right at the exported length whatever was guessed.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/roll/step.h"

namespace rnnvm::passes {
namespace {

// A concatenation of one slot of every step.
struct Gathering {
  const Node* node = nullptr;
  Values parts;  // In the order of the steps.
  bool is_flipped = false;
  int delay = 0;  // 1 if each part was made in the step before.
  int slot = -1;
};

class Roller {
 public:
  Roller(ir::Builder& b, ConstantPool& pool, const Timeline& timeline,
         const Step& step, const std::vector<Node*>& nodes)
      : b_(b),
        pool_(pool),
        timeline_(timeline),
        step_(step),
        nodes_(nodes),
        last_(timeline.count() - 1) {
    for (const Node* node : nodes) AddGathering(*node);
  }

  // The steps before `first` stay outside the loop.
  bool Roll(int first) {
    first_ = first;
    if (!Replay(GuessStart()) && !Replay(Values(step_.results().size())))
      return false;
    std::vector<Gathering> whole;
    std::ranges::copy_if(gatherings_, std::back_inserter(whole),
                         [&](const Gathering& each) { return IsWhole(each); });
    const std::map<int, std::map<int, Value>> reads = FindReads(whole);
    const bool spans_the_axis =
        !whole.empty() || std::ranges::any_of(reads, [&](const auto& slot) {
          return slot.second.rbegin()->first >= last_ - 1;
        });
    if (spans_the_axis) Emit(whole, reads);
    return spans_the_axis && b_.ok();
  }

 private:
  void AddGathering(const Node& node) {
    if (node.op != Op::kConcat || node.inputs.size() != timeline_.count() ||
        node.inputs[0].dim(static_cast<int>(node.ints[0])) != 1 ||
        node.outputs[0].dim(static_cast<int>(node.ints[0])) !=
            timeline_.length())
      return;
    Gathering found = {&node, node.inputs};
    found.is_flipped = timeline_.StepOf(node.inputs.front()) >
                       timeline_.StepOf(node.inputs.back());
    if (found.is_flipped) std::ranges::reverse(found.parts);
    found.delay =
        timeline_.StepOf(found.parts[step_.number()]) < step_.number();
    found.slot = step_.SlotOf(found.parts[step_.number() + found.delay]);
    if (found.slot >= 0) gatherings_.push_back(std::move(found));
  }

  // Walks back from the body's own step to the first.
  Values GuessStart() {
    Values carried = step_.slots();
    for (int t = step_.number() - 1; t >= first_; --t) {
      std::vector<std::pair<Value, Value>> known;
      for (size_t k = 0; k < step_.results().size(); ++k)
        known.emplace_back(step_.slots()[step_.results()[k]], carried[k]);
      for (const Gathering& each : gatherings_)
        known.emplace_back(step_.slots()[each.slot],
                           each.parts[t + each.delay]);
      carried = step_.GuessCarried(b_, t, std::move(known));
    }
    return carried;
  }

  Values Results(const Values& slots) const {
    Values results;
    for (const int slot : step_.results()) results.push_back(slots[slot]);
    return results;
  }

  Value Zeros(int slot) {
    return b_.Full(step_.slots()[slot].shape(), 0, step_.slots()[slot].dtype());
  }

  // False unless the body's own step comes back. Zeros stand in for null.
  bool Replay(Values start) {
    for (int k = 0; k < start.size(); ++k) {
      if (!start[k]) start[k] = Zeros(k);
    }
    start_ = start;
    replayed_.assign(timeline_.count(), {});
    for (int t = first_; t <= last_ && b_.ok(); ++t) {
      replayed_[t] = step_.Build(b_, pool_, t, start);
      if (t == step_.number() && replayed_[t] != step_.slots()) return false;
      start = Results(replayed_[t]);
    }
    return b_.ok();
  }

  bool IsWhole(const Gathering& each) const {
    if (first_ + each.delay > 1) return false;
    for (int k = 0; k <= last_; ++k) {
      const int t = k - each.delay;
      if (t >= first_ ? each.parts[k] != replayed_[t][each.slot]
                      : timeline_.StepOf(each.parts[k]) >= first_ ||
                            each.parts[k].shape() != each.parts[1].shape())
        return false;
    }
    return true;
  }

  bool IsResult(int slot) const {
    return std::ranges::count(step_.results(), slot) > 0;
  }

  // What the rest of the graph reads of the steps, by slot and then by step.
  // Work on a row alone needs no loop, so it stays where it is.
  std::map<int, std::map<int, Value>> FindReads(
      const std::vector<Gathering>& whole) const {
    absl::flat_hash_map<int, std::pair<int, int>> origins;
    for (int t = first_; t <= last_; ++t) {
      for (int slot = 0; slot < replayed_[t].size(); ++slot) {
        const Value value = replayed_[t][slot];
        const bool is_made_here = slot >= step_.results().size();
        if (!is_made_here || timeline_.StepOf(value) < first_ ||
            !(step_.ReadsState(slot) || IsResult(slot)))
          continue;
        // With the last row unused, only a stack shows that there is a last
        // step.
        if (t == last_ && whole.empty() && timeline_.StepOf(value) < last_)
          continue;
        // A view of the final state can be taken after the loop.
        if (t < last_ || IsResult(slot) || value.node()->op != Op::kView)
          origins[value.id()] = {slot, t};
      }
    }
    std::map<int, std::map<int, Value>> reads;
    absl::flat_hash_set<const Node*> needed;
    const auto need = [&](Value value) {
      if (const auto origin = origins.find(value.id()); origin != origins.end())
        reads[origin->second.first][origin->second.second] = value;
      else
        needed.insert(value.node());
    };
    for (const ir::Port& output : b_.graph().outputs) need(output.value);
    for (const ir::State& state : b_.graph().states) need(state.next);
    for (auto at = nodes_.rbegin(); at != nodes_.rend(); ++at) {
      const Node* node = *at;
      if ((needed.contains(node) || node->outputs.empty() ||
           !node->defines.empty()) &&
          std::ranges::count(whole, node, &Gathering::node) == 0)
        ForEachUse(*node, need, [](const Expr&) {});
    }
    return reads;
  }

  void Emit(const std::vector<Gathering>& whole,
            const std::map<int, std::map<int, Value>>& reads) {
    // A final value is carried, unless it is one of a series of reads.
    const auto is_final = [&](const std::map<int, Value>& steps, int t) {
      return t == last_ && !steps.contains(last_ - 1);
    };
    std::vector<int> carried = step_.results();
    Values start = start_;
    for (const auto& [slot, steps] : reads) {
      if (!is_final(steps, steps.rbegin()->first) || IsResult(slot)) continue;
      carried.push_back(slot);
      start.push_back(Zeros(slot));
      if (first_ == 0) continue;
      b_.Check(Less(first_, timeline_.length()),
               "the length is {}, but the export holds only from {} on.",
               {timeline_.length(), first_ + 1});
    }
    const size_t first_delayed = carried.size();
    for (const Gathering& each : whole) {
      if (each.delay == 0) continue;
      carried.push_back(each.slot);
      start.push_back(each.parts[0]);
    }
    const auto body = [&](const Expr& t, const Values& now) {
      const Values slots = step_.Build(
          b_, pool_, t + first_,
          Values(now.begin(), now.begin() + std::ssize(step_.results())));
      ir::LoopStep next;
      for (const int slot : carried) next.carried.push_back(slots[slot]);
      size_t delayed = first_delayed;
      for (const Gathering& each : whole)
        next.stacked.push_back(each.delay ? now[delayed++] : slots[each.slot]);
      for (const auto& [slot, steps] : reads)
        next.stacked.push_back(slots[slot]);
      return next;
    };
    b_.SetSource(timeline_.NodesOf(step_.number()).back()->source);
    const ir::LoopResult loop =
        b_.Loop(timeline_.length() - first_, 1, start, body);
    if (!b_.ok()) return;
    auto stacked = loop.stacked.begin();
    for (const Gathering& each : whole)
      each.node->outputs[0].data()->replacement = Joined(each, *stacked++);
    for (const auto& [slot, steps] : reads) {
      const auto position = std::ranges::find(carried, slot) - carried.begin();
      for (const auto& [t, value] : steps) {
        value.data()->replacement = is_final(steps, t)
                                        ? loop.carried[position]
                                        : RowOf(*stacked, t - first_);
      }
      ++stacked;
    }
  }

  Value RowOf(Value stacked, int t) {
    ViewSpec spec = ViewSpec::Identity(stacked.shape());
    spec.starts[0] = t;
    spec.axes.erase(spec.axes.begin());
    return b_.View(stacked, spec);
  }

  Value Joined(const Gathering& each, Value stacked) {
    const auto axis = static_cast<int>(each.node->ints[0]);
    ViewSpec spec = ViewSpec::Identity(stacked.shape());
    spec.axes[axis + 1] = {timeline_.length() - first_, 0};
    spec.axes.erase(spec.axes.begin());
    Value all = b_.View(stacked, spec);
    if (first_ > 0) all = b_.Concat({each.parts[0], all}, axis);
    if (!each.is_flipped) return all;
    spec = ViewSpec::Identity(all.shape());
    spec.starts[axis] = timeline_.length() - 1;
    spec.axes[axis].step = -1;
    return b_.View(all, spec);
  }

  ir::Builder& b_;
  ConstantPool& pool_;
  const Timeline& timeline_;
  const Step& step_;
  const std::vector<Node*>& nodes_;
  int last_;
  std::vector<Gathering> gatherings_;

  // The latest attempt.
  int first_ = 0;
  Values start_;
  std::vector<Values> replayed_;  // The slots of each step.
};

// Shows the builder every node, and merges those that equal constants make
// equal.
void AdoptAll(ir::Builder& b, ConstantPool& pool) {
  Block& body = b.graph().body;
  for (Node* node : std::exchange(body.nodes, {})) {
    ResolveOperands(*node);
    for (Value& input : node->inputs) input = pool.Intern(input);
    // A loop that was just rolled ends in a view. Replaying would compose that
    // with this one.
    if (node->op == Op::kView && node->inputs[0].node() != nullptr &&
        node->inputs[0].node()->op == Op::kView) {
      b.SetSource(node->source);
      node->outputs[0].data()->replacement =
          b.View(node->inputs[0], node->spec);
      continue;
    }
    const Node* twin = b.Adopt(node);
    if (twin == node) continue;
    if (!node->defines.empty()) body.nodes.push_back(node);
    for (size_t k = 0; k < node->outputs.size(); ++k)
      node->outputs[k].data()->replacement = twin->outputs[k];
  }
  ResolveOutputs(b.graph());
}

// Puts the new nodes after all that the loop reads, and before its readers.
void PlaceLoop(ir::Graph& graph, const Timeline& timeline, int first,
               size_t old_count) {
  std::vector<Node*>& nodes = graph.body.nodes;
  const auto added = nodes.begin() + static_cast<ptrdiff_t>(old_count);
  const auto readers = std::stable_partition(
      nodes.begin(), added,
      [&](const Node* node) { return timeline.StepOf(node) < first; });
  std::for_each(readers, added, [](Node* node) { ResolveOperands(*node); });
  std::rotate(readers, added, nodes.end());
  ResolveOutputs(graph);
}

bool RollAlong(ir::Builder& b, ConstantPool& pool, const Timeline& timeline,
               const std::vector<Node*>& nodes, int first) {
  // Early steps are bent by a known state, and the last lacks its dead code. So
  // does the one before, if the output lags.
  constexpr int kSettledStep = 4;
  const int settled = std::min(timeline.count() - 2, kSettledStep);
  // A short loop without state is more likely over heads or channels.
  constexpr int kLeastStatelessSteps = 16;
  for (const auto& [number, starts_early] :
       {std::pair(settled, true), std::pair(settled - 1, true),
        std::pair(settled, false), std::pair(settled - 1, false)}) {
    if (number < 2 || timeline.NodesOf(number).empty()) continue;
    const std::optional<Step> step =
        Step::Extract(timeline, number, starts_early);
    if (!step || (step->results().empty() && timeline.length().IsConstant() &&
                  timeline.count() < kLeastStatelessSteps))
      continue;
    if (Roller(b, pool, timeline, *step, nodes).Roll(first)) {
      PlaceLoop(b.graph(), timeline, first, nodes.size());
      return true;
    }
  }
  return false;
}

bool RollOneLoop(ir::Graph& graph) {
  if (FindRowViews(graph).empty()) return false;
  ir::Builder b(graph);
  ConstantPool pool;
  AdoptAll(b, pool);
  const std::vector<Node*> nodes = graph.body.nodes;
  std::vector<Timeline> timelines;
  const std::vector<RowViews> all_rows = FindRowViews(graph);
  for (const RowViews& rows : all_rows) {
    for (const bool is_reversed : {false, true})
      timelines.emplace_back(graph, rows, is_reversed);
  }
  // A first step of its own, as after `h = None`, is the last resort.
  for (const int first : {0, 1}) {
    for (const Timeline& timeline : timelines) {
      // Nothing shows that a loop from the last row but one follows the length.
      if (timeline.is_reversed() && timeline.NodesOf(0).empty()) continue;
      if (RollAlong(b, pool, timeline, nodes, first)) return true;
    }
  }
  graph.body.nodes = nodes;
  return false;
}

}  // namespace

bool RollLoops(ir::Graph& graph) {
  // Each round takes time in proportion to the graph, and rolls one layer.
  constexpr int kMostLoops = 256;
  int loops = 0;
  for (RemoveDeadCode(graph); loops < kMostLoops && RollOneLoop(graph); ++loops)
    RemoveDeadCode(graph);
  return loops > 0;
}

}  // namespace rnnvm::passes
