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

// Whether two ranges of bytes meet.
bool Overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto x = reinterpret_cast<uintptr_t>(a);
  const auto y = reinterpret_cast<uintptr_t>(b);
  return x < y + b_bytes && y < x + a_bytes;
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

bool Context::MayWrite(std::span<const rnnvm_output> outputs, const void* data,
                       size_t bytes) const {
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Slot& slot = machine_.slots[program_->outputs[k].reg];
    if (Overlap(data, bytes, outputs[k].buffer, slot.arena_bytes) ||
        Overlap(data, bytes, slot.own.data(), slot.own.size()))
      return true;
  }
  return false;
}

bool Context::AttachInputs(std::span<const rnnvm_input> inputs,
                           std::span<const rnnvm_output> outputs,
                           Error& error) {
  if (outputs.size() != program_->outputs.size()) {
    return FailCount("outputs", program_->outputs.size(), outputs.size(),
                     error);
  }
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Port& port = program_->inputs[k];
    Slot& slot = machine_.slots[port.reg];
    if (!IsUsable(inputs[k].data, slot, port.info.dtype)) {
      return FailPointer("input", port, error);
    }
    const void* data = slot.count == 0 ? machine_.arena.data() : inputs[k].data;
    slot.base = static_cast<std::byte*>(const_cast<void*>(data));
    // Audio is processed in place, and a result is fed back as the next state.
    const size_t bytes = machine_.BytesOf(port);
    if (!device_ && MayWrite(outputs, data, bytes)) [[unlikely]] {
      if (!machine_.Provide(slot.own, bytes, error)) return false;
      slot.base = slot.own.data();
      std::memcpy(slot.base, data, bytes);
    }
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
    // The program may read an output back, so no two may share memory.
    if (known && output.buffer != nullptr && !device_ &&
        !MayWrite(outputs.first(k), output.buffer, slot.arena_bytes)) {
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
         AttachInputs(inputs, outputs, error) &&
         AttachOutputs(outputs, error) && state_.Begin(error) &&
         machine_.Run(events, error) && DeliverOutputs(outputs, error);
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
      !AttachInputs(inputs, outputs, error) ||
      !device_->SendInputs(inputs, stream, error) ||
      !AttachOutputs(outputs, error) || !state_.Begin(error) ||
      !device_->Run(events, error) || !describe_outputs() ||
      !device_->FetchOutputs(outputs, stream, error)) {
    return false;
  }
  std::ignore = on_failure.release();
  return true;
}

}  // namespace rnnvm::vm
