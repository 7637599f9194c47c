#include "compiler/import/common/signature.h"

#include <algorithm>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/frozen_sizes.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler {
namespace {

// Records the fixed sizes of `input` that `flag` changes.
absl::Status RecordChanges(ir::Builder& b, const DeclaredInput& input,
                           DeclaredInput& flag, const Options& options) {
  const std::vector<DeclaredSize>& exported = *input.shape;
  if (exported.size() != flag.shape->size()) {
    if (options.trust_input ||
        std::max(exported.size(), flag.shape->size()) < 2)
      return absl::OkStatus();
    return Invalid("input '", input.name, "' had rank ", exported.size(),
                   " in the export, and the model's axes may depend on that, "
                   "but it is given rank ",
                   flag.shape->size(), ". ", kSuspicionRemedy);
  }
  for (size_t axis = 0; axis < exported.size(); ++axis) {
    const std::optional<int64_t> before = exported[axis].value;
    DeclaredSize& after = (*flag.shape)[axis];
    if (!before || before == after.value) continue;
    const std::string name =
        after.value
            ? absl::StrCat("size ", axis, " of input '", input.name, "'")
            : after.name;
    if (after.value && options.frees_changed_sizes)
      after = {.name = absl::StrCat(*before, " as ", *after.value)};
    b.graph().changed_sizes.push_back(
        {after.value ? *after.value : b.Size(after.name), *before, name});
  }
  return absl::OkStatus();
}

// A named size that a flag replaces is replaced in the other inputs too.
void ApplyOverrides(const Overrides& overrides, bool keeps_types,
                    std::vector<DeclaredInput>& inputs) {
  std::map<std::string, DeclaredSize> replaced;
  for (const auto& [index, flag] : overrides) {
    DeclaredInput& input = inputs[index];
    if (input.shape && input.shape->size() == flag.shape->size()) {
      for (size_t axis = 0; axis < flag.shape->size(); ++axis)
        replaced.emplace((*input.shape)[axis].name, (*flag.shape)[axis]);
    }
    input.shape = flag.shape;
    if (flag.dtype && !(keeps_types && input.dtype)) input.dtype = flag.dtype;
  }
  replaced.erase("");
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (overrides.contains(index) || !inputs[index].shape) continue;
    for (DeclaredSize& size : *inputs[index].shape) {
      if (replaced.contains(size.name)) size = replaced[size.name];
    }
  }
}

absl::Status RequireShapes(const std::vector<DeclaredInput>& inputs,
                           const ir::Values& bound) {
  std::string flags;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!bound[index] && !inputs[index].shape && !inputs[index].is_optional) {
      absl::StrAppend(&flags, " --input ", inputs[index].name, "=DIMS");
    }
  }
  if (flags.empty()) return absl::OkStatus();
  return Invalid("the file does not record the shapes of its inputs. Add",
                 flags,
                 ", where DIMS is like B,T,40: a name is a dynamic size, and "
                 ":i64 after it gives a type other than f32.");
}

}  // namespace

absl::StatusOr<ir::Values> AddInputs(ir::Builder& b,
                                     std::vector<DeclaredInput> inputs,
                                     const Options& options) {
  RNNVM_ASSIGN_OR_RETURN(ir::Values values, ApplyBinds(b, inputs, options));
  RNNVM_ASSIGN_OR_RETURN(Overrides overrides,
                         MatchInputFlags(inputs, values, options));
  for (auto& [index, flag] : overrides) {
    if (inputs[index].shape)
      RNNVM_RETURN_IF_ERROR(RecordChanges(b, inputs[index], flag, options));
  }
  ApplyOverrides(overrides, options.types_are_examples, inputs);
  RNNVM_RETURN_IF_ERROR(RequireShapes(inputs, values));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const DeclaredInput& input = inputs[index];
    if (values[index]) {
      b.AddBoundInput(input.name);
      continue;
    }
    if (!input.shape) continue;
    b.SetSource(absl::StrCat("input '", input.name, "'"));
    ir::Shape shape;
    for (const DeclaredSize& size : *input.shape) {
      if (size.value > kMaxSize) {
        return Invalid("input '", input.name, "' has the size ", *size.value,
                       ", above the limit of ", kMaxSize);
      }
      shape.push_back(size.value ? ir::Expr(*size.value)
                                 : b.Size(size.name.empty()
                                              ? absl::StrCat(input.name, "_dim",
                                                             shape.size())
                                              : size.name));
    }
    values[index] =
        b.AddInput(input.name, input.dtype.value_or(DType::kF32), shape);
  }
  RNNVM_RETURN_IF_ERROR(b.status());
  return values;
}

}  // namespace rnnvm::compiler
