// Layers that run side by side on two threads.

#include <gtest/gtest.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "tests/support/programs.h"
#include "vm/inspection.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::RecurrentLayer;
using ir::Value;

constexpr int64_t kUnits = 24;

RecurrentLayer Lstm(Builder& b, Value x, int seed, bool reverse = false) {
  RecurrentLayer layer = Layer(b, cell::kLstm, x, kUnits, seed);
  layer.reverse = reverse;
  return layer;
}

Value Bidirectional(Builder& b, Value x, int seed) {
  const Value forward = b.Recurrence(Lstm(b, x, seed)).y;
  return b.Concat({forward, b.Recurrence(Lstm(b, x, seed + 1, true)).y}, 2);
}

class PairingTest : public testing::Test {
 protected:
  void SetUp() override {
    if (platform::UsableCores() < 2) GTEST_SKIP() << "It needs two cores.";
    options_.threads = 2;
  }

  template <typename Body>
  static Program ProgramOf(const Body& body) {
    return Compile([&](Builder& b) {
      const Value x =
          b.AddInput("x", DType::kF32, {b.Size("T"), b.Size("B"), kUnits});
      b.AddOutput("y", body(b, x));
    });
  }

  // Also compares the result with the reference.
  int64_t CountPairs(const Program& program, int64_t steps, int64_t batch) {
    const Tensor x = RandomTensor({steps, batch, kUnits}, 1);
    Context context = *program.CreateContext(options_);
    ExpectClose(Outputs(context, {x}),
                Outputs(program, {x}, RNNVM_DEVICE_REFERENCE));
    const rnnvm_input input = Input(x.values, {steps, batch, kUnits});
    rnnvm_output output = {};
    std::vector<vm::ProfileEvent> events;
    rnnvm_error error;
    EXPECT_EQ(
        vm::RunProfiled(*context.get(), &input, 1, &output, 1, events, error),
        RNNVM_OK);
    return std::ranges::count(events, std::string_view("fused pair"),
                              &vm::ProfileEvent::kernel);
  }

  rnnvm_options options_ = DefaultOptions();
};

TEST_F(PairingTest, TheDirectionsOfEachLayerRunAtOnce) {
  const Program program = ProgramOf([](Builder& b, Value x) {
    return Bidirectional(b, Bidirectional(b, x, 1), 3);
  });
  for (const int64_t batch : {1, 3, 16})
    EXPECT_EQ(CountPairs(program, 60, batch), 2) << batch;
}

TEST_F(PairingTest, LittleWorkStaysOnOneThread) {
  const Program program =
      ProgramOf([](Builder& b, Value x) { return Bidirectional(b, x, 1); });
  EXPECT_EQ(CountPairs(program, 2, 1), 0);
}

TEST_F(PairingTest, ALayerWaitsForItsInput) {
  const Program program = ProgramOf([](Builder& b, Value x) {
    return b.Recurrence(Lstm(b, b.Recurrence(Lstm(b, x, 1)).y, 2, true)).y;
  });
  EXPECT_EQ(CountPairs(program, 60, 1), 0);
}

TEST_F(PairingTest, ALayerWaitsForItsInitialState) {
  const Program program = ProgramOf([](Builder& b, Value x) {
    RecurrentLayer decoder = Lstm(b, x, 2, true);
    decoder.initial_h = decoder.initial_c = b.Recurrence(Lstm(b, x, 1)).h;
    return b.Recurrence(decoder).y;
  });
  EXPECT_EQ(CountPairs(program, 60, 1), 0);
}

TEST_F(PairingTest, AReserveHoldsForSmallerShapes) {
  const Program program =
      ProgramOf([](Builder& b, Value x) { return Bidirectional(b, x, 1); });
  const Tensor largest = RandomTensor({60, 8, kUnits}, 1);
  Context context = *program.CreateContext(options_);
  ASSERT_TRUE(context.Reserve({Input(largest.values, {60, 8, kUnits})}).ok());
  for (const int64_t batch : {8, 1, 3}) {
    const Tensor x = RandomTensor({60, batch, kUnits}, 2);
    ExpectClose(Outputs(context, {x}),
                Outputs(program, {x}, RNNVM_DEVICE_REFERENCE));
  }
}

}  // namespace
}  // namespace rnnvm::test
