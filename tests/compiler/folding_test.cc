// Folding equals running: each primitive gives one result, whichever of its
// operands are constants.

#include <gtest/gtest.h>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "compiler/import/common/fourier.h"
#include "tests/support/programs.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;

struct Case {
  std::string name;
  std::vector<Tensor> operands;
  std::function<Values(Builder&, const Values&)> apply;
};

std::vector<Tensor> Random(const std::vector<Sizes>& shapes) {
  std::vector<Tensor> tensors;
  for (const Sizes& shape : shapes)
    tensors.push_back(
        RandomTensor(shape, static_cast<int>(tensors.size()) + 1));
  return tensors;
}

std::string Text(const Sizes& shape) {
  return ir::ToString({shape.begin(), shape.end()});
}

void AddProducts(std::vector<Case>& cases) {
  const std::vector<Sizes> lefts = {
      {3}, {2, 3}, {1, 1, 3}, {4, 2, 3}, {2, 1, 2, 3}};
  const std::vector<Sizes> rights = {{3}, {3, 5}, {1, 3, 5}, {4, 3, 5}};
  for (const Sizes& left : lefts) {
    for (const Sizes& right : rights) {
      cases.push_back({"MatMul" + Text(left) + Text(right),
                       Random({left, right}), [](Builder& b, const Values& v) {
                         return Values{b.MatMul(v[0], v[1])};
                       }});
    }
  }
}

void AddWindows(std::vector<Case>& cases) {
  const ir::WindowOptions line = {
      .strides = {2}, .pads_begin = {1}, .pads_end = {2}};
  const ir::WindowOptions plane = {
      .dilations = {1, 2}, .pads_begin = {1, 0}, .pads_end = {0, 1}};
  cases.push_back({"Conv1d", Random({{2, 4, 7}, {6, 2, 3}, {6}}),
                   [=](Builder& b, const Values& v) {
                     return Values{b.Conv(v[0], v[1], v[2], 2, line)};
                   }});
  cases.push_back({"Conv2d", Random({{1, 2, 4, 5}, {3, 2, 2, 2}, {3}}),
                   [=](Builder& b, const Values& v) {
                     return Values{b.Conv(v[0], v[1], v[2], 1, plane)};
                   }});
  cases.push_back({"ConvTranspose", Random({{2, 4, 5}, {4, 3, 3}, {6}}),
                   [=](Builder& b, const Values& v) {
                     return Values{b.ConvTranspose(v[0], v[1], v[2], 2, line)};
                   }});
  cases.push_back(
      {"Pool", Random({{2, 3, 7}}), [=](Builder& b, const Values& v) {
         return Values{b.Pool(pool::kMax, v[0], {3}, line),
                       b.Pool(pool::kSum, v[0], {3}, line)};
       }});
}

void AddRowOperations(std::vector<Case>& cases) {
  for (int axis = 0; axis < 3; ++axis) {
    cases.push_back(
        {"AlongAxis" + std::to_string(axis), Random({{2, 3, 4}}),
         [=](Builder& b, const Values& v) {
           const auto [values, indices] = b.TopK(v[0], axis, 2, axis != 1);
           Values results = {values, indices, b.CumulativeSum(v[0], axis),
                             b.Softmax(v[0], axis, axis == 1)};
           for (int kind = 0; kind < reduce::kKindCount; ++kind)
             results.push_back(b.Reduce(static_cast<reduce::Kind>(kind), v[0],
                                        {axis}, axis == 2));
           return results;
         }});
  }
  cases.push_back(
      {"Fft", Random({{2, 66}, {66}}), [](Builder& b, const Values& v) {
         const auto [real, imaginary] = compiler::Fourier(
             b, {v[0]}, 1, 66,
             {.one_sided = true, .exponent = 0.5, .window = v[1]});
         return Values{real, imaginary};
       }});
  cases.push_back({"Normalize", Random({{2, 3, 4}, {3, 4}, {4}}),
                   [](Builder& b, const Values& v) {
                     return Values{b.Normalize(v[0], 1, 1e-3F, v[1], v[2])};
                   }});
}

void AddMapsAndMoves(std::vector<Case>& cases) {
  cases.push_back(
      {"Map", Random({{2, 1, 4}, {3, 1}, {}}), [](Builder& b, const Values& v) {
         const Value wide =
             b.Add(b.Cast(v[0], DType::kF64), b.Cast(v[2], DType::kF64));
         return Values{b.Where(b.Map(Function::kLess, {v[0], v[1]}), v[2],
                               b.Mul(v[0], v[1])),
                       b.Cast(b.Map(Function::kSin, {wide}), DType::kF32)};
       }});
  cases.push_back(
      {"Moves", Random({{2, 3, 4}, {2, 1, 4}}),
       [](Builder& b, const Values& v) {
         return Values{
             b.Concat({v[1], b.Flip(v[0], 2)}, 1),
             b.Update(v[0], b.SliceSpec(v[0].shape(), 1, 0, 3, 2), v[1]),
             b.Reshape(b.Transpose(v[0], {2, 0, 1}), {8, 3})};
       }});
}

void AddIndexing(std::vector<Case>& cases) {
  const Tensor data = RandomTensor({4, 3}, 1);
  const Tensor indices = Integers({2, 2}, {2, -1, 2, 0});
  cases.push_back({"Gathers", {data, indices}, [](Builder& b, const Values& v) {
                     b.CheckRange(v[1], -1, 2, "index");
                     return Values{b.Gather(v[0], v[1], 1),
                                   b.GatherElements(v[0], v[1], 0),
                                   b.GatherNd(v[0], v[1])};
                   }});
  cases.push_back(
      {"Scatters",
       {data, indices, RandomTensor({2, 2}, 2)},
       [](Builder& b, const Values& v) {
         Values results;
         for (int number = 0; number < scatter::kModeCount; ++number) {
           const auto mode = static_cast<scatter::Mode>(number);
           results.push_back(b.ScatterElements(v[0], v[1], v[2], 0, mode));
           results.push_back(
               b.ScatterNd(v[0], v[1], b.Select(v[2], 0, 0), mode));
         }
         return results;
       }});
  cases.push_back(
      {"Iota", {Integers({}, {5})}, [](Builder& b, const Values& v) {
         return Values{b.Iota(Max(b.ToExpr(v[0]), 0))};
       }});
}

void AddLayers(std::vector<Case>& cases) {
  for (int number = 0; number < cell::kKindCount; ++number) {
    const auto kind = static_cast<cell::Kind>(number);
    const int64_t gates = 2 * cell::GateCount(kind);
    std::vector<Tensor> operands =
        Random({{3, 2, 4}, {gates, 4}, {gates, 2}, {gates}, {2, 2}});
    operands.push_back(Integers({2}, {3, 1}));
    cases.push_back({"Recurrence" + std::to_string(number), operands,
                     [=](Builder& b, const Values& v) {
                       const ir::RecurrentResult result =
                           b.Recurrence({.kind = kind,
                                         .x = v[0],
                                         .input_weights = v[1],
                                         .hidden_weights = v[2],
                                         .hidden_bias = v[3],
                                         .lengths = v[5],
                                         .initial_h = v[4]});
                       return Values{result.y, result.h};
                     }});
  }
}

std::vector<Case> Cases() {
  std::vector<Case> cases;
  for (const auto add : {AddProducts, AddWindows, AddRowOperations,
                         AddMapsAndMoves, AddIndexing, AddLayers})
    add(cases);
  return cases;
}

// Operand k is a constant if bit k of `constants` is set. All are inputs too.
Program CompileWith(const Case& each, unsigned constants) {
  return Compile([&](Builder& b) {
    Values operands;
    for (const Tensor& tensor : each.operands) {
      const bool is_float = tensor.dtype == RNNVM_F32;
      Value operand = b.AddInput("in" + std::to_string(operands.size()),
                                 is_float ? DType::kF32 : DType::kI64,
                                 {tensor.shape.begin(), tensor.shape.end()});
      if ((constants >> operands.size() & 1) != 0) {
        operand = is_float ? b.Floats(tensor.shape, tensor.values)
                           : b.Ints(tensor.shape, {tensor.values.begin(),
                                                   tensor.values.end()});
      }
      operands.push_back(operand);
    }
    for (const Value result : each.apply(b, operands))
      b.AddOutput("out" + std::to_string(b.graph().outputs.size()), result);
  });
}

TEST(Folding, EqualsRunningForEachSubsetOfConstants) {
  for (const Case& each : Cases()) {
    const std::vector<Tensor> expected =
        Outputs(CompileWith(each, 0), each.operands, RNNVM_DEVICE_REFERENCE);
    for (unsigned constants = 0; constants < 1U << each.operands.size();
         ++constants) {
      SCOPED_TRACE(testing::Message()
                   << each.name << ", constants " << constants);
      ExpectClose(Outputs(CompileWith(each, constants), each.operands),
                  expected);
    }
  }
}

TEST(Folding, CoversEveryPrimitive) {
  std::set<std::string> missing = {
#define X(name, ...) #name,
      RNNVM_PRIMITIVES(X)
#undef X
  };
  for (const Case& each : Cases()) {
    const Program program = CompileWith(each, 0);
    std::erase_if(missing, [&](const std::string& name) {
      return CountInstructions(program, name) > 0;
    });
  }
  EXPECT_EQ(missing, std::set<std::string>());
}

}  // namespace

}  // namespace rnnvm::test
