#include "vm/backends/cpu/cpu_backend.h"

#include <algorithm>
#include <utility>

#include "vm/backends/cpu/device.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

bool HasEmptyOperand(const Call& call) {
  return std::any_of(call.tensors.begin(), call.tensors.end(),
                     [](const Tensor& tensor) {
                       return tensor.present && tensor.Count() == 0;
                     });
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Device device) : device_(std::move(device)) {}

  bool Prepare(const Request& request, PlanMemory& memory, Kernel& kernel,
               Error& error) override {
    kernel = {};
    Planner planner(device_, request, memory, kernel, error);
    // There is then next to no arithmetic, and the reference knows the result.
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
      case Opcode::kReduce:
        return PlanReduce(planner);
      case Opcode::kSoftmax:
      case Opcode::kNormalize:
        return PlanSoftmaxOrNormalize(planner);
      case Opcode::kGather:
      case Opcode::kScatter:
        return PlanGatherOrScatter(planner);
      case Opcode::kRnnCell:
      case Opcode::kLstmCell:
      case Opcode::kGruReset:
      case Opcode::kGruCell:
        return PlanCell(planner);
      case Opcode::kAdvance:
        return PlanAdvance(planner);
      default:
        return planner.FinishWithReference();
    }
  }

  bool PreparePair(const Request& first, const Request& second,
                   PlanMemory& memory, Kernel& kernel, Error& error) override {
    return PlanPair(device_, {&first, &second}, memory, kernel, error);
  }

  void BeginReserve() override { device_.MarkReserved(); }

  bool Prepack(const Request& request, Error& error) override {
    switch (request.opcode) {
      case Opcode::kRecurrence:
        return PrepackRecurrence(device_, request.call, error);
      case Opcode::kMatMul:
        return PrepackMatMul(device_, request.call, error);
      case Opcode::kConv:
      case Opcode::kConvTranspose:
        return PrepackConvolution(device_, request, error);
      default:
        return true;
    }
  }

 private:
  Device device_;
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
      Device(settings, weights, std::move(pool)));
}

}  // namespace rnnvm::vm::cpu
