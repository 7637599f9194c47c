#include "vm/backends/backend.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/cpu/blas_loader.h"
#include "kernels/cpu/blas_race.h"
#include "vm/backends/weight_cache.h"

namespace rnnvm::vm {
namespace {

class BackendTest : public testing::Test {
 protected:
  std::unique_ptr<Backend> Create(rnnvm_gemm gemm = RNNVM_GEMM_AUTO) {
    options_.gemm = gemm;
    return CreateBackend(options_, 0, weights_, error_);
  }

  // [rows, 1024] times [1024, 512].
  Request Product(int64_t rows, bool constant) {
    const auto matrix = [](int64_t height, int64_t width) {
      return Tensor{.present = true,
                    .rank = 2,
                    .sizes = {height, width},
                    .strides = {width, 1}};
    };
    tensors_ = {matrix(rows, 512), matrix(rows, 1024), matrix(1024, 512)};
    tensors_[matmul::kB].constant = constant;
    if (constant) tensors_[matmul::kB].data = b_.data();
    return {Opcode::kMatMul, {tensors_, {}, ints_, floats_}};
  }

  std::string KernelFor(Backend& backend, const Request& request) {
    Kernel kernel;
    EXPECT_TRUE(backend.Prepare(request, memory_, kernel, error_))
        << error_.message;
    return kernel.name;
  }

  rnnvm_options options_ = RNNVM_OPTIONS_INIT;
  WeightCache weights_;
  PlanMemory memory_;
  Error error_ = {};
  std::vector<float> b_ = std::vector<float>(1024 * 512);
  std::array<Tensor, 6> tensors_;
  std::array<int64_t, 1> ints_ = {};
  std::array<float, 2> floats_ = {};
};

TEST_F(BackendTest, AutoRacesLargeProductsAndChangingWeights) {
  const auto backend = Create();
  const auto winner = [](int64_t rows, bool is_prepacked) {
    return kernels::cpu::BlasIsFaster(
               kernels::cpu::RoutinesFor(platform::BestIsa()),
               {rows, 1024, 512, is_prepacked})
               ? "blas"
               : "packed";
  };
  EXPECT_EQ(KernelFor(*backend, Product(1024, true)), winner(1024, true));
  EXPECT_EQ(KernelFor(*backend, Product(1, false)), winner(1, false));
  EXPECT_EQ(KernelFor(*backend, Product(4, true)), "packed");
}

TEST_F(BackendTest, PackedNeverUsesOpenBlas) {
  const auto backend = Create(RNNVM_GEMM_PACKED);
  EXPECT_EQ(KernelFor(*backend, Product(1024, true)), "packed");
  EXPECT_EQ(KernelFor(*backend, Product(1024, false)), "packed");
}

TEST_F(BackendTest, ContextsSharePackedWeights) {
  KernelFor(*Create(), Product(1, true));
  EXPECT_EQ(weights_.bytes(), b_.size() * sizeof(float));
  KernelFor(*Create(), Product(7, true));
  EXPECT_EQ(weights_.bytes(), b_.size() * sizeof(float));
}

TEST_F(BackendTest, PrepackPacksAllThatAnyShapeNeeds) {
  const auto backend = Create();
  backend->BeginReserve();
  ASSERT_TRUE(backend->Prepack(Product(0, true), error_));
  const size_t packed = weights_.bytes();
  for (const int64_t rows : {1, 1024})
    EXPECT_EQ(KernelFor(*backend, Product(rows, true)), "packed");
  EXPECT_EQ(weights_.bytes(), packed);
}

TEST_F(BackendTest, ReportsFrozenPlanMemory) {
  memory_.Freeze();
  const auto backend = Create();
  Kernel kernel;
  for (int i = 0;
       i < 1000 && backend->Prepare(Product(1, true), memory_, kernel, error_);)
    ++i;
  EXPECT_EQ(error_.status, RNNVM_OUT_OF_MEMORY);
}

TEST_F(BackendTest, RefusesNoThreads) {
  options_.threads = 0;
  EXPECT_EQ(Create(), nullptr);
  EXPECT_EQ(error_.status, RNNVM_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace rnnvm::vm
