// Nodes that read earlier frames, which become state.

#include <algorithm>
#include <limits>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/stream/streamer.h"

namespace rnnvm::passes::stream {
namespace {

// Whether `part` reaches `whole` by nothing but moves.
bool IsMadeOf(Value whole, Value part) {
  Values pending = {whole};
  std::set<int> seen;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (value == part) return true;
    const Node* maker = value.node();
    if (maker == nullptr || !seen.insert(value.id()).second) continue;
    if (maker->op == Op::kView || maker->op == Op::kReshape ||
        maker->op == Op::kConcat || maker->op == Op::kUpdate)
      pending.insert(pending.end(), maker->inputs.begin(), maker->inputs.end());
  }
  return false;
}

}  // namespace

Value Streamer::NewState(Value initial, const Shape& shape) {
  const Value pattern = RepeatedPattern(b_, initial);
  if (!pattern) {
    b_.Refuse(
        "cannot stream, because its initial state is not a constant. If that "
        "is an input of the model, connect it to the final state with "
        "--state OUT=IN.");
  }
  return b_.AddState(absl::StrCat("stream", graph_.states.size()), pattern,
                     shape);
}

Value Streamer::WithHistory(Value x, Value initial) {
  Timing timing = Of(x);
  const Expr count = initial.dim(timing.axis);
  if (!HasOwnAxis(x) || !count.IsConstant()) {
    Refuse("its padding depends on the whole sequence's length");
    return x;
  }
  const Value history = NewState(initial, initial.shape());
  const Value joined = b_.Concat({history, x}, timing.axis);
  b_.SetNextState(history, b_.Narrow(joined, timing.axis, time_, count));
  timing.frames = timing.frames + count;
  timing.exact += count.constant_term();
  Set(joined, timing);
  return joined;
}

Value Streamer::WithHistory(Value x, const Expr& count, double fill) {
  if (count == 0) return x;
  Shape shape = x.shape();
  shape[Of(x).axis] = count;
  return WithHistory(x, b_.Full(shape, fill, x.dtype()));
}

void Streamer::VisitPadding(Node& node) {
  const Value x = node.inputs[1];
  const int axis = Of(x).axis;
  const std::optional<double> fill = node.inputs[0].AsUniform();
  if (!HasOwnAxis(x) || !fill || node.spec.axes[axis].step != 1 ||
      node.spec.axes[axis].source < 0) {
    return Refuse("it writes frames by their place in the whole sequence");
  }
  ViewSpec::Axis& placed = node.spec.axes[axis];
  node.inputs[1] =
      WithHistory(x, std::exchange(node.spec.starts[placed.source], 0), *fill);
  Timing timing = Of(node.inputs[1]);
  placed.size = timing.frames;
  timing.exact = std::min(timing.exact, Extra(timing.frames).value_or(0));
  timing.axis = placed.source;
  timing.frames = node.outputs[0].dim(timing.axis);
  Set(node.outputs[0], timing);
}

void Streamer::VisitPrefix(Node& node) {
  const Value x = node.inputs.back();
  if (node.inputs.size() != 2 || Of(x).axis != node.ints[0] ||
      Of(node.inputs[0]).kind != Kind::kNone) {
    return Refuse("it pads the sequence with its own frames, or looks ahead");
  }
  node.inputs = {WithHistory(x, node.inputs[0])};
  node.scalars = {0};
  Set(node.outputs[0], Of(node.inputs[0]));
}

void Streamer::VisitWindow(Node& node) {
  const int side = Of(node.inputs[0]).axis - 2;
  if (side == -2) return VisitFrameWise(node);
  const bool pools = node.Is(Opcode::kPool);
  if (side < 0 || !HasOwnAxis(node.inputs[0]) ||
      node.scalars[window::kStrideY + side] != 1 ||
      (!pools && Of(node.inputs[1]).kind != Kind::kNone)) {
    return Refuse("it does not give one position for each frame");
  }
  const bool takes_largest = pools && node.ints[pool::kKind] == pool::kMax;
  Expr& before = node.scalars[window::kPadTop + side];
  if (before.bounds().low < 0) return RefuseLookAhead();
  node.inputs[0] =
      WithHistory(node.inputs[0], std::exchange(before, 0),
                  takes_largest ? -std::numeric_limits<float>::infinity() : 0);
  const Expr taps =
      pools ? node.ints[pool::kHeight + side] : node.inputs[1].dim(2 + side);
  Timing timing = Of(node.inputs[0]);
  timing.exact =
      std::min(timing.exact, Extra(timing.frames).value_or(0)) -
      ((taps - 1) * node.scalars[window::kDilationY + side]).bounds().high;
  timing.frames = node.outputs[0].dim(timing.axis);
  Set(node.outputs[0], timing);
}

const ir::State* Streamer::KeptSource(Value value) const {
  while (value.node() &&
         (value.node()->op == Op::kView || value.node()->op == Op::kReshape)) {
    value = value.node()->inputs[0];
  }
  const auto found =
      std::ranges::find(graph_.states, value, &ir::State::current);
  return value && found != graph_.states.end() ? &*found : nullptr;
}

bool Streamer::DropKeptStarts(Node& node) const {
  size_t starts = node.op == Op::kLoop ? node.inputs.size() : 0;
  if (node.Is(Opcode::kRecurrence)) starts = recurrence::kC + 1;
  bool dropped = false;
  for (Value& start : std::span(node.inputs).first(starts)) {
    if (KeptSource(start) == nullptr) continue;
    start = {};
    dropped = true;
  }
  return dropped;
}

void Streamer::KeepState(Node& node, int position) {
  Value& initial = node.inputs[position];
  Set(node.outputs[position], {Kind::kLatest});
  if (const ir::State* kept = KeptSource(initial)) {
    if (!IsMadeOf(kept->next, node.outputs[position]))
      Refuse("it starts from a state that does not receive its final one");
    return;
  }
  if (!initial) return;
  initial = NewState(initial, initial.shape());
  if (b_.ok()) graph_.states.back().next = node.outputs[position];
}

void Streamer::VisitRecurrence(Node& node) {
  const Value x = node.inputs[recurrence::kX];
  if (Of(x).axis == 1 && node.outputs[recurrence::kH].dim(0).Uses(time_id_)) {
    // It runs across something else, such as frequency, within each frame.
    Timing timing = Of(x);
    Set(node.outputs[recurrence::kY], timing);
    timing.axis = 0;
    Set(node.outputs[recurrence::kH], timing);
    return Set(node.outputs[recurrence::kC], timing);
  }
  if (node.ints[cell::kReverse] != 0) {
    return Refuse(
        "its backward direction needs later frames, which have not arrived");
  }
  if (Of(x).axis != 0 || x.dim(0) != time_ ||
      node.inputs[recurrence::kLengths]) {
    return Refuse("it does not take exactly one step for each frame");
  }
  KeepState(node, recurrence::kH);
  KeepState(node, recurrence::kC);
  Set(node.outputs[recurrence::kY], {Kind::kFrames, 0, time_});
}

void Streamer::VisitLoop(Node& node) {
  const Block& body = *node.blocks[0];
  const Expr& step = body.scalar_params[0];
  bool causal =
      node.scalars == Shape{time_, 1} && body.scalar_results == Shape{1};
  for (const Node* inner : body.nodes) {
    Node rest = *inner;
    if (const Value source = rest.op == Op::kView ? rest.inputs[0] : Value();
        HasOwnAxis(source)) {
      const int axis = Of(source).axis;
      causal &= std::exchange(rest.spec.starts[axis], 0) == step &&
                std::ranges::count(rest.spec.axes, axis,
                                   &ViewSpec::Axis::source) == 0;
      rest.inputs.clear();
    }
    ForEachUse(
        rest, [&](Value x) { causal &= Of(x).kind == Kind::kNone; },
        [&](const Expr& x) {
          causal &= !x.Uses(time_id_) && !x.Uses(step.AsSymbol().value_or(-1));
        });
  }
  for (const Value initial : node.inputs) causal &= !UsesTime(initial);
  for (const Value result : body.results) {
    causal &= !UsesTime(result);
    for (const Expr& x : result.data()->elements.value_or(Shape()))
      causal &= !x.Uses(step.AsSymbol().value_or(-1));
  }
  if (!causal)
    return Refuse("its steps depend on their place in the whole sequence");
  for (int k = 0; k < node.outputs.size(); ++k) {
    if (k < node.inputs.size()) {
      KeepState(node, k);
    } else {
      Set(node.outputs[k], {Kind::kFrames, 0, time_});
    }
  }
}

}  // namespace rnnvm::passes::stream
