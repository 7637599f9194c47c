#include "compiler/import/common/sequence.h"

#include <cstdint>

#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {

void Sequence::AppendSteps(Builder& b, const Values& stacked) {
  if (stacked.empty()) return;
  pieces.push_back({stacked.size() == 1
                        ? stacked[0]
                        : MergeAxes(b, b.Stack(stacked, 1), 0, 1),
                    /*is_stacked=*/true});
}

Expr Sequence::Length() const {
  Expr length = 0;
  for (const Piece& piece : pieces)
    length = length + (piece.is_stacked ? piece.value.dim(0) : 1);
  return length;
}

Value Sequence::At(Builder& b, const Expr& position) const {
  if (const auto known = position.AsConstant()) {
    // Single elements may differ in shape, so look among them first.
    const int64_t count = pieces.size();
    for (int64_t k = 0; k < count; ++k) {
      const Piece& piece = pieces[*known < 0 ? count - 1 - k : k];
      if (piece.is_stacked) break;
      if (*known == k || *known == -1 - k) return piece.value;
    }
  }
  return b.Select(Stack(b, 0), 0, position);
}

Value Sequence::Stack(Builder& b, int axis) const {
  if (pieces.empty()) return b.Fail("the list of tensors is empty");
  axis = b.Axis(axis, pieces[0].value.rank() + !pieces[0].is_stacked);
  Values parts;
  for (const Piece& piece : pieces) {
    parts.push_back(piece.is_stacked ? b.MoveAxis(piece.value, 0, axis)
                                     : b.Unsqueeze(piece.value, axis));
  }
  return b.Concat(parts, axis);
}

Value Sequence::Concat(Builder& b, int axis) const {
  if (pieces.empty()) return b.Fail("the list of tensors is empty");
  axis = b.Axis(axis, pieces[0].value.rank() - pieces[0].is_stacked);
  Values parts;
  for (const Piece& piece : pieces) {
    parts.push_back(
        piece.is_stacked
            ? MergeAxes(b, b.MoveAxis(piece.value, 0, axis), axis, axis + 1)
            : piece.value);
  }
  return b.Concat(parts, axis);
}

}  // namespace rnnvm::compiler
