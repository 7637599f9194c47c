// Spreads an operation over the threads of a GPU.

#ifndef RNNVM_KERNELS_CUDA_GRID_CUH_
#define RNNVM_KERNELS_CUDA_GRID_CUH_

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/launcher.h"

namespace rnnvm::kernels::cuda {

inline constexpr int kBlockThreads = 128;
// Enough to fill any device. Threads loop over what is left.
inline constexpr int64_t kMaxBlocks = 1 << 14;

#ifdef __CUDACC__
// The dynamic shared memory of the block. A host compiler cannot declare it.
__device__ inline void* SharedMemory() {
  extern __shared__ __align__(16) int64_t shared_words[];
  return shared_words;
}
#define RNNVM_UNROLL _Pragma("unroll")
#else
#define RNNVM_UNROLL
#endif

template <typename Operation>
struct Job {
  Operation operation;
  int64_t count;
};

template <typename Operation>
__global__ void EachElement(const __grid_constant__ Job<Operation> job) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
       i < job.count; i += threads)
    job.operation(i);
}

// Calls operation(i) for each i below `count`, in any order.
template <typename Operation>
void ForEach(Launcher& launcher, int64_t count, const Operation& operation) {
  if (count == 0) return;  // An empty grid does not launch.
  const int64_t blocks =
      std::min((count + kBlockThreads - 1) / kBlockThreads, kMaxBlocks);
  launcher.Launch(EachElement<Operation>, static_cast<int>(blocks),
                  kBlockThreads, 0, Job<Operation>{operation, count});
}

// The threads that work on one row: a single thread, or a whole block.
struct Team {
  // An all-reduce over the team, of values of at most 8 bytes.
  template <typename T, typename Join>
  __device__ T Reduce(T value, const Join& join) const {
    if (size == 1) return value;
    T* values = static_cast<T*>(SharedMemory());
    values[rank] = value;
    __syncthreads();
    for (int half = size / 2; half > 0; half /= 2) {
      if (rank < half) values[rank] = join(values[rank], values[rank + half]);
      __syncthreads();
    }
    value = values[0];
    __syncthreads();  // Before the next reduction overwrites it.
    return value;
  }

  int rank;
  int size;
};

template <typename Operation>
struct Alone {
  __device__ void operator()(int64_t row) const { operation(row, Team{0, 1}); }

  Operation operation;
};

template <typename Operation>
__global__ void EachRow(const __grid_constant__ Job<Operation> job) {
  const Team team = {static_cast<int>(threadIdx.x), kBlockThreads};
  for (int64_t row = blockIdx.x; row < job.count; row += gridDim.x)
    job.operation(row, team);
}

// Calls operation(row, team) for each row, on every member of a team.
template <typename Operation>
void ForEachRow(Launcher& launcher, int64_t rows, int64_t length,
                const Operation& operation) {
  if (rows == 0 || length < kBlockThreads)
    return ForEach(launcher, rows, Alone<Operation>{operation});
  launcher.Launch(EachRow<Operation>,
                  static_cast<int>(std::min(rows, kMaxBlocks)), kBlockThreads,
                  kBlockThreads * sizeof(int64_t),
                  Job<Operation>{operation, rows});
}

// Keeps the fault unless there is one already.
__device__ inline void Report(const FaultSink& sink, Fault::Kind kind,
                              int64_t value, int64_t low, int64_t high) {
  if (atomicCAS(&sink.record->kind, 0, static_cast<int>(kind)) != 0) return;
  sink.record->site = sink.site;
  sink.record->value = value;
  sink.record->low = low;
  sink.record->high = high;
}

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_GRID_CUH_
