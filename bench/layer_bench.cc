// Whole recurrent layers, as one fused kernel.

#include <cstdint>
#include <limits>
#include <string>

#include "bench/kernel_bench.h"

namespace rnnvm::bench {
namespace {

using vm::cpu::Settings;

void Layer(benchmark::State& state, Settings settings, cell::Kind kind,
           DType weights) {
  const int64_t inputs = state.range(0);
  const int64_t hidden = state.range(1);
  const int64_t steps = state.range(2);
  const int64_t batch = state.range(3);
  const int64_t gates = cell::GateCount(kind) * hidden;
  KernelBench bench(Opcode::kRecurrence, recurrence::kTensorCount);
  bench.Set(recurrence::kH, {batch, hidden});
  if (cell::IsLstm(kind)) bench.Set(recurrence::kC, {batch, hidden});
  bench.Set(recurrence::kY, {steps, batch, hidden});
  bench.Set(recurrence::kX, {steps, batch, inputs});
  bench.SetMatrix(recurrence::kW, recurrence::kWScale, inputs, gates, weights);
  bench.SetMatrix(recurrence::kR, recurrence::kRScale, hidden, gates, weights);
  bench.SetWeights(recurrence::kInputBias, {gates});
  if (!cell::IsLstm(kind)) bench.SetWeights(recurrence::kHiddenBias, {gates});
  constexpr auto kTanh = static_cast<int64_t>(ActivationKind::kTanh);
  bench.ints = {kind, 0, static_cast<int64_t>(ActivationKind::kSigmoid), kTanh,
                kTanh};
  bench.floats.resize(cell::kFloatCount);
  bench.floats[cell::kClip] = std::numeric_limits<float>::infinity();
  bench.Run(
      state, settings,
      2.0 * static_cast<double>(steps * batch * (inputs + hidden) * gates));
}

benchmark::internal::Benchmark* Register(const std::string& name,
                                         const Settings& settings,
                                         cell::Kind kind, DType weights) {
  return benchmark::RegisterBenchmark(name.c_str(), Layer, settings, kind,
                                      weights)
      ->ArgNames({"in", "hidden", "steps", "batch"})
      ->Unit(benchmark::kMicrosecond)
      ->UseRealTime();
}

void AddUsualShapes(benchmark::internal::Benchmark* layer) {
  layer->Args({1, 16, 512, 1})
      ->Args({1, 32, 512, 1})
      ->Args({1, 16, 1, 1})
      ->Args({1, 40, 512, 2})
      ->Args({8, 32, 128, 8})
      ->Args({8, 8, 1, 33})
      ->Args({128, 128, 1, 1})
      ->Args({256, 256, 1, 1})
      ->Args({40, 64, 100, 1})
      ->Args({50, 100, 37, 3})
      ->Args({256, 256, 100, 1})
      ->Args({512, 512, 50, 1})
      ->Args({256, 256, 50, 16})
      ->Args({512, 512, 25, 32});
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const auto isa : IsasToTime()) {
    const std::string name = NameOf(isa);
    for (const DType weights : {DType::kF32, DType::kF16, DType::kI8}) {
      AddUsualShapes(Register("Lstm/" + name + "/" + NameOf(weights),
                              {.isa = isa}, cell::kLstm, weights));
    }
    AddUsualShapes(Register("Gru/" + name + "/f32", {.isa = isa}, cell::kGru,
                            DType::kF32));
    // The rate should change smoothly from size to size: a dip is a cliff.
    auto* sweep =
        Register("Sweep/" + name, {.isa = isa}, cell::kLstm, DType::kF32);
    for (const int hidden : {8, 16, 17, 32, 33, 48, 64, 65, 100, 128, 200, 256,
                             257, 384, 512, 1024}) {
      for (const int batch : {1, 2, 3, 4, 7, 16, 33, 64})
        sweep->Args({hidden, hidden, 32, batch});
    }
  }
  AddUsualShapes(Register("Lstm/two_threads/f32", {.threads = 2}, cell::kLstm,
                          DType::kF32));
  return true;
}();

}  // namespace
}  // namespace rnnvm::bench
