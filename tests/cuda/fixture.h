// The programs and the fixture of the tests that run on the stand-in.

#ifndef RNNVM_TESTS_CUDA_FIXTURE_H_
#define RNNVM_TESTS_CUDA_FIXTURE_H_

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <vector>

#include "tests/support/programs.h"

namespace rnnvm::test {

using Floats = std::vector<float>;

// An LSTM that keeps its h from call to call.
inline Program StatefulLayer() {
  return Compile([](ir::Builder& b) {
    ir::RecurrentLayer layer = Layer(
        b, cell::kLstm, b.AddInput("x", DType::kF32, {b.Size("T"), 2, 4}), 8);
    layer.initial_h = b.AddState("h", b.Scalar(0.5F), {2, 8});
    const ir::RecurrentResult result = b.Recurrence(layer);
    b.SetNextState(layer.initial_h, result.h);
    b.AddOutput("y", result.y);
  });
}

// Adds a table's entry to each row's total.
inline Program Totals() {
  return Compile([](ir::Builder& b) {
    const ir::Value picks = b.AddInput("picks", DType::kI64, {b.Size("B")});
    const ir::Value total =
        b.AddState("total", b.Scalar(100.0F), {b.Size("B")});
    const ir::Value next =
        b.Add(total, b.Gather(b.Floats({3}, {0, 1, 2}), picks, 0));
    b.SetNextState(total, next);
    b.AddOutput("sum", next);
  });
}

inline Floats Step(Context& context, const Floats& picks) {
  const std::vector<Tensor> outputs =
      Outputs(context, {Integers({std::ssize(picks)}, picks)});
  return outputs.empty() ? Floats() : outputs[0].values;
}

class CudaTest : public testing::Test {
 protected:
  CudaTest() { setenv("RNNVM_CUDA_LIBRARY", RNNVM_STAND_IN, 1); }
  ~CudaTest() override {
    for (const char* name :
         {"RNNVM_CUDA_LIBRARY", "RNNVM_CUDA_PERSISTENT", "CUDA_VISIBLE_DEVICES",
          "RNNVM_STAND_IN_MEMORY", "RNNVM_STAND_IN_CAPABILITY"})
      unsetenv(name);
    EXPECT_EQ(GetStatistics().bytes_allocated, 0U);
    ResetDevice();
  }

  static rnnvm_options OptionsFor(uint64_t gpu) {
    rnnvm_options options = RNNVM_OPTIONS_INIT;
    options.device = RNNVM_DEVICE_CUDA;
    options.gpu = gpu;
    return options;
  }

  static rnnvm_error FailureToCreate(const Program& program, uint64_t gpu = 0) {
    const rnnvm_options options = OptionsFor(gpu);
    rnnvm_context* context = nullptr;
    rnnvm_error error = {};
    rnnvm_context_create(program.get(), &options, &context, &error);
    EXPECT_EQ(context, nullptr);
    return error;
  }
};

}  // namespace rnnvm::test

#endif  // RNNVM_TESTS_CUDA_FIXTURE_H_
