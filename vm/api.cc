// The C API: checks its arguments, and lets no exception out.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <utility>

#include "kernels/cpu/routines.h"
#include "platform/file.h"
#include "rnnvm/rnnvm.h"
#include "vm/inspection.h"
#include "vm/interruptible_run.h"
#include "vm/load/program.h"
#include "vm/run/context.h"

namespace rnnvm::vm {
namespace {

static_assert(RNNVM_MAX_RANK == kMaxRank);
#define X(name, in_c, ...) \
  static_assert((in_c) == static_cast<int>(DType::k##name));
RNNVM_DTYPES(X)
#undef X

// Fields that the caller's header lacks keep their defaults. Those that this
// library lacks must be zero, which asks for nothing new.
bool ReadOptions(const rnnvm_options* given, rnnvm_options& options,
                 Error& error) {
  constexpr size_t kFirstSize =
      offsetof(rnnvm_options, instruction_budget) + sizeof(uint64_t);
  constexpr size_t kLargestSize = 4096;
  options = RNNVM_OPTIONS_INIT;
  if (given == nullptr) return true;
  const size_t size = given->struct_size;
  const size_t known = std::min(size, sizeof options);
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (size < kFirstSize || size > kLargestSize ||
      std::any_of(bytes + known, bytes + size, [](char x) { return x != 0; })) {
    return Fail(
        error, RNNVM_INVALID_ARGUMENT,
        "the options have an unknown size, or set a field that this library "
        "lacks. Start them from RNNVM_OPTIONS_INIT, or upgrade the library.");
  }
  std::memcpy(&options, given, known);
  options.struct_size = sizeof options;
  return true;
}

// Runs `body` unless an argument is missing, and reports its outcome.
template <typename Body>
rnnvm_status Guard(bool has_arguments, rnnvm_error* reported,
                   const Body& body) {
  Error error;  // Left uninitialised: it is large, and read only on failure.
  try {
    if (!has_arguments) {
      Fail(error, RNNVM_INVALID_ARGUMENT, "a required argument is null.");
    } else if (body(error)) {
      return RNNVM_OK;
    }
  } catch (const std::bad_alloc&) {
    FailMemory(false, error);
  } catch (const std::exception& failure) {
    Fail(error, RNNVM_UNAVAILABLE, "the system refused a resource: %s.",
         failure.what());
  }
  if (reported != nullptr) Fail(*reported, error.status, "%s", error.message);
  return error.status;
}

bool CheckFileSize(uint64_t size, Error& error) {
  return size <= kMaxFileBytes ||
         Fail(error, RNNVM_INVALID_PROGRAM,
              "this is not a .rvm program, which is smaller than 2 GB.");
}

bool MakeRoom(Block& file, uint64_t size, Error& error) {
  return CheckFileSize(size, error) &&
         (file.Ensure(static_cast<size_t>(size)) || FailMemory(false, error));
}

bool ReadFile(const char* path, Block& contents, Error& error) {
  const auto fail = [&](const char* cause) {
    return Fail(error, RNNVM_IO_ERROR, "cannot read '%s': %s. Check the path.",
                path, cause);
  };
  const platform::InputFile file = platform::OpenRegularFile(path);
  if (file.stream == nullptr) return fail(file.problem);
  return MakeRoom(contents, file.size, error) &&
         (std::fread(contents.data(), 1, contents.size(), file.stream.get()) ==
              contents.size() ||
          fail("it ended early"));
}

bool Publish(std::span<const std::byte> file, Block own_copy,
             rnnvm_program*& out, Error& error) {
  std::shared_ptr<const Program> program =
      Load(file, std::move(own_copy), error);
  if (program != nullptr) out = new rnnvm_program{std::move(program)};
  return out != nullptr;
}

bool Publish(Block file, rnnvm_program*& out, Error& error) {
  const std::span<const std::byte> bytes(file.data(), file.size());
  return Publish(bytes, std::move(file), out, error);
}

std::unique_ptr<rnnvm_context> Create(std::shared_ptr<const Program> program,
                                      rnnvm_options options, Error& error) {
  std::unique_ptr<Backend> backend =
      CreateBackend(options, program->file.size(), *program->weights, error);
  if (backend == nullptr) return nullptr;
  // A clone stays on this GPU, whichever is current by then.
  if (const Accelerator* device = backend->accelerator())
    options.gpu = RNNVM_GPU(device->ordinal());
  auto context = std::make_unique<rnnvm_context>(std::move(program),
                                                 std::move(backend), options);
  return context->Initialize(error) ? std::move(context) : nullptr;
}

// With an interrupt, it leaves committing the state to the caller.
rnnvm_status RunContext(rnnvm_context* context,
                        std::span<const rnnvm_input> inputs,
                        std::span<rnnvm_output> outputs,
                        std::vector<ProfileEvent>* events,
                        rnnvm_error* reported,
                        DeviceRunner::Stream stream = std::nullopt,
                        Interrupt* interrupt = nullptr) {
  const bool given = context != nullptr &&
                     (inputs.data() != nullptr || inputs.empty()) &&
                     (outputs.data() != nullptr || outputs.empty());
  const rnnvm_status status = Guard(given, reported, [&](Error& error) {
    context->set_interrupt(interrupt);
    return stream ? context->RunOnDevice(inputs, outputs, events, stream, error)
                  : context->Run(inputs, outputs, events, error);
  });
  if (status == RNNVM_OK && interrupt == nullptr) context->state().Commit();
  if (status != RNNVM_OK && outputs.data() != nullptr) {
    for (rnnvm_output& output : outputs) output.data = nullptr;
  }
  return status;
}

rnnvm_status SaveState(const rnnvm_context* context, std::optional<int64_t> row,
                       void* buffer, size_t capacity, size_t* size,
                       rnnvm_error* reported) {
  return Guard(
      context != nullptr && size != nullptr, reported, [&](Error& error) {
        return context->state().Save(
            row,
            {static_cast<std::byte*>(buffer), buffer != nullptr ? capacity : 0},
            *size, error);
      });
}

bool IsDType(rnnvm_dtype dtype) {
  return static_cast<unsigned>(dtype) < kDTypeCount;
}

}  // namespace

rnnvm_status RunProfiled(rnnvm_context& context, const rnnvm_input* inputs,
                         size_t input_count, rnnvm_output* outputs,
                         size_t output_count, std::vector<ProfileEvent>& events,
                         rnnvm_error& error) {
  return RunContext(&context, {inputs, input_count}, {outputs, output_count},
                    &events, &error);
}

rnnvm_status RunInterruptibly(rnnvm_context& context,
                              std::span<const rnnvm_input> inputs,
                              std::span<rnnvm_output> outputs,
                              std::optional<void*> stream, Interrupt& interrupt,
                              rnnvm_error& error) {
  return RunContext(&context, inputs, outputs, nullptr, &error, stream,
                    &interrupt);
}

void CommitState(rnnvm_context& context) { context.state().Commit(); }

Accelerator* AcceleratorOf(rnnvm_context& context) {
  return context.machine().accelerator;
}

}  // namespace rnnvm::vm

namespace vm = rnnvm::vm;

const char* rnnvm_version(void) { return RNNVM_VERSION; }

const char* rnnvm_instruction_set(void) {
  return rnnvm::kernels::cpu::RoutinesFor(rnnvm::platform::BestIsa()).vectors;
}

size_t rnnvm_dtype_size(rnnvm_dtype dtype) {
  return vm::IsDType(dtype) ? SizeOf(static_cast<rnnvm::DType>(dtype)) : 0;
}

const char* rnnvm_dtype_name(rnnvm_dtype dtype) {
  return vm::IsDType(dtype) ? NameOf(static_cast<rnnvm::DType>(dtype)) : "?";
}

rnnvm_status rnnvm_program_load_file(const char* path, rnnvm_program** program,
                                     rnnvm_error* error) {
  if (program != nullptr) *program = nullptr;
  return vm::Guard(path != nullptr && program != nullptr, error,
                   [&](vm::Error& e) {
                     vm::Block file;
                     return vm::ReadFile(path, file, e) &&
                            (vm::Publish(std::move(file), *program, e) ||
                             vm::Prefix(e, "%s: ", path));
                   });
}

rnnvm_status rnnvm_program_load_memory(const void* bytes, size_t size,
                                       rnnvm_program** program,
                                       rnnvm_error* error) {
  if (program != nullptr) *program = nullptr;
  return vm::Guard(bytes != nullptr && program != nullptr, error,
                   [&](vm::Error& e) {
                     vm::Block file;
                     if (!vm::MakeRoom(file, size, e)) return false;
                     std::memcpy(file.data(), bytes, size);
                     return vm::Publish(std::move(file), *program, e);
                   });
}

rnnvm_status rnnvm_program_load_borrowed(const void* bytes, size_t size,
                                         rnnvm_program** program,
                                         rnnvm_error* error) {
  if (program != nullptr) *program = nullptr;
  return vm::Guard(
      bytes != nullptr && program != nullptr, error, [&](vm::Error& e) {
        if (reinterpret_cast<uintptr_t>(bytes) % sizeof(int64_t) != 0) {
          return vm::Fail(
              e, RNNVM_INVALID_ARGUMENT,
              "borrowed bytes must start at a multiple of 8. Declare them with "
              "alignas(64), or have rnnvm_program_load_memory copy them.");
        }
        return vm::CheckFileSize(size, e) &&
               vm::Publish({static_cast<const std::byte*>(bytes), size}, {},
                           *program, e);
      });
}

void rnnvm_program_free(rnnvm_program* program) { delete program; }

const void* rnnvm_program_bytes(const rnnvm_program* program, size_t* size) {
  if (size != nullptr)
    *size = program != nullptr ? program->program->file.size() : 0;
  return program != nullptr ? program->program->file.data() : nullptr;
}

const char* rnnvm_program_metadata_key(const rnnvm_program* program,
                                       size_t index) {
  if (program == nullptr || index >= program->program->metadata.size())
    return nullptr;
  return program->program->metadata[index].first;
}

const char* rnnvm_program_metadata(const rnnvm_program* program,
                                   const char* key) {
  if (program == nullptr || key == nullptr) return nullptr;
  for (const auto& [each, value] : program->program->metadata) {
    if (std::strcmp(each, key) == 0) return value;
  }
  return nullptr;
}

int64_t rnnvm_program_hop(const rnnvm_program* program) {
  return program != nullptr ? program->program->hop : 0;
}

int64_t rnnvm_program_delay(const rnnvm_program* program) {
  return program != nullptr ? program->program->delay : 0;
}

size_t rnnvm_program_input_count(const rnnvm_program* program) {
  return program != nullptr ? program->program->inputs.size() : 0;
}

size_t rnnvm_program_output_count(const rnnvm_program* program) {
  return program != nullptr ? program->program->outputs.size() : 0;
}

size_t rnnvm_program_state_count(const rnnvm_program* program) {
  return program != nullptr ? program->program->states.size() : 0;
}

const rnnvm_tensor_info* rnnvm_program_input(const rnnvm_program* program,
                                             size_t index) {
  if (index >= rnnvm_program_input_count(program)) return nullptr;
  return &program->program->inputs[index].info;
}

const rnnvm_tensor_info* rnnvm_program_output(const rnnvm_program* program,
                                              size_t index) {
  if (index >= rnnvm_program_output_count(program)) return nullptr;
  return &program->program->outputs[index].info;
}

const rnnvm_tensor_info* rnnvm_program_state(const rnnvm_program* program,
                                             size_t index) {
  if (index >= rnnvm_program_state_count(program)) return nullptr;
  return &program->program->states[index].current.info;
}

rnnvm_status rnnvm_context_create(const rnnvm_program* program,
                                  const rnnvm_options* options,
                                  rnnvm_context** context, rnnvm_error* error) {
  if (context != nullptr) *context = nullptr;
  return vm::Guard(
      program != nullptr && context != nullptr, error, [&](vm::Error& e) {
        rnnvm_options whole;
        if (!vm::ReadOptions(options, whole, e)) return false;
        *context = vm::Create(program->program, whole, e).release();
        return *context != nullptr;
      });
}

rnnvm_status rnnvm_context_clone(const rnnvm_context* context,
                                 rnnvm_context** clone, rnnvm_error* error) {
  if (clone != nullptr) *clone = nullptr;
  return vm::Guard(
      context != nullptr && clone != nullptr, error, [&](vm::Error& e) {
        auto made =
            vm::Create(context->program(), context->machine().options, e);
        if (made == nullptr || !made->state().CopyFrom(context->state(), e))
          return false;
        *clone = made.release();
        return true;
      });
}

void rnnvm_context_free(rnnvm_context* context) { delete context; }

rnnvm_status rnnvm_run(rnnvm_context* context, const rnnvm_input* inputs,
                       size_t input_count, rnnvm_output* outputs,
                       size_t output_count, rnnvm_error* error) {
  return vm::RunContext(context, {inputs, input_count}, {outputs, output_count},
                        nullptr, error);
}

rnnvm_status rnnvm_run_on_device(rnnvm_context* context,
                                 const rnnvm_input* inputs, size_t input_count,
                                 rnnvm_output* outputs, size_t output_count,
                                 void* stream, rnnvm_error* error) {
  return vm::RunContext(context, {inputs, input_count}, {outputs, output_count},
                        nullptr, error, stream);
}

rnnvm_status rnnvm_context_reserve(rnnvm_context* context,
                                   const rnnvm_input* largest,
                                   size_t input_count, size_t dynamic_elements,
                                   rnnvm_error* error) {
  const bool given =
      context != nullptr && (largest != nullptr || input_count == 0);
  return vm::Guard(given, error, [&](vm::Error& e) {
    return context->Reserve({largest, input_count}, dynamic_elements, e);
  });
}

size_t rnnvm_context_memory(const rnnvm_context* context) {
  return context != nullptr ? context->machine().MemoryInUse() : 0;
}

void rnnvm_state_reset(rnnvm_context* context) {
  if (context != nullptr) context->state().Reset();
}

rnnvm_status rnnvm_state_save(const rnnvm_context* context, void* buffer,
                              size_t capacity, size_t* size,
                              rnnvm_error* error) {
  return vm::SaveState(context, std::nullopt, buffer, capacity, size, error);
}

rnnvm_status rnnvm_state_restore(rnnvm_context* context, const void* bytes,
                                 size_t size, rnnvm_error* error) {
  return vm::Guard(context != nullptr && bytes != nullptr, error,
                   [&](vm::Error& e) {
                     return context->state().Restore(
                         {static_cast<const std::byte*>(bytes), size}, e);
                   });
}

rnnvm_status rnnvm_state_reset_row(rnnvm_context* context, int64_t row,
                                   rnnvm_error* error) {
  return vm::Guard(context != nullptr, error, [&](vm::Error& e) {
    return context->state().ResetRow(row, e);
  });
}

rnnvm_status rnnvm_state_save_row(const rnnvm_context* context, int64_t row,
                                  void* buffer, size_t capacity, size_t* size,
                                  rnnvm_error* error) {
  return vm::SaveState(context, row, buffer, capacity, size, error);
}

rnnvm_status rnnvm_state_restore_row(rnnvm_context* context, int64_t row,
                                     const void* bytes, size_t size,
                                     rnnvm_error* error) {
  return vm::Guard(context != nullptr && bytes != nullptr, error,
                   [&](vm::Error& e) {
                     return context->state().RestoreRow(
                         row, {static_cast<const std::byte*>(bytes), size}, e);
                   });
}

rnnvm_status rnnvm_state_select_rows(rnnvm_context* context,
                                     const int64_t* rows, size_t count,
                                     rnnvm_error* error) {
  const bool given = context != nullptr && (rows != nullptr || count == 0);
  return vm::Guard(given, error, [&](vm::Error& e) {
    return context->state().SelectRows({rows, count}, e);
  });
}

rnnvm_status rnnvm_state_get(const rnnvm_context* context, const char* name,
                             rnnvm_output* value, rnnvm_error* error) {
  if (value != nullptr) value->data = nullptr;
  const bool given = context != nullptr && name != nullptr && value != nullptr;
  return vm::Guard(given, error, [&](vm::Error& e) {
    return context->state().Get(name, *value, e);
  });
}

rnnvm_status rnnvm_state_set(rnnvm_context* context, const char* name,
                             const rnnvm_input* value, rnnvm_error* error) {
  const bool given = context != nullptr && name != nullptr && value != nullptr;
  return vm::Guard(given, error, [&](vm::Error& e) {
    return context->state().Set(name, *value, e);
  });
}
