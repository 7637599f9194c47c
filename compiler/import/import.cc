#include "compiler/import/import.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/import/common/frozen_sizes.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/common/unrolled_loops.h"
#include "compiler/import/detect_format.h"
#include "compiler/import/size_clash.h"

namespace rnnvm::compiler {
namespace {

// A dependence on a size is visible only while the size is symbolic. So if
// --input changes a size to another number, import again with it dynamic.
absl::Status JudgeChangedNumbers(const Importer& importer,
                                 const ModelFile& file, Options options,
                                 const ir::Graph& first,
                                 const absl::Status& first_status) {
  options.frees_changed_sizes = true;
  ir::Graph graph;
  graph.poll_interrupt = first.poll_interrupt;
  const absl::Status status = importer.import(file, options, graph);
  if (!first_status.ok()) {
    // This explains a mismatch of shapes better than the mismatch does.
    if (status.ok()) RNNVM_RETURN_IF_ERROR(RefusePinnedSizes(graph));
    return first_status;
  }
  RNNVM_RETURN_IF_ERROR(RefuseSuspectLiterals(graph));
  if (status.ok()) return status;
  const std::string cause(
      status.message().substr(0, status.message().find(": ")));
  return Invalid(cause,
                 " needs fixed sizes, so it may depend on those of the export, "
                 "which differ from the ones given. ",
                 kSuspicionRemedy);
}

absl::Status ImportAsUnrolled(const Importer& importer, const ModelFile& file,
                              const Options& options, ir::Graph& graph) {
  const absl::Status status = importer.import(file, options, graph);
  const bool changes_a_number = std::ranges::any_of(
      graph.changed_sizes,
      [](const ir::ChangedSize& size) { return size.symbol.IsConstant(); });
  if (status.ok()) RNNVM_RETURN_IF_ERROR(RefusePinnedSizes(graph));
  if (options.trust_input) return status;
  if (changes_a_number)
    return JudgeChangedNumbers(importer, file, options, graph, status);
  return status.ok() ? RefuseSuspectLiterals(graph) : status;
}

// Imports again, and rolls the loops that were unrolled over a changed size.
// Empty, with `graph` as it was, if there are none or they do not roll.
std::optional<absl::Status> ImportRolled(const Importer& importer,
                                         const ModelFile& file, Options options,
                                         ir::Graph& graph) {
  options.frees_changed_sizes = true;
  ir::Graph rolled;
  rolled.poll_interrupt = graph.poll_interrupt;
  rolled.expects_unrolled_loops = true;
  if (!importer.import(file, options, rolled).ok() ||
      !FreeUnrolledLengths(rolled))
    return std::nullopt;
  RNNVM_RETURN_IF_ERROR(RefusePinnedSizes(rolled));
  if (!options.trust_input)
    RNNVM_RETURN_IF_ERROR(RefuseSuspectLiterals(rolled));
  FixChangedSizes(rolled, graph.changed_sizes);
  graph = std::move(rolled);
  return absl::OkStatus();
}

absl::Status ImportEitherWay(const Importer& importer, const ModelFile& file,
                             const Options& options, ir::Graph& graph) {
  const absl::Status status = ImportAsUnrolled(importer, file, options, graph);
  // Only --trust-input lets an unrolled loop get this far without an error.
  const bool may_be_unrolled = !status.ok() || options.trust_input;
  if (graph.changed_sizes.empty() || !may_be_unrolled) return status;
  return ImportRolled(importer, file, options, graph).value_or(status);
}

}  // namespace

absl::Status Import(File model, const Options& options, ir::Graph& graph) {
  ModelFile file = {std::move(model)};
  RNNVM_ASSIGN_OR_RETURN(const Importer* importer, DetectImporter(file));
  if (!options.method.empty() && options.method != "forward" &&
      !torch::IsTorchScript(file))
    return Invalid(
        "--method needs a TorchScript file, since this one holds a single "
        "graph. Export a module whose forward calls that method.");
  absl::Status status = ImportEitherWay(*importer, file, options, graph);
  // A construct that is not supported stays so at any size.
  if (!absl::IsInvalidArgument(status)) return status;
  const auto imports = [&](const Options& other) {
    ir::Graph trial;
    trial.poll_interrupt = graph.poll_interrupt;
    return ImportEitherWay(*importer, file, other, trial).ok();
  };
  const std::optional<std::string> clash =
      ExplainSizeClash(graph, options, imports);
  return clash ? Invalid(*clash) : status;
}

}  // namespace rnnvm::compiler
