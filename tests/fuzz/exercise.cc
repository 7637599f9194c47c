#include "tests/fuzz/exercise.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "schema/format.h"
#include "vm/inspection.h"

namespace rnnvm::fuzz {
namespace {

constexpr size_t kMemoryLimit = 4 << 20;

struct Arguments {
  std::vector<std::vector<std::byte>> buffers;
  std::vector<rnnvm_input> inputs;
};

// Small numbers, so that indices and lengths are often valid.
std::vector<std::byte> SmallElements(rnnvm_dtype dtype, size_t count) {
  const size_t width = rnnvm_dtype_size(dtype);
  std::vector<std::byte> bytes(count * width);
  for (size_t k = 0; k < count; ++k) {
    const float real = static_cast<float>(k % 7) / 4 - 0.5F;
    if (dtype == RNNVM_F32) {
      std::memcpy(&bytes[k * width], &real, width);
    } else {
      bytes[k * width] = static_cast<std::byte>((k + 1) % 2);
    }
  }
  return bytes;
}

std::optional<Arguments> ArgumentsFor(const Program& program, int size) {
  double room = 1 << 16;
  Arguments arguments;
  for (size_t k = 0; k < program.input_count(); ++k) {
    const rnnvm_tensor_info& info = *program.input(k);
    rnnvm_input input = {nullptr, info.dtype, info.rank};
    double count = 1;
    for (int axis = 0; axis < info.rank; ++axis) {
      input.shape[axis] = info.shape[axis] < 0 ? size : info.shape[axis];
      count *= static_cast<double>(input.shape[axis]);
    }
    room -= count;
    if (room < 0) return std::nullopt;
    arguments.buffers.push_back(
        SmallElements(info.dtype, static_cast<size_t>(count)));
    input.data = arguments.buffers.back().data();
    arguments.inputs.push_back(input);
  }
  return arguments;
}

// Lets the sanitizers see every byte that an output claims.
void ReadThrough(const rnnvm_output& output) {
  size_t bytes = rnnvm_dtype_size(output.dtype);
  for (const int64_t size : ShapeOf(output)) bytes *= size;
  schema::Checksum({static_cast<const std::byte*>(output.data), bytes});
}

std::string MoveState(Context& context) {
  const auto saved = context.SaveState();
  if (!saved) return saved.message();
  if (const auto row = context.SaveRow(0)) {
    (void)context.ResetRow(0);
    (void)context.RestoreRow(0, *row);
  }
  const Status restored = context.RestoreState(*saved);
  return restored.code() == RNNVM_INVALID_ARGUMENT ? restored.message() : "";
}

}  // namespace

Context LimitedContext(const Program& program, size_t variant) {
  rnnvm_options options = DefaultOptions();
  options.memory_limit = kMemoryLimit;
  options.instruction_budget = 2000;
  if (variant % 4 == 1) options.device = RNNVM_DEVICE_REFERENCE;
  if (variant % 8 == 2) options.gemm = RNNVM_GEMM_BLAS;
  if (variant % 16 == 3) options.threads = 2;
  return *program.CreateContext(options);
}

std::string RunOnce(const Program& program, Context& context, int size) {
  const std::optional<Arguments> arguments = ArgumentsFor(program, size);
  if (!arguments) return "";
  const auto before = context.SaveState();
  std::vector<rnnvm_output> outputs(program.output_count());
  if (!context.Run(arguments->inputs, outputs)) {
    return *context.SaveState() == *before ? ""
                                           : "a failed run changed the state";
  }
  for (const rnnvm_output& output : outputs) ReadThrough(output);
  const std::optional<Arguments> fresh = ArgumentsFor(program, size);
  return fresh && fresh->buffers == arguments->buffers ? ""
                                                       : "an input was written";
}

std::string Exercise(const Program& program, size_t variant) {
  vm::Summarize(*program.get());
  Context context = LimitedContext(program, variant);
  std::string problems = RunOnce(program, context, 3);
  problems += MoveState(context);
  (void)context.SelectRows({2, -1, 0});
  problems += RunOnce(program, context, 3);
  context.ResetState();
  if (const auto largest = ArgumentsFor(program, 17);
      largest && variant % 3 == 0)
    (void)context.Reserve(largest->inputs, 256);
  constexpr std::array kSizes = {0, 1, 2, 5, 17};
  return problems + RunOnce(program, context, kSizes[variant % kSizes.size()]);
}

}  // namespace rnnvm::fuzz
