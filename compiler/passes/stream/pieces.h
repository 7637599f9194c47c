// Holds the piece of each value behind its history, and hands out spans of it.

#ifndef RNNVM_COMPILER_PASSES_STREAM_PIECES_H_
#define RNNVM_COMPILER_PASSES_STREAM_PIECES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "compiler/passes/stream/plan.h"
#include "compiler/passes/stream/ragged.h"

namespace rnnvm::passes::stream {

// Where the frames of a tensor lie in the whole sequence.
struct Placement {
  Shape shape;
  int axis;
  int64_t rate;
  int64_t lag;  // Its first frame is at position rate * s - lag.
};

class Pieces {
 public:
  explicit Pieces(Plan& plan);

  const Expr& hops() const { return hops_; }
  // Null unless each row has a length of its own.
  Ragged* ragged() { return ragged_ ? &*ragged_ : nullptr; }
  Expr Count(int64_t rate, const Span& span) const;
  // A state that starts as `initial`, which may repeat over the batch.
  Value NewState(const std::string& name, Value initial, const Shape& shape);
  // `piece`, with `fill` past the length of each row.
  Value Masked(Value piece, const Timing& timing, double fill = 0);

  // Takes the positions that were made of `whole`. `is_filled` says that the
  // negative ones hold its fill already.
  void Hold(Value whole, Value piece, bool is_filled = false);
  Value Fetch(Value whole, const Span& span, std::optional<double> fill = {});
  // A value that is steady, with this size along time.
  Value Stretch(Value whole, const Expr& size);
  // Takes `span` out of a piece that holds `held`.
  Value Cut(Value piece, const Timing& timing, const Span& held,
            const Span& span);

  // The i64 position of each frame, which broadcasts to the tensor. Each row of
  // a batch counts its own hops, so that resetting one restarts its warm-up.
  Value Positions(const Placement& place);
  Value IsWarmUp(const Placement& place);
  // `early` while some row has negative positions in the piece, and else
  // `late`.
  Values DuringWarmUp(const Placement& place,
                      const std::function<Values()>& early,
                      const std::function<Values()>& late);
  // `x`, with `other` at its negative positions.
  Value ReplaceWarmUp(Value x, const Placement& place,
                      const std::function<Value()>& other);

 private:
  struct Age {
    Value hops;  // The number before this piece, for each row.
    Expr least;
  };

  const Age& AgeOf(const Placement& place);
  // Runs `change` on a piece whose time has an axis of its own.
  Value Unmerged(Value piece, const Timing& timing,
                 const std::function<Value(Value, int axis)>& change);
  Value Filled(Value piece, const Timing& timing, int64_t lag, double fill);
  Value WithHistory(Value x, int axis, int64_t rate, const Supply& supply);

  Plan& plan_;
  ir::Builder& b_;
  Expr hops_;
  std::optional<Ragged> ragged_;
  std::map<int, Value> held_;
  std::map<std::string, Age> ages_;  // By the sizes of their rows.
};

}  // namespace rnnvm::passes::stream

#endif  // RNNVM_COMPILER_PASSES_STREAM_PIECES_H_
