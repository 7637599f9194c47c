#include "bench/kernel_bench.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <random>

#include "bench/peak.h"
#include "kernels/reference/element.h"
#include "platform/float_mode.h"
#include "vm/backends/weight_cache.h"

namespace rnnvm::bench {

using platform::Isa;

double PeakFlops(Isa isa) {
  constexpr int64_t kRounds = 100000;
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    float sink = 0.5F;
    const auto start = std::chrono::steady_clock::now();
    const int64_t flops = RunMultiplyAdds(isa, kRounds, &sink);
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(flops) / time.count());
  }
  return best;
}

Tensor& KernelBench::Set(int operand, const std::vector<int64_t>& sizes,
                         DType dtype) {
  Tensor& tensor = tensors_[operand];
  tensor = {
      .dtype = dtype, .present = true, .rank = static_cast<int>(sizes.size())};
  int64_t count = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.sizes[axis] = sizes[axis];
    tensor.strides[axis] = count;
    count *= sizes[axis];
  }
  vm::Block& block = blocks_.emplace_back();
  if (!block.Ensure(count * SizeOf(dtype))) std::abort();
  tensor.data = block.data();
  std::minstd_rand random(operand + 1);
  const double range = IsFloat(dtype) ? 0.1 : 127;
  std::uniform_real_distribution<double> uniform(-range, range);
  for (int64_t i = 0; i < count; ++i)
    kernels::StoreFloat(kernels::AddressAt(tensor, i), dtype, uniform(random));
  return tensor;
}

void KernelBench::SetMatrix(int operand, int scale, int64_t rows,
                            int64_t columns, DType dtype) {
  Set(operand, {rows, columns}, dtype).constant = true;
  if (dtype == DType::kI8) SetWeights(scale, {columns});
}

void KernelBench::Run(benchmark::State& state,
                      const vm::cpu::Settings& settings, double flops) {
  vm::WeightCache weights;
  vm::PlanMemory memory;
  vm::Kernel kernel;
  vm::Error error = {.message = "no kernel, or no memory for its scratch"};
  vm::Block scratch;
  const auto backend = vm::cpu::CreateCpuBackend(settings, weights, error);
  if (backend == nullptr ||
      !backend->Prepare({opcode_, {tensors_, scalars, ints, floats}}, memory,
                        kernel, error) ||
      kernel.run == nullptr || !scratch.Ensure(kernel.scratch_bytes)) {
    state.SkipWithError(error.message);
    return;
  }
  std::vector<void*> data;
  for (const Tensor& tensor : tensors_) data.push_back(tensor.data);
  vm::Workspace workspace = {scratch.data()};
  {
    const platform::ScopedFloatMode mode;
    for ([[maybe_unused]] auto iteration : state)
      kernel.run(kernel.plan, data.data(), workspace);
  }
  if (flops == 0) return;
  state.counters["FLOP"] = {flops,
                            benchmark::Counter::kIsIterationInvariantRate};
  state.counters["peak"] = PeakFlops(settings.isa) * settings.threads;
}

std::vector<Isa> IsasToTime() {
  const Isa best = platform::BestIsa();
  if (best != Isa::kBaseline && best != Isa::kAvx2) return {best, Isa::kAvx2};
  return {best};
}

}  // namespace rnnvm::bench
