#include "kernels/cpu/map.h"

#include <algorithm>

#include "kernels/reference/element.h"
#include "kernels/reference/half.h"

namespace rnnvm::kernels::cpu {
namespace {

template <typename Out, typename In, typename Convert>
void ConvertAs(const Move move, void* out, const void* in,
               const Convert& convert) {
  for (int64_t row = 0; row < move.rows; ++row) {
    Out* to = static_cast<Out*>(out) + row * move.out_row;
    const In* from = static_cast<const In*>(in) + row * move.in_row;
    for (int64_t i = 0; i < move.columns; ++i)
      to[i * move.out_column] = convert(from[i * move.in_column]);
  }
}

[[gnu::noinline]] void ConvertToFloat(const Move& move, DType dtype, float* out,
                                      const void* in) {
  // Through double, to round as the reference does.
  const auto cast = [](auto x) {
    return static_cast<float>(static_cast<double>(x));
  };
  switch (dtype) {
    case DType::kF32:
      return ConvertAs<float, float>(move, out, in, cast);
    case DType::kF16:
      return ConvertAs<float, uint16_t>(
          move, out, in, [](uint16_t x) { return HalfToFloat(x); });
    case DType::kF64:
      return ConvertAs<float, double>(move, out, in, cast);
    case DType::kI64:
      return ConvertAs<float, int64_t>(move, out, in, cast);
    case DType::kI32:
      return ConvertAs<float, int32_t>(move, out, in, cast);
    case DType::kU8:
      return ConvertAs<float, uint8_t>(move, out, in, cast);
    case DType::kI8:
      return ConvertAs<float, int8_t>(move, out, in, cast);
    case DType::kBool:
      return ConvertAs<float, uint8_t>(move, out, in,
                                       [](uint8_t x) { return x != 0; });
  }
}

[[gnu::noinline]] void ConvertFromFloat(const Move& move, DType dtype,
                                        void* out, const float* in) {
  const auto same = [](float x) { return x; };
  const auto integer = [](float x) { return ToInteger(x); };
  switch (dtype) {
    case DType::kF32:
      return ConvertAs<float, float>(move, out, in, same);
    case DType::kF16:
      return ConvertAs<uint16_t, float>(move, out, in,
                                        [](float x) { return FloatToHalf(x); });
    case DType::kF64:
      return ConvertAs<double, float>(move, out, in, same);
    case DType::kI64:
      return ConvertAs<int64_t, float>(move, out, in, integer);
    case DType::kI32:
      return ConvertAs<uint32_t, float>(move, out, in, integer);
    case DType::kU8:
    case DType::kI8:
      return ConvertAs<uint8_t, float>(move, out, in, integer);
    case DType::kBool:
      return ConvertAs<uint8_t, float>(move, out, in,
                                       [](float x) { return x != 0; });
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
  if (operand.dtype != DType::kF32)
    return ConvertToFloat(move, operand.dtype, buffer, in);
  plan.routines->move(move, buffer, static_cast<const float*>(in));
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
  if (operand.dtype != DType::kF32)
    return ConvertFromFloat(move, operand.dtype, out, buffer);
  plan.routines->move(move, static_cast<float*>(out), buffer);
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
  for (const MapPlan::Step& step : plan.steps) {
    const int result = step.strips[0].slot;
    if (result != map::kOut) addresses[result] = step.buffer.In(scratch);
    step.function(step.strips, addresses, rows, columns);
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
