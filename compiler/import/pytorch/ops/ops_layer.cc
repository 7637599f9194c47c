// Matrix products and normalisations.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "compiler/import/common/advice.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

Value Product(Call& call) {
  const Value left = call.Input();
  return call.b.MatMul(left, call.TensorAt(1));
}

Value AddedProduct(Call& call) {
  Builder& b = call.b;
  const Value left = call.TensorAt(1);
  const Value product =
      Scale(b, b.MatMul(left, call.TensorAt(2)), call.Number(4, "alpha", 1));
  const Value addend = call.Input();
  const double beta = call.Number(3, "beta", 1);
  return beta == 0 ? product : b.Add(product, Scale(b, addend, beta));
}

// Keeps packed data padded, since each row is transformed on its own.
Object RowWiseLinear(Call& call, Value weights, Value bias) {
  const Object input = call.Get(0);
  if (!input.Is<Packed>() || input.As<Packed>()->padded.rank() < 3)
    return Linear(call.b, call.Input(), weights, bias);
  Packed packed = *input.As<Packed>();
  packed.padded = Linear(call.b, packed.padded, weights, bias);
  packed.is_zero_padded = false;
  packed.storage.reset();
  return packed;
}

// Packed weights were loaded as (weights, bias) in floats.
Object QuantizedLinear(Call& call) {
  call.IgnoreFrom(2);  // It concerns quantizing the input, which stays a float.
  const Objects packed = call.ItemsAt(1, "");
  if (packed.size() != 2)
    return call.b.Refuse(
        "the packed weights are malformed. Save the model again.");
  return RowWiseLinear(
      call, ToValue(call.heap, packed[0]),
      packed[1].Is<None>() ? Value() : ToValue(call.heap, packed[1]));
}

Value Bilinear(Call& call) {
  const Value product =
      Einsum(call.b, "...i,oij,...j->...o",
             {call.Input(), call.TensorAt(2, "weight"), call.TensorAt(1)});
  const Value bias = call.OptionalTensor(3, "bias");
  return bias ? call.b.Add(product, bias) : product;
}

// The product of three tensors, each with new axes at the listed positions.
Value Trilinear(Call& call) {
  call.IgnoreFrom(7);  // It says which axis to loop over.
  Value product;
  for (int index = 0; index < 3; ++index) {
    Value factor = call.TensorAt(index);
    factor = InsertAxes(call.b, factor, call.Integers(3 + index, ""));
    product = product ? call.b.Mul(product, factor) : factor;
  }
  return Sum(call.b, product,
             NormalizeAxes(call.b, call.Integers(6, "sumdim"), product.rank()),
             /*keep_axes=*/false);
}

Value EinsumOperator(Call& call) {
  call.IgnoreFrom(2);  // The order of contraction is ours to choose.
  Values operands;
  for (const Object& item : call.ItemsAt(1, "tensors"))
    operands.push_back(ToValue(call.heap, item));
  return Einsum(call.b, call.String(0, "equation", ""), operands);
}

// Checks normalized_shape against the last axes, and returns the first of them.
int FirstNormalizedAxis(Call& call, Value x) {
  const Shape shape = call.Sizes(1, "normalized_shape");
  const int first = call.b.Axis(-static_cast<int>(shape.size()), x.rank());
  for (size_t k = 0; k < shape.size(); ++k)
    call.b.CheckEqual(x.dim(first + k), shape[k], "a normalised size");
  return first;
}

Value LayerNorm(Call& call) {
  call.IgnoreFrom(5);  // cudnn_enable
  const Value x = call.Input();
  const int first = FirstNormalizedAxis(call, x);
  return call.b.Normalize(x, first, call.Number(4, "eps", kDefaultEpsilon),
                          call.OptionalTensor(2, "weight"),
                          call.OptionalTensor(3, "bias"));
}

Value RmsNormOperator(Call& call) {
  const Value x = call.Input();
  const int first = FirstNormalizedAxis(call, x);
  return RmsNorm(call.b, x, first, call.OptionalTensor(2, "weight"),
                 call.Number(3, "eps", std::numeric_limits<float>::epsilon()));
}

// `training` is the position of that flag, if any. Momentum and eps follow it.
Value ChannelNorm(Call& call, std::optional<int> training, bool per_instance) {
  Builder& b = call.b;
  const int momentum = training ? *training + 1 : 5;
  const Value x = call.Input();
  const Value weight = call.OptionalTensor(1, "weight");
  const Value bias = call.OptionalTensor(2, "bias");
  const double epsilon = call.Number(momentum + 1, "eps");
  call.IgnoreFrom(momentum);  // Momentum and the cuDNN flag do not matter.
  const bool has_statistics = training != 3 && call.Has(3, "running_mean");
  if (!training || !call.Flag(*training, "training"))
    return BatchNorm(b, x, call.TensorAt(3), call.TensorAt(4), weight, bias,
                     epsilon);
  if (has_statistics)
    return Refuse(b, "the normalisation was saved in training mode. ",
                  kTrainingRemedy);
  if (per_instance) return GroupNorm(b, x, x.dim(1), weight, bias, epsilon);
  const Value normal = b.Normalize(SwapAxes(b, x, 0, 1), 1, epsilon, {}, {});
  return ScaleChannels(b, SwapAxes(b, normal, 0, 1), weight, bias);
}

Value GroupNormOperator(Call& call) {
  call.IgnoreFrom(5);  // cudnn_enabled
  return GroupNorm(call.b, call.Input(), call.Size(1, "num_groups"),
                   call.OptionalTensor(2, "weight"),
                   call.OptionalTensor(3, "bias"),
                   call.Number(4, "eps", kDefaultEpsilon));
}

Value NativeGroupNorm(Call& call) {
  call.IgnoreFrom(3);  // The next three repeat the input's shape.
  return GroupNorm(call.b, call.Input(), call.Size(6, "group"),
                   call.OptionalTensor(1, "weight"),
                   call.OptionalTensor(2, "bias"), call.Number(7, "eps"));
}

// The native forms also return two statistics, which only gradients need.
Lowering Native(const std::function<Value(Call&)>& normalize) {
  return [normalize](Call& call) {
    const Poison statistic{
        "the saved statistics of a normalisation are not supported. Compute "
        "them with torch.var_mean."};
    return Tuple({normalize(call), statistic, statistic});
  };
}

// The 2-norm over all axes but one, or with -1 over all.
Value NormExcept(Builder& b, Value x, double order, int64_t axis) {
  std::vector<int> axes = AxesBetween(0, x.rank());
  if (axis != -1) std::erase(axes, b.Axis(axis, x.rank()));
  return Norm(b, x, order, axes, /*keep_axes=*/axis != -1);
}

Value WeightNorm(Call& call) {
  const Value direction = call.Input();
  const Value norm =
      NormExcept(call.b, direction, 2, call.Integer(2, "dim", 0));
  return call.b.Mul(direction, call.b.Div(call.TensorAt(1, "g"), norm));
}

}  // namespace

void AddLayerOperators(OperatorTable& table) {
  for (const char* name : {"_sparse_mm", "bmm", "dot", "matmul", "mm", "mv"})
    table[name] = Product;
  for (const char* name : {"_sparse_addmm", "addmm", "addmv", "baddbmm"})
    table[name] = AddedProduct;
  table["_native_batch_norm_legit"] = Native([](Call& call) {
    return ChannelNorm(call, call.Get(3).Is<Bool>() ? 3 : 5,
                       /*per_instance=*/false);
  });
  table["_native_batch_norm_legit_no_training"] = Native(
      [](Call& call) { return ChannelNorm(call, {}, /*per_instance=*/false); });
  table["_trilinear"] = Trilinear;
  table["_weight_norm"] = WeightNorm;
  table["_weight_norm_interface"] = [](Call& call) {
    return Tuple({WeightNorm(call), NormExcept(call.b, call.Input(), 2,
                                               call.Integer(2, "dim", 0))});
  };
  table["batch_norm"] = With(ChannelNorm, 5, /*per_instance=*/false);
  table["bilinear"] = Bilinear;
  table["einsum"] = EinsumOperator;
  table["group_norm"] = GroupNormOperator;
  table["instance_norm"] = With(ChannelNorm, 5, /*per_instance=*/true);
  table["layer_norm"] = LayerNorm;
  table["linear"] = [](Call& call) {
    return RowWiseLinear(call, call.TensorAt(1, "weight"),
                         call.OptionalTensor(2, "bias"));
  };
  table["native_batch_norm"] = table["_native_batch_norm_legit"];
  table["native_group_norm"] = Native(NativeGroupNorm);
  table["native_layer_norm"] = Native(LayerNorm);
  table["norm_except_dim"] = [](Call& call) {
    return NormExcept(call.b, call.Input(), call.Number(1, "pow", 2),
                      call.Integer(2, "dim", 0));
  };
  table["outer"] = [](Call& call) {
    return Einsum(call.b, "i,j->ij", {call.Input(), call.TensorAt(1)});
  };
  table["quantized::linear_dynamic"] = table["quantized::linear_dynamic_fp16"] =
      QuantizedLinear;
  table["rms_norm"] = RmsNormOperator;
}

}  // namespace rnnvm::compiler::torch
