// The traces that an unrolled loop over time leaves: reads of each position of
// an axis, and a concatenation of as many results.

#ifndef RNNVM_COMPILER_IR_UNROLLED_H_
#define RNNVM_COMPILER_IR_UNROLLED_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/ir/builder.h"

namespace rnnvm::ir {

// `x` with each changed size set to its exported value.
Expr AsExported(const Graph& graph, const Expr& x);

// An axis on which a view stays at one position, as that was in the export.
struct RowPosition {
  int axis = 0;
  int64_t position = 0;
};
std::vector<RowPosition> RowPositions(const Graph& graph, const Shape& shape,
                                      const ViewSpec& spec);

// Whether reading this many positions suggests a loop that can be rolled. That
// takes a first and a last step, and two between them to compare. A row at one
// end may be unused.
constexpr bool CoversAxis(size_t positions, int64_t length) {
  return length >= 4 && static_cast<int64_t>(positions) >= length - 1;
}

// Adds the view's positions to Graph::unrolled_axes.
void NoteRows(Builder& b, const Shape& shape, const ViewSpec& spec);

// The free length for which a list of `count` results may stand; else `count`.
Expr UnrolledLength(const Graph& graph, int64_t count);

// If this update is the last of a series that writes each row of `x` in turn,
// the concatenation of those rows; else null.
Value AsFilledRows(Builder& b, Value x, const ViewSpec& spec, Value update);

// The stack, if `x` with this shape is one that was decomposed into a
// concatenation and a reshape; else null.
Value AsStack(Builder& b, Value x, const Shape& shape);

// Whether the node joins steps whose number is only assumed to be a free
// length. It has no meaning until the loop is rolled.
inline bool AwaitsRolling(const Node& node) {
  return node.op == Op::kConcat && node.scalars.empty();
}

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_UNROLLED_H_
