// Python's own functions, type tests, and operators on containers and strings.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_BUILTINS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_BUILTINS_H_

#include <string>

#include "compiler/import/pytorch/eval/heap.h"
#include "compiler/import/pytorch/ops/call.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/torchscript/syntax.h"

namespace rnnvm::compiler::torch::script {

// Calls such a function, or else the ATen operator of this name.
Object CallBuiltin(Heap& heap, const std::string& name, Arguments arguments);

// The builtins whose first argument is a tuple, a list or a dict.
OperatorTable ForTuples();
OperatorTable ForLists();
OperatorTable ForDicts();

// Python's == and !=, for strings too.
Object AreEqual(Call& call);
Object AreUnequal(Call& call);

// Such as "Tensor", or "List" for List[int].
std::string TypeName(const Expression& type);

// isinstance(object, type)
Expr HasType(Heap& heap, const Object& object, const Expression& type);

// annotate(type, object), which also turns a tensor into a number and an
// optional value into a plain one.
Object Convert(Heap& heap, const Object& object, const Expression& type);

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_BUILTINS_H_
