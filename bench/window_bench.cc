// Convolutions, in each of their forms.

#include <cstdint>
#include <string>

#include "bench/kernel_bench.h"

namespace rnnvm::bench {
namespace {

using vm::cpu::Settings;

struct Filter {
  const char* name;
  Opcode opcode;
  int64_t channels_in_group;  // 0 for all.
  int64_t height;
  int64_t width;
  int64_t stride;  // Along the width.
};

void SetImage(KernelBench& bench, int operand, int64_t channels, int64_t height,
              int64_t width) {
  bench.Set(operand, {1, channels, height, width}).strides = {
      0, 1, channels * width, channels};
}

void Convolution(benchmark::State& state, Settings settings, Filter filter) {
  constexpr int64_t kSide = 32;
  const int64_t channels = state.range(0);
  const int64_t together =
      filter.channels_in_group != 0 ? filter.channels_in_group : channels;
  KernelBench bench(filter.opcode, 4);
  SetImage(bench, conv::kIn, channels, kSide, kSide);
  SetImage(bench, conv::kOut, channels, kSide, kSide * filter.stride);
  bench.SetWeights(conv::kWeights,
                   {channels, together, filter.height, filter.width});
  bench.scalars = {1, filter.stride, 1, 1, filter.height / 2, filter.width / 2};
  bench.ints = {0, channels / together};
  bench.floats = {0, 0};
  bench.Run(state, settings,
            2.0 * static_cast<double>(kSide * kSide * channels * together *
                                      filter.height * filter.width));
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const auto isa : IsasToTime()) {
    for (const Filter filter :
         {Filter{"Dense", Opcode::kConv, 0, 1, 5, 1},
          Filter{"Winograd", Opcode::kConv, 0, 3, 3, 1},
          Filter{"Grouped", Opcode::kConv, 8, 1, 3, 1},
          Filter{"Depthwise", Opcode::kConv, 1, 3, 3, 1},
          Filter{"Transposed", Opcode::kConvTranspose, 0, 1, 4, 2},
          Filter{"TransposedGrouped", Opcode::kConvTranspose, 8, 1, 3, 2},
          Filter{"TransposedDepthwise", Opcode::kConvTranspose, 1, 1, 3, 2}}) {
      benchmark::RegisterBenchmark(
          (std::string("Conv/") + NameOf(isa) + "/" + filter.name).c_str(),
          Convolution, Settings{.isa = isa}, filter)
          ->Arg(16)
          ->Arg(64)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

}  // namespace

}  // namespace rnnvm::bench
