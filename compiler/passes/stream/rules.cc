#include "compiler/passes/stream/rules.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>
#include <span>
#include <utility>

namespace rnnvm::passes::stream {
namespace {

constexpr char kByPlace[] =
    "it treats frames by their place in the whole sequence";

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
    if (maker->OnlyMoves())
      pending.insert(pending.end(), maker->inputs.begin(), maker->inputs.end());
  }
  return false;
}

class Describer {
 public:
  Describer(Plan& plan, Node& node)
      : plan_(plan), node_(node), step_{.node = &node} {}

  Step Run() {
    const int axis = node_.inputs.empty() ? -1 : plan_.Of(node_.inputs[0]).axis;
    if (node_.op == Op::kView) {
      View();
    } else if (node_.op == Op::kReshape) {
      Reshape();
    } else if (node_.op == Op::kUpdate) {
      Update();
    } else if (plan_.JoinsAlongTime(node_)) {
      Prefix();
    } else if (node_.op == Op::kLoop) {
      Loop();
    } else if (node_.op == Op::kIf) {
      plan_.Refuse(
          "it branches, and may take different sides for different pieces");
    } else if (node_.Is(Opcode::kScatter) ||
               node_.Is(Opcode::kScatterElements)) {
      plan_.Refuse("it writes by indices, which may name any frame");
    } else if (node_.Is(Opcode::kRecurrence)) {
      Layer();
    } else if (axis >= 2 &&
               (node_.Is(Opcode::kConv) || node_.Is(Opcode::kConvTranspose) ||
                node_.Is(Opcode::kPool))) {
      Window(axis - 2);
    } else if (node_.Is(Opcode::kCumulativeSum) &&
               axis == node_.inputs[0].rank() - 1) {
      Use(Rule::kRunningSum, {.value = node_.inputs[0], .fill = 0});
    } else if (node_.Is(Opcode::kCheckRange)) {
      UseInPlace(Rule::kCheckRange, node_.inputs[0]);
      step_.reads[0].fill = node_.scalars[0].AsConstant();
    } else if (node_.Is(Opcode::kIota)) {
      step_.rule = Rule::kPositions;
    } else {
      FrameWise(/*is_known_apart=*/false);
    }
    return std::move(step_);
  }

 private:
  bool HasFrames(Value value) const {
    return plan_.Of(value).kind == Kind::kFrames;
  }

  // For a rule that moves along time, which must then have an axis to itself.
  void Use(Rule rule, const Read& read) {
    step_.rule = rule;
    step_.reads.push_back(read);
    if (plan_.Of(read.value).is_merged())
      plan_.Refuse(
          "it moves along an axis into which time and others are merged");
  }

  // For a rule that leaves each frame where it is.
  void UseInPlace(Rule rule, Value value) {
    step_.rule = rule;
    step_.reads.push_back({value});
    if (plan_.Of(value).is_steady) return;
    step_.timing.outer = plan_.Of(value).outer;
    step_.timing.inner = plan_.Of(value).inner;
  }

  bool KeepsFramesApart(size_t k) const {
    const int axis = plan_.Of(node_.inputs[k]).axis;
    if (node_.op != Op::kKernel) return node_.op == Op::kConcat;
    // Its data's later axes are independent too, but come last.
    if (node_.Is(Opcode::kGather) && k == 0)
      return LessEqual(node_.inputs[1].dim(-1), axis) == 1;
    return axis < node_.inputs[k].rank() - node_.MixedAxes(k);
  }

  void FrameWise(bool is_known_apart) {
    bool apart = true;
    for (size_t k = 0; k < node_.inputs.size(); ++k) {
      if (!HasFrames(node_.inputs[k])) continue;
      apart &= is_known_apart || KeepsFramesApart(k);
      UseInPlace(Rule::kFrameWise, node_.inputs[k]);
    }
    if (!apart || step_.reads.empty() || plan_.UsesHops(node_.scalars))
      plan_.Refuse(kMixesFrames);
  }

  void View() {
    const Value x = node_.inputs[0];
    const int axis = plan_.Of(x).axis;
    const int timed = plan_.TimeAxis(node_.spec.shape());
    if (timed < 0) return LastFrame();
    const ViewSpec::Axis& shown = node_.spec.axes[timed];
    if (shown.source != axis) return plan_.Refuse(kByPlace);
    step_.stride = shown.step.AsConstant().value_or(0);
    if (step_.stride < 0)
      return plan_.Refuse("it reverses time, which needs later frames");
    const auto read = ReadOfView(plan_, node_, axis, node_.spec.starts[axis]);
    if (!read || step_.stride == 0) return plan_.Refuse(kByPlace);
    if (shown.size == x.dim(axis) && read->last == 0)
      return UseInPlace(Rule::kView, x);
    Use(Rule::kView, *read);
  }

  // One frame near the end, which is the last of a shifted sequence.
  void LastFrame() {
    const Timing& source = plan_.Of(node_.inputs[0]);
    const Expr shift =
        node_.spec.starts[source.axis] - (plan_.hops * source.rate - 1);
    std::optional<Read> read = ReadOfView(plan_, node_, source.axis, shift);
    if (!read) return plan_.Refuse(kByPlace);
    read->fill = 0;
    Use(Rule::kLastFrame, *read);
  }

  void Reshape() {
    const Value x = node_.inputs[0];
    const Timing& from = plan_.Of(x);
    const Shape& shape = node_.outputs[0].shape();
    const int axis = plan_.TimeAxis(shape);
    const auto before = [](const Shape& sizes, int at) {
      return Product(Shape(sizes.begin(), sizes.begin() + at));
    };
    const auto after = [](const Shape& sizes, int at) {
      return Product(Shape(sizes.begin() + at + 1, sizes.end()));
    };
    const auto refuse = [&] {
      plan_.Refuse("it regroups the frames of the whole sequence");
    };
    if (axis < 0) return refuse();
    const auto outer = DivideExactly(from.outer * before(x.shape(), from.axis),
                                     before(shape, axis));
    // The elements from one position to the next.
    const Expr old_size = from.inner * after(x.shape(), from.axis);
    const Expr new_size = after(shape, axis);
    const auto inner = DivideExactly(old_size, new_size);
    const auto grouped =
        DivideExactly(new_size, old_size).value_or(new_size).AsConstant();
    if (!outer || old_size == 0 || new_size == 0) return refuse();
    step_.timing.outer = *outer;
    if (inner && (*outer != 1 || !inner->IsConstant())) {
      step_.timing.inner = *inner;
    } else if (inner) {
      step_.spread = inner->constant_term();
    } else if (old_size.IsConstant() && new_size.IsConstant()) {
      const int64_t common =
          std::gcd(old_size.constant_term(), new_size.constant_term());
      step_.stride = new_size.constant_term() / common;
      step_.spread = old_size.constant_term() / common;
    } else if (grouped && *grouped * old_size == new_size) {
      step_.stride = *grouped;
    } else {
      return refuse();
    }
    step_.rule = Rule::kReshape;
    step_.reads = {{x, 0, step_.stride - 1}};
  }

  // Padding, a shift, or a write to some features of each frame.
  void Update() {
    const Value base = node_.inputs[0];
    const Value part = node_.inputs[1];
    if (!HasFrames(base)) return plan_.Refuse(kByPlace);
    const int axis = plan_.Of(base).axis;
    if (!HasFrames(part)) {
      const auto frames =
          ReadOfView(plan_, node_, axis, node_.spec.starts[axis]);
      const auto skips = [&](const ViewSpec::Axis& each) {
        return each.source == axis && each.step != 1;
      };
      if (!part.AsUniform() || !frames || frames->first != 0 ||
          std::ranges::any_of(node_.spec.axes, skips))
        return plan_.Refuse(kByPlace);
      return Use(Rule::kOverwrite, {base});
    }
    const ViewSpec::Axis& placed = node_.spec.axes[plan_.Of(part).axis];
    const int64_t start = node_.spec.starts[axis].AsConstant().value_or(-1);
    if (placed.source != axis || placed.step != 1 || start < 0 ||
        plan_.UsesHops(node_.spec.starts) ||
        std::ranges::count(node_.spec.axes, axis, &ViewSpec::Axis::source) > 1)
      return plan_.Refuse(kByPlace);
    UseInPlace(Rule::kUpdate, base);
    if (placed.size == base.dim(axis)) return UseInPlace(Rule::kUpdate, part);
    Use(Rule::kUpdate,
        {part, -start, -start, start > 0 ? base.AsUniform() : std::nullopt});
  }

  // A concatenation along time. What follows the sequence never arrives.
  void Prefix() {
    const Values& parts = node_.inputs;
    const auto has_frames = [&](Value x) { return HasFrames(x); };
    const auto main = std::ranges::find_if(parts, has_frames);
    if (std::ranges::count_if(parts, has_frames) != 1)
      return plan_.Refuse("it puts one sequence after the end of another");
    const auto count = node_.scalars[main - parts.begin()].AsConstant();
    if (!count) return plan_.Refuse("its padding has no fixed length");
    Use(Rule::kPrefix,
        {*main, -*count, -*count,
         main - parts.begin() == 1 ? parts[0].AsUniform() : std::nullopt});
    for (const Value part : std::span(parts.begin(), main)) {
      if (plan_.Of(part).kind != Kind::kNone) WaitForEdge(part);
    }
  }

  void WaitForEdge(Value edge) {
    constexpr char kPadsWithEnd[] =
        "it pads the front with the end of the whole sequence";
    if (plan_.Of(edge).kind != Kind::kEdge) return plan_.Refuse(kPadsWithEnd);
    const Node& view = *edge.node();
    const Timing& source = plan_.Of(view.inputs[0]);
    const auto read =
        ReadOfView(plan_, view, source.axis, view.spec.starts[source.axis]);
    if (!read) return plan_.Refuse(kPadsWithEnd);
    for (int axis = 0; axis < edge.rank(); ++axis) {
      if (axis != node_.ints[0] && view.spec.axes[axis].source == source.axis)
        plan_.Refuse(kByPlace);
    }
    if (source.is_merged() || source.rate == 0) return plan_.Refuse(kByPlace);
    step_.timing.wait =
        std::max({step_.timing.wait, source.wait,
                  DivideDown(read->last + source.delay, source.rate)});
  }

  void Window(int side) {
    const bool pools = node_.Is(Opcode::kPool);
    const auto sizes =
        ir::AsConstants({pools ? node_.ints[pool::kHeight + side]
                               : node_.inputs[1].dim(2 + side),
                         node_.scalars[window::kDilationY + side],
                         node_.scalars[window::kStrideY + side],
                         node_.scalars[window::kPadTop + side]});
    if (!sizes || (!pools && HasFrames(node_.inputs[1])))
      return plan_.Refuse("its window depends on the whole sequence");
    const int64_t reach = ((*sizes)[0] - 1) * (*sizes)[1];
    const int64_t stride = (*sizes)[2];
    const int64_t pad = (*sizes)[3];
    if (node_.Is(Opcode::kConvTranspose)) {
      step_.spread = stride;
      step_.shift = pad;
      return Use(Rule::kWindow, {node_.inputs[0], -(reach / stride), 0, 0});
    }
    step_.stride = stride;
    Read read = {node_.inputs[0], -pad, reach - pad};
    if (pad > 0)
      read.fill = pools && node_.ints[pool::kKind] == pool::kMax
                      ? -std::numeric_limits<double>::infinity()
                      : 0;
    Use(Rule::kWindow, read);
  }

  void CheckStart(int position) {
    const Value initial = node_.inputs[position];
    const ir::State* kept = plan_.KeptSource(initial);
    if (plan_.UsesHops(initial.shape()))
      plan_.Refuse("its state grows with the sequence");
    if (kept != nullptr && !IsMadeOf(kept->next, node_.outputs[position]))
      plan_.Refuse(
          "it starts from a state that does not receive its final one");
  }

  void Layer() {
    const Value x = node_.inputs[recurrence::kX];
    // It may run across something else, such as frequency, within each frame.
    if (!plan_.UsesHops(x.dim(0))) return FrameWise(plan_.Of(x).axis == 1);
    if (node_.ints[cell::kReverse] != 0)
      return plan_.Refuse(
          "its backward direction needs later frames, which have not arrived");
    if (node_.inputs[recurrence::kLengths])
      return plan_.Refuse("its lengths count steps of the whole sequence");
    CheckStart(recurrence::kH);
    CheckStart(recurrence::kC);
    Use(Rule::kLayer, {x});
  }

  // A loop over the frames, each step of which reads only those near its own.
  void Loop() {
    const Block& body = *node_.blocks[0];
    const Expr& counter = body.scalar_params[0];
    bool is_uniform = node_.scalars.size() == 2;
    if (node_.scalars[1] != 1 || body.scalar_results[0] != 1)
      return plan_.Refuse(
          "it may stop early, and a later piece would not know");
    const auto check_expr = [&](const Expr& x) {
      is_uniform &= !plan_.UsesHops(x) && !x.Uses(counter);
    };
    const auto check_value = [&](Value x) {
      is_uniform &= plan_.Of(x).kind == Kind::kNone;
    };
    step_.rule = Rule::kLoop;
    for (const Node* inner : body.nodes) {
      Node rest = *inner;
      if (rest.op == Op::kView && HasFrames(rest.inputs[0])) {
        const int axis = plan_.Of(rest.inputs[0]).axis;
        const Expr start = std::exchange(rest.spec.starts[axis], 0);
        // The first read sets the stride, which the others must share.
        if (step_.reads.empty() && !start.IsConstant())
          step_.stride =
              std::clamp<int64_t>(start.terms()[0].coefficient, 1, kMaxSize);
        const auto read =
            ReadOfView(plan_, *inner, axis, start - counter * step_.stride);
        is_uniform &= read.has_value();
        if (read) Use(Rule::kLoop, *read);
        rest.inputs.clear();
      }
      ForEachUse(rest, check_value, check_expr);
    }
    ForEachUse(Node{.inputs = body.results}, check_value, check_expr);
    if (!plan_.UsesHops(node_.scalars[0]))
      return plan_.Refuse(
          "it loops over something else than time, with all frames in each "
          "step");
    if (!is_uniform)
      return plan_.Refuse(
          "its steps depend on their place in the whole sequence");
    for (int k = 0; k < node_.inputs.size(); ++k) CheckStart(k);
  }

  Plan& plan_;
  Node& node_;
  Step step_;
};

}  // namespace

Step DescribeStep(Plan& plan, Node& node) {
  return Describer(plan, node).Run();
}

}  // namespace rnnvm::passes::stream
