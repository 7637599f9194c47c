// Builds the plan of one CPU kernel, and declares the planner of each opcode.

#ifndef RNNVM_VM_BACKENDS_CPU_PLANNER_H_
#define RNNVM_VM_BACKENDS_CPU_PLANNER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/scratch.h"
#include "vm/backends/backend.h"
#include "vm/backends/cpu/resources.h"

namespace rnnvm::vm::cpu {

// Kernels need some axes contiguous. An operand with other strides is staged:
// the kernel sees a dense copy in scratch memory, made before it runs or
// written back after. So no kernel needs a strided fallback.
class Planner {
 public:
  enum class Use : uint8_t { kRead, kWrite };

  Planner(CpuResources& resources, const Request& request, PlanMemory& memory,
          Kernel& kernel, Error& error);

  CpuResources& resources() const { return resources_; }
  Error& error() const { return error_; }
  Opcode opcode() const { return request_.opcode; }
  kernels::cpu::ScratchLayout& scratch() { return scratch_; }

  // The operands as the kernel will see them.
  const Call& call() const { return call_; }
  const Tensor& tensor(int operand) const { return tensors_[operand]; }

  // For changing an operand's view, such as transposing it, before staging.
  Tensor& Reinterpret(int operand) { return tensors_[operand]; }
  void SwapOperands(int a, int b);

  // Stages an operand, if it is present, unless `axis` is contiguous already. A
  // negative axis counts from the end.
  void RequireContiguous(int operand, int axis, Use use);
  // Stages an operand unconditionally. Broadcast axes keep their zero stride,
  // except `expanded_axis`.
  void Stage(int operand, int axis, Use use, int expanded_axis = -1);

  // Null if there is no memory, which Finish then reports.
  template <typename T>
  T* New(uint64_t count = 1) {
    T* items = memory_.New<T>(count);
    out_of_memory_ = out_of_memory_ || items == nullptr;
    return items;
  }

  // Completes the kernel, which calls Run(plan, data, scratch), or Run(plan,
  // data, scratch, interrupt) if that is the overload for this plan.
  template <typename Plan>
  bool Finish(const Plan& plan, const char* name) {
    return Finish(
        plan, name,
        [](const void* erased, void* const* data, Workspace& workspace) {
          const Plan& kept = *static_cast<const Plan*>(erased);
          if constexpr (requires { Run(kept, data, workspace.scratch); }) {
            Run(kept, data, workspace.scratch);
          } else {
            Run(kept, data, workspace.scratch, workspace.interrupt);
          }
          return true;
        });
  }

  template <typename Plan>
  bool Finish(const Plan& plan, const char* name, decltype(Kernel::run) run) {
    Plan* stored = New<Plan>();
    if (stored != nullptr) *stored = plan;
    return FinishKernel({.run = run, .plan = stored, .name = name});
  }

  // Falls back on the reference kernel, with the original operands.
  bool FinishWithReference();

  bool FailForMemory() const;

 private:
  struct Staged;
  struct StagedPlan;

  static bool RunStaged(const void* erased, void* const* data,
                        Workspace& workspace);
  bool FinishKernel(Kernel kernel);

  CpuResources& resources_;
  const Request& request_;
  PlanMemory& memory_;
  Kernel& kernel_;
  Error& error_;
  Call call_;
  std::array<Tensor, kMaxOperands> tensors_;
  std::array<uint8_t, kMaxOperands> sources_;  // Positions in the request.
  kernels::cpu::ScratchLayout scratch_;
  const Staged* staged_ = nullptr;
  bool swapped_ = false;
  bool out_of_memory_ = false;
};

enum class Threads : uint8_t { kOne, kAll };

// Each returns false with the error set, or finishes the planner. No operand is
// empty.
bool PlanCopy(Planner& planner);
bool PlanGatherOrScatter(Planner& planner);
bool PlanMap(Planner& planner);
bool PlanMatMul(Planner& planner);
bool PlanConvolution(Planner& planner);
bool PlanPool(Planner& planner);
bool PlanMapGroup(Planner& planner, const MapGroup& group);
// Empty, with the planner as it was, if a GEMM is the better.
std::optional<bool> TryPlanGemv(Planner& planner);
bool PlanIntegerMap(Planner& planner);
bool PlanFft(Planner& planner);
bool PlanReduce(Planner& planner);
bool PlanCumulativeSum(Planner& planner);
bool PlanTopK(Planner& planner);
bool PlanSoftmaxOrNormalize(Planner& planner);
// This one may also leave the planner unfinished, for the steps to run.
bool PlanRecurrence(Planner& planner, Threads threads);

// Whether two such layers are faster on a thread each than in turn on all.
bool PrefersOwnThread(const CpuResources& resources, const Call& layer);

// Backend::Prepack, for the opcodes that have weights.
bool PrepackMatMul(CpuResources& resources, const Call& call, Error& error);
bool PrepackGemv(CpuResources& resources, const Call& call, Error& error);
bool PrepackConvolution(CpuResources& resources, const Request& request,
                        Error& error);
bool PrepackRecurrence(CpuResources& resources, const Call& call, Error& error);

}  // namespace rnnvm::vm::cpu

#endif  // RNNVM_VM_BACKENDS_CPU_PLANNER_H_
