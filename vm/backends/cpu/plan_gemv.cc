// A MatMul with one row or one column, which reads its matrix without panels.

#include <array>
#include <cstdint>
#include <optional>

#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

struct GemvPlan {
  const kernels::cpu::Routines* routines;
  void (*multiply)(const kernels::cpu::Gemv& gemv);
  int matrix;  // The positions of these two operands.
  int vector;
  const float* packed;  // If not null, it stands for the matrix.
  Activation activation;
  mutable kernels::cpu::Gemv gemv;
  // With the strides of each operand up to the addend. Null for one product.
  const kernels::cpu::Loops<matmul::kScale>* batches;
};

template <typename Offsets>
inline void RunOneGemv(const GemvPlan& plan, void* const* data,
                       const Offsets& at) {
  const auto floats = [&](int operand) {
    return static_cast<float*>(data[operand]) + at[operand];
  };
  kernels::cpu::Gemv& gemv = plan.gemv;
  gemv.out = floats(matmul::kOut);
  gemv.vector = floats(plan.vector);
  gemv.matrix.data = plan.packed != nullptr ? plan.packed : floats(plan.matrix);
  gemv.bias = floats(matmul::kBias);
  gemv.addend = floats(matmul::kAddend);
  plan.multiply(gemv);
  if (plan.activation.kind != ActivationKind::kIdentity)
    plan.routines->activate(plan.activation, {gemv.out}, 1, gemv.outputs);
}

void Run(const GemvPlan& plan, void* const* data, std::byte* /*scratch*/) {
  if (plan.batches == nullptr)
    return RunOneGemv(plan, data, std::array<int64_t, matmul::kScale>());
  kernels::cpu::Cursor at(*plan.batches);
  do {
    RunOneGemv(plan, data, at);
  } while (at.Next());
}

// Panels pay for weights that outgrow the first-level cache, which they let
// threads share and each run take in the other order.
bool IsSmallWeightMatrix(const Tensor& b) {
  constexpr int64_t kSmallMatrix = 8 << 10;
  return b.constant && b.rank == 2 && b.sizes[1] > 1 &&
         b.Count() <= kSmallMatrix;
}

const std::byte* PackRows(CpuResources& resources, const Call& call,
                          Error& error) {
  return resources.Pack(
      ScaledSource(call.tensors[matmul::kB], call.tensors[matmul::kScale]),
      {kernels::cpu::Encoding::kRows, &resources.routines()}, error);
}

}  // namespace

std::optional<bool> TryPlanGemv(Planner& planner) {
  const Tensor& out = planner.tensor(matmul::kOut);
  const int down = out.rank - 2;
  const int across = out.rank - 1;
  const bool is_column = out.sizes[across] == 1;
  if (!is_column && out.sizes[down] != 1) return std::nullopt;
  GemvPlan plan = {.matrix = is_column ? matmul::kA : matmul::kB,
                   .vector = is_column ? matmul::kB : matmul::kA,
                   .activation = planner.call().ActivationAt(
                       matmul::kActivation, matmul::kAlpha)};
  // The axis of the outputs, and that of the matrix which is summed over.
  const int kept = is_column ? down : across;
  const int summed = is_column ? across : down;
  const Tensor& matrix = planner.tensor(plan.matrix);
  const Tensor& vector = planner.tensor(plan.vector);
  kernels::cpu::Gemv& gemv = plan.gemv = {.outputs = out.sizes[kept],
                                          .depth = matrix.sizes[summed],
                                          .repeats_bias = is_column};
  const bool has_bias = planner.tensor(matmul::kBias).present;
  const bool packs = !is_column && IsSmallWeightMatrix(matrix);
  const bool scales_rows =
      packs || (matrix.strides[kept] == 1 && gemv.outputs > 1 &&
                !(is_column && has_bias));
  // A batch with one matrix is better as the rows of a GEMM.
  const auto batches = kernels::cpu::LoopsOver<matmul::kScale>(
      planner.call().tensors.first(matmul::kScale), down);
  if (!packs && (matrix.dtype != DType::kF32 || vector.dtype != DType::kF32 ||
                 (matrix.constant && gemv.outputs > 1) ||
                 (!scales_rows && matrix.strides[summed] != 1) ||
                 batches.Find(plan.matrix, 0) >= 0 ||
                 (gemv.outputs == 1 && batches.rank > 0)))
    return std::nullopt;

  using Use = Planner::Use;
  planner.RequireContiguous(matmul::kOut, kept, Use::kWrite);
  planner.RequireContiguous(matmul::kBias, 0, Use::kRead);
  planner.RequireContiguous(matmul::kAddend, kept, Use::kRead);
  if (!scales_rows) planner.RequireContiguous(plan.vector, kept, Use::kRead);
  plan.routines =
      &planner.resources().RoutinesFor(scales_rows ? gemv.outputs : gemv.depth);
  plan.multiply =
      scales_rows ? plan.routines->scaled_rows : plan.routines->dots;
  gemv.vector_stride = vector.strides[kept];
  gemv.matrix.stride = matrix.strides[scales_rows ? summed : kept];
  if (packs) {
    plan.packed = reinterpret_cast<const float*>(
        PackRows(planner.resources(), planner.call(), planner.error()));
    if (plan.packed == nullptr) return false;
    gemv.matrix.stride = kernels::cpu::RoundUp(
        gemv.outputs, planner.resources().routines().lanes);
  }
  if (batches.rank > 0) {
    auto* staged = planner.New<kernels::cpu::Loops<matmul::kScale>>();
    if (staged == nullptr) return planner.FailForMemory();
    *staged =
        kernels::cpu::LoopsOver<matmul::kScale>(planner.call().tensors, down);
    for (auto& axis : staged->axes) axis.strides[matmul::kBias] = 0;
    plan.batches = staged;
  }
  return planner.Finish(plan, "gemv");
}

bool PrepackGemv(CpuResources& resources, const Call& call, Error& error) {
  return !IsSmallWeightMatrix(call.tensors[matmul::kB]) ||
         PackRows(resources, call, error) != nullptr;
}

}  // namespace rnnvm::vm::cpu
