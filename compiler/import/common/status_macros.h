// Early returns for absl::Status and absl::StatusOr.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_STATUS_MACROS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

#define RNNVM_RETURN_IF_ERROR(expression)                                   \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define RNNVM_JOIN_TOKENS(a, b) a##b
#define RNNVM_NUMBERED_NAME(line) RNNVM_JOIN_TOKENS(result_, line)
#define RNNVM_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                        \
  if (!result.ok()) return result.status();          \
  target = *std::move(result)

// `target` may be a declaration.
#define RNNVM_ASSIGN_OR_RETURN(target, expression) \
  RNNVM_ASSIGN_VIA(RNNVM_NUMBERED_NAME(__LINE__), target, expression)

namespace rnnvm {

// The error for a bad model, flag or input, with the pieces as its message.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace rnnvm

#endif  // RNNVM_COMPILER_IMPORT_COMMON_STATUS_MACROS_H_
