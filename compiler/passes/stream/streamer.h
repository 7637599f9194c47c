// --stream: makes a causal model take its sequence in pieces.
//
// A piece of T frames starts at some frame s of the whole. Each value that has
// a time axis then holds the whole model's positions s, s + 1, ... of that
// value. The first T + `exact` of them are right, and any more have seen
// padding where frames are still to come. Padding in front becomes state: the
// frames before s.

#ifndef RNNVM_COMPILER_PASSES_STREAM_STREAMER_H_
#define RNNVM_COMPILER_PASSES_STREAM_STREAMER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/passes/passes.h"

namespace rnnvm::passes::stream {

struct Timing {
  enum class Kind : uint8_t {
    kNone,    // The same for every piece.
    kFrames,  // Has a time axis.
    kLatest   // As of the piece's last frame, such as a final state.
  };
  Kind kind = Kind::kNone;
  int axis = -1;
  Expr frames;     // T plus a constant. The axis may have others merged in,
  Expr inner = 1;  // and this many of its positions to a frame.
  int64_t exact = 0;
};
using Kind = Timing::Kind;

struct Time {
  Expr length;
  bool is_guess = false;
};

// The input size that recurrences and loops run over, or else windows slide
// along, or else, as a guess, the only dynamic one.
std::optional<Time> FindTime(const ir::Graph& graph);

// An input either has the time axis or is whole in each call. Refuses one that
// may come in pieces along another size.
absl::Status ClassifyInputs(const ir::Graph& graph, const Expr& time,
                            bool trust_input);

// For a guess that made no state. It may have taken the batch for time, and the
// true sequence would then restart with each piece.
absl::Status RefuseBatchAsTime(const ir::Graph& graph, const Expr& time);

class Streamer {
 public:
  Streamer(ir::Graph& graph, const Expr& time)
      : b_(graph),
        graph_(graph),
        time_(time),
        time_id_(time.AsSymbol().value_or(-1)) {}

  absl::Status Run();

 private:
  // ---- stream.cc ----

  void Refuse(const std::string& cause);
  void RefuseLookAhead();
  Timing Of(Value value) const;
  void Set(Value value, const Timing& timing);
  // The c of a length T + c, if it is not negative.
  std::optional<int64_t> Extra(const Expr& frames) const;
  bool UsesTime(const std::vector<Expr>& exprs) const;
  bool UsesTime(Value value) const;
  bool HasOwnAxis(Value value) const;
  void Visit(Node& node);
  void VisitTimed(Node& node);

  // ---- frame_wise.cc: nodes that need no state ----

  void VisitView(const Node& node);
  void VisitReshape(const Node& node);
  void VisitFrameWise(const Node& node);

  // ---- carry_state.cc: nodes that read earlier frames ----

  // A state that starts as `initial`, which may repeat over the batch.
  Value NewState(Value initial, const Shape& shape);
  // `x` behind the frames that came before it, which at first are `initial`.
  Value WithHistory(Value x, Value initial);
  Value WithHistory(Value x, const Expr& count, double fill);
  void VisitPadding(Node& node);
  void VisitPrefix(Node& node);
  void VisitWindow(Node& node);
  // The model's own state of which `value` is a view, or null.
  const ir::State* KeptSource(Value value) const;
  // Clears the initial values of a layer or a loop that are the model's own
  // state.
  bool DropKeptStarts(Node& node) const;
  void KeepState(Node& node, int position);
  void VisitRecurrence(Node& node);
  // A loop over the frames, each step of which reads only its own.
  void VisitLoop(Node& node);

  ir::Builder b_;
  ir::Graph& graph_;
  Expr time_;
  int time_id_;
  std::map<int, Timing> timings_;
};

}  // namespace rnnvm::passes::stream

#endif  // RNNVM_COMPILER_PASSES_STREAM_STREAMER_H_
