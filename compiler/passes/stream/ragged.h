// --ragged: each row of a piece has a length of its own.
//
// All rows compute the whole piece. A frame never depends on a later one, so it
// is enough that each row's state takes only that row's real frames.

#ifndef RNNVM_COMPILER_PASSES_STREAM_RAGGED_H_
#define RNNVM_COMPILER_PASSES_STREAM_RAGGED_H_

#include <cstdint>

#include "compiler/passes/stream/plan.h"

namespace rnnvm::passes::stream {

class Ragged {
 public:
  // Adds the input of lengths and its checks. Refuses a model that mixes rows.
  explicit Ragged(Plan& plan);

  // The i64 count of each row's real frames, which broadcasts to `shape`.
  Value Counts(const Shape& shape, int64_t rate);
  // Whether each frame along `axis` is real, which broadcasts likewise.
  Value IsReal(const Shape& shape, int axis, int64_t rate);
  // For each row, the `size` frames that follow as many as it has real ones.
  Value After(Value x, int axis, int64_t rate, const Expr& size);

  // Each row's last real frame, which state keeps for calls in which it has
  // none.
  Value LatestFrame(Value x, int axis, int64_t rate);
  // For the model's own state, which may change in each call, frames or none.
  void SpareIdleRows(const ir::State& state);

 private:
  Expr FindBatch();
  bool HasRows(const Expr& size) const { return size.Uses(batch_); }
  bool KeepsRowsApart(const Node& node, size_t input) const;
  void RefuseMixing(const Node& node);
  int RowAxis(const Shape& shape);

  Plan& plan_;
  ir::Builder& b_;
  Expr batch_;
  Value hops_;  // i64[batch]
};

}  // namespace rnnvm::passes::stream

#endif  // RNNVM_COMPILER_PASSES_STREAM_RAGGED_H_
