#include "compiler/import/common/size_literals.h"

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/import/common/shape_ops.h"
#include "compiler/ir/unrolled.h"

namespace rnnvm::compiler {

using ir::Literal;

Expr WithSize(const ir::Graph& graph, const Expr& x, const Expr& varied,
              int64_t size) {
  return AsExported(graph, x.Substitute([&](int id) {
    return varied.AsSymbol() == id ? std::optional<Expr>(size) : std::nullopt;
  }));
}

void NoteSlice(Builder& b, const Shape& shape, int axis, const Expr& start,
               const Expr& end, const ir::ViewSpec& spec) {
  if (!b.ok()) return;
  for (const auto& [kind, bound] : {std::pair(Literal::Kind::kStart, start),
                                    std::pair(Literal::Kind::kEnd, end)}) {
    if (const auto known = bound.AsConstant())
      b.Note({kind, static_cast<double>(*known), shape[axis],
              spec.axes[axis].size});
  }
  // In a trace, x[T - 4:] says no more than x[-4:].
  if (const auto back = (start - shape[axis]).AsConstant();
      back && *back < 0 && !start.IsConstant())
    b.Note({Literal::Kind::kStart, static_cast<double>(*back), shape[axis],
            spec.axes[axis].size});
  NoteInteger(b, Literal::Kind::kWindow, spec.axes[axis].step, shape[axis]);
}

void NoteInteger(Builder& b, Literal::Kind kind, const Expr& number,
                 const Expr& axis) {
  if (const auto known = number.AsConstant())
    b.Note({kind, static_cast<double>(*known), axis});
}

void NoteReshape(Builder& b, Value x, Value result) {
  const ir::Node* node = result.node();
  if (result != x && node != nullptr && node->op == ir::Op::kReshape)
    b.Note({.kind = Literal::Kind::kSize, .operand = result});
}

void NoteFill(Builder& b, Value fill) {
  if (b.graph().changed_sizes.empty()) return;
  if (const auto number = fill.AsUniform(); number && *number > kSmallSize)
    b.Note({Literal::Kind::kSize, *number});
}

void NoteExpansion(Builder& b, Value x, const Shape& shape) {
  // Zeros are usually an initial state, whose sizes may match by coincidence.
  if (b.graph().changed_sizes.empty() || x.AsUniform() == 0) return;
  NoteFill(b, x);
  for (int k = 1; k <= shape.size(); ++k) {
    if (x.dim(-k).bounds().high <= 1)
      NoteInteger(b, Literal::Kind::kSize, shape[shape.size() - k]);
  }
}

void NoteZeros(Builder& b, const Shape& shape) {
  for (const Expr& size : shape) {
    if (const auto known = size.AsConstant())
      b.Note({.kind = Literal::Kind::kZeros,
              .number = static_cast<double>(*known),
              .shape = shape});
  }
}

void ForgetZeros(Builder& b, Value zeros) {
  std::erase_if(b.graph().literals, [&](const Literal& literal) {
    // A cell's state has gained a leading axis of layers since it was noted.
    return literal.kind == Literal::Kind::kZeros &&
           (literal.shape == zeros.shape() ||
            (zeros.dim(0) == 1 && literal.shape == SubShape(zeros.shape(), 1)));
  });
}

void NoteArithmetic(Builder& b, Function function, const Values& operands) {
  for (const Value operand : operands) {
    if (b.graph().changed_sizes.empty() || operand.rank() < 2 ||
        !operand.is_float() || !operand.AsUniform())
      continue;
    for (const Expr& size : operand.shape())
      NoteInteger(b, Literal::Kind::kUniform, size);
  }
  const bool is_factor = function == Function::kMul ||
                         function == Function::kDiv ||
                         function == Function::kPow;
  // Floats are compared with round thresholds, and integers with lengths.
  if (!is_factor && function != Function::kAdd && function != Function::kSub &&
      operands[0].is_float())
    return;
  for (size_t k = 0; k < 2 && !b.graph().changed_sizes.empty(); ++k) {
    const std::optional<double> number = operands[k].AsUniform();
    if (!number || operands[1 - k].is_constant()) continue;
    auto kind = is_factor ? Literal::Kind::kFactor : Literal::Kind::kTerm;
    if (function == Function::kDiv && k == 1) kind = Literal::Kind::kDivisor;
    b.Note({.kind = kind, .number = *number, .operand = operands[1 - k]});
  }
}

}  // namespace rnnvm::compiler
