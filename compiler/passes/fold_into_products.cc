// Fuses elementwise work into the GEMM or convolution before it: scales and
// shifts into its weights, and sums and activations into its epilogue. Only the
// rounding changes.

#include <algorithm>
#include <cmath>

#include "compiler/ir/view_analysis.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/rules.h"
#include "schema/map_code.h"

namespace rnnvm::passes {
namespace {

// GEMMs and convolutions share these operand positions.
static_assert(int{matmul::kB} == conv::kWeights &&
              int{matmul::kBias} == conv::kBias &&
              int{matmul::kActivation} == conv::kActivation);

// A product with no activation, whose only reader sees all of it.
struct Producer {
  const Node* node = nullptr;
  std::vector<const Node*>
      aliases;       // The views between it and its reader, last first.
  int channel = -1;  // The reader's axis of channels, if any.
};

std::optional<Producer> FindProducer(Value value, const Rewriter& rewriter) {
  Producer found;
  for (;; value = found.node->inputs[0]) {
    found.node = rewriter.SoleProducer(value);
    if (found.node == nullptr) return std::nullopt;
    if (found.node->op != Op::kReshape &&
        (found.node->op != Op::kView ||
         !found.node->spec.IsPermutationOf(found.node->inputs[0].shape()))) {
      break;
    }
    found.aliases.push_back(found.node);
  }
  const bool is_product = found.node->Is(Opcode::kMatMul);
  if ((!is_product && !found.node->Is(Opcode::kConv) &&
       !found.node->Is(Opcode::kConvTranspose)) ||
      found.node->ints[conv::kActivation] != 0) {
    return std::nullopt;
  }
  found.channel = is_product ? value.rank() - 1 : 1;
  for (auto it = found.aliases.rbegin();
       it != found.aliases.rend() && found.channel >= 0; ++it) {
    const Value from = (*it)->inputs[0];
    const Value to = (*it)->outputs[0];
    const auto& axes = (*it)->spec.axes;
    const auto moved =
        std::ranges::find(axes, found.channel, &ViewSpec::Axis::source);
    const bool stays_last = found.channel == from.rank() - 1 && to.rank() > 0 &&
                            from.dim(-1) == to.dim(-1) &&
                            ((*it)->op == Op::kReshape || to.dim(-1) == 1);
    found.channel = stays_last ? to.rank() - 1 : -1;
    if (moved != axes.end())
      found.channel = static_cast<int>(moved - axes.begin());
  }
  return found;
}

// Emits the changed node, followed by the views through which its reader saw
// the old one.
Value Reissue(const Producer& producer, const Node& changed,
              Rewriter& rewriter) {
  const Value old = producer.node->outputs[0];
  Value value = rewriter.Reissue(changed, old.dtype(), old.shape());
  for (auto it = producer.aliases.rbegin(); it != producer.aliases.rend();
       ++it) {
    value = (*it)->op == Op::kView
                ? rewriter.builder().View(value, (*it)->spec)
                : rewriter.builder().Reshape(value, (*it)->outputs[0].shape());
  }
  return value;
}

Value ScaleWeights(ir::Builder& b, const Node& node, Value scale) {
  const Value weights = node.operand(conv::kWeights);
  if (node.Is(Opcode::kMatMul)) return b.Mul(weights, scale);
  if (node.Is(Opcode::kConv))
    return b.Mul(weights, b.Reshape(scale, {-1, 1, 1, 1}));
  const int64_t groups = node.ints[conv::kGroups];
  const Value grouped = b.Reshape(
      weights, {groups, -1, weights.dim(1), weights.dim(2), weights.dim(3)});
  return b.Reshape(b.Mul(grouped, b.Reshape(scale, {groups, 1, -1, 1, 1})),
                   weights.shape());
}

// Whether weights that are multiplied by this stay within their type's range.
bool IsSafeScale(Value constant, compiler::WeightType type) {
  // f16 has few exponents, and loses digits below 6e-5.
  constexpr float kLargestForHalves = 16;
  const auto is_safe = [&](float x) {
    if (type != compiler::WeightType::kF16 || x == 0) return std::isfinite(x);
    return std::max(std::abs(x), 1 / std::abs(x)) <= kLargestForHalves;
  };
  const auto numbers = constant.AsFloats();
  return numbers && std::ranges::all_of(*numbers, is_safe);
}

// The product with `function`(product, vector) folded in.
std::optional<Node> WithAffine(ir::Builder& b, Node node, Function function,
                               Value vector, compiler::WeightType type) {
  // Only the weights of matrix products are compacted.
  if (!node.Is(Opcode::kMatMul)) type = compiler::WeightType::kF32;
  Value& bias = node.operand(conv::kBias);
  if (bias && !bias.is_constant()) return std::nullopt;
  if (function == Function::kAdd || function == Function::kSub) {
    bias = b.Map(function, {bias ? bias : b.Scalar(0), vector});
    return node;
  }
  if (function == Function::kDiv) vector = b.Div(b.Scalar(1), vector);
  if (!node.operand(conv::kWeights).is_constant() ||
      !IsSafeScale(vector, type) ||
      (node.Is(Opcode::kMatMul) && node.operand(matmul::kAddend))) {
    return std::nullopt;
  }
  node.operand(conv::kWeights) = ScaleWeights(b, node, vector);
  if (bias) bias = b.Mul(bias, vector);
  return node;
}

std::optional<Activation> AsActivation(const Node& map) {
  if (map.inputs.size() != 1 ||
      ir::StorageType(map.outputs[0].dtype()) != DType::kF32)
    return std::nullopt;
  const MapCode code(map);
  if (code.domain() == Domain::kFloat && code.size() == 2 &&
      code[0].function == Function::kSigmoid &&
      code[1].function == Function::kMul &&
      code[1].slots[0] != code[1].slots[1]) {
    return {{ActivationKind::kSilu}};
  }
  const std::optional<Application> applied = AsApplication(map.outputs[0]);
  if (!applied || !applied->operands[0].value) return std::nullopt;
  switch (applied->function) {
    case Function::kRelu:
      return {{ActivationKind::kRelu}};
    case Function::kTanh:
      return {{ActivationKind::kTanh}};
    case Function::kSigmoid:
      return {{ActivationKind::kSigmoid}};
    case Function::kLeakyRelu:
      if (applied->operands[1].value) return std::nullopt;
      return {{ActivationKind::kLeakyRelu, applied->operands[1].number}};
    default:
      return std::nullopt;
  }
}

Value FuseSum(const Values& terms, Rewriter& rewriter) {
  for (size_t side = 0; side < terms.size() && terms[0] != terms[1]; ++side) {
    const std::optional<Producer> producer =
        FindProducer(terms[side], rewriter);
    if (!producer || !producer->node->Is(Opcode::kMatMul) ||
        producer->node->operand(matmul::kAddend) ||
        std::ranges::count(producer->aliases, Op::kReshape, &Node::op) > 0) {
      continue;
    }
    Node changed = *producer->node;
    Value& addend = changed.operand(matmul::kAddend) = terms[1 - side];
    for (const Node* view : producer->aliases) {
      addend = rewriter.builder().View(
          addend, InversePermutation(view->spec, view->inputs[0].shape()));
    }
    return Reissue(*producer, changed, rewriter);
  }
  return {};
}

}  // namespace

void FoldAffine(Node& node, Rewriter& rewriter, compiler::WeightType type) {
  if (!node.Is(Opcode::kMap)) return;
  const Value result = node.outputs[0];
  const std::optional<Application> applied = AsApplication(result);
  if (!applied) return;
  const bool commutes = applied->function == Function::kAdd ||
                        applied->function == Function::kMul;
  if (!commutes && applied->function != Function::kSub &&
      applied->function != Function::kDiv)
    return;
  for (int side = 0; side < (commutes ? 2 : 1); ++side) {
    const auto producer = FindProducer(applied->operands[side].value, rewriter);
    if (!producer || producer->channel < 0) continue;
    const Value vector =
        ChannelVector(rewriter.builder(), applied->operands[1 - side],
                      producer->channel, result.dim(producer->channel));
    if (!vector) continue;
    if (const auto changed = WithAffine(rewriter.builder(), *producer->node,
                                        applied->function, vector, type)) {
      return rewriter.Replace(result, Reissue(*producer, *changed, rewriter));
    }
  }
}

void FuseEpilogue(Node& node, Rewriter& rewriter) {
  if (!node.Is(Opcode::kMap)) return;
  const Value result = node.outputs[0];
  const std::optional<Activation> activation = AsActivation(node);
  if (!activation) {
    return rewriter.Replace(
        result, FuseSum(OperandsOf(result, Function::kAdd), rewriter));
  }
  if (const std::optional<Producer> producer =
          FindProducer(node.inputs[0], rewriter)) {
    Node changed = *producer->node;
    changed.ints[conv::kActivation] = static_cast<int64_t>(activation->kind);
    changed.floats = {activation->alpha, activation->beta};
    rewriter.Replace(result, Reissue(*producer, changed, rewriter));
  }
}

}  // namespace rnnvm::passes
