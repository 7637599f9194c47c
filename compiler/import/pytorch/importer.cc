#include "compiler/import/pytorch/importer.h"

#include <string>

#include "absl/status/status.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/common/zip_archive.h"

namespace rnnvm::compiler::torch {
namespace {

absl::Status RefuseCheckpoint(const ZipArchive& archive) {
  constexpr char kExport[] =
      "torch.export.save(torch.export.export(model.eval(), example_inputs), "
      "'model.pt2')";
  RNNVM_ASSIGN_OR_RETURN(const std::string pickle, archive.Read("data.pkl"));
  // Every nn.Module has this attribute, and no state dict has such a key.
  if (pickle.find("_forward_hooks") != std::string::npos) {
    return Invalid(
        "this is an nn.Module pickled by torch.save. It names its Python "
        "class, but holds no code. In Python, load it as `model`, then: ",
        kExport);
  }
  return Invalid(
      "this is a checkpoint from torch.save, such as a state_dict. It holds "
      "weights, but no graph. In Python, load it with model.load_state_dict, "
      "then: ",
      kExport);
}

bool IsExported(const ZipArchive& archive) {
  return archive.Has("archive_format") ||
         archive.Has("serialized_exported_program.json");
}

}  // namespace

bool IsTorchScript(const ModelFile& file) {
  return file.archive && !IsExported(*file.archive) &&
         file.archive->Has("constants.pkl");
}

bool IsArchive(const ModelFile& file) {
  return file.archive &&
         (IsExported(*file.archive) || file.archive->Has("constants.pkl") ||
          file.archive->Has("data.pkl"));
}

absl::Status ImportArchive(const ModelFile& file, const Options& options,
                           ir::Graph& graph) {
  const ZipArchive& archive = *file.archive;
  if (archive.Has("byteorder") &&
      archive.Read("byteorder").value_or("") == "big") {
    return Invalid(
        "the model was saved on a big-endian machine. Load and save it again "
        "on a little-endian one.");
  }
  if (IsExported(archive))
    return ImportExportedProgram(archive, options, graph);
  if (IsTorchScript(file)) return ImportTorchScript(archive, options, graph);
  return RefuseCheckpoint(archive);
}

}  // namespace rnnvm::compiler::torch
