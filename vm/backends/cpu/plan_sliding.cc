// Convolution and pooling.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/sliding.h"
#include "kernels/reference/window.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::Interval;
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
  kFlipped,    // Transposed with stride 1: a convolution with mirrored taps.
  kSpreading,  // Transposed with any stride.
};

Axis<1> AxisOf(const Tensor& tensor, int axis, int64_t groups = 1) {
  return {tensor.sizes[axis] / groups, {tensor.strides[axis]}};
}

// How the weights become matrices. Depthwise ones become a row for each tap.
Filters DescribeFilters(const CpuResources& resources, const Tensor& weights,
                        int64_t groups, Form form) {
  Filters filters = {.source = {.data = weights.data}};
  kernels::cpu::MatrixSource& source = filters.source;
  const Axis<1> grouped = AxisOf(weights, 0, groups);
  const Axis<1> inputs = form == Form::kForward ? AxisOf(weights, 1) : grouped;
  const Axis<1> outputs = form == Form::kForward ? grouped : AxisOf(weights, 1);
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
  const bool depthwise = form != Form::kSpreading && groups > 1 &&
                         inputs.size == 1 && outputs.size == 1;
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

// The windows along one axis of the images.
struct Windows {
  // Consecutive windows that have the same taps inside the input.
  struct Run {
    Interval outputs;
    Interval taps;
  };

  Interval TapsOf(int64_t output) const {
    return geometry.TapsInside(output, taps, inputs);
  }

  Run RunFrom(int64_t first) const {
    Run run = {{first, first + 1}, TapsOf(first)};
    // The range of taps moves monotonically, so a galloping search finds the
    // end of the run. Empty ranges occur at both edges, so those are walked
    // singly.
    const bool empty = run.taps.first == run.taps.last;
    for (int64_t jump = 1; jump > 0;) {
      const int64_t probe = run.outputs.last + jump - 1;
      if (probe < outputs && TapsOf(probe) == run.taps) {
        run.outputs.last = probe + 1;
        if (!empty) jump *= 2;
      } else {
        jump /= 2;
      }
    }
    return run;
  }

  int64_t CountRuns() const {
    int64_t count = 0;
    for (int64_t first = 0; first < outputs;
         first = RunFrom(first).outputs.last)
      ++count;
    return count;
  }

  WindowAxis geometry;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
};

class PatchPlanner {
 public:
  // `tap_weights` is the size of one tap: rows of a dense filter matrix, or
  // floats of a depthwise one.
  PatchPlanner(Planner& planner, const WindowAxis& vertical,
               const WindowAxis& horizontal, int64_t height, int64_t width,
               int64_t tap_weights)
      : planner_(planner),
        out_(planner.tensor(conv::kOut)),
        in_(planner.tensor(conv::kIn)),
        rows_{vertical, height, in_.sizes[kHeight], out_.sizes[kHeight]},
        columns_{horizontal, width, in_.sizes[kWidth], out_.sizes[kWidth]},
        tap_weights_(tap_weights) {}

  bool Finish(SlidingPlan& plan, const char* name) {
    const auto count =
        static_cast<size_t>(rows_.CountRuns() * columns_.CountRuns());
    Patch* patch = planner_.New<Patch>(count);
    if (patch == nullptr) return planner_.FailForMemory();
    plan.patches = {patch, count};
    for (Windows::Run y; y.outputs.last < rows_.outputs;) {
      y = rows_.RunFrom(y.outputs.last);
      for (Windows::Run x; x.outputs.last < columns_.outputs; ++patch) {
        x = columns_.RunFrom(x.outputs.last);
        *patch = PatchOf(y, x);
        if (plan.windows == nullptr) CompleteGemm(plan, patch->gemm);
      }
    }
    // Without a sum over channels, each tap waits for a load of its own.
    const double depth =
        plan.windows == nullptr ? static_cast<double>(tap_weights_) : 2;
    const double work = static_cast<double>(out_.Count()) *
                        static_cast<double>(rows_.taps) *
                        static_cast<double>(columns_.taps) * depth;
    constexpr int64_t kPositionsPerThread = 8;
    plan.team = planner_.resources().TeamFor(
        work, out_.Count() / out_.sizes[kChannels] / kPositionsPerThread);
    return planner_.Finish(plan, name);
  }

 private:
  Patch PatchOf(const Windows::Run& y, const Windows::Run& x) const {
    Patch patch;
    const bool reads = y.taps.first < y.taps.last && x.taps.first < x.taps.last;
    kernels::cpu::Loops<2> loops;
    const auto add = [&](const Windows& windows, const Windows::Run& run,
                         ImageAxis axis, int64_t weight_stride) {
      const int64_t size = run.outputs.last - run.outputs.first;
      const int64_t taps = reads ? run.taps.last - run.taps.first : 0;
      const int64_t stride = reads ? in_.strides[axis] : 0;
      loops.Add({size,
                 {out_.strides[axis],
                  size > 1 ? windows.geometry.stride * stride : 0}});
      patch.out_offset += run.outputs.first * out_.strides[axis];
      patch.in_offset +=
          windows.geometry.Position(run.outputs.first, run.taps.first) * stride;
      patch.gemm.first_weight_row += run.taps.first * weight_stride;
      return kernels::cpu::Taps{
          taps, taps > 1 ? windows.geometry.dilation * stride : 0,
          weight_stride};
    };
    patch.gemm.inner = add(columns_, x, kWidth, tap_weights_);
    patch.gemm.outer = add(rows_, y, kHeight, columns_.taps * tap_weights_);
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
  Windows rows_;
  Windows columns_;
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

}  // namespace

bool PlanConvolution(Planner& planner) {
  planner.RequireContiguous(conv::kOut, kChannels, Use::kWrite);
  planner.RequireContiguous(conv::kBias, 0, Use::kRead);
  const kernels::ConvOperands op(planner.call());
  WindowAxis vertical = op.rows;
  WindowAxis horizontal = op.columns;
  const int64_t height = op.weights.sizes[kHeight];
  const int64_t width = op.weights.sizes[kWidth];
  const bool transposed = planner.opcode() == Opcode::kConvTranspose;
  if (transposed) {
    if (vertical.stride != 1 || horizontal.stride != 1)
      return PlanSpreading(planner);
    vertical.pad = vertical.Position(0, height - 1);  // For the mirrored taps.
    horizontal.pad = horizontal.Position(0, width - 1);
  }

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
    return PatchPlanner(planner, vertical, horizontal, height, width, row)
        .Finish(plan, "depthwise");
  }
  plan.group_stride = op.inputs * op.in.strides[kChannels];
  return PatchPlanner(planner, vertical, horizontal, height, width, op.inputs)
      .Finish(plan, "packed");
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
  return PatchPlanner(planner, WindowAxis::Vertical(call),
                      WindowAxis::Horizontal(call), call.ints[pool::kHeight],
                      call.ints[pool::kWidth], 0)
      .Finish(plan, "pool");
}

bool PrepackConvolution(CpuResources& resources, const Request& request,
                        Error& error) {
  const Tensor& weights = request.call.tensors[conv::kWeights];
  const int64_t groups = request.call.ints[conv::kGroups];
  // Nothing has checked these shapes yet, and Prepare will never see bad ones.
  if (!weights.constant || weights.rank != 4 || weights.Count() == 0 ||
      groups < 1 || weights.sizes[0] % groups != 0)
    return true;
  const auto pack = [&](Form form) {
    const Filters filters = DescribeFilters(resources, weights, groups, form);
    return resources.Pack(filters.source, filters.layout, error) != nullptr;
  };
  // The strides, which choose between the transposed forms, are not known yet.
  return request.opcode == Opcode::kConv
             ? pack(Form::kForward)
             : pack(Form::kFlipped) && pack(Form::kSpreading);
}

}  // namespace rnnvm::vm::cpu
