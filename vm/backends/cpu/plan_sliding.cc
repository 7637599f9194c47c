// Convolution and pooling.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/sliding.h"
#include "kernels/cpu/winograd.h"
#include "kernels/reference/window.h"
#include "vm/backends/cpu/planner.h"
#include "vm/backends/cpu/window_runs.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::WindowAxis;
using kernels::cpu::Axis;
using kernels::cpu::Encoding;
using kernels::cpu::Filters;
using kernels::cpu::Patch;
using kernels::cpu::SlidingPlan;
using kernels::cpu::SpreadingPlan;
using Use = Planner::Use;

enum ImageAxis : uint8_t { kBatch, kChannels, kHeight, kWidth };

enum class Form : uint8_t {
  kForward,
  kWinograd,
  kFlipped,    // Transposed: convolutions with mirrored taps, one per phase.
  kSpreading,  // Transposed: see SpreadingPlan.
};

// Phases put the output channels in the lanes, which needs enough of them.
bool MaySpread(const Tensor& weights, int64_t groups) {
  constexpr int64_t kFewChannels = 8;
  return groups == 1 && weights.sizes[1] < kFewChannels;
}

// With fewer channels, the transforms cost what the products save.
bool MayUseWinograd(const Tensor& weights, int64_t groups) {
  constexpr int64_t kLeastChannels = 16;
  return weights.constant && groups == 1 && weights.sizes[kHeight] == 3 &&
         weights.sizes[kWidth] == 3 &&
         std::min(weights.sizes[0], weights.sizes[1]) >= kLeastChannels;
}

Axis<1> AxisOf(const Tensor& tensor, int axis, int64_t groups = 1) {
  return {tensor.sizes[axis] / groups, {tensor.strides[axis]}};
}

// How the weights become matrices. Depthwise ones become a row for each tap.
Filters DescribeFilters(const CpuResources& resources, const Tensor& weights,
                        int64_t groups, Form form) {
  Filters filters = {.source = {.data = weights.data}};
  kernels::cpu::MatrixSource& source = filters.source;
  const Axis<1> grouped = AxisOf(weights, 0, groups);
  const bool transposed = form == Form::kFlipped || form == Form::kSpreading;
  const Axis<1> inputs = transposed ? grouped : AxisOf(weights, 1);
  const Axis<1> outputs = transposed ? AxisOf(weights, 1) : grouped;
  Axis<1> height = AxisOf(weights, kHeight);
  Axis<1> width = AxisOf(weights, kWidth);
  if (form == Form::kFlipped) {
    for (Axis<1>* axis : {&height, &width}) {
      if (axis->size == 1) continue;
      filters.source_offset += (axis->size - 1) * axis->strides[0];
      axis->strides[0] = -axis->strides[0];
    }
    if (weights.constant)
      source.data =
          static_cast<const float*>(weights.data) + filters.source_offset;
  }
  const bool depthwise = groups > 1 && inputs.size == 1 && outputs.size == 1;
  if (depthwise) {
    source.depth = {width, height};
    source.columns[0] = AxisOf(weights, 0);

  } else {
    const bool spreads = form == Form::kSpreading;
    source.depth = {inputs, spreads ? Axis<1>() : width,
                    spreads ? Axis<1>() : height};
    source.columns = {outputs, spreads ? width : Axis<1>(),
                      spreads ? height : Axis<1>()};
    source.matrices = {groups,
                       {groups > 1 ? grouped.size * grouped.strides[0] : 0}};
  }
  filters.layout = {depthwise ? Encoding::kRows : Encoding::kF32,
                    &resources.RoutinesFor(source.Columns())};
  if (form == Form::kWinograd) filters.layout.encoding = Encoding::kWinograd;
  filters.groups = source.matrices.size;
  filters.group_bytes = filters.layout.MatrixBytes(source);
  filters.matrix = kernels::cpu::Matrix::Of(source, filters.layout, nullptr);
  return filters;
}

bool PlaceFilters(Planner& planner, Form form, Filters& filters) {
  const Tensor& weights = planner.tensor(conv::kWeights);
  filters = DescribeFilters(planner.resources(), weights,
                            planner.call().ints[conv::kGroups], form);
  if (!weights.constant) {
    filters.packed =
        planner.scratch().Add<std::byte>(filters.group_bytes, filters.groups);
    return true;
  }
  filters.matrix.panels.data =
      planner.resources().Pack(filters.source, filters.layout, planner.error());
  return filters.matrix.panels.data != nullptr;
}

class PatchPlanner {
 public:
  // `tap_weights` is the size of one tap: rows of a dense filter matrix, or
  // floats of a depthwise one.
  PatchPlanner(Planner& planner, int64_t height, int64_t width,
               int64_t tap_weights)
      : planner_(planner),
        out_(planner.tensor(conv::kOut)),
        in_(planner.tensor(conv::kIn)),
        rows_{{WindowAxis::Vertical(planner.call()), height, in_.sizes[kHeight],
               out_.sizes[kHeight]},
              planner.opcode() == Opcode::kConvTranspose},
        columns_{{WindowAxis::Horizontal(planner.call()), width,
                  in_.sizes[kWidth], out_.sizes[kWidth]},
                 rows_.transposed},
        tap_weights_(tap_weights) {}

  bool Complete(SlidingPlan& plan) {
    const int64_t count = rows_.CountRuns() * columns_.CountRuns();
    Patch* patch = planner_.New<Patch>(count);
    if (patch == nullptr) return planner_.FailForMemory();
    plan.patches = {patch, static_cast<size_t>(count)};
    rows_.ForEachRun([&](const Windows& rows, const Windows::Run& y) {
      columns_.ForEachRun([&](const Windows& columns, const Windows::Run& x) {
        *patch = PatchOf(rows, y, columns, x);
        if (plan.windows == nullptr) CompleteGemm(plan, patch->gemm);
        ++patch;
      });
    });
    // Without a sum over channels, each tap waits for a load of its own.
    const double depth =
        plan.windows == nullptr ? static_cast<double>(tap_weights_) : 2;
    const double work = static_cast<double>(out_.Count()) *
                        static_cast<double>(rows_.At(0).taps) *
                        static_cast<double>(columns_.At(0).taps) * depth;
    constexpr int64_t kPositionsPerThread = 8;
    plan.team = planner_.resources().TeamFor(
        work, out_.Count() / out_.sizes[kChannels] / kPositionsPerThread);
    return true;
  }

 private:
  Patch PatchOf(const Windows& rows, const Windows::Run& y,
                const Windows& columns, const Windows::Run& x) const {
    Patch patch;
    const bool reads = y.taps.first < y.taps.last && x.taps.first < x.taps.last;
    kernels::cpu::Loops<2> loops;
    const auto add = [&](const Windows& windows, const Windows::Run& run,
                         ImageAxis axis, int64_t weight_stride) {
      const int64_t size = run.outputs.last - run.outputs.first;
      const int64_t taps = run.taps.last - run.taps.first;
      const int64_t stride = reads ? in_.strides[axis] : 0;
      loops.Add({size,
                 {size > 1 ? windows.output_step * out_.strides[axis] : 0,
                  size > 1 ? windows.geometry.stride * stride : 0}});
      patch.out_offset +=
          (windows.first_output + run.outputs.first * windows.output_step) *
          out_.strides[axis];
      if (!reads) return kernels::cpu::Taps{0};
      patch.in_offset +=
          windows.geometry.Position(run.outputs.first, run.taps.first) * stride;
      patch.gemm.first_weight_row +=
          (windows.first_tap + run.taps.first * windows.tap_step) *
          weight_stride;
      return kernels::cpu::Taps{
          taps, taps > 1 ? windows.geometry.dilation * stride : 0,
          taps > 1 ? windows.tap_step * weight_stride : 0};
    };
    patch.gemm.inner = add(columns, x, kWidth, tap_weights_);
    patch.gemm.outer =
        add(rows, y, kHeight, columns_.whole.taps * tap_weights_);
    loops.Add(
        {out_.sizes[kBatch], {out_.strides[kBatch], in_.strides[kBatch]}});
    loops.Coalesce();
    // Neighbours in memory are best, if there are enough to fill tiles.
    constexpr int64_t kLongLine = 16;
    patch.line =
        loops.Take(loops.axes[0].size >= kLongLine ? 0 : loops.Longest());
    patch.lines = loops.Take(0);
    patch.planes = loops.Take(0);
    return patch;
  }

  // Folds an axis of taps into the GEMM's depth where its stride continues that
  // of the channels.
  void CompleteGemm(const SlidingPlan& plan, kernels::cpu::Gemm& gemm) const {
    gemm.columns = {0, plan.channels};
    gemm.depth = tap_weights_;
    gemm.a_depth_stride = in_.strides[kChannels];
    for (kernels::cpu::Taps* taps : {&gemm.inner, &gemm.outer}) {
      if (taps->count <= 1 || taps->weight_stride != gemm.depth) continue;
      if (gemm.depth == 1) gemm.a_depth_stride = taps->input_stride;
      if (taps->input_stride != gemm.depth * gemm.a_depth_stride) continue;
      gemm.depth *= taps->count;
      *taps = {};
    }
  }

  Planner& planner_;
  const Tensor& out_;
  const Tensor& in_;
  Phases rows_;
  Phases columns_;
  int64_t tap_weights_;
};

bool PlanSpreading(Planner& planner) {
  SpreadingPlan plan = {kernels::ConvOperands(planner.call())};
  if (!PlaceFilters(planner, Form::kSpreading, plan.filters)) return false;
  plan.windows = planner.scratch().Add<float>(
      plan.filters.matrix.panels.columns,
      std::min(SpreadingPlan::kBlockPositions, plan.in.sizes[kWidth]));
  return planner.Finish(plan, "spreading");
}

// Each test of a size holds for all larger ones too, so a reserve covers it.
bool SuitsWinograd(const kernels::ConvOperands& op) {
  constexpr int64_t kLeastSide = 4;
  constexpr int64_t kLeastPositions = 96;
  return op.rows.stride * op.rows.dilation == 1 &&
         op.columns.stride * op.columns.dilation == 1 &&
         std::min(op.out.sizes[kHeight], op.out.sizes[kWidth]) >= kLeastSide &&
         op.out.Count() / op.outputs >= kLeastPositions;
}

bool PlanWinograd(Planner& planner, const SlidingPlan& direct) {
  kernels::cpu::WinogradPlan plan = {kernels::ConvOperands(planner.call()),
                                     direct};
  Filters filters;
  if (!PlaceFilters(planner, Form::kWinograd, filters)) return false;
  plan.filters = filters.matrix;
  plan.LayOutScratch(planner.scratch());
  return planner.Finish(plan, "winograd");
}

}  // namespace

bool PlanConvolution(Planner& planner) {
  planner.RequireContiguous(conv::kOut, kChannels, Use::kWrite);
  planner.RequireContiguous(conv::kBias, 0, Use::kRead);
  const int64_t groups = planner.call().ints[conv::kGroups];
  const kernels::ConvOperands op(planner.call());
  const int64_t height = op.weights.sizes[kHeight];
  const int64_t width = op.weights.sizes[kWidth];
  const bool transposed = planner.opcode() == Opcode::kConvTranspose;
  if (transposed && MaySpread(op.weights, groups) &&
      op.rows.stride * op.columns.stride > 1)
    return PlanSpreading(planner);

  SlidingPlan plan = {.has_filters = true, .activation = op.activation};
  if (!PlaceFilters(planner, transposed ? Form::kFlipped : Form::kForward,
                    plan.filters))
    return false;
  const kernels::cpu::Matrix& matrix = plan.filters.matrix;
  plan.channels = matrix.panels.columns;
  if (matrix.encoding == Encoding::kRows) {
    planner.RequireContiguous(conv::kIn, kChannels, Use::kRead);
    plan.windows = matrix.routines->depthwise;
    const int64_t row =
        kernels::cpu::RoundUp(plan.channels, matrix.routines->lanes);
    return PatchPlanner(planner, height, width, row).Complete(plan) &&
           planner.Finish(plan, "depthwise");
  }
  const bool transforms =
      !transposed && MayUseWinograd(op.weights, groups) && SuitsWinograd(op);
  if (transforms) planner.RequireContiguous(conv::kIn, kChannels, Use::kRead);
  plan.group_stride = op.inputs * op.in.strides[kChannels];
  if (!PatchPlanner(planner, height, width, op.inputs).Complete(plan))
    return false;
  return transforms ? PlanWinograd(planner, plan)
                    : planner.Finish(plan, "packed");
}

bool PlanPool(Planner& planner) {
  static_assert(int{pool::kOut} == conv::kOut && int{pool::kIn} == conv::kIn);
  planner.RequireContiguous(pool::kOut, kChannels, Use::kWrite);
  planner.RequireContiguous(pool::kIn, kChannels, Use::kRead);
  const Call& call = planner.call();
  SlidingPlan plan = {.channels = call.tensors[pool::kOut].sizes[kChannels]};
  const kernels::cpu::Routines& routines =
      planner.resources().RoutinesFor(plan.channels);
  plan.windows = call.ints[pool::kKind] == pool::kMax ? routines.max_pool
                                                      : routines.sum_pool;
  return PatchPlanner(planner, call.ints[pool::kHeight],
                      call.ints[pool::kWidth], 0)
             .Complete(plan) &&
         planner.Finish(plan, "pool");
}

bool PrepackConvolution(CpuResources& resources, const Request& request,
                        Error& error) {
  const Tensor& weights = request.call.tensors[conv::kWeights];
  const int64_t groups = request.call.ints[conv::kGroups];
  if (weights.Count() == 0) return true;
  const auto pack = [&](Form form) {
    const Filters filters = DescribeFilters(resources, weights, groups, form);
    return resources.Pack(filters.source, filters.layout, error) != nullptr;
  };
  // The strides and sizes, which choose between the forms, are not known yet.
  if (request.opcode == Opcode::kConv) {
    return pack(Form::kForward) &&
           (!MayUseWinograd(weights, groups) || pack(Form::kWinograd));
  }
  return pack(Form::kFlipped) &&
         (!MaySpread(weights, groups) || pack(Form::kSpreading));
}

}  // namespace rnnvm::vm::cpu
