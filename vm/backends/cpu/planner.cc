#include "vm/backends/cpu/planner.h"

#include <algorithm>
#include <cassert>
#include <numeric>
#include <utility>

#include "kernels/cpu/copy.h"
#include "vm/backends/reference_backend.h"

namespace rnnvm::vm::cpu {

// A copy from an operand to its staging buffer, or back.
struct Planner::Staged {
  const Staged* next;
  int operand;
  bool writes_back;
  kernels::cpu::Area<std::byte> area;
  kernels::cpu::Copier copy;
};

struct Planner::StagedPlan {
  Kernel inner;
  const Staged* staged;
  size_t tensor_count;
  std::array<uint8_t, kMaxOperands> sources;
};

Planner::Planner(CpuResources& resources, const Request& request,
                 PlanMemory& memory, Kernel& kernel, Error& error)
    : resources_(resources),
      request_(request),
      memory_(memory),
      kernel_(kernel),
      error_(error),
      call_(request.call) {
  assert(call_.tensors.size() <= tensors_.size());
  assert(call_.tensors.empty() ||
         RecordOf(request.opcode).has_valid_shapes(call_));
  std::copy(call_.tensors.begin(), call_.tensors.end(), tensors_.begin());
  std::iota(sources_.begin(), sources_.end(), 0);
  call_.tensors = {tensors_.data(), call_.tensors.size()};
}

void Planner::SwapOperands(int a, int b) {
  std::swap(tensors_[a], tensors_[b]);
  std::swap(sources_[a], sources_[b]);
  swapped_ = true;
}

void Planner::RequireContiguous(int operand, int axis, Use use) {
  Tensor& tensor = tensors_[operand];
  if (!tensor.present) return;
  if (axis < 0) axis += tensor.rank;
  if (tensor.sizes[axis] == 1) tensor.strides[axis] = 1;
  if (tensor.strides[axis] != 1) Stage(operand, axis, use);
}

void Planner::Stage(int operand, int axis, Use use, int expanded_axis) {
  Tensor original = tensors_[operand];
  assert(original.present && original.rank > 0);
  Tensor dense = original;
  if (axis < 0) axis += dense.rank;
  dense.strides[axis] = 1;
  int64_t count = dense.sizes[axis];
  for (int i = dense.rank - 1; i >= 0; --i) {
    if (i == axis) continue;
    // What a broadcast repeats is copied once.
    if (use == Use::kRead && dense.strides[i] == 0 && i != expanded_axis) {
      dense.sizes[i] = 1;
    } else {
      dense.strides[i] = count;
      count *= dense.sizes[i];
    }
  }
  const auto area = scratch_.Add<std::byte>(count, SizeOf(dense.dtype));
  tensors_[operand].strides = dense.strides;
  tensors_[operand].constant = false;
  tensors_[operand].data = nullptr;

  original.sizes = dense.sizes;
  auto* staged = New<Staged>();
  if (staged == nullptr) return;
  const bool writes_back = use == Use::kWrite;
  *staged = {staged_,
             operand,
             writes_back,
             area,
             {resources_.routines(), writes_back ? original : dense,
              writes_back ? dense : original, dense.rank}};
  staged_ = staged;
}

bool Planner::RunStaged(const void* erased, void* const* data,
                        Workspace& workspace) {
  const auto& plan = *static_cast<const StagedPlan*>(erased);
  std::array<void*, kMaxOperands> seen;
  for (size_t i = 0; i < plan.tensor_count; ++i)
    seen[i] = data[plan.sources[i]];
  for (const Staged* staged = plan.staged; staged != nullptr;
       staged = staged->next) {
    seen[staged->operand] = staged->area.In(workspace.scratch);
    if (!staged->writes_back)
      staged->copy(seen[staged->operand], data[plan.sources[staged->operand]]);
  }
  if (!plan.inner.run(plan.inner.plan, seen.data(), workspace)) return false;
  for (const Staged* staged = plan.staged; staged != nullptr;
       staged = staged->next) {
    if (staged->writes_back)
      staged->copy(data[plan.sources[staged->operand]], seen[staged->operand]);
  }
  return true;
}

bool Planner::FinishKernel(Kernel kernel) {
  kernel.scratch_bytes = scratch_.bytes();
  if (staged_ != nullptr || swapped_) {
    auto* plan = New<StagedPlan>();
    if (plan != nullptr)
      *plan = {kernel, staged_, call_.tensors.size(), sources_};
    kernel.run = RunStaged;
    kernel.plan = plan;
  }
  if (out_of_memory_) return FailForMemory();
  kernel_ = kernel;
  return true;
}

bool Planner::FinishWithReference() {
  return ReferenceBackend().Prepare(request_, memory_, kernel_, error_);
}

bool Planner::FailForMemory() const { return FailForPlanMemory(error_); }

}  // namespace rnnvm::vm::cpu
