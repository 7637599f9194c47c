// Walks the graph backwards, and finds the positions that each step must make.
// A step makes each position once where it can, and state keeps the earlier
// ones. Only positions that could not reach the state are made again.

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "compiler/passes/rewriter.h"
#include "compiler/passes/stream/plan.h"

namespace rnnvm::passes::stream {
namespace {

// Folds the positions of a value that come from padding alone, as those in the
// layers of a WaveNet that pads once. It replays the model on a short silence,
// for a batch of one.
class HeadFolder {
 public:
  explicit HeadFolder(const Plan& plan) : plan_(plan), b_(plan.graph) {
    for (const auto& [id, timing] : plan.timings) {
      if (timing.rate > 0)
        hops_ = std::max(hops_, DivideUp(-timing.extra, timing.rate));
    }
  }

  void Run() {
    ir::Graph& graph = plan_.graph;
    const ir::FoldAllowance allowance = graph.fold_allowance;
    // What does not fold lands in a block that nothing runs.
    b_.InBlock(*graph.NewBlock(), [&] {
      for (const Node* node : graph.body.nodes) {
        if (plan_.Of(node->outputs.empty() ? Value() : node->outputs[0]).delay <
            0)
          Replay(*node);
      }
    });
    graph.fold_allowance = allowance;
  }

  // Null unless it is constant, and the same for each row.
  Value Of(Value value) const {
    const auto found = folded_.find(value.id());
    return found != folded_.end() ? found->second : Value();
  }

 private:
  Shape Fixed(Shape sizes) const {
    for (Expr& size : sizes)
      size =
          plan_.WithHops(size, hops_).Substitute([](int) { return Expr(1); });
    return sizes;
  }

  // The sizes that stand for the batch.
  Shape BatchSizes(Shape sizes) const {
    std::erase_if(sizes, [&](const Expr& x) {
      return plan_.WithHops(x, 0).IsConstant();
    });
    return sizes;
  }

  // Whether a batch of one shows what each row of any batch gets.
  bool KeepsRowsAlike(const Node& node) const {
    const Shape batch = BatchSizes(node.outputs[0].shape());
    bool alike =
        node.blocks.empty() && node.op != Op::kReshape &&
        BatchSizes(node.scalars).empty() &&
        BatchSizes(node.spec.starts).empty() && batch.size() <= 1 &&
        (batch.empty() || (batch[0].AsSymbol() && !node.inputs.empty()));
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const Shape& shape = node.inputs[k].shape();
      const int mixed =
          node.op == Op::kKernel
              ? std::min<int>(node.MixedAxes(k), node.inputs[k].rank())
              : 0;
      const bool may_lack_batch =
          node.op == Op::kView || node.op == Op::kKernel;
      alike &= BatchSizes({shape.end() - mixed, shape.end()}).empty() &&
               (BatchSizes(shape) == batch ||
                (may_lack_batch && BatchSizes(shape).empty()));
    }
    return alike;
  }

  Value Operand(Value value) {
    const Timing& timing = plan_.Of(value);
    if (value.is_constant()) return value;
    if (timing.is_steady) Replay(*value.node());
    if (timing.kind == Kind::kNone && value.node() &&
        value.node()->op == Op::kView)
      Replay(*value.node());
    const bool is_signal =
        timing.kind == Kind::kFrames && timing.delay >= 0 && !timing.is_steady;
    return is_signal ? b_.Full(Fixed(value.shape()), 0, value.dtype())
                     : Of(value);
  }

  void Replay(const Node& original) {
    if (original.outputs.size() != 1 || !KeepsRowsAlike(original) ||
        plan_.Of(original.outputs[0]).wait > 0)
      return;
    Node node = Blank(original);
    for (Value& input : node.inputs) {
      if (input && !(input = Operand(input))) return;
    }
    node.scalars = Fixed(node.scalars);
    node.spec.starts = Fixed(node.spec.starts);
    for (ViewSpec::Axis& axis : node.spec.axes)
      axis.size = Fixed({axis.size})[0];
    const Value whole = original.outputs[0];
    const Value result =
        b_.Emit(std::move(node), {{whole.dtype(), Fixed(whole.shape())}})[0];
    if (result.is_constant()) folded_[whole.id()] = result;
  }

  const Plan& plan_;
  ir::Builder b_;
  int64_t hops_ = 1;
  std::map<int, Value> folded_;
};

class Scheduler {
 public:
  explicit Scheduler(Plan& plan) : plan_(plan), heads_(plan) {}

  void Run() {
    heads_.Run();
    const int64_t delay = plan_.graph.delay;
    for (const ir::Port& output : plan_.graph.outputs)
      Want(output.value, {delay, delay}, 0);
    for (const ir::State& state : plan_.graph.states) Want(state.next);
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step)
      Visit(*step);
  }

 private:
  void Want(Value value, Span span = {}, std::optional<double> fill = {},
            const Step* reader = nullptr) {
    // A window that is narrower than its stride skips some positions.
    span.lag = std::max(span.lag, span.delay);
    Supply& supply =
        plan_.supplies.try_emplace(value.id(), Supply{span}).first->second;
    if (supply.reader == nullptr || span.lag > supply.wanted.lag)
      supply.reader = reader;
    supply.wanted = Union(supply.wanted, span);
    if (!supply.fill && span.lag > 0) supply.fill = fill;
  }

  static Span Union(const Span& a, const Span& b) {
    return {std::max(a.lag, b.lag), std::min(a.delay, b.delay)};
  }

  Span Choose(const Step& step, const Span& wanted) const {
    const Timing& timing = step.timing;
    if (step.is_move()) return wanted;
    const int64_t settled = timing.SettledDelay();
    const int64_t delay = std::min(wanted.delay, settled);
    if (heads_.Of(step.node->outputs[0])) return {delay, delay};
    return {std::min(wanted.lag, settled), delay};
  }

  void Visit(Step& step) {
    const Node& node = *step.node;
    if (step.rule == Rule::kUntimed)
      return ForEachUse(
          node, [&](Value x) { Want(x); }, [](const Expr&) {});
    std::optional<Span> wanted;
    for (const Value output : node.outputs) {
      const auto found = plan_.supplies.find(output.id());
      if (found != plan_.supplies.end())
        wanted =
            Union(wanted.value_or(found->second.wanted), found->second.wanted);
    }
    if (!wanted && !node.outputs.empty()) return;
    step.made = step.is_sequential()
                    ? Span{step.timing.delay, step.timing.delay}
                    : Choose(step, *wanted);
    const Step* reader = &step;
    for (const Value output : node.outputs) {
      const auto found = plan_.supplies.find(output.id());
      if (found == plan_.supplies.end()) continue;
      found->second.made = *step.made;
      found->second.head = heads_.Of(output);
      // Padding keeps its history on behalf of the window that follows.
      const Step* later = found->second.reader;
      if (step.is_move() && later != nullptr &&
          later->reads[0].last > later->reads[0].first)
        reader = later;
      if (step.passes_fill()) step.reads[0].fill = found->second.fill;
    }
    for (const Read& read : step.reads)
      Want(read.value, step.SpanOf(read), read.fill, reader);
    for (const Value part : node.inputs) {
      if (step.rule != Rule::kPrefix || part == step.reads[0].value) break;
      if (plan_.Of(part).kind == Kind::kEdge)
        Want(part.node()->inputs[0], plan_.EdgeSpan(step, part), {}, reader);
    }
  }

  Plan& plan_;
  HeadFolder heads_;
};

}  // namespace

void Schedule(Plan& plan) { Scheduler(plan).Run(); }

}  // namespace rnnvm::passes::stream
