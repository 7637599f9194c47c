// Memory and operands, for both the binder and the interpreter.

#include "vm/run/machine.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "vm/backends/accelerator.h"

namespace rnnvm::vm {
namespace {

// Far above any real tensor, and low enough that no kernel's index overflows.
constexpr int64_t kMaxElements =
    std::min(int64_t{1} << 40, platform::kTooManyBytes);

bool FailShapes(Error& error, const char* cause) {
  return Fail(error, RNNVM_INVALID_INPUT,
              "%s. The input shapes do not fit the model: compare them with "
              "`rnnvm inspect`.",
              cause);
}

bool FailMemoryLimit(size_t needed, const rnnvm_options& options,
                     Error& error) {
  return Fail(error, RNNVM_LIMIT_EXCEEDED,
              "this call needs at least %zu bytes, and the memory limit is "
              "%" PRIu64 ". Raise the limit, or use smaller inputs.",
              needed, options.memory_limit);
}

}  // namespace

bool FailArithmetic(Error& error) {
  return Fail(
      error, RNNVM_INVALID_INPUT,
      "an integer overflowed or was divided by zero. Check the inputs.");
}

bool FailBudget(uint64_t budget, Error& error) {
  return Fail(error, RNNVM_LIMIT_EXCEEDED,
              "the run needs more than the budget of %" PRIu64
              " instructions. Raise the budget if it is meant to take so long.",
              budget);
}

bool FailMemory(bool reserved, Error& error) {
  if (reserved) {
    return Fail(error, RNNVM_LIMIT_EXCEEDED,
                "this call needs more memory than was reserved. Reserve larger "
                "shapes, or more dynamic elements.");
  }
  return Fail(error, RNNVM_OUT_OF_MEMORY,
              "out of memory. Use a smaller batch or shorter pieces.");
}

bool FailData(const Fault& fault, const Instruction& instruction,
              Error& error) {
  if (fault.kind == Fault::Kind::kDivisionByZero) {
    return FailArithmetic(error);
  }
  return Fail(error, RNNVM_INVALID_INPUT,
              "%s %" PRId64 " is out of range: it must be from %" PRId64
              " to %" PRId64 ". Check the inputs.",
              *instruction.message != '\0' ? instruction.message : "index",
              fault.value, fault.low, fault.high);
}

bool Blame(const Instruction& instruction, Error& error) {
  return *instruction.source != '\0' &&
         Prefix(error, "%s: ", instruction.source);
}

Machine::Machine(const Program& program, std::unique_ptr<Backend> backend,
                 const rnnvm_options& options)
    : program(program),
      backend(std::move(backend)),
      accelerator(this->backend->accelerator()),
      options(options),
      scalars(program.scalar_count + program.instructions.size()),
      known(program.scalar_count),
      slots(program.registers.size()),
      operands(std::make_unique<Operands>()) {
  std::ranges::copy(program.constants, scalars.begin());
  for (int reg = 0; reg < slots.size(); ++reg) {
    const Register& declared = program.registers[reg];
    if (declared.storage == Storage::kWeight) {
      slots[reg].base = const_cast<std::byte*>(declared.data.data());
      slots[reg].count =
          static_cast<int64_t>(declared.data.size()) / SizeOf(declared.dtype);
    } else if (declared.storage == Storage::kTemporary &&
               declared.first_use >= 0) {
      temporaries.push_back(reg);
    }
  }
  std::ranges::sort(temporaries, {},
                    [&](int reg) { return program.registers[reg].first_use; });
  live.reserve(temporaries.size());
}

bool Machine::Grow(Block& block, size_t bytes, Error& error, size_t keep) {
  if (reserved) return FailMemory(true, error);
  const size_t others = block_bytes - block.size();
  if (bytes - block.size() > Headroom()) {
    return FailMemoryLimit(MemoryInUse() - block.size() + bytes, options,
                           error);
  }
  // Room to spare, so that a tensor that grows step by step is rarely moved.
  const size_t roomy = std::max(bytes, block.size() + block.size() / 2);
  if (roomy - block.size() <= Headroom()) bytes = roomy;
  if (!block.Ensure(bytes, keep, accelerator)) {
    if (accelerator == nullptr) return FailMemory(false, error);
    return accelerator->Wait(error) &&
           Fail(error, RNNVM_OUT_OF_MEMORY,
                "the GPU has no room for %zu more bytes. Free some memory, use "
                "a smaller batch or shorter pieces, or run on the CPU "
                "(--device cpu).",
                bytes);
  }
  if (touches_pages) block.Touch();
  block_bytes = others + block.size();
  return true;
}

void Machine::Store(std::byte* to, const void* from, size_t bytes) const {
  if (accelerator != nullptr) return accelerator->Upload(to, from, bytes);
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void Machine::Fetch(void* to, const std::byte* from, size_t bytes) const {
  if (accelerator != nullptr) return accelerator->Download(to, from, bytes);
  if (bytes != 0) std::memcpy(to, from, bytes);
}

void Machine::Copy(std::byte* to, const std::byte* from, size_t bytes) const {
  if (accelerator != nullptr) return accelerator->Copy(to, from, bytes);
  if (bytes != 0) std::memcpy(to, from, bytes);
}

bool Machine::AwaitDevice(Error& error) const {
  Accelerator::FaultReport report;
  if (accelerator == nullptr) return true;
  if (!accelerator->WaitForFault(report, error)) return false;
  if (report.fault.ok()) return true;
  const Instruction& instruction = program.instructions[report.instruction];
  return FailData(report.fault, instruction, error) ||
         Blame(instruction, error);
}

size_t Machine::MemoryInUse() const {
  return block_bytes + plans.capacity() + dynamic_plans.capacity() +
         ops.capacity() * sizeof(BoundOp);
}

size_t Machine::Headroom() const {
  if (options.memory_limit == 0) return SIZE_MAX;
  const auto limit =
      static_cast<size_t>(std::min<uint64_t>(options.memory_limit, SIZE_MAX));
  return limit - std::min(MemoryInUse(), limit);
}

bool Machine::Prepare(Opcode opcode, PlanMemory& memory, Kernel& kernel,
                      Error& error) {
  return backend->Prepare({opcode, operands->call}, memory, kernel, error) ||
         FailToPrepare(memory, error);
}

bool Machine::FailToPrepare(const PlanMemory& memory, Error& error) const {
  const bool is_host_memory =
      error.status == RNNVM_OUT_OF_MEMORY && accelerator == nullptr;
  return is_host_memory && FailPlanMemory(memory, error);
}

bool Machine::FailPlanMemory(const PlanMemory& memory, Error& error) const {
  if (memory.refused() == 0) return FailMemory(reserved, error);
  return FailMemoryLimit(MemoryInUse() + memory.refused(), options, error);
}

bool Machine::SetCount(int reg, int64_t count, size_t& bytes, Error& error) {
  if (count < 0 || count > kMaxElements) {
    return FailShapes(error, "a tensor's size is negative or too large");
  }
  const int64_t needed = count * SizeOf(program.registers[reg].dtype);
  if (needed >= platform::kTooManyBytes) return FailMemory(reserved, error);
  slots[reg].count = count;
  bytes = static_cast<size_t>(needed);
  return true;
}

bool Machine::Measure(const View& view, Tensor& tensor, Extent& extent,
                      Error& error) const {
  const Register& reg = program.registers[view.reg];
  tensor = {.dtype = reg.dtype, .present = true};
  extent = {view.reg, view.offset, view.index, SizeOf(reg.dtype)};
  bool fixed = reg.storage == Storage::kWeight && view.index < 0 &&
               program.IsConstant(view.offset);
  int64_t count = 1;
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    const int64_t size = scalars[view.sizes[axis]];
    int64_t stride = size > 1 ? scalars[view.strides[axis]] : 0;
    fixed = fixed && program.IsConstant(view.sizes[axis]) &&
            program.IsConstant(view.strides[axis]);
    int64_t reach = 0;
    if (size < 0 || size > kMaxSize ||
        platform::MultiplyOverflows(count, std::max<int64_t>(size, 1), count) ||
        platform::MultiplyOverflows(stride, size - 1, reach) ||
        count > kMaxElements || reach < -kMaxElements || reach > kMaxElements) {
      return FailShapes(error, "a size is negative or too large");
    }
    if (axis == 0 && view.index >= 0) {
      extent.index_size = size;
      extent.index_stride = stride;
      continue;
    }
    (reach < 0 ? extent.low : extent.high) += reach;
    extent.empty |= size == 0;
    tensor.sizes[tensor.rank] = size;
    tensor.strides[tensor.rank++] = stride;
  }
  // The stride of an axis of size 1 is arbitrary. Kernels get the dense one.
  int64_t dense = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.sizes[axis] <= 1 || extent.empty) tensor.strides[axis] = dense;
    dense = std::abs(tensor.strides[axis]) *
            std::max<int64_t>(tensor.sizes[axis], 1);
  }
  if (!fixed) return true;
  int64_t bytes = 0;
  tensor.constant = Locate(extent, bytes, error);
  tensor.data = slots[view.reg].base + bytes;
  return tensor.constant;
}

bool Machine::Decode(const Instruction& instruction, Operands& decoded,
                     Error& error) const {
  for (size_t k = 0; k < instruction.tensors.size(); ++k) {
    const int view = instruction.tensors[k];
    if (view < 0) {
      decoded.tensors[k] = {};
    } else if (!Measure(program.views[view], decoded.tensors[k],
                        decoded.extents[k], error)) {
      return false;
    }
  }
  for (size_t k = 0; k < instruction.scalars.size(); ++k) {
    decoded.scalars[k] = scalars[instruction.scalars[k]];
  }
  decoded.call = {{decoded.tensors.data(), instruction.tensors.size()},
                  {decoded.scalars.data(), instruction.scalars.size()},
                  instruction.ints,
                  instruction.floats};
  return instruction.record().has_valid_shapes(decoded.call) ||
         FailShapes(error, "the sizes of its operands mismatch");
}

bool Machine::Locate(const Extent& extent, int64_t& bytes, Error& error) const {
  bytes = 0;
  if (extent.empty) return true;
  int64_t first =
      std::clamp(scalars[extent.offset], -4 * kMaxElements, 4 * kMaxElements);
  if (extent.index >= 0) {
    const int64_t index = scalars[extent.index];
    if (index < 0 || index >= extent.index_size) {
      return FailShapes(error, "an index is out of range");
    }
    first += index * extent.index_stride;
  }
  if (first + extent.low < 0 ||
      first + extent.high >= slots[extent.reg].count) {
    return FailShapes(error, "a view reaches outside its tensor");
  }
  bytes = first * extent.element_size;
  return true;
}

bool Machine::FailCheck(const Instruction& instruction, Error& error) const {
  constexpr size_t kNumberRoom = 24;
  error.status = RNNVM_INVALID_INPUT;
  size_t used = 0;
  size_t next = 1;
  for (const char* text = instruction.message;
       *text != '\0' && used + kNumberRoom < sizeof error.message; ++text) {
    if (text[0] == '{' && text[1] == '}' && next < instruction.scalars.size()) {
      used += std::snprintf(error.message + used, kNumberRoom, "%" PRId64,
                            scalars[instruction.scalars[next++]]);
      ++text;
    } else {
      error.message[used++] = *text;
    }
  }
  error.message[used] = '\0';
  return false;
}

}  // namespace rnnvm::vm
