// Constants, shapes, and operators that only move elements.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Value Constant(NodeContext& n) {
  if (n.Has("value_int")) return n.b.Ints({}, {n.Int("value_int")});
  if (n.Has("value_float")) return n.b.Scalar(n.Float("value_float"));
  if (n.Has("value_ints")) {
    const std::vector<int64_t> values = n.Ints("value_ints");
    return n.b.Ints({static_cast<int64_t>(values.size())}, values);
  }
  if (n.Has("value_floats")) {
    const std::vector<float> values = n.Floats("value_floats");
    return n.b.Floats({static_cast<int64_t>(values.size())}, values);
  }
  return n.TensorAttribute("value");
}

Value ConstantOfShape(NodeContext& n) {
  const Value fill = n.Has("value")
                         ? n.b.Reshape(n.TensorAttribute("value"), {})
                         : n.b.Scalar(0);
  const Shape shape = n.b.ToExprs(n.Input(0));
  NoteExpansion(n.b, fill, shape);
  return n.b.BroadcastTo(fill, shape);
}

Value ShapeOf(NodeContext& n) {
  const Value x = n.Input(0);
  const auto position = [&](const char* name, int fallback) {
    const int64_t axis = n.Int(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const Shape sizes =
      SubShape(x.shape(), position("start", 0), position("end", x.rank()));
  return n.b.FromExprs({static_cast<int64_t>(sizes.size())}, sizes);
}

Value Reshape(NodeContext& n) {
  const Value x = n.Input(0);
  Shape shape = n.b.ToExprs(n.Input(1));
  const bool zero_copies = !n.Flag("allowzero");
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!zero_copies || shape[axis] != 0) continue;
    if (axis >= x.rank())
      return Fail(n.b, "size ", axis,
                  " is to be copied, but the input has no such axis");
    shape[axis] = x.dim(axis);
  }
  const Value result = n.b.Reshape(x, shape);
  NoteReshape(n.b, x, result);
  return result;
}

Value Flatten(NodeContext& n) {
  const Value x = n.Input(0);
  const int64_t given = n.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : n.b.Axis(given, x.rank());
  return n.b.Reshape(x, {Product(SubShape(x.shape(), 0, axis)),
                         Product(SubShape(x.shape(), axis))});
}

Items Squeeze(NodeContext& n) {
  Value x = n.Input(0);
  const auto given = n.KnownInts("axes", 1);
  if (!given || given->empty()) {
    Squeezed squeezed = SqueezeAxes(n.b, x.shape(), AxesBetween(0, x.rank()));
    Item result = n.b.View(x, squeezed.spec);
    result.kept = std::move(squeezed.kept);
    return {result};
  }
  std::vector<int> axes = NormalizeAxes(n.b, *given, x.rank());
  std::sort(axes.rbegin(), axes.rend());
  for (const int axis : axes) x = n.b.Squeeze(x, axis);
  return x;
}

Value Unsqueeze(NodeContext& n) {
  const Value x = n.Input(0);
  const auto given = n.KnownInts("axes", 1);
  if (!given) return n.b.Refuse("'axes' is required, but missing");
  return InsertAxes(n.b, x, *given);
}

Value Transpose(NodeContext& n) {
  const Value x = n.Input(0);
  std::vector<int64_t> reversed(x.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return n.b.Transpose(x,
                       NormalizeAxes(n.b, n.Ints("perm", reversed), x.rank()));
}

Value Expand(NodeContext& n) {
  const Value x = n.Input(0);
  const Shape shape = n.b.BroadcastShapes(x.shape(), n.b.ToExprs(n.Input(1)));
  NoteExpansion(n.b, x, shape);
  return n.b.BroadcastTo(x, shape);
}

Value Concat(NodeContext& n) {
  const int axis = n.Axis("axis", {}, n.Input(0).rank());
  return n.b.Concat(n.InputsFrom(0), axis);
}

Items SplitOperator(NodeContext& n) {
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, x.rank());
  const int count = n.output_count();
  n.b.CheckEqual(n.Int("num_outputs", count), count, "num_outputs");
  std::vector<Expr> sizes = n.Exprs("split", 1).value_or(std::vector<Expr>());
  if (sizes.empty()) {
    const Expr part = CeilDiv(x.dim(axis), count);
    sizes.assign(count, part);
    sizes.back() = x.dim(axis) - part * (count - 1);
  }
  n.b.CheckEqual(sizes.size(), count, "the number of sizes in 'split'");
  return Split(n.b, x, axis, sizes);
}

// The axes that an operator names, or else the first `count`.
std::vector<int> AxesOrFirst(NodeContext& n, int index, int count, int rank) {
  std::vector<int64_t> first(count);
  std::iota(first.begin(), first.end(), 0);
  return NormalizeAxes(n.b, n.KnownInts("axes", index).value_or(first), rank);
}

Value Slice(NodeContext& n) {
  Value x = n.Input(0);
  const auto starts = n.Exprs("starts", 1);
  const auto ends = n.Exprs("ends", 2);
  if (!starts || !ends)
    return n.b.Refuse("'starts' and 'ends' are required, but missing");
  const size_t count = starts->size();
  const std::vector<int> axes = AxesOrFirst(n, 3, count, x.rank());
  const auto steps =
      n.KnownInts("steps", 4).value_or(std::vector<int64_t>(count, 1));
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    return n.b.Fail("starts, ends, axes and steps must have one length");
  }
  for (size_t k = 0; k < count; ++k) {
    // Unlike in Python, a backward slice clamps its start to the first element.
    Expr start = (*starts)[k];
    if (steps[k] < 0 && start.bounds().low < -1)
      start = Max(start, -x.dim(axes[k]));
    const ir::ViewSpec spec =
        n.b.SliceSpec(x.shape(), axes[k], start, (*ends)[k], steps[k]);
    NoteSlice(n.b, x.shape(), axes[k], (*starts)[k], (*ends)[k], spec);
    x = n.b.View(x, spec);
  }
  return x;
}

Value Pad(NodeContext& n) {
  const Value x = n.Input(0);
  const auto pads = n.Exprs("pads", 1);
  const std::vector<int> axes = AxesOrFirst(n, 3, x.rank(), x.rank());
  if (!pads || pads->size() != 2 * axes.size())
    return n.b.Fail("'pads' must have two entries for each axis");
  std::vector<Expr> before(x.rank());
  std::vector<Expr> after(x.rank());
  for (size_t k = 0; k < axes.size(); ++k) {
    before[axes[k]] = (*pads)[k];
    after[axes[k]] = (*pads)[k + axes.size()];
  }
  Value fill = n.OptionalInput(2);
  if (!fill || Product(fill.shape()) == 0)
    fill = Like(n.b, x, n.Float("value", 0));
  const int mode = n.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == 0) return n.b.Pad(x, before, after, n.b.Reshape(fill, {}));
  const Value cropped = Crop(n.b, x, before, after);
  return PadFromSelf(n.b, cropped, before, after,
                     static_cast<PadMode>(mode - 1));
}

Value Range(NodeContext& n) {
  n.Ignore("stash_type");  // It is computed in f64.
  const auto scalar = [&](int index) {
    return n.b.Reshape(n.Input(index), {});
  };
  const Values bounds = {scalar(0), scalar(1), scalar(2)};
  if (bounds[0].is_float())
    return FloatRange(n.b, bounds[0], bounds[1], bounds[2]);
  const std::array exprs = {n.b.ToExpr(bounds[0]), n.b.ToExpr(bounds[1]),
                            n.b.ToExpr(bounds[2])};
  NoteInteger(n.b, ir::Literal::Kind::kSize, exprs[1]);
  return n.b.Cast(IntegerRange(n.b, exprs[0], exprs[1], exprs[2]),
                  bounds[0].dtype());
}

Value EyeLike(NodeContext& n) {
  const Value x = n.Input(0);
  if (!RequireRank(n.b, x, 2, "the input")) return {};
  const Value ones = Diagonal(n.b, x.dim(0), x.dim(1), n.Int("k", 0));
  return n.b.Cast(ones, n.Type("dtype", x.dtype()));
}

Value Trilu(NodeContext& n) {
  const Value diagonal = n.OptionalInput(1);
  return Triangle(n.b, n.Input(0), diagonal ? n.b.ToExpr(diagonal) : 0,
                  n.Flag("upper", true));
}

// DepthToSpace, or without `to_space` SpaceToDepth.
Value MoveBlocks(NodeContext& n, bool to_space) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const Expr block = n.Int("blocksize");
  const bool depth_first = n.Choice("mode", {"DCR", "CRD"}) == 0;
  b.Check(Less(0, block), "blocksize must be positive");
  if (!RequireRank(b, x, 4, "the input")) return {};
  if (to_space) {
    const Expr channels = FloorDiv(x.dim(1), block * block);
    const Shape depth = depth_first ? Shape{block, block, channels}
                                    : Shape{channels, block, block};
    const Value blocks =
        b.Reshape(x, Joined(Joined({x.dim(0)}, depth), {x.dim(2), x.dim(3)}));
    const Value moved =
        b.Transpose(blocks, depth_first ? std::vector{0, 3, 4, 1, 5, 2}
                                        : std::vector{0, 1, 4, 2, 5, 3});
    return b.Reshape(moved,
                     {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
  }
  const Value blocks =
      b.Reshape(x, {x.dim(0), x.dim(1), FloorDiv(x.dim(2), block), block,
                    FloorDiv(x.dim(3), block), block});
  return MergeAxes(
      b,
      b.Transpose(blocks, depth_first ? std::vector{0, 3, 5, 1, 2, 4}
                                      : std::vector{0, 1, 3, 5, 2, 4}),
      1, 3);
}

}  // namespace

void AddShapeOperators(OperatorTable& table) {
  table["Concat"] = Concat;
  table["Constant"] = Constant;
  table["ConstantOfShape"] = ConstantOfShape;
  table["DepthToSpace"] = With(MoveBlocks, /*to_space=*/true);
  table["Expand"] = Expand;
  table["EyeLike"] = EyeLike;
  table["Flatten"] = Flatten;
  table["Identity"] = [](NodeContext& n) { return Items{n.ItemAt(0)}; };
  table["Pad"] = Pad;
  table["Range"] = Range;
  table["Reshape"] = Reshape;
  table["Shape"] = ShapeOf;
  table["Size"] = [](NodeContext& n) {
    return n.b.FromExpr(Product(n.Input(0).shape()));
  };
  table["Slice"] = Slice;
  table["SpaceToDepth"] = With(MoveBlocks, /*to_space=*/false);
  table["Split"] = SplitOperator;
  table["Squeeze"] = Squeeze;
  table["Tile"] = [](NodeContext& n) {
    return Tile(n.b, n.Input(0), n.b.ToExprs(n.Input(1)));
  };
  table["Transpose"] = Transpose;
  table["Trilu"] = Trilu;
  table["Unsqueeze"] = Unsqueeze;
}

}  // namespace rnnvm::compiler::onnx
