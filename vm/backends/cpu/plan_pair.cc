// Two layers side by side, each on a thread of its own.

#include <array>
#include <cstddef>

#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

struct PairPlan {
  kernels::cpu::Team team;
  std::array<Kernel, 2> layers;
  std::array<kernels::cpu::Area<std::byte>, 2> scratch;
};

bool RunPair(const void* erased, void* const* data, Workspace& workspace) {
  const auto& plan = *static_cast<const PairPlan*>(erased);
  plan.team.Run(
      [&](int part) {
        const Kernel& layer = plan.layers[part];
        Workspace own = {.scratch = plan.scratch[part].In(workspace.scratch),
                         .interrupt = workspace.interrupt};
        layer.run(layer.plan, static_cast<void* const*>(data[part]), own);
      },
      workspace.interrupt);
  return true;  // A layer never fails.
}

}  // namespace

bool PlanPair(Device& device, std::array<const Request*, 2> layers,
              PlanMemory& memory, Kernel& kernel, Error& error) {
  // A reserve for shapes that run in turn could not hold a pair of smaller
  // ones.
  if (device.reserved() || !PrefersOwnThread(device, layers[0]->call))
    return true;
  auto* plan = memory.New<PairPlan>();
  if (plan == nullptr) return FailForPlanMemory(error);
  plan->team = device.TeamOf(2);
  kernels::cpu::ScratchLayout scratch;
  for (size_t k = 0; k < layers.size(); ++k) {
    Planner planner(device, *layers[k], memory, plan->layers[k], error);
    if (!PlanRecurrence(planner, Threads::kOne)) return false;
    plan->scratch[k] = scratch.Add<std::byte>(plan->layers[k].scratch_bytes);
  }
  kernel = {.run = RunPair,
            .plan = plan,
            .scratch_bytes = scratch.bytes(),
            .name = "fused pair"};
  return true;
}

}  // namespace rnnvm::vm::cpu
