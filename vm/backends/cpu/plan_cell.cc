// The instructions of a step, for recurrences that do not run as one kernel.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/routines.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::CellStep;
using kernels::cpu::Move;
using kernels::cpu::Routines;
using Use = Planner::Use;

constexpr int kAbsent = -1;

// Where an opcode has each operand. The result is always first.
struct Positions {
  int gx;
  int gh;
  int c = kAbsent;
  int h = kAbsent;
  int candidate = kAbsent;
  int peepholes = kAbsent;
  int lengths = kAbsent;
};

Positions PositionsOf(Opcode opcode) {
  namespace lstm = lstm_cell;
  namespace gru = gru_cell;
  namespace reset = gru_reset;
  switch (opcode) {
    case Opcode::kLstmCell:
      return {.gx = lstm::kGx,
              .gh = lstm::kGh,
              .c = lstm::kC,
              .peepholes = lstm::kPeepholes,
              .lengths = lstm::kLengths};
    case Opcode::kGruCell:
      return {.gx = gru::kGx,
              .gh = gru::kGh,
              .h = gru::kH,
              .candidate = gru::kCandidate};
    case Opcode::kGruReset:
      return {.gx = reset::kGx, .gh = reset::kGh, .h = reset::kH};
    default:
      return {.gx = rnn_cell::kGx, .gh = rnn_cell::kGh};
  }
}

struct Liveness {
  bool Includes(const void* lengths, int64_t row) const {
    return step < static_cast<const int64_t*>(lengths)[row * stride];
  }

  int64_t step = 0;
  int64_t stride = 0;
};

struct CellPlan {
  decltype(Routines::cell) routine;
  kernels::cpu::Cell cell;
  Positions positions;
  CellStep step;  // All but the addresses.
  Liveness liveness;
};

CellStep StepFrom(const CellPlan& plan, void* const* data, int64_t row) {
  CellStep step = plan.step;
  const auto bind = [&](auto& rows, int position, int64_t first) {
    if (position != kAbsent && data[position] != nullptr)
      rows.data = static_cast<float*>(data[position]) + first * rows.stride;
  };
  bind(step.next, 0, row);
  bind(step.gx.rows, plan.positions.gx, row);
  bind(step.gh.rows, plan.positions.gh, row);
  bind(step.c, plan.positions.c, row);
  bind(step.h, plan.positions.h, row);
  bind(step.candidate, plan.positions.candidate, row);
  bind(step.peepholes, plan.positions.peepholes, 0);
  return step;
}

void Run(const CellPlan& plan, void* const* data, std::byte* /*scratch*/) {
  const void* lengths = plan.positions.lengths == kAbsent
                            ? nullptr
                            : data[plan.positions.lengths];
  if (lengths == nullptr)
    return plan.routine(plan.cell, StepFrom(plan, data, 0));
  for (int64_t row = 0; row < plan.step.rows; ++row) {
    CellStep step = StepFrom(plan, data, row);
    step.rows = 1;
    if (plan.liveness.Includes(lengths, row)) {
      plan.routine(plan.cell, step);
    } else {
      std::fill_n(step.next.data, step.units, 0.0F);
    }
  }
}

struct AdvancePlan {
  decltype(Routines::move) move;
  Move to_h;
  Move to_y;
  Liveness liveness;
  float padding;
};

void Run(const AdvancePlan& plan, void* const* data, std::byte* /*scratch*/) {
  auto* h = static_cast<float*>(data[advance::kH]);
  auto* y = static_cast<float*>(data[advance::kY]);
  const auto* next = static_cast<const float*>(data[advance::kNext]);
  if (data[advance::kLengths] == nullptr) {
    plan.move(plan.to_h, h, next);
    if (y != nullptr) plan.move(plan.to_y, y, next);
    return;
  }
  for (int64_t row = 0; row < plan.to_h.rows; ++row) {
    const bool live = plan.liveness.Includes(data[advance::kLengths], row);
    const auto store = [&](const Move& all, float* to) {
      plan.move({.columns = all.columns,
                 .out_column = all.out_column,
                 .in_column = live ? all.in_column : 0},
                to + row * all.out_row,
                live ? next + row * all.in_row : &plan.padding);
    };
    if (live) store(plan.to_h, h);
    if (y != nullptr) store(plan.to_y, y);
  }
}

}  // namespace

bool PlanCell(Planner& planner) {
  const int64_t units = planner.tensor(0).sizes[1];
  const Routines& routines = planner.device().RoutinesFor(units);
  const Positions at = PositionsOf(planner.opcode());
  const auto stride = [&](int position, Use use) -> int64_t {
    if (position == kAbsent) return 0;
    planner.RequireContiguous(position, -1, use);
    return planner.tensor(position).strides[0];
  };
  CellPlan plan = {
      .routine = planner.opcode() == Opcode::kGruReset ? routines.gru_reset
                                                       : routines.cell,
      .cell = kernels::cpu::Cell::Of(planner.call()),
      .positions = at,
      .step = {
          .rows = planner.tensor(0).sizes[0],
          .units = units,
          .gx = {{nullptr, stride(at.gx, Use::kRead)}, units, routines.lanes},
          .gh = {{nullptr, stride(at.gh, Use::kRead)}, units, routines.lanes},
          .next = {nullptr, stride(0, Use::kWrite)},
          .c = {nullptr, stride(at.c, Use::kUpdate)},
          .h = {nullptr, stride(at.h, Use::kRead)},
          .candidate = {nullptr, stride(at.candidate, Use::kRead)},
          .peepholes = {nullptr, stride(at.peepholes, Use::kRead)}}};
  if (at.lengths != kAbsent) {
    plan.liveness = {planner.call().scalars[lstm_cell::kStep],
                     planner.tensor(at.lengths).strides[0]};
  }
  // The routine goes by the kind, and must read only this opcode's operands.
  const bool is_rnn = planner.opcode() == Opcode::kRnnCell;
  const bool is_lstm = planner.opcode() == Opcode::kLstmCell;
  if (is_rnn != (plan.cell.kind == cell::kRnn) ||
      is_lstm != cell::IsLstm(plan.cell.kind)) {
    return planner.FinishWithReference();
  }
  return planner.Finish(plan, "cell");
}

bool PlanAdvance(Planner& planner) {
  const Tensor& next = planner.tensor(advance::kNext);
  const auto move_to = [&](const Tensor& out) {
    return Move{next.sizes[0],  next.sizes[1],   out.strides[0],
                out.strides[1], next.strides[0], next.strides[1]};
  };
  const AdvancePlan plan = {
      .move = planner.device().RoutinesFor(next.sizes[1]).move,
      .to_h = move_to(planner.tensor(advance::kH)),
      .to_y = move_to(planner.tensor(advance::kY)),
      .liveness = {planner.call().scalars[advance::kStep],
                   planner.tensor(advance::kLengths).strides[0]},
      .padding = planner.call().floats[cell::kPadding]};
  return planner.Finish(plan, "advance");
}

}  // namespace rnnvm::vm::cpu
