// Records the literals of a model that its exporter may have computed from an
// input size. Lowerings call these, and frozen_sizes.h judges the notes.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SIZE_LITERALS_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SIZE_LITERALS_H_

#include <cstdint>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

// A literal up to this that equals a size is probably a coincidence.
inline constexpr int64_t kSmallSize = 4;

inline bool Uses(const Expr& x, const ir::ChangedSize& size) {
  return x.Uses(size.symbol.AsSymbol().value_or(-1));
}

// `x` as exported, but for `varied`, which is `size`.
Expr WithSize(const ir::Graph& graph, const Expr& x, const Expr& varied,
              int64_t size);

// Notes the literal bounds of x[..., start:end], whose view is `spec`.
void NoteSlice(Builder& b, const Shape& shape, int axis, const Expr& start,
               const Expr& end, const ir::ViewSpec& spec);

// Notes `number` if it is constant. `axis` is the size of the axis it is on.
void NoteInteger(Builder& b, ir::Literal::Kind kind, const Expr& number,
                 const Expr& axis = {});

// Notes that the model, and not a lowering, chose the shape of `result`.
void NoteReshape(Builder& b, Value x, Value result);

// Notes the number that a new tensor is filled with.
void NoteFill(Builder& b, Value fill);

// Notes the sizes that a broadcast of `x` to `shape` introduces.
void NoteExpansion(Builder& b, Value x, const Shape& shape);

// Notes the sizes of a new tensor of zeros.
void NoteZeros(Builder& b, const Shape& shape);

// Drops the note on zeros that are a recurrent layer's initial state, since the
// layer ignores their sizes.
void ForgetZeros(Builder& b, Value zeros);

// Notes a uniform constant among the two operands of an elementwise function.
void NoteArithmetic(Builder& b, Function function, const Values& operands);

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SIZE_LITERALS_H_
