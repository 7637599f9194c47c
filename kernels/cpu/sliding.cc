#include "kernels/cpu/sliding.h"

#include <algorithm>

namespace rnnvm::kernels::cpu {
namespace {

// A nominal cost, which polls the interrupt once in a few dozen lines.
constexpr double kFlopsPerLine = InterruptPoller::kFlopsPerPoll / 32;

struct Images {
  float* out;
  const float* in;
  const float* bias;
  Matrix filters;
};

void RunLine(const SlidingPlan& plan, const Patch& patch, const Images& images,
             float* out, const float* in, int64_t positions,
             Interrupt* interrupt) {
  const Rows<float> outputs = {out, patch.line.strides[Patch::kOut]};
  const Rows<const float> inputs = {in, patch.line.strides[Patch::kIn]};
  if (plan.windows != nullptr) {
    const float* weights = images.filters.floats();
    plan.windows(
        {positions, plan.channels, inputs, outputs, patch.gemm.outer,
         patch.gemm.inner,
         plan.has_filters ? weights + patch.gemm.first_weight_row : nullptr,
         images.bias});
    if (plan.activation.kind != ActivationKind::kIdentity) {
      images.filters.routines->activate(plan.activation, outputs, positions,
                                        plan.channels);
    }
    return;
  }
  Gemm gemm = patch.gemm;
  gemm.rows = positions;
  Matrix filters = images.filters;
  for (int64_t group = 0; group < plan.filters.groups; ++group) {
    gemm.a = {in + group * plan.group_stride, inputs.stride};
    gemm.out = {out + group * plan.channels, outputs.stride};
    if (images.bias != nullptr) gemm.bias = images.bias + group * plan.channels;
    Multiply(filters, gemm, plan.activation, nullptr, interrupt);
    filters.panels.data += plan.filters.group_bytes;
  }
}

void RunPatch(const SlidingPlan& plan, const Patch& patch, const Images& images,
              int part, Interrupt* interrupt) {
  const int parts = plan.team.parts;
  const bool split_lines = patch.lines.size >= 2 * parts;
  const Interval lines = split_lines ? Share(patch.lines.size, part, parts)
                                     : Interval{0, patch.lines.size};
  const Interval line = split_lines ? Interval{0, patch.line.size}
                                    : Share(patch.line.size, part, parts);
  if (line.first == line.last) return;
  InterruptPoller poller(interrupt);
  for (int64_t plane = 0; plane < patch.planes.size; ++plane) {
    for (int64_t i = lines.first; i < lines.last; ++i) {
      const auto offset = [&](Patch::Strided operand) {
        return plane * patch.planes.strides[operand] +
               i * patch.lines.strides[operand] +
               line.first * patch.line.strides[operand];
      };
      RunLine(plan, patch, images,
              images.out + patch.out_offset + offset(Patch::kOut),
              images.in + patch.in_offset + offset(Patch::kIn),
              line.last - line.first, interrupt);
      if (poller.StopsAfter(kFlopsPerLine)) return;
    }
  }
}

// Adds the windows of the input positions `block` of row y to one output image.
void AddWindows(const SpreadingPlan& plan, Rows<const float> windows, int64_t y,
                Interval block, float* out) {
  const int64_t channels = plan.outputs;
  const Interval rows =
      plan.rows.TapsInside(y, plan.weights.sizes[2], plan.out.sizes[2]);
  const int64_t column_stride = plan.out.strides[3];
  const bool contiguous =
      plan.columns.dilation == 1 && column_stride == channels;
  for (int64_t x = block.first; x < block.last; ++x) {
    const Interval columns =
        plan.columns.TapsInside(x, plan.weights.sizes[3], plan.out.sizes[3]);
    const int64_t together = contiguous ? columns.last - columns.first : 1;
    for (int64_t i = rows.first; i < rows.last; ++i) {
      for (int64_t j = columns.first; j < columns.last; j += together) {
        const float* __restrict from =
            windows[x - block.first] +
            (i * plan.weights.sizes[3] + j) * channels;
        float* __restrict to = out +
                               plan.rows.Position(y, i) * plan.out.strides[2] +
                               plan.columns.Position(x, j) * column_stride;
        for (int64_t k = 0; k < together * channels; ++k) to[k] += from[k];
      }
    }
  }
}

void SpreadImage(const SpreadingPlan& plan, const Matrix& filters, float* out,
                 const float* in, std::byte* scratch, InterruptPoller& poller) {
  const int64_t width = filters.panels.columns;
  Gemm gemm = {.depth = filters.panels.depth,
               .columns = {0, width},
               .a = {nullptr, plan.in.strides[3]},
               .a_depth_stride = plan.in.strides[1],
               .out = {plan.windows.In(scratch), width}};
  for (int64_t y = 0; y < plan.in.sizes[2]; ++y) {
    for (int64_t x = 0; x < plan.in.sizes[3];
         x += SpreadingPlan::kBlockPositions) {
      gemm.rows =
          std::min(SpreadingPlan::kBlockPositions, plan.in.sizes[3] - x);
      gemm.a.data = in + y * plan.in.strides[2] + x * plan.in.strides[3];
      Multiply(filters, gemm, {}, nullptr);
      AddWindows(plan, {gemm.out.data, width}, y, {x, x + gemm.rows}, out);
      if (poller.StopsAfter(FlopsOf(gemm))) return;
    }
  }
}

}  // namespace

Matrix Filters::Get(const void* operand, std::byte* scratch) const {
  if (matrix.panels.data != nullptr) return matrix;
  MatrixSource current = source;
  current.data = static_cast<const float*>(operand) + source_offset;
  Pack(current, layout, packed.In(scratch));
  return Matrix::Of(source, layout, packed.In(scratch));
}

void Run(const SlidingPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt) {
  const Images images = {
      static_cast<float*>(data[conv::kOut]),
      static_cast<const float*>(data[conv::kIn]),
      plan.has_filters ? static_cast<const float*>(data[conv::kBias]) : nullptr,
      plan.has_filters ? plan.filters.Get(data[conv::kWeights], scratch)
                       : Matrix()};
  plan.team.Run(
      [&](int part) {
        for (const Patch& patch : plan.patches)
          RunPatch(plan, patch, images, part, interrupt);
      },
      interrupt);
}

void Run(const SpreadingPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt) {
  InterruptPoller poller(interrupt);
  const Matrix filters = plan.filters.Get(data[conv::kWeights], scratch);
  const auto* bias = static_cast<const float*>(data[conv::kBias]);
  const Tensor& shape = plan.out;
  static constexpr float kZero = 0;
  const Move fill = {
      shape.sizes[3],         shape.sizes[1], shape.strides[3], 1, 0,
      bias != nullptr ? 1 : 0};
  for (int64_t n = 0; n < shape.sizes[0]; ++n) {
    const Rows<float> out = {
        static_cast<float*>(data[conv::kOut]) + n * shape.strides[0],
        shape.strides[2]};
    for (int64_t y = 0; y < shape.sizes[2]; ++y)
      filters.routines->move(fill, out[y], bias != nullptr ? bias : &kZero);
    SpreadImage(
        plan, filters, out.data,
        static_cast<const float*>(data[conv::kIn]) + n * plan.in.strides[0],
        scratch, poller);
    if (plan.activation.kind == ActivationKind::kIdentity) continue;
    for (int64_t y = 0; y < shape.sizes[2]; ++y) {
      filters.routines->activate(plan.activation, {out[y], shape.strides[3]},
                                 shape.sizes[3], shape.sizes[1]);
    }
  }
}

}  // namespace rnnvm::kernels::cpu
