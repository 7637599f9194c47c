#include "compiler/passes/stream/ragged.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/passes/state_names.h"

namespace rnnvm::passes::stream {

Ragged::Ragged(Plan& plan) : plan_(plan), b_(plan.b), batch_(FindBatch()) {
  if (!b_.ok()) return;
  for (const Step& step : plan.steps) {
    if (step.rule == Rule::kUntimed || !step.made) continue;
    RefuseMixing(*step.node);
    for (const Block* block : step.node->blocks)
      ForEachNode(*block, [&](const Node& inner) { RefuseMixing(inner); });
  }
  std::string name = "lengths";
  while (std::ranges::count(plan.graph.inputs, name, &ir::Port::name) > 0)
    name.insert(0, "piece_");
  b_.SetSource("input '" + name + "'");
  const Value lengths = b_.AddInput(name, DType::kI64, {batch_});
  b_.CheckRange(lengths, 0, plan.time, "length");
  hops_ = lengths;
  if (plan.graph.hop == 1) return;
  const Value hop = b_.FromExpr(plan.graph.hop);
  hops_ = b_.Div(lengths, hop);
  b_.CheckRange(b_.Sub(lengths, b_.Mul(hops_, hop)), 0, 0,
                absl::StrCat("each length must be a multiple of the hop, ",
                             plan.graph.hop, ", so its remainder"));
}

// The one dynamic size that each sequence has beside its length.
Expr Ragged::FindBatch() {
  Shape found;
  for (const ir::Port& input : plan_.graph.inputs) {
    for (int axis = 0; input.time_axis >= 0 && axis < input.value.rank();
         ++axis) {
      const Expr size = input.value.dim(axis);
      if (axis != input.time_axis && !size.IsConstant() &&
          std::ranges::count(found, size) == 0)
        found.push_back(size);
    }
  }
  if (found.size() == 1) return found[0];
  b_.SetSource("--ragged");
  b_.Refuse(
      "the batch must be the one dynamic size of the sequence beside its "
      "length. Name both with --input, as in --input B,T,40, and give any "
      "other size as a number.");
  return 0;
}

bool Ragged::KeepsRowsApart(const Node& node, size_t input) const {
  const Shape& shape = node.inputs[input].shape();
  const auto rank = static_cast<int>(shape.size());
  const auto lacks_rows = [&](int begin, int end) {
    return !HasRows(Product(Shape(shape.begin() + begin, shape.begin() + end)));
  };
  if (node.Is(Opcode::kRecurrence))
    return input != recurrence::kX || lacks_rows(0, 1);
  if (node.Is(Opcode::kGather) && input == 0)
    return lacks_rows(0,
                      static_cast<int>(node.inputs[1].dim(-1).constant_term()));
  if (node.op == Op::kKernel)
    return lacks_rows(rank - std::min(node.MixedAxes(input), rank), rank);
  if (node.op == Op::kReshape) {
    const Shape& result = node.outputs[0].shape();
    const auto from = std::ranges::find(shape, batch_);
    const auto to = std::ranges::find(result, batch_);
    return from == shape.end() || to == result.end() ||
           Product(Shape(shape.begin(), from)) ==
               Product(Shape(result.begin(), to));
  }
  if (input > 0 || (node.op != Op::kView && node.op != Op::kUpdate))
    return true;
  for (int axis = 0; axis < rank; ++axis) {
    const ViewSpec::Axis whole = {shape[axis], axis};
    if (HasRows(shape[axis]) && std::ranges::count(node.spec.axes, whole) != 1)
      return false;
  }
  return true;
}

// One row's real frames would see what another has past its length.
void Ragged::RefuseMixing(const Node& node) {
  for (size_t k = 0; k < node.inputs.size() && b_.ok(); ++k) {
    if (!node.inputs[k] || KeepsRowsApart(node, k)) continue;
    b_.SetSource(node.source);
    b_.Refuse(
        "cannot take ragged pieces, because it mixes or picks rows of the "
        "batch. Compile without --ragged.");
  }
}

int Ragged::RowAxis(const Shape& shape) {
  const auto rows = std::ranges::find(shape, batch_);
  const auto has_rows = [&](const Expr& size) { return HasRows(size); };
  if (rows != shape.end() && std::ranges::count_if(shape, has_rows) == 1)
    return static_cast<int>(rows - shape.begin());
  b_.Refuse(absl::StrCat(
      "cannot take ragged pieces, because its frames or state have no one "
      "axis of size ",
      batch_.ToString(),
      ", so rows cannot advance on their own. Give them the batch as an axis, "
      "or compile without --ragged."));
  return 0;
}

Value Ragged::Counts(const Shape& shape, int64_t rate) {
  const int rows = RowAxis(shape);
  if (!b_.ok()) return {};
  Shape sizes(shape.size(), 1);
  sizes[rows] = batch_;
  return b_.Reshape(rate == 1 ? hops_ : b_.Mul(hops_, b_.FromExpr(rate)),
                    sizes);
}

Value Ragged::IsReal(const Shape& shape, int axis, int64_t rate) {
  const Value counts = Counts(shape, rate);
  if (!b_.ok()) return {};
  return b_.Map(Function::kLess, {plan_.FrameIndices(shape, axis), counts});
}

Value Ragged::After(Value x, int axis, int64_t rate, const Expr& size) {
  const int rows = RowAxis(x.shape());
  if (!b_.ok()) return {};
  // A view of every window, from which each row gathers its own in one copy.
  ViewSpec windows = {
      Shape(x.rank()),
      {{x.dim(axis) - size + 1, axis}, {batch_, rows}, {size, axis}}};
  std::vector<int> order(x.rank());
  order[axis] = 1;
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis || other == rows) continue;
    order[other] = static_cast<int>(windows.axes.size()) - 1;
    windows.axes.push_back({x.dim(other), other});
  }
  if (windows.axes.size() > kMaxRank)
    return b_.Refuse(
        "its rank is too high for --ragged. Merge two of its axes.");
  const Value starts = Counts({batch_}, rate);
  const Value indices = b_.Stack({starts, b_.Iota(batch_)}, 1);
  return b_.Transpose(b_.GatherNd(b_.View(x, windows), indices), order);
}

Value Ragged::LatestFrame(Value x, int axis, int64_t rate) {
  if (!b_.ok()) return {};
  Shape shape = x.shape();
  shape[axis] = 1;
  const Value kept = b_.AddState(StateName(b_.source(), "last_frame"),
                                 b_.Scalar(0, x.dtype()), shape);
  const Value latest = After(b_.Concat({kept, x}, axis), axis, rate, 1);
  b_.SetNextState(kept, latest);
  return latest;
}

void Ragged::SpareIdleRows(const ir::State& state) {
  if (state.next == state.current) return;
  b_.SetSource("state '" + state.name + "'");
  const Value counts = Counts(state.current.shape(), 1);
  const Value has_frames = b_.Map(Function::kLess, {b_.FromExpr(0), counts});
  b_.SetNextState(state.current,
                  b_.Where(has_frames, state.next, state.current));
}

}  // namespace rnnvm::passes::stream
