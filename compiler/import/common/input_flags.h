// Parses --input and --bind, and matches them to a model's declared inputs.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_INPUT_FLAGS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_INPUT_FLAGS_H_

#include <cstddef>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/signature.h"

namespace rnnvm::compiler {

// The --bind value of each input, or a null one.
absl::StatusOr<ir::Values> ApplyBinds(ir::Builder& b,
                                      const std::vector<DeclaredInput>& inputs,
                                      const Options& options);

// The --input flags, by the index of their input.
using Overrides = std::map<size_t, DeclaredInput>;
absl::StatusOr<Overrides> MatchInputFlags(
    const std::vector<DeclaredInput>& inputs, const ir::Values& bound,
    const Options& options);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_INPUT_FLAGS_H_
