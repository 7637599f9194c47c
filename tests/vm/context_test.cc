#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cfenv>
#include <limits>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using testing::ElementsAre;
using testing::HasSubstr;

void Sum(Builder& b) {
  const Value x = b.AddInput("x", DType::kF32, {b.Size("N"), 2});
  b.AddOutput("sum", b.Add(x, b.AddInput("y", DType::kF32, x.shape())));
}

void CountTo(Builder& b) {
  b.AddOutput("numbers", b.Iota(b.ToExpr(b.AddInput("n", DType::kI64, {}))));
}

TEST(Context, DescribesItsSignature) {
  const Program program = Compile(Sum);
  ASSERT_EQ(program.input_count(), 2);
  EXPECT_STREQ(program.input(1)->name, "y");
  EXPECT_EQ(program.output(0)->shape[0], -1);
  EXPECT_STREQ(program.output(0)->size_names[0], "N");
  EXPECT_EQ(program.output(0)->shape[1], 2);
  EXPECT_EQ(program.input(2), nullptr);
}

TEST(Context, NamesABadInputAndThenWorksAgain) {
  Context context = ContextOf(Compile(Sum));
  const Tensor good = {{1, 2}, {1, 2}};
  const auto refusal = [&](const Tensor& y) {
    return std::string(TryRun(context, {good, y}).message());
  };
  EXPECT_THAT(refusal(RandomTensor({1, 3}, 1)),
              HasSubstr("input 'y' must be f32[N, 2], but is f32[1, 3]"));
  EXPECT_THAT(refusal(RandomTensor({4, 2}, 1)), HasSubstr("size 0 must be 1"));
  EXPECT_THAT(refusal(RandomTensor({2}, 1)), HasSubstr("the rank differs"));
  EXPECT_THAT(refusal(Integers({1, 2}, {1, 2})), HasSubstr("the type differs"));
  EXPECT_THAT(TryRun(context, {good}).message(), HasSubstr("2 inputs, but 1"));
  ExpectClose(Outputs(context, {good, good}), {{{1, 2}, {2, 4}}});
}

TEST(Context, RefusesNullAndShortMemory) {
  Context context = ContextOf(Compile(Sum));
  const std::array<float, 2> two = {1, 2};
  std::array<rnnvm_output, 1> outputs = {};
  EXPECT_EQ(
      context.Run({Input(two, {2, 2}), Input(two, {2, 2})}, outputs).code(),
      RNNVM_INVALID_ARGUMENT);
  EXPECT_EQ(rnnvm_run(nullptr, nullptr, 0, nullptr, 0, nullptr),
            RNNVM_INVALID_ARGUMENT);
  EXPECT_EQ(Program().CreateContext().code(), RNNVM_INVALID_ARGUMENT);
  EXPECT_EQ(Program::Load("no such file.rvm").code(), RNNVM_IO_ERROR);
}

TEST(Context, AShortOutputBufferLearnsTheShape) {
  Context context = ContextOf(Compile(CountTo));
  std::array<int64_t, 3> room = {};
  rnnvm_output output = Output(room);
  EXPECT_EQ(context.Run(Input(std::array<int64_t, 1>{5}, {}), output).code(),
            RNNVM_OUTPUT_TOO_SMALL);
  EXPECT_EQ(output.shape[0], 5);
  EXPECT_TRUE(Elements<int64_t>(output).empty());
  ASSERT_TRUE(context.Run(Input(std::array<int64_t, 1>{3}, {}), output));
  EXPECT_THAT(room, ElementsAre(0, 1, 2));
}

// Each output reads all of x, and the second reads the first too.
void Mixer(Builder& b) {
  const Value x = b.AddInput("x", DType::kF32, {b.Size("N"), 40});
  const Value y = b.MatMul(x, Weights(b, {40, 40}, 1));
  const Value z = b.MatMul(b.Add(x, y), Weights(b, {40, 40}, 2));
  b.AddOutput("y", y);
  b.AddOutput("z", z);
  b.AddOutput("sum", b.Add(y, z));
}

TEST(Context, WorksInPlace) {
  const Program program = Compile(Mixer);
  const Tensor x = RandomTensor({9, 40}, 3);
  const std::vector<Tensor> expected = Outputs(program, {x});
  for (const size_t shift : {0, 17}) {
    Context context = ContextOf(program);
    ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, x.shape)}));
    std::vector<float> block = x.values;
    block.resize(block.size() + shift);
    std::array<rnnvm_output, 3> outputs = {
        Output(std::span(block).subspan(shift))};
    ASSERT_TRUE(context.Run({Input(block, x.shape)}, outputs));
    for (size_t k = 0; k < outputs.size(); ++k)
      EXPECT_THAT(Elements<float>(outputs[k]),
                  testing::ElementsAreArray(expected[k].values));
  }
}

TEST(Context, TakesItsOwnResultAsTheNextInput) {
  const Program program = Compile(Mixer);
  Context context = ContextOf(program);
  const Tensor first = RandomTensor({9, 40}, 3);
  Tensor expected = first;
  std::span<const float> x = first.values;
  std::array<rnnvm_output, 3> outputs = {};
  for (int call = 0; call < 3; ++call) {
    ASSERT_TRUE(context.Run({Input(x, first.shape)}, outputs));
    x = Elements<float>(outputs[0]);
    expected = Outputs(program, {expected}).at(0);
    EXPECT_THAT(x, testing::ElementsAreArray(expected.values));
  }
}

TEST(Context, UnwantedOutputsMayShareABuffer) {
  const Program program = Compile(Mixer);
  const Tensor x = RandomTensor({9, 40}, 3);
  std::vector<float> unwanted(x.values.size());
  std::array<rnnvm_output, 3> outputs = {Output(unwanted), Output(unwanted)};
  Context context = ContextOf(program);
  ASSERT_TRUE(context.Run({Input(x.values, x.shape)}, outputs));
  EXPECT_THAT(Elements<float>(outputs[2]),
              testing::ElementsAreArray(Outputs(program, {x}).at(2).values));
}

// The limit stops the reserve at each of its allocations in turn.
TEST(Context, RunsAfterAReserveThatFailed) {
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 2, 8});
    b.AddOutput("y", b.Recurrence(Layer(b, cell::kRnn, x, 8)).y);
    CountTo(b);
    b.AddOutput("floats",
                b.Cast(b.Iota(b.ToExpr(b.AddInput("m", DType::kI64, {}))),
                       DType::kF32));
  });
  const std::vector<Tensor> inputs = {RandomTensor({5, 2, 8}, 1),
                                      Integers({}, {3}), Integers({}, {4})};
  const std::vector<Tensor> expected = Outputs(program, inputs);
  const rnnvm_input count = Shape(RNNVM_I64, {});
  int survived = 0;
  rnnvm_options options = DefaultOptions();
  while (options.memory_limit < 600'000) {
    options.memory_limit += 5000;
    Context context = *program.CreateContext(options);
    if (context.Reserve({Shape(RNNVM_F32, {5, 2, 8}), count, count}, 8192))
      continue;
    const auto result = TryRun(context, inputs);
    if (result.code() == RNNVM_LIMIT_EXCEEDED) continue;
    ExpectClose(*result, expected);
    ++survived;
  }
  EXPECT_GT(survived, 10);
}

TEST(Context, AReserveBoundsSizesThatDependOnData) {
  Context context = ContextOf(Compile(CountTo));
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_I64, {})}, 100));
  EXPECT_EQ(Outputs(context, {Integers({}, {100})}).at(0).values.back(), 99);
  EXPECT_EQ(TryRun(context, {Integers({}, {101})}).code(),
            RNNVM_LIMIT_EXCEEDED);
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_I64, {})}, 200));
  EXPECT_TRUE(TryRun(context, {Integers({}, {101})}).ok());
}

TEST(Context, ReservingAgainTakesNoMoreMemory) {
  Context context = ContextOf(Compile(Sum));
  const std::vector<int64_t> sizes = {9, 2};
  const rnnvm_input largest = Shape(RNNVM_F32, sizes);
  ASSERT_TRUE(context.Reserve({largest, largest}));
  const size_t first = context.memory();
  for (int round = 0; round < 5; ++round)
    ASSERT_TRUE(context.Reserve({largest, largest}));
  EXPECT_EQ(context.memory(), first);
}

TEST(Context, KeepsToItsMemoryLimitAndItsBudget) {
  rnnvm_options options = DefaultOptions();
  options.memory_limit = 1 << 20;
  options.instruction_budget = 10000;
  Context counter = *Compile(CountTo).CreateContext(options);
  EXPECT_THAT(TryRun(counter, {Integers({}, {1e9})}).message(),
              HasSubstr("memory limit"));
  EXPECT_THAT(TryRun(counter, {Integers({}, {-1})}).message(),
              HasSubstr("negative"));
  Context endless =
      *Compile([](Builder& b) {
         const Value x = b.AddInput("x", DType::kF32, {1});
         b.AddOutput("y", b.Loop(std::nullopt, 1, {x},
                                 [&](const Expr&, const ir::Values& in) {
                                   return ir::LoopStep{1, {b.Add(in[0], x)}};
                                 })
                              .carried[0]);
       }).CreateContext(options);
  EXPECT_THAT(TryRun(endless, {{{1}, {1}}}).message(),
              HasSubstr("budget of 10000"));
}

TEST(Context, TheBudgetBoundsOneKernelToo) {
  rnnvm_options options = DefaultOptions();
  options.instruction_budget = 1000;
  const Program program = Compile([](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("N")});
    const Value repeated = b.BroadcastTo(x, {1'000'000'000, x.dim(0)});
    b.AddOutput("y", b.Reduce(reduce::kSum, repeated, {0}, false));
  });
  Context context = *program.CreateContext(options);
  EXPECT_EQ(TryRun(context, {RandomTensor({100}, 1)}).code(),
            RNNVM_LIMIT_EXCEEDED);
}

TEST(Context, RefusesUnknownOptions) {
  rnnvm_options options = DefaultOptions();
  options.gemm = static_cast<rnnvm_gemm>(3);
  EXPECT_EQ(Compile(Sum).CreateContext(options).code(), RNNVM_INVALID_ARGUMENT);
  options = DefaultOptions();
  options.gpu = RNNVM_GPU(0);
  EXPECT_THAT(Compile(Sum).CreateContext(options).message(),
              HasSubstr("name a GPU, but another device"));
  options = DefaultOptions();
  // Shorter than in any release.
  options.struct_size = offsetof(rnnvm_options, instruction_budget);
  EXPECT_THAT(Compile(Sum).CreateContext(options).message(),
              HasSubstr("upgrade the library"));
}

TEST(Context, FlushesDenormalsAndRestoresTheCallersMode) {
  Context context = ContextOf(Compile(Sum));
  const float tiny = std::numeric_limits<float>::denorm_min();
  const Tensor x = {{1, 2}, {tiny, 1}};
  const Tensor y = {{1, 2}, {tiny, 1e-10F}};
  std::fesetround(FE_UPWARD);
  const std::vector<Tensor> sum = Outputs(context, {x, y});
  const volatile float kept = tiny;
  const volatile float one = 1;
  EXPECT_GT(kept + kept, 0);
  EXPECT_GT(one + 1e-10F, 1);
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(sum.at(0).values, ElementsAre(0, 1));
}

}  // namespace
}  // namespace rnnvm::test
