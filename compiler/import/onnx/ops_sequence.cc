// Sequences of tensors, and optional values, whose presence is known while
// compiling.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/import/common/limits.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

Items SequenceOf(const Values& elements) {
  Sequence sequence;
  for (const Value element : elements) sequence.pieces.push_back({element});
  return {SequenceItem(std::move(sequence))};
}

Items SequenceEmpty(NodeContext& n) {
  n.Ignore("dtype");  // The elements have their own type.
  return SequenceOf({});
}

// Puts `inserted` in the place of `removed` elements from `position` on.
Items Splice(NodeContext& n, const Expr& position, int removed,
             Value inserted) {
  Builder& b = n.b;
  Sequence sequence = n.SequenceInput(0);
  auto& pieces = sequence.pieces;
  const Expr length = sequence.Length();
  const Expr start = Select(Less(position, 0), position + length, position);
  b.Check(And(LessEqual(0, start), LessEqual(start + removed, length)),
          "position {} is outside a sequence of {}", {position, length});
  if (!b.ok()) return {};
  int64_t index = start.AsConstant().value_or(-1);
  if (index < 0 || std::ranges::any_of(pieces, [](const auto& piece) {
        return piece.is_stacked;
      })) {
    const Value all = sequence.Stack(b, 0);
    pieces = {{b.Narrow(all, 0, 0, start), /*is_stacked=*/true},
              {b.Narrow(all, 0, start + removed, length - start - removed),
               /*is_stacked=*/true}};
    index = 1;
  } else {
    pieces.erase(pieces.begin() + index, pieces.begin() + index + removed);
  }
  if (inserted) pieces.insert(pieces.begin() + index, {inserted});
  return {SequenceItem(std::move(sequence))};
}

Items SequenceInsert(NodeContext& n) {
  const Value element = n.Input(1);
  if (const Value position = n.OptionalInput(2))
    return Splice(n, n.b.ToExpr(position), 0, element);
  Item item = n.ItemAt(0);
  if (!item.sequence) return n.b.Refuse("input 0 must be a sequence");
  item.sequence->pieces.push_back({element});
  return {item};
}

Items SequenceErase(NodeContext& n) {
  const Value position = n.OptionalInput(1);
  return Splice(n, position ? n.b.ToExpr(position) : -1, 1, {});
}

Items SplitToSequence(NodeContext& n) {
  Builder& b = n.b;
  const Value x = n.Input(0);
  const int axis = n.Axis("axis", 0, x.rank());
  const bool keep = n.Flag("keepdims", true);
  const Value split = n.OptionalInput(1);
  if (split && split.rank() > 0)
    return SequenceOf(Split(b, x, axis, b.ToExprs(split)));
  const Expr part = split ? b.ToExpr(split) : 1;
  if (part == 1) {
    // The specification ignores keepdims when split is given, but PyTorch
    // exports unbind this way, and ONNX Runtime drops the axis.
    const Value items = b.MoveAxis(x, axis, 0);
    return {SequenceItem({{{keep ? b.Unsqueeze(items, axis + 1) : items,
                            /*is_stacked=*/true}}})};
  }
  const auto known = ir::AsConstants({x.dim(axis), part});
  if (!known || (*known)[1] < 1 || (*known)[0] / (*known)[1] > kMaxListLength) {
    return b.Refuse(
        "the number of parts must be known while compiling. Fix the size with "
        "--input.");
  }
  std::vector<Expr> sizes;
  for (int64_t left = (*known)[0]; left > 0; left -= (*known)[1])
    sizes.push_back(Min(left, part));
  return SequenceOf(Split(b, x, axis, sizes));
}

Value ConcatFromSequence(NodeContext& n) {
  const Sequence sequence = n.SequenceInput(0);
  const int axis = std::clamp<int64_t>(n.Int("axis"), -kMaxRank - 1, kMaxRank);
  return n.Flag("new_axis") ? sequence.Stack(n.b, axis)
                            : sequence.Concat(n.b, axis);
}

}  // namespace

void AddSequenceOperators(OperatorTable& table) {
  table["ConcatFromSequence"] = ConcatFromSequence;
  table["Optional"] = [](NodeContext& n) {
    n.Ignore("type");  // An empty one has no use for it.
    return Items{n.ItemAt(0) ? n.ItemAt(0) : NoneItem()};
  };
  table["OptionalGetElement"] = [](NodeContext& n) {
    return Items{n.ItemAt(0).is_none ? n.b.Fail("the optional value is empty")
                                     : n.ItemAt(0)};
  };
  table["OptionalHasElement"] = [](NodeContext& n) {
    return n.b.FromExpr(n.ItemAt(0) && !n.ItemAt(0).is_none, DType::kBool);
  };
  table["SequenceAt"] = [](NodeContext& n) {
    return n.SequenceInput(0).At(n.b, n.b.ToExpr(n.Input(1)));
  };
  table["SequenceConstruct"] = [](NodeContext& n) {
    return SequenceOf(n.InputsFrom(0));
  };
  table["SequenceEmpty"] = SequenceEmpty;
  table["SequenceErase"] = SequenceErase;
  table["SequenceInsert"] = SequenceInsert;
  table["SequenceLength"] = [](NodeContext& n) {
    return n.b.FromExpr(n.SequenceInput(0).Length());
  };
  table["SplitToSequence"] = SplitToSequence;
}

}  // namespace rnnvm::compiler::onnx
