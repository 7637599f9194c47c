// Kernels that walk along rows: running sums, TopK and dot products.

#include <cstdint>

#include "bench/kernel_bench.h"

namespace rnnvm::bench {
namespace {

constexpr int64_t kRows = 64;

void RunOnRows(KernelBench& bench, benchmark::State& state) {
  bench.Run(state, {}, 0);
  state.SetItemsProcessed(state.iterations() * kRows * state.range(0));
}

void RunningSum(benchmark::State& state) {
  KernelBench bench(Opcode::kCumulativeSum, 2);
  for (const int operand : {cumulative_sum::kOut, cumulative_sum::kIn}) {
    Tensor& tensor = bench.Set(operand, {kRows, state.range(0)});
    if (state.range(1) != 0) tensor.strides = {1, kRows};
  }
  RunOnRows(bench, state);
}
BENCHMARK(RunningSum)
    ->ArgNames({"length", "across"})
    ->ArgsProduct({{30, 1000}, {0, 1}});

void TopK(benchmark::State& state) {
  KernelBench bench(Opcode::kTopK, 3);
  bench.Set(top_k::kValues, {kRows, state.range(1)});
  bench.Set(top_k::kIndices, {kRows, state.range(1)}, DType::kI64);
  bench.Set(top_k::kIn, {kRows, state.range(0)});
  bench.ints = {1};
  RunOnRows(bench, state);
}
BENCHMARK(TopK)->ArgNames({"length", "k"})->ArgsProduct({{30, 5000}, {1, 8}});

void Dots(benchmark::State& state) {
  KernelBench bench(Opcode::kMatMul, 6);
  bench.Set(matmul::kOut, {kRows, 1});
  bench.Set(matmul::kA, {kRows, state.range(0)});
  bench.SetWeights(matmul::kB, {state.range(0), 1});
  bench.ints = {0};
  bench.floats = {0, 0};
  RunOnRows(bench, state);
}
BENCHMARK(Dots)->Arg(16)->Arg(256);

void IntegerMap(benchmark::State& state) {
  KernelBench bench(Opcode::kMap, 3);
  for (int i = 0; i < 3; ++i)
    bench.Set(i, {kRows, state.range(0)}, DType::kI64);
  bench.ints = {static_cast<int64_t>(Domain::kInteger),
                static_cast<int64_t>(Function::kAdd), 0, 1, 0};
  RunOnRows(bench, state);
}
BENCHMARK(IntegerMap)->Arg(32);

}  // namespace

}  // namespace rnnvm::bench
