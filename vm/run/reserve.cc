// Takes, ahead of time, all the memory that a context's runs will need.

#include <algorithm>
#include <vector>

#include "vm/run/context.h"

namespace rnnvm::vm {

bool Context::PrepackWeights(Error& error) {
  Operands& operands = *machine_.operands;
  const auto is_constant = [&](int scalar) {
    return program_->IsConstant(scalar);
  };
  for (const Instruction& instruction : program_->instructions) {
    if (instruction.tensors.empty()) continue;
    for (size_t k = 0; k < instruction.tensors.size(); ++k) {
      Tensor& tensor = operands.tensors[k] = {};
      if (instruction.tensors[k] < 0) continue;
      const View& view = program_->views[instruction.tensors[k]];
      tensor = {.dtype = program_->registers[view.reg].dtype, .present = true};
      if (std::ranges::all_of(view.sizes, is_constant) &&
          std::ranges::all_of(view.strides, is_constant) &&
          !machine_.Measure(view, tensor, operands.extents[k], error)) {
        return false;
      }
    }
    const Call call = {{operands.tensors.data(), instruction.tensors.size()},
                       {},
                       instruction.ints,
                       instruction.floats};
    if (instruction.record().has_packable_weights(call) &&
        !machine_.backend->Prepack({instruction.opcode(), call}, error)) {
      return false;
    }
  }
  return true;
}

bool Context::BindForReserve(std::span<const rnnvm_input> inputs,
                             Error& error) {
  machine_.ForgetBindings();
  return Bind(inputs, error) && state_.Reserve(error);
}

bool Context::ReserveSlots(size_t dynamic_elements, Error& error) {
  Machine& m = machine_;
  for (size_t reg = 0; reg < m.slots.size(); ++reg) {
    Slot& slot = m.slots[reg];
    const Register& declared = program_->registers[reg];
    slot.reserved_bytes = std::max(slot.reserved_bytes, slot.arena_bytes);
    if (declared.storage == Storage::kInput &&
        !m.Provide(slot.own, slot.count * SizeOf(declared.dtype), error))
      return false;
    if (!slot.dynamic && declared.storage != Storage::kOutput) continue;
    const uint64_t wanted = uint64_t{dynamic_elements} * SizeOf(declared.dtype);
    // Its scratch memory takes four times as much.
    if (slot.dynamic && 4 * wanted >= platform::kTooManyBytes)
      return FailMemory(false, error);
    const size_t bytes =
        slot.dynamic ? static_cast<size_t>(wanted) : slot.arena_bytes;
    if (!m.Provide(slot.own, bytes, error) ||
        (slot.dynamic && !m.ProvideScratch(4 * bytes, error)))
      return false;
  }
  return true;
}

// Smaller shapes may take branches that need more memory. For each size in
// turn, bisection finds the largest value on each side of such a branch.
bool Context::ReserveOtherBranches(std::span<const rnnvm_input> largest,
                                   size_t dynamic_elements, Error& error) {
  constexpr int kMostBinds = 256;
  bool ok = true;
  for (auto size = static_cast<int>(program_->constants.size());
       size < program_->preset_scalars(); ++size) {
    int binds = 0;
    const auto path_at = [&](int64_t value) {
      std::vector<rnnvm_input> inputs(largest.begin(), largest.end());
      for (size_t k = 0; k < inputs.size(); ++k) {
        for (int axis = 0; axis < inputs[k].rank; ++axis) {
          if (program_->inputs[k].sizes[axis] == size)
            inputs[k].shape[axis] = value;
        }
      }
      ++binds;
      // Shapes that the model refuses need nothing.
      ok = ok && (BindForReserve(inputs, error)
                      ? ReserveSlots(dynamic_elements, error)
                      : error.status == RNNVM_INVALID_INPUT);
      return machine_.path;
    };
    const auto bisect = [&](const auto& self, int64_t low, uint64_t low_path,
                            int64_t high, uint64_t high_path) -> void {
      if (low_path == high_path || high - low < 2 || binds > kMostBinds) return;
      const int64_t middle = (low + high) / 2;
      const uint64_t path = path_at(middle);
      self(self, middle, path, high, high_path);
      self(self, low, low_path, middle, path);
    };
    if (!ok || !BindForReserve(largest, error)) return false;
    // One below the largest also covers a branch on parity.
    const int64_t high = machine_.scalars[size] - 1;
    if (high >= 1) bisect(bisect, 1, path_at(1), high, path_at(high));
  }
  return ok && BindForReserve(largest, error);
}

bool Context::Reserve(std::span<const rnnvm_input> largest,
                      size_t dynamic_elements, Error& error) {
  // Smaller shapes may take other kernels.
  constexpr size_t kSparePlanBytes = 16 << 10;
  constexpr size_t kSpareScratchBytes = 64 << 10;
  Machine& m = machine_;
  if (dynamic_elements > kMaxSize) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "dynamic_elements is %zu, but must be below 2^31.",
                dynamic_elements);
  }
  if (device_) device_->Forget();
  m.backend->BeginReserve();
  m.touches_pages = m.accelerator == nullptr;
  m.reserved = is_bound_ = false;
  m.ForgetBindings();
  m.plans = {};
  m.dynamic_plans = {};
  for (Slot& slot : m.slots) slot.reserved_bytes = 0;
  size_t operand_count = 0;
  for (const Instruction& instruction : program_->instructions) {
    operand_count += instruction.tensors.size();
  }
  m.ops.reserve(2 * program_->instructions.size() + operand_count + 1);
  m.arena_patches.reserve(operand_count);
  m.signature_patches.reserve(operand_count);
  if (!PrepackWeights(error) || !BindForReserve(largest, error) ||
      !ReserveSlots(dynamic_elements, error) ||
      (m.path != 0 &&
       !ReserveOtherBranches(largest, dynamic_elements, error))) {
    return false;
  }
  const bool varies = !program_->size_names.empty() || dynamic_elements > 0;
  if (!m.ProvideScratch(varies ? kSpareScratchBytes : 0, error)) return false;
  const size_t kept_bytes =
      std::min(m.KeptBindingBytes(), kMostBindings * m.plans.used());
  const size_t plan_bytes = kSparePlanBytes + m.plans.capacity() + kept_bytes;
  if (!m.plans.Extend(plan_bytes, m.Headroom()))
    return m.FailPlanMemory(m.plans, error);
  if (!m.dynamic_plans.Extend(kSparePlanBytes, m.Headroom()))
    return m.FailPlanMemory(m.dynamic_plans, error);
  m.plans.Freeze();
  m.dynamic_plans.Freeze();
  return m.reserved = true;
}

}  // namespace rnnvm::vm
