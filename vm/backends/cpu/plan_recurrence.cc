#include <algorithm>
#include <cstdint>
#include <numeric>

#include "kernels/cpu/recurrence.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::DivideUp;
using kernels::cpu::Encoding;
using kernels::cpu::MatrixSource;
using kernels::cpu::RecurrencePlan;
using kernels::cpu::RecurrenceWeights;

// Weights that change from run to run are left to the steps.
bool HasConstantWeights(const Call& call) {
  for (const int operand :
       {recurrence::kW, recurrence::kR, recurrence::kProjection,
        recurrence::kInputBias, recurrence::kHiddenBias, recurrence::kPeepholes,
        recurrence::kWScale, recurrence::kRScale,
        recurrence::kProjectionScale}) {
    const Tensor& tensor = call.tensors[operand];
    if (tensor.present &&
        (!tensor.constant || tensor.rank == 0 || tensor.Count() == 0))
      return false;
  }
  return true;
}

int64_t UnitsOf(const Call& call) {
  return call.tensors[recurrence::kW].sizes[1] /
         cell::GateCount(call.ints[cell::kKind]);
}

const kernels::cpu::Routines& RoutinesOf(const Device& device,
                                         const Call& call) {
  const auto& tensors = call.tensors;
  const bool has_int8 = tensors[recurrence::kW].dtype == DType::kI8 ||
                        tensors[recurrence::kR].dtype == DType::kI8 ||
                        (tensors[recurrence::kProjection].present &&
                         tensors[recurrence::kProjection].dtype == DType::kI8);
  return device.RoutinesFor(UnitsOf(call), has_int8 ? DType::kI8 : DType::kF32);
}

// Which products the thin routines compute.
enum class Thin : uint8_t {
  kNeither,
  kHidden,
  kBoth,
  kLookingAhead,  // Both, with that of the input a block ahead.
};

// Whether the thin routines can run a layer of these weights, at some shapes.
bool MayBeThin(const Device& device, const Call& call) {
  const kernels::cpu::Cell attributes = kernels::cpu::Cell::Of(call);
  return attributes.standard &&
         (attributes.kind == cell::kLstm || attributes.kind == cell::kGru) &&
         device.gemm() != RNNVM_GEMM_BLAS &&
         call.tensors[recurrence::kW].dtype == DType::kF32 &&
         call.tensors[recurrence::kR].dtype == DType::kF32 &&
         !call.tensors[recurrence::kProjection].present &&
         !call.tensors[recurrence::kPeepholes].present &&
         !call.tensors[recurrence::kLengths].present;
}

// A single step of a larger layer runs as fast without the thin routines, and
// needs no further copy of the weights.
bool MayBeThinInBoth(const Call& call) {
  constexpr int64_t kMostInputWeights = 256 << 10;
  return call.tensors[recurrence::kW].Count() < kMostInputWeights;
}

// How many times each of `parts` threads fills its cache with hidden weights.
double CacheFills(const Call& call, int parts) {
  return static_cast<double>(call.tensors[recurrence::kR].Count()) *
         sizeof(float) /
         static_cast<double>(parts * kernels::cpu::CoreCacheBytes());
}

// Smaller weights stay in the first-level cache, and keep the multipliers busy.
// Larger ones would be pushed out of the second by those of the input.
bool MayLookAhead(const Device& device, const Call& call, int parts) {
  constexpr int64_t kFewestUnits = 64;
  return CacheFills(call, parts) <= 0.5 &&
         RoutinesOf(device, call).looks_ahead && UnitsOf(call) >= kFewestUnits;
}

int64_t LookaheadSteps(const RecurrencePlan& plan) {
  return cell::GateCount(plan.cell.kind) * kernels::cpu::kThinPanelVectors;
}

bool PackWeights(Device& device, const Call& call, Thin thin,
                 RecurrenceWeights& weights, Error& error) {
  const auto& tensors = call.tensors;
  const kernels::cpu::Routines& routines = RoutinesOf(device, call);
  const auto matrix = [&](int operand, int scale, int gates,
                          kernels::cpu::Matrix& packed) {
    if (!tensors[operand].present) return true;
    const MatrixSource source = ScaledSource(tensors[operand], tensors[scale]);
    const Encoding encoding = device.gemm() == RNNVM_GEMM_BLAS
                                  ? Encoding::kRows
                                  : PanelEncodingOf(source);
    kernels::cpu::PackedLayout layout = {encoding, &routines, gates};
    if (thin == Thin::kBoth ||
        (thin != Thin::kNeither && operand == recurrence::kR)) {
      layout.panel_vectors = gates * kernels::cpu::kThinPanelVectors;
    } else if (thin == Thin::kLookingAhead) {
      layout.panel_vectors = 1;
    }
    return device.PackMatrix(source, layout, packed, error);
  };
  const auto rows = [&](int operand, int gates, const float*& packed) {
    if (!tensors[operand].present) return true;
    packed = reinterpret_cast<const float*>(
        device.Pack(MatrixSource::Of(tensors[operand]),
                    {Encoding::kRows, &routines, gates}, error));
    return packed != nullptr;
  };
  const int gates = cell::GateCount(call.ints[cell::kKind]);
  const int hidden_gates = cell::HiddenGateCount(call.ints[cell::kKind]);
  return matrix(recurrence::kW, recurrence::kWScale, gates, weights.w) &&
         matrix(recurrence::kR, recurrence::kRScale, hidden_gates, weights.r) &&
         matrix(recurrence::kProjection, recurrence::kProjectionScale, 1,
                weights.second) &&
         rows(recurrence::kInputBias, gates, weights.input_bias) &&
         rows(recurrence::kHiddenBias, hidden_gates, weights.hidden_bias) &&
         rows(recurrence::kPeepholes, 1, weights.peepholes.data);
}

int64_t WeightCount(const Call& call) {
  return call.tensors[recurrence::kW].Count() +
         call.tensors[recurrence::kR].Count();
}

// The part of the plan that involves no choice.
RecurrencePlan Describe(const Device& device, const Call& call) {
  const Tensor& x = call.tensors[recurrence::kX];
  const Tensor& y = call.tensors[recurrence::kY];
  const Tensor& lengths = call.tensors[recurrence::kLengths];
  RecurrencePlan plan = {.cell = kernels::cpu::Cell::Of(call),
                         .reverse = call.ints[cell::kReverse] != 0,
                         .padding = call.floats[cell::kPadding],
                         .steps = x.sizes[0],
                         .batch = x.sizes[1],
                         .units = UnitsOf(call),
                         .lengths_stride = lengths.strides[0]};
  const int lanes = RoutinesOf(device, call).lanes;
  plan.padded_units = kernels::cpu::RoundUp(plan.units, lanes);
  plan.padded_outputs =
      kernels::cpu::RoundUp(call.tensors[recurrence::kR].sizes[0], lanes);
  std::copy_n(x.strides.begin(), 3, plan.x_strides.begin());
  std::copy_n(y.strides.begin(), 3, plan.y_strides.begin());
  std::copy_n(call.tensors[recurrence::kH].strides.begin(), 2,
              plan.h_strides.begin());
  std::copy_n(call.tensors[recurrence::kC].strides.begin(), 2,
              plan.c_strides.begin());
  return plan;
}

// With fewer rows than this a product is bound by reading the weights, and
// then each thread should read only its share of them.
constexpr int64_t kRowsPerThread = 4;

double WorkOf(const Call& call, const RecurrencePlan& plan) {
  return static_cast<double>(plan.steps) *
         static_cast<double>(std::max(plan.batch, kRowsPerThread)) *
         static_cast<double>(WeightCount(call));
}

void ShareAmongThreads(const Device& device, const Call& call,
                       RecurrencePlan& plan) {
  // The least work in a step that repays meeting after it.
  constexpr int64_t kStepWorkPerThread = 96 << 10;
  const int64_t step_work = std::max(plan.batch, kRowsPerThread) *
                            call.tensors[recurrence::kR].Count();
  const double work = WorkOf(call, plan);

  const kernels::cpu::Routines& routines = RoutinesOf(device, call);
  const int gates = call.tensors[recurrence::kProjection].present
                        ? 1
                        : cell::GateCount(plan.cell.kind);
  // Shares end between the panels of every matrix, thin ones included.
  plan.unit_granule =
      routines.lanes * std::lcm(kernels::cpu::kThinPanelVectors,
                                routines.panel_vectors /
                                    std::gcd(gates, routines.panel_vectors));
  const auto by_units =
      device.TeamFor(work, std::min(step_work / kStepWorkPerThread,
                                    plan.padded_units / plan.unit_granule));
  const auto by_rows = device.TeamFor(
      work, by_units.parts > 1 ? plan.batch / kRowsPerThread : plan.batch);
  if (by_rows.parts >= by_units.parts) {
    plan.row_team = by_rows;
  } else {
    plan.unit_team = by_units;
  }
}

Thin ChooseThin(const Device& device, const Call& call,
                const RecurrencePlan& plan, int64_t rows, bool contiguous_x) {
  const Tensor& y = call.tensors[recurrence::kY];
  // Rows share their loads in the tiles of a product, which pays once the
  // weights outgrow the first-level cache, or there are many rows.
  const bool few_rows = rows == 1 || (rows <= 4 && plan.units <= 32);
  if (!few_rows || (y.present && y.strides[2] != 1) || !MayBeThin(device, call))
    return Thin::kNeither;
  // A small input product is free while a step waits for the one before it.
  constexpr int64_t kFreeInputWeights = 1024;
  const bool worth_hoisting =
      plan.steps > 1 &&
      call.tensors[recurrence::kW].Count() > kFreeInputWeights;
  if (!worth_hoisting && contiguous_x)
    return MayBeThinInBoth(call) ? Thin::kBoth : Thin::kNeither;
  return rows == 1 && plan.steps >= 2 * LookaheadSteps(plan) &&
                 MayLookAhead(device, call, plan.unit_team.parts)
             ? Thin::kLookingAhead
             : Thin::kHidden;
}

// Small weights stay in the first-level cache with a small block of gates.
// Large ones evict each other, so they take turns as seldom as memory allows.
int64_t BlockRows(const Call& call, const RecurrencePlan& plan) {
  constexpr int64_t kSmallWeights = 8 << 10;
  constexpr int64_t kSmallBlockFloats = 2 << 10;
  constexpr int64_t kLargeBlockRows = 144;
  const bool small = WeightCount(call) <= kSmallWeights;
  return small ? kSmallBlockFloats / plan.weights.w.panels.columns
               : kLargeBlockRows;
}

int64_t BlockSteps(const Call& call, const RecurrencePlan& plan, int64_t rows) {
  if (plan.looks_ahead) return LookaheadSteps(plan);
  // These need no blocks, except that an interrupt is seen between them.
  constexpr int64_t kMostSteps = 4096;
  if (plan.thin_inputs) return std::min(plan.steps, kMostSteps);
  return DivideUp(
      plan.steps,
      DivideUp(plan.steps, std::max<int64_t>(1, BlockRows(call, plan) / rows)));
}

void LayOutScratch(Planner& planner, RecurrencePlan& plan, int64_t rows) {
  const RecurrenceWeights& weights = plan.weights;
  int64_t block_rows = plan.thin_inputs ? 0 : plan.block_steps * rows;
  // What a reserved context asks for must also do for any smaller shape.
  const bool reserved = planner.device().reserved();
  if (reserved)
    block_rows = std::max(
        block_rows, std::min(plan.steps * plan.batch,
                             std::max(rows, BlockRows(planner.call(), plan))));
  const int64_t ahead_rows =
      plan.looks_ahead || reserved ? LookaheadSteps(plan) : 0;
  const bool has_second = weights.second.routines != nullptr;
  kernels::cpu::ScratchLayout part;
  plan.sequences = part.Add<RecurrencePlan::Sequence>(rows);
  for (auto& h : plan.h) h = part.Add<float>(plan.padded_outputs, rows);
  plan.c = part.Add<float>(plan.padded_units, rows);
  plan.gh = part.Add<float>(weights.r.panels.columns, rows);
  plan.middle = part.Add<float>(plan.padded_units, has_second ? rows : 0);
  plan.candidate = part.Add<float>(plan.padded_units, has_second ? rows : 0);
  plan.inputs = part.Add<float>(
      weights.w.panels.depth, plan.gathers_inputs || reserved ? block_rows : 0);
  plan.gx = part.Add<float>(weights.w.panels.columns, block_rows);
  plan.next_gx = part.Add<float>(weights.w.panels.columns, ahead_rows);
  plan.next_x = part.Add<float>(weights.w.panels.depth, ahead_rows);
  plan.unit_part_bytes = kernels::cpu::ScratchLayout::Aligned(std::max(
      {weights.w.ScratchBytes(block_rows), weights.r.ScratchBytes(rows),
       weights.second.ScratchBytes(rows)}));
  plan.product_scratch =
      part.Add<std::byte>(plan.unit_part_bytes, plan.unit_team.parts);
  plan.row_part_bytes = part.bytes();
  planner.scratch().Add<std::byte>(part.bytes(), plan.row_team.parts);
}

}  // namespace

bool PlanRecurrence(Planner& planner, Threads threads) {
  const Call& call = planner.call();
  if (!HasConstantWeights(call)) return true;
  const Tensor& x = call.tensors[recurrence::kX];
  const kernels::cpu::Routines& routines = RoutinesOf(planner.device(), call);
  RecurrencePlan plan = Describe(planner.device(), call);
  if (threads == Threads::kAll) ShareAmongThreads(planner.device(), call, plan);
  const int64_t rows = DivideUp(plan.batch, plan.row_team.parts);
  const bool contiguous_x = x.sizes[2] == 1 || x.strides[2] == 1;
  const Thin thin =
      ChooseThin(planner.device(), call, plan, rows, contiguous_x);
  if (thin != Thin::kNeither)
    plan.thin_layer =
        plan.cell.kind == cell::kLstm ? routines.thin_lstm : routines.thin_gru;
  plan.thin_inputs = thin == Thin::kBoth;
  if (!PackWeights(planner.device(), call, thin, plan.weights, planner.error()))
    return false;
  plan.looks_ahead = thin == Thin::kLookingAhead;
  plan.prefetches =
      thin == Thin::kHidden && CacheFills(call, plan.unit_team.parts) > 1;
  plan.block_steps = BlockSteps(planner.call(), plan, rows);
  plan.block_flops = 2 * static_cast<double>(plan.block_steps * rows) *
                     static_cast<double>(WeightCount(call));
  const bool evenly_spaced =
      rows == 1 || plan.block_steps == 1 ||
      (plan.row_team.parts == 1 && x.strides[0] == rows * x.strides[1]);
  plan.gathers_inputs = call.tensors[recurrence::kLengths].present ||
                        !evenly_spaced || !contiguous_x;
  LayOutScratch(planner, plan, rows);
  return planner.Finish(plan, plan.weights.r.encoding == Encoding::kRows
                                  ? "fused blas"
                                  : "fused");
}

bool PrefersOwnThread(const Device& device, const Call& layer) {
  RecurrencePlan plan = Describe(device, layer);
  if (device.TeamFor(2 * WorkOf(layer, plan), 2).parts < 2) return false;
  ShareAmongThreads(device, layer, plan);
  if (std::max(plan.row_team.parts, plan.unit_team.parts) > 2) return false;
  // Meeting after each step pays only where whole weights crowd the cache.
  return plan.unit_team.parts == 1 || CacheFills(layer, 1) <= 0.5;
}

bool PrepackRecurrence(Device& device, const Call& call, Error& error) {
  RecurrenceWeights unused;
  if (!HasConstantWeights(call)) return true;
  const auto pack = [&](Thin thin) {
    return PackWeights(device, call, thin, unused, error);
  };
  if (!pack(Thin::kNeither)) return false;
  return !MayBeThin(device, call) ||
         (pack(Thin::kHidden) &&
          (!MayBeThinInBoth(call) || pack(Thin::kBoth)) &&
          (!MayLookAhead(device, call, device.threads()) ||
           pack(Thin::kLookingAhead)));
}

}  // namespace rnnvm::vm::cpu
