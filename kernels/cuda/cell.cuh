// The gate arithmetic of one unit, for the step instructions and whole layers.

#ifndef RNNVM_KERNELS_CUDA_CELL_CUH_
#define RNNVM_KERNELS_CUDA_CELL_CUH_

#include <cstdint>

#include "kernels/cuda/elements.cuh"
#include "kernels/reference/cell_math.h"

namespace rnnvm::kernels::cuda {

// A matrix of floats. A vector is one row that every row repeats.
struct Plane {
  static Plane Of(const Tensor& tensor) {
    if (!tensor.present) return {};
    const int last = tensor.rank - 1;
    return {static_cast<float*>(tensor.data),
            last > 0 ? tensor.strides[last - 1] : 0, tensor.strides[last]};
  }

  __device__ float& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  float* data = nullptr;  // Null if it is absent.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

struct Lengths {
  static Lengths Of(const Tensor& tensor) {
    return {static_cast<const int64_t*>(tensor.data), tensor.strides[0]};
  }

  __device__ bool Live(int64_t row, int64_t step) const {
    return data == nullptr || step < data[row * stride];
  }

  // How many of the first `steps` are live.
  __device__ int64_t LiveSteps(int64_t row, int64_t steps) const {
    if (Live(row, steps)) return steps;
    return Live(row, 0) ? data[row * stride] : 0;
  }

  const int64_t* data = nullptr;
  int64_t stride = 0;
};

// The result of a GEMM whose bias is still to be added.
struct Gates {
  __device__ float operator()(int64_t row, int64_t column) const {
    return gemm(row, column) + Bias(column);
  }
  __device__ float Bias(int64_t column) const {
    return bias.data != nullptr ? bias(0, column) : 0;
  }

  Plane gemm;
  Plane bias;
};

// The operands that change from step to step.
struct CellState {
  Gates gx;
  Gates gh;
  Plane h;
  Plane c;
  Plane candidate;
};

struct Cell {
  static Cell Of(const Call& call, int64_t units,
                 const Tensor& peepholes = {}) {
    return {call.ints[cell::kKind], units, CellActivations::Of(call),
            Plane::Of(peepholes)};
  }

  __device__ float Sum(const CellState& state, int index, int64_t row,
                       int64_t unit) const {
    const int64_t column = index * units + unit;
    return state.gx(row, column) + state.gh(row, column);
  }

  __device__ float Reset(const CellState& state, int64_t row,
                         int64_t unit) const {
    return apply.Gate(Sum(state, 0, row, unit));
  }

  // The result of the cell. For an LSTM this also updates c.
  __device__ float Next(const CellState& state, int64_t row,
                        int64_t unit) const {
    switch (static_cast<cell::Kind>(kind)) {
      case cell::kRnn:
        return apply.Gate(Sum(state, 0, row, unit));
      case cell::kLstm:
      case cell::kLstmCoupled:
        return NextOfLstm(state, row, unit);
      case cell::kGru:
      case cell::kGruResetBefore:
        return NextOfGru(state, row, unit);
      case cell::kKindCount:
        break;
    }
    return 0;
  }

  __device__ float NextOfGru(const CellState& state, int64_t row,
                             int64_t unit) const {
    const float hidden =
        kind == cell::kGruResetBefore
            ? state.candidate(row, unit)
            : Reset(state, row, unit) * state.gh(row, 2 * units + unit);
    return GruUnit(apply, Sum(state, 1, row, unit),
                   state.gx(row, 2 * units + unit) + hidden,
                   state.h(row, unit));
  }

  __device__ float NextOfLstm(const CellState& state, int64_t row,
                              int64_t unit) const {
    const auto gate = [&](int k) { return Sum(state, k, row, unit); };
    const auto peek = [&](int k, float c) {
      return peepholes.data != nullptr ? peepholes(k, unit) * c : 0;
    };
    float c = state.c(row, unit);
    const float h = LstmUnit(apply, kind == cell::kLstmCoupled, gate, peek, c);
    state.c(row, unit) = c;
    return h;
  }

  int64_t kind;
  int64_t units;
  CellActivations apply;
  Plane peepholes;
};

// Where the result of a step goes: see `advance` in operands.h.
struct Destination {
  __device__ void Store(int64_t row, int64_t unit, bool live,
                        float value) const {
    if (live) h(row, unit) = value;
    if (y.data != nullptr) y(row, unit) = live ? value : padding;
  }

  Plane h;
  Plane y;
  float padding = 0;
};

// One step of a cell, with a thread for each unit of each row.
struct CellOperation {
  __device__ void operator()(int64_t i) const {
    const int64_t row = i / cell.units;
    const int64_t unit = i % cell.units;
    const bool live = lengths.Live(row, step);
    float value = 0;
    if (live)
      value = resets ? cell.Reset(state, row, unit) * state.h(row, unit)
                     : cell.Next(state, row, unit);
    if (next.data == nullptr) return destination.Store(row, unit, live, value);
    next(row, unit) = value;
  }

  Cell cell;
  CellState state;
  Plane next;  // If it is absent, the step also advances to `destination`.
  Lengths lengths;
  int64_t step = 0;
  bool resets = false;  // It is GruReset.
  Destination destination;
};

struct AdvanceOperation {
  __device__ void operator()(int64_t i) const {
    destination.Store(i / width, i % width, lengths.Live(i / width, step),
                      next(i / width, i % width));
  }

  Destination destination;
  Plane next;
  Lengths lengths;
  int64_t step;
  int64_t width;
};

}  // namespace rnnvm::kernels::cuda

#endif  // RNNVM_KERNELS_CUDA_CELL_CUH_
