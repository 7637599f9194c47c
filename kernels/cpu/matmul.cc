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
    return Multiply(b, plan.product, plan.activation, part_scratch, interrupt);
  plan.team.Run(
      [&](int part) {
        Product product = plan.product;
        if (plan.split_rows) {
          const auto [first, last] = Share(product.rows, part, plan.team.parts);
          product.rows = last - first;
          product.a.data = product.a[first];
          product.out.data = product.out[first];
          if (product.addend.data != nullptr)
            product.addend.data = product.addend[first];
        } else {
          product.columns =
              Share(b.panels.columns, part, plan.team.parts, b.PanelWidth());
        }
        Multiply(b, product, plan.activation,
                 part_scratch + part * plan.part_bytes, interrupt);
      },
      interrupt);
}

}  // namespace

void Run(const MatMulPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt) {
  const auto floats = [&](int operand) {
    return static_cast<float*>(data[operand]);
  };
  Product& product = plan.product;
  product.backwards = !product.backwards;
  product.bias = floats(matmul::kBias);
  product.out.data = floats(matmul::kOut);
  product.a.data = floats(matmul::kA);
  product.addend.data = floats(matmul::kAddend);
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
    product.out.data = floats(matmul::kOut) + at[MatMulPlan::kOut];
    product.a.data = floats(matmul::kA) + at[MatMulPlan::kA];
    if (product.addend.data != nullptr)
      product.addend.data = floats(matmul::kAddend) + at[MatMulPlan::kAddend];
    MultiplyTogether(plan, b, scratch, interrupt);
  } while (at.Next() && !poller.StopsAfter(FlopsOf(product)));
}

}  // namespace rnnvm::kernels::cpu
