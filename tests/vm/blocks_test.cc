// Streams whose block size changes: kept bindings and sliding histories.

#include <gtest/gtest.h>
#include <random>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;

constexpr int64_t kBatch = 2;

// Dilated convolutions on tokens [T, B]. A token out of range fails the call
// after every history has been written to.
void Dilated(Builder& b) {
  const Value tokens =
      b.AddInput("tokens", DType::kI64, {b.Size("T"), b.Size("B")});
  Value y =
      b.Mul(b.Unsqueeze(b.Cast(b.Transpose(tokens, {1, 0}), DType::kF32), 1),
            Weights(b, {5, 1}, 1));
  for (const int dilation : {1, 7, 40}) {
    const Value mixed =
        b.Conv(y, Weights(b, {5, 5, 3}, dilation), {}, 1,
               {.dilations = {dilation}, .pads_begin = {2 * dilation}});
    y = b.Add(y, b.Map(Function::kTanh, {mixed}));
  }
  b.AddOutput("y", b.Add(b.Transpose(y, {2, 0, 1}),
                         b.Gather(Weights(b, {4, 5}, 2), tokens, 0)));
}

TEST(Blocks, AnySizesFailuresAndRestoresGiveTheWholeAnswer) {
  constexpr int64_t kFrames = 6000;
  std::mt19937 random(1);
  std::vector<float> values(kFrames * kBatch);
  for (float& value : values) value = static_cast<float>(random() % 4);
  const Tensor tokens = Integers({kFrames, kBatch}, values);
  const Tensor whole = Outputs(Compile(Dilated), {tokens})[0];
  const Program stream = Compile(Dilated, {.stream = true});
  // Only a history that slides has time outermost.
  EXPECT_EQ(stream.state(2)->shape[0], 80);
  for (const bool reserves : {false, true}) {
    Context context = ContextOf(stream);
    if (reserves) {
      ASSERT_TRUE(context.Reserve({Shape(RNNVM_I64, {100, kBatch})}));
    }
    // More sizes than a context keeps bindings for.
    for (int64_t at = 0, end = 0; at < kFrames; at = end) {
      end = std::min<int64_t>(kFrames, at + random() % (at < 400 ? 4 : 101));
      const Tensor piece = Rows(tokens, at, end);
      if (random() % 5 == 0 && end > at) {
        Tensor bad = piece;
        bad.values[0] = 9;
        EXPECT_FALSE(TryRun(context, {bad}).ok());
      }
      if (random() % 7 == 0) {
        const auto saved = context.SaveState();
        Outputs(context, {Rows(tokens, 0, 3)});
        ASSERT_TRUE(context.RestoreState(*saved).ok());
      }
      ExpectClose(Outputs(context, {piece}), {Rows(whole, at, end)});
      if (testing::Test::HasFailure()) FAIL() << "at frame " << at;
    }
  }
}

TEST(Blocks, KeptBindingsTakeBoundedMemory) {
  Context context = ContextOf(Compile(Dilated, {.stream = true}));
  const auto sweep = [&] {
    for (int64_t frames = 200; frames > 0; --frames)
      Outputs(context, {Integers({frames, 1}, std::vector<float>(frames))});
    return rnnvm_context_memory(context.get());
  };
  const size_t first = sweep();
  EXPECT_LT(first, 4 << 20);
  EXPECT_EQ(sweep(), first);
}

}  // namespace

}  // namespace rnnvm::test
