// Operators that make tensors from numbers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

// Where a filled tensor takes its shape and its default type from.
enum class Model : uint8_t { kNone, kLike, kNew };

// Without `number`, the value is the argument after the shape.
Lowering Filled(Model model, std::optional<double> number) {
  return [=](Call& call) {
    Builder& b = call.b;
    const Shape shape = model == Model::kLike
                            ? call.Input().shape()
                            : call.Sizes(model == Model::kNew ? 1 : 0, "size");
    const Object given =
        number ? Real{*number}
               : call.Get(model == Model::kNew ? 2 : 1, "fill_value");
    const Value fill = ToValue(call.heap, given);
    const DType dtype = call.Type(Call::kKeyword, model == Model::kNone
                                                      ? DefaultType(given, fill)
                                                      : call.Input().dtype());
    model == Model::kLike ? NoteFill(b, fill) : NoteExpansion(b, fill, shape);
    if (model != Model::kLike && fill.AsUniform() == 0) NoteZeros(b, shape);
    return b.BroadcastTo(b.Cast(fill, dtype), shape);
  };
}

// The first argument's shape and type, with the elements of `source`.
Value Overwritten(Call& call, Value source) {
  const Value x = call.Input();
  while (source.rank() > x.rank() && call.b.ok())
    source = call.b.Squeeze(source, 0);
  return call.b.BroadcastTo(call.b.Cast(source, x.dtype()), x.shape());
}

Value Copy(Call& call) {
  call.Flag(2, "non_blocking");  // It concerns only transfers between devices.
  return Overwritten(call, call.TensorAt(1, "src"));
}

Value FromNestedLists(Heap& heap, const Object& data, int depth) {
  if (depth > kMaxRank)
    return heap.b.Refuse("the lists nest too deeply for a tensor");
  if (!heap.Spend()) return {};
  if (!data.Is<List>() && !data.Is<Tuple>()) return ToValue(heap, data);
  const Tuple items = heap.Items(data);
  if (items.size() == 0) return heap.b.Full({0}, 0);
  if (!items[0].Is<List>()) return ToSequence(heap, data).Stack(heap.b, 0);
  Values rows;
  for (const Object& row : *items.items)
    rows.push_back(FromNestedLists(heap, row, depth + 1));
  return heap.b.Stack(rows, 0);
}

// as_tensor returns a tensor of the right type itself.
Object FromData(Call& call, bool copies) {
  const Object data = call.Get(0);
  const Value x = FromNestedLists(call.heap, data, 0);
  const DType dtype =
      call.Type(Call::kKeyword,
                data.IsTensor() || !x.is_float() ? x.dtype() : DType::kF32);
  if (!copies && data.Is<Tensor>() && dtype == x.dtype()) return data;
  return call.b.Cast(x, dtype);
}

Value Arange(Call& call) {
  Builder& b = call.b;
  Objects bounds = {Int{0}, call.Get(0), Int{1}};
  if (call.Has(1))
    bounds = {call.Get(0), call.Get(1),
              call.Has(2, "step") ? call.Get(2, "step") : Int{1}};
  const Values v = Promote(call.heap, bounds);
  if (const std::optional<double> end = AsKnownReal(bounds[1]))
    b.Note({ir::Literal::Kind::kSize, *end});
  if (v[0].is_float()) {
    const auto wide = [&](int k) {
      return b.Cast(ToValue(call.heap, bounds[k]), DType::kF64);
    };
    const std::optional<double> count =
        b.Div(b.Sub(wide(1), wide(0)), wide(2)).AsUniform();
    if (count && !(*count >= 0 && *count <= kMaxSize))
      return b.Fail("the range never reaches its end");
    return b.Cast(FloatRange(b, wide(0), wide(1), wide(2)),
                  call.Type(Call::kKeyword, DType::kF32));
  }
  const std::array exprs = {b.ToExpr(v[0]), b.ToExpr(v[1]), b.ToExpr(v[2])};
  return b.Cast(IntegerRange(b, exprs[0], exprs[1], exprs[2]),
                call.Type(Call::kKeyword, DType::kI64));
}

Value Linspace(Call& call) {
  Builder& b = call.b;
  const DType dtype = call.Type(Call::kKeyword, DType::kF32);
  const Expr steps = call.Size(2, "steps");
  NoteInteger(b, ir::Literal::Kind::kSize, steps);
  // Matches PyTorch's rounding: each half counts from its own end, by a rounded
  // increment, with a fused multiply-add.
  const auto bound = [&](int position, const char* name) {
    const Value given = b.Cast(call.TensorAt(position, name), dtype);
    return IsFloat(dtype) ? given : b.Cast(given, DType::kF64);
  };
  const Value start = bound(0, "start");
  const Value end = bound(1, "end");
  const Value step =
      b.Div(b.Sub(end, start), b.FromExpr(Max(steps - 1, 1), start.dtype()));
  const Value index = b.Iota(steps);
  const Value is_early =
      b.Map(Function::kLess, {index, b.FromExpr(Max(FloorDiv(steps, 2), 1))});
  const Value offset =
      b.Where(is_early, index, b.Sub(index, b.FromExpr(steps - 1)));
  const auto times = [&](Value part) {
    return b.Mul(b.Cast(offset, DType::kF64), part);
  };
  // Integers are truncated, so split the increment to make the products exact.
  const Value high =
      IsFloat(dtype) ? step : b.Cast(b.Cast(step, DType::kF32), DType::kF64);
  Value sum = b.Add(b.Where(is_early, start, end), times(high));
  if (!IsFloat(dtype)) sum = b.Add(sum, times(b.Sub(step, high)));
  return b.Cast(sum, dtype);
}

Value Eye(Call& call) {
  const Expr rows = call.Size(0, "n");
  const Value ones = Diagonal(call.b, rows, call.Size(1, "m", rows), 0);
  return call.b.Cast(ones, call.Type(Call::kKeyword, DType::kF32));
}

}  // namespace

void AddCreationOperators(OperatorTable& table) {
  // What PyTorch leaves uninitialised is zero here, so that runs repeat.
  const std::map<std::string, std::optional<double>> fills = {
      {"empty", 0}, {"full", std::nullopt}, {"ones", 1}, {"zeros", 0}};
  for (const auto& [name, number] : fills) {
    table[name] = Filled(Model::kNone, number);
    table[name + "_like"] = Filled(Model::kLike, number);
    table["new_" + name] = Filled(Model::kNew, number);
  }
  table["arange"] = Arange;
  table["copy"] = Copy;
  table["eye"] = Eye;
  table["fill"] = [](Call& call) {
    return Overwritten(call, call.TensorAt(1, "value"));
  };
  table["linspace"] = Linspace;
  table["scalar_tensor"] = [](Call& call) {
    return call.b.Cast(call.Input(), call.Type(Call::kKeyword, DType::kF32));
  };
  table["tensor"] = With(FromData, /*copies=*/true);
  table["as_tensor"] = With(FromData, /*copies=*/false);
  table["zero"] = [](Call& call) {
    return Overwritten(call, call.b.Scalar(0));
  };
}

}  // namespace rnnvm::compiler::torch
