// Builder: adds a node to the graph, after constant folding and common
// subexpression elimination.

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"
#include "compiler/ir/constants.h"

namespace rnnvm::ir {
namespace {

constexpr int kMaxNodes = 1 << 20;
constexpr int kMaxBlockDepth = 48;
constexpr double kMaxElements = 1e13;

void MixAll(Fingerprint& key, const std::vector<Expr>& exprs) {
  key.Mix(exprs.size());
  for (const Expr& expr : exprs) key.Mix(expr.fingerprint());
}

// Equal small constants, and equal views of a large one, get one key.
void MixValue(Fingerprint& key, Value value) {
  constexpr int64_t kMostCompared = 64;
  if (!value || !(value.is_constant() || value.data()->elements)) {
    key.Mix(value.id());
    return;
  }
  MixAll(key, value.shape());
  key.Mix(static_cast<uint64_t>(value.dtype()));
  const Tensor tensor = value.AsTensor();
  if (const auto exprs = SymbolicElements(value)) {
    MixAll(key, *exprs);
    return;
  }
  for (const int64_t stride : tensor.strides) key.Mix(stride);
  const Tensor distinct = WithoutRepeats(tensor);
  if (!value.is_float() || distinct.Count() > kMostCompared) {
    key.Mix(reinterpret_cast<uintptr_t>(tensor.data));
    return;
  }
  for (const double x : ReadElements<double>(distinct)) {
    key.Mix(std::bit_cast<uint64_t>(x));
  }
}

Fingerprint KeyOf(const Node& node,
                  const std::vector<Builder::TensorType>& outputs) {
  Fingerprint key;
  key.Mix(static_cast<uint64_t>(node.op) << 8 |
          static_cast<uint64_t>(node.opcode));
  for (const Value input : node.inputs) MixValue(key, input);
  MixAll(key, node.scalars);
  for (const int64_t x : node.ints) key.Mix(x);
  for (const float x : node.floats) key.Mix(std::bit_cast<uint32_t>(x));
  MixAll(key, node.spec.starts);
  for (const ViewSpec::Axis& axis : node.spec.axes) {
    key.Mix(axis.source);
    key.Mix(axis.step.fingerprint());
  }
  for (const Builder::TensorType& output : outputs) {
    key.Mix(static_cast<uint64_t>(output.dtype));
    MixAll(key, output.shape);
  }
  return key;
}

bool MovesData(const Node& node) {
  return node.OnlyMoves() || node.Is(Opcode::kGather) ||
         node.Is(Opcode::kGatherElements);
}

// Folds a node that only rearranges a tensor of size expressions, by running it
// on their indices.
std::optional<Value> FoldSymbolic(Builder& builder, Node node,
                                  const Builder::TensorType& type) {
  const auto sizes = AsConstants(type.shape);
  if (!MovesData(node) || IsFloat(type.dtype) || !sizes ||
      Product(type.shape).constant_term() > kMaxSymbolicElements) {
    return std::nullopt;
  }
  std::vector<Expr> pool;
  const size_t moved = node.op == Op::kKernel ? 1 : node.inputs.size();
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    const Value input = node.inputs[k];
    if (k < moved ? !SymbolicElements(input) : !input.is_constant()) return {};
  }
  for (size_t k = 0; k < moved; ++k) {
    std::vector<int64_t> positions;
    for (const Expr& element :
         SymbolicElements(node.inputs[k]).value_or(Shape())) {
      positions.push_back(static_cast<int64_t>(pool.size()));
      pool.push_back(element);
    }
    node.inputs[k] = builder.Ints(
        AsConstants(node.inputs[k].shape()).value_or(*sizes), positions);
  }
  Value folded;
  if (node.op == Op::kView) {
    folded =
        FoldView(builder.graph(), node.inputs[0], node.spec).value_or(folded);
  } else if (auto all =
                 Fold(builder.graph(), node, {DType::kI64}, {type.shape})) {
    folded = (*all)[0];
  }
  const auto positions = folded.AsInts();
  if (!positions) return std::nullopt;
  std::vector<Expr> elements;
  for (const int64_t position : *positions) elements.push_back(pool[position]);
  return builder.FromExprs(*sizes, std::move(elements), type.dtype);
}

}  // namespace

std::string ShapeProblem(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return absl::StrCat("a tensor has rank ", shape.size(),
                        ", and the limit is ", kMaxRank,
                        ". Merge some of its axes.");
  }
  double count = 1;
  for (const Expr& size : shape) {
    if (size.depth() > kMaxExprDepth) {
      return "a size is computed in too many steps. Fix it with --input.";
    }
    if (size.bounds().high < 0) {
      return absl::StrCat("the shape ", ToString(shape),
                          " has a negative size. Check the input shapes.");
    }
    if (size.bounds().low > kMaxSize) {
      return absl::StrCat("the shape ", ToString(shape),
                          " has a size above the limit of ", kMaxSize,
                          ". Check the input shapes.");
    }
    count *= static_cast<double>(std::max<int64_t>(size.bounds().low, 1));
  }
  if (count <= kMaxElements) return "";
  return absl::StrCat("the shape ", ToString(shape),
                      " is too large: the limit is ", kMaxElements,
                      " elements. Check the input shapes.");
}

Node* Builder::Impl::FindShared(const Fingerprint& key) const {
  for (const Scope* outer : open) {
    const auto found = outer->shared.find(key);
    if (found != outer->shared.end()) return found->second;
  }
  return nullptr;
}

bool Builder::Afford(double constant_bytes) {
  graph_.fold_allowance.bytes -= constant_bytes;
  if (graph_.fold_allowance.is_spent()) {
    Refuse(
        "computing the model's constants takes more than the limit of 2^29 "
        "operations or 384 MiB, beyond what its weights allow. Store them as "
        "weights.");
  }
  return ok();
}

Values Builder::Emit(Node node, const std::vector<TensorType>& outputs) {
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const TensorType& output : outputs) {
    const std::string problem = ShapeProblem(output.shape);
    if (!problem.empty()) Fail(problem);
    dtypes.push_back(output.dtype);
    shapes.push_back(output.shape);
  }
  const auto is_deep = [](const Expr& x) { return x.depth() > kMaxExprDepth; };
  if (std::ranges::any_of(node.scalars, is_deep) ||
      std::ranges::any_of(node.spec.starts, is_deep)) {
    Refuse("a position is computed in too many steps. Keep it in a tensor.");
  }
  if (graph_.node_count() > kMaxNodes) {
    Refuse(absl::StrCat("the model has more than ", kMaxNodes,
                        " operations. Export its recurrence as a loop."));
  }
  if (!ok()) return Values(outputs.size());
  if (node.op == Op::kView) {
    if (auto view = FoldView(graph_, node.inputs[0], node.spec)) return {*view};
  }
  const Fingerprint key = KeyOf(node, outputs);
  if (impl_->folded.contains(key)) return impl_->folded[key];
  if (auto folded = Fold(graph_, node, dtypes, shapes)) {
    return impl_->folded[key] = *folded;
  }
  if (!Afford(0)) return Values(outputs.size());
  if (outputs.size() == 1) {
    if (auto moved = FoldSymbolic(*this, node, outputs[0])) return {*moved};
  }
  if (const Node* twin = impl_->FindShared(key); twin && node.blocks.empty()) {
    return twin->outputs;
  }
  Node* added = graph_.NewNode();
  *added = std::move(node);
  added->source = source();
  for (const TensorType& output : outputs) {
    added->outputs.push_back(graph_.NewValue(output.dtype, output.shape));
    added->outputs.back().data()->node = added;
  }
  impl_->scope().block->nodes.push_back(added);
  if (added->blocks.empty()) impl_->scope().shared[key] = added;
  return added->outputs;
}

Value Builder::EmitOne(Node node, DType dtype, Shape shape) {
  return Emit(std::move(node), {{dtype, std::move(shape)}})[0];
}

Node* Builder::Adopt(Node* node) {
  if (node->blocks.empty()) {
    std::vector<TensorType> types;
    for (const Value output : node->outputs) {
      types.push_back({output.dtype(), output.shape()});
    }
    const Fingerprint key = KeyOf(*node, types);
    if (Node* twin = impl_->FindShared(key)) return twin;
    impl_->scope().shared[key] = node;
  }
  if (node->op == Op::kCheck) Assume(node->scalars[0]);
  impl_->scope().block->nodes.push_back(node);
  return node;
}

void Builder::InBlock(Block& block, const std::function<void()>& body) {
  if (impl_->open.size() > kMaxBlockDepth) {
    Refuse(absl::StrCat("loops and branches nest more than ", kMaxBlockDepth,
                        " deep. Flatten the model."));
    return;
  }
  impl_->open.push_back(&impl_->scopes[&block]);
  impl_->scope().block = &block;
  body();
  impl_->open.pop_back();
}

}  // namespace rnnvm::ir
