// Lets a branch inside a loop update a tensor in place.

#ifndef RNNVM_COMPILER_CODEGEN_BRANCH_UPDATES_H_
#define RNNVM_COMPILER_CODEGEN_BRANCH_UPDATES_H_

#include "compiler/ir/graph.h"

namespace rnnvm::codegen {

// Where an arm's result is an outer tensor, or an update of one, that tensor
// becomes an input of the branch and a parameter of both arms, as if the branch
// were a loop that carries it. Otherwise `if c: y[t] = h` would copy all of y
// on every step.
void CarryUpdatesThroughBranches(ir::Graph& graph);

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_BRANCH_UPDATES_H_
