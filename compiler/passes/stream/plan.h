// --stream: makes a model take its sequence in pieces.
//
// Time is counted in hops of the input. A value that has a time axis gains
// `rate` positions with each hop. The piece from hop s to hop e holds its
// positions from rate * s - lag up to rate * e - delay. Negative positions are
// the warm-up: they hold padding where a reader needs that, and else anything.
//
// The pass has four stages, which share a Plan:
//   CountInHops   finds the hop, and writes each size as rate * hops + extra.
//   FindTimings   finds what each node reads, and so its least delay.
//   Schedule      finds the positions that each node must make, and keep.
//   Rewrite       rebuilds the graph for one piece.

#ifndef RNNVM_COMPILER_PASSES_STREAM_PLAN_H_
#define RNNVM_COMPILER_PASSES_STREAM_PLAN_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/passes.h"

namespace rnnvm::passes::stream {

// The positions of a piece. `lag` is larger where pieces overlap.
struct Span {
  int64_t lag = 0;
  int64_t delay = 0;
};

enum class Kind : uint8_t {
  kNone,    // The same for every piece.
  kFrames,  // Has a time axis.
  kLatest,  // As of the piece's last frame, such as a final state.
  kEdge     // Some frames from one end of the sequence, which may only pad it.
};

struct Timing {
  bool is_merged() const { return outer != 1 || inner != 1; }
  // The least delay at which each position is right when it first appears.
  int64_t SettledDelay() const { return std::max(delay, rate * wait); }

  Kind kind = Kind::kNone;
  int axis = -1;
  // Other axes may be merged into that of time, before it and after it.
  Expr outer = 1;
  Expr inner = 1;
  int64_t rate = 0;
  int64_t extra = 0;  // The whole sequence has rate * hops + extra positions.
  // The least possible. It is negative for a value that is padded in front. For
  // kLatest, it is how many frames are missing.
  int64_t delay = 0;
  // The first positions are wrong until more hops than this have arrived, as
  // those of reflected padding are.
  int64_t wait = 0;
  bool is_steady = false;  // A broadcast along time.
  std::string cause;       // The node that the delay comes from.
};

struct Step;

// What the readers of a value need, and how it is provided.
struct Supply {
  Span wanted;
  std::optional<double> fill;  // Of its negative positions.
  Span made;                   // Earlier positions come from state.
  Value head;  // A constant with the positions that precede the first piece.
  // The one that reaches furthest back, which gives the history its name.
  const Step* reader = nullptr;
};

// One operand of a step. Block q reads its positions from stride * q + first to
// stride * q + last.
struct Read {
  Value value;
  int64_t first = 0;
  int64_t last = 0;
  std::optional<double> fill;  // What the negative positions must hold.
};

enum class Rule : uint8_t {
  kUntimed,
  kFrameWise,
  kView,
  kReshape,
  kWindow,
  kUpdate,
  kOverwrite,  // Of the first frames.
  kPrefix,
  kPositions,
  // The rest take each frame exactly once.
  kLayer,
  kLoop,
  kRunningSum,
  kLastFrame,
  kCheckRange
};

// A node, as the stream runs it. It computes in blocks of `spread` positions,
// and drops the first `shift` of those.
struct Step {
  bool is_sequential() const { return rule >= Rule::kLayer; }
  // Whether it only moves frames, so that its operands can keep its history.
  bool is_move() const {
    return rule == Rule::kView || rule == Rule::kUpdate ||
           rule == Rule::kPrefix || rule == Rule::kPositions;
  }
  // Whether it hands its readers' padding through from its operand.
  bool passes_fill() const {
    return rule == Rule::kView && reads[0].first == 0 && reads[0].last == 0 &&
           stride == 1;
  }
  Span Blocks() const;
  Span SpanOf(const Read& read) const;

  Node* node = nullptr;
  Rule rule = Rule::kUntimed;
  std::vector<Read> reads;
  int64_t stride = 1;
  int64_t spread = 1;
  int64_t shift = 0;
  Timing timing;
  std::optional<Span> made;  // Empty if nothing needs it.
};

// A cause for Plan::Refuse().
inline constexpr char kMixesFrames[] =
    "it reduces or mixes the whole sequence, later frames included";

struct Plan {
  Plan(ir::Graph& whole, const Expr& length)
      : graph(whole), b(whole), time(length) {}

  void Refuse(const std::string& cause);
  const Timing& Of(Value value) const;
  bool UsesHops(const Expr& x) const { return x.Uses(hops); }
  bool UsesHops(const Shape& shape) const;
  // The one axis whose size depends on time; -1 if there is none.
  int TimeAxis(const Shape& shape) const;
  bool JoinsAlongTime(const Node& node) const {
    return node.op == Op::kConcat &&
           TimeAxis(node.outputs[0].shape()) == node.ints[0];
  }
  // The i64 index of each frame along `axis`, which broadcasts to `shape`.
  Value FrameIndices(const Shape& shape, int axis);
  // The expression for a sequence of `count` hops.
  Expr WithHops(const Expr& x, const Expr& count) const;
  // The model's own state of which `value` is a view, or null.
  const ir::State* KeptSource(Value value) const;
  // What a prefix reads of the sequence whose first frames `edge` shows.
  Span EdgeSpan(const Step& prefix, Value edge) const;

  ir::Graph& graph;
  ir::Builder b;  // Its status is that of the pass.
  Expr time;
  bool is_ragged = false;
  Expr hops;  // The number in the whole sequence, which is taken to be large.
  // A shorter sequence takes other branches, so no output can come sooner.
  int64_t branch_wait = 0;
  std::string branch_source;
  std::map<int, Timing> timings;  // By value.
  std::vector<Step> steps;
  std::map<int, Supply> supplies;  // By value.
};

void CountInHops(Plan& plan);
void FindTimings(Plan& plan);
void Schedule(Plan& plan);
void Rewrite(Plan& plan);

// The read of a view along `axis`, whose start there is `start`. It leaves out
// the axis that runs through time. Empty if that reach is not constant.
std::optional<Read> ReadOfView(const Plan& plan, const Node& view, int axis,
                               const Expr& start);

inline int64_t DivideDown(int64_t a, int64_t b) {
  return ir::FloorDiv(a, b).constant_term();
}
inline int64_t DivideUp(int64_t a, int64_t b) { return -DivideDown(-a, b); }

}  // namespace rnnvm::passes::stream

#endif  // RNNVM_COMPILER_PASSES_STREAM_PLAN_H_
