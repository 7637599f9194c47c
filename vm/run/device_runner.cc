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
    return device_.Share({program.file.data(), program.file.size()}, error);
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

void DeviceRunner::Forget() {
  may_record_ = false;
  recorded_.clear();
}

bool DeviceRunner::CheckPlace(const void* address, Stream stream,
                              const char* role, const Port& port,
                              Error& error) const {
  if (!stream || machine_.BytesOf(port) == 0 || device_.Holds(address))
    return true;
  return Fail(error, RNNVM_INVALID_ARGUMENT,
              "%s '%s' is not in the memory of GPU %d. Move it there, or pass "
              "host buffers to rnnvm_run.",
              role, port.info.name, device_.ordinal());
}

bool DeviceRunner::SendInputs(std::span<const rnnvm_input> inputs,
                              Stream stream, Error& error) {
  if (stream) device_.WaitForStream(*stream);
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Port& port = machine_.program.inputs[k];
    Slot& slot = machine_.slots[port.reg];
    if (!CheckPlace(inputs[k].data, stream, "input", port, error) ||
        !machine_.Provide(slot.own, machine_.BytesOf(port), error))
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

bool DeviceRunner::Replay(Error& error) {
  constexpr size_t kMostRecordings = 8;
  state_.clear();
  for (const State& state : machine_.program.states) {
    state_.push_back(machine_.slots[state.current.reg].base);
    state_.push_back(machine_.slots[state.next].base);
  }
  auto found = std::ranges::find(recorded_, state_, &Recorded::state);
  if (found == recorded_.end()) {
    if (recorded_.size() == kMostRecordings) recorded_.clear();
    device_.BeginRecording();
    bool ran = false;
    try {
      ran = machine_.Run(nullptr, error);
    } catch (const std::bad_alloc&) {
      FailMemory(false, error);  // The recording still has to be ended.
    }
    auto recording = device_.EndRecording(error);
    if (!ran || recording == nullptr) return false;
    found = recorded_.insert(recorded_.end(), {state_, std::move(recording)});
  }
  found->recording->Replay();
  return true;
}

// Every run of a binding queues the same work, unless it reads a scalar from
// the device. The first run allocates the memory, and the second records the
// work for replay.
bool DeviceRunner::Queue(std::vector<ProfileEvent>* events, Error& error) {
  // A longer graph takes too much time and memory to build.
  constexpr int64_t kMostLaunches = 20000;
  if (may_record_ && events == nullptr) return Replay(error);
  const int64_t before = device_.launches();
  if (!machine_.Run(events, error)) return false;
  const int64_t launches = device_.launches() - before;
  may_record_ = launches > 1 && launches <= kMostLaunches &&
                std::ranges::none_of(machine_.bound.ops, [](const BoundOp& op) {
                  return op.kind == BoundOp::Kind::kRead;
                });
  return true;
}

bool DeviceRunner::Run(std::vector<ProfileEvent>* events, Error& error) {
  const bool queued = Queue(events, error);
  // Only a run that cannot fail may change the state before it has finished.
  if (queued && !device_.MayFault()) return true;
  // A fault that a kernel reported is older than the error of the interpreter.
  return machine_.AwaitDevice(error) && queued;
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
      device_.Download(buffer, result, machine_.BytesOf(port));
    }
    outputs[k].data = buffer;
  }
  return stream ? device_.MakeStreamWait(*stream, error) : device_.Wait(error);
}

}  // namespace rnnvm::vm
