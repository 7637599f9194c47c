// Times single instructions on the CPU back end.

#ifndef RNNVM_BENCH_KERNEL_BENCH_H_
#define RNNVM_BENCH_KERNEL_BENCH_H_

#include <benchmark/benchmark.h>

#include <cstdint>
#include <deque>
#include <vector>

#include "schema/opcodes.h"
#include "schema/operands.h"
#include "vm/backends/cpu/cpu_backend.h"
#include "vm/memory.h"

namespace rnnvm::bench {

// Floating-point operations a second of one core that does only multiply-adds.
double PeakFlops(platform::Isa isa);

// Collects the operands of an instruction, and runs it.
class KernelBench {
 public:
  KernelBench(Opcode opcode, int operands)
      : opcode_(opcode), tensors_(operands) {}

  // Dense operands of small random numbers.
  Tensor& Set(int operand, const std::vector<int64_t>& sizes,
              DType dtype = DType::kF32);
  void SetWeights(int operand, const std::vector<int64_t>& sizes) {
    Set(operand, sizes).constant = true;
  }
  // A matrix of any weight type, with scales at `scale` if it needs them.
  void SetMatrix(int operand, int scale, int64_t rows, int64_t columns,
                 DType dtype);

  // With `flops` for each call, reports GFLOP/s beside the peak of the threads.
  void Run(benchmark::State& state, const vm::cpu::Settings& settings,
           double flops);

  std::vector<int64_t> scalars;
  std::vector<int64_t> ints;
  std::vector<float> floats;

 private:
  Opcode opcode_;
  std::vector<Tensor> tensors_;
  std::deque<vm::Block> blocks_;
};

// The instruction sets of this machine that have kernels of their own.
std::vector<platform::Isa> IsasToTime();

}  // namespace rnnvm::bench

#endif  // RNNVM_BENCH_KERNEL_BENCH_H_
