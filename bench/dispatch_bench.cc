// The cost of the interpreter itself: of one instruction, and of one call.

#include <benchmark/benchmark.h>

#include <array>
#include <functional>

#include "compiler/compile.h"
#include "compiler/ir/builder.h"
#include "rnnvm/rnnvm.hpp"
#include "vm/inspection.h"

namespace rnnvm::bench {
namespace {

using ir::Builder;
using ir::Value;

// Times a program of one input x[4], and reports the time for each instruction
// that a run executes, which is `executed` or else its number of kernels.
void Time(benchmark::State& state,
          const std::function<Value(Builder&, Value)>& body,
          double executed = 0) {
  ir::Graph graph;
  Builder builder(graph);
  builder.AddOutput("y",
                    body(builder, builder.AddInput("x", ir::DType::kF32, {4})));
  const auto compiled =
      compiler::CompileGraph(graph, {.disabled_passes = {"maps"}});
  if (!compiled.ok())
    return state.SkipWithError(compiled.status().ToString().c_str());
  const Result<Program> program =
      Program::FromBytes(std::as_bytes(std::span(compiled->program)));
  Result<Context> context = program->CreateContext();
  const std::array<float, 4> x = {1, 2, 3, 4};
  const rnnvm_input input = Input(x, {4});
  rnnvm_output output = {};
  std::vector<vm::ProfileEvent> kernels;
  rnnvm_error error;
  if (!context) return state.SkipWithError(context.message());
  if (vm::RunProfiled(*context->get(), &input, 1, &output, 1, kernels, error) !=
      RNNVM_OK) {
    return state.SkipWithError(error.message);
  }
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(
        rnnvm_run(context->get(), &input, 1, &output, 1, &error));
  }
  state.counters["per_instruction"] = benchmark::Counter(
      executed > 0 ? executed : static_cast<double>(kernels.size()),
      benchmark::Counter::kIsIterationInvariantRate |
          benchmark::Counter::kInvert);
}

void TrivialCall(benchmark::State& state) {
  Time(state, [](Builder& b, Value x) { return b.Add(x, x); });
}

// Copies of one element, whose kernel does next to nothing.
void DispatchKernel(benchmark::State& state) {
  Time(state, [](Builder& b, Value x) {
    ir::Values parts;
    for (int k = 0; k < 500; ++k) parts.push_back(b.Narrow(x, 0, k * k % 3, 1));
    return b.Concat(parts, 0);
  });
}

// A loop that only counts: each step is a Variable, a Mul, an Add, an Assign
// and the End.
void DispatchScalar(benchmark::State& state) {
  static constexpr int kSteps = 1000;
  Time(
      state,
      [](Builder& b, Value) {
        return b
            .Loop(
                kSteps, 1, {b.FromExpr(0)},
                [&](const ir::Expr& t, const ir::Values& in) {
                  return ir::LoopStep{1, {b.FromExpr(b.ToExpr(in[0]) + t * 3)}};
                })
            .carried[0];
      },
      5 * kSteps);
}

BENCHMARK(TrivialCall);
BENCHMARK(DispatchKernel);
BENCHMARK(DispatchScalar);

}  // namespace
}  // namespace rnnvm::bench
