#include "compiler/passes/layers.h"

#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/state_names.h"

namespace rnnvm::passes {
namespace {

struct LayerKind {
  std::string name;
  ir::Value weights;  // Nodes that share them are calls of one layer.
  std::vector<ir::Expr> widths;
  bool is_backward = false;
};

std::optional<LayerKind> KindOfLayer(const ir::Node& node) {
  if (node.Is(Opcode::kRecurrence)) {
    const int64_t kind = node.ints[cell::kKind];
    const ir::Values& in = node.inputs;
    LayerKind layer = {cell::InfoOf(kind).name,
                       in[recurrence::kR],
                       {in[recurrence::kX].dim(-1)},
                       node.ints[cell::kReverse] != 0};
    if (cell::IsLstm(kind) && in[recurrence::kProjection])
      layer.widths.push_back(in[recurrence::kC].dim(-1));
    layer.widths.push_back(in[recurrence::kH].dim(-1));
    return layer;
  }
  if (node.Is(Opcode::kConv) || node.Is(Opcode::kConvTranspose)) {
    if (!node.operand(conv::kWeights).is_constant()) return std::nullopt;
    return LayerKind{node.Is(Opcode::kConv) ? "Conv" : "ConvTranspose",
                     node.operand(conv::kWeights),
                     {node.operand(conv::kIn).dim(1), node.outputs[0].dim(1)}};
  }
  const bool is_dense = node.Is(Opcode::kMatMul);
  if (!is_dense && !node.Is(Opcode::kGather)) return std::nullopt;
  const ir::Value matrix =
      is_dense ? node.operand(matmul::kB) : node.operand(gather::kData);
  if (!matrix.is_constant() || matrix.rank() != 2 ||
      ir::StorageType(matrix.dtype()) != DType::kF32)
    return std::nullopt;
  if (!is_dense && node.operand(gather::kIndices).dim(-1) != 1)
    return std::nullopt;
  return LayerKind{is_dense ? "Dense" : "Embedding", matrix, matrix.shape()};
}

// The layers of one kind in one module, as in a stacked LSTM. Each direction
// numbers its own by their weights.
struct LayerStack {
  std::array<std::map<const void*, size_t>, 2> directions;
};

// Takes time in proportion to the product of the lengths, at worst.
bool MatchesGlob(std::string_view pattern, std::string_view text) {
  size_t at = 0;
  std::optional<std::pair<size_t, size_t>> retry;  // After the last star.
  for (size_t k = 0; k < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      retry = {++at, k};
    } else if (at < pattern.size() &&
               (pattern[at] == '?' || pattern[at] == text[k])) {
      ++at;
      ++k;
    } else if (retry) {
      at = retry->first;
      k = ++retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace

void NameLayers(ir::Graph& graph) {
  struct Found {
    ir::Node* node;
    LayerKind kind;
    std::string owner;
    size_t number;
  };
  std::map<std::pair<std::string, std::string>, LayerStack> stacks;
  std::vector<Found> found;
  ForEachNode(graph.body, [&](ir::Node& node) {
    const std::optional<LayerKind> kind = KindOfLayer(node);
    if (!kind) return;
    std::string owner = OwnerOf(node.source);
    if (owner.empty()) owner = absl::AsciiStrToLower(kind->name);
    auto& numbers =
        stacks[{owner, kind->name}].directions[kind->is_backward ? 1 : 0];
    const ir::Value weights = kind->weights;
    const void* identity =
        weights.is_constant() ? weights.AsTensor().data : weights.data();
    found.push_back(
        {&node, *kind, owner,
         numbers.try_emplace(identity, numbers.size()).first->second});
  });
  for (const auto& [node, kind, owner, number] : found) {
    const auto& [forward, backward] = stacks[{owner, kind.name}].directions;
    node->layer = owner;
    if (forward.size() > 1 || backward.size() > 1)
      absl::StrAppend(&node->layer, " layer ", number);
    if (!backward.empty())
      node->layer += kind.is_backward ? " backward" : " forward";
    absl::StrAppend(&node->layer, ", ", kind.name, " ");
    for (size_t k = 0; k < kind.widths.size(); ++k)
      absl::StrAppend(
          &node->layer, k > 0 ? "→" : "",
          kind.widths[k].IsConstant() ? kind.widths[k].ToString() : "?");
  }
}

bool CoversLayer(std::string_view pattern, std::string_view title) {
  const std::string_view name = LayerName(title);
  const std::string start(pattern);
  return pattern == title || MatchesGlob(pattern, name) ||
         MatchesGlob(start + ".*", name) || MatchesGlob(start + " *", name);
}

}  // namespace rnnvm::passes
