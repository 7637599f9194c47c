#include "compiler/import/common/keras_cell.h"

#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler {

ir::RecurrentLayer KerasCell(Builder& b, cell::Kind kind, Value kernel,
                             Value recurrent, Value bias) {
  const Expr hidden = recurrent.dim(0);
  const auto rows = [&](Value columns) {
    const Value gates = b.MoveAxis(columns, -1, 0);
    if (cell::GateCount(kind) != 3) return gates;
    // Keras has a GRU's update gate before its reset gate.
    const Values parts = Split(b, gates, 0, {hidden, hidden, hidden});
    return b.ok() ? b.Concat({parts[1], parts[0], parts[2]}, 0) : Value();
  };
  ir::RecurrentLayer layer = {.kind = kind,
                              .input_weights = rows(kernel),
                              .hidden_weights = rows(recurrent)};
  if (bias.rank() == 2) {
    layer.input_bias = rows(b.Select(bias, 0, 0));
    layer.hidden_bias = rows(b.Select(bias, 0, 1));
  } else if (bias) {
    layer.input_bias = rows(bias);
  }
  return layer;
}

}  // namespace rnnvm::compiler
