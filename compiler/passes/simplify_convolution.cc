// A convolution reads zeros outside its input, so it needs no padded copy. One
// with a single tap is a matrix product over the channels.

#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

Value AbsorbPadding(const Node& node, Rewriter& rewriter) {
  Value padded = node.inputs[0];
  ViewSpec seen = ViewSpec::Identity(padded.shape());
  if (const Node* view = padded.node();
      view != nullptr && view->op == Op::kView) {
    seen = view->spec;
    padded = view->inputs[0];
  }
  const Node* pad = padded.node();
  if (pad == nullptr || pad->op != Op::kUpdate ||
      pad->inputs[0].AsUniform() != 0.0F ||
      pad->inputs[1].rank() != padded.rank() ||
      !seen.IsPermutationOf(padded.shape())) {
    return {};
  }
  const Value inner = pad->inputs[1];
  Node conv = node;
  std::vector<bool> is_spatial(padded.rank());
  for (int axis = 0; axis < seen.axes.size(); ++axis) {
    const int source = seen.axes[axis].source;
    if (source < 0 || axis < 2) continue;
    is_spatial[source] = true;
    seen.axes[axis].size = inner.dim(source);
    Expr& before = conv.scalars[window::kPadTop + axis - 2];
    before = before + pad->spec.starts[source];
  }
  for (int axis = 0; axis < padded.rank(); ++axis) {
    const ViewSpec::Axis& placed = pad->spec.axes[axis];
    if ((placed.size != 1 && (placed.source != axis || placed.step != 1)) ||
        (!is_spatial[axis] && placed.size != padded.dim(axis))) {
      return {};
    }
  }
  conv.inputs[0] = rewriter.builder().View(inner, seen);
  return rewriter.Reissue(conv, node.outputs[0].dtype(),
                          node.outputs[0].shape());
}

Value AsProduct(const Node& node, Rewriter& rewriter) {
  const Value x = node.inputs[0];
  const Value weights = node.inputs[1];
  const Value y = node.outputs[0];
  for (int k = 0; k < 2; ++k) {
    if (weights.dim(2 + k) != 1 || node.scalars[window::kStrideY + k] != 1 ||
        node.scalars[window::kPadTop + k] != 0 ||
        x.dim(2 + k) != y.dim(2 + k)) {
      return {};
    }
  }
  if (node.ints[conv::kGroups] != 1) return {};
  ir::Builder& b = rewriter.builder();
  const Value rows = b.MoveAxis(x, 1, -1);
  Value matrix = b.Squeeze(b.Squeeze(weights, 3), 2);
  if (node.Is(Opcode::kConv)) matrix = b.MoveAxis(matrix, 0, 1);
  const Node product = {.opcode = Opcode::kMatMul,
                        .inputs = {rows, matrix, node.inputs[2], {}, {}},
                        .ints = {node.ints[conv::kActivation]},
                        .floats = node.floats,
                        .source = node.source};
  return b.MoveAxis(rewriter.Reissue(product, y.dtype(),
                                     {y.dim(0), y.dim(2), y.dim(3), y.dim(1)}),
                    -1, 1);
}

// With stride 1, a transposed convolution is a plain one with flipped taps.
Value AsPlain(const Node& node, Rewriter& rewriter) {
  const Value weights = node.inputs[1];
  if (!weights.is_constant() || node.scalars[window::kStrideY] != 1 ||
      node.scalars[window::kStrideX] != 1) {
    return {};
  }
  ir::Builder& b = rewriter.builder();
  const int64_t groups = node.ints[conv::kGroups];
  const Expr taken = FloorDiv(weights.dim(0), groups);
  const Shape& size = weights.shape();
  const Value grouped = b.Reshape(b.Flip(b.Flip(weights, 2), 3),
                                  {groups, taken, size[1], size[2], size[3]});
  Node conv = node;
  conv.opcode = Opcode::kConv;
  conv.inputs[1] = b.Reshape(b.MoveAxis(grouped, 1, 2),
                             {size[1] * groups, taken, size[2], size[3]});
  for (int k = 0; k < 2; ++k) {
    conv.scalars[window::kPadTop + k] =
        (size[2 + k] - 1) * node.scalars[window::kDilationY + k] -
        node.scalars[window::kPadTop + k];
  }
  return rewriter.Reissue(conv, node.outputs[0].dtype(),
                          node.outputs[0].shape());
}

}  // namespace

void SimplifyConvolution(Node& node, Rewriter& rewriter) {
  const bool transposed = node.Is(Opcode::kConvTranspose);
  if (!transposed && !node.Is(Opcode::kConv)) return;
  Value simpler = AsProduct(node, rewriter);
  if (!simpler)
    simpler =
        transposed ? AsPlain(node, rewriter) : AbsorbPadding(node, rewriter);
  rewriter.Replace(node.outputs[0], simpler);
}

}  // namespace rnnvm::passes
