// Evaluates the type annotations and isinstance() tests of TorchScript code.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_TYPES_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_TYPES_H_

#include <string>

#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/torchscript/syntax.h"

namespace rnnvm::compiler::torch::script {

// Such as "Tensor", or "List" for List[int].
std::string TypeName(const Expression& type);

// isinstance(object, type)
Expr HasType(Heap& heap, const Object& object, const Expression& type);

// annotate(type, object), which also turns a tensor into a number and an
// optional value into a plain one.
Object Convert(Heap& heap, const Object& object, const Expression& type);

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_TYPES_H_
