#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <vector>

#include "tests/cuda/stand_in/device.h"

inline namespace cuda_stand_in {

struct BlasHandle {
  int gpu = UseCurrentGpu();
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

// op(X) of a batch of column-major matrices.
struct Operand {
  int64_t StoredRows() const { return transposed ? columns : rows; }
  int64_t StoredColumns() const { return transposed ? rows : columns; }
  int64_t MatrixFloats() const {
    return (StoredColumns() - 1) * leading + StoredRows();
  }
  int64_t Floats(int batch) const {
    return (batch - 1) * stride + MatrixFloats();
  }

  float At(int64_t matrix, int64_t row, int64_t column) const {
    return data[matrix * stride +
                (transposed ? row * leading + column : column * leading + row)];
  }

  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
  bool transposed;
};

bool Overlap(const Operand& a, const Operand& b, int batch) {
  return a.data < b.data + b.Floats(batch) && b.data < a.data + a.Floats(batch);
}

bool OnDevice(const Operand& a, const Operand& b, const Operand& c, int batch) {
  return std::ranges::all_of(std::array{a, b, c}, [&](const Operand& x) {
    return x.stride >= 0 &&
           DeviceMemory::Get().Holds(x.data, x.Floats(batch) * sizeof(float));
  });
}

cublasStatus_t Invalid(const char* contract) {
  Refuse(cudaErrorInvalidValue, contract);
  return CUBLAS_STATUS_INVALID_VALUE;
}

// In double, since the order of cuBLAS's sums is unknown.
void Multiply(const Operand& a, const Operand& b, const Operand& c, int batch,
              float alpha, float beta) {
  std::vector<double> sums(c.rows);
  for (int64_t matrix = 0; matrix < batch; ++matrix) {
    for (int64_t column = 0; column < c.columns; ++column) {
      std::ranges::fill(sums, 0);
      if (a.transposed) {
        for (int64_t row = 0; row < c.rows; ++row) {
          for (int64_t k = 0; k < a.columns; ++k)
            sums[row] += double{a.At(matrix, row, k)} * b.At(matrix, k, column);
        }
      } else {
        for (int64_t k = 0; k < a.columns; ++k) {
          const double factor = b.At(matrix, k, column);
          for (int64_t row = 0; row < c.rows; ++row)
            sums[row] += a.At(matrix, row, k) * factor;
        }
      }
      float* out =
          const_cast<float*>(c.data) + matrix * c.stride + column * c.leading;
      for (int64_t row = 0; row < c.rows; ++row)
        out[row] = static_cast<float>(alpha * sums[row] +
                                      (beta == 0 ? 0 : beta * out[row]));
    }
  }
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess)
    return CUBLAS_STATUS_NOT_INITIALIZED;
  const auto lock = Lock();
  ++Counts().blas_handles_made;
  *handle = new BlasHandle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  cudaDeviceSynchronize();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t /*mode*/) {
  return handle != nullptr ? CUBLAS_STATUS_SUCCESS
                           : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {.gpu = handle->gpu, .stream = stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* memory,
                                  size_t bytes) {
  const auto lock = Lock();
  handle->has_workspace = reinterpret_cast<uintptr_t>(memory) % 256 == 0 &&
                          DeviceMemory::Get().Holds(memory, bytes);
  return handle->has_workspace
             ? CUBLAS_STATUS_SUCCESS
             : Invalid(
                   "a workspace must be device memory, aligned to 256 bytes");
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return cudaGetErrorString(
      status == CUBLAS_STATUS_SUCCESS ? cudaSuccess : cudaErrorInvalidValue);
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k,
                           const float* alpha, const float* a, int lda,
                           const float* b, int ldb, const float* beta, float* c,
                           int ldc) {
  return cublasSgemmStridedBatched(handle, transa, transb, m, n, k, alpha, a,
                                   lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

cublasStatus_t cublasSgemmStridedBatched(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
    int m, int n, int k, const float* alpha, const float* a, int lda,
    int64_t stride_a, const float* b, int ldb, int64_t stride_b,
    const float* beta, float* c, int ldc, int64_t stride_c, int batch) {
  const auto lock = Lock();
  const Operand left = {a, m, k, lda, stride_a, transa == CUBLAS_OP_T};
  const Operand right = {b, k, n, ldb, stride_b, transb == CUBLAS_OP_T};
  const Operand out = {c, m, n, ldc, stride_c, false};
  if (handle->gpu != UseCurrentGpu())
    return Invalid("the handle is not of the current GPU");
  if (m < 0 || n < 0 || k < 0 || batch < 0) return Invalid("a negative size");
  for (const Operand& x : {left, right, out}) {
    if (x.leading < std::max<int64_t>(1, x.StoredRows()))
      return Invalid("a leading dimension is below the stored rows");
  }
  // With k = 0, real releases have left the result unwritten.
  if (m == 0 || n == 0 || k == 0 || batch == 0) return CUBLAS_STATUS_SUCCESS;
  if (DeviceMemory::Get().InRange(alpha) || DeviceMemory::Get().InRange(beta))
    return Invalid("alpha and beta belong on the host");
  if (!OnDevice(left, right, out, batch))
    return Invalid("a matrix is not within device memory");
  if (batch > 1 && stride_c < out.MatrixFloats())
    return Invalid("the results of a batch overlap");
  // Windows on one buffer may interleave, but dense matrices cannot.
  if (ldc == m && batch == 1 &&
      ((lda == left.StoredRows() && Overlap(out, left, 1)) ||
       (ldb == right.StoredRows() && Overlap(out, right, 1)))) {
    return Invalid("the result overlaps an operand");
  }
  if (IsCapturing(handle->stream) && !handle->has_workspace)
    return Invalid("without a workspace, a captured call allocates");
  const cudaError_t status =
      Enqueue(handle->stream, [=, alpha = *alpha, beta = *beta] {
        if (!OnDevice(left, right, out, batch))
          return Crash(cudaErrorIllegalAddress,
                       "a matrix was freed before its product ran");
        Multiply(left, right, out, batch, alpha, beta);
      });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                               : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace cuda_stand_in
