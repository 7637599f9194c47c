// Tells what a file is from its contents, and chooses its importer.

#ifndef RNNVM_COMPILER_IMPORT_DETECT_FORMAT_H_
#define RNNVM_COMPILER_IMPORT_DETECT_FORMAT_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/import/common/importer.h"

namespace rnnvm::compiler {

bool IsCompiledProgram(std::string_view bytes);

// Opens `file.archive` if it is one. For a file that is often mistaken for a
// model, the error says what it is and what to do.
absl::StatusOr<const Importer*> DetectImporter(ModelFile& file);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_DETECT_FORMAT_H_
