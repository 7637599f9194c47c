// One direction of a layer. A single GEMM covers the inputs of all steps.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/cell.cuh"
#include "kernels/cuda/kernels.h"

namespace rnnvm::kernels::cuda {
namespace {

// The first step of a layer, and the strides that lead to the others.
struct Layer {
  __host__ __device__ CellOperation StepAt(int64_t i) const {
    CellOperation result = first;
    result.step = reverse ? steps - 1 - i : i;
    result.state.gx.gemm.data += result.step * gx_stride;
    if (result.destination.y.data != nullptr)
      result.destination.y.data += result.step * y_stride;
    return result;
  }

  CellOperation first;
  int64_t steps;
  int64_t gx_stride;
  int64_t y_stride;
  bool reverse;
};

struct PersistentLayer {
  Layer layer;
  Plane r;
};

constexpr int kMaxPersistentThreads = 512;

// R, then gh, h and c of one sequence.
size_t PersistentBytes(int64_t units, int64_t columns) {
  return sizeof(float) * (units * columns + columns + 2 * units);
}

// A block runs one sequence from start to end, with the recurrent weights and
// the state in shared memory. Blocks never wait for each other.
__global__ void __launch_bounds__(kMaxPersistentThreads)
    Persist(const __grid_constant__ PersistentLayer job) {
  const CellOperation& first = job.layer.first;
  const auto units = static_cast<int>(first.cell.units);
  const int columns = cell::GateCount(first.cell.kind) * units;
  const bool has_c = cell::IsLstm(first.cell.kind);
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const int64_t row = blockIdx.x;
  float* r = static_cast<float*>(SharedMemory());
  float* gh = r + units * columns;
  float* h = gh + columns;
  float* c = h + units;
  for (int i = thread; i < units * columns; i += threads)
    r[i] = job.r(i / columns, i % columns);
  for (int unit = thread; unit < units; unit += threads) {
    h[unit] = first.state.h(row, unit);
    if (has_c) c[unit] = first.state.c(row, unit);
  }
  __syncthreads();

  for (int64_t i = 0; i < job.layer.steps; ++i) {
    CellOperation step = job.layer.StepAt(i);
    step.state.gh.gemm = {gh, 0, 1};
    step.state.h = step.destination.h = {h, 0, 1};
    step.state.c = {c, 0, 1};
    // Neighbouring threads read neighbouring weights, and so different banks.
    const bool live = step.lengths.Live(row, step.step);
    for (int column = thread; live && column < columns; column += threads) {
      float sum = 0;
      for (int k = 0; k < units; ++k) sum += h[k] * r[k * columns + column];
      gh[column] = sum;
    }
    __syncthreads();
    for (int unit = thread; unit < units; unit += threads) {
      step.destination.Store(row, unit, live,
                             live ? step.cell.Next(step.state, row, unit) : 0);
    }
    __syncthreads();
  }

  for (int unit = thread; unit < units; unit += threads) {
    first.state.h(row, unit) = h[unit];
    if (has_c) first.state.c(row, unit) = c[unit];
  }
}

Tensor ScratchMatrix(Launcher& launcher, int64_t rows, int64_t columns) {
  return launcher.Scratch({.rank = 2, .sizes = {rows, columns}});
}

// Each step is a GEMM and a cell kernel. A projection adds one more of each.
void RunStepwise(const Call& call, Layer layer, const Tensor& r,
                 Launcher& launcher) {
  const Tensor& state = call.tensors[recurrence::kH];
  const int64_t batch = state.sizes[0];
  const int64_t units = layer.first.cell.units;
  const Tensor projection =
      Multiplicand(call.tensors[recurrence::kProjection],
                   call.tensors[recurrence::kProjectionScale], launcher);
  // cuBLAS must be able to read h where it is.
  const bool staged = state.strides[1] != 1 ||
                      state.strides[0] < state.sizes[1] ||
                      state.strides[0] > INT32_MAX;
  const Tensor h = staged ? launcher.Dense(state, {}) : state;
  const Tensor gh = ScratchMatrix(launcher, batch, r.sizes[1]);
  const Tensor middle =
      ScratchMatrix(launcher, projection.present ? batch : 0, units);
  const Tensor after =
      ScratchMatrix(launcher, projection.present ? batch : 0, h.sizes[1]);
  if (launcher.dry_run()) return;

  layer.first.state.h = layer.first.destination.h = Plane::Of(h);
  layer.first.state.gh.gemm = Plane::Of(gh);
  layer.first.state.candidate = Plane::Of(after);
  for (int64_t i = 0; i < layer.steps && launcher.queue().ok(); ++i) {
    const CellOperation step = layer.StepAt(i);
    Multiply(gh, h, r, launcher);
    if (projection.present) {
      CellOperation half = step;
      half.next = Plane::Of(middle);
      half.resets = step.cell.kind == cell::kGruResetBefore;
      ForEach(launcher, batch * units, half);
      Multiply(after, middle, projection, launcher);
    }
    if (projection.present && cell::IsLstm(step.cell.kind)) {
      ForEach(launcher, h.Count(),
              AdvanceOperation{step.destination, Plane::Of(after), step.lengths,
                               step.step, h.sizes[1]});
    } else {
      ForEach(launcher, batch * units, step);
    }
  }
  if (staged) Convert(state, h, {}, launcher);
}

}  // namespace

bool RunsPersistently(const Call& call, Launcher& launcher) {
  const Tensor& r = call.tensors[recurrence::kR];
  // A single step reads the weights once either way.
  return launcher.persistent() &&
         !call.tensors[recurrence::kProjection].present &&
         call.tensors[recurrence::kX].sizes[0] > 1 &&
         PersistentBytes(r.sizes[0], r.sizes[1]) <=
             launcher.queue().max_shared_bytes();
}

void Recurrence(const Call& call, Launcher& launcher) {
  const auto& tensors = call.tensors;
  const Tensor& x = tensors[recurrence::kX];
  const Tensor& y = tensors[recurrence::kY];
  const int64_t gates = tensors[recurrence::kW].sizes[1];
  const int64_t units = gates / cell::GateCount(call.ints[cell::kKind]);
  const Tensor gx =
      launcher.Scratch({.rank = 3, .sizes = {x.sizes[0], x.sizes[1], gates}});
  Multiply(gx, x,
           Multiplicand(tensors[recurrence::kW], tensors[recurrence::kWScale],
                        launcher),
           launcher);

  const Plane h = Plane::Of(tensors[recurrence::kH]);
  const Layer layer = {
      .first = {.cell = Cell::Of(call, units, tensors[recurrence::kPeepholes]),
                .state = {.gx = {Plane::Of(gx),
                                 Plane::Of(tensors[recurrence::kInputBias])},
                          .gh = {{},
                                 Plane::Of(tensors[recurrence::kHiddenBias])},
                          .h = h,
                          .c = Plane::Of(tensors[recurrence::kC])},
                .lengths = Lengths::Of(tensors[recurrence::kLengths]),
                .destination = {h, Plane::Of(y), call.floats[cell::kPadding]}},
      .steps = x.sizes[0],
      .gx_stride = gx.strides[0],
      .y_stride = y.strides[0],
      .reverse = call.ints[cell::kReverse] != 0};
  const Tensor r = Multiplicand(tensors[recurrence::kR],
                                tensors[recurrence::kRScale], launcher);
  if (!RunsPersistently(call, launcher))
    return RunStepwise(call, layer, r, launcher);
  constexpr int kWarp = 32;
  const int64_t threads = std::min<int64_t>((gates + kWarp - 1) / kWarp * kWarp,
                                            kMaxPersistentThreads);
  launcher.Launch(Persist, static_cast<int>(x.sizes[1]),
                  static_cast<int>(threads), PersistentBytes(units, gates),
                  PersistentLayer{layer, Plane::Of(r)});
}

}  // namespace rnnvm::kernels::cuda
