// Python's arithmetic on ints, floats and bools, which shares the names of the
// tensor operators.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_OPS_NUMBERS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_OPS_NUMBERS_H_

#include <optional>
#include <string>

#include "compiler/import/pytorch/ops/call.h"

namespace rnnvm::compiler::torch {

bool IsNumberOperator(const std::string& name);
// Whether such an operator gives no float for ints.
bool HasIntegerForm(const std::string& name);

// A Python number's value, if it is known while compiling.
std::optional<double> AsKnownReal(const Object& object);

// Empty unless this is such an operator, on integers or on known floats.
std::optional<Object> ComputeNumber(Heap& heap, const std::string& name,
                                    const Arguments& arguments);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_OPS_NUMBERS_H_
