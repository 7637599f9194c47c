// The interface of a device, such as a GPU, that has its own memory and runs
// work asynchronously from a queue.

#ifndef RNNVM_VM_BACKENDS_ACCELERATOR_H_
#define RNNVM_VM_BACKENDS_ACCELERATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "schema/call.h"
#include "vm/error.h"
#include "vm/memory.h"

namespace rnnvm::vm {

// Kernels and copies are only enqueued. An error in one of them is reported by
// the next function that takes an Error.
class Accelerator : public Allocator {
 public:
  // A fault that a kernel reported, such as a bad index, and its instruction.
  struct FaultReport {
    Fault fault;
    int instruction = 0;
  };

  // The device's number, as in cudaSetDevice.
  virtual int ordinal() const = 0;

  // Memory that any context on this device may read after the next wait, and
  // that may outlive this object. Null on failure.
  virtual std::shared_ptr<std::byte> AllocateShared(size_t bytes,
                                                    Error& error) = 0;

  // Whether `address` is memory of this device.
  virtual bool Holds(const void* address) = 0;

  // The caller may reuse the host buffer as soon as either of these returns.
  virtual void Upload(void* to, const void* from, size_t bytes) = 0;
  virtual void Download(void* to, const void* from, size_t bytes) = 0;
  // As Download, but the bytes arrive by the end of the next wait.
  virtual void QueueDownload(void* to, const void* from, size_t bytes) = 0;
  virtual void WriteScalar(void* to, int64_t value) = 0;

  // Waits until the queue is empty.
  virtual bool Wait(Error& error) = 0;
  // Waits too, and returns the first fault reported since the last call.
  virtual bool WaitForFault(FaultReport& report, Error& error) = 0;
  // Whether any prepared kernel can report a fault.
  virtual bool MayFault() const = 0;

  // Refuses a caller's stream that is capturing, and leaves that capture sound.
  virtual bool CheckStream(void* stream, Error& error) = 0;
  // The first makes the queue wait for the work now in the caller's stream. The
  // second makes that stream wait for the work now in the queue.
  virtual void WaitForStream(void* stream) = 0;
  virtual bool MakeStreamWait(void* stream, Error& error) = 0;

  // How many kernels have been queued or recorded so far.
  virtual int64_t launches() const = 0;

  // Graph capture: between BeginRecording and EndRecording work is recorded,
  // not run, and nothing may wait, allocate, upload or download. Another thread
  // can spoil a recording. The result is then null, and the queue is as it was.
  class Recording {
   public:
    virtual ~Recording() = default;
    virtual void Replay() = 0;
  };
  // Fails only for earlier work.
  virtual bool BeginRecording(Error& error) = 0;
  virtual std::unique_ptr<Recording> EndRecording() = 0;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_BACKENDS_ACCELERATOR_H_
