// Seeded random graphs give the same results with each pass on or off, and with
// every intermediate value forced into memory of its own.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/passes/passes.h"
#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::DType;
using ir::Expr;
using ir::Function;
using ir::Value;
using ir::Values;

// Every value has rank 3 and sizes from {N, 4, 3}, so that any two combine.
class GraphMaker {
 public:
  GraphMaker(Builder& builder, int seed, bool isolates)
      : b_(builder), random_(seed), isolates_(isolates) {}

  void Make() {
    const Expr n = Pick(2) == 0 ? b_.Size("N") : Expr(5);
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

  // A gather with indices that are not evenly spaced is a copy that no pass and
  // no placement sees through.
  Value Isolated(Value x) {
    if (!isolates_) return x;
    const Value shuffle = b_.Ints({4}, {1, 0, 3, 2});
    return b_.Gather(b_.Gather(x, shuffle, 1), shuffle, 1);
  }

  void Grow(int count, int depth) {
    for (int k = 0; k < count; ++k) pool_.push_back(Isolated(Next(depth)));
  }

  Value Next(int depth) {
    const Value x = Any();
    const Value other = Any();
    switch (Pick(depth < 2 ? 19 : 16)) {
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
        return b_.Update(x, b_.SliceWindow(x.shape(), 1, row, row + 2),
                         b_.Slice(other, 1, 1, 3));
      }
      case 12:
        return b_.Slice(b_.Pad(x, {0, 1, 0}, {0, 1, 0}, b_.Scalar(0.5)), 1, 0,
                        4);
      case 13:
        return b_.Sub(
            x, b_.Reduce(kernels::reduce::kMean, other, {Pick(3)}, true));
      case 14:
        return b_.Softmax(x, Pick(3), false);
      case 15: {
        const auto kind =
            static_cast<kernels::cell::Kind>(Pick(kernels::cell::kKindCount));
        ir::RecurrentLayer layer = Layer(b_, kind, x, 3, Pick(1000));
        layer.reverse = Pick(2) == 0;
        layer.initial_h = b_.Select(other, 0, 0);
        const ir::RecurrentResult result = b_.Recurrence(layer);
        return b_.Add(result.y, result.h);
      }
      case 16:
        return Branch(x, depth);
      default:
        return Loop(x, other, depth);
    }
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
          next[0] = form == 0 ? b_.Update(in[0],
                                          b_.SelectWindow(x.shape(), 0, t), row)
                              : b_.Mul(Tanh(next[0]), row);
          return ir::LoopStep{
              1, next, {form == 1 ? row : b_.Select(next[1], 0, 0)}};
        });
    const Value carried = loop.carried[Pick(2)];
    return Tanh(b_.Add(carried, loop.stacked[0]));
  }

  Builder& b_;
  std::mt19937 random_;
  bool isolates_;
  Values pool_;
};

TEST(RandomGraphs, EachPassKeepsTheResults) {
  const std::vector<std::string> names = passes::OptimizationNames();
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Model model = [&](Builder& b) { GraphMaker(b, seed, false).Make(); };
    const Model isolated = [&](Builder& b) {
      GraphMaker(b, seed, true).Make();
    };
    const std::vector<Tensor> inputs = {RandomTensor({5, 4, 3}, seed),
                                        RandomTensor({5, 4, 3}, ~seed)};
    const std::vector<Tensor> expected =
        Outputs(Compile(isolated, {.disabled_passes = names}), inputs,
                RNNVM_DEVICE_REFERENCE);
    const auto check = [&](const compiler::Options& options,
                           rnnvm_device device) {
      ExpectClose(Outputs(Compile(model, options), inputs, device), expected,
                  1e-4F);
    };
    check({}, RNNVM_DEVICE_CPU);
    check({.unroll = compiler::Unroll::kFull}, RNNVM_DEVICE_REFERENCE);
    check({.disabled_passes = names}, RNNVM_DEVICE_CPU);
    const std::string& name = names[seed % names.size()];
    SCOPED_TRACE("without, then only, " + name);
    std::vector<std::string> others = names;
    std::erase(others, name);
    check({.disabled_passes = {name}}, RNNVM_DEVICE_CPU);
    check({.disabled_passes = others}, RNNVM_DEVICE_CPU);
  }
}

}  // namespace
}  // namespace rnnvm::test
