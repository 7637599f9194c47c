// The types and shapes that each primitive accepts. Kernels rely on these.

#ifndef RNNVM_VM_RUN_SHAPE_RULES_H_
#define RNNVM_VM_RUN_SHAPE_RULES_H_

#include "kernels/reference/primitives.h"
#include "schema/opcodes.h"

namespace rnnvm::vm {

// The call's operand counts and attributes have passed the verifier.
bool FollowsShapeRules(schema::Opcode opcode, const kernels::Call& call);

// Whether the operands that are weights have the form that the opcode packs.
// Only constant tensors need their sizes.
bool HasPackableWeights(schema::Opcode opcode, const kernels::Call& call);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_SHAPE_RULES_H_
