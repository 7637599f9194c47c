// Refuses a model that may depend on an input size that its export froze.
//
// An exporter writes x.size(1) as a number, so the file cannot tell that number
// from one that the author wrote. When a size is changed, each literal that may
// have come from it makes the model suspect. No such rule is complete: only the
// module itself could show that nothing was missed.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_FROZEN_SIZES_H_
#define RNNVM_COMPILER_IMPORT_COMMON_FROZEN_SIZES_H_

#include "absl/status/status.h"
#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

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

// An error if a check of the graph holds only at an exported size.
absl::Status RefusePinnedSizes(const ir::Graph& graph);

// An error if a literal may stand for an exported size. Each changed size must
// be a symbol in this graph.
absl::Status RefuseSuspectLiterals(const ir::Graph& graph);

// The end of every refusal that --trust-input overrules.
inline constexpr const char* kSuspicionRemedy =
    "Export the model at the size that you need, or with that size dynamic. If "
    "it does not depend on the size, add --trust-input.";

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_FROZEN_SIZES_H_
