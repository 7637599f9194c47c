// The back end beside other threads, processes, GPUs and captures, and what a
// call costs.

#include <gmock/gmock.h>

#include <cstdio>
#include <optional>
#include <thread>

#include "tests/cuda/fixture.h"

namespace rnnvm::test {
namespace {

using testing::HasSubstr;

// Runs calls of these lengths on both contexts, and counts the replays.
int64_t ReplaysOf(Context& gpu, Context& cpu, const Sizes& lengths) {
  const int64_t before = GetStatistics().graph_launches;
  int seed = 0;
  for (const int64_t steps : lengths) {
    const Tensor x = RandomTensor({steps, 2, 4}, ++seed);
    ExpectClose(Outputs(gpu, {x}), Outputs(cpu, {x}));
  }
  return GetStatistics().graph_launches - before;
}

class CudaLayerTest : public CudaTest {
 protected:
  Program program_ = StatefulLayer();
  Context gpu_ = ContextOf(program_, RNNVM_DEVICE_CUDA);
  Context cpu_ = ContextOf(program_);
};

TEST_F(CudaLayerTest, ASpoiledRecordingRunsUncapturedAndIsTriedAgain) {
  DuringNextCapture([] { std::thread(cudaDeviceSynchronize).join(); });
  EXPECT_EQ(ReplaysOf(gpu_, cpu_, {5, 5}), 0);
  EXPECT_EQ(ReplaysOf(gpu_, cpu_, {5, 5}), 2);
}

TEST_F(CudaLayerTest, ClosingAContextSpoilsNoCaptureAndKeepsItsHandles) {
  std::optional<Context> other = ContextOf(program_, RNNVM_DEVICE_CUDA);
  DuringNextCapture([&] { std::thread([&] { other.reset(); }).join(); });
  EXPECT_EQ(ReplaysOf(gpu_, cpu_, {5, 5}), 1);
  ASSERT_FALSE(other);
  const int64_t made = GetStatistics().blas_handles_made;
  other = ContextOf(program_, RNNVM_DEVICE_CUDA);
  EXPECT_EQ(GetStatistics().blas_handles_made, made);
}

TEST_F(CudaLayerTest, GraphsAreKeptByShapeUntilMemoryMoves) {
  EXPECT_EQ(ReplaysOf(gpu_, cpu_, {9, 3, 5}), 0);
  EXPECT_EQ(ReplaysOf(gpu_, cpu_, {3, 9, 5, 9, 3, 5, 5, 3}), 8);
  EXPECT_EQ(ReplaysOf(gpu_, cpu_, {300, 3, 9, 300, 5, 3}), 5);
}

TEST_F(CudaTest, AReplayGivesTheSizesThatItsLoopComputed) {
  const Program program = Compile([](ir::Builder& b) {
    const ir::Value x = b.AddInput("x", DType::kF32, {b.Size("T"), 2, 4});
    const auto twice = [&](const ir::Expr& /*step*/, const ir::Values& held) {
      return ir::LoopStep{
          .carried = {b.Concat({held[0], b.Add(held[0], held[0])}, 0)}};
    };
    b.AddOutput("y", b.Loop(b.Size("T"), 1, {x}, twice).carried[0]);
  });
  Context gpu = ContextOf(program, RNNVM_DEVICE_CUDA);
  Context cpu = ContextOf(program);
  EXPECT_EQ(ReplaysOf(gpu, cpu, {4, 2, 4, 2, 4, 2}), 4);
}

TEST_F(CudaLayerTest, RefusesACapturingStreamAndLeavesItsCaptureSound) {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  void* x = nullptr;
  cudaMalloc(&x, 24 * sizeof(float));
  const rnnvm_input input = {x, RNNVM_F32, 3, {3, 2, 4}};
  rnnvm_output output = {};
  rnnvm_error error = {};
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  EXPECT_EQ(
      rnnvm_run_on_device(gpu_.get(), &input, 1, &output, 1, stream, &error),
      RNNVM_INVALID_ARGUMENT);
  EXPECT_THAT(error.message, HasSubstr("the stream is capturing"));
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  cudaFree(x);
  cudaStreamDestroy(stream);
}

TEST_F(CudaLayerTest, SaysWhyAForkedChildHasNoGpu) {
  EXPECT_EXIT(
      {
        std::fputs(FailureToCreate(program_).message, stderr);
        std::_Exit(0);
      },
      testing::ExitedWithCode(0), "initialization error.*forked");
}

TEST_F(CudaTest, SaysAtCreationThatThereIsNoCodeForTheGpu) {
  setenv("RNNVM_STAND_IN_CAPABILITY", "61", 1);
  EXPECT_THAT(FailureToCreate(Totals()).message,
              HasSubstr("-DCMAKE_CUDA_ARCHITECTURES=61"));
}

TEST_F(CudaTest, TheSecondGpuLeavesTheFirstAlone) {
  ResetDevice();
  const Program program = StatefulLayer();
  {
    Context gpu = *program.CreateContext(OptionsFor(RNNVM_GPU(1)));
    Context cpu = ContextOf(program);
    EXPECT_EQ(ReplaysOf(gpu, cpu, {4, 4, 4}), 2);
    Context clone = *gpu.Clone();
    ReplaysOf(clone, cpu, {4});
  }
  EXPECT_TRUE(IsInitialized(1));
  EXPECT_FALSE(IsInitialized(0));
  EXPECT_THAT(FailureToCreate(program, RNNVM_GPU(2)).message,
              HasSubstr("there is no GPU 2: CUDA sees 2"));
}

TEST_F(CudaTest, ACloneStaysOnItsGpuAndTheCallerOnItsOwn) {
  ResetDevice();
  const Program program = Totals();
  cudaSetDevice(0);
  Context context = ContextOf(program, RNNVM_DEVICE_CUDA);
  cudaSetDevice(1);
  Context clone = *context.Clone();
  const rnnvm_input on_host = {&clone, RNNVM_I64, 1, {1}};
  rnnvm_output output = {};
  rnnvm_error error = {};
  rnnvm_run_on_device(clone.get(), &on_host, 1, &output, 1, nullptr, &error);
  EXPECT_THAT(error.message, HasSubstr("not in the memory of GPU 0"));
  EXPECT_EQ(Step(clone, {2}), Floats{102});
  int current = 0;
  cudaGetDevice(&current);
  EXPECT_EQ(current, 1);
}

TEST_F(CudaTest, ACallWaitsOnceAndCopiesOnlyPinnedMemory) {
  const Program program = Compile([](ir::Builder& b) {
    const ir::Value picks = b.AddInput("picks", DType::kI64, {b.Size("B")});
    const ir::Value picked = b.Gather(b.Floats({3}, {0, 1, 2}), picks, 0);
    b.AddOutput("picked", picked);
    b.AddOutput("doubled", b.Add(picked, picked));
  });
  const int64_t pageable = GetStatistics().pageable_copies;
  Context gpu = ContextOf(program, RNNVM_DEVICE_CUDA);
  // The second outgrows the first pinned block.
  for (const int64_t count : {2, 200000}) {
    Tensor picks = Integers({count}, Floats(count, 1));
    picks.values.back() = 2;
    // Memory may grow in the first two calls.
    for (int call = 0; call < 2; ++call) Outputs(gpu, {picks});
    const int64_t waits = GetStatistics().waits;
    ExpectClose(Outputs(gpu, {picks}), Outputs(program, {picks}));
    EXPECT_EQ(GetStatistics().waits - waits, 1);
  }
  EXPECT_EQ(GetStatistics().pageable_copies, pageable);
}

TEST_F(CudaTest, TensorsLargerThanThePinnedMemoryGoInPieces) {
  const Program program = Compile([](ir::Builder& b) {
    b.AddOutput("y", b.AddInput("x", DType::kF32, {b.Size("N")}));
  });
  Tensor x = {{9 << 20}, Floats(9 << 20)};
  for (size_t i = 0; i < x.values.size(); ++i)
    x.values[i] = static_cast<float>(i);
  EXPECT_TRUE(Outputs(program, {x}, RNNVM_DEVICE_CUDA).at(0).values ==
              x.values);
}

TEST_F(CudaTest, RowsAreSelectedReadAndSetBetweenReplays) {
  Context gpu = ContextOf(Totals(), RNNVM_DEVICE_CUDA);
  for (int call = 0; call < 3; ++call) Step(gpu, {1, 2});
  ASSERT_TRUE(gpu.SelectRows({1, -1, 0}));
  EXPECT_EQ(Step(gpu, {0, 0, 0}), (Floats{106, 100, 103}));
  ASSERT_TRUE(gpu.SelectRows({2, 1}));
  Floats totals(2);
  rnnvm_output value = {totals.data(), sizeof(float) * totals.size()};
  ASSERT_TRUE(gpu.GetState("total", value));
  EXPECT_EQ(totals, (Floats{103, 100}));
  totals = {7, 8};
  ASSERT_TRUE(gpu.SetState("total", Input(totals, {2})));
  totals.assign(2, 0);  // The call has read it.
  EXPECT_EQ(Step(gpu, {1, 1}), (Floats{8, 9}));
}

TEST_F(CudaTest, ThePersistentKernelStopsAtEachRowsLength) {
  setenv("RNNVM_CUDA_PERSISTENT", "1", 1);
  for (const int64_t units : {3, 32, 33, 96}) {
    for (const bool reverse : {false, true}) {
      const Program program = Compile([&](ir::Builder& b) {
        ir::RecurrentLayer layer =
            Layer(b, cell::kLstm,
                  b.AddInput("x", DType::kF32, {b.Size("T"), 3, 4}), units);
        layer.lengths = b.AddInput("lengths", DType::kI64, {3});
        layer.reverse = reverse;
        const ir::RecurrentResult result = b.Recurrence(layer);
        b.AddOutput("y", result.y);
        b.AddOutput("h", result.h);
      });
      const std::vector inputs = {RandomTensor({9, 3, 4}, 1),
                                  Integers({3}, {9, 0, 2})};
      const int64_t before = GetStatistics().barriers;
      ExpectClose(Outputs(program, inputs, RNNVM_DEVICE_CUDA),
                  Outputs(program, inputs, RNNVM_DEVICE_REFERENCE));
      EXPECT_EQ(GetStatistics().barriers - before, 2 * (9 + 2));
    }
  }
}

}  // namespace
}  // namespace rnnvm::test
