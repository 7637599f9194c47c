#include "compiler/import/pytorch/archive.h"

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/import/pytorch/pt2/importer.h"
#include "compiler/import/pytorch/torchscript/importer.h"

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

}  // namespace

absl::Status ImportArchive(std::string bytes, const Options& options,
                           ir::Graph& graph) {
  RNNVM_ASSIGN_OR_RETURN(ZipArchive archive,
                         ZipArchive::Open(std::move(bytes)));
  archive.EnterRootFolder();
  if (archive.Has("byteorder") &&
      archive.Read("byteorder").value_or("") == "big") {
    return Invalid(
        "the model was saved on a big-endian machine. Load and save it again "
        "on a little-endian one.");
  }
  if (archive.Has("archive_format") ||
      archive.Has("serialized_exported_program.json"))
    return ImportExportedProgram(archive, options, graph);
  if (archive.Has("constants.pkl"))
    return ImportTorchScript(archive, options, graph);
  if (archive.Has("data.pkl")) return RefuseCheckpoint(archive);
  if (archive.Has("model.weights.h5"))
    return Invalid(
        "this is a Keras archive. Export it with model.export('model.onnx', "
        "format='onnx').");
  return Invalid(
      "this ZIP archive is neither a .pt2 nor a TorchScript file. If a model "
      "is inside, unpack it first.");
}

}  // namespace rnnvm::compiler::torch
