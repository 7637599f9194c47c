// Walks the graph forwards, and finds the rate and the least delay of each
// value.

#include <algorithm>
#include <cstdint>
#include <span>

#include "absl/strings/str_cat.h"
#include "compiler/passes/stream/plan.h"
#include "compiler/passes/stream/rules.h"

namespace rnnvm::passes::stream {
namespace {

// Keeps the products of rates and positions far from overflow.
constexpr int64_t kMostPositions = int64_t{1} << 30;

constexpr char kOutOfPace[] =
    "its positions do not keep pace with those of the input";

// The hops by which a value trails the input.
double LateHops(const Timing& timing) {
  return static_cast<double>(timing.SettledDelay()) /
         static_cast<double>(timing.rate);
}

class Timer {
 public:
  explicit Timer(Plan& plan) : plan_(plan), graph_(plan.graph) {}

  void Run() {
    for (ir::Port& input : graph_.inputs) {
      input.time_axis = plan_.TimeAxis(input.value.shape());
      if (input.time_axis >= 0)
        plan_.timings[input.value.id()] = {
            .kind = Kind::kFrames, .axis = input.time_axis, .rate = graph_.hop};
    }
    for (const ir::State& state : graph_.states) {
      plan_.timings[state.current.id()] = {Kind::kLatest};
      plan_.b.SetSource("state '" + state.name + "'");
      if (plan_.UsesHops(state.next.shape()))
        plan_.Refuse("it has the length of the whole sequence");
    }
    for (Node* node : graph_.body.nodes) {
      plan_.b.SetSource(node->source);
      if (plan_.b.ok()) Visit(*node);
    }
    for (const ir::State& state : graph_.states) RefuseEdge(state.next);
    CheckDelay();
  }

 private:
  void RefuseEdge(Value value) {
    if (plan_.Of(value).kind != Kind::kEdge) return;
    plan_.b.SetSource(value.node()->source);
    plan_.Refuse("it picks frames by their place in the whole sequence");
  }

  // Sets the rate and the extra from the size of the time axis, if it can.
  bool Measure(Timing& timing, const Expr& size) const {
    const Expr frames =
        DivideExactly(size, timing.outer * timing.inner).value_or(0);
    const Expr extra = plan_.WithHops(frames, 0);
    const Expr rate = plan_.WithHops(frames, 1) - extra;
    if (!ir::AsConstants({rate, extra}) ||
        frames != rate * plan_.hops + extra || rate.constant_term() < 1 ||
        rate.constant_term() > kMostPositions)
      return false;
    timing.rate = rate.constant_term();
    timing.extra = extra.constant_term();
    // A position past the end of the sequence so far may never exist.
    timing.delay = -timing.extra;
    return true;
  }

  // Takes a view that only repeats something along time, or only picks an edge.
  bool VisitPassiveView(const Node& view) {
    const Value x = view.inputs[0];
    const Timing& source = plan_.Of(x);
    const Shape& shape = view.outputs[0].shape();
    Timing timing = {.kind = Kind::kFrames,
                     .axis = plan_.TimeAxis(shape),
                     .is_steady = true};
    if (timing.axis < 0 && plan_.UsesHops(shape)) {
      plan_.Refuse("it pairs frames with frames, later ones included");
    } else if (source.kind == Kind::kNone) {
      if (timing.axis < 0 || plan_.UsesHops(view.spec.starts) ||
          (view.spec.axes[timing.axis].source >= 0 &&
           view.spec.axes[timing.axis].step != 0)) {
        plan_.Refuse("it depends on the position in the whole sequence");
      } else {
        Measure(timing, shape[timing.axis]);
      }
    } else if (timing.axis < 0 &&
               (!(view.spec.starts[source.axis] - x.dim(source.axis))
                     .IsConstant() ||
                std::ranges::count(view.spec.axes, source.axis,
                                   &ViewSpec::Axis::source) > 0)) {
      timing = {Kind::kEdge};
    } else {
      return false;
    }
    plan_.timings[view.outputs[0].id()] = timing;
    return true;
  }

  void Visit(Node& node) {
    const bool pads = plan_.JoinsAlongTime(node);
    // The model's own state may start a layer or a loop.
    Node rest = node;
    size_t starts = node.op == Op::kLoop ? node.inputs.size() : 0;
    if (node.Is(Opcode::kRecurrence)) starts = recurrence::kC + 1;
    bool continues_state = false;
    for (Value& start : std::span(rest.inputs).first(starts)) {
      if (plan_.KeptSource(start) == nullptr) continue;
      start = {};
      continues_state = true;
    }
    bool is_timed = false;
    std::optional<Timing> latest;
    ForEachUse(
        rest,
        [&](Value x) {
          if (pads) return;
          RefuseEdge(x);
          const Timing& timing = plan_.Of(x);
          if (timing.kind == Kind::kLatest &&
              (!latest || timing.delay > latest->delay))
            latest = timing;
        },
        [&](const Expr& x) { is_timed |= plan_.UsesHops(x); });
    if (!plan_.b.ok()) return;
    if (latest && (is_timed || !node.defines.empty())) {
      plan_.Refuse(is_timed ? "it gives earlier frames a value from the end of "
                              "the whole sequence"
                            : "it takes a size or a condition from the end of "
                              "the whole sequence");
    } else if (!is_timed) {
      if (continues_state && !latest) latest = {Kind::kLatest};
      for (const Value output : node.outputs)
        plan_.timings[output.id()] = latest.value_or(Timing());
      plan_.steps.push_back({&node});
    } else if (node.op != Op::kView || !VisitPassiveView(node)) {
      Step step = DescribeStep(plan_, node);
      if (plan_.b.ok()) Time(step);
      plan_.steps.push_back(std::move(step));
    }
  }

  // The size of the axis along which the step runs.
  Expr LengthOf(const Step& step) const {
    const Node& node = *step.node;
    if (step.rule == Rule::kLoop) return node.scalars[0];
    if (step.rule == Rule::kLastFrame)
      return plan_.hops * plan_.Of(node.inputs[0]).rate;
    const Value x =
        step.is_sequential() ? step.reads[0].value : node.outputs[0];
    const int axis = plan_.TimeAxis(x.shape());
    return axis >= 0 ? x.dim(axis) : 0;
  }

  void Time(Step& step) {
    const Node& node = *step.node;
    Timing& timing = step.timing;
    timing.kind = Kind::kFrames;
    bool fits = Measure(timing, LengthOf(step));
    double latest_input = 0;
    for (const Read& read : step.reads) {
      const Timing& input = plan_.Of(read.value);
      // A broadcast takes on whatever is merged into the other operands.
      if (input.is_steady && timing.is_merged() && step.rule != Rule::kReshape)
        continue;
      fits = fits && input.rate * step.spread == timing.rate * step.stride &&
             (step.rule == Rule::kReshape ||
              (input.outer == timing.outer && input.inner == timing.inner));
      if (!fits) break;
      timing.delay = std::max(
          timing.delay,
          DivideDown(input.delay + read.last, step.stride) * step.spread +
              step.shift);
      timing.wait = std::max(timing.wait, input.wait);
      if (LateHops(input) <= latest_input) continue;
      latest_input = LateHops(input);
      timing.cause = input.cause;
    }
    if (!fits || std::abs(timing.delay) > kMostPositions ||
        timing.wait > kMostPositions / timing.rate)
      return plan_.Refuse(kOutOfPace);
    if (step.is_sequential()) timing.delay = timing.SettledDelay();
    if (timing.delay >= timing.rate * timing.wait) timing.wait = 0;
    if (LateHops(timing) > latest_input) timing.cause = node.source;
    for (const Value output : node.outputs) {
      Timing& own = plan_.timings[output.id()] = timing;
      own.axis = plan_.TimeAxis(output.shape());
      if (own.axis >= 0) continue;
      if (!step.is_sequential() || plan_.UsesHops(output.shape()))
        plan_.Refuse(kMixesFrames);
      own = {.kind = Kind::kLatest,
             .delay = timing.delay + timing.extra,
             .cause = timing.cause.empty() ? node.source : timing.cause};
    }
  }

  void CheckDelay() {
    int64_t needed = 0;
    std::string cause;
    const auto need = [&](int64_t delay, const std::string& source) {
      if (delay <= needed) return;
      needed = delay;
      cause = source;
    };
    for (const ir::Port& output : graph_.outputs) {
      const Timing& timing = plan_.Of(output.value);
      RefuseEdge(output.value);
      plan_.b.SetSource("output '" + output.name + "'");
      if (timing.kind == Kind::kFrames && timing.rate == 0)
        plan_.Refuse(kOutOfPace);
      need(timing.SettledDelay(),
           timing.cause.empty() ? plan_.b.source() : timing.cause);
      need(plan_.branch_wait * std::max<int64_t>(timing.rate, 1),
           plan_.branch_source);
    }
    if (needed <= graph_.delay) return;
    plan_.b.SetSource(cause);
    plan_.b.Refuse(absl::StrCat(
        "cannot stream with a delay of ", graph_.delay,
        ", because it needs later frames, which have not arrived. Add --delay ",
        needed, ", which makes the outputs that many positions late."));
  }

  Plan& plan_;
  ir::Graph& graph_;
};

}  // namespace

void FindTimings(Plan& plan) { Timer(plan).Run(); }

}  // namespace rnnvm::passes::stream
