// Runs a small recurrent layer in one call of its GEMV routine.

#include <cstring>

#include "kernels/cpu/recurrence.h"

namespace rnnvm::kernels::cpu {
namespace {

Move Reversed(const Move& move) {
  return {move.rows,      move.columns, move.in_row,
          move.in_column, move.out_row, move.out_column};
}

[[gnu::noinline]] void RunPadded(const DirectLayerPlan& plan,
                                 std::byte* scratch) {
  GemvLayer& layer = plan.layer;
  const auto move = plan.routines->move;
  const auto& [h_move, c_move] = plan.state_moves;
  float* const h = layer.h;
  float* const c = layer.c;
  layer.h = plan.h[0].In(scratch);
  layer.c = plan.c.In(scratch);
  move(h_move, layer.h, h);
  if (c != nullptr) move(c_move, layer.c, c);
  plan.run(layer);
  move(Reversed(h_move), h, plan.h[layer.steps % 2].In(scratch));
  if (c != nullptr) move(Reversed(c_move), c, layer.c);
}

}  // namespace

void Run(const DirectLayerPlan& plan, void* const* data, std::byte* scratch) {
  GemvLayer& layer = plan.layer;
  auto* y = static_cast<float*>(data[recurrence::kY]);
  layer.inputs.data =
      static_cast<const float*>(data[recurrence::kX]) + plan.first_x;
  layer.y.data = y != nullptr ? y + plan.first_y : nullptr;
  layer.h = static_cast<float*>(data[recurrence::kH]);
  layer.c = static_cast<float*>(data[recurrence::kC]);
  layer.next = plan.h[1].In(scratch);
  // A GRU has no c, but the kernel steps through its rows.
  if (plan.is_in_place && layer.c == nullptr) layer.c = layer.next;
  plan.is_in_place ? plan.run(layer) : RunPadded(plan, scratch);
  if (layer.steps % 2 == 0) return;
  layer.backwards = !layer.backwards;
  if (plan.is_in_place)
    std::memcpy(layer.h, layer.next, layer.rows * layer.units * sizeof(float));
}

}  // namespace rnnvm::kernels::cpu
