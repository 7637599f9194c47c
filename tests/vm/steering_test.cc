// Selecting rows, and getting and setting state by name.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "compiler/passes/state_names.h"
#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using testing::HasSubstr;
using Floats = std::vector<float>;

// Sums x[B] from 100, and keeps the last two of it in a history that slides.
Program SumAndHistory() {
  return Compile([](ir::Builder& b) {
    const ir::Value x = b.AddInput("x", DType::kF32, {b.Size("B")});
    const ir::Value sum = b.AddState("sum", b.Scalar(100), x.shape());
    const ir::Value past = b.AddState("past", b.Scalar(7), {2, x.dim(0)});
    const ir::Value joined = b.Concat({past, b.Unsqueeze(x, 0)}, 0);
    b.SetNextState(sum, b.Add(sum, x));
    b.SetNextState(past, b.Narrow(joined, 0, 1, 2));
    b.AddOutput("y", b.Add(sum, b.Select(joined, 0, 0)));
  });
}

Floats Give(Context& context, const Floats& x) {
  return Outputs(context, {{{std::ssize(x)}, x}}).at(0).values;
}

Floats StateOf(const Context& context, const char* name) {
  Floats room(64);
  rnnvm_output value = Output(room);
  EXPECT_TRUE(context.GetState(name, value));
  const std::span<const float> elements = Elements<float>(value);
  return {elements.begin(), elements.end()};
}

TEST(Steering, SelectingForksReordersGrowsAndShrinks) {
  Context context = ContextOf(SumAndHistory());
  Give(context, {1, 2});
  ASSERT_TRUE(context.SelectRows({1, -1, 1, 0}));
  EXPECT_EQ(StateOf(context, "past"), (Floats{7, 7, 7, 7, 2, 7, 2, 1}));
  EXPECT_EQ(Give(context, {0, 3, 4, 5}), (Floats{109, 107, 109, 108}));
  ASSERT_TRUE(context.SelectRows({3}));
  EXPECT_EQ(Give(context, {0}), Floats{107});
  ASSERT_TRUE(context.SelectRows({}));
  ASSERT_TRUE(context.SelectRows({-1}));
  EXPECT_EQ(Give(context, {0}), Floats{107});
}

TEST(Steering, ALargerReserveKeepsTheLiveRows) {
  Context context = ContextOf(SumAndHistory());
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, {2})}));
  Give(context, {1, 2});
  Give(context, {3, 4});
  std::vector<int64_t> rows(500, -1);
  rows[0] = 1;
  EXPECT_EQ(context.SelectRows(rows).code(), RNNVM_LIMIT_EXCEEDED);
  ASSERT_TRUE(context.Reserve({Shape(RNNVM_F32, {500})}));
  EXPECT_EQ(StateOf(context, "past"), (Floats{1, 2, 3, 4}));
  ASSERT_TRUE(context.SelectRows(rows));
  Floats wanted(500, 107);
  wanted[0] = 108;
  EXPECT_EQ(Give(context, Floats(500)), wanted);
}

TEST(Steering, SettingGivesAFreshContextItsBatchSize) {
  Context context = ContextOf(SumAndHistory());
  rnnvm_output value = {};
  EXPECT_THAT(context.GetState("sum", value).message(),
              HasSubstr("not known yet"));
  ASSERT_TRUE(context.SetState("sum", Input(Floats{1, 2, 3}, {3})));
  ASSERT_TRUE(context.GetState("past", value));
  EXPECT_THAT(ShapeOf(value), testing::ElementsAre(2, 3));
  EXPECT_EQ(Give(context, {0, 0, 0}), (Floats{8, 9, 10}));
}

TEST(Steering, ARefusalChangesNothing) {
  Context context = ContextOf(SumAndHistory());
  Give(context, {1, 2});
  const std::vector<std::byte> before = *context.SaveState();
  const Floats six(6);
  EXPECT_THAT(context.SelectRows({0, 2}).message(),
              HasSubstr("row 2 is outside"));
  EXPECT_THAT(context.SelectRows({-2}).message(),
              HasSubstr("row -2 is outside"));
  EXPECT_THAT(context.SetState("h", Input(six, {2})).message(),
              HasSubstr("no state 'h'"));
  EXPECT_THAT(context.SetState("sum", Input(six, {3})).message(),
              HasSubstr("must be f32[2]"));
  EXPECT_THAT(context.SetState("past", Input(six, {3, 2})).message(),
              HasSubstr("must be f32[2, B]"));
  EXPECT_THAT(context.SetState("sum", Input(std::array{1, 2}, {2})).message(),
              HasSubstr("given i32[2]"));
  EXPECT_THAT(context.SetState("sum", Input(Floats{1}, {2})).message(),
              HasSubstr("too short"));
  Floats one(1);
  rnnvm_output value = Output(one);
  EXPECT_EQ(context.GetState("sum", value).code(), RNNVM_OUTPUT_TOO_SMALL);
  EXPECT_EQ(*context.SaveState(), before);
}

TEST(Steering, NamesComeFromEachImportersSources) {
  for (const auto& [source, name] :
       {std::pair{"module 'a.rnn' (LSTM.forward, line 3)", "a.rnn.h"},
        {"node 'lstm' (lstm in a.rnn)", "a.rnn.h"},
        {"node '/a/net/net.0/LSTM_1' (LSTM)", "a.net.0.h"},
        {"node '/GRU' (GRU)", "h"},
        {"node 'encoder' (GRU)", "encoder.h"},
        {"node 'getitem' (gru)", "h"},
        {"layer 'encoder' (LSTM)", "encoder.h"},
        {"layer 2 (lstm)", "layer_2.h"},
        {"the model (Net.forward, line 4) in (stft, line 9)", "h"},
        {"", "h"}})
    EXPECT_EQ(passes::StateName(source, "h"), name);
}

}  // namespace
}  // namespace rnnvm::test
