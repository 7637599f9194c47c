// Fused loops against the reference back end, which runs each instruction on
// its own, in a build in which no two values share memory.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <array>
#include <random>

#include "compiler/passes/passes.h"
#include "tests/support/programs.h"
#include "vm/inspection.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using ir::Values;

// A cell with three states of [rows, columns], drawn from `seed`.
class CellMaker {
 public:
  CellMaker(Builder& builder, int seed, int64_t rows, int64_t columns)
      : b_(builder), seed_(seed), rows_(rows), columns_(columns) {}

  void Make() {
    const Value x =
        b_.AddInput("x", DType::kF32, {rows_, b_.Size("T"), columns_});
    // Work for all steps at once, some of it broadcast.
    const Value gate = b_.Map(Function::kSigmoid, {x});
    const Value wide =
        b_.Mul(b_.Slice(gate, 2, 0, 1), Weights(b_, {columns_}, 1));
    const Value start = b_.Full({rows_, columns_}, 0.25);
    const ir::LoopResult loop = b_.Loop(
        x.dim(1), 1, {start, start, start}, [&](const Expr& t, Values pool) {
          random_.seed(seed_);
          const Expr at = seed_ % 4 == 0 ? x.dim(1) - 1 - t : t;
          for (const Value all : {x, gate, wide})
            pool.push_back(b_.Select(all, 1, at));
          for (int k = 0; k < 9; ++k) pool.push_back(Next(pool));
          const auto bounded = [&] {
            return b_.Map(Function::kTanh, {Any(pool)});
          };
          const Value first = bounded();
          const Value second = bounded();
          const Value third = Pick(3) == 0 ? pool[0] : bounded();
          return ir::LoopStep{1, {first, second, third}, {Any(pool), first}};
        });
    b_.AddOutput("y", b_.MoveAxis(loop.stacked[seed_ % 2], 0, 1));
    for (int k = 0; k < 3; ++k)
      b_.AddOutput("h" + std::to_string(k), loop.carried[k]);
  }

 private:
  int Pick(size_t count) { return static_cast<int>(random_() % count); }
  Value Any(const Values& pool) {
    return Pick(3) == 0 ? pool.back() : pool[Pick(pool.size())];
  }

  Value Next(const Values& pool) {
    using enum Function;
    const Value a = Any(pool);
    const Value c = Any(pool);
    // Every third cell is purely elementwise, and becomes one kernel.
    switch (Pick(seed_ % 3 == 0 ? 5 : 10)) {
      case 0:
        return b_.Map(std::array{kSigmoid, kTanh, kRelu, kAbs, kSin}[Pick(5)],
                      {a});
      case 1:
        return b_.Map(std::array{kAdd, kSub, kMax, kMin}[Pick(4)], {a, c});
      case 2:
        return b_.Add(b_.Mul(a, b_.Scalar(0.5)), b_.Mul(c, pool[4]));
      case 3:
        return b_.Div(a, b_.Add(b_.Mul(c, c), b_.Scalar(1)));
      case 4:
        return b_.Where(b_.Map(kLess, {pool[3], b_.Scalar(0)}), a, c);
      case 5:
        return b_.Flip(a, Pick(2));
      case 6:
        return b_.Concat({b_.Slice(a, 1, 1, columns_), b_.Slice(c, 1, 0, 1)},
                         1);
      case 7: {
        const int axis = Pick(2);
        const Value decayed =
            Pick(2) == 0 ? a : b_.Mul(a, b_.Slice(pool[3], Pick(2), 0, 1));
        const Value terms = b_.Mul(decayed, b_.Slice(pool[4], 1 - axis, 0, 1));
        return b_.Add(c, b_.Mul(b_.Reduce(reduce::kSum, terms, {axis}, true),
                                b_.Scalar(0.01)));
      }
      case 8:
        return b_.MatMul(b_.Mul(a, b_.Scalar(0.1)),
                         Weights(b_, {columns_, columns_}, 2));
      default:
        return b_.Normalize(a, -1, 1, {}, {});
    }
  }

  Builder& b_;
  int seed_;
  int64_t rows_;
  int64_t columns_;
  std::mt19937 random_;
};

Program Plain(const Model& model) {
  return Compile(model, {.disabled_passes = passes::OptimizationNames(),
                         .shares_memory = false});
}

TEST(FusedLoops, RandomCellsAgreeWithTheReference) {
  const int first = 150 * GTEST_FLAG_GET(random_seed);
  for (int seed = first; seed < first + 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const int64_t rows = std::array{1, 1, 2, 5, 11}[seed % 5];
    const int64_t columns = std::array{3, 8, 16, 21, 32, 64, 123}[seed % 7];
    const Model model = [&](Builder& b) {
      CellMaker(b, seed, rows, columns).Make();
    };
    const Program program = Compile(model);
    const Program plain = Plain(model);
    ASSERT_EQ(vm::Summarize(*program.get()).loops.at(0).obstacle, "");
    Context context = ContextOf(program);
    ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, {rows, 5, columns})}));
    for (const int64_t steps : {5, 1, 0}) {
      const std::vector<Tensor> x = {
          RandomTensor({rows, steps, columns}, seed)};
      ExpectClose(Outputs(context, x),
                  Outputs(plain, x, RNNVM_DEVICE_REFERENCE), 1e-4F);
    }
  }
}

TEST(FusedLoops, ThreadsTakeRowsOrColumnsThroughAllSteps) {
  for (const int64_t rows : {1, 6}) {
    const Program program =
        Compile([&](Builder& b) { CellMaker(b, 3, rows, 300).Make(); });
    const std::vector<Tensor> x = {RandomTensor({rows, 250, 300}, 1)};
    rnnvm_options options = RNNVM_OPTIONS_INIT;
    options.threads = 2;
    auto threaded = program.CreateContext(options);
    ASSERT_TRUE(threaded);
    ExpectClose(Outputs(*threaded, x), Outputs(program, x), 0);
  }
}

// A selective scan, whose decays for all steps would take 64 times its input.
TEST(FusedLoops, MemoryDoesNotGrowWithTheLength) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 8});
    const Value decays = b.Map(
        Function::kExp, {b.Mul(b.Unsqueeze(x, 2), Weights(b, {8, 64}, 1))});
    b.AddOutput(
        "h", b.Loop(x.dim(0), 1, {b.Full({8, 64}, 1)},
                    [&](const Expr& t, const Values& in) {
                      const Value kept = b.Mul(in[0], b.Select(decays, 0, t));
                      return ir::LoopStep{1, {b.Map(Function::kTanh, {kept})}};
                    })
                 .carried[0]);
  });
  const auto memory = [&](int64_t steps) {
    Context context = ContextOf(program);
    Outputs(context, {RandomTensor({steps, 8}, 1)});
    return rnnvm_context_memory(context.get());
  };
  EXPECT_EQ(memory(2000), memory(10));
}

TEST(FusedLoops, InspectSaysWhyALoopRunsStepByStep) {
  const auto obstacle = [](const auto& row_at) {
    const Program program = Compile([&](Builder& b) {
      const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 8});
      b.AddOutput(
          "h", b.Loop(x.dim(0), 1, {b.Full({8}, 1)},
                      [&](const Expr& t, const Values& in) {
                        return ir::LoopStep{1, {b.Mul(in[0], row_at(b, x, t))}};
                      })
                   .carried[0]);
    });
    return vm::Summarize(*program.get()).loops.at(0).obstacle;
  };
  EXPECT_THAT(obstacle([](Builder& b, Value x, const Expr& t) {
                return b.Select(x, 0, FloorDiv(t, 2));
              }),
              testing::HasSubstr("not linear"));
  EXPECT_THAT(obstacle([](Builder& b, Value x, const Expr& t) {
                return b.Reduce(reduce::kSum, b.Slice(x, 0, 0, t), {0}, false);
              }),
              testing::Not(""));
}

}  // namespace

}  // namespace rnnvm::test
