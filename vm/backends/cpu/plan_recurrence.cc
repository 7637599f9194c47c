#include <algorithm>
#include <array>
#include <cassert>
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
using kernels::cpu::VariableWeight;

struct WeightOperand {
  kernels::cpu::Matrix RecurrenceWeights::*matrix;
  int operand;
  int scales = -1;  // Only the right-hand sides of GEMMs have any.
};

constexpr std::array<WeightOperand, 6> kWeightOperands = {{
    {&RecurrenceWeights::w, recurrence::kW, recurrence::kWScale},
    {&RecurrenceWeights::r, recurrence::kR, recurrence::kRScale},
    {&RecurrenceWeights::projection, recurrence::kProjection,
     recurrence::kProjectionScale},
    {&RecurrenceWeights::input_bias, recurrence::kInputBias},
    {&RecurrenceWeights::hidden_bias, recurrence::kHiddenBias},
    {&RecurrenceWeights::peepholes, recurrence::kPeepholes},
}};

// Prepack sees shapes that nothing has checked yet.
bool IsVariable(const Tensor& tensor) {
  return tensor.present &&
         (!tensor.constant || tensor.rank == 0 || tensor.Count() == 0);
}

// The matrices' sizes choose every layout. If one is variable, Prepack cannot
// know them, so each run packs all the weights.
bool HasVariableMatrix(const Call& call) {
  return std::ranges::any_of(kWeightOperands, [&](const WeightOperand& weight) {
    return weight.scales >= 0 && (IsVariable(call.tensors[weight.operand]) ||
                                  IsVariable(call.tensors[weight.scales]));
  });
}

int64_t UnitsOf(const Call& call) {
  return call.tensors[recurrence::kW].sizes[1] /
         cell::GateCount(call.ints[cell::kKind]);
}

const kernels::cpu::Routines& RoutinesOf(const CpuResources& resources,
                                         const Call& call) {
  return resources.RoutinesFor(UnitsOf(call));
}

// The routines that multiply x and h. Each path has its own weight layouts.
enum class Path : uint8_t {
  kGemm,               // A GEMM for a block of x, and one for h in each step.
  kGemv,               // The GEMV routines take over h.
  kGemvWithInputs,     // They also multiply x, in the same step.
  kGemvWithLookahead,  // They also multiply x, a block ahead.
  kBlas,               // As kGemm, with OpenBLAS.
};

// Null if the cell has no GEMV routine.
auto GemvRoutineOf(const CpuResources& resources, const Call& call) {
  const int64_t kind = call.ints[cell::kKind];
  if (kind == cell::kLstm) return RoutinesOf(resources, call).gemv_lstm;
  return kind == cell::kGru ? RoutinesOf(resources, call).gemv_gru : nullptr;
}

bool IsPackedAsFloats(const Tensor& matrix) {
  return PanelEncodingOf(MatrixSource::Of(matrix)) == Encoding::kF32;
}

// Whether the GEMV routines can run this layer at some input shapes.
bool MayUseGemv(const CpuResources& resources, const Call& call) {
  return kernels::cpu::Cell::Of(call).standard &&
         GemvRoutineOf(resources, call) != nullptr &&
         resources.gemm() != RNNVM_GEMM_BLAS &&
         IsPackedAsFloats(call.tensors[recurrence::kW]) &&
         IsPackedAsFloats(call.tensors[recurrence::kR]) &&
         !call.tensors[recurrence::kProjection].present &&
         !call.tensors[recurrence::kPeepholes].present;
}

// With larger input weights a single step is as fast on the GEMM routines,
// which saves keeping those weights in one more layout.
bool MayUseGemvForInputs(const Call& call) {
  constexpr int64_t kMostInputWeights = 256 << 10;
  return call.tensors[recurrence::kW].Count() < kMostInputWeights;
}

// Each thread's share of the recurrent weights, as a multiple of its L2 cache.
double CacheFills(const CpuResources& resources, const Call& call, int parts) {
  return static_cast<double>(call.tensors[recurrence::kR].Count()) *
         sizeof(float) / static_cast<double>(parts * resources.cache_bytes());
}

// Lookahead pays for mid-sized layers. Smaller recurrent weights stay in L1 and
// keep the FMA units busy; larger ones would be evicted from L2 by the input
// weights.
bool MayLookAhead(const CpuResources& resources, const Call& call, int parts) {
  constexpr int64_t kFewestUnits = 64;
  return CacheFills(resources, call, parts) <= 0.5 &&
         RoutinesOf(resources, call).looks_ahead &&
         UnitsOf(call) >= kFewestUnits;
}

int64_t LookaheadSteps(const RecurrencePlan& plan) {
  return cell::GateCount(plan.cell.kind) * kernels::cpu::kGemvPanelVectors;
}

MatrixSource SourceOf(const Call& call, const WeightOperand& weight) {
  return ScaledSource(
      call.tensors[weight.operand],
      weight.scales < 0 ? Tensor() : call.tensors[weight.scales]);
}

kernels::cpu::PackedLayout LayoutOf(const CpuResources& resources,
                                    const Call& call, Path path,
                                    const WeightOperand& weight) {
  const int operand = weight.operand;
  const cell::KindInfo kind = cell::InfoOf(call.ints[cell::kKind]);
  kernels::cpu::PackedLayout layout = {Encoding::kRows,
                                       &RoutinesOf(resources, call), 1};
  if (operand == recurrence::kW || operand == recurrence::kInputBias)
    layout.gates = kind.gates;
  if (operand == recurrence::kR || operand == recurrence::kHiddenBias)
    layout.gates = kind.hidden_gates;
  if (weight.scales < 0 || path == Path::kBlas) return layout;
  layout.encoding = PanelEncodingOf(SourceOf(call, weight));
  if (path == Path::kGemvWithInputs ||
      (path != Path::kGemm && operand == recurrence::kR)) {
    layout.panel_vectors = layout.gates * kernels::cpu::kGemvPanelVectors;
  } else if (path == Path::kGemvWithLookahead) {
    layout.panel_vectors = 1;
  }
  return layout;
}

// Packs the constant weights now, and plans to pack the others on each run.
bool PlaceWeights(Planner& planner, Path path, RecurrencePlan& plan) {
  const Call& call = planner.call();
  const bool all_vary = HasVariableMatrix(call);
  std::array<VariableWeight, kWeightOperands.size()> variable;
  size_t count = 0;
  for (const WeightOperand& weight : kWeightOperands) {
    if (!call.tensors[weight.operand].present) continue;
    const MatrixSource source = SourceOf(call, weight);
    const auto layout = LayoutOf(planner.resources(), call, path, weight);
    const std::byte* packed = nullptr;
    if (all_vary || IsVariable(call.tensors[weight.operand])) {
      variable[count++] = {
          weight.matrix, weight.operand, source, layout,
          planner.scratch().Add<std::byte>(layout.MatrixBytes(source))};
    } else {
      packed = planner.resources().Pack(source, layout, planner.error());
      if (packed == nullptr) return false;
    }
    kernels::cpu::Matrix& matrix = plan.weights.*weight.matrix;
    matrix = kernels::cpu::Matrix::Of(source, layout, packed);
    // This cannot fail: whatever chose OpenBLAS has loaded it.
    if (path == Path::kBlas) matrix.sgemm = RequireBlas(planner.error());
  }
  if (count == 0) return true;
  auto* kept = planner.New<VariableWeight>(count);
  if (kept == nullptr) return planner.FailForMemory();
  plan.variable_weights = {kept, std::copy_n(variable.begin(), count, kept)};
  return true;
}

int64_t WeightCount(const Call& call) {
  return call.tensors[recurrence::kW].Count() +
         call.tensors[recurrence::kR].Count();
}

// The part of the plan that involves no choice.
RecurrencePlan Describe(const CpuResources& resources, const Call& call) {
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
  const int lanes = RoutinesOf(resources, call).lanes;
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

// With fewer rows than this a GEMM is bound by reading the weights, so threads
// should split the weights and not the rows.
constexpr int64_t kRowsPerThread = 4;

double WorkOf(const Call& call, const RecurrencePlan& plan) {
  return static_cast<double>(plan.steps) *
         static_cast<double>(std::max(plan.batch, kRowsPerThread)) *
         static_cast<double>(WeightCount(call));
}

void ShareAmongThreads(const CpuResources& resources, const Call& call,
                       RecurrencePlan& plan) {
  // The least work in a step that repays a barrier after it.
  constexpr int64_t kStepWorkPerThread = 96 << 10;
  const int64_t step_work = std::max(plan.batch, kRowsPerThread) *
                            call.tensors[recurrence::kR].Count();
  const double work = WorkOf(call, plan);

  const kernels::cpu::Routines& routines = RoutinesOf(resources, call);
  const int gates = call.tensors[recurrence::kProjection].present
                        ? 1
                        : cell::GateCount(plan.cell.kind);
  // A thread's units must end on a panel boundary in every weight layout.
  plan.unit_granule =
      routines.lanes * std::lcm(kernels::cpu::kGemvPanelVectors,
                                routines.panel_vectors /
                                    std::gcd(gates, routines.panel_vectors));
  const auto by_units =
      resources.TeamFor(work, std::min(step_work / kStepWorkPerThread,
                                       plan.padded_units / plan.unit_granule));
  const auto by_rows = resources.TeamFor(
      work, by_units.parts > 1 ? plan.batch / kRowsPerThread : plan.batch);
  if (by_rows.parts >= by_units.parts) {
    plan.row_team = by_rows;
  } else {
    plan.unit_team = by_units;
  }
}

// The hidden product decides: it is the one that comes in few rows.
bool WantsBlasForSteps(const CpuResources& resources, const Call& call,
                       int64_t rows) {
  const Tensor& r = call.tensors[recurrence::kR];
  if (r.dtype != DType::kF32 || rows < kRowsPerThread)
    return resources.gemm() == RNNVM_GEMM_BLAS;
  return resources.WantsBlas(
      {rows, r.sizes[0], r.sizes[1], /*is_prepacked=*/true},
      call.tensors[recurrence::kX].sizes[0]);
}

Path ChoosePath(const CpuResources& resources, const Call& call,
                const RecurrencePlan& plan, int64_t rows, bool contiguous_x) {
  const Tensor& y = call.tensors[recurrence::kY];
  if (WantsBlasForSteps(resources, call, rows)) return Path::kBlas;
  // The GEMV routines read all the weights for every few rows, which is cheap
  // only while those are near. They save a fixed cost for each step.
  constexpr int64_t kNearWeights = 16 << 10;
  const bool few_rows =
      rows == 1 || call.tensors[recurrence::kR].Count() <= kNearWeights;
  // They also give all their rows the same number of steps.
  const bool is_ragged = rows > 1 && call.tensors[recurrence::kLengths].present;
  if (!few_rows || is_ragged || (y.present && y.strides[2] != 1) ||
      !MayUseGemv(resources, call))
    return Path::kGemm;
  // A small input GEMV hides in the latency of the previous step.
  constexpr int64_t kFreeInputWeights = 1024;
  const bool worth_hoisting =
      plan.steps > 1 &&
      call.tensors[recurrence::kW].Count() > kFreeInputWeights;
  if (!worth_hoisting && contiguous_x)
    return MayUseGemvForInputs(call) ? Path::kGemvWithInputs : Path::kGemm;
  return rows == 1 && plan.steps >= 2 * LookaheadSteps(plan) &&
                 MayLookAhead(resources, call, plan.unit_team.parts)
             ? Path::kGemvWithLookahead
             : Path::kGemv;
}

// The rows of x that one input GEMM covers. Small weights stay in L1 beside a
// small block of gates. Large input and recurrent weights evict each other, so
// the kernel switches between them as seldom as scratch memory allows.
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
  // There is no input GEMM here, but interrupts are polled between blocks.
  constexpr int64_t kMostSteps = 4096;
  if (plan.gemv_inputs) return std::min(plan.steps, kMostSteps);
  return DivideUp(
      plan.steps,
      DivideUp(plan.steps, std::max<int64_t>(1, BlockRows(call, plan) / rows)));
}

void LayOutScratch(Planner& planner, RecurrencePlan& plan, int64_t rows) {
  const RecurrenceWeights& weights = plan.weights;
  int64_t block_rows = plan.gemv_inputs ? 0 : plan.block_steps * rows;
  // A reserved context's scratch memory must also suffice for smaller shapes.
  const bool reserved = planner.resources().reserved();
  if (reserved)
    block_rows = std::max(
        block_rows, std::min(plan.steps * plan.batch,
                             std::max(rows, BlockRows(planner.call(), plan))));
  const int64_t ahead_rows =
      plan.looks_ahead || reserved ? LookaheadSteps(plan) : 0;
  const bool has_projection = weights.projection.routines != nullptr;
  kernels::cpu::ScratchLayout part;
  plan.sequences = part.Add<RecurrencePlan::Sequence>(rows);
  for (auto& h : plan.h) h = part.Add<float>(plan.padded_outputs, rows);
  plan.c = part.Add<float>(plan.padded_units, rows);
  plan.gh = part.Add<float>(weights.r.panels.columns, rows);
  plan.middle = part.Add<float>(plan.padded_units, has_projection ? rows : 0);
  plan.candidate =
      part.Add<float>(plan.padded_units, has_projection ? rows : 0);
  plan.inputs = part.Add<float>(
      weights.w.panels.depth, plan.gathers_inputs || reserved ? block_rows : 0);
  plan.gx = part.Add<float>(weights.w.panels.columns, block_rows);
  plan.next_gx = part.Add<float>(weights.w.panels.columns, ahead_rows);
  plan.next_x = part.Add<float>(weights.w.panels.depth, ahead_rows);
  plan.unit_part_bytes = kernels::cpu::ScratchLayout::Aligned(std::max(
      {weights.w.ScratchBytes(block_rows), weights.r.ScratchBytes(rows),
       weights.projection.ScratchBytes(rows)}));
  plan.gemm_scratch =
      part.Add<std::byte>(plan.unit_part_bytes, plan.unit_team.parts);
  plan.row_part_bytes = part.bytes();
  plan.row_parts =
      planner.scratch().Add<std::byte>(part.bytes(), plan.row_team.parts);
}

kernels::cpu::DirectLayerPlan AsDirectLayer(const RecurrencePlan& plan) {
  const RecurrenceWeights& weights = plan.weights;
  const int64_t direction = plan.reverse ? -1 : 1;
  const int64_t first = plan.reverse ? plan.steps - 1 : 0;
  const auto padding = [&](const std::array<int64_t, 2>& strides) {
    return kernels::cpu::Move{plan.batch, plan.units, plan.padded_units,
                              1,          strides[0], strides[1]};
  };
  const auto is_dense = [&](const std::array<int64_t, 2>& strides) {
    return strides[1] == 1 && (plan.batch == 1 || strides[0] == plan.units);
  };
  const auto area = [&](kernels::cpu::Area<float> in_part) {
    return kernels::cpu::Area<float>{plan.row_parts.offset + in_part.offset};
  };
  return {.routines = weights.r.routines,
          .run = plan.gemv_layer,
          .layer = {.steps = plan.steps,
                    .rows = plan.batch,
                    .units = plan.units,
                    .share = {0, plan.padded_units},
                    .inputs = {nullptr, direction * plan.x_strides[0]},
                    .input_row = plan.x_strides[1],
                    .input_depth = weights.w.panels.depth,
                    .input_panels = weights.w.floats(),
                    .input_bias = weights.input_bias.floats(),
                    .panels = weights.r.floats(),
                    .bias = weights.hidden_bias.floats(),
                    .y = {nullptr, direction * plan.y_strides[0]},
                    .y_row = plan.y_strides[1]},
          .first_x = first * plan.x_strides[0],
          .first_y = first * plan.y_strides[0],
          .is_in_place =
              plan.units == plan.padded_units && is_dense(plan.h_strides) &&
              (!cell::IsLstm(plan.cell.kind) || is_dense(plan.c_strides)),
          .state_moves = {padding(plan.h_strides), padding(plan.c_strides)},
          .h = {area(plan.h[0]), area(plan.h[1])},
          .c = area(plan.c)};
}

// Few rows do not repay packing large variable matrices, which the MatMuls of
// the steps let OpenBLAS read in place. A reserve must serve any number of
// rows.
bool PrefersSteps(const CpuResources& resources, const Call& call) {
  const Tensor& x = call.tensors[recurrence::kX];
  const int64_t few_rows = resources.gemm() == RNNVM_GEMM_BLAS ? 16 : 4;
  return resources.gemm() != RNNVM_GEMM_PACKED && !resources.reserved() &&
         HasVariableMatrix(call) && x.sizes[0] * x.sizes[1] <= few_rows &&
         WeightCount(call) >= 128 * 1024;
}

// The name in profiles: the path, and how threads split the layer.
const char* KernelName(const RecurrencePlan& plan) {
  const int split =
      plan.row_team.parts > 1 ? 1 : (plan.unit_team.parts > 1 ? 2 : 0);
#define NAME(path) std::array{path, path " by rows", path " by units"}[split]
  if (plan.weights.r.encoding == Encoding::kRows) return NAME("fused blas");
  if (plan.gemv_layer == nullptr) return NAME("fused gemm");
  if (plan.gemv_inputs) return NAME("fused gemv inputs");
  if (plan.looks_ahead) return NAME("fused gemv lookahead");
  return plan.prefetches ? NAME("fused gemv prefetch") : NAME("fused gemv");
#undef NAME
}

}  // namespace

bool PlanRecurrence(Planner& planner, Threads threads) {
  const Call& call = planner.call();
  if (PrefersSteps(planner.resources(), call)) return true;
  const Tensor& x = call.tensors[recurrence::kX];
  RecurrencePlan plan = Describe(planner.resources(), call);
  if (threads == Threads::kAll)
    ShareAmongThreads(planner.resources(), call, plan);
  const int64_t rows = DivideUp(plan.batch, plan.row_team.parts);
  const bool contiguous_x = x.sizes[2] == 1 || x.strides[2] == 1;
  const Path path =
      ChoosePath(planner.resources(), call, plan, rows, contiguous_x);
  if (path != Path::kGemm && path != Path::kBlas)
    plan.gemv_layer = GemvRoutineOf(planner.resources(), call);
  plan.gemv_inputs = path == Path::kGemvWithInputs;
  if (!PlaceWeights(planner, path, plan)) return false;
  plan.looks_ahead = path == Path::kGemvWithLookahead;
  plan.prefetches =
      path == Path::kGemv &&
      CacheFills(planner.resources(), call, plan.unit_team.parts) >= 1;
  plan.block_steps = BlockSteps(planner.call(), plan, rows);
  plan.block_flops = 2 * static_cast<double>(plan.block_steps * rows) *
                     static_cast<double>(WeightCount(call));
  const bool evenly_spaced =
      rows == 1 || plan.block_steps == 1 ||
      (plan.row_team.parts == 1 && x.strides[0] == rows * x.strides[1]);
  plan.gathers_inputs =
      (rows > 1 && call.tensors[recurrence::kLengths].present) ||
      !evenly_spaced || !contiguous_x;
  assert(plan.block_steps > 0 && (!plan.looks_ahead || rows == 1));
  LayOutScratch(planner, plan, rows);
  if (plan.gemv_inputs && plan.block_steps == plan.steps &&
      plan.row_team.parts * plan.unit_team.parts == 1 &&
      plan.variable_weights.empty() &&
      !call.tensors[recurrence::kLengths].present)
    return planner.Finish(AsDirectLayer(plan), KernelName(plan));
  return planner.Finish(plan, KernelName(plan));
}

bool PrefersOwnThread(const CpuResources& resources, const Call& layer) {
  RecurrencePlan plan = Describe(resources, layer);
  if (resources.TeamFor(2 * WorkOf(layer, plan), 2).parts < 2) return false;
  ShareAmongThreads(resources, layer, plan);
  if (std::max(plan.row_team.parts, plan.unit_team.parts) > 2) return false;
  // Splitting the units costs a barrier per step, which pays only if the whole
  // of the recurrent weights would crowd one core's L2.
  return plan.unit_team.parts == 1 || CacheFills(resources, layer, 1) <= 0.5;
}

bool PrepackRecurrence(CpuResources& resources, const Call& call,
                       Error& error) {
  if (HasVariableMatrix(call)) return true;
  const auto pack = [&](Path path) {
    return std::ranges::all_of(
        kWeightOperands, [&](const WeightOperand& weight) {
          const Tensor& tensor = call.tensors[weight.operand];
          return !tensor.present || IsVariable(tensor) ||
                 resources.Pack(SourceOf(call, weight),
                                LayoutOf(resources, call, path, weight),
                                error) != nullptr;
        });
  };
  if (!pack(resources.gemm() == RNNVM_GEMM_BLAS ? Path::kBlas : Path::kGemm))
    return false;
  return !MayUseGemv(resources, call) ||
         (pack(Path::kGemv) &&
          (!MayUseGemvForInputs(call) || pack(Path::kGemvWithInputs)) &&
          (!MayLookAhead(resources, call, resources.threads()) ||
           pack(Path::kGemvWithLookahead)));
}

}  // namespace rnnvm::vm::cpu
