// A context that takes and returns Python arrays.

#ifndef RNNVM_TOOLS_PYTHON_SESSION_H_
#define RNNVM_TOOLS_PYTHON_SESSION_H_

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "rnnvm/rnnvm.hpp"
#include "vm/backends/accelerator.h"

namespace rnnvm::python {

namespace nb = nanobind;

// Raises rnnvm.Error. Python's errors travel through nanobind as exceptions.
[[noreturn]] void Raise(std::string_view message,
                        rnnvm_status status = RNNVM_INVALID_ARGUMENT);

inline void Require(const Status& status) {
  if (!status) Raise(status.message(), status.code());
}

const char* NumpyName(rnnvm_dtype dtype);
size_t BytesOf(const rnnvm_output& output);
nb::object ShapeTuple(const rnnvm_output& output);

class Session {
 public:
  Session(std::shared_ptr<Program> program, const rnnvm_options& options,
          Context context);

  nb::object Call(const nb::args& arguments);
  nb::object GetState(const char* name);
  void SetState(const char* name, nb::handle array);

  // Raises if another thread is inside Call.
  Context& context();
  // rnnvm_run_on_device, without the GIL. The state advances once `deliver`
  // has taken the outputs.
  void RunOnDevice(std::span<const rnnvm_input> inputs,
                   std::span<rnnvm_output> outputs, void* stream,
                   const std::function<void(vm::Accelerator&)>& deliver);
  const std::shared_ptr<Program>& program() const { return program_; }
  const rnnvm_options& options() const { return options_; }

 private:
  class Buffers;

  void RequireIdle() const;
  Status RunUncommitted(std::span<const rnnvm_input> inputs,
                        std::span<rnnvm_output> outputs,
                        std::optional<void*> stream);
  void Commit();
  bool ReadInput(nb::handle value, size_t position, Buffers& buffers);
  nb::object NewOutput(size_t position, Buffers& buffers);
  bool IsOnGpu(nb::handle value) const;

  std::shared_ptr<Program> program_;
  rnnvm_options options_;
  Context context_;
  nb::object empty_;    // numpy.empty
  nb::object convert_;  // For inputs that are not dense arrays.
  nb::object is_on_gpu_;
  nb::object call_on_gpu_;
  std::vector<nb::object> dtypes_;
  // Of the last call's outputs; null until known for the present input shapes.
  std::vector<nb::object> shapes_;
  std::vector<bool> depends_on_data_;
  std::vector<rnnvm_input> inputs_;
  std::vector<rnnvm_output> outputs_;
  bool running_ = false;
};

}  // namespace rnnvm::python

#endif  // RNNVM_TOOLS_PYTHON_SESSION_H_
