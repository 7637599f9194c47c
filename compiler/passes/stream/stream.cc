// Walks the graph, and tracks how each value depends on time.

#include <algorithm>
#include <utility>

#include "compiler/passes/passes.h"
#include "compiler/passes/stream/streamer.h"

namespace rnnvm::passes::stream {

absl::Status Streamer::Run() {
  for (const ir::Port& input : graph_.inputs) {
    const Shape& shape = input.value.shape();
    const auto axis = std::ranges::find(shape, time_) - shape.begin();
    if (axis < shape.size())
      Set(input.value, {Kind::kFrames, static_cast<int>(axis), time_});
  }
  for (const ir::State& state : graph_.states)
    Set(state.current, {Kind::kLatest});
  for (Node* node : std::exchange(graph_.body.nodes, {})) {
    b_.SetSource(node->source);
    if (b_.ok()) Visit(*node);
  }
  for (const ir::Port& output : graph_.outputs) {
    b_.SetSource("output '" + output.name + "'");
    const Timing timing = Of(output.value);
    if (timing.kind == Kind::kFrames ? timing.frames != time_
                                     : UsesTime(output.value)) {
      Refuse("it does not have one position for each frame");
    }
  }
  return b_.status();
}

void Streamer::Refuse(const std::string& cause) {
  b_.Refuse("cannot stream, because " + cause +
            ". Compile without --stream, or make the model causal.");
}

void Streamer::RefuseLookAhead() {
  Refuse("it needs later frames, which have not arrived");
}

Timing Streamer::Of(Value value) const {
  const auto found = timings_.find(value.id());
  return found != timings_.end() ? found->second : Timing();
}

void Streamer::Set(Value value, const Timing& timing) {
  if (timing.kind == Kind::kFrames &&
      (timing.exact < 0 || !Extra(timing.frames))) {
    RefuseLookAhead();
  }
  timings_[value.id()] = timing;
}

std::optional<int64_t> Streamer::Extra(const Expr& frames) const {
  const std::optional<int64_t> extra = (frames - time_).AsConstant();
  return extra >= 0 ? extra : std::nullopt;
}

bool Streamer::UsesTime(const std::vector<Expr>& exprs) const {
  return std::ranges::any_of(exprs,
                             [&](const Expr& x) { return x.Uses(time_id_); });
}

bool Streamer::UsesTime(Value value) const {
  return value && (UsesTime(value.shape()) ||
                   UsesTime(value.data()->elements.value_or(Shape())));
}

bool Streamer::HasOwnAxis(Value value) const {
  return Of(value).kind == Kind::kFrames &&
         value.dim(Of(value).axis) == Of(value).frames;
}

void Streamer::Visit(Node& node) {
  bool has_frames = false;
  bool has_latest = false;
  bool uses_time = false;
  Node rest = node;
  const bool continues_state = DropKeptStarts(rest);
  ForEachUse(
      rest,
      [&](Value x) {
        has_frames |= Of(x).kind == Kind::kFrames;
        has_latest |= Of(x).kind == Kind::kLatest;
        if (x.data()->elements && UsesTime(x))
          Refuse("it computes with the whole sequence's length");
      },
      [&](const Expr& x) { uses_time |= x.Uses(time_id_); });
  has_latest |= continues_state && !has_frames && !uses_time;
  if (node.op == Op::kCheck || node.Is(Opcode::kCheckRange)) {
    // A check applies to each piece unchanged.
  } else if (has_latest && (has_frames || uses_time)) {
    Refuse(
        "it gives earlier frames a value from the end of the whole sequence");
  } else if (has_latest && node.defines.empty()) {
    for (const Value output : node.outputs) Set(output, {Kind::kLatest});
  } else if (has_latest || has_frames || uses_time) {
    return VisitTimed(node);
  }
  graph_.body.nodes.push_back(&node);
}

void Streamer::VisitTimed(Node& node) {
  if (node.op == Op::kView) {
    VisitView(node);
  } else if (node.op == Op::kReshape) {
    VisitReshape(node);
  } else if (node.op == Op::kUpdate) {
    VisitPadding(node);
  } else if (node.op == Op::kConcat && node.outputs[0]
                                           .dim(static_cast<int>(node.ints[0]))
                                           .Uses(time_id_)) {
    VisitPrefix(node);
  } else if (node.op == Op::kLoop) {
    VisitLoop(node);
  } else if (node.Is(Opcode::kRecurrence)) {
    VisitRecurrence(node);
  } else if (node.Is(Opcode::kConv) || node.Is(Opcode::kPool)) {
    VisitWindow(node);
  } else {
    VisitFrameWise(node);
  }
  graph_.body.nodes.push_back(&node);
}

}  // namespace rnnvm::passes::stream

namespace rnnvm::passes {

absl::Status Stream(ir::Graph& graph, bool trust_input) {
  const std::optional<stream::Time> time = stream::FindTime(graph);
  if (!time) {
    return absl::InvalidArgumentError(
        "--stream needs the sequence's length to be a dynamic size of an "
        "input. Name it with --input, as in --input 1,T,40. A size called B or "
        "batch is never the length.");
  }
  absl::Status status =
      stream::ClassifyInputs(graph, time->length, trust_input);
  if (status.ok()) status = stream::Streamer(graph, time->length).Run();
  if (status.ok() && time->is_guess && !trust_input && graph.states.empty())
    status = stream::RefuseBatchAsTime(graph, time->length);
  if (status.ok()) RemoveDeadCode(graph);
  return status;
}

}  // namespace rnnvm::passes
