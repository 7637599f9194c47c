// Convolution, pooling and resizing.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/resize.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Value MaxPool(NodeContext& n) {
  n.Ignore("storage_order");  // It concerns the indices, which are refused.
  const Value x = n.Input(0);
  return Pool(n.b, pool::kMax, x, ReadPooling(n, x));
}

Value AveragePoolOperator(NodeContext& n) {
  const Value x = n.Input(0);
  const Pooling pooling = ReadPooling(n, x);
  const bool count_padding = n.Flag("count_include_pad");
  const std::vector<int64_t>& dilations = pooling.options.dilations;
  // Without dilations PyTorch's rule decides, which ONNX Runtime follows.
  if (pooling.ceil_mode && count_padding &&
      std::ranges::count(dilations, 1) != dilations.size()) {
    return n.b.Refuse(
        "with dilations, ceil_mode and count_include_pad together, ONNX and "
        "ONNX Runtime divide by different counts. Pad the input instead of "
        "using ceil_mode.");
  }
  return AveragePool(n.b, x, pooling, count_padding);
}

Value LpPool(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const double order = n.Int("p", 2);
  const Value powers =
      b.Map(Function::kPow, {b.Map(Function::kAbs, {x}), Like(b, x, order)});
  return b.Map(Function::kPow, {Pool(b, pool::kSum, powers, ReadPooling(n, x)),
                                Like(b, x, 1 / order)});
}

Lowering GlobalPool(reduce::Kind kind) {
  return [kind](NodeContext& n) {
    const Value x = n.Input(0);
    return n.b.Reduce(kind, x, AxesBetween(2, x.rank()), /*keep_axes=*/true);
  };
}

Value GlobalLpPool(NodeContext& n) {
  const Value x = n.Input(0);
  return Norm(n.b, x, n.Int("p", 2), AxesBetween(2, x.rank()),
              /*keep_axes=*/true);
}

Value ResizeByScales(NodeContext& n, Value x, const std::vector<int>& axes,
                     Value scales, const Interpolation& how) {
  const auto known = n.Has("scales") ? n.Floats("scales") : scales.AsFloats();
  if (!known)
    return n.b.Refuse(
        "'scales' must be known while compiling. Make it a constant, or give "
        "'sizes'.");
  n.b.CheckEqual(known->size(), axes.size(), "the number of scales");
  Shape sizes;
  Expr keeps_shape = 1;
  for (size_t k = 0; k < axes.size() && n.b.ok(); ++k) {
    sizes.push_back(ScaledSize(n.b, x.dim(axes[k]), (*known)[k], DType::kF32));
    keeps_shape = And(keeps_shape, Equal(sizes[k], x.dim(axes[k])));
  }
  for (size_t k = 0; k < axes.size() && n.b.ok(); ++k) {
    // Before opset 11 there is no nearest_mode, and shrinking rounds up.
    Interpolation each = how;
    each.ignores_scale = keeps_shape;  // ONNX Runtime then copies.
    if (n.opset() < 11 && (*known)[k] < 1)
      each.rounding = Interpolation::Rounding::kCeil;
    x = ResizeAxis(n.b, x, axes[k], sizes[k], (*known)[k], each);
  }
  return x;
}

Value ResizeToSizes(NodeContext& n, Value x, const std::vector<int>& axes,
                    Shape sizes, int policy, const Interpolation& how) {
  n.b.CheckEqual(sizes.size(), axes.size(), "the number of sizes");
  if (!n.b.ok()) return {};
  std::optional<double> scale;
  if (policy != 0) {
    std::vector<double> before;
    for (size_t k = 0; k < axes.size(); ++k) {
      const auto pair = ir::AsConstants({x.dim(axes[k]), sizes[k]});
      if (!pair || (*pair)[0] == 0)
        return n.b.Refuse(
            "keep_aspect_ratio_policy needs fixed sizes. Give them with "
            "--input.");
      before.push_back((*pair)[0]);
      const double ratio = (*pair)[1] / before.back();
      scale = policy == 1 ? std::min(scale.value_or(ratio), ratio)
                          : std::max(scale.value_or(ratio), ratio);
    }
    for (size_t k = 0; k < axes.size(); ++k)
      sizes[k] = std::llround(*scale * before[k]);
  }
  for (size_t k = 0; k < axes.size(); ++k)
    x = ResizeAxis(n.b, x, axes[k], sizes[k], scale, how);
  return x;
}

// Upsample, and Resize in opset 10.
Value OldResize(NodeContext& n) {
  const Value x = n.Input(0);
  const Interpolation how{
      .mode = n.Choice("mode", {"nearest", "linear", "bilinear"}) == 0
                  ? Interpolation::Mode::kNearest
                  : Interpolation::Mode::kLinear,
      .coordinates = Interpolation::Coordinates::kAsymmetric,
      .rounding = Interpolation::Rounding::kFloor};
  return ResizeByScales(n, x, AxesBetween(0, x.rank()), n.OptionalInput(1),
                        how);
}

Value Resize(NodeContext& n) {
  if (n.opset() < 11) return OldResize(n);
  // These serve only tf_crop_and_resize, which is refused.
  n.Ignore("extrapolation_value");
  n.OptionalInput(1);
  if (n.Flag("antialias"))
    return n.b.Refuse("antialias is not supported. Export without it.");
  const Interpolation how{
      .mode = static_cast<Interpolation::Mode>(
          n.Choice("mode", {"nearest", "linear", "cubic"})),
      .coordinates = static_cast<Interpolation::Coordinates>(
          n.Choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                    "tf_half_pixel_for_nn", "align_corners", "asymmetric"})),
      .rounding = static_cast<Interpolation::Rounding>(n.Choice(
          "nearest_mode",
          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      .cubic_coefficient = n.Float("cubic_coeff_a", -0.75f),
      .exclude_outside = n.Flag("exclude_outside")};
  const int policy = n.Choice("keep_aspect_ratio_policy",
                              {"stretch", "not_larger", "not_smaller"});
  const Value x = n.Input(0);
  const std::vector<int> axes =
      n.Has("axes") ? NormalizeAxes(n.b, n.Ints("axes"), x.rank())
                    : AxesBetween(0, x.rank());
  const Value scales = n.OptionalInput(2);
  const Value sizes = n.OptionalInput(3);
  if (scales && Product(scales.shape()) != 0)
    return ResizeByScales(n, x, axes, scales, how);
  if (!sizes) return n.b.Refuse("it needs 'scales' or 'sizes'");
  return ResizeToSizes(n, x, axes, n.b.ToExprs(sizes), policy, how);
}

}  // namespace

void AddSpatialOperators(OperatorTable& table) {
  table["AveragePool"] = AveragePoolOperator;
  table["Conv"] = [](NodeContext& n) {
    return Convolve(n, n.Input(0, "X"), n.Input(1, "W"), n.OptionalInput(2));
  };
  table["ConvTranspose"] = [](NodeContext& n) {
    return ConvolveTransposed(n, n.Input(0, "X"), n.Input(1, "W"),
                              n.OptionalInput(2));
  };
  table["GlobalAveragePool"] = GlobalPool(reduce::kMean);
  table["GlobalLpPool"] = GlobalLpPool;
  table["GlobalMaxPool"] = GlobalPool(reduce::kMax);
  table["LpPool"] = LpPool;
  table["MaxPool"] = MaxPool;
  table["Resize"] = Resize;
  table["Upsample"] = OldResize;
}

}  // namespace rnnvm::compiler::onnx
