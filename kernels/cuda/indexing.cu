// Gathers and scatters. An element with a bad index is reported and skipped.

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::cuda {
namespace {

// `dense` is the output of a gather, or the updates of a scatter.
struct Indexing {
  // Moves `offset` along an axis of `data`, unless the index is bad.
  __device__ bool Seek(int axis, int64_t index, int64_t& offset) const {
    const int64_t size = data.sizes[axis];
    if (index < -size || index >= size) {
      Report(faults, Fault::Kind::kIndex, index, -size, size - 1);
      return false;
    }
    offset += (index < 0 ? index + size : index) * data.strides[axis];
    return true;
  }

  __device__ void Transfer(int64_t in_data, int64_t in_dense) const {
    if (gathers) return CopyElement(dense, in_dense, data, in_data);
    if (combiner == Function::kConstant)
      return CopyElement(data, in_data, dense, in_dense);
    WithNumericType(data.dtype, [&](auto zero) {
      using T = decltype(zero);
      T& value = ElementAt<T>(data, in_data);
      value = Apply(combiner, value, ElementAt<T>(dense, in_dense));
    });
  }

  Tensor data;
  Tensor indices;
  Tensor dense;
  FaultSink faults;
  bool gathers;
  Function combiner;  // kConstant to assign.
};

// A thread handles `together` indices in order. In a scatter indices may
// repeat, so one thread takes them all, and no two threads write one element.
struct Slices {
  __device__ void operator()(int64_t i) const {
    const int leading = io.indices.rank - 1;
    const auto depth = static_cast<int>(io.indices.sizes[leading]);
    const int64_t element = i % threads_per_slice;
    const int64_t first = i / threads_per_slice * together;
    for (int64_t slice = first; slice < first + together; ++slice) {
      const auto index = RowAt<int64_t>(io.indices, slice);
      int64_t offset = 0;
      for (int axis = 0; axis < depth; ++axis) {
        if (!io.Seek(axis, index[axis], offset)) return;
      }
      if (empty) continue;
      io.Transfer(offset + OffsetOf(io.data, element, depth, io.data.rank),
                  OffsetOf(io.dense, slice, 0, leading) +
                      OffsetOf(io.dense, element, leading, io.dense.rank));
    }
  }

  Indexing io;
  int64_t threads_per_slice;
  int64_t together;
  bool empty;  // Only the indices are checked.
};

struct Elements {
  __device__ void operator()(int64_t i) const {
    const int last = io.dense.rank - 1;
    for (int64_t flat = i * together; flat < (i + 1) * together; ++flat) {
      int64_t offset = OffsetOf(io.data, flat / io.dense.sizes[last], 0, last);
      if (!io.Seek(last,
                   ElementAt<int64_t>(io.indices, OffsetOf(io.indices, flat)),
                   offset))
        return;
      io.Transfer(offset, OffsetOf(io.dense, flat));
    }
  }

  Indexing io;
  int64_t together;
};

Indexing Reading(const Call& call, Launcher& launcher) {
  return {call.tensors[gather::kData], call.tensors[gather::kIndices],
          call.tensors[gather::kOut], launcher.Faults(), true};
}

Indexing Updating(const Call& call, Launcher& launcher) {
  return {call.tensors[scatter::kData],
          call.tensors[scatter::kIndices],
          call.tensors[scatter::kUpdates],
          launcher.Faults(),
          false,
          scatter::CombinerOf(call.ints[scatter::kMode])};
}

void TransferSlices(const Indexing& io, Launcher& launcher) {
  const int64_t slices = RowsOf(io.indices);
  if (slices == 0) return;
  const int64_t threads = std::max<int64_t>(io.dense.Count() / slices, 1);
  ForEach(launcher, io.gathers ? slices * threads : threads,
          Slices{io, threads, io.gathers ? 1 : slices, io.dense.Count() == 0});
}

}  // namespace

void Gather(const Call& call, Launcher& launcher) {
  TransferSlices(Reading(call, launcher), launcher);
}
void Scatter(const Call& call, Launcher& launcher) {
  TransferSlices(Updating(call, launcher), launcher);
}

void GatherElements(const Call& call, Launcher& launcher) {
  ForEach(launcher, call.tensors[gather::kOut].Count(),
          Elements{Reading(call, launcher), 1});
}

void ScatterElements(const Call& call, Launcher& launcher) {
  const Tensor& updates = call.tensors[scatter::kUpdates];
  ForEach(launcher, RowsOf(updates),
          Elements{Updating(call, launcher), updates.sizes[updates.rank - 1]});
}

}  // namespace rnnvm::kernels::cuda
