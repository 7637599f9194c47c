#include "vm/backends/reference_backend.h"

#include <algorithm>
#include <span>

#include "kernels/reference/kernels.h"

namespace rnnvm::vm {
namespace {

using ReferenceKernel = kernels::Fault (*)(const kernels::Call&);

struct Plan {
  ReferenceKernel kernel;
  kernels::Call call;
  kernels::Tensor* tensors;  // Those of `call`, to put addresses into.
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
  for (size_t i = 0; i < plan.call.tensors.size(); ++i)
    plan.tensors[i].data = data[i];
  workspace.fault = plan.kernel(plan.call);
  return workspace.fault.ok();
}

}  // namespace

bool ReferenceBackend::Prepare(const Request& request, PlanMemory& memory,
                               Kernel& kernel, Error& error) {
  kernel = {};
  if (request.opcode == schema::Opcode::kRecurrence) return true;
  const kernels::Call& call = request.call;
  auto* plan = memory.New<Plan>();
  auto* tensors = memory.New<kernels::Tensor>(call.tensors.size());
  auto* scalars = memory.New<int64_t>(call.scalars.size());
  if (plan == nullptr || tensors == nullptr || scalars == nullptr)
    return FailForPlanMemory(error);
  std::copy(call.tensors.begin(), call.tensors.end(), tensors);
  std::copy(call.scalars.begin(), call.scalars.end(), scalars);
  *plan = {KernelFor(request.opcode), call, tensors};
  plan->call.tensors = {tensors, call.tensors.size()};
  plan->call.scalars = {scalars, call.scalars.size()};
  kernel = {.run = Run, .plan = plan, .name = "reference"};
  return true;
}

}  // namespace rnnvm::vm
