// Rebuilds each step for one piece.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/passes/rewriter.h"
#include "compiler/passes/state_names.h"
#include "compiler/passes/stream/pieces.h"
#include "compiler/passes/stream/plan.h"

namespace rnnvm::passes::stream {
namespace {

class PieceBuilder {
 public:
  explicit PieceBuilder(Plan& plan)
      : plan_(plan), graph_(plan.graph), b_(plan.b), pieces_(plan) {}

  void Run() {
    const size_t declared = graph_.states.size();
    for (const ir::Port& input : graph_.inputs) {
      if (input.time_axis >= 0) TakeInput(input);
    }
    for (const Step& step : plan_.steps) {
      if (!b_.ok()) return;
      b_.SetSource(step.node->source);
      ResolveOperands(*step.node);
      if (step.rule == Rule::kUntimed) graph_.body.nodes.push_back(step.node);
      if (step.made) Build(step);
    }
    for (ir::Port& output : graph_.outputs) GiveOutput(output);
    for (ir::State& state : graph_.states) state.next = Resolve(state.next);
    for (size_t k = 0; k < declared && pieces_.ragged(); ++k)
      pieces_.ragged()->SpareIdleRows(graph_.states[k]);
  }

 private:
  Value Resized(Value x, int axis, const Expr& size) {
    if (!b_.ok()) return {};
    Shape shape = x.shape();
    shape[axis] = size;
    return b_.View(x, ViewSpec::Identity(shape));
  }

  void TakeInput(const ir::Port& input) {
    b_.SetSource("input '" + input.name + "'");
    input.value.data()->shape[input.time_axis] = plan_.time;
    const Expr whole_hops = pieces_.hops() * graph_.hop;
    b_.Check(
        Equal(whole_hops, plan_.time),
        absl::StrCat(
            "a piece has {} positions, but must have a multiple of the hop, ",
            graph_.hop, ". Keep the rest for the next call."),
        {plan_.time});
    // What lies past a row's length may be an index that is out of range.
    pieces_.Hold(
        input.value,
        pieces_.Masked(Resized(input.value, input.time_axis, whole_hops),
                       plan_.Of(input.value)));
  }

  void GiveOutput(ir::Port& output) {
    const Timing& timing = plan_.Of(output.value);
    if (timing.kind != Kind::kFrames || !b_.ok()) {
      output.value = Resolve(output.value);
      return;
    }
    b_.SetSource("output '" + output.name + "'");
    output.value = pieces_.Masked(
        pieces_.Fetch(output.value, {graph_.delay, graph_.delay}, 0), timing);
    if (timing.is_merged()) return;
    output.time_axis = timing.axis;
    // The same size, under a plainer name.
    if (timing.rate % graph_.hop == 0)
      output.value = Resized(output.value, timing.axis,
                             plan_.time * (timing.rate / graph_.hop));
  }

  // The positions of a step's whole blocks.
  static Span Computed(const Step& step) {
    const Span blocks = step.Blocks();
    return {blocks.lag * step.spread + step.shift,
            blocks.delay * step.spread + step.shift};
  }

  Expr SizeOf(const Step& step) const {
    const Timing& timing = step.timing;
    return pieces_.Count(timing.rate, Computed(step)) * timing.outer *
           timing.inner;
  }

  Shape ShapeOf(const Step& step, Value output) const {
    Shape shape = output.shape();
    if (const int axis = plan_.Of(output).axis; axis >= 0)
      shape[axis] = SizeOf(step);
    return shape;
  }

  Value Fetch(const Step& step, const Read& read) {
    if (plan_.Of(read.value).is_steady && step.timing.is_merged() &&
        step.rule != Rule::kReshape)
      return pieces_.Stretch(read.value, SizeOf(step));
    return pieces_.Fetch(read.value, step.SpanOf(read), read.fill);
  }

  // The node, with pieces for its operands.
  Node WithPieces(const Step& step) {
    Node node = Blank(*step.node);
    for (const Read& read : step.reads)
      std::ranges::replace(node.inputs, read.value, Fetch(step, read));
    return node;
  }

  Values Emit(const Step& step, Node node) {
    std::vector<ir::Builder::TensorType> types;
    for (const Value output : step.node->outputs)
      types.push_back({output.dtype(), ShapeOf(step, output)});
    return b_.Emit(std::move(node), types);
  }

  void Build(const Step& step) {
    const Values wholes = step.node->outputs;
    const Values results = Results(step);
    for (size_t k = 0; k < wholes.size() && b_.ok(); ++k) {
      const Timing& timing = plan_.Of(wholes[k]);
      if (timing.kind == Kind::kFrames) {
        pieces_.Hold(
            wholes[k],
            pieces_.Cut(results[k], timing, Computed(step), *step.made),
            step.passes_fill());
      } else if (results[k] != wholes[k]) {
        wholes[k].data()->replacement = results[k];
      }
    }
  }

  Values Results(const Step& step) {
    switch (step.rule) {
      case Rule::kView:
      case Rule::kLastFrame:
        return {View(step)};
      case Rule::kReshape:
        return {b_.Reshape(Fetch(step, step.reads[0]),
                           ShapeOf(step, step.node->outputs[0]))};
      case Rule::kWindow:
        return Window(step);
      case Rule::kUpdate:
        return {Update(step)};
      case Rule::kOverwrite:
        return {Overwrite(step)};
      case Rule::kPrefix:
        return {Prefix(step)};
      case Rule::kPositions:
        return {b_.Map(Function::kRelu,
                       {pieces_.Positions(PlaceOf(step, {SizeOf(step)}, 0))})};
      case Rule::kLayer:
        return Layer(step);
      case Rule::kLoop:
        return Loop(step);
      case Rule::kRunningSum:
        return {RunningSum(step)};
      case Rule::kCheckRange:
        return CheckRange(step);
      default:
        return Emit(step, WithPieces(step));
    }
  }

  // With `origin`, positions count from there.
  static Placement PlaceOf(const Step& step, const Shape& shape, int axis,
                           int64_t origin = 0) {
    return {shape, axis, step.timing.rate, step.made->lag + origin};
  }

  Values CheckRange(const Step& step) {
    Node node = WithPieces(step);
    const Read& read = step.reads[0];
    node.inputs[0] = pieces_.Masked(node.inputs[0], plan_.Of(read.value),
                                    read.fill.value_or(0));
    return Emit(step, std::move(node));
  }

  Value View(const Step& step) {
    const Read& read = step.reads[0];
    const int axis = plan_.Of(read.value).axis;
    Value x = Fetch(step, read);
    ViewSpec spec = step.node->spec;
    if (step.rule == Rule::kLastFrame && pieces_.ragged()) {
      x = pieces_.ragged()->LatestFrame(x, axis, step.timing.rate);
      spec.starts[axis] = 0;
    } else if (step.rule == Rule::kLastFrame) {
      b_.Check(Less(0, x.dim(axis)),
               "an empty piece has no last frame. Give at least one hop.");
      spec.starts[axis] = x.dim(axis) - 1;
    } else {
      spec.starts[axis] = spec.starts[axis] - read.first;
      spec.axes[plan_.Of(step.node->outputs[0]).axis].size = SizeOf(step);
    }
    return b_.View(x, spec);
  }

  Values Window(const Step& step) {
    Node node = WithPieces(step);
    const Read& read = step.reads[0];
    // A transposed window also runs over the history, whose outputs are
    // cropped.
    node.scalars[window::kPadTop + plan_.Of(read.value).axis - 2] =
        node.Is(Opcode::kConvTranspose) ? -read.first * step.spread : 0;
    return Emit(step, std::move(node));
  }

  Value Update(const Step& step) {
    const Value base = Fetch(step, step.reads[0]);
    const Read& read = step.reads[1];
    const int axis = plan_.Of(step.reads[0].value).axis;
    ViewSpec spec = step.node->spec;
    spec.starts[axis] = 0;
    spec.axes[plan_.Of(read.value).axis].size = SizeOf(step);
    const Value updated = b_.Update(base, spec, Fetch(step, read));
    if (read.fill || read.first == 0) return updated;
    return pieces_.ReplaceWarmUp(updated,
                                 PlaceOf(step, base.shape(), axis, -read.first),
                                 [&] { return base; });
  }

  Value Overwrite(const Step& step) {
    const Node& node = *step.node;
    const Value x = Fetch(step, step.reads[0]);
    const int axis = plan_.Of(node.inputs[0]).axis;
    const int64_t count =
        ReadOfView(plan_, node, axis, 0).value_or(Read()).last + 1;
    ViewSpec spec = node.spec;
    std::erase_if(spec.axes, [&](const ViewSpec::Axis& each) {
      return each.source == axis;
    });
    spec.axes.push_back({x.dim(axis), axis});
    return pieces_.ReplaceWarmUp(x, PlaceOf(step, x.shape(), axis, count), [&] {
      return b_.Update(
          x, spec,
          b_.Scalar(node.inputs[1].AsUniform().value_or(0), x.dtype()));
    });
  }

  // The frames of `x` at `index`, in this shape. An index outside `x` takes its
  // nearest end.
  Value FramesAt(Value x, Value index, const Shape& shape, int axis) {
    index = b_.Map(Function::kMin, {b_.Map(Function::kRelu, {index}),
                                    b_.FromExpr(x.dim(axis) - 1)});
    return b_.GatherElements(x, b_.BroadcastTo(index, shape), axis);
  }

  // One part of a prefix, at the positions of `place`. Those outside it repeat
  // its ends.
  Value PrefixPart(const Step& step, Value part, const Placement& place) {
    Value index = pieces_.Positions(place);
    if (plan_.Of(part).kind == Kind::kEdge) {
      const Value whole = part.node()->inputs[0];
      const Timing& source = plan_.Of(whole);
      const Span span = plan_.EdgeSpan(step, part);
      const Value window = pieces_.Fetch(whole, span);
      ViewSpec spec = part.node()->spec;
      const ViewSpec::Axis along = std::exchange(
          spec.axes[place.axis], {window.dim(source.axis), source.axis});
      Placement origin = {place.shape, place.axis, source.rate, span.lag};
      origin.shape[place.axis] = 1;
      if (along.source >= 0 && along.source != source.axis)
        plan_.Refuse("it pads time with the features of a frame");
      index = b_.Mul(index, b_.FromExpr(along.source < 0 ? 0 : along.step));
      index = b_.Add(index,
                     b_.FromExpr(std::exchange(spec.starts[source.axis], 0)));
      index = b_.Sub(index, pieces_.Positions(origin));
      // The window of an empty piece may be empty too.
      Shape one = place.shape;
      one[place.axis] = 1;
      part = b_.Concat({b_.View(window, spec), b_.Full(one, 0, part.dtype())},
                       place.axis);
    }
    return FramesAt(part, index, place.shape, place.axis);
  }

  Value Prefix(const Step& step) {
    const Node& node = *step.node;
    const Read& read = step.reads[0];
    const auto axis = static_cast<int>(node.ints[0]);
    Value x = Fetch(step, read);
    if (read.fill) return x;
    for (auto k =
             std::ranges::find(node.inputs, read.value) - node.inputs.begin();
         k-- > 0 && b_.ok();) {
      const auto place = [&](ptrdiff_t part) {
        return PlaceOf(step, x.shape(), axis,
                       node.scalars[part].constant_term());
      };
      x = pieces_.ReplaceWarmUp(x, place(k + 1), [&] {
        return PrefixPart(step, node.inputs[k], place(k));
      });
    }
    return x;
  }

  static std::string NameOfCarried(const Node& node, size_t position) {
    if (node.op == Op::kLoop) return StateName(node.source, "state", "loop");
    const int gates = cell::GateCount(node.ints[cell::kKind]);
    return StateName(node.source, position == recurrence::kH ? "h" : "c",
                     gates == 4 ? "lstm" : (gates == 3 ? "gru" : "rnn"));
  }

  // Gives the first `count` inputs state, unless the model keeps them itself.
  void KeepState(Node& node, const Values& finals, size_t count) {
    for (size_t k = 0; k < count; ++k) {
      Value& initial = node.inputs[k];
      if (!initial || plan_.KeptSource(initial) != nullptr) continue;
      initial =
          pieces_.NewState(NameOfCarried(node, k), initial, initial.shape());
      if (b_.ok()) graph_.states.back().next = finals[k];
    }
  }

  Values Layer(const Step& step) {
    Node node = WithPieces(step);
    KeepState(node, step.node->outputs, recurrence::kC + 1);
    const Value x = node.inputs[recurrence::kX];
    const Placement place = PlaceOf(step, x.shape(), 0);
    Value& lengths = node.inputs[recurrence::kLengths];
    if (Ragged* ragged = pieces_.ragged())
      lengths = ragged->Counts({x.dim(1)}, place.rate);
    // Warm-up must not advance the state. So each row's frames move to the
    // front, and its length ends the layer after them.
    const auto skip_warm_up = [&] {
      const Value skipped =
          b_.Reduce(reduce::kSum, b_.Cast(pieces_.IsWarmUp(place), DType::kI64),
                    {0}, /*keep_axes=*/true);
      const auto shifted = [&](Value frames, Function direction) {
        const Value steps =
            b_.Map(direction, {plan_.FrameIndices(x.shape(), 0), skipped});
        return FramesAt(frames, steps, frames.shape(), 0);
      };
      Node early = node;
      early.inputs[recurrence::kX] = shifted(x, Function::kAdd);
      const Value all = lengths ? lengths : b_.FromExpr(x.dim(0));
      const Value rest = b_.Sub(all, b_.Reshape(skipped, {skipped.dim(1)}));
      early.inputs[recurrence::kLengths] =
          b_.BroadcastTo(b_.Map(Function::kRelu, {rest}), {x.dim(1)});
      Values results = Emit(step, std::move(early));
      results[recurrence::kY] =
          shifted(results[recurrence::kY], Function::kSub);
      return results;
    };
    return pieces_.DuringWarmUp(place, skip_warm_up,
                                [&] { return Emit(step, node); });
  }

  Values Loop(const Step& step) {
    Node& loop = *step.node;
    Block& body = *loop.blocks[0];
    auto read = step.reads.begin();
    for (Node* inner : body.nodes) {
      if (inner->op != Op::kView ||
          plan_.Of(inner->inputs[0]).kind != Kind::kFrames)
        continue;
      Expr& start = inner->spec.starts[plan_.Of(read->value).axis];
      start = start - read->first;
      inner->inputs[0] = Fetch(step, *read++);
    }
    loop.scalars[0] = SizeOf(step);
    for (size_t k = 0; k < loop.inputs.size(); ++k) {
      Shape frames = body.params[k].shape();
      frames.insert(frames.begin(), loop.scalars[0]);
      const auto choose = [&](Value each_step, Value then, Value otherwise) {
        b_.InBlock(body, [&] {
          body.results[k] = b_.Where(
              b_.Select(each_step, 0, body.scalar_params[0]), then, otherwise);
        });
      };
      if (step.timing.delay > 0)
        choose(pieces_.IsWarmUp(PlaceOf(step, frames, 0)), body.params[k],
               body.results[k]);
      if (Ragged* ragged = pieces_.ragged())
        choose(ragged->IsReal(frames, 0, step.timing.rate), body.results[k],
               body.params[k]);
    }
    KeepState(loop, loop.outputs, loop.inputs.size());
    for (const Value output : loop.outputs)
      output.data()->shape = ShapeOf(step, output);
    graph_.body.nodes.push_back(&loop);
    return loop.outputs;
  }

  Value RunningSum(const Step& step) {
    const Value x = pieces_.Masked(Fetch(step, step.reads[0]),
                                   plan_.Of(step.reads[0].value));
    // In f32, the total of a long stream would stop growing.
    const DType wide = x.is_float() ? DType::kF64 : x.dtype();
    const Value sum =
        b_.Cast(b_.Reduce(reduce::kSum, x, {-1}, /*keep_axes=*/true), wide);
    const Value total = pieces_.NewState(StateName(b_.source(), "sum"),
                                         b_.Scalar(0, wide), sum.shape());
    b_.SetNextState(total, b_.Add(total, sum));
    return b_.Add(b_.CumulativeSum(x, -1), b_.Cast(total, x.dtype()));
  }

  Plan& plan_;
  ir::Graph& graph_;
  ir::Builder& b_;
  Pieces pieces_;
};

}  // namespace

void Rewrite(Plan& plan) {
  plan.graph.body.nodes.clear();
  PieceBuilder(plan).Run();
}

}  // namespace rnnvm::passes::stream
