// Plants faults, to show that the stand-in would catch them in the back end.

#include <cublas_v2.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace {

constexpr int kCount = 8;
using Values = std::array<float, kCount>;

struct Arguments {
  float* data;
  bool has_barrier = true;
};

__global__ void Reverse(Arguments arguments) {
  auto* shared = static_cast<float*>(SharedMemory());
  shared[threadIdx.x] = arguments.data[threadIdx.x];
  if (arguments.has_barrier) __syncthreads();
  arguments.data[threadIdx.x] = shared[blockDim.x - 1 - threadIdx.x];
}

__global__ void WaitInOneThread(Arguments /*arguments*/) {
  if (threadIdx.x == 0) __syncthreads();
}

[[gnu::no_sanitize_address]] __global__ void WritePastTheEnd(
    Arguments arguments) {
  arguments.data[kCount] = 1;
}

class StandInTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking),
              cudaSuccess);
    ASSERT_EQ(cublasCreate(&blas_), CUBLAS_STATUS_SUCCESS);
    cublasSetStream(blas_, stream_);
    for (float** memory : {&data_, &product_})
      ASSERT_EQ(cudaMalloc(reinterpret_cast<void**>(memory), sizeof(Values)),
                cudaSuccess);
    std::iota(host_.begin(), host_.end(), 1);
    ASSERT_EQ(cudaMemcpyAsync(data_, host_.data(), sizeof(host_),
                              cudaMemcpyHostToDevice, stream_),
              cudaSuccess);
  }

  void TearDown() override {
    cudaFree(data_);
    cudaFree(product_);
    cublasDestroy(blas_);
    cudaStreamDestroy(stream_);
    ResetDevice();
  }

  cudaError_t Launch(void (*kernel)(Arguments), Arguments arguments,
                     unsigned threads = kCount,
                     size_t shared_bytes = sizeof(Values)) {
    void* pointer = &arguments;
    return cudaLaunchKernel(kernel, dim3(1), dim3(threads), &pointer,
                            shared_bytes, stream_);
  }

  Values Read(const float* memory) {
    Values values = {};
    cudaMemcpyAsync(values.data(), memory, sizeof(values),
                    cudaMemcpyDeviceToHost, stream_);
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
    return values;
  }

  // The 4 by 2 matrix at `a` times the first 2 by 2 of data_.
  cublasStatus_t Multiply(const float* a, int lda) {
    const float one = 1;
    const float zero = 0;
    return cublasSgemm(blas_, CUBLAS_OP_N, CUBLAS_OP_N, 4, 2, 2, &one, a, lda,
                       data_, 2, &zero, product_, 4);
  }

  cudaStream_t stream_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  float* data_ = nullptr;
  float* product_ = nullptr;
  Values host_ = {};
};

TEST_F(StandInTest, MultipliesColumnMajorAndCatchesAWrongLeadingDimension) {
  EXPECT_EQ(Multiply(data_, 4), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(Read(product_), (Values{11, 14, 17, 20, 23, 30, 37, 44}));
  EXPECT_EQ(Multiply(data_, 2), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(Multiply(data_, 5), CUBLAS_STATUS_INVALID_VALUE);
}

TEST_F(StandInTest, CatchesAHostPointer) {
  EXPECT_EQ(Multiply(host_.data(), 4), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cudaMemcpyAsync(data_, host_.data(), 4, cudaMemcpyDeviceToDevice,
                            stream_),
            cudaErrorInvalidValue);
#if __has_builtin(__builtin_clear_padding)
  EXPECT_EQ(Launch(Reverse, {host_.data()}), cudaErrorIllegalAddress);
#endif
}

TEST_F(StandInTest, TheHostCannotTouchDeviceMemory) {
  EXPECT_DEATH(*static_cast<volatile float*>(data_) = 1, "");
}

TEST_F(StandInTest, CatchesAMissingBarrier) {
  ASSERT_EQ(Launch(Reverse, {data_}), cudaSuccess);
  EXPECT_EQ(Read(data_), (Values{8, 7, 6, 5, 4, 3, 2, 1}));
  ASSERT_EQ(Launch(Reverse, {.data = data_, .has_barrier = false}),
            cudaSuccess);
  EXPECT_TRUE(std::ranges::any_of(
      Read(data_), [](float value) { return std::isnan(value); }));
}

TEST_F(StandInTest, CatchesADivergentBarrier) {
  ASSERT_EQ(Launch(WaitInOneThread, {data_}), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorLaunchFailure);
}

TEST_F(StandInTest, CatchesAnOverrun) {
  ASSERT_EQ(Launch(WritePastTheEnd, {data_}, 1, 0), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorIllegalAddress);
}

TEST_F(StandInTest, NothingRunsBeforeItIsWaitedFor) {
  Values values = {};
  cudaMemcpyAsync(values.data(), data_, sizeof(values), cudaMemcpyDeviceToHost,
                  stream_);
  cudaStreamSynchronize(nullptr);
  EXPECT_EQ(values, Values());
  cudaStreamSynchronize(stream_);
  EXPECT_EQ(values, host_);
}

TEST_F(StandInTest, EnforcesLaunchLimits) {
  EXPECT_EQ(Launch(Reverse, {data_}, 0), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Launch(Reverse, {data_}, 1025), cudaErrorInvalidConfiguration);
  EXPECT_EQ(Launch(Reverse, {data_}, kCount, 49 << 10), cudaErrorInvalidValue);
}

TEST_F(StandInTest, EnforcesTheRulesOfCapture) {
  EXPECT_NE(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeThreadLocal),
            cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
            cudaSuccess);
  EXPECT_EQ(Multiply(data_, 4), CUBLAS_STATUS_INVALID_VALUE);  // No workspace.
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream_, &graph),
            cudaErrorStreamCaptureInvalidated);
}

}  // namespace
