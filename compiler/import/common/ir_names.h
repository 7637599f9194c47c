// The IR's names, which every importer uses unqualified.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_IR_NAMES_H_
#define RNNVM_COMPILER_IMPORT_COMMON_IR_NAMES_H_

#include <cstdint>
#include <limits>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"

namespace rnnvm::compiler {

using ir::Builder;
using ir::Expr;
using ir::Shape;
using ir::Value;
using ir::Values;

// The end of a slice that runs to the end of its axis.
inline constexpr int64_t kOpenEnd = std::numeric_limits<int64_t>::max();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Builder::Fail() and Builder::Refuse(), with the pieces as the message.
template <typename... Pieces>
Value Fail(Builder& b, const Pieces&... pieces) {
  return b.Fail(absl::StrCat(pieces...));
}
template <typename... Pieces>
Value Refuse(Builder& b, const Pieces&... pieces) {
  return b.Refuse(absl::StrCat(pieces...));
}

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_IR_NAMES_H_
