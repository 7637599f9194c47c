// The state of planning one instruction.

#ifndef RNNVM_VM_BACKENDS_CPU_PLANNER_H_
#define RNNVM_VM_BACKENDS_CPU_PLANNER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/copy.h"
#include "kernels/cpu/scratch.h"
#include "vm/backends/backend.h"
#include "vm/backends/cpu/device.h"

namespace rnnvm::vm::cpu {

// Kernels want some axes contiguous. An operand that lies otherwise is staged:
// the kernel sees a dense copy in scratch memory, made before it runs or
// written back after. So each kernel needs only its fast form.
class Planner {
 public:
  enum class Use : uint8_t { kRead, kWrite, kUpdate };

  Planner(Device& device, const Request& request, PlanMemory& memory,
          Kernel& kernel, Error& error);

  Device& device() const { return device_; }
  Error& error() const { return error_; }
  Opcode opcode() const { return request_.opcode; }
  kernels::cpu::ScratchLayout& scratch() { return scratch_; }

  // The operands as the kernel will see them.
  const Call& call() const { return call_; }
  const Tensor& tensor(int operand) const { return tensors_[operand]; }

  // To see an operand differently, over the same elements, before it is staged.
  Tensor& Reinterpret(int operand) { return tensors_[operand]; }
  void SwapOperands(int a, int b);

  // Stages an operand, if it is present, unless `axis` is contiguous already. A
  // negative axis counts from the end.
  void RequireContiguous(int operand, int axis, Use use);
  // Stages it in any case. A broadcast stays one, except along `expanded_axis`.
  void Stage(int operand, int axis, Use use, int expanded_axis = -1);

  // Null if there is no memory, which Finish then reports.
  template <typename T>
  T* New(size_t count = 1) {
    T* items = memory_.New<T>(count);
    out_of_memory_ = out_of_memory_ || items == nullptr;
    return items;
  }

  // Ends with a kernel that calls Run(plan, data, scratch). One that may take
  // long has the interrupt as a fourth parameter.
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

  // Ends with the reference kernel, on the operands as they were requested.
  bool FinishWithReference();

  bool FailForMemory() const;

 private:
  struct Staged;
  struct StagedPlan;

  static bool RunStaged(const void* erased, void* const* data,
                        Workspace& workspace);
  bool FinishKernel(Kernel kernel);

  Device& device_;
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
bool PlanReduce(Planner& planner);
bool PlanSoftmaxOrNormalize(Planner& planner);
bool PlanCell(Planner& planner);
bool PlanAdvance(Planner& planner);
// This one may also leave the planner unfinished, for the steps to run.
bool PlanRecurrence(Planner& planner, Threads threads);

// Whether two such layers are faster on a thread each than in turn on all.
bool PrefersOwnThread(const Device& device, const Call& layer);
// Backend::PreparePair.
bool PlanPair(Device& device, std::array<const Request*, 2> layers,
              PlanMemory& memory, Kernel& kernel, Error& error);

// Each packs the constant weights that any shapes could need.
bool PrepackMatMul(Device& device, const Call& call, Error& error);
bool PrepackConvolution(Device& device, const Request& request, Error& error);
bool PrepackRecurrence(Device& device, const Call& call, Error& error);

}  // namespace rnnvm::vm::cpu

#endif  // RNNVM_VM_BACKENDS_CPU_PLANNER_H_
