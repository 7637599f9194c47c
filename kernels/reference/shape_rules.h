// The types and shapes that each primitive accepts. Kernels rely on these.

#ifndef RNNVM_KERNELS_REFERENCE_SHAPE_RULES_H_
#define RNNVM_KERNELS_REFERENCE_SHAPE_RULES_H_

#include "kernels/reference/primitives.h"
#include "schema/opcodes.h"

namespace rnnvm::kernels {

// The call's operand counts and attributes have passed the verifier.
bool FollowsShapeRules(schema::Opcode opcode, const Call& call);

// Whether the operands that are weights have the form that the opcode packs.
// Only constant tensors need their sizes.
bool HasPackableWeights(schema::Opcode opcode, const Call& call);

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_SHAPE_RULES_H_
