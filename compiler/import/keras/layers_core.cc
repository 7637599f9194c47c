// Dense, embedding, masking and normalising layers, and those of training.

#include <algorithm>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/keras/cells.h"

namespace rnnvm::compiler::keras {
namespace {

// Keras saves a kernel with its low-rank update merged in.
void IgnoreLora(Call& c) { c.config.Ignore({"lora_rank", "lora_alpha"}); }

Value Dense(Call& c) {
  IgnoreLora(c);
  const Value x = c.Input();
  return BiasAndActivate(
      c, c.b.MatMul(x, c.Weight({x.dim(-1), c.config.Count("units")})));
}

Value EinsumDense(Call& c) {
  IgnoreLora(c);
  c.config.Ignore({"output_shape"});  // The weights' shapes show it.
  Value y = Einsum(c.b, c.config.String("equation"), {c.Input(), c.Weight()});
  if (c.config.Has("bias_axes")) {
    if (c.config.String("equation").ends_with("..."))
      return c.config.RefuseValue("equation");
    y = c.b.Add(y, c.Weight());
  }
  return Activate(c, c.config.Get("activation"), y);
}

Tensors Embedding(Call& c) {
  Builder& b = c.b;
  IgnoreLora(c);
  const Value tokens = c.inputs[0].value;
  const int64_t count = c.config.Count("input_dim");
  const Value table = c.Weight({count, c.config.Count("output_dim")});
  const Value indices = b.Cast(tokens, DType::kI64);
  // Only Keras 3 counts a negative one from the end, as Gather does.
  if (!c.Since(3)) b.CheckRange(indices, 0, count - 1, "token");
  c.config.RequireOff({"sparse", "use_one_hot_matmul"});
  Masked result = {b.Gather(table, indices, 0)};
  if (c.config.Flag("mask_zero"))
    result.mask = b.Map(Function::kNotEqual, {tokens, Like(b, tokens, 0)});
  return {result};
}

Tensors Masking(Call& c) {
  Builder& b = c.b;
  const Value x = c.Input();
  const Value padding = c.config.Floats("mask_value");
  const Value differs = b.Map(Function::kNotEqual, {x, padding});
  // Floats are reduced with SIMD, and bools are not.
  const Value most = b.Reduce(reduce::kMax, AsFloat(b, differs), {-1}, false);
  const Value mask = b.Cast(most, DType::kBool);
  return {{padding.AsUniform() == 0.0 ? x : KeepWhere(b, mask, x), mask}};
}

Value Unchanged(Call& c) {
  c.config.Ignore({"rate", "noise_shape", "stddev", "l1", "l2", "data_format"});
  return c.inputs[0].value;
}

// The axes of a layer's `axis` setting, along which its weights lie.
class WeightAxes {
 public:
  WeightAxes(Call& c, Value x) : c_(c), spread_(x.rank(), 1) {
    if (c.config.Has("axis"))
      axes_ = NormalizeAxes(c.b, c.config.Ints("axis"), x.rank());
    if (!c.b.ok()) axes_.clear();
    if (!std::ranges::is_sorted(axes_)) c.config.RefuseValue("axis");
    for (const int axis : axes_) spread_[axis] = x.dim(axis);
  }

  const std::vector<int>& axes() const { return axes_; }
  // Makes a weight broadcast against the input.
  Value Spread(Value weight) const {
    if (Product(weight.shape()) == 1) return c_.b.Reshape(weight, {});
    return c_.b.Reshape(weight,
                        SubShape(spread_, axes_.empty() ? 0 : axes_[0]));
  }
  // The next weight, or `fallback` if the setting `flag` is false.
  Value Next(const char* flag, double fallback) const {
    return c_.config.Flag(flag, true) ? Spread(c_.Weight())
                                      : c_.b.Scalar(fallback);
  }

 private:
  Call& c_;
  std::vector<int> axes_;
  Shape spread_;
};

Value Deviation(Call& c, Value variance) {
  return c.b.Map(Function::kSqrt,
                 {Shift(c.b, variance, c.config.Real("epsilon"))});
}

Value BatchNormalization(Call& c) {
  Builder& b = c.b;
  c.config.Ignore({"momentum", "synchronized", "fused", "renorm_clipping",
                   "renorm_momentum", "virtual_batch_size"});
  c.config.RequireOff({"renorm"});
  const WeightAxes along(c, c.Input());
  const Value gamma = along.Next("scale", 1);
  const Value beta = along.Next("center", 0);
  const Value mean = along.Spread(c.Weight());
  const Value factor = b.Div(gamma, Deviation(c, along.Spread(c.Weight())));
  return b.Add(b.Mul(c.Input(), factor), b.Sub(beta, b.Mul(mean, factor)));
}

Value LayerNormalization(Call& c) {
  Builder& b = c.b;
  c.config.RequireOff({"rms_scaling"});
  const Value x = c.Input();
  const WeightAxes along(c, x);
  const Value gamma = along.Next("scale", 1);
  const Value beta = along.Next("center", 0);
  const std::vector<int>& axes = along.axes();
  if (!axes.empty() && axes == AxesBetween(axes[0], x.rank()))
    return b.Normalize(x, axes[0], static_cast<float>(c.config.Real("epsilon")),
                       gamma, beta);
  const Value centred = b.Sub(x, Mean(b, x, axes, true));
  const Value normal =
      b.Div(centred, Deviation(c, Variance(b, x, axes, true, 0)));
  return b.Add(b.Mul(normal, gamma), beta);
}

Value RmsNormalization(Call& c) {
  Builder& b = c.b;
  const Value x = c.Input();
  const WeightAxes along(c, x);
  const Value power = Mean(b, Square(b, x), along.axes(), true);
  return b.Mul(b.Div(x, Deviation(c, power)), c.Weight());
}

Value GroupNormalization(Call& c) {
  Builder& b = c.b;
  if (c.inputs[0].mask && !c.Since(3))
    return b.Refuse("a mask is not supported here. Use LayerNormalization.");
  const auto axis = static_cast<int>(c.config.Int("axis"));
  const Value x = b.MoveAxis(c.Input(), axis, 1);
  const Value gamma = c.WeightIf("scale", {x.dim(1)});
  const Value beta = c.WeightIf("center", {x.dim(1)});
  const Expr groups =
      c.config.Int("groups") == -1 ? x.dim(1) : c.config.Count("groups");
  return b.MoveAxis(
      GroupNorm(b, x, groups, gamma, beta, c.config.Real("epsilon")), 1, axis);
}

Value Normalization(Call& c) {
  Builder& b = c.b;
  const Value x = c.Input();
  const WeightAxes along(c, x);
  const auto statistic = [&](const char* key) {
    return along.Spread(c.config.Has(key) ? c.config.Floats(key) : c.Weight());
  };
  const Value mean = statistic("mean");
  const Value deviation = Clamp(
      b, b.Map(Function::kSqrt, {statistic("variance")}), b.Scalar(1e-7), {});
  if (!c.config.Has("mean")) c.Weight();  // The number of samples that it saw.
  return c.config.Flag("invert") ? b.Add(mean, b.Mul(x, deviation))
                                 : b.Div(b.Sub(x, mean), deviation);
}

Value Rescaling(Call& c) {
  return c.b.Add(c.b.Mul(c.Input(), c.config.Floats("scale")),
                 c.config.Floats("offset"));
}

}  // namespace

Value UnitLength(Builder& b, Value x, const std::vector<int>& axes,
                 double smallest) {
  return b.Div(x, Clamp(b, Norm(b, x, 2, axes, true), b.Scalar(smallest), {}));
}

void AddCoreLayers(LayerTable& table) {
  using enum Lowering::Mask;
  table["Dense"] = {Dense, kKeeps, 1};
  table["EinsumDense"] = {EinsumDense, kOwn, 1};
  table["Embedding"] = {Embedding, kOwn, 1};
  table["Masking"] = {Masking};
  table["BatchNormalization"] = {BatchNormalization, kKeeps};
  table["GroupNormalization"] = {GroupNormalization, kKeeps};
  table["LayerNormalization"] = {LayerNormalization, kKeeps};
  table["RMSNormalization"] = {RmsNormalization, kOwn, 1};
  table["UnitNormalization"] = {
      [](Call& c) {
        return UnitLength(c.b, c.Input(), WeightAxes(c, c.Input()).axes(),
                          c.Since(3) ? 1e-12 : 1e-6);
      },
      kKeeps};
  table["Normalization"] = {Normalization, kKeepsSinceKeras3};
  table["Rescaling"] = {Rescaling, kKeepsSinceKeras3};
  table["Identity"] = table["InputLayer"] = {Unchanged, kKeepsSinceKeras3};
  for (const char* name :
       {"ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout",
        "GaussianNoise", "SpatialDropout1D", "SpatialDropout2D",
        "SpatialDropout3D"})
    table[name] = {Unchanged, kKeeps};
}

}  // namespace rnnvm::compiler::keras
