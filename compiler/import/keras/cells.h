// Runs one Keras cell over a sequence, with or without a mask.

#ifndef RNNVM_COMPILER_IMPORT_KERAS_CELLS_H_
#define RNNVM_COMPILER_IMPORT_KERAS_CELLS_H_

#include <functional>

#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {

// A masked step leaves the state alone, and repeats the last output, which is
// zero at first.
struct Steps {
  Value x;     // [T, B, ...]
  Value mask;  // [T, B], or null.
  bool reverse = false;
  bool zeroes_masked = false;  // A masked step gives zeros instead.
};

struct Unrolled {
  Value y;  // [T, B, ...], in the order of `x` even in reverse.
  Values state;
};

struct Cell {
  Shape state_shape;  // Of h, and of an LSTM's c.
  int state_count = 1;
  // The state is h, or h and c.
  std::function<Unrolled(const Values& state)> run;
};

// Reads the settings and weights of an LSTM, GRU or SimpleRNN, or of its cell.
// The result is valid while `c` is.
Cell ReadDenseCell(Call& c, cell::Kind kind, const Steps& steps);
Cell ReadConvolutionalCell(Call& c, int spatial, const Steps& steps);

// `x` where `keep`, over its leading axes, is true; elsewhere `otherwise` or 0.
Value KeepWhere(Builder& b, Value keep, Value x, Value otherwise = {});

}  // namespace rnnvm::compiler::keras

#endif  // RNNVM_COMPILER_IMPORT_KERAS_CELLS_H_
