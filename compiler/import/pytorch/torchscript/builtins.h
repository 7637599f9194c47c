// Python's own functions, and the operators on lists, dicts and strings.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_BUILTINS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_BUILTINS_H_

#include <string>

#include "compiler/import/pytorch/ops/call.h"

namespace rnnvm::compiler::torch::script {

// Calls such a function, or else the ATen operator of this name.
Object CallBuiltin(Heap& heap, const std::string& name, Arguments arguments);

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_BUILTINS_H_
