// A list of tensors whose length may be known only while running.

#ifndef RNNVM_COMPILER_IMPORT_COMMON_SEQUENCE_H_
#define RNNVM_COMPILER_IMPORT_COMMON_SEQUENCE_H_

#include <vector>

#include "compiler/import/common/ir_names.h"

namespace rnnvm::compiler {

struct Sequence {
  // One element, or with `is_stacked` several along the first axis.
  struct Piece {
    Value value;
    bool is_stacked = false;
  };
  std::vector<Piece> pieces;

  // Appends a loop's scan outputs, interleaved in the order of its steps.
  void AppendSteps(Builder& b, const Values& stacked);

  Expr Length() const;
  // A negative position counts from the end.
  Value At(Builder& b, const Expr& position) const;
  Value Stack(Builder& b, int axis) const;
  Value Concat(Builder& b, int axis) const;
};

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_IMPORT_COMMON_SEQUENCE_H_
