// What becomes of a call that cannot be compiled, and the advice that goes with
// it.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_OPS_UNSUPPORTED_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_OPS_UNSUPPORTED_H_

#include <optional>
#include <string>
#include <vector>

#include "compiler/import/pytorch/ops/call.h"

namespace rnnvm::compiler::torch {

// The error for operators that the table lacks.
std::string UnsupportedMessage(const std::vector<std::string>& names);

// Refuses the model. With --keep-output, gives poison instead, which is an
// error only if an output that is kept depends on it.
Object Unsupported(Heap& heap, const std::string& name,
                   const Arguments& arguments);

// The result of a call that has such poison among its arguments, if it has.
std::optional<Object> PassOnPoison(Heap& heap, const std::string& name,
                                   const Arguments& arguments);

Value RefuseTraining(Heap& heap, const char* what);

// Refuses a block under autocast, unless that has no effect on the CPU.
void RequireNoAutocast(Heap& heap, const Object& device, const Object& enabled);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_OPS_UNSUPPORTED_H_
