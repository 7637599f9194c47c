// Matrix products and Fourier transforms.

#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Value Gemm(NodeContext& n) {
  Builder& b = n.b;
  const auto matrix = [&](int index, const char* role, const char* flag) {
    const Value x = n.Input(index, role);
    RequireRank(b, x, 2, role);
    return n.Flag(flag) ? b.Transpose(x, {1, 0}) : x;
  };
  const Value left = matrix(0, "A", "transA");
  const Value product =
      Scale(b, b.MatMul(left, matrix(1, "B", "transB")), n.Float("alpha", 1));
  const Value addend = n.OptionalInput(2);
  const float beta = n.Float("beta", 1);
  return addend && beta != 0 ? b.Add(product, Scale(b, addend, beta)) : product;
}

Value DftOperator(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const auto given = n.KnownInts("axis", 2).value_or(
      std::vector<int64_t>{n.opset() < 20 ? 1 : -2});
  if (given.size() != 1) return b.Refuse("'axis' must be one number");
  const int axis = b.Axis(given[0], x.rank());
  const bool inverse = n.Flag("inverse");
  const bool one_sided = n.Flag("onesided");
  if (inverse && one_sided)
    return b.Refuse(
        "a one-sided inverse is not supported. Mirror the spectrum first.");
  const Value length = n.OptionalInput(1);
  const Expr size = length ? b.ToExpr(length) : x.dim(axis);
  NoteInteger(b, ir::Literal::Kind::kWindow, size, x.dim(axis));
  return b.MoveAxis(Dft(b, b.MoveAxis(x, axis, -2), size, one_sided, inverse),
                    -2, axis);
}

Value Stft(NodeContext& n) {
  Builder& b = n.b;
  Value signal = n.Input(0);
  if (signal.rank() == 2) signal = b.Unsqueeze(signal, 2);
  const auto hop = n.KnownInts("frame_step", 1);
  const Value window = n.OptionalInput(2);
  const Value length = n.OptionalInput(3);
  if (!hop || hop->size() != 1 || (!window && !length))
    return b.Refuse("it needs frame_step, and window or frame_length");
  const Expr size = length ? b.ToExpr(length) : window.dim(0);
  Value frames = Frames(b, signal, 1, size, (*hop)[0]);
  if (window) frames = b.Mul(frames, window);
  return Dft(b, SwapAxes(b, frames, -1, -2), size, n.Flag("onesided", true),
             /*inverse=*/false);
}

// A window that is the sum of coefficients[k] * cos(k * angle).
Value CosineWindow(NodeContext& n, const std::vector<double>& coefficients) {
  Builder& b = n.b;
  const Expr size = b.ToExpr(n.Input(0));
  const Value period =
      AsFloat(b, b.FromExpr(n.Flag("periodic", true) ? size : size - 1));
  const Value turns = b.Div(AsFloat(b, b.Iota(size)), period);
  Value window = b.Scalar(coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k) {
    window =
        b.Add(window, Scale(b,
                            b.Map(Function::kCos,
                                  {Scale(b, turns, 2 * std::numbers::pi * k)}),
                            coefficients[k]));
  }
  return b.Cast(window, n.Type("output_datatype", DType::kF32));
}

Value HammingWindow(NodeContext& n) {
  if (n.opset() < 29) return CosineWindow(n, {25.0 / 46, -21.0 / 46});
  return CosineWindow(n, {n.Float("alpha", 0.54f), -n.Float("beta", 0.46f)});
}

}  // namespace

void AddLinearOperators(OperatorTable& table) {
  table["BlackmanWindow"] = [](NodeContext& n) {
    return CosineWindow(n, {0.42, -0.5, 0.08});
  };
  table["DFT"] = DftOperator;
  table["Einsum"] = [](NodeContext& n) {
    return Einsum(n.b, n.String("equation"), n.InputsFrom(0));
  };
  table["Gemm"] = Gemm;
  table["HammingWindow"] = HammingWindow;
  table["HannWindow"] = [](NodeContext& n) {
    return CosineWindow(n, {0.5, -0.5});
  };
  table["MatMul"] = [](NodeContext& n) {
    return n.b.MatMul(n.Input(0), n.Input(1));
  };
  table["STFT"] = Stft;
}

}  // namespace rnnvm::compiler::onnx
