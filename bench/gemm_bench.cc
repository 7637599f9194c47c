// Gate GEMMs, packed beside OpenBLAS, and convolutions.

#include <cstdint>
#include <string>

#include "bench/kernel_bench.h"

namespace rnnvm::bench {
namespace {

using vm::cpu::Settings;

void GateProduct(benchmark::State& state, Settings settings, DType weights) {
  const int64_t rows = state.range(0);
  const int64_t hidden = state.range(1);
  KernelBench bench(Opcode::kMatMul, matmul::kScale + 1);
  bench.Set(matmul::kOut, {rows, 4 * hidden});
  bench.Set(matmul::kA, {rows, hidden});
  bench.SetMatrix(matmul::kB, matmul::kScale, hidden, 4 * hidden, weights);
  bench.ints = {0};
  bench.floats = {0, 0};
  bench.Run(state, settings, 8.0 * static_cast<double>(rows * hidden * hidden));
}

// A padded convolution with a ReLU, on images with their channels last.
void Convolution(benchmark::State& state, Settings settings) {
  const int64_t inputs = state.range(0);
  const int64_t outputs = state.range(1);
  const int64_t groups = state.range(2);
  const int64_t height = state.range(3);
  const int64_t width = state.range(4);
  const int64_t rows = height == 1 ? 1 : 3;
  KernelBench bench(Opcode::kConv, conv::kBias + 1);
  bench.Set(conv::kOut, {1, outputs, height, width}).strides = {
      0, 1, width * outputs, outputs};
  bench.Set(conv::kIn, {1, inputs, height, width}).strides = {
      0, 1, width * inputs, inputs};
  bench.SetWeights(conv::kWeights, {outputs, inputs / groups, rows, 3});
  bench.SetWeights(conv::kBias, {outputs});
  bench.scalars = {1, 1, 1, 1, rows / 2, 1};
  bench.ints = {static_cast<int64_t>(ActivationKind::kRelu), groups};
  bench.floats = {0, 0};
  const int64_t weights = outputs * (inputs / groups) * rows * 3;
  bench.Run(state, settings,
            2.0 * static_cast<double>(weights * height * width));
}

void RegisterGemm(const std::string& name, const Settings& settings,
                  DType weights) {
  benchmark::RegisterBenchmark(("GateProduct/" + name).c_str(), GateProduct,
                               settings, weights)
      ->ArgNames({"rows", "hidden"})
      ->ArgsProduct({{1, 4, 16, 128, 1024}, {64, 256, 512}});
}

[[maybe_unused]] const bool kRegistered = [] {
  RegisterGemm("blas/f32", {.gemm = RNNVM_GEMM_BLAS}, DType::kF32);
  for (const auto isa : IsasToTime()) {
    const std::string name = NameOf(isa);
    const Settings settings = {.isa = isa, .gemm = RNNVM_GEMM_PACKED};
    for (const DType weights : {DType::kF32, DType::kF16, DType::kI8})
      RegisterGemm(name + "/" + NameOf(weights), settings, weights);
    benchmark::RegisterBenchmark(("Convolution/" + name).c_str(), Convolution,
                                 settings)
        ->ArgNames({"in", "out", "groups", "height", "width"})
        ->Args({129, 128, 1, 1, 4})
        ->Args({24, 24, 1, 1, 64})
        ->Args({64, 1, 1, 1, 256})
        ->Args({16, 16, 16, 1, 33})
        ->Args({3, 32, 1, 152, 160})
        ->Args({64, 64, 1, 38, 40});
  }
  return true;
}();

}  // namespace
}  // namespace rnnvm::bench
