#include "vm/run/context.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <tuple>
#include <utility>

#include "vm/load/verifier.h"
#include "vm/run/type_text.h"

namespace rnnvm::vm {
namespace {

bool IsUsable(const void* data, const Slot& slot, rnnvm_dtype dtype) {
  const uintptr_t mask = SizeOf(static_cast<DType>(dtype)) - 1;
  return (data != nullptr || slot.count == 0) &&
         (reinterpret_cast<uintptr_t>(data) & mask) == 0;
}

bool FailPointer(const char* role, const Port& port, Error& error) {
  return Fail(error, RNNVM_INVALID_ARGUMENT,
              "the memory of %s '%s' is null, too short or misaligned. Give it "
              "room for its shape, aligned to its element type.",
              role, port.info.name);
}

bool FailCount(const char* role, size_t expected, size_t given, Error& error) {
  return Fail(error, RNNVM_INVALID_INPUT,
              "the program has %zu %s, but %zu were given. `rnnvm inspect` "
              "lists them.",
              expected, role, given);
}

}  // namespace

Context::Context(std::shared_ptr<const Program> program,
                 std::unique_ptr<Backend> backend, const rnnvm_options& options)
    : program_(std::move(program)),
      machine_(*program_, std::move(backend), options),
      state_(machine_),
      described_(program_->outputs.size()) {}

bool Context::Initialize(Error& error) {
  return machine_.accelerator == nullptr ||
         device_.emplace(machine_).ShareWeights(error);
}

bool Context::FitsBinding(std::span<const rnnvm_input> inputs) const {
  if (!is_bound_ || inputs.size() != program_->inputs.size()) return false;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Port& port = program_->inputs[k];
    if (inputs[k].dtype != port.info.dtype ||
        inputs[k].rank != port.info.rank) {
      return false;
    }
    for (int axis = 0; axis < port.info.rank; ++axis) {
      if (inputs[k].shape[axis] != machine_.scalars[port.sizes[axis]])
        return false;
    }
  }
  return true;
}

bool Context::BindInput(const Port& port, const rnnvm_input& input,
                        Error& error) {
  const rnnvm_tensor_info& info = port.info;
  const auto refuse = [&] {
    return Prefix(
        error, "input '%s' must be %s, but is %s: ", info.name,
        TypeText(info.dtype, info.rank, nullptr, info.size_names).c_str(),
        TypeText(input.dtype, input.rank, input.shape).c_str());
  };
  if (input.dtype != info.dtype || input.rank != info.rank) {
    Fail(error, RNNVM_INVALID_INPUT, "%s, or compile for it with --input.",
         input.rank != info.rank ? "the rank differs. Reshape it"
                                 : "the type differs. Convert it");
    return refuse();
  }
  int64_t count = 1;
  for (int axis = 0; axis < info.rank; ++axis) {
    const int64_t given = input.shape[axis];
    int64_t& size = machine_.scalars[port.sizes[axis]];
    if (given < 0 || given > kMaxSize ||
        platform::MultiplyOverflows(count, given, count)) {
      Fail(error, RNNVM_INVALID_INPUT, "size %d is negative or too large.",
           axis);
      return refuse();
    }
    const bool is_fixed = program_->IsConstant(port.sizes[axis]);
    if (!is_fixed && size < 0) size = given;
    if (size == given) continue;
    Fail(error, RNNVM_INVALID_INPUT, "size %d must be %" PRId64 "%s", axis,
         size,
         is_fixed ? ". To make that size dynamic, compile with --input."
                  : ", as wherever else its name stands in the inputs.");
    return refuse();
  }
  size_t bytes = 0;
  return machine_.SetCount(port.reg, count, bytes, error);
}

bool Context::Bind(std::span<const rnnvm_input> inputs, Error& error) {
  is_bound_ = false;
  for (rnnvm_output& output : described_) output.rank = -1;
  if (inputs.size() != program_->inputs.size()) {
    return FailCount("inputs", program_->inputs.size(), inputs.size(), error);
  }
  std::fill_n(&machine_.scalars[0] + program_->constants.size(),
              program_->size_names.size(), -1);
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!BindInput(program_->inputs[k], inputs[k], error)) return false;
  }
  is_bound_ = machine_.Bind(error) && state_.Bind(error);
  return is_bound_;
}

bool Context::AttachInputs(std::span<const rnnvm_input> inputs, Error& error) {
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Port& port = program_->inputs[k];
    Slot& slot = machine_.slots[port.reg];
    if (!IsUsable(inputs[k].data, slot, port.info.dtype)) {
      return FailPointer("input", port, error);
    }
    const void* data = slot.count == 0 ? machine_.arena.data() : inputs[k].data;
    slot.base = static_cast<std::byte*>(const_cast<void*>(data));
  }
  return true;
}

bool Context::ShapeIsKnown(const Port& port) const {
  return !machine_.slots[port.reg].dynamic && machine_.Known(port.sizes);
}

bool Context::Describe(const Port& port, rnnvm_output& output,
                       Error& error) const {
  const Slot& slot = machine_.slots[port.reg];
  output.dtype = port.info.dtype;
  output.rank = port.info.rank;
  int64_t count = 1;
  bool sound = true;
  for (int axis = 0; axis < port.info.rank; ++axis) {
    const int64_t size = output.shape[axis] =
        machine_.scalars[port.sizes[axis]];
    sound &= size >= 0 && size <= kMaxSize &&
             !platform::MultiplyOverflows(count, size, count);
  }
  if (!sound || count != slot.count) {
    return Damaged(error, "an output's sizes are inconsistent");
  }
  if (output.buffer == nullptr || output.capacity >= machine_.BytesOf(port))
    return true;
  return Fail(
      error, RNNVM_OUTPUT_TOO_SMALL,
      "output '%s' is %s and takes %zu bytes, but its buffer holds %zu. "
      "Pass a larger buffer, or none.",
      port.info.name, TypeText(output.dtype, output.rank, output.shape).c_str(),
      machine_.BytesOf(port), output.capacity);
}

bool Context::AttachOutputs(std::span<rnnvm_output> outputs, Error& error) {
  if (outputs.size() != program_->outputs.size()) {
    return FailCount("outputs", program_->outputs.size(), outputs.size(),
                     error);
  }
  // One short buffer does not keep the other outputs from getting their shapes.
  bool fits = true;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Port& port = program_->outputs[k];
    Slot& slot = machine_.slots[port.reg];
    rnnvm_output& output = outputs[k];
    output.data = nullptr;
    if (output.buffer != nullptr &&
        !IsUsable(output.buffer, slot, port.info.dtype)) {
      return FailPointer("output", port, error);
    }
    rnnvm_output& described = described_[k];
    const bool known = described.rank >= 0 || ShapeIsKnown(port);
    if (described.rank >= 0 && output.capacity >= slot.arena_bytes) {
      output.dtype = described.dtype;
      output.rank = described.rank;
      for (int axis = 0; axis < described.rank; ++axis)
        output.shape[axis] = described.shape[axis];
    } else if (known && Describe(port, output, error)) {
      described = output;
    } else if (known) {
      fits = false;
    }
    if (known && output.buffer != nullptr && !device_) {
      slot.base = static_cast<std::byte*>(output.buffer);
    } else if (!slot.dynamic) {
      if (!machine_.Provide(slot.own, slot.arena_bytes, error)) return false;
      slot.base = slot.own.data();
    }
  }
  return fits;
}

bool Context::DeliverOutputs(std::span<rnnvm_output> outputs, Error& error) {
  bool fits = true;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Port& port = program_->outputs[k];
    const Slot& slot = machine_.slots[port.reg];
    rnnvm_output& output = outputs[k];
    output.data = output.buffer != nullptr ? output.buffer : slot.base;
    if (slot.base == output.buffer) continue;
    fits &= Describe(port, output, error);
    if (fits && output.buffer != nullptr) {
      std::memcpy(output.buffer, slot.base, machine_.BytesOf(port));
    }
  }
  return fits;
}

bool Context::Run(std::span<const rnnvm_input> inputs,
                  std::span<rnnvm_output> outputs,
                  std::vector<ProfileEvent>* events, Error& error) {
  if (device_) return RunOnDevice(inputs, outputs, events, std::nullopt, error);
  return (FitsBinding(inputs) || Bind(inputs, error)) &&
         AttachInputs(inputs, error) && AttachOutputs(outputs, error) &&
         state_.Begin(error) && machine_.Run(events, error) &&
         DeliverOutputs(outputs, error);
}

bool Context::RunOnDevice(std::span<const rnnvm_input> inputs,
                          std::span<rnnvm_output> outputs,
                          std::vector<ProfileEvent>* events,
                          DeviceRunner::Stream stream, Error& error) {
  if (!device_) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "this context runs on the CPU, and takes no device pointers. "
                "Create it with RNNVM_DEVICE_CUDA.");
  }
  const auto describe_outputs = [&] {
    bool fits = true;
    for (size_t k = 0; k < outputs.size(); ++k)
      fits &= Describe(program_->outputs[k], outputs[k], error);
    return fits;
  };
  // First, because allocating or waiting would spoil the caller's capture.
  if (stream && !machine_.accelerator->CheckStream(*stream, error))
    return false;
  // After a failure the caller may free its buffers, so nothing may still be
  // copying them. Nor may a fault be left for the next run.
  const auto await = [](Accelerator* device) {
    Accelerator::FaultReport dropped;
    Error later;
    device->WaitForFault(dropped, later);
  };
  std::unique_ptr<Accelerator, decltype(await)> on_failure(
      machine_.accelerator);
  if (!(FitsBinding(inputs) || Bind(inputs, error)) ||
      !AttachInputs(inputs, error) ||
      !device_->SendInputs(inputs, stream, error) ||
      !AttachOutputs(outputs, error) || !state_.Begin(error) ||
      !device_->Run(events, error) || !describe_outputs() ||
      !device_->FetchOutputs(outputs, stream, error)) {
    return false;
  }
  std::ignore = on_failure.release();
  return true;
}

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
    if (device_ && declared.storage == Storage::kInput &&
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
        (slot.dynamic && !m.Provide(m.scratch, 4 * bytes, error)))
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
  if (!m.Provide(m.scratch, varies ? kSpareScratchBytes : 0, error))
    return false;
  m.workspace.scratch = m.scratch.data();
  const size_t kept_bytes =
      std::min(m.KeptBindingBytes(), kMostBindings * m.plans.used());
  if (!m.plans.Freeze(kSparePlanBytes + m.plans.capacity() + kept_bytes,
                      m.Headroom()))
    return m.FailPlanMemory(m.plans, error);
  m.reserved = m.dynamic_plans.Freeze(kSparePlanBytes, m.Headroom());
  return m.reserved || m.FailPlanMemory(m.dynamic_plans, error);
}

}  // namespace rnnvm::vm
