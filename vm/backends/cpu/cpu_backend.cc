#include "vm/backends/cpu/cpu_backend.h"

#include <utility>

#include "kernels/cpu/map.h"
#include "vm/backends/cpu/planner.h"
#include "vm/backends/cpu/resources.h"

namespace rnnvm::vm::cpu {
namespace {

// Two layers, each on a thread of its own.
struct PairPlan {
  kernels::cpu::Team team;
  KernelPair pair;
};

bool RunPair(const void* erased, void* const* data, Workspace& workspace) {
  const auto& plan = *static_cast<const PairPlan*>(erased);
  plan.team.Run([&](int part) { plan.pair.Run(part, data, workspace); },
                workspace.interrupt);
  return true;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(CpuResources resources)
      : resources_(std::move(resources)) {}

  bool Prepare(const Request& request, PlanMemory& memory, Kernel& kernel,
               Error& error) override {
    kernel = {};
    Planner planner(resources_, request, memory, kernel, error);
    // The tuned kernels take no empty operand, and there is no work to speed
    // up.
    if (HasEmptyOperand(request.call)) return planner.FinishWithReference();
    switch (request.opcode) {
      case Opcode::kRecurrence:
        return PlanRecurrence(planner, Threads::kAll);
      case Opcode::kCopy:
        return PlanCopy(planner);
      case Opcode::kMap:
        return PlanMap(planner);
      case Opcode::kMatMul:
        return PlanMatMul(planner);
      case Opcode::kConv:
      case Opcode::kConvTranspose:
        return PlanConvolution(planner);
      case Opcode::kPool:
        return PlanPool(planner);
      case Opcode::kFft:
        return PlanFft(planner);
      case Opcode::kReduce:
        return PlanReduce(planner);
      case Opcode::kCumulativeSum:
        return PlanCumulativeSum(planner);
      case Opcode::kTopK:
        return PlanTopK(planner);
      case Opcode::kSoftmax:
      case Opcode::kNormalize:
        return PlanSoftmaxOrNormalize(planner);
      case Opcode::kGather:
      case Opcode::kScatter:
        return PlanGatherOrScatter(planner);
      default:
        return planner.FinishWithReference();
    }
  }

  bool PreparePair(const Request& first, const Request& second,
                   PlanMemory& memory, Kernel& kernel, Error& error) override {
    if (resources_.reserved() || !PrefersOwnThread(resources_, first.call))
      return true;
    auto* plan = memory.New<PairPlan>();
    if (plan == nullptr) return FailForPlanMemory(error);
    plan->team = resources_.TeamOf(2);
    for (const int k : {0, 1}) {
      Planner planner(resources_, k == 0 ? first : second, memory,
                      plan->pair.layers[k], error);
      if (!PlanRecurrence(planner, Threads::kOne)) return false;
    }
    kernel = {RunPair, plan, plan->pair.ScratchBytes(), "fused pair"};
    return true;
  }

  bool MergesMaps() const override { return true; }

  bool PrepareMaps(const MapGroup& group, PlanMemory& memory, Kernel& kernel,
                   Error& error) override {
    const Request request = {Opcode::kMap};
    Planner planner(resources_, request, memory, kernel, error);
    if (!PlanMapGroup(planner, group)) return false;
    kernel.sweep = [](const void* plan, void* const* data,
                      const int64_t* strides, int64_t steps,
                      Workspace& workspace) {
      Sweep(*static_cast<const kernels::cpu::MapPlan*>(plan), data, strides,
            steps, workspace.scratch);
    };
    return true;
  }

  void BeginReserve() override { resources_.MarkReserved(); }

  bool Prepack(const Request& request, Error& error) override {
    switch (request.opcode) {
      case Opcode::kRecurrence:
        return PrepackRecurrence(resources_, request.call, error);
      case Opcode::kMatMul:
        return PrepackMatMul(resources_, request.call, error);
      case Opcode::kConv:
      case Opcode::kConvTranspose:
        return PrepackConvolution(resources_, request, error);
      default:
        return true;
    }
  }

 private:
  CpuResources resources_;
};

}  // namespace

std::unique_ptr<Backend> CreateCpuBackend(const Settings& settings,
                                          WeightCache& weights, Error& error) {
  if (settings.gemm == RNNVM_GEMM_BLAS && RequireBlas(error) == nullptr)
    return nullptr;
  std::unique_ptr<kernels::cpu::ThreadPool> pool;
  if (settings.threads > 1) {
    pool = kernels::cpu::ThreadPool::Create(settings.threads);
    if (pool == nullptr) {
      Fail(error, RNNVM_UNAVAILABLE,
           "the system refused to start %d threads. Ask for fewer.",
           settings.threads);
      return nullptr;
    }
  }
  return std::make_unique<CpuBackend>(
      CpuResources(settings, weights, std::move(pool)));
}

}  // namespace rnnvm::vm::cpu
