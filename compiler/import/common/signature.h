// Makes a model's inputs from its own declarations, --input and --bind.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SIGNATURE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SIGNATURE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/builder.h"
#include "compiler/options.h"

namespace rnnvm::compiler {

// A fixed size, or else a dynamic one. Equal names mean equal sizes, and an
// empty name is equal to no other.
struct DeclaredSize {
  std::optional<int64_t> value;
  std::string name;
};

struct DeclaredInput {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<DeclaredSize>> shape;
  // A Python int, float or bool, which unnamed --input flags may skip.
  bool is_number = false;
  // It is left out, unless it has a shape or a flag names it.
  bool is_optional = false;
};

// One value for each declared input: a constant if it is bound, and null if it
// is left out. Records the graph's changed sizes.
absl::StatusOr<ir::Values> AddInputs(ir::Builder& b,
                                     std::vector<DeclaredInput> inputs,
                                     const Options& options);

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

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SIGNATURE_H_
