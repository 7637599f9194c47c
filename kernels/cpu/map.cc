#include "kernels/cpu/map.h"

#include <algorithm>

#include "kernels/reference/element.h"

namespace rnnvm::kernels::cpu {
namespace {

template <typename Out, typename In>
[[gnu::noinline]] void Convert(const Move move, void* out, const void* in) {
  for (int64_t row = 0; row < move.rows; ++row) {
    Out* to = static_cast<Out*>(out) + row * move.out_row;
    const In* from = static_cast<const In*>(in) + row * move.in_row;
    for (int64_t i = 0; i < move.columns; ++i)
      to[i * move.out_column] = Cast<Out>(from[i * move.in_column]);
  }
}

// Fills the buffer of an input. What a broadcast repeats is fetched once.
void Fetch(const MapPlan& plan, const MapPlan::Operand& operand, float* buffer,
           const void* in, int64_t rows, int64_t columns) {
  const Strip& strip = operand.strip;
  const Move move = {.rows = strip.stride == 0 ? 1 : rows,
                     .columns = strip.repeats ? plan.routines->lanes : columns,
                     .out_row = strip.stride,
                     .in_row = operand.row_stride,
                     .in_column = operand.column_stride};
  if (operand.dtype == DType::kF32)
    return plan.routines->move(move, buffer, static_cast<const float*>(in));
  WithElementType(operand.dtype,
                  [&]<typename T>(T) { Convert<float, T>(move, buffer, in); });
}

void Deliver(const MapPlan& plan, void* out, int64_t rows, int64_t columns) {
  const MapPlan::Operand& operand = plan.operands[map::kOut];
  const float* buffer = plan.addresses[map::kOut];
  const Move move = {rows,
                     columns,
                     operand.row_stride,
                     operand.column_stride,
                     operand.strip.stride,
                     1};
  if (operand.dtype == DType::kF32)
    return plan.routines->move(move, static_cast<float*>(out), buffer);
  WithElementType(operand.dtype,
                  [&]<typename T>(T) { Convert<T, float>(move, out, buffer); });
}

// `data` has the first element of the block in each tensor.
inline void RunBlock(const MapPlan& plan, void* const* data, int64_t rows,
                     int64_t columns, std::byte* scratch) {
  float** addresses = plan.addresses;
  for (size_t i = 0; i < plan.operands.size(); ++i) {
    const MapPlan::Operand& operand = plan.operands[i];
    addresses[i] = operand.direct ? static_cast<float*>(data[i])
                                  : operand.buffer.In(scratch);
    if (!operand.direct && i != map::kOut)
      Fetch(plan, operand, addresses[i], data[i], rows, columns);
  }
  for (const MapPlan::Op& op : plan.ops) {
    const int result = op.strips[0].slot;
    if (result != map::kOut) addresses[result] = op.buffer.In(scratch);
    op.function(op.strips, addresses, rows, columns);
  }
  if (!plan.operands[map::kOut].direct)
    Deliver(plan, data[map::kOut], rows, columns);
}

// offsets[i] is where the rows and columns start in tensor i.
template <typename Offsets>
void RunBlocks(const MapPlan& plan, void* const* data, const Offsets& offsets,
               std::byte* scratch) {
  std::array<void*, kMapTensors> block;
  for (int64_t row = 0; row < plan.rows; row += plan.block_rows) {
    for (int64_t column = 0; column < plan.columns;
         column += plan.block_columns) {
      for (size_t i = 0; i < plan.operands.size(); ++i) {
        const MapPlan::Operand& operand = plan.operands[i];
        const int64_t offset = offsets[i] + row * operand.row_stride +
                               column * operand.column_stride;
        block[i] =
            static_cast<std::byte*>(data[i]) + offset * SizeOf(operand.dtype);
      }
      RunBlock(plan, block.data(), std::min(plan.block_rows, plan.rows - row),
               std::min(plan.block_columns, plan.columns - column), scratch);
    }
  }
}

}  // namespace

void Run(const MapPlan& plan, void* const* data, std::byte* scratch) {
  if (plan.single_block)
    return RunBlock(plan, data, plan.rows, plan.columns, scratch);
  if (plan.outer == nullptr) {
    static constexpr std::array<int64_t, kMapTensors> kOrigin = {};
    return RunBlocks(plan, data, kOrigin, scratch);
  }
  Cursor at(*plan.outer);
  do {
    RunBlocks(plan, data, at, scratch);
  } while (at.Next());
}

}  // namespace rnnvm::kernels::cpu
