// Finds the parts of a .pt2 archive, in the layout of any release of PyTorch.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_PT2_ARCHIVE_READER_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_PT2_ARCHIVE_READER_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/import/pytorch/pt2/program.h"

namespace rnnvm::compiler::torch::exported {

using StoredTensors = std::map<std::string, StoredTensor>;

struct Contents {
  Program program;
  StoredTensors tensors;  // Weights and constants.
};

absl::StatusOr<Contents> ReadContents(const ZipArchive& archive);

}  // namespace rnnvm::compiler::torch::exported

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_PT2_ARCHIVE_READER_H_
