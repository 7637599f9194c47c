// Turns (m * v).sum(axis), where v repeats along another axis, into a product
// of a matrix and a vector, which stores nothing in between. Only the rounding
// changes.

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

// One position of an axis along which the value repeats.
Value WithoutAxis(ir::Builder& b, Value value, int axis) {
  ViewSpec spec = ViewSpec::Identity(value.shape());
  spec.axes.erase(spec.axes.begin() + axis);
  return b.View(value, spec);
}

// The sums along the last axis of matrix * vector, where the vector repeats
// along `axis`.
Value Contract(ir::Builder& b, Value matrix, Value vector, int axis) {
  const Value column = b.Unsqueeze(WithoutAxis(b, vector, axis), -1);
  const Value sums = b.MatMul(b.MoveAxis(matrix, axis, -2), column);
  return b.MoveAxis(b.Squeeze(sums, -1), -1, axis);
}

// The same, but a decay of the matrix's rows or columns is applied to the sums
// or to the vector. The decayed matrix then need not be stored for this.
Value ContractUndecayed(ir::Builder& b, Value matrix, Value vector, int axis) {
  const int last = matrix.rank() - 1;
  const bool is_view = matrix.node() && matrix.node()->op == Op::kView;
  const Values factors =
      OperandsOf(is_view ? matrix.node()->inputs[0] : matrix, Function::kMul);
  for (size_t side = 0; side < factors.size(); ++side) {
    const Value whole = b.View(factors[side], SpecOf(matrix));
    const Value decay = b.View(factors[1 - side], SpecOf(matrix));
    if (RepeatsAlong(whole, axis) || RepeatsAlong(whole, last)) continue;
    if (RepeatsAlong(decay, last)) {
      return b.Mul(Contract(b, whole, vector, axis),
                   WithoutAxis(b, decay, last));
    }
    if (RepeatsAlong(decay, axis)) {
      const Value decayed =
          b.Mul(WithoutAxis(b, vector, axis), WithoutAxis(b, decay, axis));
      return Contract(b, whole, b.Unsqueeze(decayed, axis), axis);
    }
  }
  return Contract(b, matrix, vector, axis);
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
      return rewriter.Replace(
          sums, ContractUndecayed(b, matrix, factors[side], axis));
    }
  }
}

}  // namespace rnnvm::passes
