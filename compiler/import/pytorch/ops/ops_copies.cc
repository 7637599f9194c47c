// Operators that copy tensors into a new arrangement.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/eval/lazy_state.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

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
  Value x = axes.empty() ? AsVector(b, input) : input;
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
  const int64_t offset = call.Integer(1, "diagonal", 0);
  if (call.Input().rank() == 1) return OnDiagonal(call.b, call.Input(), offset);
  return CallOperator(call.heap, "diagonal_copy",
                      {{call.Get(0)}, {Int{offset}}});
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

void AddCopyOperators(OperatorTable& table) {
  for (const std::string rank : {"1d", "2d", "3d"}) {
    table["reflection_pad" + rank] = With(Padded, "reflect", 0);
    table["replication_pad" + rank] = With(Padded, "replicate", 0);
  }
  table["cat"] = table["concat"] = table["concatenate"] = Cat;
  table["constant_pad_nd"] = [](Call& call) {
    return Padded(call, "constant", call.Number(2, "value", 0));
  };
  table["diag"] = Diag;
  table["diag_embed"] = DiagEmbed;
  table["flip"] = Flip;
  table["hstack"] = Stacking(1);
  table["im2col"] = ImageColumns;
  table["pad"] = [](Call& call) {
    return Padded(call, call.String(2, "mode", "constant"),
                  call.Number(3, "value", 0));
  };
  table["pixel_shuffle"] = PixelShuffle;
  table["repeat"] = table["tile"] = Repeat;
  table["roll"] = Roll;
  table["stack"] = Stack;
  table["tril"] = Triangular(/*upper=*/false);
  table["triu"] = Triangular(/*upper=*/true);
  table["unfold"] = Unfold;
  table["vstack"] = Stacking(2);
}

}  // namespace rnnvm::compiler::torch
