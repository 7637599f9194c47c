#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "schema/map_code.h"
#include "tests/kernels/harness.h"

namespace rnnvm::kernels::test {
namespace {

constexpr auto kFloatDomain = static_cast<int64_t>(Domain::kFloat);

class MapTest : public KernelTest {
 protected:
  static Instruction Apply(Function function,
                           const std::vector<std::vector<double>>& inputs) {
    const Sizes sizes = {static_cast<int64_t>(inputs[0].size())};
    Instruction map = {Opcode::kMap,
                       {Operand::Of(sizes, {})},
                       {},
                       {kFloatDomain, static_cast<int64_t>(function), 0, 0, 0}};
    for (int i = 0; i < InfoOf(function).operands; ++i) {
      map.operands.push_back(Operand::Of(sizes, inputs[i]));
      map.ints[2 + i] = i;
    }
    return map;
  }

  // Numbers of both signs, spread evenly over the octaves of [low, high].
  static std::vector<double> Sweep(double low, double high) {
    constexpr int kSamples = 20000;
    std::vector<double> values;
    for (int i = 0; i <= kSamples; ++i) {
      values.push_back(low *
                       std::pow(high / low, static_cast<double>(i) / kSamples));
      values.push_back(-values.back());
    }
    return values;
  }
};
RNNVM_INSTANTIATE_FOR_EACH_ISA(MapTest);

TEST_P(MapTest, EveryFunctionOnSpecialValues) {
  const std::vector<double> specials = {
      0,    -0.0,       1,     -1,       0.5,       -1.5, 2,     2.5,
      -3,   0.49999997, 1e-20, -1e-20,   8388609,   88.7, -87.3, 1e4,
      -1e4, 3e38,       -3e38, INFINITY, -INFINITY, NAN};
  std::vector<std::vector<double>> inputs(3);
  for (const double a : specials) {
    for (const double b : specials) {
      inputs[0].push_back(a);
      inputs[1].push_back(b);
      inputs[2].push_back(7);
    }
  }
  for (size_t i = 1; i < kFunctions.size(); ++i) {
    if (!kFunctions[i].on_floats) continue;
    EXPECT_TRUE(Matches(Apply(static_cast<Function>(i), inputs), {3e-6, 0}))
        << kFunctions[i].name;
  }
}

TEST_P(MapTest, EveryIntegerFunctionInAnyTypesAndStrides) {
  const auto any = [&](const Sizes& sizes) {
    const std::array types = {DType::kI64, DType::kI32, DType::kU8,
                              DType::kBool, DType::kF32};
    return Random(sizes, AnyLayout(), 5, types[Pick({0, 0, 1, 2, 3, 4})]);
  };
  for (size_t i = 1; i < kFunctions.size(); ++i) {
    if (!kFunctions[i].on_integers) continue;
    const Sizes sizes = {Pick({1, 3, 40}), Pick({2, 150})};
    // The second operand is at least 2, so that it can divide.
    MapEncoder code(Domain::kInteger, 2);
    const int64_t second = code.Add({Function::kMax, {1, code.AddConstant(2)}});
    MapOp op = {static_cast<Function>(i)};
    std::copy_n(std::array<int64_t, 3>{0, second, 1}.begin(),
                kFunctions[i].operands, op.slots.begin());
    code.Add(op);
    EXPECT_TRUE(
        Matches({Opcode::kMap,
                 {any(sizes), any(sizes), any({1, sizes[1]}).Broadcast(sizes)},
                 {},
                 code.ints},
                kExact))
        << kFunctions[i].name;
  }
}

// The bounds of docs/kernels.md.
TEST_P(MapTest, ErrorBounds) {
  if (TestsCuda()) GTEST_SKIP() << "CUDA's math library has bounds of its own";
  constexpr Tolerance kBound = {3e-7, 0};
  for (const Function function :
       {Function::kTanh, Function::kExp, Function::kExpm1, Function::kErf}) {
    EXPECT_TRUE(Matches(Apply(function, {Sweep(1e-6, 87)}), kBound))
        << InfoOf(function).name;
  }
  EXPECT_TRUE(Matches(Apply(Function::kSigmoid, {Sweep(1e-6, 87)}), {6e-6, 0}));
  for (const Function function : {Function::kTanh, Function::kSigmoid}) {
    EXPECT_TRUE(Matches(Apply(function, {Sweep(1e-2, 1e6)}), {0, 2.5e-7}))
        << InfoOf(function).name;
  }
  for (const Function function :
       {Function::kLog, Function::kLog1p, Function::kLog2, Function::kLog10,
        Function::kSoftplus}) {
    EXPECT_TRUE(Matches(Apply(function, {Sweep(1e-30, 80)}), {5e-7, 0}))
        << InfoOf(function).name;
  }
  for (const Function function : {Function::kSin, Function::kCos}) {
    EXPECT_TRUE(Matches(Apply(function, {Sweep(1e-3, 1e5)}), {0, 3e-7}))
        << InfoOf(function).name;
  }
  std::vector<double> bases = Sweep(1e-4, 1e4);
  for (double& base : bases) base = std::abs(base);
  EXPECT_TRUE(
      Matches(Apply(Function::kPow, {bases, Sweep(3, 0.1)}), {3e-6, 0}));
}

TEST_P(MapTest, WholeResultsAreExact) {
  const auto result = [&](Function function,
                          const std::vector<std::vector<double>>& inputs) {
    return RunOnCpu(Apply(function, inputs), settings_).operands[0].Values();
  };
  EXPECT_EQ(result(Function::kPow, {{2, 10, 3, 81, -5}, {23, 7, 11, 0.25, 3}}),
            (std::vector<double>{8388608, 1e7, 177147, 3, -125}));
  EXPECT_EQ(result(Function::kLog2, {{1, 8, 0.125, 0x1p29}}),
            (std::vector<double>{0, 3, -3, 29}));
  EXPECT_EQ(result(Function::kLog10, {{10, 1e3, 1e9}}),
            (std::vector<double>{1, 3, 9}));
}

TEST_P(MapTest, GatesSaturateExactly) {
  const std::vector<double> huge = {-INFINITY, -1e4, 1e4, INFINITY};
  EXPECT_EQ(
      RunOnCpu(Apply(Function::kTanh, {huge}), settings_).operands[0].Values(),
      (std::vector<double>{-1, -1, 1, 1}));
  EXPECT_EQ(RunOnCpu(Apply(Function::kSigmoid, {huge}), settings_)
                .operands[0]
                .Values(),
            (std::vector<double>{0, 0, 1, 1}));
}

TEST_P(MapTest, RandomExpressionsOfAnyTypeAndLayout) {
  const std::vector<Function> exact = {
      Function::kConstant, Function::kAdd, Function::kSub,
      Function::kMul,      Function::kMax, Function::kLess,
      Function::kSelect,   Function::kNeg, Function::kLeakyRelu};
  for (int i = 0; i < 250; ++i) {
    Sizes sizes(Pick({0, 1, 2, 2, 3, 4}));
    for (int64_t& size : sizes)
      size = sizes.size() < 3 ? Pick({1, 2, 8, 17, 70}) : Pick({1, 2, 5, 9});
    if (sizes.size() == 1) sizes[0] = Pick({3, 16, 5003});
    const auto any_type = [&] {
      return static_cast<DType>(Coin() ? 0 : random_() % kDTypeCount);
    };
    Instruction map = {Opcode::kMap,
                       {Random(sizes, AnyLayout(), 1, any_type())},
                       {},
                       {kFloatDomain},
                       {0.5, -3}};
    int64_t slots = Pick({0, 1, 2, 3, MapCode::kMaxInputs});
    for (int64_t k = 0; k < slots; ++k) {
      Sizes stored = sizes;
      for (int64_t& size : stored) size = Pick({size, size, 1});
      map.operands.push_back(
          Random(stored, AnyLayout(), 3, any_type()).Broadcast(sizes));
    }
    for (int64_t steps = Pick({0, 1, 2, 6, MapCode::kMaxOps});
         steps > 0 || slots == 0; --steps, ++slots) {
      const Function function =
          slots == 0 ? Function::kConstant : exact[random_() % exact.size()];
      map.ints.push_back(static_cast<int64_t>(function));
      for (int k = 0; k < 3; ++k)
        map.ints.push_back(static_cast<int64_t>(
            random_() % (function == Function::kConstant ? 2 : slots)));
    }
    ASSERT_TRUE(Matches(map, kExact));
  }
}

}  // namespace
}  // namespace rnnvm::kernels::test
