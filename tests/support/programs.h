// Builds, compiles and runs small programs, for tests.

#ifndef RNNVM_TESTS_SUPPORT_PROGRAMS_H_
#define RNNVM_TESTS_SUPPORT_PROGRAMS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "compiler/ir/builder.h"
#include "rnnvm/rnnvm.hpp"

namespace rnnvm::test {

using Model = std::function<void(ir::Builder&)>;
using Sizes = std::vector<int64_t>;

// Holds numbers as floats, whatever the type that a program sees.
struct Tensor {
  Sizes shape;
  std::vector<float> values;
  rnnvm_dtype dtype = RNNVM_F32;  // Or RNNVM_I64.
};

Tensor RandomTensor(const Sizes& shape, int seed, float range = 1);
Tensor Integers(const Sizes& shape, const std::vector<float>& values);
// Positions [begin, end) of the first axis.
Tensor Rows(const Tensor& tensor, int64_t begin, int64_t end);
ir::Value Weights(ir::Builder& builder, const Sizes& shape, int seed);

// A layer with seeded weights on x[T, B, features].
ir::RecurrentLayer Layer(ir::Builder& builder, cell::Kind kind, ir::Value x,
                         int64_t hidden, int seed = 1);

absl::StatusOr<compiler::Compiled> TryCompile(
    const Model& model, const compiler::Options& options = {});
// These fail the test on an error.
Program Compile(const Model& model, const compiler::Options& options = {});
std::string IrOf(const Model& model, compiler::Options options = {});
Context ContextOf(const Program& program,
                  rnnvm_device device = RNNVM_DEVICE_CPU);
std::vector<Tensor> Outputs(Context& context,
                            const std::vector<Tensor>& inputs);
std::vector<Tensor> Outputs(const Program& program,
                            const std::vector<Tensor>& inputs,
                            rnnvm_device device = RNNVM_DEVICE_CPU);

Result<std::vector<Tensor>> TryRun(Context& context,
                                   const std::vector<Tensor>& inputs);

int CountOf(const std::string& text, const std::string& word);
int CountInstructions(const Program& program, const std::string& opcode);

// Equal shapes, and values within 1e-5 of each other, relative and absolute.
void ExpectClose(const std::vector<Tensor>& actual,
                 const std::vector<Tensor>& expected, float tolerance = 1e-5F);

}  // namespace rnnvm::test

#endif  // RNNVM_TESTS_SUPPORT_PROGRAMS_H_
