// Turns the IR into the bytes of a .rvm file.

#ifndef RNNVM_COMPILER_CODEGEN_CODEGEN_H_
#define RNNVM_COMPILER_CODEGEN_CODEGEN_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace rnnvm::codegen {

// The longest static lengths that Unroll::kAuto and Unroll::kFull unroll.
inline constexpr int kAutoUnrollSteps = 4;
inline constexpr int kFullUnrollSteps = 4096;

// Adds its warnings to the graph's.
absl::StatusOr<std::string> Generate(ir::Graph& graph,
                                     const compiler::Options& options);

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_CODEGEN_H_
