// --stream: makes a causal model take its sequence in pieces.
//
// A piece of T frames starts at some frame s of the whole. Each value that has
// a time axis then holds the whole model's positions s, s + 1, ... of that
// value. The first T + `exact` of them are right, and any more have seen
// padding where frames are still to come. Padding in front becomes state: the
// frames before s.

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace rnnvm::passes {
namespace {

using ir::Expr;
using ir::Node;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Window;

struct Timing {
  enum class Kind : uint8_t {
    kNone,    // The same for every piece.
    kFrames,  // Has a time axis.
    kLatest   // As of the piece's last frame, such as a final state.
  };
  Kind kind = Kind::kNone;
  int axis = -1;
  Expr frames;     // T plus a constant. The axis may have others merged in,
  Expr inner = 1;  // and this many of its positions to a frame.
  int64_t exact = 0;
};
using Kind = Timing::Kind;

class Streamer {
 public:
  Streamer(ir::Graph& graph, const Expr& time)
      : b_(graph),
        graph_(graph),
        time_(time),
        time_id_(time.AsSymbol().value_or(-1)) {}

  absl::Status Run() {
    for (const ir::Port& input : graph_.inputs) {
      const ir::Shape& shape = input.value.shape();
      const auto axis = std::ranges::find(shape, time_) - shape.begin();
      if (axis < shape.size())
        Set(input.value, {Kind::kFrames, static_cast<int>(axis), time_});
    }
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

 private:
  void Refuse(const std::string& cause) {
    b_.Refuse("cannot stream, because " + cause +
              ". Compile without --stream, or make the model causal.");
  }
  void RefuseLookAhead() {
    Refuse("it needs later frames, which have not arrived");
  }

  Timing Of(Value value) const {
    const auto found = timings_.find(value.id());
    return found != timings_.end() ? found->second : Timing();
  }

  void Set(Value value, const Timing& timing) {
    if (timing.kind == Kind::kFrames &&
        (timing.exact < 0 || !Extra(timing.frames))) {
      RefuseLookAhead();
    }
    timings_[value.id()] = timing;
  }

  // The constant in T + constant, if it is not negative.
  std::optional<int64_t> Extra(const Expr& frames) const {
    const std::optional<int64_t> extra = (frames - time_).AsConstant();
    return extra >= 0 ? extra : std::nullopt;
  }

  bool UsesTime(const std::vector<Expr>& exprs) const {
    return std::ranges::any_of(exprs,
                               [&](const Expr& x) { return x.Uses(time_id_); });
  }
  bool UsesTime(Value value) const {
    return value && (UsesTime(value.shape()) ||
                     UsesTime(value.data()->elements.value_or(ir::Shape())));
  }
  bool HasOwnAxis(Value value) const {
    return Of(value).kind == Kind::kFrames &&
           value.dim(Of(value).axis) == Of(value).frames;
  }

  void Visit(Node& node) {
    bool has_frames = false;
    bool has_latest = false;
    bool uses_time = false;
    ForEachUse(
        node,
        [&](Value x) {
          has_frames |= Of(x).kind == Kind::kFrames;
          has_latest |= Of(x).kind == Kind::kLatest;
          if (x.data()->elements && UsesTime(x))
            Refuse("it computes with the whole sequence's length");
        },
        [&](const Expr& x) { uses_time |= x.Uses(time_id_); });
    if (node.op == Op::kCheck || node.Is(Opcode::kCheckRange)) {
      // Holds for a piece as for the whole.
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

  void VisitTimed(Node& node) {
    if (node.op == Op::kView) {
      VisitView(node);
    } else if (node.op == Op::kReshape) {
      VisitReshape(node);
    } else if (node.op == Op::kUpdate) {
      VisitPadding(node);
    } else if (node.op == Op::kConcat &&
               node.outputs[0]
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

  void VisitView(const Node& node) {
    Timing timing = Of(node.inputs[0]);
    const Window& window = node.window;
    const auto& axes = window.axes;
    const auto timed = [&](const Window::Axis& axis) {
      return axis.size.Uses(time_id_);
    };
    const auto shown = std::ranges::find_if(axes, timed);
    const auto axis = static_cast<int>(shown - axes.begin());
    if (std::ranges::count_if(axes, timed) > 1)
      return Refuse("it pairs frames with frames");
    if (timing.kind == Kind::kNone) {
      if (shown == axes.end() || shown->source >= 0) {
        return Refuse("it depends on the position in the whole sequence");
      }
      return Set(node.outputs[0],
                 {Kind::kFrames, axis, shown->size, 1, ir::kMaxSize});
    }
    const Expr& start = window.starts[timing.axis];
    if (shown == axes.end()) {
      const bool is_last =
          HasOwnAxis(node.inputs[0]) && start == time_ - 1 &&
          std::ranges::count(axes, timing.axis, &Window::Axis::source) == 0;
      return is_last
                 ? Set(node.outputs[0], {Kind::kLatest})
                 : Refuse(
                       "it picks frames by their place in the whole sequence");
    }
    const bool whole =
        shown->size == node.inputs[0].dim(timing.axis) && start == 0;
    if (shown->source != timing.axis || shown->step != 1 ||
        !start.IsConstant() || !(whole || HasOwnAxis(node.inputs[0]))) {
      return Refuse("it reverses or skips frames, or looks ahead");
    }
    timing.exact -= start.constant_term();
    for (const Window::Axis& other : axes) {
      if (&other == &*shown || other.source != timing.axis) continue;
      const Expr reach = (other.size - 1) * other.step;
      timing.exact -= reach.bounds().low < 0
                          ? ir::kMaxSize
                          : std::min(reach.bounds().high, ir::kMaxSize);
    }
    timing.axis = axis;
    if (!whole) timing.frames = shown->size;
    Set(node.outputs[0], timing);
  }

  void VisitReshape(const Node& node) {
    Timing timing = Of(node.inputs[0]);
    const auto after = [](const ir::Shape& shape, int axis) {
      return Product(ir::Shape(shape.begin() + axis + 1, shape.end()));
    };
    const ir::Shape& shape = node.outputs[0].shape();
    for (int axis = 0; axis < shape.size() && timing.kind == Kind::kFrames;
         ++axis) {
      const auto inner = DivideExactly(
          timing.inner * after(node.inputs[0].shape(), timing.axis),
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

  // A state that starts as `initial`, which may repeat over the batch.
  Value NewState(Value initial, const ir::Shape& shape) {
    Value pattern = initial;
    if (const std::optional<float> uniform = initial.AsUniform()) {
      pattern = b_.Scalar(*uniform, initial.dtype());
    } else if (const Node* view = initial.node();
               view != nullptr && view->op == Op::kView) {
      Window rows = view->window;
      while (!rows.axes.empty() && rows.axes[0].source < 0)
        rows.axes.erase(rows.axes.begin());
      pattern = b_.View(view->inputs[0], rows);
    }
    if (!pattern.is_constant()) {
      b_.Refuse(
          "cannot stream, because its initial state is not a constant. If that "
          "is an input of the model, connect it to the final state with "
          "--state OUT=IN.");
    }
    return b_.AddState(absl::StrCat("stream", graph_.states.size()), pattern,
                       shape);
  }

  // `x` behind the frames that came before it, which at first are `initial`.
  Value WithHistory(Value x, Value initial) {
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

  Value WithHistory(Value x, const Expr& count, float fill) {
    if (count == 0) return x;
    ir::Shape shape = x.shape();
    shape[Of(x).axis] = count;
    return WithHistory(x, b_.Full(shape, fill, x.dtype()));
  }

  void VisitPadding(Node& node) {
    const Value x = node.inputs[1];
    const int axis = Of(x).axis;
    const std::optional<float> fill = node.inputs[0].AsUniform();
    if (!HasOwnAxis(x) || !fill || node.window.axes[axis].step != 1 ||
        node.window.axes[axis].source < 0) {
      return Refuse("it writes frames by their place in the whole sequence");
    }
    Window::Axis& placed = node.window.axes[axis];
    node.inputs[1] = WithHistory(
        x, std::exchange(node.window.starts[placed.source], 0), *fill);
    Timing timing = Of(node.inputs[1]);
    placed.size = timing.frames;
    timing.exact = std::min(timing.exact, Extra(timing.frames).value_or(0));
    timing.axis = placed.source;
    timing.frames = node.outputs[0].dim(timing.axis);
    Set(node.outputs[0], timing);
  }

  void VisitPrefix(Node& node) {
    const Value x = node.inputs.back();
    if (node.inputs.size() != 2 || Of(x).axis != node.ints[0] ||
        Of(node.inputs[0]).kind != Kind::kNone) {
      return Refuse("it pads the sequence with its own frames, or looks ahead");
    }
    node.inputs = {WithHistory(x, node.inputs[0])};
    node.scalars = {0};
    Set(node.outputs[0], Of(node.inputs[0]));
  }

  void VisitWindow(Node& node) {
    namespace window = kernels::window;
    const int side = Of(node.inputs[0]).axis - 2;
    if (side == -2) return VisitFrameWise(node);
    const bool pools = node.Is(Opcode::kPool);
    if (side < 0 || !HasOwnAxis(node.inputs[0]) ||
        node.scalars[window::kStrideY + side] != 1 ||
        (!pools && Of(node.inputs[1]).kind != Kind::kNone)) {
      return Refuse("it does not give one position for each frame");
    }
    const bool takes_largest =
        pools && node.ints[kernels::pool::kKind] == kernels::pool::kMax;
    Expr& before = node.scalars[window::kPadTop + side];
    if (before.bounds().low < 0) return RefuseLookAhead();
    node.inputs[0] = WithHistory(
        node.inputs[0], std::exchange(before, 0),
        takes_largest ? -std::numeric_limits<float>::infinity() : 0);
    const Expr taps = pools ? node.ints[kernels::pool::kHeight + side]
                            : node.inputs[1].dim(2 + side);
    Timing timing = Of(node.inputs[0]);
    timing.exact =
        std::min(timing.exact, Extra(timing.frames).value_or(0)) -
        ((taps - 1) * node.scalars[window::kDilationY + side]).bounds().high;
    timing.frames = node.outputs[0].dim(timing.axis);
    Set(node.outputs[0], timing);
  }

  // Whether the value comes from state that the model keeps already.
  bool IsKept(Value value) const {
    while (value.node() && (value.node()->op == Op::kView ||
                            value.node()->op == Op::kReshape)) {
      value = value.node()->inputs[0];
    }
    return std::ranges::count(graph_.states, value, &ir::State::current) > 0;
  }

  void KeepState(Node& node, int position) {
    Value& initial = node.inputs[position];
    Set(node.outputs[position], {Kind::kLatest});
    if (!initial || IsKept(initial)) return;
    initial = NewState(initial, initial.shape());
    if (b_.ok()) graph_.states.back().next = node.outputs[position];
  }

  void VisitRecurrence(Node& node) {
    namespace at = kernels::recurrence;
    const Value x = node.inputs[at::kX];
    if (Of(x).axis == 1 && node.outputs[at::kH].dim(0).Uses(time_id_)) {
      // It runs across something else, such as frequency, within each frame.
      Timing timing = Of(x);
      Set(node.outputs[at::kY], timing);
      timing.axis = 0;
      Set(node.outputs[at::kH], timing);
      return Set(node.outputs[at::kC], timing);
    }
    if (node.ints[kernels::cell::kReverse] != 0) {
      return Refuse(
          "its backward direction needs later frames, which have not arrived");
    }
    if (Of(x).axis != 0 || x.dim(0) != time_ || node.inputs[at::kLengths]) {
      return Refuse("it does not take exactly one step for each frame");
    }
    KeepState(node, at::kH);
    KeepState(node, at::kC);
    Set(node.outputs[at::kY], {Kind::kFrames, 0, time_});
  }

  // A loop over the frames, each step of which reads only its own.
  void VisitLoop(Node& node) {
    const ir::Block& body = *node.blocks[0];
    const Expr& step = body.scalar_params[0];
    bool causal = node.scalars == ir::Shape{time_, 1} &&
                  body.scalar_results == ir::Shape{1};
    for (const Node* inner : body.nodes) {
      Node rest = *inner;
      if (const Value source = rest.op == Op::kView ? rest.inputs[0] : Value();
          HasOwnAxis(source)) {
        const int axis = Of(source).axis;
        causal &= std::exchange(rest.window.starts[axis], 0) == step &&
                  std::ranges::count(rest.window.axes, axis,
                                     &Window::Axis::source) == 0;
        rest.inputs.clear();
      }
      ForEachUse(
          rest, [&](Value x) { causal &= Of(x).kind == Kind::kNone; },
          [&](const Expr& x) {
            causal &=
                !x.Uses(time_id_) && !x.Uses(step.AsSymbol().value_or(-1));
          });
    }
    for (const Value initial : node.inputs) causal &= !UsesTime(initial);
    for (const Value result : body.results) causal &= !UsesTime(result);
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

  // How many of the last axes of input k the node mixes; -1 if it may have no
  // time axis at all. The other axes keep their positions.
  static int MixedAxes(const Node& node, size_t k) {
    if (node.op == Op::kConcat || node.Is(Opcode::kMap)) return 0;
    if (node.op != Op::kKernel) return -1;
    switch (node.opcode) {
      case Opcode::kMatMul:
        return std::array{1, 2, -1, 0, -1}[k];
      case Opcode::kGather:
        return k == 1 ? 1 : -1;
      case Opcode::kReduce:
        return node.inputs[0].rank() - node.outputs[0].rank();
      case Opcode::kConv:
      case Opcode::kConvTranspose:
      case Opcode::kPool:
        return k == 0 ? 3 : -1;
      case Opcode::kGatherElements:
        return 1;
      case Opcode::kSoftmax:
      case Opcode::kNormalize:
      case Opcode::kTopK:
      case Opcode::kCumulativeSum:
        return k == 0 ? 1 : -1;
      default:
        return -1;
    }
  }

  void VisitFrameWise(const Node& node) {
    Timing timing;
    bool apart = true;
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const Timing input = Of(node.inputs[k]);
      if (input.kind == Kind::kNone) continue;
      const int mixed = MixedAxes(node, k);
      if (timing.kind == Kind::kNone) timing = input;
      apart &= mixed >= 0 && input.axis < node.inputs[k].rank() - mixed &&
               input.axis == timing.axis && input.inner == timing.inner;
      timing.exact = std::min(timing.exact, input.exact);
    }
    if (!apart || timing.kind == Kind::kNone) {
      return Refuse(
          "it reduces or mixes the whole sequence, later frames included");
    }
    for (const Value output : node.outputs) Set(output, timing);
  }

  ir::Builder b_;
  ir::Graph& graph_;
  Expr time_;
  int time_id_;
  std::map<int, Timing> timings_;
};

// The input size that recurrences and loops run over, or else windows slide
// along, or else the only dynamic one.
std::optional<Expr> FindTime(const ir::Graph& graph) {
  std::vector<Expr> sizes;
  for (const ir::Port& input : graph.inputs) {
    for (const Expr& size : input.value.shape()) {
      if (!size.IsConstant() && std::ranges::count(sizes, size) == 0)
        sizes.push_back(size);
    }
  }
  ir::Shape stepped;
  ir::Shape slid;
  bool has_recurrence = false;
  for (const Node* node : graph.body.nodes) {
    if (node->Is(Opcode::kRecurrence))
      stepped.push_back(node->inputs[kernels::recurrence::kX].dim(0));
    if (node->op == Op::kLoop) stepped.push_back(node->scalars[0]);
    if (node->Is(Opcode::kConv))
      slid.push_back(node->inputs[0].dim(2) * node->inputs[0].dim(3));
    has_recurrence |= !stepped.empty() || !slid.empty();
  }
  for (const ir::Shape* lengths : {&stepped, &slid}) {
    for (const Expr& length : *lengths) {
      for (const Expr& size : sizes) {
        if (length.Uses(size.AsSymbol().value_or(-1))) return size;
      }
    }
  }
  if (has_recurrence || sizes.size() != 1) return std::nullopt;
  return sizes[0];
}

}  // namespace

absl::Status Stream(ir::Graph& graph) {
  const std::optional<Expr> time = FindTime(graph);
  if (!time) {
    return absl::InvalidArgumentError(
        "--stream needs the sequence's length to be a dynamic size of an "
        "input. "
        "Name it with --input, as in --input 1,T,40.");
  }
  absl::Status status = Streamer(graph, *time).Run();
  if (status.ok()) RemoveDeadCode(graph);
  return status;
}

}  // namespace rnnvm::passes
