// The gather and scatter family.

#include <algorithm>
#include <cstdint>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

scatter::Mode ScatterMode(NodeContext& n) {
  return static_cast<scatter::Mode>(
      n.Choice("reduction", {"none", "add", "mul", "max", "min"}));
}

Value Gather(NodeContext& n) {
  const Value data = n.Input(0);
  return n.b.Gather(data, n.Input(1), n.Axis("axis", 0, data.rank()));
}

// The axis of GatherElements or ScatterElements. Also notes the largest
// constant index, since torch.export writes a frozen position that way.
int ElementAxis(NodeContext& n) {
  const Value data = n.Input(0);
  const int axis = n.Axis("axis", 0, data.rank());
  if (n.b.graph().changed_sizes.empty()) return axis;
  if (const auto indices = n.Input(1).AsInts(); indices && !indices->empty()) {
    NoteInteger(n.b, ir::Literal::Kind::kIndex, std::ranges::max(*indices),
                data.dim(axis));
  }
  return axis;
}

Value GatherElements(NodeContext& n) {
  const Value data = n.Input(0);
  return n.b.GatherElements(data, n.Input(1), ElementAxis(n));
}

Value GatherNd(NodeContext& n) {
  Builder& b = n.b;
  const Value data = n.Input(0);
  const Value indices = n.Input(1);
  const int64_t batch_axes = n.Int("batch_dims", 0);
  if (batch_axes == 0) return b.GatherNd(data, indices);
  if (batch_axes < 0 || batch_axes >= indices.rank())
    return b.Fail("batch_dims must be below the rank of the indices");
  // Each index gains its own position in the batch as its first coordinates.
  const Shape column =
      Joined(SubShape(indices.shape(), 0, indices.rank() - 1), {1});
  Values coordinates;
  for (int axis = 0; axis < batch_axes; ++axis) {
    coordinates.push_back(b.BroadcastTo(
        AlongAxis(b, b.Iota(indices.dim(axis)), axis, indices.rank()), column));
  }
  coordinates.push_back(b.Cast(indices, DType::kI64));
  return b.GatherNd(data, b.Concat(coordinates, -1));
}

Value ScatterElements(NodeContext& n) {
  const Value data = n.Input(0);
  return n.b.ScatterElements(data, n.Input(1), n.Input(2), ElementAxis(n),
                             ScatterMode(n));
}

Value OneHot(NodeContext& n) {
  Builder& b = n.b;
  const Value given = b.Cast(n.Input(0), DType::kI64);
  const Expr depth = b.ToExpr(b.Cast(n.Input(1), DType::kI64));
  const Value values = n.Input(2);
  const int axis = n.Axis("axis", -1, given.rank() + 1);
  const Value indices = b.Where(b.Map(Function::kLess, {given, b.FromExpr(0)}),
                                b.Add(given, b.FromExpr(depth)), given);
  const Value classes = AlongAxis(b, b.Iota(depth), axis, given.rank() + 1);
  const Value is_hot =
      b.Map(Function::kEqual, {b.Unsqueeze(indices, axis), classes});
  const Value off = b.Select(values, 0, 0);
  return b.Where(is_hot, b.Select(values, 0, 1), off);
}

Value Compress(NodeContext& n) {
  const Value x = n.Input(0);
  const Value mask = n.Input(1);
  if (!RequireRank(n.b, mask, 1, "the condition")) return {};
  const Value positions = TruePositions(n.b, mask);
  if (n.Has("axis"))
    return n.b.Gather(x, positions, n.Axis("axis", {}, x.rank()));
  return n.b.Gather(AsVector(n.b, x), positions, 0);
}

Value ReverseSequence(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const int batch = n.Axis("batch_axis", 1, x.rank());
  const int time = n.Axis("time_axis", 0, x.rank());
  const Value given = b.Cast(n.Input(1), DType::kI64);
  b.CheckRange(given, 0, x.dim(time), "length");
  const Value lengths = AlongAxis(b, given, batch, x.rank());
  const Value steps = AlongAxis(b, b.Iota(x.dim(time)), time, x.rank());
  const Value mirrored = b.Sub(Shift(b, lengths, -1), steps);
  const Value sources =
      b.Where(b.Map(Function::kLess, {steps, lengths}), mirrored, steps);
  return b.GatherElements(x, b.BroadcastTo(sources, x.shape()), time);
}

}  // namespace

void AddIndexingOperators(OperatorTable& table) {
  table["Compress"] = Compress;
  table["Gather"] = Gather;
  table["GatherElements"] = GatherElements;
  table["GatherND"] = GatherNd;
  table["NonZero"] = [](NodeContext& n) {
    return n.b.Transpose(NonZero(n.b, n.Input(0)), {1, 0});
  };
  table["OneHot"] = OneHot;
  table["ReverseSequence"] = ReverseSequence;
  table["Scatter"] = ScatterElements;
  table["ScatterElements"] = ScatterElements;
  table["ScatterND"] = [](NodeContext& n) {
    return n.b.ScatterNd(n.Input(0), n.Input(1), n.Input(2), ScatterMode(n));
  };
}

}  // namespace rnnvm::compiler::onnx
