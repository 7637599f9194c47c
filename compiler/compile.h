// The compiler's entry points.

#ifndef RNNVM_COMPILER_COMPILE_H_
#define RNNVM_COMPILER_COMPILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/options.h"

namespace rnnvm::ir {
class Graph;
}  // namespace rnnvm::ir

namespace rnnvm::compiler {

struct Compiled {
  std::string program;  // The bytes of a .rvm file.
  std::string ir;       // With Options::dump_ir.
  std::vector<std::string> warnings;
};

absl::StatusOr<Compiled> CompileFile(const std::string& path,
                                     const Options& options);

// The same from the IR, which it rewrites.
absl::StatusOr<Compiled> CompileGraph(ir::Graph& graph, const Options& options);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_COMPILE_H_
