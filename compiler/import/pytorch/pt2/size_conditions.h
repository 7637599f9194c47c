// Turns what torch.export assumed of the input sizes into checks.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_PT2_SIZE_CONDITIONS_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_PT2_SIZE_CONDITIONS_H_

#include "compiler/import/pytorch/pt2/program.h"

namespace rnnvm::compiler::torch::exported {

// `inputs` has a value for each of the program's inputs.
void CheckSizeConditions(Builder& b, const Program& program,
                         const Values& inputs);

}  // namespace rnnvm::compiler::torch::exported

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_PT2_SIZE_CONDITIONS_H_
