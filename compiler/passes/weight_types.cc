#include "compiler/passes/weight_types.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/constants.h"
#include "compiler/passes/layers.h"

namespace rnnvm::passes {
namespace {

using compiler::WeightType;

bool IsCompactable(const ir::Node& node) {
  return !node.layer.empty() && !node.Is(Opcode::kConv) &&
         !node.Is(Opcode::kConvTranspose);
}

// Counts each view of a constant once for each type that it is stored in.
double WeightBytes(const ir::Graph& graph, const compiler::Options& options) {
  std::set<std::tuple<const void*, int64_t, int>> seen;
  double bytes = 0;
  ForEachNode(graph.body, [&](const ir::Node& node) {
    const WeightType type = IsCompactable(node)
                                ? WeightTypeOf(node.layer, options)
                                : WeightType::kF32;
    // Most weights of such a model are found to be bytes.
    const bool may_be_bytes = type == WeightType::kInt8 ||
                              (type == WeightType::kAuto && graph.is_quantized);
    for (const ir::Value input : node.inputs) {
      if (!input.is_constant()) continue;
      const Tensor tensor = ir::WithoutRepeats(input.AsTensor());
      int width = SizeOf(tensor.dtype);
      if (tensor.rank == 2 && may_be_bytes) width = 1;
      if (tensor.rank == 2 && type == WeightType::kF16)
        width = std::min(width, 2);
      if (seen.emplace(tensor.data, tensor.Count(), width).second)
        bytes += static_cast<double>(tensor.Count()) * width;
    }
  });
  return bytes;
}

absl::Status CheckWeightBytes(const ir::Graph& graph,
                              const compiler::Options& options) {
  const double bytes = WeightBytes(graph, options);
  if (bytes <= options.most_weight_bytes) return absl::OkStatus();
  const auto fits = [&](WeightType type) {
    return WeightBytes(graph, {.weights = type}) <= options.most_weight_bytes;
  };
  const char* remedy =
      fits(WeightType::kF16)    ? "Use --weights f16 for all layers."
      : fits(WeightType::kInt8) ? "Use --weights int8 for all layers."
                                : "Use a smaller model.";
  return absl::InvalidArgumentError(absl::StrFormat(
      "the weights take %.3g GB, and the limit of a .rvm file is %.3g GB. %s",
      bytes / 1e9, options.most_weight_bytes / 1e9, remedy));
}

absl::Status RefusePattern(const std::string& pattern,
                           const std::map<std::string, bool>& layers) {
  constexpr size_t kMostListed = 30;
  std::vector<std::string> names;
  for (const auto& [title, unused] : layers) {
    if (names.size() == kMostListed) {
      names.emplace_back("...");
      break;
    }
    names.push_back("'" + std::string(LayerName(title)) + "'");
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "--weights: '", pattern, "' matches no layer. ",
      names.empty() ? "The model has none, so leave it out."
                    : "Name one of: " + absl::StrJoin(names, ", ")));
}

}  // namespace

WeightType WeightTypeOf(std::string_view layer,
                        const compiler::Options& options) {
  WeightType type = options.weights;
  for (const compiler::LayerWeights& rule : options.layer_weights) {
    if (CoversLayer(rule.pattern, layer)) type = rule.type;
  }
  return type;
}

absl::Status CheckWeightTypes(ir::Graph& graph,
                              const compiler::Options& options) {
  std::map<std::string, bool> layers;  // Whether each can be compacted.
  ForEachNode(graph.body, [&](const ir::Node& node) {
    if (!node.layer.empty()) layers[node.layer] = IsCompactable(node);
  });
  const auto warn_if_idle = [&](const std::string& pattern, WeightType type,
                                const std::string& subject) {
    if (type == WeightType::kAuto || type == WeightType::kF32) return;
    for (const auto& [title, is_compactable] : layers) {
      if (is_compactable && CoversLayer(pattern, title)) return;
    }
    graph.warnings.push_back("--weights changed nothing: " + subject +
                             " has no recurrent, dense or embedding layer");
  };
  warn_if_idle("*", options.weights, "the model");
  for (const compiler::LayerWeights& rule : options.layer_weights) {
    const auto is_covered = [&](const auto& layer) {
      return CoversLayer(rule.pattern, layer.first);
    };
    if (rule.pattern != "*" && std::ranges::none_of(layers, is_covered))
      return RefusePattern(rule.pattern, layers);
    warn_if_idle(rule.pattern, rule.type, "'" + rule.pattern + "'");
  }
  return CheckWeightBytes(graph, options);
}

}  // namespace rnnvm::passes
