// Finds a model's inputs and outputs by what the flags call them.

#ifndef RNNVM_COMPILER_PORTS_H_
#define RNNVM_COMPILER_PORTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/options.h"

namespace rnnvm::compiler {

// The position of the port that has this name, or else this number; or -1.
int FindPort(const std::vector<std::string>& names, const std::string& key);

// An error message, if the key is one port's name and another's position.
// PyTorch's first ONNX exporter names ports by numbers.
std::optional<std::string> AmbiguityOf(const std::vector<std::string>& names,
                                       const std::string& key,
                                       const char* role);

// Whether --keep-output keeps each output, or --state reads it. An importer
// need not build the others, and may put any value in their place.
absl::StatusOr<std::vector<bool>> NeededOutputs(
    const std::vector<std::string>& names, const Options& options);

// Whether --input, --bind or --state names this input.
bool NamesInput(const Options& options, const std::string& name);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_PORTS_H_
