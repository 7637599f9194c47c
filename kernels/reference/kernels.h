// Scalar kernels that accumulate in double: the oracle of all the others.
// They allocate nothing. schema/operands.h defines each one.

#ifndef RNNVM_KERNELS_REFERENCE_KERNELS_H_
#define RNNVM_KERNELS_REFERENCE_KERNELS_H_

#include "schema/operands.h"

namespace rnnvm::kernels::reference {

#define X(name, number) Fault name(const Call& call);
RNNVM_PRIMITIVES(X)
#undef X

using Kernel = Fault (*)(const Call& call);

// Null unless the opcode is a primitive.
inline Kernel KernelFor(Opcode opcode) {
#define X(name, number) \
  if (opcode == Opcode::k##name) return name;
  RNNVM_PRIMITIVES(X)
#undef X
  return nullptr;
}

}  // namespace rnnvm::kernels::reference

#endif  // RNNVM_KERNELS_REFERENCE_KERNELS_H_
