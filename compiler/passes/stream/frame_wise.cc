// Nodes that treat each frame on its own.

#include <algorithm>
#include <utility>

#include "compiler/passes/stream/streamer.h"

namespace rnnvm::passes::stream {
namespace {

// As Record::mixed_axes, for input k of any node.
int MixedAxes(const Node& node, size_t k) {
  if (node.op == Op::kKernel) return node.MixedAxes(k);
  return node.op == Op::kConcat ? 0 : schema::kWhole;
}

}  // namespace

void Streamer::VisitView(const Node& node) {
  Timing timing = Of(node.inputs[0]);
  const ViewSpec& spec = node.spec;
  const auto& axes = spec.axes;
  const auto timed = [&](const ViewSpec::Axis& axis) {
    return axis.size.Uses(time_id_);
  };
  const auto shown = std::ranges::find_if(axes, timed);
  const auto axis = static_cast<int>(shown - axes.begin());
  if (std::ranges::count_if(axes, timed) > 1)
    return Refuse("it pairs frames with frames");
  if (timing.kind == Kind::kNone) {
    if (shown == axes.end() || shown->source >= 0 || UsesTime(spec.starts)) {
      return Refuse("it depends on the position in the whole sequence");
    }
    return Set(node.outputs[0],
               {Kind::kFrames, axis, shown->size, 1, kMaxSize});
  }
  Shape other_starts = spec.starts;
  const Expr start = std::exchange(other_starts[timing.axis], 0);
  if (UsesTime(other_starts))
    return Refuse("it computes with the whole sequence's length");
  if (shown == axes.end()) {
    const bool is_last =
        HasOwnAxis(node.inputs[0]) && start == time_ - 1 &&
        std::ranges::count(axes, timing.axis, &ViewSpec::Axis::source) == 0;
    return is_last
               ? Set(node.outputs[0], {Kind::kLatest})
               : Refuse("it picks frames by their place in the whole sequence");
  }
  const bool whole =
      shown->size == node.inputs[0].dim(timing.axis) && start == 0;
  if (shown->source != timing.axis || shown->step != 1 || !start.IsConstant() ||
      !(whole || HasOwnAxis(node.inputs[0]))) {
    return Refuse("it reverses or skips frames, or looks ahead");
  }
  timing.exact -= start.constant_term();
  for (const ViewSpec::Axis& other : axes) {
    if (&other == &*shown || other.source != timing.axis) continue;
    const Expr reach = (other.size - 1) * other.step;
    timing.exact -= reach.bounds().low < 0
                        ? kMaxSize
                        : std::min(reach.bounds().high, kMaxSize);
  }
  timing.axis = axis;
  if (!whole) timing.frames = shown->size;
  Set(node.outputs[0], timing);
}

void Streamer::VisitReshape(const Node& node) {
  Timing timing = Of(node.inputs[0]);
  const auto after = [](const Shape& shape, int axis) {
    return Product(Shape(shape.begin() + axis + 1, shape.end()));
  };
  const Shape& shape = node.outputs[0].shape();
  for (int axis = 0; axis < shape.size() && timing.kind == Kind::kFrames;
       ++axis) {
    const auto inner =
        DivideExactly(timing.inner * after(node.inputs[0].shape(), timing.axis),
                      after(shape, axis));
    if (!shape[axis].Uses(time_id_) || !inner ||
        !DivideExactly(shape[axis], *inner * timing.frames)) {
      continue;
    }
    timing.axis = axis;
    timing.inner = *inner;
    return Set(node.outputs[0], timing);
  }
  Refuse("it regroups the frames of the whole sequence");
}

void Streamer::VisitFrameWise(const Node& node) {
  Timing timing;
  bool apart = true;
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    const Timing input = Of(node.inputs[k]);
    if (input.kind == Kind::kNone) continue;
    const int mixed = MixedAxes(node, k);
    if (timing.kind == Kind::kNone) timing = input;
    apart &= input.axis < node.inputs[k].rank() - mixed &&
             input.axis == timing.axis && input.inner == timing.inner;
    timing.exact = std::min(timing.exact, input.exact);
  }
  if (!apart || timing.kind == Kind::kNone) {
    return Refuse(
        "it reduces or mixes the whole sequence, later frames included");
  }
  for (const Value output : node.outputs) Set(output, timing);
}

}  // namespace rnnvm::passes::stream
