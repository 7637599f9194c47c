// Seeded random graphs give the same results with each pass on or off, and in a
// build in which no two values share memory.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/passes/passes.h"
#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Value;
using ir::Values;

constexpr int kLength = 5;

// Every value has rank 3 and sizes from {N, 4, 3}, so that any two combine.
class GraphMaker {
 public:
  GraphMaker(Builder& builder, int seed) : b_(builder), random_(seed) {}

  void Make() {
    const Expr n = Pick(2) == 0 ? b_.Size("N") : Expr(kLength);
    pool_ = {b_.AddInput("x", DType::kF32, {n, 4, 3})};
    pool_.push_back(b_.AddInput("y", DType::kF32, {n, 4, 3}));
    Grow(14, 0);
    b_.AddOutput("last", pool_.back());
    b_.AddOutput("any", Any());
  }

 private:
  int Pick(size_t count) { return static_cast<int>(random_() % count); }
  // Mostly the latest, which makes the chains that passes look for.
  Value Any() {
    return Pick(2) == 0 ? pool_.back() : pool_[Pick(pool_.size())];
  }
  Value Constant(const Sizes& shape) { return Weights(b_, shape, Pick(1000)); }
  Value Tanh(Value x) { return b_.Map(Function::kTanh, {x}); }

  void Grow(int count, int depth) {
    for (int k = 0; k < count; ++k) pool_.push_back(Next(depth));
  }

  Value Next(int depth) {
    const Value x = Any();
    const Value other = Any();
    switch (Pick(depth == 0 ? 24 : depth == 1 ? 21 : 16)) {
      case 0:
        return b_.Map(std::array{Function::kTanh, Function::kRelu,
                                 Function::kSigmoid, Function::kNeg}[Pick(4)],
                      {x});
      case 1:
        return b_.Map(
            std::array{Function::kAdd, Function::kSub, Function::kMax}[Pick(3)],
            {x, other});
      case 2:
        return b_.Mul(x, b_.Map(Function::kSigmoid, {other}));
      case 3: {
        const Value vector = Constant(Pick(2) == 0 ? Sizes{3} : Sizes{4, 1});
        return b_.Map(
            std::array{Function::kAdd, Function::kSub, Function::kMul}[Pick(3)],
            {x, vector});
      }
      case 4:
        return b_.MatMul(x, Constant({3, 3}));
      case 5:
        return b_.MatMul(Constant({4, 4}), x);
      case 6:
        return Convolution(x);
      case 7:
        return b_.Flip(x, Pick(3));
      case 8:
        return b_.Reshape(b_.Transpose(x, {0, 2, 1}), x.shape());
      case 9:
        return b_.Concat({b_.Slice(x, 1, 1, 4), b_.Slice(other, 1, 0, 1)}, 1);
      case 10: {
        const Value joined = b_.Concat({x, other}, 2);
        return b_.MatMul(joined, Constant({6, 3}));
      }
      case 11: {
        const int row = Pick(3);
        return b_.Update(x, b_.SliceSpec(x.shape(), 1, row, row + 2),
                         b_.Slice(other, 1, 1, 3));
      }
      case 12:
        return b_.Slice(b_.Pad(x, {0, 1, 0}, {0, 1, 0}, b_.Scalar(0.5)), 1, 0,
                        4);
      case 13:
        return b_.Sub(x, b_.Reduce(reduce::kMean, other, {Pick(3)}, true));
      case 14:
        return b_.Softmax(x, Pick(3), false);
      case 15: {
        const auto kind = static_cast<cell::Kind>(Pick(cell::kKindCount));
        ir::RecurrentLayer layer = Layer(b_, kind, x, 3, Pick(1000));
        layer.reverse = Pick(2) == 0;
        layer.initial_h = b_.Select(other, 0, 0);
        const ir::RecurrentResult result = b_.Recurrence(layer);
        return b_.Add(result.y, result.h);
      }
      case 16:
        return Branch(x, depth);
      case 17:
      case 18:
        return CrossedLoop({x, other, Any()});
      case 19:
      case 20:
        return Loop(x, other, depth);
      default:
        return Unrolled(x, other);
    }
  }

  // A loop as an export leaves it. Some have one step that is not like the
  // rest.
  Value Unrolled(Value x, Value other) {
    const int seed = Pick(100000);
    const bool is_reversed = Pick(2) == 0;
    const int odd_step = Pick(4 * kLength);
    x = b_.Narrow(x, 0, 0, kLength);
    Values state = {Pick(2) == 0 ? b_.Full({4, 3}, 0) : b_.Select(other, 0, 0),
                    Pick(2) == 0 ? b_.Full({4, 3}, Pick(2)) : Constant({4, 3})};
    const Value weights = Constant({3, 3});
    Values rows(kLength);
    for (int t = 0; t < kLength; ++t) {
      const int position = is_reversed ? kLength - 1 - t : t;
      std::mt19937 random(seed + (t == odd_step ? 1 : 0));
      const Value row = b_.Select(x, 0, position);
      Values pool = {state[0], state[1], row, b_.Add(state[0], row)};
      const auto any = [&] { return pool[random() % pool.size()]; };
      for (int k = 0; k < 4; ++k) {
        const Value a = any();
        const Value c =
            random() % 2 == 0 ? b_.MatMul(pool.back(), weights) : pool.back();
        pool.push_back(Tanh(b_.Map(std::array{Function::kAdd, Function::kSub,
                                              Function::kMul}[random() % 3],
                                   {a, c})));
      }
      state = {pool.back(), any()};
      rows[position] = any();
    }
    const Value sum = b_.Add(b_.Stack(rows, 0), state[Pick(2)]);
    return b_.View(b_.Add(sum, rows[Pick(kLength)]),
                   ir::ViewSpec::Identity(other.shape()));
  }

  Value Convolution(Value x) {
    const int64_t groups = 1 + Pick(2);
    const int taps = Pick(2) == 0 ? 1 : 3;
    const Value weights = Constant({4, 4 / groups, taps});
    const int pad = taps / 2;
    if (Pick(2) == 0) {
      return b_.ConvTranspose(x, weights, Constant({4}), groups,
                              {.pads_begin = {pad}, .pads_end = {pad}});
    }
    return b_.Conv(b_.Pad(x, {0, 0, 2 * pad}, {0, 0, 0}, b_.Scalar(0)), weights,
                   {}, groups, {});
  }

  // A few more values on top of `first`, which are forgotten afterwards.
  Values Nested(const Values& first, int depth, int seed) {
    const std::mt19937 outer = std::exchange(random_, std::mt19937(seed));
    const Values before = pool_;
    pool_.insert(pool_.end(), first.begin(), first.end());
    Grow(3, depth + 1);
    Values results = {pool_.back(), Any()};
    pool_ = before;
    random_ = outer;
    return results;
  }

  Value Branch(Value x, int depth) {
    const int seed = Pick(100000);
    // On an input, since rounding must not decide it.
    const Value corner = b_.Select(b_.Reshape(pool_[0], {-1}), 0, Pick(12));
    const Expr positive =
        b_.ToExpr(b_.Map(Function::kLess, {b_.Scalar(0), corner}));
    return b_.If(
        positive, [&] { return Nested({x}, depth, seed); },
        [&] { return Nested({x}, depth, seed + 1); })[Pick(2)];
  }

  Value Loop(Value x, Value other, int depth) {
    const int seed = Pick(100000);
    const int form = Pick(3);
    const ir::LoopResult loop =
        b_.Loop(x.dim(0), 1, {x, other}, [&](const Expr& t, const Values& in) {
          const Value row = Tanh(
              b_.MatMul(b_.Select(pool_[1], 0, t), Weights(b_, {3, 3}, seed)));
          Values next = Nested(in, depth, seed);
          next[0] = form == 0
                        ? b_.Update(in[0], b_.SelectSpec(x.shape(), 0, t), row)
                        : b_.Mul(Tanh(next[0]), row);
          return ir::LoopStep{
              1, next, {form == 1 ? row : b_.Select(next[1], 0, 0)}};
        });
    const Value carried = loop.carried[Pick(2)];
    return Tanh(b_.Add(carried, loop.stacked[0]));
  }

  // One step of a loop whose variables trade places. Some pass through a kernel
  // that updates its operand, and some are written only under a condition.
  Values Shuffled(const Expr& t, Values pool, int seed) {
    std::mt19937 random(seed);
    const auto any = [&] { return pool[random() % pool.size()]; };
    const auto written = [&](Value target, Value source) {
      return b_.Update(target, b_.SelectSpec(target.shape(), 0, t),
                       Tanh(b_.Select(source, 0, 0)));
    };
    for (int k = 0; k < 3; ++k) {
      const Value a = any();
      const Value c = any();
      const int form = static_cast<int>(random() % 5);
      if (form == 0) {
        pool.push_back(written(a, c));
      } else if (form == 1) {
        pool.push_back(b_.If(
            Mod(t, 2), [&] { return Values{written(a, c)}; },
            [&] { return Values{a}; })[0]);
      } else if (form == 2) {
        const auto inner =
            b_.Loop(a.dim(0), 1, {a, c}, [&](const Expr&, const Values& in) {
              return ir::LoopStep{1, {in[1], Tanh(b_.Sub(in[0], in[1]))}};
            });
        pool.insert(pool.end(), inner.carried.begin(), inner.carried.end());
      } else if (form == 3) {
        pool.push_back(b_.ScatterElements(a, b_.Ints({1, 1, 1}, {1}),
                                          b_.Full({1, 1, 1}, 0.25), 2,
                                          scatter::kAdd));
      } else {
        pool.push_back(b_.Flip(a, 1));
      }
    }
    return {any(), any(), any()};
  }

  Value CrossedLoop(const Values& start) {
    const int seed = Pick(100000);
    const Values end = b_.Loop(start[0].dim(0), 1, start,
                               [&](const Expr& t, const Values& in) {
                                 return ir::LoopStep{1, Shuffled(t, in, seed)};
                               })
                           .carried;
    return Tanh(
        b_.Add(b_.Sub(end[0], Tanh(end[1])), b_.Mul(end[2], b_.Scalar(0.5))));
  }

  Builder& b_;
  std::mt19937 random_;
  Values pool_;
};

TEST(RandomGraphs, EachPassKeepsTheResults) {
  const std::vector<std::string> names = passes::OptimizationNames();
  // --gtest_random_seed=N draws other graphs.
  const int first = 300 * GTEST_FLAG_GET(random_seed);
  int rolled = 0;
  for (int seed = first; seed < first + 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Model model = [&](Builder& b) { GraphMaker(b, seed).Make(); };
    const std::vector<Tensor> inputs = {RandomTensor({5, 4, 3}, seed),
                                        RandomTensor({5, 4, 3}, ~seed)};
    const std::vector<Tensor> expected = Outputs(
        Compile(model, {.disabled_passes = names, .shares_memory = false}),
        inputs, RNNVM_DEVICE_REFERENCE);
    const auto check = [&](const compiler::Options& options,
                           rnnvm_device device) {
      ExpectClose(Outputs(Compile(model, options), inputs, device), expected,
                  1e-4F);
    };
    check({}, RNNVM_DEVICE_CPU);
    check({.unroll = compiler::Unroll::kFull}, RNNVM_DEVICE_REFERENCE);
    check({.disabled_passes = names}, RNNVM_DEVICE_CPU);
    check({.disabled_passes = {"roll"}}, RNNVM_DEVICE_CPU);
    ir::Graph graph;
    Builder b(graph);
    model(b);
    rolled += passes::RollLoops(graph) ? 1 : 0;
    const std::string& name = names[seed % names.size()];
    SCOPED_TRACE("without, then only, " + name);
    std::vector<std::string> others = names;
    std::erase(others, name);
    check({.disabled_passes = {name}}, RNNVM_DEVICE_CPU);
    check({.disabled_passes = others}, RNNVM_DEVICE_CPU);
  }
  EXPECT_GE(rolled, 20);
}

// A layer updates h and c in place, and here each starts from the other.
TEST(RandomGraphs, ALayerMayTakeItsStatesCrossed) {
  const Model model = [](Builder& b) {
    const Value x = b.AddInput("x", DType::kF32, {b.Size("N"), 4, 3});
    const Values start = {b.Select(x, 0, 0), b.Select(x, 0, 1)};
    const ir::LoopResult loop =
        b.Loop(x.dim(0), 1, start, [&](const Expr&, const Values& in) {
          ir::RecurrentLayer layer = Layer(b, cell::kLstm, x, 3);
          layer.initial_h = in[1];
          layer.initial_c = in[0];
          const ir::RecurrentResult result = b.Recurrence(layer);
          return ir::LoopStep{1, {result.h, result.c}};
        });
    b.AddOutput("h", loop.carried[0]);
    b.AddOutput("c", loop.carried[1]);
  };
  const Tensor x = RandomTensor({2, 4, 3}, 1);
  ExpectClose(Outputs(Compile(model), {x}),
              Outputs(Compile(model, {.shares_memory = false}), {x}));
}

}  // namespace
}  // namespace rnnvm::test
