#include "tests/kernels/harness.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "kernels/reference/element.h"
#include "kernels/reference/odometer.h"
#include "platform/float_mode.h"
#include "tests/kernels/guarded_memory.h"
#include "tests/kernels/stepwise.h"
#include "vm/backends/accelerator.h"
#include "vm/backends/reference_backend.h"
#include "vm/backends/weight_cache.h"

namespace rnnvm::kernels::test {
namespace {

std::string Describe(const Instruction& instruction) {
  std::string text = NameOf(instruction.opcode);
  for (const Operand& operand : instruction.operands) {
    const Tensor& tensor = operand.tensor();
    text += tensor.present ? std::string(tensor.constant ? " const " : " ") +
                                 NameOf(tensor.dtype) + "["
                           : " [absent";
    for (int axis = 0; axis < tensor.rank; ++axis) {
      text += std::to_string(tensor.sizes[axis]) + ":" +
              std::to_string(tensor.strides[axis]) + " ";
    }
    text += "]";
  }
  return text + " scalars " + testing::PrintToString(instruction.scalars) +
         " ints " + testing::PrintToString(instruction.ints);
}

// The memory of some operands on an accelerator, or their own without one.
class Placement {
 public:
  Placement(const std::vector<Operand>& operands, vm::Accelerator* device)
      : operands_(operands), device_(device), blocks_(operands.size()) {
    for (size_t i = 0; device != nullptr && i < operands.size(); ++i) {
      EXPECT_TRUE(blocks_[i].Ensure(Bytes(i), 0, device));
      device->Upload(blocks_[i].data(), operands[i].Storage().data, Bytes(i));
    }
  }

  void* operator[](size_t i) const {
    auto* data = static_cast<std::byte*>(operands_[i].tensor().data);
    if (device_ == nullptr || data == nullptr) return data;
    return blocks_[i].data() +
           (data - static_cast<std::byte*>(operands_[i].Storage().data));
  }

  // Brings the operands back, with the fault if there was one.
  void Fetch(Fault& fault) const {
    if (device_ == nullptr) return;
    for (size_t i = 0; i < operands_.size(); ++i)
      device_->Download(operands_[i].Storage().data, blocks_[i].data(),
                        Bytes(i));
    vm::Accelerator::FaultReport report;
    vm::Error error = {};
    EXPECT_TRUE(device_->WaitForFault(report, error)) << error.message;
    fault = report.fault;
  }

 private:
  size_t Bytes(size_t i) const {
    return operands_[i].Storage().sizes[0] *
           SizeOf(operands_[i].tensor().dtype);
  }

  const std::vector<Operand>& operands_;
  vm::Accelerator* device_;
  std::vector<vm::Block> blocks_;
};

Outcome Execute(const Instruction& instruction, vm::Backend& backend) {
  const Placement weights(instruction.operands, backend.accelerator());
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    Tensor& tensor = tensors.emplace_back(instruction.operands[i].tensor());
    tensor.data = tensor.constant ? weights[i] : nullptr;
  }
  vm::PlanMemory memory;
  vm::Kernel kernel;
  vm::Error error = {};
  const Call call = {tensors, instruction.scalars, instruction.ints,
                     instruction.floats};
  EXPECT_TRUE(
      backend.Prepare({instruction.opcode, call}, memory, kernel, error))
      << error.message;
  if (kernel.run == nullptr) return {};

  const platform::ScopedFloatMode flush;
  const auto run = [&] {
    Outcome outcome = {
        instruction.operands, {}, kernel.name, kernel.scratch_bytes};
    const std::vector<Operand> scratch = {Operand(
        DType::kU8, {static_cast<int64_t>(vm::AlignUp(kernel.scratch_bytes))},
        {1})};
    std::memset(scratch[0].tensor().data, 0xFF, kernel.scratch_bytes);
    const Placement placed_scratch(scratch, backend.accelerator());
    const Placement placed(outcome.operands, backend.accelerator());
    std::vector<void*> data;
    for (size_t i = 0; i < tensors.size(); ++i)
      data.push_back(tensors[i].constant ? weights[i] : placed[i]);
    vm::Workspace workspace = {static_cast<std::byte*>(placed_scratch[0])};
    if (!kernel.run(kernel.plan, data.data(), workspace))
      outcome.fault = workspace.fault;
    placed.Fetch(outcome.fault);
    return outcome;
  };
  Outcome first = run();
  EXPECT_TRUE(Agree(run(), first, kExact))
      << "on a second run of " << Describe(instruction);
  return first;
}

Outcome RunOnCuda(const Instruction& instruction) {
  rnnvm_options options = RNNVM_OPTIONS_INIT;
  options.device = RNNVM_DEVICE_CUDA;
  vm::WeightCache weights;
  vm::Error error = {};
  const auto backend = vm::CreateBackend(options, 0, weights, error);
  EXPECT_NE(backend, nullptr) << error.message;
  return backend == nullptr ? Outcome() : Execute(instruction, *backend);
}

}  // namespace

Operand::Operand(DType dtype, const Sizes& sizes, const Sizes& strides)
    : tensor_{.dtype = dtype,
              .present = true,
              .rank = static_cast<int>(sizes.size())},
      count_(1) {
  for (int axis = 0; axis < tensor_.rank; ++axis) {
    tensor_.sizes[axis] = sizes[axis];
    tensor_.strides[axis] = strides[axis];
    const int64_t reach = std::max<int64_t>(sizes[axis] - 1, 0) * strides[axis];
    count_ += std::abs(reach);
    origin_ -= std::min<int64_t>(reach, 0);
  }
  Allocate();
}

Operand::Operand(const Operand& other) { *this = other; }

Operand& Operand::operator=(const Operand& other) {
  const std::shared_ptr<std::byte> source = other.memory_;
  tensor_ = other.tensor_;
  count_ = other.count_;
  origin_ = other.origin_;
  if (!tensor_.present) return *this;
  Allocate();
  std::memcpy(memory_.get(), source.get(), count_ * SizeOf(tensor_.dtype));
  return *this;
}

void Operand::Allocate() {
  memory_ = GuardedMemory(count_ * SizeOf(tensor_.dtype));
  tensor_.data = memory_.get() + origin_ * SizeOf(tensor_.dtype);
}

Operand Operand::Of(const Sizes& sizes, const std::vector<double>& values,
                    DType dtype) {
  Sizes strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(),
                      int64_t{1}, std::multiplies());
  Operand operand(dtype, sizes, strides);
  operand.SetValues(values);
  return operand;
}

Operand& Operand::Constant() {
  tensor_.constant = tensor_.present;
  return *this;
}

Operand& Operand::Broadcast(const Sizes& sizes) {
  for (int axis = 0; axis < tensor_.rank; ++axis) {
    if (tensor_.sizes[axis] != sizes[axis]) tensor_.strides[axis] = 0;
    tensor_.sizes[axis] = sizes[axis];
  }
  return *this;
}

std::vector<double> Operand::Values() const {
  std::vector<double> values;
  for (Odometer at(tensor_); !at.done(); at.Next())
    values.push_back(
        LoadFloat(AddressAt(tensor_, at.Offset(tensor_)), tensor_.dtype));
  return values;
}

void Operand::SetValues(const std::vector<double>& values) {
  Odometer at(tensor_);
  for (const double value : values) {
    StoreFloat(AddressAt(tensor_, at.Offset(tensor_)), tensor_.dtype, value);
    at.Next();
  }
}

Tensor Operand::Storage() const {
  return {.data = memory_.get(),
          .dtype = tensor_.dtype,
          .rank = 1,
          .sizes = {tensor_.present ? count_ : 0},
          .strides = {1}};
}

Outcome RunOnCpu(const Instruction& instruction,
                 const vm::cpu::Settings& settings) {
  vm::WeightCache weights;
  vm::Error error = {};
  const auto backend = vm::cpu::CreateCpuBackend(settings, weights, error);
  EXPECT_NE(backend, nullptr) << error.message;
  return backend == nullptr ? Outcome() : Execute(instruction, *backend);
}

bool TestsCuda() { return std::getenv("RNNVM_TEST_CUDA") != nullptr; }

Outcome RunOnReference(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kRecurrence)
    return RunStepwise(instruction);
  vm::ReferenceBackend backend;
  return Execute(instruction, backend);
}

testing::AssertionResult Agree(const Outcome& got, const Outcome& want,
                               Tolerance tolerance) {
  if (got.operands.size() != want.operands.size())
    return testing::AssertionFailure() << "no kernel ran";
  if (got.fault.kind != want.fault.kind || got.fault.value != want.fault.value)
    return testing::AssertionFailure() << "the faults differ";
  if (!want.fault.ok()) return testing::AssertionSuccess();
  for (size_t i = 0; i < want.operands.size(); ++i) {
    const Tensor a = got.operands[i].Storage();
    const Tensor b = want.operands[i].Storage();
    if (b.sizes[0] == 0 ||
        std::memcmp(a.data, b.data, b.sizes[0] * SizeOf(b.dtype)) == 0)
      continue;
    for (int64_t k = 0; k < b.sizes[0]; ++k) {
      const double x = LoadFloat(AddressAt(a, k), a.dtype);
      const double y = LoadFloat(AddressAt(b, k), b.dtype);
      const bool near = std::isfinite(y) &&
                        std::abs(x - y) <= tolerance.absolute +
                                               tolerance.relative * std::abs(y);
      if (x == y || near || (std::isnan(x) && std::isnan(y))) continue;
      return testing::AssertionFailure() << "element " << k << " of operand "
                                         << i << " is " << x << ", not " << y;
    }
  }
  return testing::AssertionSuccess();
}

Operand KernelTest::Random(const Sizes& sizes, Layout layout, double range,
                           DType dtype) {
  std::vector<int> order(sizes.size());  // The innermost axis first.
  std::iota(order.rbegin(), order.rend(), 0);
  const bool scrambled = layout == Layout::kScrambled;
  if (scrambled) std::shuffle(order.begin(), order.end(), random_);
  if (order.size() >= 2 && layout == Layout::kTransposed)
    std::swap(order[0], order[1]);
  if (order.size() >= 2 && layout == Layout::kChannelsLast)
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  Sizes strides(sizes.size());
  int64_t stride = scrambled ? Pick({1, 1, 2}) : 1;
  for (const int axis : order) {
    strides[axis] = scrambled ? Pick({1, 1, -1}) * stride : stride;
    stride = stride * sizes[axis] + (scrambled ? Pick({0, 3}) : 0);
  }
  Operand operand(dtype, sizes, strides);
  const Tensor storage = operand.Storage();
  for (int64_t i = 0; i < storage.sizes[0]; ++i) {
    const double value = range * (static_cast<double>(random_()) * 0x1p-31 - 1);
    StoreFloat(AddressAt(storage, i), dtype,
               IsFloat(dtype) ? value : std::round(value));
  }
  return operand;
}

int64_t KernelTest::Pick(const Sizes& choices) {
  return choices[random_() % choices.size()];
}

testing::AssertionResult KernelTest::Matches(const Instruction& instruction,
                                             Tolerance tolerance) const {
  const Outcome got =
      TestsCuda() ? RunOnCuda(instruction) : RunOnCpu(instruction, settings_);
  if (got.kernel == "reference")
    return testing::AssertionFailure()
           << "no tuned kernel for " << Describe(instruction);
  return Agree(got, RunOnReference(instruction), tolerance)
         << " in " << Describe(instruction);
}

std::vector<platform::Isa> IsasOfThisMachine() {
  if (TestsCuda()) return {platform::BestIsa()};
  return {platform::kIsas.begin(),
          std::ranges::find(platform::kIsas, platform::BestIsa()) + 1};
}

}  // namespace rnnvm::kernels::test
