#include "tools/python/session.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tools/cli/text.h"
#include "tools/python/gil.h"

namespace rnnvm::python {
namespace {

// The element type of a buffer, by its struct-module format.
std::optional<rnnvm_dtype> DTypeOfBuffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  if (format.starts_with('<') || format.starts_with('='))
    format.remove_prefix(1);
  if (format == "l") format = buffer.itemsize == sizeof(int64_t) ? "q" : "i";
  // In the order of rnnvm_dtype.
  const size_t found = std::string_view("fedqiB?bh").find(format);
  if (format.size() != 1 || found == std::string_view::npos)
    return std::nullopt;
  return static_cast<rnnvm_dtype>(found);
}

constexpr int kDense = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT;

// Empty if there is no buffer, or no tensor has its type or rank.
std::optional<rnnvm_input> InputOf(const Py_buffer* buffer) {
  const auto dtype = buffer != nullptr ? DTypeOfBuffer(*buffer) : std::nullopt;
  if (!dtype || buffer->ndim > RNNVM_MAX_RANK) return std::nullopt;
  rnnvm_input input = {buffer->buf, *dtype, buffer->ndim};
  std::copy_n(buffer->shape, buffer->ndim, input.shape);
  return input;
}

}  // namespace

size_t BytesOf(const rnnvm_output& output) {
  size_t bytes = rnnvm_dtype_size(output.dtype);
  for (const int64_t size : ShapeOf(output)) bytes *= size;
  return bytes;
}

nb::object ShapeTuple(const rnnvm_output& output) {
  nb::list sizes;
  for (const int64_t size : ShapeOf(output)) sizes.append(size);
  return nb::tuple(sizes);
}

void Raise(std::string_view message, rnnvm_status status) {
  const nb::module_ errors = nb::module_::import_("rnnvm._errors");
  const nb::object text =
      CallPython(errors.attr("with_keywords"), cli::PlainText(message).c_str());
  const nb::object error =
      CallPython(errors.attr("Error"), text, static_cast<int>(status));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  nb::raise_python_error();
}

const char* NumpyName(rnnvm_dtype dtype) {
  constexpr std::array kNames = {"float32", "float16", "float64",
                                 "int64",   "int32",   "uint8",
                                 "bool",    "int8",    "int16"};
  return kNames[dtype];
}

// Keeps the memory of arrays in place for one call.
class Session::Buffers {
 public:
  explicit Buffers(bool& running) : running_(running) { running_ = true; }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers() {
    for (Py_buffer& buffer : held_) PyBuffer_Release(&buffer);
    running_ = false;
  }

  // Null unless the object is a dense array.
  const Py_buffer* Hold(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &held_.emplace_back(), flags) == 0) {
      return &held_.back();
    }
    PyErr_Clear();
    held_.pop_back();
    return nullptr;
  }

  void WriteTo(nb::handle array, rnnvm_output& output) {
    const Py_buffer* buffer = Hold(array, PyBUF_WRITABLE);
    if (buffer == nullptr)
      Raise("numpy.empty gave an array that cannot be written.");
    output.buffer = buffer->buf;
    output.capacity = buffer->len;
  }

 private:
  bool& running_;
  std::deque<Py_buffer> held_;
};

Session::Session(std::shared_ptr<Program> program, const rnnvm_options& options,
                 Context context)
    : program_(std::move(program)),
      options_(options),
      context_(std::move(context)),
      empty_(nb::module_::import_("numpy").attr("empty")),
      convert_(nb::module_::import_("rnnvm._arrays").attr("as_dense")),
      is_on_gpu_(nb::module_::import_("rnnvm._cuda").attr("is_on_gpu")),
      call_on_gpu_(nb::module_::import_("rnnvm._cuda").attr("call")),
      shapes_(program_->output_count()),
      inputs_(program_->input_count()),
      outputs_(program_->output_count()) {
  for (size_t k = 0; k < outputs_.size(); ++k) {
    const rnnvm_tensor_info& info = *program_->output(k);
    dtypes_.push_back(
        nb::module_::import_("numpy").attr("dtype")(NumpyName(info.dtype)));
    depends_on_data_.push_back(
        std::any_of(info.size_names, info.size_names + info.rank,
                    [](std::string_view name) { return name == "?"; }));
  }
}

void Session::RequireIdle() const {
  if (running_)
    Raise("this context is in use. Give each thread a context of its own.");
}

Context& Session::context() {
  RequireIdle();
  return context_;
}

// Returns whether the value is a PyTorch tensor.
bool Session::ReadInput(nb::handle value, size_t position, Buffers& buffers) {
  const rnnvm_tensor_info& info = *program_->input(position);
  bool is_tensor = false;
  const Py_buffer* buffer = buffers.Hold(value, kDense);
  std::optional<rnnvm_input> given = InputOf(buffer);
  if (!given || given->dtype != info.dtype) {
    const nb::object converted =
        CallPython(convert_, value, info.name, NumpyName(info.dtype));
    buffer = buffers.Hold(converted[0], kDense);
    given = InputOf(buffer);
    is_tensor = nb::cast<bool>(converted[1]);
  }
  if (!given) {
    Raise("input '" + std::string(info.name) + "' must be an array of " +
              NumpyName(info.dtype) + " and rank " + std::to_string(info.rank) +
              ". Convert it first.",
          RNNVM_INVALID_INPUT);
  }
  rnnvm_input& input = inputs_[position];
  if (!std::equal(buffer->shape, buffer->shape + buffer->ndim, input.shape,
                  input.shape + input.rank)) {
    std::ranges::fill(shapes_, nb::object());
  }
  input = *given;
  return is_tensor;
}

nb::object Session::NewOutput(size_t position, Buffers& buffers) {
  nb::object array = CallPython(empty_, shapes_[position], dtypes_[position]);
  buffers.WriteTo(array, outputs_[position]);
  return array;
}

nb::object Session::GetState(const char* name) {
  RequireIdle();
  Buffers buffers(running_);
  rnnvm_output value = {};
  Require(context_.GetState(name, value));
  nb::object array =
      CallPython(empty_, ShapeTuple(value), NumpyName(value.dtype));
  buffers.WriteTo(array, value);
  Require(context_.GetState(name, value));
  return array;
}

void Session::SetState(const char* name, nb::handle array) {
  RequireIdle();
  Buffers buffers(running_);
  const std::optional<rnnvm_input> value = InputOf(buffers.Hold(array, kDense));
  if (!value)
    Raise("the state '" + std::string(name) +
              "' cannot hold an array of this type or rank. Convert it to what "
              "Program.states lists.",
          RNNVM_INVALID_INPUT);
  Require(context_.SetState(name, *value));
}

Status Session::RunUncommitted(std::span<const rnnvm_input> inputs,
                               std::span<rnnvm_output> outputs,
                               std::optional<void*> stream) {
  Status status;
  WithoutGil without_gil;
  vm::RunInterruptibly(*context_.get(), inputs, outputs, stream, without_gil,
                       *status.c_error());
  without_gil.ThrowIfStopped();
  return status;
}

// A signal that came since the last poll would raise just after the call, and
// lose the results of a state that had advanced.
void Session::Commit() {
  HandleSignals();
  vm::CommitState(*context_.get());
}

void Session::RunOnDevice(
    std::span<const rnnvm_input> inputs, std::span<rnnvm_output> outputs,
    void* stream, const std::function<void(vm::Accelerator&)>& deliver) {
  RequireIdle();
  const Buffers in_use(running_);
  Require(RunUncommitted(inputs, outputs, stream));
  deliver(*vm::AcceleratorOf(*context_.get()));
  Commit();
}

bool Session::IsOnGpu(nb::handle value) const {
  return PyObject_CheckBuffer(value.ptr()) == 0 &&
         nb::cast<bool>(CallPython(is_on_gpu_, value));
}

nb::object Session::Call(const nb::args& arguments) {
  if (arguments.size() != inputs_.size()) {
    Raise("the program has " + std::to_string(inputs_.size()) +
              " inputs, but " + std::to_string(arguments.size()) +
              " were given. Program.inputs lists them.",
          RNNVM_INVALID_INPUT);
  }
  if (!inputs_.empty() && IsOnGpu(arguments[0])) {
    return CallPython(call_on_gpu_, nb::find(*this), arguments);
  }
  // No Python code, which might switch threads, runs between these two.
  RequireIdle();
  Buffers buffers(running_);
  const auto run = [&] {
    return RunUncommitted(inputs_, outputs_, std::nullopt);
  };
  bool gives_tensors = false;
  for (size_t k = 0; k < inputs_.size(); ++k)
    gives_tensors |= ReadInput(arguments[k], k, buffers);

  // A buffer with no room makes the run stop early and tell the shape.
  static std::max_align_t no_room;
  std::vector<nb::object> arrays(outputs_.size());
  for (size_t k = 0; k < outputs_.size(); ++k) {
    outputs_[k].buffer = depends_on_data_[k] ? nullptr : &no_room;
    outputs_[k].capacity = 0;
    if (!depends_on_data_[k] && shapes_[k].is_valid())
      arrays[k] = NewOutput(k, buffers);
  }
  const auto add_missing = [&](bool after_run) {
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (arrays[k].is_valid() || (depends_on_data_[k] && !after_run)) continue;
      shapes_[k] = ShapeTuple(outputs_[k]);
      arrays[k] = NewOutput(k, buffers);
      if (after_run)
        std::memcpy(outputs_[k].buffer, outputs_[k].data, outputs_[k].capacity);
    }
  };
  if (const Status status = run(); status.code() == RNNVM_OUTPUT_TOO_SMALL) {
    add_missing(false);
    Require(run());
  } else {
    Require(status);
  }
  for (size_t k = 0; k < outputs_.size(); ++k) {
    if (!depends_on_data_[k] && outputs_[k].capacity != BytesOf(outputs_[k]))
      Raise(
          "the program is damaged: an output is smaller than its signature "
          "says. Compile the model again.",
          RNNVM_INVALID_PROGRAM);
  }
  add_missing(true);

  if (gives_tensors) {
    const nb::object from_numpy =
        nb::module_::import_("torch").attr("from_numpy");
    for (nb::object& array : arrays) array = CallPython(from_numpy, array);
  }
  Commit();
  if (arrays.size() == 1) return arrays[0];
  nb::list results;
  for (const nb::object& array : arrays) results.append(array);
  return nb::tuple(results);
}

}  // namespace rnnvm::python
