// Turns (m * v).sum(axis), where v repeats along another axis, into a product
// of a matrix and a vector, which stores nothing in between. Only the order of
// the sum changes.

#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

ViewSpec SpecOf(Value value) {
  const Node* node = value.node();
  return node != nullptr && node->op == Op::kView
             ? node->spec
             : ViewSpec::Identity(value.shape());
}

bool RepeatsAlong(Value value, int axis) {
  if (value.dim(axis) == 1) return false;
  return value.is_constant() ? value.AsTensor().strides[axis] == 0
                             : SpecOf(value).axes[axis].source < 0;
}

}  // namespace

void MultiplySums(Node& node, Rewriter& rewriter) {
  // A longer sum needs the care that Reduce takes over rounding.
  constexpr int64_t kLongestSum = 1024;
  if (!node.Is(Opcode::kReduce) || node.ints[reduce::kKind] != reduce::kSum)
    return;
  const Value terms = node.inputs[0];
  const Value sums = node.outputs[0];
  const Node* maker = rewriter.SoleProducer(terms);
  if (maker == nullptr || terms.rank() != sums.rank() + 1 ||
      terms.dim(-1).bounds().high > kLongestSum || terms.dtype() != DType::kF32)
    return;
  const Value product = maker->op == Op::kView ? maker->inputs[0] : terms;
  const ViewSpec spec = SpecOf(terms);
  Values factors = OperandsOf(product, Function::kMul);
  if (factors.empty() || rewriter.SoleProducer(product) == nullptr ||
      !spec.IsPermutationOf(product.shape()))
    return;
  ir::Builder& b = rewriter.builder();
  for (Value& factor : factors) factor = b.View(factor, spec);
  for (int axis = sums.rank() - 1; axis >= 0; --axis) {
    for (int side = 0; side < 2; ++side) {
      const Value matrix = factors[1 - side];
      if (!RepeatsAlong(factors[side], axis) || RepeatsAlong(matrix, axis) ||
          RepeatsAlong(matrix, sums.rank()))
        continue;
      ViewSpec column = ViewSpec::Identity(terms.shape());
      column.axes.erase(column.axes.begin() + axis);
      column.axes.push_back({1});
      const Value result =
          b.MatMul(b.MoveAxis(matrix, axis, -2), b.View(factors[side], column));
      return rewriter.Replace(sums,
                              b.MoveAxis(b.Squeeze(result, -1), -1, axis));
    }
  }
}

}  // namespace rnnvm::passes
