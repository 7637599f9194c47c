// Whole programs on the CUDA back end, through the stand-in.

#include <cuda_runtime.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <dlfcn.h>
#include <cstdlib>
#include <set>
#include <vector>

#include "tests/cuda/fixture.h"
#include "vm/backends/cuda/entry.h"

namespace rnnvm::test {
namespace {

using ir::Builder;
using ir::Value;
using testing::HasSubstr;

TEST_F(CudaTest, ReplaysAGraphOnceTheShapesRepeat) {
  const Program program = StatefulLayer();
  Context gpu = ContextOf(program, RNNVM_DEVICE_CUDA);
  Context reference = ContextOf(program, RNNVM_DEVICE_REFERENCE);
  int seed = 0;
  std::set<int64_t> seen;
  for (const int64_t steps : {5, 9, 5}) {
    for (int call = 0; call < 5; ++call) {
      const bool is_new = seen.insert(steps).second;
      const Statistics before = GetStatistics();
      const Tensor x = RandomTensor({steps, 2, 4}, ++seed);
      ExpectClose(Outputs(gpu, {x}), Outputs(reference, {x}));
      EXPECT_EQ(GetStatistics().graph_launches - before.graph_launches,
                is_new ? 0 : 1);
      EXPECT_EQ(GetStatistics().kernel_launches > before.kernel_launches,
                is_new);
    }
    gpu.ResetState();
    reference.ResetState();
  }
}

TEST_F(CudaTest, ThePersistentKernelIsOptInAndOneLaunch) {
  const Program program = StatefulLayer();
  const Tensor x = RandomTensor({50, 2, 4}, 1);
  const auto launches = [&] {
    const int64_t before = GetStatistics().kernel_launches;
    ExpectClose(Outputs(program, {x}, RNNVM_DEVICE_CUDA),
                Outputs(program, {x}, RNNVM_DEVICE_REFERENCE));
    return GetStatistics().kernel_launches - before;
  };
  const int64_t stepwise = launches();
  setenv("RNNVM_CUDA_PERSISTENT", "1", 1);
  EXPECT_EQ(launches(), stepwise - 49);
}

TEST_F(CudaTest, BothDirectionsRunAtOnceAndStackedLayersDoNot) {
  const auto overlapping_launches = [](bool stacked) {
    const Program program = Compile([&](Builder& b) {
      const Value x = b.AddInput("x", DType::kF32, {20, 2, 8});
      const Value first = b.Recurrence(Layer(b, cell::kGru, x, 8)).y;
      ir::RecurrentLayer second =
          Layer(b, cell::kGru, stacked ? first : x, 8, 2);
      second.reverse = true;
      b.AddOutput("y", b.Concat({first, b.Recurrence(second).y}, 2));
    });
    Context gpu = ContextOf(program, RNNVM_DEVICE_CUDA);
    const int64_t before = GetStatistics().overlapping_launches;
    for (int call = 0; call < 3; ++call) {
      const Tensor x = RandomTensor({20, 2, 8}, call);
      ExpectClose(Outputs(gpu, {x}), Outputs(program, {x}));
    }
    // The first call and the recording.
    return (GetStatistics().overlapping_launches - before) / 2;
  };
  EXPECT_GE(overlapping_launches(false), 20);
  EXPECT_LT(overlapping_launches(true), 20);
}

TEST_F(CudaTest, ABadIndexFailsTheRunAndKeepsTheState) {
  Context context = ContextOf(Totals(), RNNVM_DEVICE_CUDA);
  for (int call = 1; call <= 4; ++call) {
    EXPECT_EQ(Step(context, {1, 0}), (Floats{100.0F + call, 100}));
    EXPECT_THAT(TryRun(context, {Integers({2}, {1, 3})}).message(),
                HasSubstr("index 3 is out of range"));
  }
}

TEST_F(CudaTest, StateMovesBetweenDevicesAndRows) {
  const Program program = Totals();
  Context gpu = ContextOf(program, RNNVM_DEVICE_CUDA);
  Context cpu = ContextOf(program);
  Step(gpu, {1, 2});
  ASSERT_TRUE(cpu.RestoreState(*gpu.SaveState()));
  EXPECT_EQ(Step(cpu, {1, 1}), (Floats{102, 103}));
  ASSERT_TRUE(gpu.RestoreRow(0, *cpu.SaveRow(1)));
  ASSERT_TRUE(gpu.ResetRow(1));
  Context clone = *gpu.Clone();
  EXPECT_EQ(Step(clone, {0, 0}), (Floats{103, 100}));
}

TEST_F(CudaTest, AReservedContextTakesNoMoreDeviceMemory) {
  Context context = ContextOf(StatefulLayer(), RNNVM_DEVICE_CUDA);
  const Tensor largest = RandomTensor({9, 2, 4}, 1);
  ASSERT_TRUE(context.Reserve({Input(largest.values, {9, 2, 4})}));
  const size_t allocated = GetStatistics().bytes_allocated;
  for (const int64_t steps : {3, 9, 9, 1})
    Outputs(context, {Rows(largest, 0, steps)});
  EXPECT_EQ(GetStatistics().bytes_allocated, allocated);
}

TEST_F(CudaTest, DevicePointersFollowTheCallersStreamWithoutWaiting) {
  const Program program = StatefulLayer();
  Context gpu = ContextOf(program, RNNVM_DEVICE_CUDA);
  Context reference = ContextOf(program, RNNVM_DEVICE_REFERENCE);
  Tensor y = RandomTensor({3, 2, 8}, 0);
  rnnvm_input input = {nullptr, RNNVM_F32, 3, {3, 2, 4}};
  rnnvm_output output = {.capacity = y.values.size() * sizeof(float)};
  void* device_x = nullptr;
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&device_x, 24 * sizeof(float));
  cudaMalloc(&output.buffer, output.capacity);
  input.data = device_x;
  rnnvm_error error = {};
  for (int call = 0; call < 4; ++call) {
    const Tensor x = RandomTensor({3, 2, 4}, call);
    const int64_t waits = GetStatistics().waits;
    cudaMemcpyAsync(device_x, x.values.data(), 24 * sizeof(float),
                    cudaMemcpyHostToDevice, stream);
    ASSERT_EQ(
        rnnvm_run_on_device(gpu.get(), &input, 1, &output, 1, stream, &error),
        RNNVM_OK)
        << error.message;
    EXPECT_EQ(GetStatistics().waits, waits);
    cudaMemcpyAsync(y.values.data(), output.data, output.capacity,
                    cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    ExpectClose({y}, Outputs(reference, {x}));
  }

  EXPECT_EQ(rnnvm_run_on_device(reference.get(), &input, 1, &output, 1, stream,
                                &error),
            RNNVM_INVALID_ARGUMENT);
  input.data = y.values.data();
  EXPECT_EQ(
      rnnvm_run_on_device(gpu.get(), &input, 1, &output, 1, stream, &error),
      RNNVM_INVALID_ARGUMENT);
  EXPECT_THAT(error.message,
              HasSubstr("input 'x' is not in the memory of GPU 0"));
  cudaFree(device_x);
  cudaFree(output.buffer);
  cudaStreamDestroy(stream);
}

TEST_F(CudaTest, ContextsShareTheWeights) {
  const Program program = StatefulLayer();
  const Context first = ContextOf(program, RNNVM_DEVICE_CUDA);
  const size_t one = GetStatistics().bytes_allocated;
  const Context second = ContextOf(program, RNNVM_DEVICE_CUDA);
  EXPECT_EQ(GetStatistics().bytes_allocated, 2 * one - program.bytes().size());
}

TEST_F(CudaTest, SaysWhenThereIsNoDeviceOrLibrary) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT_EQ(FailureToCreate(Totals()).status, RNNVM_UNAVAILABLE);
  EXPECT_THAT(FailureToCreate(Totals()).message,
              HasSubstr("no CUDA device was found"));
  setenv("RNNVM_CUDA_LIBRARY", "librnnvm_missing.so", 1);
  EXPECT_THAT(FailureToCreate(Totals()).message,
              HasSubstr("cannot load the CUDA back end"));
}

TEST_F(CudaTest, ThePluginRefusesARuntimeOfItsReleaseWithOtherHeaders) {
  void* plugin = dlopen(RNNVM_STAND_IN, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(plugin, nullptr);
  const auto create = reinterpret_cast<vm::cuda::CreateFunction>(
      dlsym(plugin, vm::cuda::kCreateSymbol));
  vm::Error error = {};
  EXPECT_EQ(create(rnnvm_version(), 0, &error, 0), nullptr);
  EXPECT_THAT(error.message, HasSubstr("Install both from one build"));
}

TEST_F(CudaTest, SaysWhenDeviceMemoryRunsOutAndRecovers) {
  const Program program = StatefulLayer();
  setenv("RNNVM_STAND_IN_MEMORY", "1000000", 1);
  EXPECT_EQ(FailureToCreate(program).status, RNNVM_OUT_OF_MEMORY);
  setenv("RNNVM_STAND_IN_MEMORY", "69000000", 1);
  Context context = ContextOf(program, RNNVM_DEVICE_CUDA);
  EXPECT_THAT(TryRun(context, {RandomTensor({20000, 2, 4}, 1)}).message(),
              HasSubstr("the GPU has no room"));
  const Tensor x = RandomTensor({3, 2, 4}, 1);
  ExpectClose(Outputs(context, {x}), Outputs(program, {x}));
}

}  // namespace
}  // namespace rnnvm::test
