// Recognises a layer norm over the last axis that is spelled out as means,
// differences and a root, and takes in the scale and the bias after it. Only
// the rounding changes.

#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

using Operand = Application::Operand;

// Looks through what only adds or drops axes of size 1.
Value WithoutUnitViews(Value value) {
  while (value.node() != nullptr &&
         (value.node()->op == Op::kReshape || IsUnitView(value.node())))
    value = value.node()->inputs[0];
  return value;
}

// The values, one for each row in order, that `value` repeats along its last
// axis; else null.
Value RepeatedAlongRows(Value value) {
  const Node* view = value.node();
  if (view == nullptr || view->op != Op::kView || value.rank() == 0 ||
      view->spec.axes.back().source >= 0)
    return {};
  Node rows = *view;
  rows.spec.axes.pop_back();
  return IsUnitView(&rows) ? WithoutUnitViews(view->inputs[0]) : Value();
}

// What `value` is the mean of, along the last axis; else null.
Value Averaged(Value value) {
  const Node* node = value.node();
  return node != nullptr && node->Is(Opcode::kReduce) &&
                 node->ints[reduce::kKind] == reduce::kMean &&
                 node->inputs[0].rank() == value.rank() + 1
             ? node->inputs[0]
             : Value();
}

// x, if `value` is x minus the mean of its rows; else null. A variance takes
// the mean off twice.
Value Uncentred(Value value) {
  const auto once = [](Value centred) {
    const Values terms = OperandsOf(centred, Function::kSub);
    return !terms.empty() && Averaged(RepeatedAlongRows(terms[1])) == terms[0]
               ? terms[0]
               : Value();
  };
  const Value x = once(value);
  return once(x) ? once(x) : x;
}

Value Unsquared(Value value) {
  const Values factors = OperandsOf(value, Function::kMul);
  if (!factors.empty() && factors[0] == factors[1]) return factors[0];
  const std::vector<Operand> power = ArgumentsOf(value, Function::kPow);
  return !power.empty() && !power[1].value && power[1].number == 2
             ? power[0].value
             : Value();
}

// The operand of a square root, or with `inverse` of its reciprocal.
Value Radicand(Value value, bool inverse) {
  const std::vector<Operand> power = ArgumentsOf(value, Function::kPow);
  if (!power.empty() && !power[1].value &&
      power[1].number == (inverse ? -0.5F : 0.5F))
    return power[0].value;
  if (!inverse) {
    const Values root = OperandsOf(value, Function::kSqrt);
    return root.empty() ? Value() : root[0];
  }
  const std::vector<Operand> ratio = ArgumentsOf(value, Function::kDiv);
  return !ratio.empty() && !ratio[0].value && ratio[0].number == 1
             ? Radicand(ratio[1].value, false)
             : Value();
}

Value AsNorm(ir::Builder& b, Value centred, Value spread, bool inverse) {
  const Value x = Uncentred(centred);
  const std::vector<Operand> terms =
      ArgumentsOf(Radicand(RepeatedAlongRows(spread), inverse), Function::kAdd);
  if (!x || x.dtype() != DType::kF32 || terms.empty()) return {};
  const int number = terms[0].value ? 1 : 0;
  const Value variance = WithoutUnitViews(terms[1 - number].value);
  if (terms[number].value || !(terms[number].number >= 0) ||
      Uncentred(Unsquared(Averaged(variance))) != x)
    return {};
  return b.Normalize(x, -1, terms[number].number, {}, {});
}

Value WithScaleOrBias(Value normed, const Operand& operand, int position,
                      Rewriter& rewriter) {
  const Node* norm = rewriter.SoleProducer(normed);
  if (norm == nullptr || !norm->Is(Opcode::kNormalize) ||
      norm->operand(position) || norm->operand(normalize::kBias))
    return {};
  Node changed = *norm;
  changed.operand(position) = ChannelVector(rewriter.builder(), operand,
                                            normed.rank() - 1, normed.dim(-1));
  if (!changed.operand(position)) return {};
  return rewriter.Reissue(changed, normed.dtype(), normed.shape());
}

}  // namespace

void RecognizeNorm(Node& node, Rewriter& rewriter) {
  if (!node.Is(Opcode::kMap) || node.outputs[0].dtype() != DType::kF32) return;
  const std::optional<Application> applied = AsApplication(node.outputs[0]);
  if (!applied) return;
  const auto& [function, operands] = *applied;
  ir::Builder& b = rewriter.builder();
  Value norm;
  if (function == Function::kDiv) {
    const Value spread = operands[1].value;
    norm = AsNorm(b, operands[0].value, spread, /*inverse=*/false);
    // Python reads `scale * centred / spread` from the left.
    const Values factors = OperandsOf(operands[0].value, Function::kMul);
    for (size_t side = 0; side < factors.size() && !norm; ++side) {
      norm = AsNorm(b, factors[side], spread, /*inverse=*/false);
      if (norm) norm = b.Mul(norm, factors[1 - side]);
    }
  }
  const bool multiplies = function == Function::kMul;
  for (int side = 0;
       side < 2 && !norm && (multiplies || function == Function::kAdd);
       ++side) {
    const Value first = operands[side].value;
    const Operand& second = operands[1 - side];
    if (multiplies) norm = AsNorm(b, first, second.value, /*inverse=*/true);
    if (!norm && first) {
      norm = WithScaleOrBias(first, second,
                             multiplies ? normalize::kScale : normalize::kBias,
                             rewriter);
    }
  }
  rewriter.Replace(node.outputs[0], norm);
}

}  // namespace rnnvm::passes
