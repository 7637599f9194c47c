// The builtins whose first argument is a tuple, a list or a dict.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_CONTAINERS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_CONTAINERS_H_

#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch::script {

OperatorTable ForTuples();
OperatorTable ForLists();
OperatorTable ForDicts();

// Python's == and !=, for strings too.
Object AreEqual(Call& call);
Object AreUnequal(Call& call);

}  // namespace rnnvm::compiler::torch::script

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_TORCHSCRIPT_CONTAINERS_H_
