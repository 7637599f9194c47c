#include "tests/support/programs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "vm/inspection.h"
#include "vm/run/context.h"

namespace rnnvm::test {

Tensor RandomTensor(const Sizes& shape, int seed, float range) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::mt19937 random(seed);
  Tensor tensor = {shape, std::vector<float>(count)};
  for (float& value : tensor.values) {
    value = range * (static_cast<float>(random() % 20001) / 10000 - 1);
  }
  return tensor;
}

Tensor Integers(const Sizes& shape, const std::vector<float>& values) {
  return {shape, values, RNNVM_I64};
}

Tensor Rows(const Tensor& tensor, int64_t begin, int64_t end) {
  const int64_t width = std::ssize(tensor.values) / tensor.shape[0];
  Tensor rows = {tensor.shape,
                 {tensor.values.begin() + begin * width,
                  tensor.values.begin() + end * width},
                 tensor.dtype};
  rows.shape[0] = end - begin;
  return rows;
}

ir::Value Weights(ir::Builder& builder, const Sizes& shape, int seed) {
  return builder.Floats(shape, RandomTensor(shape, seed, 0.5F).values);
}

ir::RecurrentLayer Layer(ir::Builder& builder, cell::Kind kind, ir::Value x,
                         int64_t hidden, int seed) {
  const int64_t gates = hidden * cell::GateCount(kind);
  return {.kind = kind,
          .x = x,
          .input_weights =
              Weights(builder, {gates, x.dim(2).constant_term()}, seed),
          .hidden_weights = Weights(builder, {gates, hidden}, seed + 100),
          .input_bias = Weights(builder, {gates}, seed + 200),
          .hidden_bias = Weights(builder, {gates}, seed + 300)};
}

absl::StatusOr<compiler::Compiled> TryCompile(
    const Model& model, const compiler::Options& options) {
  ir::Graph graph;
  ir::Builder builder(graph);
  model(builder);
  if (!builder.ok()) return builder.status();
  return compiler::CompileGraph(graph, options);
}

Program Compile(const Model& model, const compiler::Options& options) {
  const auto compiled = TryCompile(model, options);
  EXPECT_TRUE(compiled.ok()) << compiled.status();
  if (!compiled.ok()) return {};
  Result<Program> program =
      Program::FromBytes(std::as_bytes(std::span(compiled->program)));
  EXPECT_TRUE(program.ok()) << program.message();
  return *std::move(program);
}

std::string IrOf(const Model& model, compiler::Options options) {
  options.dump_ir = true;
  const auto compiled = TryCompile(model, options);
  EXPECT_TRUE(compiled.ok()) << compiled.status();
  return compiled.ok() ? compiled->ir : "";
}

Context ContextOf(const Program& program, rnnvm_device device) {
  rnnvm_options options = DefaultOptions();
  options.device = device;
  Result<Context> context = program.CreateContext(options);
  EXPECT_TRUE(context.ok()) << context.message();
  return *std::move(context);
}

Result<std::vector<Tensor>> TryRun(Context& context,
                                   const std::vector<Tensor>& inputs) {
  std::vector<std::vector<int64_t>> integers;
  std::vector<rnnvm_input> given;
  for (const Tensor& tensor : inputs) {
    rnnvm_input input = {tensor.values.data(), tensor.dtype,
                         static_cast<int32_t>(tensor.shape.size())};
    std::ranges::copy(tensor.shape, input.shape);
    if (tensor.dtype == RNNVM_I64) {
      input.data =
          integers.emplace_back(tensor.values.begin(), tensor.values.end())
              .data();
    }
    given.push_back(input);
  }
  Result<std::vector<Tensor>> result;
  std::vector<rnnvm_output> outputs(
      context.get() != nullptr ? context.get()->program()->outputs.size() : 0);
  static_cast<Status&>(result) = context.Run(given, outputs);
  if (!result) return result;
  for (const rnnvm_output& output : outputs) {
    Tensor tensor = {
        {ShapeOf(output).begin(), ShapeOf(output).end()}, {}, output.dtype};
    for (const float x : Elements<float>(output)) tensor.values.push_back(x);
    for (const int64_t x : Elements<int64_t>(output)) {
      tensor.values.push_back(static_cast<float>(x));
    }
    result->push_back(std::move(tensor));
  }
  return result;
}

std::vector<Tensor> Outputs(Context& context,
                            const std::vector<Tensor>& inputs) {
  Result<std::vector<Tensor>> result = TryRun(context, inputs);
  EXPECT_TRUE(result.ok()) << result.message();
  return *std::move(result);
}

std::vector<Tensor> Outputs(const Program& program,
                            const std::vector<Tensor>& inputs,
                            rnnvm_device device) {
  Context context = ContextOf(program, device);
  return Outputs(context, inputs);
}

int CountOf(const std::string& text, const std::string& word) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos;
       at = text.find(word, at + 1))
    ++count;
  return count;
}

int CountInstructions(const Program& program, const std::string& opcode) {
  if (program.get() == nullptr) return -1;
  return static_cast<int>(
      std::ranges::count(vm::Summarize(*program.get()).instructions, opcode,
                         &vm::InstructionSummary::opcode));
}

void ExpectClose(const std::vector<Tensor>& actual,
                 const std::vector<Tensor>& expected, float tolerance) {
  ASSERT_FALSE(expected.empty());
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t k = 0; k < actual.size(); ++k) {
    ASSERT_EQ(actual[k].shape, expected[k].shape) << "output " << k;
    ASSERT_EQ(actual[k].values.size(), expected[k].values.size())
        << "output " << k;
    for (size_t i = 0; i < actual[k].values.size(); ++i) {
      const float want = expected[k].values[i];
      ASSERT_NEAR(actual[k].values[i], want, tolerance * (1 + std::abs(want)))
          << "output " << k << ", element " << i;
    }
  }
}

}  // namespace rnnvm::test
