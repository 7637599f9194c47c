// Operators that make tensors, or copy them into a new arrangement.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/eval/lazy_state.h"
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

void PromotePieces(Heap& heap, Sequence& sequence) {
  Objects operands;
  for (const Sequence::Piece& piece : sequence.pieces)
    operands.push_back(piece.value);
  const Values promoted = Promote(heap, operands);
  for (size_t index = 0; index < promoted.size(); ++index)
    sequence.pieces[index].value = promoted[index];
}

int ListAxis(Call& call) {
  return std::clamp<int64_t>(call.Integer(1, "dim", 0), -kMaxRank - 1,
                             kMaxRank);
}

Value Cat(Call& call) {
  const int axis = ListAxis(call);
  Objects items = *call.heap.Items(call.Get(0, "tensors")).items;
  // PyTorch skips empty vectors, whatever the shape of the others.
  const auto is_empty = [&](const Object& item) {
    return IsUnset(call.heap, item);
  };
  if (!std::ranges::all_of(items, is_empty)) std::erase_if(items, is_empty);
  for (Object& item : items) {
    const auto* maybe = item.As<Maybe>();
    if (maybe == nullptr || maybe->starts_as_none) continue;
    call.b.Check(Or(Not(maybe->token),
                    Equal(maybe->token, SizeToken(call.heap, *maybe->value))),
                 "an earlier call left the state at another size. Reset it "
                 "before changing sizes.");
    const Value value = ToValue(call.heap, *maybe->value);
    item =
        call.b.Narrow(value, axis, 0, Select(maybe->token, value.dim(axis), 0));
  }
  Sequence sequence = ToSequence(call.heap, Tuple(std::move(items)));
  PromotePieces(call.heap, sequence);
  return sequence.Concat(call.b, axis);
}

Value Stack(Call& call) {
  Sequence sequence = call.Tensors(0, "tensors");
  PromotePieces(call.heap, sequence);
  return sequence.Stack(call.b, ListAxis(call));
}

Value Repeat(Call& call) {
  Value x = call.Input();
  Shape repeats = call.Sizes(1, "");
  while (x.rank() < repeats.size() && call.b.ok()) x = call.b.Unsqueeze(x, 0);
  if (repeats.size() < x.rank())
    repeats = Joined(Shape(x.rank() - repeats.size(), 1), repeats);
  return Tile(call.b, x, repeats);
}

Value Flip(Call& call) {
  Value x = call.Input();
  for (const int axis :
       NormalizeAxes(call.b, call.Integers(1, "dims"), x.rank()))
    x = call.b.Flip(x, axis);
  return x;
}

Value Roll(Call& call) {
  Builder& b = call.b;
  const Value input = call.Input();
  const Shape shifts = call.Sizes(1, "shifts");
  std::vector<int64_t> axes = call.Integers(2, "dims");
  Value x = axes.empty() ? b.Reshape(input, {Product(input.shape())}) : input;
  if (axes.empty()) axes = {0};
  b.CheckEqual(shifts.size(), axes.size(), "the number of shifts");
  for (size_t k = 0; k < axes.size() && b.ok(); ++k) {
    const int axis = b.Axis(axes[k], x.rank());
    NoteInteger(b, ir::Literal::Kind::kWindow, shifts[k], x.dim(axis));
    NoteInteger(b, ir::Literal::Kind::kWindow, 2 * shifts[k], x.dim(axis));
    const Expr tail = Mod(shifts[k], Max(x.dim(axis), 1));
    const Values parts = Split(b, x, axis, {x.dim(axis) - tail, tail});
    x = b.Concat({parts[1], parts[0]}, axis);
  }
  return b.Reshape(x, input.shape());
}

// Moves channels into blocks of pixels.
Value PixelShuffle(Call& call) {
  Builder& b = call.b;
  const Value x = call.Input();
  const Expr factor = call.Size(1, "upscale_factor");
  b.Check(And(Less(0, factor), x.rank() >= 3),
          "it needs three axes and a positive factor");
  if (!b.ok()) return {};
  const Shape outer = Joined(SubShape(x.shape(), 0, x.rank() - 3),
                             {FloorDiv(x.dim(-3), factor * factor)});
  const Value blocks =
      b.Reshape(x, {Product(outer), factor, factor, x.dim(-2), x.dim(-1)});
  return b.Reshape(b.Transpose(blocks, {0, 3, 1, 4, 2}),
                   Joined(outer, {x.dim(-2) * factor, x.dim(-1) * factor}));
}

// hstack and vstack, which first give each tensor `rank` axes.
Lowering Stacking(int rank) {
  return [rank](Call& call) {
    Sequence sequence;
    for (const Object& item : call.ItemsAt(0, "tensors")) {
      Value x = ToValue(call.heap, item);
      while (x.rank() < rank && call.b.ok()) x = call.b.Unsqueeze(x, 0);
      sequence.pieces.push_back({x});
    }
    PromotePieces(call.heap, sequence);
    const bool side_by_side = rank == 1 && !sequence.pieces.empty() &&
                              sequence.pieces[0].value.rank() > 1;
    return sequence.Concat(call.b, side_by_side ? 1 : 0);
  };
}

Object Unfold(Call& call) {
  const Value x = call.Input();
  const int axis = call.Axis(1, "dimension", x.rank());
  const Expr size = call.Size(2, "size");
  NoteInteger(call.b, ir::Literal::Kind::kWindow, size, x.dim(axis));
  return call.heap.View(call.Self(), FramesSpec(call.b, x.shape(), axis, size,
                                                call.Integer(3, "step")));
}

// The amounts come in pairs, from the last axis backwards.
Value Padded(Call& call, const std::string& mode, double fill) {
  const Value x = call.Input();
  const Shape amounts = call.Sizes(1, "");
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * x.rank())
    return call.b.Fail(
        "the padding needs two amounts for each of the last axes");
  Shape before(x.rank());
  Shape after(x.rank());
  for (size_t k = 0; k < amounts.size(); ++k)
    (k % 2 == 0 ? before : after)[x.rank() - 1 - k / 2] = amounts[k];
  if (mode == "constant")
    return call.b.Pad(x, before, after, Like(call.b, x, fill));
  if (mode != "reflect" && mode != "replicate" && mode != "circular")
    return Fail(call.b, "'", mode, "' is not a padding mode");
  for (int axis = 0; axis < x.rank() && mode == "reflect"; ++axis) {
    const Expr most = Max(Max(before[axis], 0), Max(after[axis], 0));
    if (most == 0) continue;
    call.b.Check(Less(most, x.dim(axis)),
                 "cannot reflect {} positions of an axis of size {}. Give a "
                 "longer input.",
                 {most, x.dim(axis)});
  }
  const Value source = mode == "circular" ? Crop(call.b, x, before, after) : x;
  return PadFromSelf(call.b, source, before, after,
                     mode == "reflect"     ? PadMode::kReflect
                     : mode == "replicate" ? PadMode::kEdge
                                           : PadMode::kWrap);
}

// Puts the last axis on a diagonal of two new last ones.
Value OnDiagonal(Builder& b, Value x, int64_t offset) {
  if (x.rank() == 0 || offset < -kMaxSize || offset > kMaxSize)
    return b.Fail("there is no such diagonal");
  const Expr size = x.dim(-1) + std::abs(offset);
  const Shape shape =
      Replaced(x.shape(), x.rank() - 1, x.rank() - 1, {size, size});
  // In a flat matrix, the elements of a diagonal are evenly spaced.
  const Value flat =
      b.Full(Replaced(x.shape(), x.rank() - 1, x.rank() - 1, {size * size}), 0,
             x.dtype());
  ir::ViewSpec spec = ir::ViewSpec::Identity(x.shape());
  spec.starts.back() = offset >= 0 ? offset : -offset * size;
  spec.axes.back().step = size + 1;
  return b.Reshape(b.Update(flat, spec, x), shape);
}

Value DiagEmbed(Call& call) {
  const Value y =
      OnDiagonal(call.b, call.Input(), call.Integer(1, "offset", 0));
  const int rows = call.Axis(2, "dim1", y.rank(), -2);
  const int columns = call.Axis(3, "dim2", y.rank(), -1);
  if (rows == columns) return call.b.Fail("the two axes must differ");
  return call.b.MoveAxis(call.b.MoveAxis(y, -2, rows - (columns < rows)), -1,
                         columns);
}

Object Diag(Call& call) {
  const Int offset = {call.Integer(1, "diagonal", 0)};
  if (call.Input().rank() == 1)
    return OnDiagonal(call.b, call.Input(), call.Integer(1, "diagonal", 0));
  return CallOperator(call.heap, "diagonal_copy", {{call.Get(0)}, {offset}});
}

// The patches of [..., C, H, W], as [..., C * kernel, positions].
Value ImageColumns(Call& call) {
  Builder& b = call.b;
  Value x = call.Input();
  const int channels = b.Axis(-3, x.rank());
  const std::vector<int64_t> kernel = call.PerAxis(1, "kernel_size", 2);
  const std::vector<int64_t> dilation = call.PerAxis(2, "dilation", 2);
  const std::vector<int64_t> pads = call.PerAxis(3, "padding", 2);
  const std::vector<int64_t> hops = call.PerAxis(4, "stride", 2);
  const Shape margins = Joined(Shape(channels + 1), {pads[0], pads[1]});
  x = b.Pad(x, margins, margins, Like(b, x, 0));
  for (const int k : {0, 1}) {
    if (dilation[k] < 1) return b.Fail("the dilation must be positive");
    const Expr extent = (Expr(kernel[k]) - 1) * dilation[k] + 1;
    NoteInteger(b, ir::Literal::Kind::kWindow, extent, x.dim(channels + 1 + k));
    x = b.Slice(Frames(b, x, channels + 1 + k, extent, hops[k]), -1, 0,
                kOpenEnd, dilation[k]);
  }
  x = b.MoveAxis(b.MoveAxis(x, -2, channels + 1), -1, channels + 2);
  return MergeAxes(b, MergeAxes(b, x, channels + 3, channels + 4), channels,
                   channels + 2);
}

Lowering Triangular(bool upper) {
  return [upper](Call& call) {
    return Triangle(call.b, call.Input(), call.Size(1, "diagonal", 0), upper);
  };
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
  for (const std::string rank : {"1d", "2d", "3d"}) {
    table["reflection_pad" + rank] = With(Padded, "reflect", 0);
    table["replication_pad" + rank] = With(Padded, "replicate", 0);
  }
  table["arange"] = Arange;
  table["cat"] = table["concat"] = table["concatenate"] = Cat;
  table["constant_pad_nd"] = [](Call& call) {
    return Padded(call, "constant", call.Number(2, "value", 0));
  };
  table["copy"] = Copy;
  table["diag"] = Diag;
  table["diag_embed"] = DiagEmbed;
  table["eye"] = Eye;
  table["fill"] = [](Call& call) {
    return Overwritten(call, call.TensorAt(1, "value"));
  };
  table["flip"] = Flip;
  table["hstack"] = Stacking(1);
  table["im2col"] = ImageColumns;
  table["linspace"] = Linspace;
  table["pad"] = [](Call& call) {
    return Padded(call, call.String(2, "mode", "constant"),
                  call.Number(3, "value", 0));
  };
  table["pixel_shuffle"] = PixelShuffle;
  table["repeat"] = table["tile"] = Repeat;
  table["roll"] = Roll;
  table["scalar_tensor"] = [](Call& call) {
    return call.b.Cast(call.Input(), call.Type(Call::kKeyword, DType::kF32));
  };
  table["stack"] = Stack;
  table["tensor"] = With(FromData, /*copies=*/true);
  table["as_tensor"] = With(FromData, /*copies=*/false);
  table["tril"] = Triangular(/*upper=*/false);
  table["triu"] = Triangular(/*upper=*/true);
  table["unfold"] = Unfold;
  table["vstack"] = Stacking(2);
  table["zero"] = [](Call& call) {
    return Overwritten(call, call.b.Scalar(0));
  };
}

}  // namespace rnnvm::compiler::torch
