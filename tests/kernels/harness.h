// Runs single instructions on a back end, and compares them with the reference.

#ifndef RNNVM_TESTS_KERNELS_HARNESS_H_
#define RNNVM_TESTS_KERNELS_HARNESS_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "platform/cpu.h"
#include "schema/opcodes.h"
#include "schema/operands.h"
#include "vm/backends/cpu/cpu_backend.h"

namespace rnnvm::platform {

// Keeps a dump of the parameter's bytes out of the tests' names.
inline void PrintTo(Isa isa, std::ostream* out) { *out << NameOf(isa); }

}  // namespace rnnvm::platform

namespace rnnvm::kernels::test {

using Sizes = std::vector<int64_t>;

enum class Layout : uint8_t {
  kDense,
  kChannelsLast,  // Axis 1 is innermost.
  kTransposed,    // The last two axes are swapped.
  kScrambled,     // A random order of axes, with gaps and flips.
};

// A tensor with memory of its own, which ends at a page that faults. Copies are
// deep. A default one is absent.
class Operand {
 public:
  Operand() = default;
  Operand(DType dtype, const Sizes& sizes, const Sizes& strides);
  Operand(const Operand& other);
  Operand& operator=(const Operand& other);

  // A dense tensor of these values.
  static Operand Of(const Sizes& sizes, const std::vector<double>& values,
                    DType dtype = DType::kF32);

  Operand& Constant();
  // Sees axes of size 1 as having these sizes.
  Operand& Broadcast(const Sizes& sizes);

  const Tensor& tensor() const { return tensor_; }
  std::vector<double> Values() const;  // In row-major order.
  void SetValues(const std::vector<double>& values);

  // Each element of its memory, those in the gaps included.
  Tensor Storage() const;

 private:
  void Allocate();

  Tensor tensor_;
  int64_t count_ = 0;
  int64_t origin_ = 0;
  std::shared_ptr<std::byte> memory_;
};

struct Instruction {
  Opcode opcode;
  std::vector<Operand> operands;
  Sizes scalars;
  Sizes ints;
  std::vector<float> floats;
};

struct Outcome {
  std::vector<Operand> operands;
  Fault fault;
  std::string kernel;  // Empty if the back end declined.
  size_t scratch_bytes = 0;
};

// With denormals flushed and scratch memory full of NaN. The kernel runs twice,
// on operands at different addresses, and must give the same bytes.
Outcome RunOnCpu(const Instruction& instruction,
                 const vm::cpu::Settings& settings);

// With RNNVM_TEST_CUDA set, KernelTest::Matches tests the CUDA back end
// instead.
bool TestsCuda();

// A Recurrence runs as the steps that define it.
Outcome RunOnReference(const Instruction& instruction);

struct Tolerance {
  double relative = 1e-5;
  double absolute = 1e-5;
};
inline constexpr Tolerance kExact = {0, 0};

// Compares all the memory of every operand.
testing::AssertionResult Agree(const Outcome& got, const Outcome& want,
                               Tolerance tolerance);

// A test that runs once for each instruction set of this machine.
class KernelTest : public testing::TestWithParam<platform::Isa> {
 protected:
  // Floats are uniform in [-range, range]; integers are whole numbers there.
  Operand Random(const Sizes& sizes, Layout layout = Layout::kDense,
                 double range = 1, DType dtype = DType::kF32);
  int64_t Pick(const Sizes& choices);
  static int Threads(int wanted) { return RNNVM_THREADS ? wanted : 1; }
  bool Coin() { return Pick({0, 1}) != 0; }
  Layout AnyLayout() { return static_cast<Layout>(Pick({0, 0, 1, 2, 3})); }

  // Also fails if the back end merely ran the reference kernel.
  testing::AssertionResult Matches(const Instruction& instruction,
                                   Tolerance tolerance = {}) const;

  vm::cpu::Settings settings_ = {.isa = GetParam(), .gemm = RNNVM_GEMM_PACKED};
  std::mt19937 random_{7};
};

std::vector<platform::Isa> IsasOfThisMachine();

#define RNNVM_TEST_ON_EACH_ISA(Suite) \
  class Suite : public KernelTest {}; \
  RNNVM_INSTANTIATE_FOR_EACH_ISA(Suite)

#define RNNVM_INSTANTIATE_FOR_EACH_ISA(Suite)             \
  INSTANTIATE_TEST_SUITE_P(                               \
      Cpu, Suite, testing::ValuesIn(IsasOfThisMachine()), \
      [](const auto& info) { return NameOf(info.param); })

}  // namespace rnnvm::kernels::test

#endif  // RNNVM_TESTS_KERNELS_HARNESS_H_
