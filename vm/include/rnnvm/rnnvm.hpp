// The rnnvm runtime for C++20: owning handles and spans over rnnvm.h, whose
// comments are the reference. Nothing here throws, except std::bad_alloc from
// the two functions that return a vector.

#ifndef RNNVM_RNNVM_HPP_
#define RNNVM_RNNVM_HPP_

#if __cplusplus <= 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG > 201703L)
#error "rnnvm.hpp needs C++20: add -std=c++20, or use the C API of rnnvm.h."
#else

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "rnnvm/rnnvm.h"

namespace rnnvm {

// The outcome of a call. It holds its message, and allocates nothing.
class [[nodiscard]] Status {
 public:
  Status() {
    error_.status = RNNVM_OK;
    error_.message[0] = '\0';
  }

  bool ok() const { return error_.status == RNNVM_OK; }
  explicit operator bool() const { return ok(); }
  rnnvm_status code() const { return error_.status; }
  const char* message() const { return error_.message; }

  // For a function of the C API to fill.
  rnnvm_error* c_error() { return &error_; }

 private:
  rnnvm_error error_;
};

// A value, or why there is none. After a failure the value is an empty one,
// whose functions fail in turn.
template <typename T>
class [[nodiscard]] Result : public Status {
 public:
  T& operator*() & { return value_; }
  const T& operator*() const& { return value_; }
  T operator*() && { return std::move(value_); }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

 private:
  T value_ = {};
};

// The rnnvm_dtype of a C++ type. Halves have none: use the C structs for them.
template <typename T>
constexpr rnnvm_dtype DTypeOf() {
  if constexpr (std::is_same_v<T, float>)
    return RNNVM_F32;
  else if constexpr (std::is_same_v<T, double>)
    return RNNVM_F64;
  else if constexpr (std::is_same_v<T, int64_t>)
    return RNNVM_I64;
  else if constexpr (std::is_same_v<T, int32_t>)
    return RNNVM_I32;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return RNNVM_U8;
  else if constexpr (std::is_same_v<T, int8_t>)
    return RNNVM_I8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return RNNVM_I16;
  else {
    static_assert(std::is_same_v<T, bool>, "rnnvm has no such element type");
    return RNNVM_BOOL;
  }
}

// An input's type and shape alone, for Context::Reserve.
inline rnnvm_input Shape(rnnvm_dtype dtype, std::span<const int64_t> shape) {
  rnnvm_input input = {nullptr, dtype, static_cast<int32_t>(shape.size()), {}};
  std::copy_n(shape.begin(), std::min<size_t>(shape.size(), RNNVM_MAX_RANK),
              input.shape);
  return input;
}
inline rnnvm_input Shape(rnnvm_dtype dtype,
                         std::initializer_list<int64_t> shape) {
  return Shape(dtype, std::span(shape.begin(), shape.size()));
}

// Shows the first elements to a run, without copying them. If they are too few
// for the shape, the run fails rather than reading past them.
template <std::ranges::contiguous_range Range>
rnnvm_input Input(const Range& elements, std::span<const int64_t> shape) {
  rnnvm_input input =
      Shape(DTypeOf<std::ranges::range_value_t<Range>>(), shape);
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  if (count <= static_cast<double>(std::ranges::size(elements))) {
    input.data = std::ranges::data(elements);
  }
  return input;
}
template <std::ranges::contiguous_range Range>
rnnvm_input Input(const Range& elements, std::initializer_list<int64_t> shape) {
  return Input(elements, std::span(shape.begin(), shape.size()));
}

// An output that goes to these elements. A default rnnvm_output goes to the
// context's own memory instead.
template <std::ranges::contiguous_range Range>
rnnvm_output Output(Range&& elements) {
  rnnvm_output output = {};
  output.buffer = std::ranges::data(elements);
  output.capacity = std::span(elements).size_bytes();
  return output;
}

inline std::span<const int64_t> ShapeOf(const rnnvm_output& output) {
  return {output.shape, static_cast<size_t>(output.rank)};
}

// A run's result. Empty if the run failed or T is not its type.
template <typename T>
std::span<const T> Elements(const rnnvm_output& output) {
  if (output.data == nullptr || output.dtype != DTypeOf<T>()) return {};
  size_t count = 1;
  for (const int64_t size : ShapeOf(output)) count *= static_cast<size_t>(size);
  return {static_cast<const T*>(output.data), count};
}

inline rnnvm_options DefaultOptions() { return RNNVM_OPTIONS_INIT; }

class Context {
 public:
  Context() = default;
  // Takes ownership.
  explicit Context(rnnvm_context* context) : context_(context) {}

  Status Run(std::span<const rnnvm_input> inputs,
             std::span<rnnvm_output> outputs) {
    return Call(rnnvm_run, inputs.data(), inputs.size(), outputs.data(),
                outputs.size());
  }
  Status Run(std::initializer_list<rnnvm_input> inputs,
             std::span<rnnvm_output> outputs) {
    return Run(std::span(inputs.begin(), inputs.size()), outputs);
  }
  // For a program of one input and one output.
  Status Run(const rnnvm_input& input, rnnvm_output& output) {
    return Run(std::span(&input, 1), std::span(&output, 1));
  }

  Status Reserve(std::span<const rnnvm_input> largest,
                 size_t dynamic_elements = 0) {
    return Call(rnnvm_context_reserve, largest.data(), largest.size(),
                dynamic_elements);
  }
  Status Reserve(std::initializer_list<rnnvm_input> largest,
                 size_t dynamic_elements = 0) {
    return Reserve(std::span(largest.begin(), largest.size()),
                   dynamic_elements);
  }

  Result<Context> Clone() const;
  size_t memory() const { return rnnvm_context_memory(get()); }

  void ResetState() { rnnvm_state_reset(get()); }
  Status ResetRow(int64_t row) { return Call(rnnvm_state_reset_row, row); }
  // These two allocate their result. The C functions take a buffer instead.
  Result<std::vector<std::byte>> SaveState() const {
    return Save(rnnvm_state_save);
  }
  Result<std::vector<std::byte>> SaveRow(int64_t row) const {
    return Save(rnnvm_state_save_row, row);
  }
  Status RestoreState(std::span<const std::byte> saved) {
    return Call(rnnvm_state_restore, saved.data(), saved.size());
  }
  Status RestoreRow(int64_t row, std::span<const std::byte> saved) {
    return Call(rnnvm_state_restore_row, row, saved.data(), saved.size());
  }

  Status SelectRows(std::span<const int64_t> rows) {
    return Call(rnnvm_state_select_rows, rows.data(), rows.size());
  }
  Status SelectRows(std::initializer_list<int64_t> rows) {
    return SelectRows(std::span(rows.begin(), rows.size()));
  }
  Status GetState(const char* name, rnnvm_output& value) const {
    return Call(rnnvm_state_get, name, &value);
  }
  Status SetState(const char* name, const rnnvm_input& value) {
    return Call(rnnvm_state_set, name, &value);
  }

  rnnvm_context* get() const { return context_.get(); }

 private:
  struct Free {
    void operator()(rnnvm_context* context) const {
      rnnvm_context_free(context);
    }
  };

  template <typename Function, typename... Arguments>
  Status Call(Function function, Arguments... arguments) const {
    Status status;
    function(get(), arguments..., status.c_error());
    return status;
  }

  template <typename Function, typename... Row>
  Result<std::vector<std::byte>> Save(Function save, Row... row) const {
    Result<std::vector<std::byte>> saved;
    size_t size = 0;
    if (save(get(), row..., nullptr, 0, &size, saved.c_error()) == RNNVM_OK) {
      saved->resize(size);
      save(get(), row..., saved->data(), size, &size, saved.c_error());
    }
    return saved;
  }

  std::unique_ptr<rnnvm_context, Free> context_;
};

inline Result<Context> Context::Clone() const {
  Result<Context> result;
  rnnvm_context* clone = nullptr;
  rnnvm_context_clone(get(), &clone, result.c_error());
  *result = Context(clone);
  return result;
}

class Program {
 public:
  Program() = default;
  // Takes ownership.
  explicit Program(rnnvm_program* program) : program_(program) {}

  static Result<Program> Load(const std::string& path);
  static Result<Program> FromBytes(std::span<const std::byte> bytes);
  // As rnnvm_program_load_borrowed.
  static Result<Program> Borrow(std::span<const std::byte> bytes);

  Result<Context> CreateContext(
      const rnnvm_options& options = DefaultOptions()) const {
    Result<Context> result;
    rnnvm_context* context = nullptr;
    rnnvm_context_create(get(), &options, &context, result.c_error());
    *result = Context(context);
    return result;
  }

  size_t input_count() const { return rnnvm_program_input_count(get()); }
  size_t output_count() const { return rnnvm_program_output_count(get()); }
  size_t state_count() const { return rnnvm_program_state_count(get()); }
  // Null past the count.
  const rnnvm_tensor_info* input(size_t index) const {
    return rnnvm_program_input(get(), index);
  }
  const rnnvm_tensor_info* output(size_t index) const {
    return rnnvm_program_output(get(), index);
  }
  const rnnvm_tensor_info* state(size_t index) const {
    return rnnvm_program_state(get(), index);
  }

  std::span<const std::byte> bytes() const {
    size_t size = 0;
    const void* data = rnnvm_program_bytes(get(), &size);
    return {static_cast<const std::byte*>(data), size};
  }

  // As rnnvm_program_hop and rnnvm_program_delay.
  int64_t hop() const { return rnnvm_program_hop(get()); }
  int64_t delay() const { return rnnvm_program_delay(get()); }

  // Such as "producer", and whatever --metadata gave.
  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> entries;
    for (size_t k = 0; const char* key = rnnvm_program_metadata_key(get(), k);
         ++k)
      entries.emplace(key, rnnvm_program_metadata(get(), key));
    return entries;
  }

  rnnvm_program* get() const { return program_.get(); }

 private:
  struct Free {
    void operator()(rnnvm_program* program) const {
      rnnvm_program_free(program);
    }
  };

  template <typename Function, typename... Arguments>
  static Result<Program> LoadWith(Function load, Arguments... arguments) {
    Result<Program> result;
    rnnvm_program* program = nullptr;
    load(arguments..., &program, result.c_error());
    *result = Program(program);
    return result;
  }

  std::unique_ptr<rnnvm_program, Free> program_;
};

inline Result<Program> Program::Load(const std::string& path) {
  return LoadWith(rnnvm_program_load_file, path.c_str());
}

inline Result<Program> Program::FromBytes(std::span<const std::byte> bytes) {
  return LoadWith(rnnvm_program_load_memory, bytes.data(), bytes.size());
}

inline Result<Program> Program::Borrow(std::span<const std::byte> bytes) {
  return LoadWith(rnnvm_program_load_borrowed, bytes.data(), bytes.size());
}

}  // namespace rnnvm

#endif  // C++20
#endif  // RNNVM_RNNVM_HPP_
