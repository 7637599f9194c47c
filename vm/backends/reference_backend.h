// Runs every instruction with the scalar reference kernels.

#ifndef RNNVM_VM_BACKENDS_REFERENCE_BACKEND_H_
#define RNNVM_VM_BACKENDS_REFERENCE_BACKEND_H_

#include "vm/backends/backend.h"

namespace rnnvm::vm {

// Leaves a Recurrence to its steps, which define its meaning.
class ReferenceBackend final : public Backend {
 public:
  bool Prepare(const Request& request, PlanMemory& memory, Kernel& kernel,
               Error& error) override;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_BACKENDS_REFERENCE_BACKEND_H_
