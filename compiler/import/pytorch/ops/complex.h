// Complex tensors, which are pairs of real ones.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_OPS_COMPLEX_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_OPS_COMPLEX_H_

#include <optional>
#include <string>

#include "compiler/import/common/fourier.h"
#include "compiler/import/pytorch/ops/call.h"

namespace rnnvm::compiler::torch {

// The parts of a complex tensor, or a real one alone.
ComplexValue ToComplex(Heap& heap, const Object& object);
// A new tensor, which is real if the value is.
Object FromComplex(Heap& heap, const ComplexValue& z);

// Spells an operator of real tensors for complex ones. Empty if nothing is
// complex, or if the operator's own lowering must take or refuse that.
std::optional<Object> CallOnComplex(Heap& heap, const std::string& name,
                                    Arguments arguments);

}  // namespace rnnvm::compiler::torch

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_OPS_COMPLEX_H_
