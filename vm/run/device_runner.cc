#include "vm/run/device_runner.h"

#include <algorithm>
#include <new>
#include <utility>

#include "vm/backends/weight_cache.h"

namespace rnnvm::vm {

DeviceRunner::DeviceRunner(Machine& machine)
    : machine_(machine),
      device_(*machine.accelerator),
      host_outputs_(machine.program.outputs.size()) {}

bool DeviceRunner::ShareWeights(Error& error) {
  const Program& program = machine_.program;
  std::byte* copy = program.weights->FindOrAddOnDevice(device_.ordinal(), [&] {
    std::shared_ptr<std::byte> made =
        device_.AllocateShared(program.file.size(), error);
    if (made == nullptr) return made;
    device_.Upload(made.get(), program.file.data(), program.file.size());
    return device_.Wait(error) ? made : nullptr;
  });
  if (copy == nullptr) return false;
  for (size_t reg = 0; reg < program.registers.size(); ++reg) {
    const Register& declared = program.registers[reg];
    if (declared.storage != Storage::kWeight) continue;
    machine_.slots[reg].base =
        copy + (declared.data.empty()
                    ? 0
                    : declared.data.data() - program.file.data());
  }
  return true;
}

bool DeviceRunner::CheckPlace(const void* address, Stream stream,
                              const char* role, const Port& port,
                              Error& error) const {
  if (!stream || machine_.BytesOf(port) == 0 || device_.Holds(address))
    return true;
  return Fail(error, RNNVM_INVALID_ARGUMENT,
              "%s '%s' is not in the memory of GPU %d. Move it there, create "
              "the context on its GPU (cuda:N), or pass host buffers.",
              role, port.info.name, device_.ordinal());
}

bool DeviceRunner::SendInputs(std::span<const rnnvm_input> inputs,
                              Stream stream, Error& error) {
  // Before the stream is used, since it may be of the wrong GPU too.
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!CheckPlace(inputs[k].data, stream, "input", machine_.program.inputs[k],
                    error))
      return false;
  }
  if (stream) device_.WaitForStream(*stream);
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Port& port = machine_.program.inputs[k];
    Slot& slot = machine_.slots[port.reg];
    if (!machine_.Provide(slot.own, machine_.BytesOf(port), error))
      return false;
    slot.base = slot.own.data();
    if (stream) {
      device_.Copy(slot.base, inputs[k].data, machine_.BytesOf(port));
    } else {
      device_.Upload(slot.base, inputs[k].data, machine_.BytesOf(port));
    }
  }
  return true;
}

void DeviceRunner::DropRecordings() {
  for (auto& [sizes, runs] : by_sizes_) runs.recorded.clear();
}

bool DeviceRunner::Record(Runs& runs, Error& error) {
  // These two bound the driver's memory for graphs.
  constexpr size_t kMostArrangements = 8;
  constexpr int64_t kMostKeptLaunches = 200000;
  if (runs.recorded.size() == kMostArrangements) runs.recorded.clear();
  int64_t kept = runs.launches;
  for (const auto& [sizes, other] : by_sizes_)
    kept += other.launches * std::ssize(other.recorded);
  if (kept > kMostKeptLaunches) DropRecordings();

  if (!device_.BeginRecording(error)) return false;
  bool ran = false;
  try {
    ran = machine_.Run(nullptr, error);
  } catch (const std::bad_alloc&) {
    FailMemory(false, error);  // The recording still has to be ended.
  }
  auto recording = device_.EndRecording();
  if (recording == nullptr) {
    --runs.attempts_left;
    return true;
  }
  if (!ran) return false;
  runs.recorded.push_back({state_,
                           std::move(recording),
                           machine_.scalars,
                           {machine_.slots.begin(), machine_.slots.end()}});
  return true;
}

bool DeviceRunner::Replay(Runs& runs, Error& error) {
  // A block moves only when it grows.
  if (std::exchange(block_bytes_, machine_.block_bytes) != machine_.block_bytes)
    DropRecordings();
  state_.clear();
  for (const State& state : machine_.program.states) {
    state_.push_back(machine_.slots[state.current.reg].base);
    state_.push_back(machine_.slots[state.next].base);
  }
  const auto find = [&] {
    return std::ranges::find(runs.recorded, state_, &Recorded::state);
  };
  if (find() == runs.recorded.end() && runs.attempts_left > 0 &&
      !Record(runs, error))
    return false;
  const auto found = find();
  if (found == runs.recorded.end()) return machine_.Run(nullptr, error);
  found->recording->Replay();
  std::ranges::copy(found->scalars, machine_.scalars.begin());
  for (size_t reg = 0; reg < machine_.slots.size(); ++reg)
    static_cast<Place&>(machine_.slots[reg]) = found->places[reg];
  return true;
}

bool DeviceRunner::RunFirst(std::vector<ProfileEvent>* events, Error& error) {
  // A longer graph takes too much time and memory to build.
  constexpr int64_t kMostLaunches = 20000;
  constexpr int kAttempts = 3;
  const int64_t before = device_.launches();
  if (!machine_.Run(events, error)) return false;
  const int64_t launches = device_.launches() - before;
  const bool may_record =
      launches > 1 && launches <= kMostLaunches &&
      std::ranges::none_of(machine_.bound.ops, [](const BoundOp& op) {
        return op.kind == BoundOp::Kind::kRead;
      });
  if (by_sizes_.size() == kMostBindings) Forget();
  by_sizes_[sizes_] = {launches, may_record ? kAttempts : 0};
  return true;
}

// Every run at the same input sizes queues the same work, unless it reads a
// scalar from the device. The first run allocates the memory, and the second
// records the work for replay.
bool DeviceRunner::Queue(std::vector<ProfileEvent>* events, Error& error) {
  const Program& program = machine_.program;
  sizes_.assign(machine_.scalars.begin() + std::ssize(program.constants),
                machine_.scalars.begin() + program.preset_scalars());
  const auto found = by_sizes_.find(sizes_);
  if (found == by_sizes_.end()) return RunFirst(events, error);
  return events == nullptr ? Replay(found->second, error)
                           : machine_.Run(events, error);
}

bool DeviceRunner::Run(std::vector<ProfileEvent>* events, Error& error) {
  if (Queue(events, error)) return true;
  // A fault that a kernel reported is older than the error of the interpreter.
  machine_.AwaitDevice(error);
  return false;
}

bool DeviceRunner::FetchOutputs(std::span<rnnvm_output> outputs, Stream stream,
                                Error& error) {
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Port& port = machine_.program.outputs[k];
    const std::byte* result = machine_.slots[port.reg].base;
    void* buffer = outputs[k].buffer;
    if (stream && buffer == nullptr) {
      outputs[k].data = result;
      continue;
    }
    if (buffer == nullptr) {
      if (!host_outputs_[k].Ensure(machine_.BytesOf(port)))
        return FailMemory(false, error);
      buffer = host_outputs_[k].data();
    }
    if (!CheckPlace(buffer, stream, "output", port, error)) return false;
    if (stream) {
      device_.Copy(buffer, result, machine_.BytesOf(port));
    } else {
      device_.QueueDownload(buffer, result, machine_.BytesOf(port));
    }
    outputs[k].data = buffer;
  }
  // Only a run that cannot fail may change the state before it has finished.
  if (!stream || device_.MayFault()) return machine_.AwaitDevice(error);
  return device_.MakeStreamWait(*stream, error);
}

}  // namespace rnnvm::vm
