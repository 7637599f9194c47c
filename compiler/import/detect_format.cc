#include "compiler/import/detect_format.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "compiler/import/common/saved_model.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/import.h"
#include "schema/format.h"

namespace rnnvm::compiler {
namespace {

// A FlatBuffer has its identifier after the offset of its root.
bool HasIdentifier(std::string_view bytes, std::string_view identifier) {
  return bytes.size() >= 8 && bytes.substr(4, 4) == identifier;
}

// The start of a text file, in lower case and without leading space.
std::string LeadingText(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  const std::string start(bytes.substr(0, 256));
  return absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(start));
}

std::optional<std::string> ExplainForeignFile(std::string_view bytes) {
  const std::string text = LeadingText(bytes);
  if (bytes.empty()) return "the file is empty. Download or export it again.";
  if (IsCompiledProgram(bytes))
    return "this is a compiled program already. Use it with 'rnnvm run'.";
  if (text.starts_with(schema::kLfsPointerStart)) {
    return "this is a Git LFS pointer, not the model. Fetch the model with "
           "'git lfs pull'.";
  }
  if (text.starts_with("<!doctype") || text.starts_with("<html")) {
    return "this is an HTML page, not a model. Download the raw file instead "
           "of the web page about it.";
  }
  if (HasIdentifier(bytes, "TFL3")) {
    return "this is a TensorFlow Lite file, which is not read. Compile the "
           ".keras or .h5 file that it was converted from, or convert it: "
           "python -m tf2onnx.convert --tflite FILE --output model.onnx";
  }
  if (HasIdentifier(bytes, "PTMF") || HasIdentifier(bytes, "ET12"))
    return "this is a flatbuffer for PyTorch's mobile runtimes, which is not "
           "read. Save the module with "
           "torch.jit.save or torch.export.save.";
  if (HasIdentifier(bytes, "ORTM"))
    return "this is in ONNX Runtime's own format. Use the .onnx file that it "
           "was made from.";
  if (bytes.starts_with("\x93NUMPY"))
    return "this is a NumPy array, not a model. Give the model first.";
  if (bytes.starts_with("\x1f\x8b"))
    return "this is a gzip file. Unpack it first.";
  if (bytes.starts_with('\x80') && bytes.size() > 1 && bytes[1] >= 2 &&
      bytes[1] <= 5) {
    return "this is a Python pickle, such as an old torch.save checkpoint, and "
           "holds no graph. Load it in Python, then: "
           "torch.export.save(torch.export.export(model.eval(), "
           "example_inputs), 'model.pt2')";
  }
  if (bytes.size() > 10 &&
      bytes.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6)) {
    return "this is a safetensors file, which holds weights but no graph. Load "
           "them into the model in Python, and export that.";
  }
  return std::nullopt;
}

}  // namespace

bool IsCompiledProgram(std::string_view bytes) {
  return HasIdentifier(bytes, "RNVM");
}

absl::StatusOr<const Importer*> DetectImporter(ModelFile& file) {
  if (ZipArchive::HasSignature(file.bytes)) {
    RNNVM_ASSIGN_OR_RETURN(file.archive,
                           ZipArchive::Open(std::exchange(file.bytes, {})));
    file.archive->EnterRootFolder();
  }
  for (const Importer& importer : kImporters) {
    if (importer.recognizes && importer.recognizes(file)) return &importer;
  }
  if (file.archive ? file.archive->Has("saved_model.pb")
                   : file.path.ends_with("saved_model.pb"))
    return Invalid("'", file.path, "': ", kSavedModelRefusal);
  if (file.archive) {
    return Invalid(
        "this ZIP archive is not a .pt2, TorchScript or .keras file. If a "
        "model is inside, unpack it first.");
  }
  if (const auto explanation = ExplainForeignFile(file.bytes))
    return Invalid("'", file.path, "': ", *explanation);
  return &*std::ranges::find(kImporters, nullptr, &Importer::recognizes);
}

}  // namespace rnnvm::compiler
