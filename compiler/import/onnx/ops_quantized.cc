// Quantized operators. Their arithmetic is done in floats.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

// The axis of the parameters, which is checked only if they have one.
int ParameterAxis(NodeContext& n) {
  return std::clamp<int64_t>(n.Int("axis", 1), -kMaxRank - 1, kMaxRank);
}

// Repeats a blocked parameter to the shape of `x`.
Value Unblocked(NodeContext& n, Value parameter, Value x) {
  const int64_t block = n.Int("block_size", 0);
  if (block <= 0 || !parameter) return parameter;
  const int axis = n.b.Axis(ParameterAxis(n), x.rank());
  return n.b.Gather(parameter,
                    n.b.Div(n.b.Iota(x.dim(axis)), n.b.FromExpr(block)), axis);
}

Value DequantizeLinear(NodeContext& n) {
  const Value x = n.Input(0);
  const Value scale = Unblocked(n, n.Input(1), x);
  const Value real = Dequantize(
      n.b, x, scale, Unblocked(n, n.OptionalInput(2), x), ParameterAxis(n));
  return n.b.Cast(real, n.Type("output_dtype", scale.dtype()));
}

Value QuantizeLinear(NodeContext& n) {
  n.Ignore("saturate");  // It concerns only 8-bit floats, which are refused.
  const Value x = n.Input(0);
  const Value scale = Unblocked(n, n.Input(1), x);
  const Value zero_point = Unblocked(n, n.OptionalInput(2), x);
  return Quantize(
      n.b, x, scale, zero_point, ParameterAxis(n),
      n.Type("output_dtype", zero_point ? zero_point.dtype() : DType::kU8));
}

Items DynamicQuantizeLinear(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const std::vector<int> axes = AxesBetween(0, x.rank());
  const Value zero = b.Scalar(0);
  const Value low =
      Clamp(b, b.Reduce(reduce::kMin, x, axes, /*keep_axes=*/false), {}, zero);
  const Value high =
      Clamp(b, b.Reduce(reduce::kMax, x, axes, /*keep_axes=*/false), zero, {});
  const Value quantum = b.Div(b.Sub(high, low), b.Scalar(255));
  const Value scale =
      b.Where(b.Map(Function::kEqual, {quantum, zero}), b.Scalar(1), quantum);
  const Value zero_point =
      Quantize(b, b.Map(Function::kNeg, {low}), scale, {}, 0, DType::kU8);
  return Values{Quantize(b, x, scale, zero_point, 0, DType::kU8), scale,
                zero_point};
}

// Dequantizes input `index`. `scale` and `zero_point` are input positions.
Value RealInput(NodeContext& n, int index, std::optional<int> scale,
                int zero_point, int axis) {
  return Dequantize(n.b, n.Input(index), scale ? n.Input(*scale) : Value(),
                    n.OptionalInput(zero_point), axis);
}

Value MatMulInteger(NodeContext& n) {
  const Value left = RealInput(n, 0, {}, 2, -2);
  return n.b.Cast(n.b.MatMul(left, RealInput(n, 1, {}, 3, -1)), DType::kI32);
}

Value ConvInteger(NodeContext& n) {
  const Value x = RealInput(n, 0, {}, 2, 1);
  return n.b.Cast(Convolve(n, x, RealInput(n, 1, {}, 3, 0), {}), DType::kI32);
}

Value QLinearMatMul(NodeContext& n) {
  const Value left = RealInput(n, 0, 1, 2, -2);
  const Value product = n.b.MatMul(left, RealInput(n, 3, 4, 5, -1));
  return Quantize(n.b, product, n.Input(6), n.Input(7), -2, n.Input(7).dtype());
}

Value QLinearConv(NodeContext& n) {
  const Value x = RealInput(n, 0, 1, 2, 1);
  const Value weights = RealInput(n, 3, 4, 5, 0);
  Value bias = n.OptionalInput(8);
  if (bias)
    bias = Dequantize(n.b, bias, n.b.Mul(n.Input(1), n.Input(4)), {}, 0);
  return Quantize(n.b, Convolve(n, x, weights, bias), n.Input(6), n.Input(7), 1,
                  n.Input(7).dtype());
}

Value PlusBias(NodeContext& n, Value product, int index) {
  const Value bias = n.OptionalInput(index);
  return bias ? n.b.Add(product, bias) : product;
}

Value DynamicQuantizeMatMul(NodeContext& n) {
  n.b.graph().is_quantized = true;
  return PlusBias(n, n.b.MatMul(n.Input(0), RealInput(n, 1, 2, 3, -1)), 4);
}

Value MatMulIntegerToFloat(NodeContext& n) {
  n.b.graph().is_quantized = true;
  const Value left = RealInput(n, 0, 2, 4, -2);
  return PlusBias(n, n.b.MatMul(left, RealInput(n, 1, 3, 5, -1)), 6);
}

}  // namespace

void AddQuantizedOperators(OperatorTable& table) {
  table["ConvInteger"] = ConvInteger;
  table["DequantizeLinear"] = DequantizeLinear;
  table["DynamicQuantizeLinear"] = DynamicQuantizeLinear;
  table["MatMulInteger"] = MatMulInteger;
  table["QLinearConv"] = QLinearConv;
  table["QLinearMatMul"] = QLinearMatMul;
  table["QuantizeLinear"] = QuantizeLinear;
  table["com.microsoft.DynamicQuantizeMatMul"] = DynamicQuantizeMatMul;
  table["com.microsoft.MatMulIntegerToFloat"] = MatMulIntegerToFloat;
}

}  // namespace rnnvm::compiler::onnx
