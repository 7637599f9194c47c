// Streams that share a batch give what each gives alone.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>

#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using testing::HasSubstr;

constexpr int64_t kWidth = 4;

// Maps x[B, T, 4] to y[B, T', 4].
using Stage = std::function<Value(Builder&, Value)>;

Model Chain(const std::vector<Stage>& stages) {
  return [stages](Builder& b) {
    Value x = b.AddInput("x", DType::kF32, {b.Size("B"), b.Size("T"), kWidth});
    b.SetSource("module 'part' (Part.forward, line 1)");
    for (const Stage& stage : stages) x = stage(b, x);
    b.AddOutput("y", x);
  };
}

Stage Window(int stride, int dilation, int before, int after) {
  return [=](Builder& b, Value x) {
    const Value y =
        b.Conv(b.MoveAxis(x, 1, 2), Weights(b, {kWidth, kWidth, 3}, before),
               Weights(b, {kWidth}, 2), 1,
               {.strides = {stride},
                .dilations = {dilation},
                .pads_begin = {before},
                .pads_end = {after}});
    return b.Map(Function::kTanh, {b.MoveAxis(y, 2, 1)});
  };
}

Stage Recurrent(cell::Kind kind) {
  return [=](Builder& b, Value x) {
    ir::RecurrentLayer layer = Layer(b, kind, b.MoveAxis(x, 1, 0), kWidth);
    layer.initial_h =
        b.BroadcastTo(Weights(b, {kWidth}, 9), {x.dim(0), kWidth});
    return b.Add(x, b.MoveAxis(b.Recurrence(layer).y, 0, 1));
  };
}

Value Upsampled(Builder& b, Value x) {
  return b.MoveAxis(
      b.ConvTranspose(b.MoveAxis(x, 1, 2), Weights(b, {kWidth, kWidth, 5}, 4),
                      {}, 1, {.strides = {2}}),
      2, 1);
}

Value Differenced(Builder& b, Value x) {
  return b.Sub(
      x, b.Slice(b.Pad(x, {0, 3, 0}, {0, 0, 0}, b.Scalar(0.5)), 1, 0, -3));
}

Value Summed(Builder& b, Value x) {
  return b.Map(Function::kTanh, {b.CumulativeSum(x, 1)});
}

Value Looped(Builder& b, Value x) {
  const auto step = [&](const Expr& t, const ir::Values& in) {
    const Value next =
        b.Map(Function::kSin,
              {b.Add(b.Mul(in[0], b.Scalar(0.5)), b.Select(x, 1, t))});
    return ir::LoopStep{1, {next}, {next}};
  };
  return b.MoveAxis(
      b.Loop(x.dim(1), 1, {b.Full({x.dim(0), kWidth}, 1)}, step).stacked[0], 0,
      1);
}

// A server's batch, beside a context of batch 1 for each of its rows.
class Schedule {
 public:
  Schedule(const Model& model, int seed, rnnvm_device device)
      : random_(seed), device_(device) {
    constexpr int kDelay = 80;  // Enough for any chain.
    compiler::Options options = {
        .stream = true,
        .delay = TryCompile(model, {.stream = true}).ok() ? 0 : kDelay};
    plain_ = Compile(model, options);
    options.ragged = true;
    ragged_ = Compile(model, options);
    batch_ = ContextOf(ragged_, device_);
    if (seed % 2 == 0) {
      EXPECT_TRUE(batch_.Reserve(
          {Shape(RNNVM_F32, {kMostRows, kMostHops * ragged_.hop(), kWidth}),
           Shape(RNNVM_I64, {kMostRows})}));
    }
    Select();
  }

  void Play() {
    switch (Below(16)) {
      case 0:
        return Select();
      case 1:
        return Reset();
      case 2:
        return CopyByName();
      case 3:
        return FailACall();
      default:
        return Feed();
    }
  }

 private:
  static constexpr int64_t kMostRows = 5;
  static constexpr int64_t kMostHops = 24;

  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  int64_t rows() const { return std::ssize(alone_); }

  void Select() {
    std::vector<int64_t> picks(1 + Below(kMostRows));
    std::vector<Context> alone;
    for (int64_t& pick : picks) {
      pick = Below(rows() + 1) - 1;
      alone.push_back(pick < 0 ? ContextOf(plain_) : *alone_[pick].Clone());
    }
    ASSERT_TRUE(batch_.SelectRows(picks));
    alone_ = std::move(alone);
  }

  void Reset() {
    const int64_t row = Below(rows());
    ASSERT_TRUE(batch_.ResetRow(row));
    alone_[row].ResetState();
  }

  // Gives one row another's state, in this context or in a fresh one.
  void CopyByName() {
    const int64_t from = Below(rows());
    const int64_t to = Below(rows());
    Context fresh = ContextOf(ragged_, device_);
    Context& target = Below(2) == 0 ? fresh : batch_;
    for (size_t k = 0; const rnnvm_tensor_info* info = ragged_.state(k); ++k) {
      std::vector<int64_t> words(4096);
      rnnvm_output value = Output(words);
      ASSERT_TRUE(batch_.GetState(info->name, value));
      int64_t outer = 1;
      auto run = static_cast<int64_t>(rnnvm_dtype_size(value.dtype));
      const auto axis = std::ranges::find(info->shape, -1) - info->shape;
      for (int other = 0; other < value.rank; ++other) {
        if (other != axis) (other < axis ? outer : run) *= value.shape[other];
      }
      auto* bytes = static_cast<char*>(value.buffer);
      for (; outer > 0; --outer, bytes += rows() * run)
        std::memmove(bytes + to * run, bytes + from * run, run);
      rnnvm_input edited = Shape(value.dtype, ShapeOf(value));
      edited.data = value.data;
      ASSERT_TRUE(target.SetState(info->name, edited));
    }
    if (&target == &fresh) batch_ = std::move(fresh);
    alone_[to] = *alone_[from].Clone();
  }

  void FailACall() {
    const auto hop = static_cast<float>(ragged_.hop());
    Tensor lengths = Integers({rows()}, std::vector<float>(rows(), hop));
    lengths.values[Below(rows())] =
        std::array{-hop, 3 * hop, hop > 1 ? 1 : 1e9F}[Below(3)];
    const std::vector<std::byte> before = *batch_.SaveState();
    const auto result =
        TryRun(batch_,
               {RandomTensor({rows(), 2 * ragged_.hop(), kWidth}, 1), lengths});
    EXPECT_EQ(result.code(), RNNVM_INVALID_INPUT);
    EXPECT_THAT(result.message(), HasSubstr("length"));
    EXPECT_EQ(*batch_.SaveState(), before);
  }

  void Feed() {
    const int64_t hops = Below(4) == 0 ? kMostHops : Below(5);
    const int64_t size = hops * ragged_.hop() * kWidth;
    Tensor x = RandomTensor({rows(), hops * ragged_.hop(), kWidth},
                            static_cast<int>(Below(1000)));
    Tensor lengths = Integers({rows()}, {});
    std::vector<Tensor> wanted;
    for (int64_t row = 0; row < rows(); ++row) {
      const int64_t length = Below(hops + 1) * ragged_.hop();
      lengths.values.push_back(static_cast<float>(length));
      float* first = x.values.data() + row * size;
      const Tensor own = {{1, length, kWidth},
                          {first, first + length * kWidth}};
      wanted.push_back(Outputs(alone_[row], {own}).at(0));
      std::fill(first + length * kWidth, first + size, NAN);
    }
    const Tensor y = Outputs(batch_, {x, lengths}).at(0);
    for (int64_t row = 0; row < rows(); ++row) {
      wanted[row].shape[1] = y.shape[1];
      wanted[row].values.resize(y.shape[1] * kWidth, 0);
      ExpectClose({Rows(y, row, row + 1)}, {wanted[row]}, 1e-4F);
    }
  }

  std::mt19937 random_;
  rnnvm_device device_;
  Program plain_;
  Program ragged_;
  Context batch_;
  std::vector<Context> alone_;
};

TEST(Ragged, RandomSchedulesGiveEachStreamItsOwnRun) {
  const std::vector<Stage> stages = {Window(1, 2, 4, 0),
                                     Window(1, 1, 1, 1),
                                     Window(2, 1, 2, 0),
                                     Window(1, 2, 0, 0),
                                     Recurrent(cell::kLstm),
                                     Recurrent(cell::kGru),
                                     Upsampled,
                                     Differenced,
                                     Summed,
                                     Looped};
  const bool on_cuda = std::getenv("RNNVM_TEST_CUDA") != nullptr;
  for (int seed = 0; seed < (on_cuda ? 10 : 40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Model model =
        Chain({stages[random() % 4], stages[random() % stages.size()],
               stages[seed % stages.size()]});
    const rnnvm_device on_host =
        seed % 3 == 0 ? RNNVM_DEVICE_REFERENCE : RNNVM_DEVICE_CPU;
    Schedule schedule(model, seed, on_cuda ? RNNVM_DEVICE_CUDA : on_host);
    for (int move = 0; move < 60 && !HasFailure(); ++move) schedule.Play();
  }
}

TEST(Ragged, ALastFrameOutlastsIdleCalls) {
  const Stage last = [](Builder& b, Value x) { return b.Select(x, 1, -1); };
  Context context = ContextOf(Compile(
      Chain({last}), {.trust_input = true, .stream = true, .ragged = true}));
  const Tensor x = {{2, 2, kWidth},
                    {1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4}};
  using Floats = std::vector<float>;
  EXPECT_EQ(Outputs(context, {x, Integers({2}, {2, 0})}).at(0).values,
            (Floats{2, 2, 2, 2, 0, 0, 0, 0}));
  EXPECT_EQ(Outputs(context, {x, Integers({2}, {0, 1})}).at(0).values,
            (Floats{2, 2, 2, 2, 3, 3, 3, 3}));
}

TEST(Ragged, RefusesWhatTiesRowsTogether) {
  const auto refusal = [](const Stage& stage) {
    return std::string(TryCompile(Chain({stage, Recurrent(cell::kGru)}),
                                  {.stream = true, .ragged = true})
                           .status()
                           .message());
  };
  EXPECT_THAT(refusal([](Builder& b, Value x) {
                return b.Sub(x, b.Reduce(reduce::kSum, x, {0}, true));
              }),
              HasSubstr("mixes or picks rows"));
  EXPECT_THAT(refusal([](Builder& b, Value x) { return b.Flip(x, 0); }),
              HasSubstr("mixes or picks rows"));
  EXPECT_THAT(refusal([](Builder& b, Value x) {
                return b.Add(
                    x, b.Unsqueeze(b.Cast(b.Iota(x.dim(1)), DType::kF32), 1));
              }),
              HasSubstr("no one axis of size B"));
  EXPECT_THAT(TryCompile(Chain({}), {.ragged = true}).status().message(),
              HasSubstr("needs --stream"));
}

}  // namespace
}  // namespace rnnvm::test
