// The table of importers, which format detection and the operator page read.

#ifndef RNNVM_COMPILER_IMPORT_IMPORTERS_H_
#define RNNVM_COMPILER_IMPORT_IMPORTERS_H_

#include <array>

#include "compiler/import/common/importer.h"
#include "compiler/import/onnx/importer.h"
#include "compiler/import/pytorch/importer.h"

namespace rnnvm::compiler {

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
});

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_IMPORTERS_H_
