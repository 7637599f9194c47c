// The compiler's entry points.

#ifndef RNNVM_COMPILER_COMPILE_H_
#define RNNVM_COMPILER_COMPILE_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/file.h"
#include "compiler/options.h"

namespace rnnvm::ir {
class Graph;
}  // namespace rnnvm::ir

namespace rnnvm::compiler {

struct Compiled {
  std::string program;  // The bytes of a .rvm file.
  std::string ir;       // With Options::dump_ir.
  std::vector<std::string> warnings;
  std::vector<std::string> data_files;  // Read for ONNX external data.
};

absl::StatusOr<Compiled> CompileFile(const std::string& path,
                                     const Options& options);

// Compiles a file that has been read. `poll_interrupt` is called often, and may
// throw to abandon the compilation.
absl::StatusOr<Compiled> CompileModel(
    File model, const Options& options,
    std::function<void()> poll_interrupt = [] {});

// Compiles the IR, which it rewrites.
absl::StatusOr<Compiled> CompileGraph(ir::Graph& graph, const Options& options);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_COMPILE_H_
