// The cost of the interpreter itself: of one instruction, and of one call.

#include <benchmark/benchmark.h>

#include <array>
#include <functional>
#include <memory>

#include "compiler/compile.h"
#include "compiler/ir/builder.h"
#include "rnnvm/rnnvm.hpp"
#include "vm/run/context.h"

namespace rnnvm::bench {
namespace {

using ir::Builder;
using ir::Value;

// Its kernels return at once, which leaves only the dispatch to measure.
class IdleBackend : public vm::Backend {
 public:
  bool Prepare(const vm::Request& /*request*/, vm::PlanMemory& /*memory*/,
               vm::Kernel& kernel, vm::Error& /*error*/) override {
    kernel.run = [](const void*, void* const*, vm::Workspace&) { return true; };
    return true;
  }
};

// Times a program of one input x[4] that executes this many instructions.
void Time(benchmark::State& state, int instructions, bool idles,
          const std::function<Value(Builder&, Value)>& body) {
  ir::Graph graph;
  Builder builder(graph);
  builder.AddOutput("y",
                    body(builder, builder.AddInput("x", DType::kF32, {4})));
  const auto compiled =
      compiler::CompileGraph(graph, {.disabled_passes = {"maps"}});
  if (!compiled.ok())
    return state.SkipWithError(compiled.status().ToString().c_str());
  const Result<Program> program =
      Program::FromBytes(std::as_bytes(std::span(compiled->program)));
  if (!program) return state.SkipWithError(program.message());
  Context context =
      idles ? Context(new rnnvm_context(program->get()->program,
                                        std::make_unique<IdleBackend>(),
                                        DefaultOptions()))
            : *program->CreateContext();
  const std::array<float, 4> x = {1, 2, 3, 4};
  std::array<float, 4> y = {};
  const rnnvm_input input = Input(x, {4});
  rnnvm_output output = Output(y);
  rnnvm_error error;
  for ([[maybe_unused]] auto iteration : state) {
    if (rnnvm_run(context.get(), &input, 1, &output, 1, &error) != RNNVM_OK) {
      return state.SkipWithError(error.message);
    }
  }
  state.counters["per_instruction"] = benchmark::Counter(
      instructions, benchmark::Counter::kIsIterationInvariantRate |
                        benchmark::Counter::kInvert);
}

void TrivialCall(benchmark::State& state) {
  Time(state, 1, false, [](Builder& b, Value x) { return b.Add(x, x); });
}

// A chain of maps: with idle kernels, and with real ones on four elements.
void DispatchKernel(benchmark::State& state, bool idles) {
  static constexpr int kMaps = 500;
  Time(state, kMaps, idles, [](Builder& b, Value x) {
    for (int k = 0; k < kMaps; ++k) x = b.Map(Function::kNeg, {x});
    return x;
  });
}

// A loop that only counts: each step is a Variable, a Mul, an Add, an Assign
// and the End.
void DispatchScalar(benchmark::State& state) {
  static constexpr int kSteps = 1000;
  Time(state, 5 * kSteps, false, [](Builder& b, Value) {
    return b
        .Loop(kSteps, 1, {b.FromExpr(0)},
              [&](const ir::Expr& t, const ir::Values& in) {
                return ir::LoopStep{1, {b.FromExpr(b.ToExpr(in[0]) + t * 3)}};
              })
        .carried[0];
  });
}

BENCHMARK(TrivialCall);
BENCHMARK_CAPTURE(DispatchKernel, alone, true);
BENCHMARK_CAPTURE(DispatchKernel, with_a_small_map, false);
BENCHMARK(DispatchScalar);

}  // namespace
}  // namespace rnnvm::bench
