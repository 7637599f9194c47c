// Connects a caller's buffers to a machine and its state.

#ifndef RNNVM_VM_RUN_CONTEXT_H_
#define RNNVM_VM_RUN_CONTEXT_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "vm/run/device_runner.h"
#include "vm/run/machine.h"
#include "vm/run/state.h"

namespace rnnvm::vm {

class Context {
 public:
  Context(std::shared_ptr<const Program> program,
          std::unique_ptr<Backend> backend, const rnnvm_options& options);

  // The part of construction that can fail.
  bool Initialize(Error& error);

  // A run leaves the next state for StateStore::Commit.
  bool Run(std::span<const rnnvm_input> inputs, std::span<rnnvm_output> outputs,
           std::vector<ProfileEvent>* events, Error& error);
  // For a back end with an accelerator.
  bool RunOnDevice(std::span<const rnnvm_input> inputs,
                   std::span<rnnvm_output> outputs,
                   std::vector<ProfileEvent>* events,
                   DeviceRunner::Stream stream, Error& error);
  bool Reserve(std::span<const rnnvm_input> largest, size_t dynamic_elements,
               Error& error);
  // Applies to all later runs. It may be null.
  void set_interrupt(kernels::cpu::Interrupt* interrupt) {
    machine_.workspace.interrupt = interrupt;
  }

  void set_watcher(Watcher* watcher) { machine_.watcher = watcher; }

  const std::shared_ptr<const Program>& program() const { return program_; }
  const Machine& machine() const { return machine_; }
  StateStore& state() { return state_; }
  const StateStore& state() const { return state_; }

 private:
  bool FitsBinding(std::span<const rnnvm_input> inputs) const;
  bool Bind(std::span<const rnnvm_input> inputs, Error& error);
  bool BindInput(const Port& port, const rnnvm_input& input, Error& error);
  // Whether computing these first outputs may overwrite some of the bytes.
  bool MayWrite(std::span<const rnnvm_output> outputs, const void* data,
                size_t bytes) const;
  bool AttachInputs(std::span<const rnnvm_input> inputs,
                    std::span<const rnnvm_output> outputs, Error& error);
  bool AttachOutputs(std::span<rnnvm_output> outputs, Error& error);
  bool DeliverOutputs(std::span<rnnvm_output> outputs, Error& error);
  bool ShapeIsKnown(const Port& port) const;
  // Fills in an output's type and shape, and checks that it has room.
  bool Describe(const Port& port, rnnvm_output& output, Error& error) const;

  // In reserve.cc.
  bool PrepackWeights(Error& error);
  // Also lays out the arena again, and takes the memory of the state.
  bool BindForReserve(std::span<const rnnvm_input> inputs, Error& error);
  // Takes the memory that the present binding needs, for a reserve.
  bool ReserveSlots(size_t dynamic_elements, Error& error);
  bool ReserveOtherBranches(std::span<const rnnvm_input> largest,
                            size_t dynamic_elements, Error& error);

  std::shared_ptr<const Program> program_;
  Machine machine_;
  StateStore state_;
  std::optional<DeviceRunner> device_;
  bool is_bound_ = false;
  // The type and shape of each output under this binding, once a call has
  // checked them. Until then, or if they depend on data, the rank is -1.
  std::vector<rnnvm_output> described_;
};

}  // namespace rnnvm::vm

struct rnnvm_context : rnnvm::vm::Context {
  using Context::Context;
};

#endif  // RNNVM_VM_RUN_CONTEXT_H_
