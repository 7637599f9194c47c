// Layers that reshape one tensor, or merge several.

#include <algorithm>
#include <vector>

#include "compiler/import/common/shape_ops.h"
#include "compiler/import/keras/cells.h"
#include "compiler/import/keras/windows.h"

namespace rnnvm::compiler::keras {
namespace {

Value Flatten(Call& c) {
  Value x = c.inputs[0].value;
  if (HasChannelsFirst(c) && x.rank() > 2) x = c.b.MoveAxis(x, 1, -1);
  return c.b.Reshape(x, {x.dim(0), Product(SubShape(x.shape(), 1))});
}

Value ReshapeLayer(Call& c) {
  const Value x = c.inputs[0].value;
  const auto sizes = c.config.Ints("target_shape");
  return c.b.Reshape(x, Joined({x.dim(0)}, {sizes.begin(), sizes.end()}));
}

Value Permute(Call& c) {
  const Value x = c.inputs[0].value;
  std::vector<int64_t> order = c.config.Ints("dims");
  order.insert(order.begin(), 0);
  return c.b.Transpose(x, NormalizeAxes(c.b, order, x.rank()));
}

Value RepeatVector(Call& c) {
  const Value x = c.inputs[0].value;
  RequireRank(c.b, x, 2, "the input");
  return c.b.BroadcastTo(c.b.Unsqueeze(x, 1),
                         {x.dim(0), c.config.Count("n"), x.dim(1)});
}

// Since Keras 3.4 a merged step is masked only if it is in all inputs. In Keras
// 2 one is enough, and in between the masks are lost.
bool UnitesMasks(const Call& c) { return c.Since(3, 4); }
bool LosesMasks(const Call& c) { return c.Since(3) && !UnitesMasks(c); }

Value MergedMask(Call& c) {
  if (LosesMasks(c)) return {};
  Value merged;
  for (const auto& [value, mask, identity] : c.inputs) {
    if (!mask && UnitesMasks(c)) return {};
    if (!mask) continue;
    merged = merged ? c.b.Map(UnitesMasks(c) ? Function::kOr : Function::kAnd,
                              {merged, mask})
                    : mask;
  }
  return merged;
}

Tensors Merge(Call& c, Function function) {
  Builder& b = c.b;
  int rank = 0;
  for (const Masked& input : c.inputs)
    rank = std::max(rank, input.value.rank());
  // Those releases also leave masked steps out of a product or an extreme.
  const bool skips = UnitesMasks(c) && function != Function::kAdd &&
                     function != Function::kSub;
  // Keras converts only floats to the layer's type.
  const bool are_integers =
      std::ranges::all_of(c.inputs, [&](const Masked& input) {
        const DType dtype = input.value.dtype();
        return !IsFloat(dtype) && dtype != DType::kBool &&
               dtype == c.inputs[0].value.dtype();
      });
  Masked total;
  for (size_t k = 0; k < c.inputs.size(); ++k) {
    Value x = are_integers ? c.inputs[k].value : c.Input(k);
    const Value mask = skips && x.rank() == rank ? c.inputs[k].mask : Value();
    while (b.ok() && x.rank() < rank) x = b.Unsqueeze(x, 1);
    if (function == Function::kMul) {
      if (mask) x = KeepWhere(b, mask, x, b.Scalar(1, x.dtype()));
    } else if (k > 0) {
      if (mask) x = KeepWhere(b, mask, x, total.value);
      if (total.mask) total.value = KeepWhere(b, total.mask, total.value, x);
    }
    if (k == 0) {
      total = {x, mask};
    } else {
      total = {b.Map(function, {total.value, x}),
               mask && total.mask ? b.Map(Function::kOr, {total.mask, mask})
                                  : Value()};
    }
  }
  if (function == Function::kMul && total.mask)
    total.value = KeepWhere(b, total.mask, total.value);
  return {{total.value, MergedMask(c)}};
}

Tensors Average(Call& c) {
  Tensors sum = Merge(c, Function::kAdd);
  sum[0].value = c.b.Div(c.b.Cast(sum[0].value, DType::kF32),
                         c.b.Scalar(static_cast<double>(c.inputs.size())));
  return sum;
}

Tensors Concatenate(Call& c) {
  Builder& b = c.b;
  const int axis = b.Axis(c.config.Int("axis"), c.inputs[0].value.rank());
  Values parts;
  Values masks;
  bool is_masked = false;
  for (const auto& [x, mask, identity] : c.inputs) {
    parts.push_back(x);
    is_masked |= static_cast<bool>(mask);
    const Shape column =
        Joined(SubShape(x.shape(), 0, std::max(x.rank() - 1, 0)), {1});
    masks.push_back(!mask                    ? b.Full(column, 1, DType::kBool)
                    : mask.rank() < x.rank() ? b.Unsqueeze(mask, mask.rank())
                                             : mask);
  }
  Masked result = {b.Concat(Promoted(b, parts), axis)};
  if (is_masked && !LosesMasks(c)) {
    result.mask = b.Reduce(UnitesMasks(c) ? reduce::kMax : reduce::kMin,
                           b.Concat(masks, axis), {-1}, false);
  }
  return {result};
}

// For each row of the batch, contracts one axis of each input.
Value Dot(Call& c) {
  Builder& b = c.b;
  const std::vector<int64_t> axes = c.config.Ints("axes");
  if (axes.empty() || c.inputs.size() != 2) return c.config.RefuseValue("axes");
  Values matrices;
  Shape shape = {c.Input().dim(0)};
  for (size_t k = 0; k < 2; ++k) {
    Value x =
        b.MoveAxis(c.Input(k), static_cast<int>(axes[k % axes.size()]), -1);
    if (x.rank() < 2) return b.Fail("the inputs need a batch axis and another");
    if (c.config.Flag("normalize"))
      x = UnitLength(b, x, {x.rank() - 1}, c.Since(3) ? 1e-7 : 1e-6);
    const Shape others = SubShape(x.shape(), 1, x.rank() - 1);
    matrices.push_back(b.Reshape(x, {x.dim(0), Product(others), x.dim(-1)}));
    shape = Joined(shape, others);
  }
  if (shape.size() == 1) shape.emplace_back(1);
  return b.Reshape(b.MatMul(matrices[0], SwapAxes(b, matrices[1], 1, 2)),
                   shape);
}

}  // namespace

void AddShapeLayers(LayerTable& table) {
  table["Flatten"] = {Flatten};
  table["Permute"] = {Permute};
  table["RepeatVector"] = {RepeatVector};
  table["Reshape"] = {ReshapeLayer};
}

void AddMergingLayers(LayerTable& table) {
  table["Add"] = {With(Merge, Function::kAdd)};
  table["Average"] = {Average};
  table["Concatenate"] = {Concatenate};
  table["Dot"] = {Dot};
  table["Maximum"] = {With(Merge, Function::kMax)};
  table["Minimum"] = {With(Merge, Function::kMin)};
  table["Multiply"] = {With(Merge, Function::kMul)};
  table["Subtract"] = {With(Merge, Function::kSub)};
}

}  // namespace rnnvm::compiler::keras
