// A host stand-in for the part of cuBLAS that the back end uses. Matrices are
// column-major, and a call that breaks a contract fails and says why.

#ifndef RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUBLAS_V2_H_
#define RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUBLAS_V2_H_

#include <cuda_runtime.h>

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.

#pragma GCC visibility push(default)

inline namespace cuda_stand_in {

enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_NOT_INITIALIZED = 1,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_EXECUTION_FAILED = 13,
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasMath_t { CUBLAS_DEFAULT_MATH };
using cublasHandle_t = struct BlasHandle*;

cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* memory,
                                  size_t bytes);
const char* cublasGetStatusString(cublasStatus_t status);

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k,
                           const float* alpha, const float* a, int lda,
                           const float* b, int ldb, const float* beta, float* c,
                           int ldc);
cublasStatus_t cublasSgemmStridedBatched(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
    int m, int n, int k, const float* alpha, const float* a, int lda,
    int64_t stride_a, const float* b, int ldb, int64_t stride_b,
    const float* beta, float* c, int ldc, int64_t stride_c, int batch);

}  // namespace cuda_stand_in

#pragma GCC visibility pop

// NOLINTEND(readability-identifier-naming)

#endif  // RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUBLAS_V2_H_
