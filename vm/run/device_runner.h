// Runs a machine whose back end is an accelerator.

#ifndef RNNVM_VM_RUN_DEVICE_RUNNER_H_
#define RNNVM_VM_RUN_DEVICE_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <map>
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

  // Forgets the recordings, when the same shapes will bind differently.
  void Forget() { by_sizes_.clear(); }

  bool SendInputs(std::span<const rnnvm_input> inputs, Stream stream,
                  Error& error);
  // Queues the machine's ops, or replays them.
  bool Run(std::vector<ProfileEvent>* events, Error& error);
  // The outputs must have their shapes, and fit their buffers. This holds the
  // one wait of a call, unless it has a stream and no kernel can fault.
  bool FetchOutputs(std::span<rnnvm_output> outputs, Stream stream,
                    Error& error);

 private:
  // One recording for each arrangement of the state buffers, which swap after
  // each run.
  struct Recorded {
    std::vector<const std::byte*> state;
    std::unique_ptr<Accelerator::Recording> recording;
    // What the run left in the machine, such as the size of a tensor that grew.
    std::vector<int64_t> scalars;
    std::vector<Place> places;
  };

  // What is known about the runs of one set of input sizes.
  struct Runs {
    int64_t launches = 0;
    int attempts_left = 0;  // How many more recordings may fail.
    std::vector<Recorded> recorded;
  };

  bool CheckPlace(const void* address, Stream stream, const char* role,
                  const Port& port, Error& error) const;
  bool Queue(std::vector<ProfileEvent>* events, Error& error);
  bool RunFirst(std::vector<ProfileEvent>* events, Error& error);
  bool Replay(Runs& runs, Error& error);
  // Adds to `runs.recorded`, unless the recording is spoiled.
  bool Record(Runs& runs, Error& error);
  void DropRecordings();

  Machine& machine_;
  Accelerator& device_;
  std::vector<Block> host_outputs_;
  std::map<std::vector<int64_t>, Runs> by_sizes_;
  size_t block_bytes_ = 0;  // The machine's, when the recordings were made.
  // Those of the present run.
  std::vector<int64_t> sizes_;
  std::vector<const std::byte*> state_;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_DEVICE_RUNNER_H_
