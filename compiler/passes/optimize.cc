// The order of the optimisations.

#include <algorithm>
#include <array>
#include <string_view>

#include "compiler/passes/passes.h"
#include "compiler/passes/rules.h"

namespace rnnvm::passes {
namespace {

struct Pass {
  std::string_view name;
  Rewriter::Rule (*prepare)(const ir::Graph&, const compiler::Options&);
};

template <void (*kRule)(Node&, Rewriter&)>
Rewriter::Rule Plain(const ir::Graph& /*graph*/,
                     const compiler::Options& /*options*/) {
  return kRule;
}

template <Rewriter::Rule (*kPrepare)(const ir::Graph&)>
Rewriter::Rule Studied(const ir::Graph& graph,
                       const compiler::Options& /*options*/) {
  return kPrepare(graph);
}

Rewriter::Rule Affine(const ir::Graph& /*graph*/,
                      const compiler::Options& options) {
  // Layers have no names yet, so any may be one that gets halves.
  const compiler::WeightType type =
      options.MayStoreHalves() ? compiler::WeightType::kF16 : options.weights;
  return [type](Node& node, Rewriter& rewriter) {
    FoldAffine(node, rewriter, type);
  };
}

Rewriter::Rule ProductsInLoops(const ir::Graph& graph,
                               const compiler::Options& /*options*/) {
  return [&graph](Node& node, Rewriter& rewriter) {
    if (&rewriter.block() != &graph.body) MultiplySums(node, rewriter);
  };
}

// This comes first, while all steps are still as the importer built them.
constexpr std::string_view kRoll = "roll";

// Cells are recognised while each function is still a node of its own, and
// before hoisting moves their input product away.
constexpr std::array kStructure = {
    Pass{"moves", Plain<SimplifyMoves>},
    Pass{"convolutions", Plain<SimplifyConvolution>},
    Pass{"affine", Affine},
    Pass{"norms", Plain<RecognizeNorm>},
    Pass{"cells", Studied<RecognizeCells>},
    Pass{"hoist", Plain<HoistFromLoop>}};
constexpr std::array kFusion = {Pass{"products", ProductsInLoops},
                                Pass{"epilogues", Plain<FuseEpilogue>},
                                Pass{"maps", Plain<FuseMaps>}};

// These come after --stream, which is easier to prove outside loops.
constexpr std::array kLoopFusion = {Pass{"sink", Plain<SinkIntoLoop>},
                                    kFusion.back()};

// One pass opens the way for another, so they take turns until none changes
// anything. The limit keeps the time in proportion to the graph's size.
absl::Status RunStage(ir::Graph& graph, std::span<const Pass> passes,
                      const compiler::Options& options) {
  constexpr int kMostRounds = 8;
  bool changed = true;
  for (int round = 0; changed && round < kMostRounds; ++round) {
    changed = false;
    for (const Pass& pass : passes) {
      if (std::ranges::count(options.disabled_passes, pass.name) > 0) continue;
      absl::Status status =
          Rewriter::Run(graph, pass.prepare(graph, options), &changed);
      if (!status.ok()) return status;
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> OptimizationNames() {
  std::vector<std::string> names = {std::string(kRoll)};
  for (const Pass& pass : kStructure) names.emplace_back(pass.name);
  for (const Pass& pass : kFusion) names.emplace_back(pass.name);
  names.emplace_back(kLoopFusion[0].name);
  return names;
}

absl::Status FuseLoops(ir::Graph& graph, const compiler::Options& options) {
  bool has_loop = false;
  ForEachNode(graph.body,
              [&](const Node& node) { has_loop |= node.op == Op::kLoop; });
  return has_loop ? RunStage(graph, kLoopFusion, options) : absl::OkStatus();
}

absl::Status Optimize(ir::Graph& graph, const compiler::Options& options) {
  RemoveDeadCode(graph);
  if (std::ranges::count(options.disabled_passes, kRoll) == 0) RollLoops(graph);
  const absl::Status status = RunStage(graph, kStructure, options);
  return status.ok() ? RunStage(graph, kFusion, options) : status;
}

}  // namespace rnnvm::passes
