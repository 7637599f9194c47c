#include <algorithm>
#include <cassert>
#include <cstdint>
#include <limits>
#include <utility>

#include "kernels/cpu/matmul.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::Encoding;
using kernels::cpu::MatMulPlan;
using kernels::cpu::MatrixSource;
using Use = Planner::Use;

constexpr int64_t kLargestBlasSize = std::numeric_limits<int32_t>::max();

// One constant matrix, however often the leading axes repeat it.
bool IsWeightMatrix(const Tensor& tensor) {
  for (int axis = 0; axis + 2 < tensor.rank; ++axis) {
    if (tensor.sizes[axis] != 1 && tensor.strides[axis] != 0) return false;
  }
  return tensor.constant;
}

Tensor Transposed(Tensor tensor) {
  if (!tensor.present) return tensor;
  std::swap(tensor.sizes[tensor.rank - 2], tensor.sizes[tensor.rank - 1]);
  std::swap(tensor.strides[tensor.rank - 2], tensor.strides[tensor.rank - 1]);
  return tensor;
}

// Only b can be packed, so with constant a the kernel computes b' a' instead.
bool HasWeightsOnTheLeft(const Call& call) {
  return IsWeightMatrix(call.tensors[matmul::kA]) &&
         !call.tensors[matmul::kB].constant &&
         !call.tensors[matmul::kBias].present;
}

void TransposeGemm(Planner& planner) {
  planner.SwapOperands(matmul::kA, matmul::kB);
  for (const int operand :
       {matmul::kOut, matmul::kA, matmul::kB, matmul::kAddend}) {
    planner.Reinterpret(operand) = Transposed(planner.tensor(operand));
  }
}

bool WantsBlas(const CpuResources& resources, const Tensor& b, int64_t rows) {
  const MatrixSource shape = MatrixSource::Of(b);
  if (std::max(shape.Depth(), shape.Columns()) > kLargestBlasSize) return false;
  if (b.dtype != DType::kF32) return resources.gemm() == RNNVM_GEMM_BLAS;
  return resources.WantsBlas(
      {.rows = rows,
       .depth = shape.Depth(),
       .columns = shape.Columns(),
       .is_prepacked = IsWeightMatrix(b),
       .is_transposed = shape.columns[0].strides[0] != 1},
      1);
}

bool PackWeights(CpuResources& resources, const Tensor& b, const Tensor& scale,
                 bool for_blas, kernels::cpu::Matrix& matrix, Error& error) {
  const MatrixSource source = ScaledSource(b, scale);
  const Encoding encoding =
      for_blas ? Encoding::kRows : PanelEncodingOf(source);
  const kernels::cpu::PackedLayout layout = {
      encoding, &resources.RoutinesFor(source.Columns())};
  const std::byte* packed = resources.Pack(source, layout, error);
  if (packed == nullptr) return false;
  matrix = kernels::cpu::Matrix::Of(source, layout, packed);
  if (for_blas) matrix.sgemm = RequireBlas(error);
  return !for_blas || matrix.sgemm != nullptr;
}

// Lets OpenBLAS read b where it is, if it can.
bool UseInPlace(Planner& planner, MatMulPlan& plan) {
  const auto spans = [](const kernels::cpu::Axis<1>& outer,
                        const kernels::cpu::Axis<1>& inner) {
    return (inner.size == 1 || inner.strides[0] == 1) &&
           (outer.size == 1 || (outer.strides[0] >= inner.size &&
                                outer.strides[0] <= kLargestBlasSize));
  };
  MatrixSource b = MatrixSource::Of(planner.tensor(matmul::kB));
  const bool transposed =
      !spans(b.depth[0], b.columns[0]) && spans(b.columns[0], b.depth[0]);
  if (!transposed && !spans(b.depth[0], b.columns[0])) {
    planner.Stage(matmul::kB, -1, Use::kRead,
                  /*expanded_axis=*/planner.tensor(matmul::kB).rank - 2);
    b = MatrixSource::Of(planner.tensor(matmul::kB));
  }
  const auto& outer = transposed ? b.columns[0] : b.depth[0];
  const auto& inner = transposed ? b.depth[0] : b.columns[0];
  plan.source = MatMulPlan::Source::kInPlace;
  plan.b = {.routines = &planner.resources().routines(),
            .encoding = Encoding::kRows,
            .panels = {nullptr, b.Depth(), b.Columns()},
            .sgemm = RequireBlas(planner.error()),
            .stride = outer.size == 1 ? inner.size : outer.strides[0],
            .transposed = transposed};
  return plan.b.sgemm != nullptr;
}

void PackOnEachRun(Planner& planner, MatMulPlan& plan) {
  const MatrixSource b = MatrixSource::Of(planner.tensor(matmul::kB));
  plan.source = MatMulPlan::Source::kPacked;
  plan.b = {.routines = &planner.resources().RoutinesFor(b.Columns()),
            .panels = {nullptr, b.Depth(), b.Columns()}};
  plan.b_row_stride = b.depth[0].strides[0];
  plan.b_column_stride = b.columns[0].strides[0];
  plan.panels = planner.scratch().Add<float>(
      kernels::cpu::RoundUp(b.Columns(), plan.b.routines->lanes), b.Depth());
}

// Any axis along which b is broadcast can serve as the GEMM's M. Returns the
// longest, and leaves the others in `loops` as batch axes.
auto TakeRows(const Planner& planner,
              kernels::cpu::Loops<MatMulPlan::kStridedCount>& loops) {
  const Tensor& out = planner.tensor(matmul::kOut);
  const Tensor& addend = planner.tensor(matmul::kAddend);
  loops = {};
  for (int axis = out.rank - 2; axis >= 0; --axis) {
    loops.Add(
        {out.sizes[axis],
         {out.strides[axis], planner.tensor(matmul::kA).strides[axis],
          axis == out.rank - 2 ? 0 : planner.tensor(matmul::kB).strides[axis],
          addend.present ? addend.strides[axis] : 0}});
  }
  loops.Coalesce();
  return loops.Take(loops.Find(MatMulPlan::kB, 0));
}

void ShareAmongThreads(Planner& planner, MatMulPlan& plan) {
  constexpr int64_t kRowsPerThread = 12;
  // With few rows a GEMM is bound by reading its weights, not by arithmetic.
  constexpr int64_t kRowsThatReadingCosts = 4;
  const int64_t rows = plan.gemm.rows;
  const int64_t row_parts = rows / kRowsPerThread;
  const int64_t column_parts = plan.b.panels.columns / plan.b.PanelWidth();
  const double work =
      static_cast<double>(std::max(rows, kRowsThatReadingCosts)) *
      static_cast<double>(plan.b.panels.depth * plan.b.panels.columns);
  plan.team =
      planner.resources().TeamFor(work, std::max(row_parts, column_parts));
  plan.split_rows = row_parts >= plan.team.parts;
  plan.part_bytes =
      kernels::cpu::ScratchLayout::Aligned(plan.b.ScratchBytes(rows));
  plan.part_scratch =
      planner.scratch().Add<std::byte>(plan.part_bytes, plan.team.parts);
}

}  // namespace

bool PlanMatMul(Planner& planner) {
  const Tensor& out = planner.tensor(matmul::kOut);
  if (std::min(out.sizes[out.rank - 1], out.sizes[out.rank - 2]) == 1 &&
      !WantsBlas(planner.resources(), planner.tensor(matmul::kB), 1)) {
    if (const std::optional<bool> planned = TryPlanGemv(planner))
      return *planned;
  }
  if (HasWeightsOnTheLeft(planner.call())) TransposeGemm(planner);
  const Tensor& b = planner.tensor(matmul::kB);
  const Tensor& scale = planner.tensor(matmul::kScale);
  const bool has_weights = IsWeightMatrix(b);
  assert(has_weights || b.dtype == DType::kF32);
  planner.RequireContiguous(matmul::kOut, -1, Use::kWrite);
  planner.RequireContiguous(matmul::kBias, -1, Use::kRead);
  planner.RequireContiguous(matmul::kAddend, -1, Use::kRead);

  MatMulPlan plan = {.activation = planner.call().ActivationAt(
                         matmul::kActivation, matmul::kAlpha)};
  const bool blas =
      WantsBlas(planner.resources(), b, TakeRows(planner, plan.batches).size);
  if (blas && b.dtype == DType::kF32) {
    if (!UseInPlace(planner, plan)) return false;
  } else if (has_weights) {
    if (!PackWeights(planner.resources(), b, scale, blas, plan.b,
                     planner.error()))
      return false;
  } else {
    PackOnEachRun(planner, plan);
  }
  if (blas || plan.b.encoding == Encoding::kI8)
    planner.RequireContiguous(matmul::kA, -1, Use::kRead);

  const Tensor& a = planner.tensor(matmul::kA);
  const auto rows = TakeRows(planner, plan.batches);
  plan.gemm = {.rows = rows.size,
               .depth = plan.b.panels.depth,
               .columns = {0, plan.b.panels.columns},
               .a = {nullptr, rows.strides[MatMulPlan::kA]},
               .a_depth_stride = a.strides[a.rank - 1],
               .out = {nullptr, rows.strides[MatMulPlan::kOut]},
               .addend = {nullptr, rows.strides[MatMulPlan::kAddend]}};
  ShareAmongThreads(planner, plan);
  constexpr int64_t kFewRows = 64;
  if (plan.source == MatMulPlan::Source::kCached && rows.size <= kFewRows &&
      plan.b.encoding == Encoding::kF32 && plan.batches.rank == 0 &&
      plan.team.parts == 1) {
    return planner.Finish(
        kernels::cpu::DirectMatMulPlan{plan.b.routines, plan.b.panels,
                                       plan.activation, plan.gemm},
        "packed");
  }
  return planner.Finish(plan, blas ? "blas" : "packed");
}

bool PrepackMatMul(CpuResources& resources, const Call& call, Error& error) {
  const Tensor b = HasWeightsOnTheLeft(call)
                       ? Transposed(call.tensors[matmul::kA])
                       : call.tensors[matmul::kB];
  const Tensor& scale = call.tensors[matmul::kScale];
  if (!IsWeightMatrix(b) || b.Count() == 0 ||
      (scale.present && !scale.constant))
    return true;
  const bool blas = WantsBlas(resources, b, 1);
  kernels::cpu::Matrix unused;
  return (blas && b.dtype == DType::kF32) ||
         (PackWeights(resources, b, scale, blas, unused, error) &&
          PrepackGemv(resources, call, error));
}

}  // namespace rnnvm::vm::cpu
