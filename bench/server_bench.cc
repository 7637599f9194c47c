// What a server and a decoder pay: ragged pieces, and selecting rows.

#include <benchmark/benchmark.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "compiler/compile.h"
#include "compiler/ir/builder.h"
#include "rnnvm/rnnvm.hpp"

namespace rnnvm::bench {
namespace {

constexpr int64_t kStreamUnits = 128;
constexpr int64_t kStreams = 200;
constexpr int64_t kMostFrames = 4;
constexpr std::array<int64_t, 8> kBeamParents = {3, 0, 0, 6, 2, 7, 3, 1};

std::vector<float> SmallNumbers(int64_t count) {
  std::vector<float> numbers(count);
  for (int64_t k = 0; k < count; ++k)
    numbers[k] = 0.1F * std::sin(static_cast<float>(k));
  return numbers;
}

// An LSTM on x[B, T, inputs]. After a failure its calls fail.
Context StreamingLstm(int64_t inputs, bool ragged) {
  ir::Graph graph;
  ir::Builder b(graph);
  const auto weights = [&](int64_t depth) {
    return b.Floats({4 * kStreamUnits, depth},
                    SmallNumbers(4 * kStreamUnits * depth));
  };
  const ir::Value x =
      b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), inputs});
  const ir::RecurrentLayer layer = {.x = b.MoveAxis(x, 1, 0),
                                    .input_weights = weights(inputs),
                                    .hidden_weights = weights(kStreamUnits)};
  b.AddOutput("y", b.MoveAxis(b.Recurrence(layer).y, 0, 1));
  const auto compiled =
      compiler::CompileGraph(graph, {.stream = true, .ragged = ragged});
  if (!compiled.ok()) return {};
  return *Program::FromBytes(std::as_bytes(std::span(compiled->program)))
              ->CreateContext();
}

// In a ragged batch each stream has from 0 to 4 frames, anew in each call. In a
// full one, of a program without --ragged, it has 4.
void ServeStreams(benchmark::State& state, bool ragged) {
  const int64_t width = state.range(0);
  Context context = StreamingLstm(width, ragged);
  const std::vector<float> x = SmallNumbers(kStreams * kMostFrames * width);
  std::vector<float> y(kStreams * kMostFrames * kStreamUnits);
  std::vector<std::vector<int64_t>> schedule(64,
                                             std::vector<int64_t>(kStreams));
  std::mt19937 random(1);
  for (std::vector<int64_t>& lengths : schedule) {
    for (int64_t& length : lengths)
      length = ragged ? static_cast<int64_t>(random() % (kMostFrames + 1))
                      : kMostFrames;
  }
  size_t call = 0;
  double frames = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const std::vector<int64_t>& lengths = schedule[call++ % schedule.size()];
    const std::array inputs = {Input(x, {kStreams, kMostFrames, width}),
                               Input(lengths, {kStreams})};
    rnnvm_output output = Output(y);
    const Status status =
        context.Run(std::span(inputs).first(ragged ? 2 : 1), {&output, 1});
    if (!status) return state.SkipWithError(status.message());
    frames += std::accumulate(lengths.begin(), lengths.end(), 0.0);
  }
  state.counters["per_frame"] = benchmark::Counter(
      frames, benchmark::Counter::kIsRate | benchmark::Counter::kInvert);
}
BENCHMARK_CAPTURE(ServeStreams, full, false)->Arg(40)->Arg(128);
BENCHMARK_CAPTURE(ServeStreams, ragged, true)->Arg(40)->Arg(128);

void SelectBeams(benchmark::State& state) {
  Context context = StreamingLstm(kStreamUnits, /*ragged=*/false);
  Status status =
      context.SelectRows(std::vector<int64_t>(kBeamParents.size(), -1));
  for ([[maybe_unused]] auto iteration : state) {
    if (rnnvm_state_select_rows(context.get(), kBeamParents.data(),
                                kBeamParents.size(),
                                status.c_error()) != RNNVM_OK)
      return state.SkipWithError(status.message());
  }
}
BENCHMARK(SelectBeams);

// The bytes of h and c that SelectBeams moves, in one copy.
void CopyBeams(benchmark::State& state) {
  std::vector<float> from =
      SmallNumbers(2 * kBeamParents.size() * kStreamUnits);
  std::vector<float> to(from.size());
  for ([[maybe_unused]] auto iteration : state) {
    std::memcpy(to.data(), from.data(), std::span(from).size_bytes());
    benchmark::DoNotOptimize(to.data());
    benchmark::ClobberMemory();
  }
}
BENCHMARK(CopyBeams);

}  // namespace
}  // namespace rnnvm::bench
