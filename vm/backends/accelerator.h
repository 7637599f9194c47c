// A device with memory of its own, which works through a queue.

#ifndef RNNVM_VM_BACKENDS_ACCELERATOR_H_
#define RNNVM_VM_BACKENDS_ACCELERATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "schema/operands.h"
#include "vm/error.h"
#include "vm/memory.h"

namespace rnnvm::vm {

// Its kernels and copies only join the queue. What goes wrong in any of them is
// reported by the next function that takes an Error.
class Accelerator : public Allocator {
 public:
  // What a kernel found wrong in its data, and Workspace::instruction then.
  struct Finding {
    Fault fault;
    int instruction = 0;
  };

  // Tells the devices of a machine apart.
  virtual int ordinal() const = 0;

  // A copy of `bytes` that any context on this device may read, and that may
  // outlive this object. Null on failure.
  virtual std::shared_ptr<std::byte> Share(std::span<const std::byte> bytes,
                                           Error& error) = 0;

  // Whether `address` is memory of this device.
  virtual bool Holds(const void* address) = 0;

  // The host's memory is free again when each of these two returns.
  virtual void Upload(void* to, const void* from, size_t bytes) = 0;
  virtual void Download(void* to, const void* from, size_t bytes) = 0;
  virtual void WriteScalar(void* to, int64_t value) = 0;

  // Waits until the queue is empty.
  virtual bool Wait(Error& error) = 0;
  // Likewise, and takes the first finding since the last call.
  virtual bool Inspect(Finding& finding, Error& error) = 0;
  // Whether any kernel that was prepared can have a finding.
  virtual bool MayFind() const = 0;

  // Orders the queue after what is in the caller's stream now, and the reverse.
  virtual void Follow(void* stream) = 0;
  virtual bool Lead(void* stream, Error& error) = 0;

  // How many kernels have been queued or recorded so far.
  virtual int64_t launches() const = 0;

  // Between these two, work is recorded and not run. Nothing may then wait,
  // allocate, upload or download. The recording is null on failure.
  class Recording {
   public:
    virtual ~Recording() = default;
    virtual void Replay() = 0;
  };
  virtual void BeginRecording() = 0;
  virtual std::unique_ptr<Recording> EndRecording(Error& error) = 0;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_BACKENDS_ACCELERATOR_H_
