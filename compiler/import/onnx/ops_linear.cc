// Matrix products and Fourier transforms.

#include <cstdint>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/fourier.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

// ONNX keeps real numbers, or the two parts of complex ones, in a last axis.
Value TransformPairs(Builder& b, Value x, int axis, const Expr& length,
                     const FourierOptions& options) {
  if (x.dim(-1) != 1 && x.dim(-1) != 2)
    return b.Fail("the last axis must have size 1 (real) or 2 (complex)");
  const ComplexValue z = Fourier(
      b, {b.Select(x, -1, 0), x.dim(-1) == 2 ? b.Select(x, -1, 1) : Value()},
      axis, length, options);
  return z.imaginary ? b.Stack({z.real, z.imaginary}, -1)
                     : b.Unsqueeze(z.real, -1);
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
  const Value length = n.OptionalInput(1);
  const Expr size = length                 ? b.ToExpr(length)
                    : inverse && one_sided ? 2 * x.dim(axis) - 2
                                           : x.dim(axis);
  NoteInteger(b, ir::Literal::Kind::kWindow, size, x.dim(axis));
  return TransformPairs(b, x, axis, size,
                        {inverse, one_sided, inverse ? 1.0 : 0.0});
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
  const Value frames =
      SwapAxes(b, Frames(b, signal, 1, size, (*hop)[0]), -1, -2);
  return TransformPairs(
      b, frames, 2, size,
      {.one_sided = n.Flag("onesided", true), .window = window});
}

Value WindowOperator(NodeContext& n, const std::vector<double>& coefficients) {
  const Expr size = n.b.ToExpr(n.Input(0));
  const Expr period = n.Flag("periodic", true) ? size : size - 1;
  return n.b.Cast(CosineWindow(n.b, size, period, coefficients),
                  n.Type("output_datatype", DType::kF32));
}

Value HammingWindow(NodeContext& n) {
  if (n.opset() < 29) return WindowOperator(n, {25.0 / 46, -21.0 / 46});
  return WindowOperator(n, {n.Float("alpha", 0.54f), -n.Float("beta", 0.46f)});
}

}  // namespace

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

void AddLinearOperators(OperatorTable& table) {
  table["BlackmanWindow"] = [](NodeContext& n) {
    return WindowOperator(n, {0.42, -0.5, 0.08});
  };
  table["DFT"] = DftOperator;
  table["Einsum"] = [](NodeContext& n) {
    return Einsum(n.b, n.String("equation"), n.InputsFrom(0));
  };
  table["Gemm"] = Gemm;
  table["HammingWindow"] = HammingWindow;
  table["HannWindow"] = [](NodeContext& n) {
    return WindowOperator(n, {0.5, -0.5});
  };
  table["MatMul"] = [](NodeContext& n) {
    return n.b.MatMul(n.Input(0), n.Input(1));
  };
  table["STFT"] = Stft;
}

}  // namespace rnnvm::compiler::onnx
