#include "vm/backends/reference_backend.h"

#include <cassert>
#include "kernels/reference/kernels.h"

namespace rnnvm::vm {
namespace {

struct Plan {
  kernels::reference::Kernel kernel;
  KeptCall operands;
};

bool Run(const void* erased, void* const* data, Workspace& workspace) {
  const Plan& plan = *static_cast<const Plan*>(erased);
  workspace.fault = plan.kernel(plan.operands.At(data));
  return workspace.fault.ok();
}

}  // namespace

bool ReferenceBackend::Prepare(const Request& request, PlanMemory& memory,
                               Kernel& kernel, Error& error) {
  kernel = {};
  if (request.opcode == Opcode::kRecurrence) return true;
  auto* plan = memory.New<Plan>();
  if (plan == nullptr || !plan->operands.Keep(request.call, memory))
    return FailForPlanMemory(error);
  plan->kernel = kernels::reference::KernelFor(request.opcode);
  assert(plan->kernel != nullptr &&
         RecordOf(request.opcode).has_valid_shapes(request.call));
  kernel = {.run = Run, .plan = plan, .name = "reference"};
  return true;
}

}  // namespace rnnvm::vm
