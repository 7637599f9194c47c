// One direction of a layer. A single GEMM covers the inputs of all steps.

#include <array>
#include <cstdint>

#include "kernels/cuda/cell.cuh"
#include "kernels/cuda/kernels.h"

namespace rnnvm::kernels::cuda {
namespace {

// The first step of a layer, and the strides that lead to the others.
struct Layer {
  CellOperation StepAt(int64_t i) const {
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

// A block has 65,536 registers. An LSTM of this many units has 168 for each
// thread, and a larger one only 128, which its weights would nearly fill.
constexpr int kMostPersistentUnits = 96;
constexpr int kMostGates = 4;

// One sequence of at most kUnits units, in shared memory.
template <int kUnits>
struct Sequence {
  alignas(16) std::array<float, kUnits> h;  // Zero beyond the layer's units.
  std::array<float, kUnits> c;
  std::array<float, kMostGates * kUnits> gx;  // Both with their biases.
  std::array<float, kMostGates * kUnits> gh;
};

// A column of R. Every loop over it is unrolled, which keeps it in registers.
template <int kUnits>
struct Column {
  __device__ Column(const Plane& r, int units, int column) {
    RNNVM_UNROLL
    for (int k = 0; k < kUnits; ++k) weights[k] = k < units ? r(k, column) : 0;
  }

  // Four sums, so that no addition waits for the one before it.
  __device__ float Dot(const std::array<float, kUnits>& h) const {
    std::array<float, 4> sums = {};
    RNNVM_UNROLL
    for (int k = 0; k < kUnits; ++k) sums[k % 4] += h[k] * weights[k];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  std::array<float, kUnits> weights;
};

// A block runs one sequence, with a thread for each column of R. It stops at
// the sequence's length, and blocks never wait for each other.
template <int kUnits>
__global__ void __launch_bounds__(kMostGates* kUnits)
    Persist(const __grid_constant__ PersistentLayer job) {
  const Layer& layer = job.layer;
  const CellOperation& first = layer.first;
  const auto units = static_cast<int>(first.cell.units);
  const auto column = static_cast<int>(threadIdx.x);
  const bool has_unit = column < units;
  const bool has_c = has_unit && first.state.c.data != nullptr;
  const bool has_y = has_unit && first.destination.y.data != nullptr;
  const int64_t row = blockIdx.x;
  // A size is below 2^31.
  const auto length =
      static_cast<int>(first.lengths.LiveSteps(row, layer.steps));
  const int first_step = layer.reverse ? length - 1 : 0;
  const int direction = layer.reverse ? -1 : 1;
  const float* gx = &first.state.gx.gemm(row, column);
  float* y = has_y ? &first.destination.y(row, column) : nullptr;
  for (int64_t step = length; has_y && step < layer.steps; ++step)
    y[step * layer.y_stride] = first.destination.padding;

  auto& shared = *static_cast<Sequence<kUnits>*>(SharedMemory());
  for (int k = column; k < kUnits; k += static_cast<int>(blockDim.x))
    shared.h[k] = k < units ? first.state.h(row, k) : 0;
  if (has_c) shared.c[column] = first.state.c(row, column);
  const Column<kUnits> weights(job.r, units, column);
  const float input_bias = first.state.gx.Bias(column);
  const float hidden_bias = first.state.gh.Bias(column);
  const CellState state = {.gx = {{shared.gx.data(), 0, 1}},
                           .gh = {{shared.gh.data(), 0, 1}},
                           .h = {shared.h.data(), 0, 1},
                           .c = {shared.c.data(), 0, 1}};
  float input = length > 0 ? gx[first_step * layer.gx_stride] : 0;
  for (int left = length, step = first_step; left > 0;
       --left, step += direction) {
    __syncthreads();
    shared.gx[column] = input + input_bias;
    // The next step's load has this whole step to arrive.
    if (left > 1) input = gx[(step + direction) * layer.gx_stride];
    shared.gh[column] = weights.Dot(shared.h) + hidden_bias;
    __syncthreads();
    if (has_unit) shared.h[column] = first.cell.Next(state, 0, column);
    if (has_y) y[step * layer.y_stride] = shared.h[column];
  }

  if (has_unit) first.state.h(row, column) = shared.h[column];
  if (has_c) first.state.c(row, column) = shared.c[column];
}

// Takes the smallest kernel that holds the layer.
template <int kUnits = 32>
void RunPersistently(const PersistentLayer& job, int64_t batch,
                     Launcher& launcher) {
  const Cell& cell = job.layer.first.cell;
  if constexpr (kUnits < kMostPersistentUnits) {
    if (cell.units > kUnits)
      return RunPersistently<kUnits + 32>(job, batch, launcher);
  }
  launcher.Launch(Persist<kUnits>, static_cast<int>(batch),
                  static_cast<int>(cell::GateCount(cell.kind) * cell.units),
                  sizeof(Sequence<kUnits>), job);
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
         r.sizes[0] <= kMostPersistentUnits;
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
  RunPersistently({layer, Plane::Of(r)}, x.sizes[1], launcher);
}

}  // namespace rnnvm::kernels::cuda
