#include "compiler/passes/stream/plan.h"

#include <algorithm>

namespace rnnvm::passes::stream {

Span Step::Blocks() const {
  const Span span = made.value_or(Span());
  return {DivideUp(span.lag - shift, spread),
          DivideDown(span.delay - shift, spread)};
}

Span Step::SpanOf(const Read& read) const {
  const Span blocks = Blocks();
  return {blocks.lag * stride - read.first,
          (blocks.delay + 1) * stride - read.last - 1};
}

void Plan::Refuse(const std::string& cause) {
  b.Refuse("cannot stream, because " + cause +
           ". Compile without --stream, or move this part out of the model.");
}

const Timing& Plan::Of(Value value) const {
  static const auto* const none = new Timing();
  const auto found = timings.find(value.id());
  return found != timings.end() ? found->second : *none;
}

bool Plan::UsesHops(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](const Expr& x) { return UsesHops(x); });
}

int Plan::TimeAxis(const Shape& shape) const {
  const auto timed = [&](const Expr& x) { return UsesHops(x); };
  if (std::ranges::count_if(shape, timed) != 1) return -1;
  return static_cast<int>(std::ranges::find_if(shape, timed) - shape.begin());
}

Value Plan::FrameIndices(const Shape& shape, int axis) {
  Shape along(shape.size(), 1);
  along[axis] = shape[axis];
  return b.Reshape(b.Iota(shape[axis]), along);
}

Expr Plan::WithHops(const Expr& x, const Expr& count) const {
  return x.Substitute([&](int id) {
    return id == hops.AsSymbol() ? std::optional(count) : std::nullopt;
  });
}

const ir::State* Plan::KeptSource(Value value) const {
  while (IsAlias(value.node())) value = value.node()->inputs[0];
  const auto found =
      std::ranges::find(graph.states, value, &ir::State::current);
  return value && found != graph.states.end() ? &*found : nullptr;
}

Span Plan::EdgeSpan(const Step& prefix, Value edge) const {
  const Timing& source = Of(edge.node()->inputs[0]);
  // Position 0 must stay in reach for as long as pieces include the prefix.
  const int64_t hop_count =
      DivideUp(prefix.SpanOf(prefix.reads[0]).lag, prefix.timing.rate) - 1;
  return {std::max(hop_count * source.rate, source.delay), source.delay};
}

std::optional<Read> ReadOfView(const Plan& plan, const Node& view, int axis,
                               const Expr& start) {
  Shape other_starts = view.spec.starts;
  other_starts[axis] = 0;
  if (!start.IsConstant() || plan.UsesHops(other_starts)) return std::nullopt;
  Read read = {view.inputs[0], start.constant_term(), start.constant_term()};
  for (const ViewSpec::Axis& shown : view.spec.axes) {
    if (shown.source != axis || plan.UsesHops(shown.size)) continue;
    const auto reach = ((shown.size - 1) * shown.step).AsConstant();
    if (!reach) return std::nullopt;
    (*reach < 0 ? read.first : read.last) += *reach;
  }
  return read;
}

}  // namespace rnnvm::passes::stream
