// Tells what a file is from its first bytes.

#ifndef RNNVM_COMPILER_IMPORT_DETECT_FORMAT_H_
#define RNNVM_COMPILER_IMPORT_DETECT_FORMAT_H_

#include <optional>
#include <string>
#include <string_view>

namespace rnnvm::compiler {

bool IsCompiledProgram(std::string_view bytes);

// For a file that is often mistaken for a model: what it is, and what to do.
std::optional<std::string> ExplainForeignFile(std::string_view bytes);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_DETECT_FORMAT_H_
