// Activations, and what a small map or copy costs.

#include <cstdint>
#include <string>

#include "bench/kernel_bench.h"

namespace rnnvm::bench {
namespace {

using vm::cpu::Settings;

void Map(benchmark::State& state, Settings settings, Function function) {
  const int operands = 1 + InfoOf(function).operands;
  KernelBench bench(Opcode::kMap, operands);
  for (int i = 0; i < operands; ++i) bench.Set(i, {state.range(0)});
  bench.ints = {static_cast<int64_t>(Domain::kFloat),
                static_cast<int64_t>(function), 0, 1, 2};
  bench.Run(state, settings, 0);
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

void Copy(benchmark::State& state, Settings settings, bool transposes) {
  const int64_t size = state.range(0);
  KernelBench bench(Opcode::kCopy, 2);
  bench.Set(copy::kOut, {size, size});
  Tensor& in = bench.Set(copy::kIn, {size, size});
  if (transposes) in.strides = {1, size};
  bench.Run(state, settings, 0);
  state.SetItemsProcessed(state.iterations() * size * size);
}

// How fast one core reads so many bytes again and again, from first to last.
void Read(benchmark::State& state) {
  KernelBench bench(Opcode::kReduce, 2);
  bench.Set(reduce::kOut, {});
  bench.Set(reduce::kIn, {state.range(0) / 4});
  bench.ints = {reduce::kSum};
  bench.Run(state, {}, 0);
  state.SetBytesProcessed(state.iterations() * state.range(0));
  state.counters["peak"] = PeakFlops(platform::BestIsa());
}
BENCHMARK(Read)->RangeMultiplier(2)->Range(16 << 10, 16 << 20);

[[maybe_unused]] const bool kRegistered = [] {
  for (const auto isa : IsasToTime()) {
    const std::string name = NameOf(isa);
    for (const Function function :
         {Function::kAdd, Function::kTanh, Function::kSigmoid, Function::kExp,
          Function::kLog, Function::kErf}) {
      benchmark::RegisterBenchmark(
          ("Map/" + name + "/" + InfoOf(function).name).c_str(), Map,
          Settings{.isa = isa}, function)
          ->Arg(16)
          ->Arg(2048);
    }
    for (const bool transposes : {false, true}) {
      benchmark::RegisterBenchmark(
          ((transposes ? "Transpose/" : "Copy/") + name).c_str(), Copy,
          Settings{.isa = isa}, transposes)
          ->Arg(4)
          ->Arg(33);
    }
  }
  return true;
}();

}  // namespace
}  // namespace rnnvm::bench
