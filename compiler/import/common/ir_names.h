// The IR's names, which every importer uses unqualified.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_IR_NAMES_H_
#define RNNVM_COMPILER_IMPORT_COMMON_IR_NAMES_H_

#include <cstdint>
#include <limits>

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

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_IR_NAMES_H_
