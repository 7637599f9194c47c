// Reads a model file of any supported format into the IR, through the table of
// importers. Format detection and the operator page read that table too.

#ifndef RNNVM_COMPILER_IMPORT_IMPORT_H_
#define RNNVM_COMPILER_IMPORT_IMPORT_H_

#include <array>
#include <string>

#include "absl/status/status.h"
#include "compiler/import/amp/importer.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/importer.h"
#include "compiler/import/keras/importer.h"
#include "compiler/import/onnx/importer.h"
#include "compiler/import/pytorch/importer.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::compiler {

// Fills the empty `graph`. Applies `options.inputs` and `options.binds`.
absl::Status Import(File model, const Options& options, ir::Graph& graph);

inline constexpr auto kImporters = std::to_array<Importer>({
    {.name = "ONNX",
     .recognizes = nullptr,  // A protobuf has no signature.
     .import = onnx::ImportModel,
     .introduction =
         "Opsets 7 to 29, with external data and the model's own functions.",
     .families = onnx::Families},
    {.name = "PyTorch",
     .recognizes = torch::IsArchive,
     .import = torch::ImportArchive,
     .introduction =
         "One table serves `.pt2` and TorchScript. Each name also stands for "
         "its in-place form (`relu_`) and\nits copying form (`view_copy`). "
         "[pytorch.md](pytorch.md) has the Python that TorchScript may use.",
     .families = torch::Families},
    {.name = "Keras",
     .recognizes = keras::IsKerasFile,
     .import = keras::ImportModel,
     .introduction = "See [keras.md](keras.md).",
     .families = keras::Families},
    {.name = "Amp models",
     .recognizes = amp::IsJsonObject,
     .import = amp::ImportModel,
     .introduction = "See [amp-models.md](amp-models.md).",
     .families = amp::Families},
});

// An importer's families, as a Markdown table.
std::string OperatorTable(const std::vector<OperatorFamily>& families);
// The text of docs/operators.md.
std::string OperatorPage();

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_IMPORT_H_
