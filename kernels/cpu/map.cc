#include "kernels/cpu/map.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "kernels/reference/element.h"

namespace rnnvm::kernels::cpu {
namespace {

using Pointers = std::array<void*, kMapTensors>;

template <typename Out, typename In>
[[gnu::noinline]] void Convert(const Move move, void* out, const void* in) {
  for (int64_t row = 0; row < move.rows; ++row) {
    Out* to = static_cast<Out*>(out) + row * move.out_row;
    const In* from = static_cast<const In*>(in) + row * move.in_row;
    for (int64_t i = 0; i < move.columns; ++i)
      to[i * move.out_column] = Cast<Out>(from[i * move.in_column]);
  }
}

// Fills an operand's buffer. What a broadcast repeats is fetched once.
void Fetch(const MapPlan& plan, const MapPlan::Operand& operand, float* buffer,
           const void* in, int64_t rows, int64_t columns) {
  const Move move = {.rows = operand.buffer_stride == 0 ? 1 : rows,
                     .columns = operand.column_stride == 0 ? 1 : columns,
                     .out_row = operand.buffer_stride,
                     .in_row = operand.row_stride,
                     .in_column = operand.column_stride};
  if (operand.dtype == DType::kF32)
    return plan.routines->move(move, buffer, static_cast<const float*>(in));
  WithElementType(operand.dtype,
                  [&]<typename T>(T) { Convert<float, T>(move, buffer, in); });
}

void Deliver(const MapPlan& plan, const MapPlan::Operand& operand, void* out,
             const float* buffer, int64_t rows, int64_t columns) {
  const Move move = {rows,
                     columns,
                     operand.row_stride,
                     operand.column_stride,
                     operand.buffer_stride,
                     1};
  if (operand.dtype == DType::kF32)
    return plan.routines->move(move, static_cast<float*>(out), buffer);
  WithElementType(operand.dtype,
                  [&]<typename T>(T) { Convert<T, float>(move, out, buffer); });
}

// `data` has the first element of the block in each tensor or its buffer.
inline void RunProgram(const MapPlan& plan, const MapProgram& program,
                       void* const* data, int64_t rows, int64_t columns,
                       std::byte* scratch) {
  MapAddresses addresses;
  // The fixed bound keeps this from becoming a call of memmove.
  for (int k = 0; k < kMapTensors && k != program.tensors; ++k)
    addresses[k] = static_cast<float*>(data[k]);
  addresses[kConstantsSlot] = plan.constants;
  addresses[kSpillsSlot] = plan.spills.In(scratch);
  plan.routines->map(*plan.routines, program, addresses, rows, columns);
}

void* ElementOf(const MapPlan::Operand& operand, void* origin, int64_t row,
                int64_t column) {
  return static_cast<std::byte*>(origin) +
         (row * operand.row_stride + column * operand.column_stride) *
             SizeOf(operand.dtype);
}

void RunBlocks(const MapPlan& plan, void* const* data, int64_t all_rows,
               int64_t all_columns, std::byte* scratch) {
  Pointers block;
  for (int64_t row = 0; row < all_rows; row += plan.block_rows) {
    for (int64_t column = 0; column < all_columns;
         column += plan.block_columns) {
      const int64_t rows = std::min(plan.block_rows, all_rows - row);
      const int64_t columns =
          std::min(plan.block_columns, all_columns - column);
      for (size_t k = 0; k < plan.operands.size(); ++k) {
        const MapPlan::Operand& operand = plan.operands[k];
        block[k] = ElementOf(operand, data[k], row, column);
        if (!operand.is_buffered) continue;
        float* buffer = operand.buffer.In(scratch);
        if (operand.is_read)
          Fetch(plan, operand, buffer, block[k], rows, columns);
        block[k] = buffer;
      }
      RunProgram(plan, plan.program, block.data(), rows, columns, scratch);
      for (size_t k = 0; k < plan.operands.size(); ++k) {
        const MapPlan::Operand& operand = plan.operands[k];
        if (!operand.is_buffered || !operand.is_written) continue;
        Deliver(plan, operand, ElementOf(operand, data[k], row, column),
                operand.buffer.In(scratch), rows, columns);
      }
    }
  }
}

inline void RunPlane(const MapPlan& plan, void* const* data, int64_t rows,
                     int64_t columns, std::byte* scratch) {
  if (!plan.is_one_direct_block)
    return RunBlocks(plan, data, rows, columns, scratch);
  RunProgram(plan, plan.program, data, rows, columns, scratch);
}

[[gnu::noinline]] void RunPlanes(const MapPlan& plan, void* const* data,
                                 int64_t rows, int64_t columns,
                                 std::byte* scratch) {
  Pointers plane;
  Cursor at(*plan.outer);
  do {
    for (size_t k = 0; k < plan.operands.size(); ++k) {
      plane[k] = static_cast<std::byte*>(data[k]) +
                 at[static_cast<int>(k)] * SizeOf(plan.operands[k].dtype);
    }
    RunPlane(plan, plane.data(), rows, columns, scratch);
  } while (at.Next());
}

// Whether each element that the steps write is written from one position.
bool StepsWriteApart(const MapPlan& plan, const int64_t* strides,
                     int64_t steps) {
  for (size_t k = 0; k < plan.operands.size(); ++k) {
    const MapPlan::Operand& operand = plan.operands[k];
    if (!operand.is_written || strides[k] == 0) continue;
    Loops<1> axes;
    axes.Add({plan.rows, {operand.row_stride}});
    axes.Add({plan.columns, {operand.column_stride}});
    axes.Add({steps, {strides[k] / SizeOf(operand.dtype)}});
    axes.Coalesce();
    int64_t reach = 0;
    for (const Axis<1>& axis : std::span(axes.axes).first(axes.rank)) {
      if (std::abs(axis.strides[0]) <= reach) return false;
      reach += std::abs(axis.strides[0]) * (axis.size - 1);
    }
  }
  return true;
}

}  // namespace

void Run(const MapPlan& plan, void* const* data, std::byte* scratch) {
  if (plan.outer != nullptr)
    return RunPlanes(plan, data, plan.rows, plan.columns, scratch);
  RunPlane(plan, data, plan.rows, plan.columns, scratch);
}

void Sweep(const MapPlan& plan, void* const* data, const int64_t* strides,
           int64_t steps, std::byte* scratch) {
  constexpr int64_t kWorthAThread = 1 << 15;  // Elements.
  const bool shares = plan.team.parts > 1 &&
                      steps * plan.rows * plan.columns >= 2 * kWorthAThread &&
                      StepsWriteApart(plan, strides, steps);
  const Team team = shares ? plan.team : Team();
  team.Run([&](int part) {
    Interval rows = {0, plan.rows};
    Interval columns = {0, plan.columns};
    if (plan.rows >= 2 * team.parts) {
      rows = Share(plan.rows, part, team.parts);
    } else {
      columns = Share(plan.columns, part, team.parts,
                      kAccumulatorVectors * plan.routines->lanes);
    }
    if (columns.first == columns.last) return;
    const auto tensors = static_cast<int>(plan.operands.size());
    Pointers at;
    for (int k = 0; k < tensors; ++k)
      at[k] = ElementOf(plan.operands[k], data[k], rows.first, columns.first);
    std::byte* const own_scratch = scratch + part * plan.part_bytes;
    if (plan.is_one_direct_block && plan.rows == 1 && plan.outer == nullptr) {
      // The steps are the rows of one block.
      std::array<int64_t, kMapTensors> floats;
      for (int k = 0; k < tensors; ++k)
        floats[k] = strides[k] / SizeOf(DType::kF32);
      MapProgram over_steps = plan.program;
      over_steps.line_strides = floats.data();
      return RunProgram(plan, over_steps, at.data(), steps,
                        columns.last - columns.first, own_scratch);
    }
    for (int64_t left = steps;;) {
      (plan.outer != nullptr ? RunPlanes : RunPlane)(
          plan, at.data(), rows.last - rows.first, columns.last - columns.first,
          own_scratch);
      if (--left == 0) return;
      for (int k = 0; k < tensors; ++k)
        at[k] = static_cast<std::byte*>(at[k]) + strides[k];
    }
  });
}

}  // namespace rnnvm::kernels::cpu
