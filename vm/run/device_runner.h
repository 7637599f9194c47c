// Runs a machine whose back end is an accelerator.

#ifndef RNNVM_VM_RUN_DEVICE_RUNNER_H_
#define RNNVM_VM_RUN_DEVICE_RUNNER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "vm/backends/accelerator.h"
#include "vm/run/machine.h"

namespace rnnvm::vm {

// Inputs and outputs are copied to and from the context's own device memory. So
// the addresses in a recorded run stay right, whatever buffers the caller
// passes.
class DeviceRunner {
 public:
  // The caller's buffers are on the device if there is a stream, even a null
  // one.
  using Stream = std::optional<void*>;

  explicit DeviceRunner(Machine& machine);

  // Puts the program's weights on the device, unless another context has.
  bool ShareWeights(Error& error);

  // Forgets the recordings, whose addresses may no longer hold.
  void Forget();

  bool SendInputs(std::span<const rnnvm_input> inputs, Stream stream,
                  Error& error);
  // Queues the machine's ops, or replays them.
  bool Run(std::vector<ProfileEvent>* events, Error& error);
  // The outputs must have their shapes, and fit their buffers.
  bool FetchOutputs(std::span<rnnvm_output> outputs, Stream stream,
                    Error& error);

 private:
  // One recording for each arrangement of the state buffers, which swap after
  // each run.
  struct Recorded {
    std::vector<const std::byte*> state;
    std::unique_ptr<Accelerator::Recording> recording;
  };

  bool CheckPlace(const void* address, Stream stream, const char* role,
                  const Port& port, Error& error) const;
  bool Queue(std::vector<ProfileEvent>* events, Error& error);
  bool Replay(Error& error);

  Machine& machine_;
  Accelerator& device_;
  std::vector<Block> host_outputs_;
  bool may_record_ = false;  // A run of this binding has shown that it can.
  std::vector<Recorded> recorded_;
  std::vector<const std::byte*> state_;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_DEVICE_RUNNER_H_
