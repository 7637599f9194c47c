#include "kernels/cpu/matmul.h"

#include <algorithm>

namespace rnnvm::kernels::cpu {
namespace {

// The padding keeps whatever it held: its lanes are never stored.
void PackPanels(const MatMulPlan& plan, const float* b, float* panels) {
  const Routines& routines = *plan.b.routines;
  const int64_t depth = plan.b.panels.depth;
  for (int64_t column = 0; column < plan.b.panels.columns;
       column += plan.b.PanelWidth()) {
    const int64_t width =
        std::min(plan.b.PanelWidth(), plan.b.panels.columns - column);
    routines.move({depth, width, RoundUp(width, routines.lanes), 1,
                   plan.b_row_stride, plan.b_column_stride},
                  panels + column * depth, b + column * plan.b_column_stride);
  }
}

void MultiplyTogether(const MatMulPlan& plan, const Matrix& b,
                      std::byte* scratch, Interrupt* interrupt) {
  std::byte* part_scratch = plan.part_scratch.In(scratch);
  if (plan.team.parts == 1)
    return Multiply(b, plan.gemm, plan.activation, part_scratch, interrupt);
  plan.team.Run(
      [&](int part) {
        Gemm gemm = plan.gemm;
        if (plan.split_rows) {
          gemm.Narrow(Share(gemm.rows, part, plan.team.parts));
        } else {
          gemm.columns =
              Share(b.panels.columns, part, plan.team.parts, b.PanelWidth());
        }
        Multiply(b, gemm, plan.activation,
                 part_scratch + part * plan.part_bytes, interrupt);
      },
      interrupt);
}

void SetAddresses(Gemm& gemm, void* const* data) {
  gemm.backwards = !gemm.backwards;
  gemm.bias = static_cast<float*>(data[matmul::kBias]);
  gemm.out.data = static_cast<float*>(data[matmul::kOut]);
  gemm.a.data = static_cast<float*>(data[matmul::kA]);
  gemm.addend.data = static_cast<float*>(data[matmul::kAddend]);
}

}  // namespace

void Run(const DirectMatMulPlan& plan, void* const* data,
         std::byte* /*scratch*/) {
  Gemm& gemm = plan.gemm;
  SetAddresses(gemm, data);
  plan.routines->multiply_f32(plan.b, gemm);
  if (plan.activation.kind != ActivationKind::kIdentity)
    plan.routines->activate(plan.activation, gemm.out, gemm.rows,
                            plan.b.columns);
}

void Run(const MatMulPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt) {
  const auto floats = [&](int operand) {
    return static_cast<float*>(data[operand]);
  };
  Gemm& gemm = plan.gemm;
  SetAddresses(gemm, data);
  if (plan.source == MatMulPlan::Source::kCached && plan.batches.rank == 0)
    return MultiplyTogether(plan, plan.b, scratch, interrupt);

  Matrix b = plan.b;
  const float* current = nullptr;
  Cursor at(plan.batches);
  InterruptPoller poller(interrupt);
  do {
    if (plan.source != MatMulPlan::Source::kCached &&
        current != floats(matmul::kB) + at[MatMulPlan::kB]) {
      current = floats(matmul::kB) + at[MatMulPlan::kB];
      const bool packs = plan.source == MatMulPlan::Source::kPacked;
      if (packs) PackPanels(plan, current, plan.panels.In(scratch));
      b.panels.data = reinterpret_cast<const std::byte*>(
          packs ? plan.panels.In(scratch) : current);
    }
    gemm.out.data = floats(matmul::kOut) + at[MatMulPlan::kOut];
    gemm.a.data = floats(matmul::kA) + at[MatMulPlan::kA];
    if (gemm.addend.data != nullptr)
      gemm.addend.data = floats(matmul::kAddend) + at[MatMulPlan::kAddend];
    MultiplyTogether(plan, b, scratch, interrupt);
  } while (at.Next() && !poller.StopsAfter(FlopsOf(gemm)));
}

}  // namespace rnnvm::kernels::cpu
