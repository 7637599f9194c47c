#include "vm/backends/reference_backend.h"

#include "kernels/reference/kernels.h"

namespace rnnvm::vm {
namespace {

using ReferenceKernel = kernels::Fault (*)(const kernels::Call&);

struct Plan {
  ReferenceKernel kernel;
  KeptCall operands;
};

ReferenceKernel KernelFor(schema::Opcode opcode) {
  switch (opcode) {
#define X(name, ...)            \
  case schema::Opcode::k##name: \
    return kernels::reference::name;
    RNNVM_KERNEL_OPCODES(X)
#undef X
    default:
      return nullptr;
  }
}

bool Run(const void* erased, void* const* data, Workspace& workspace) {
  const Plan& plan = *static_cast<const Plan*>(erased);
  workspace.fault = plan.kernel(plan.operands.At(data));
  return workspace.fault.ok();
}

}  // namespace

bool ReferenceBackend::Prepare(const Request& request, PlanMemory& memory,
                               Kernel& kernel, Error& error) {
  kernel = {};
  if (request.opcode == schema::Opcode::kRecurrence) return true;
  auto* plan = memory.New<Plan>();
  if (plan == nullptr || !plan->operands.Keep(request.call, memory))
    return FailForPlanMemory(error);
  plan->kernel = KernelFor(request.opcode);
  kernel = {.run = Run, .plan = plan, .name = "reference"};
  return true;
}

}  // namespace rnnvm::vm
