// Makes the IR: infers shapes, folds what is known, and shares equal nodes.
//
// The first error sticks. From then on every method does nothing and returns a
// null value, so a lowering is plain arithmetic with one test of ok() at the
// end, and another before it indexes anything by a rank or an axis.
//
// A condition on sizes is decided now if it can be, and otherwise becomes a
// check in the program. Negative axes count from the end.

#ifndef RNNVM_COMPILER_IR_BUILDER_H_
#define RNNVM_COMPILER_IR_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/ir/expr.h"
#include "compiler/ir/graph.h"

namespace rnnvm::ir {

using Values = std::vector<Value>;

// One entry for each spatial axis; an empty list means the default.
struct WindowOptions {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<Expr> pads_begin;
  std::vector<Expr> pads_end;
};

// One direction of one recurrent layer. Gates are in PyTorch's order: i, f, g,
// o for an LSTM and r, z, n for a GRU. G is the number of gates, H the hidden
// size, and P the projected size or else H. A null value is left out.
struct RecurrentLayer {
  cell::Kind kind = cell::kLstm;
  bool reverse = false;
  Value x;               // [T, B, I]
  Value input_weights;   // [G H, I]
  Value hidden_weights;  // [G H, P]
  Value input_bias;      // [G H]
  Value hidden_bias;     // [G H]
  Value projection;      // [P, H]
  Value peepholes;       // [3, H], for i, f, o
  Value lengths;         // [B] integers, which are checked to lie in 0..T
  Value initial_h;       // [B, P]; zeros if null
  Value initial_c;       // [B, H]; likewise
  // ONNX's f, g, h. Empty means the usual ones for the kind.
  std::vector<Activation> activations;
  float clip = std::numeric_limits<float>::infinity();
  float padding = 0;  // The output past a row's length.
};

struct RecurrentResult {
  Value y;  // [T, B, P]
  Value h;  // [B, P]
  Value c;  // [B, H], for an LSTM
};

// What one step of a loop hands on.
struct LoopStep {
  Expr proceed = 1;
  Values carried;  // Same types and ranks as at the start; sizes may change.
  Values stacked;  // Collected along a new first axis.
};

struct LoopResult {
  Expr steps;
  Values carried;
  Values stacked;
};

// One side of a branch.
struct Arm {
  Block* block = nullptr;
  // Not OK if this side can only fail; it then fails when the program gets
  // there. The builder itself stays OK.
  absl::Status failure;
};

class Builder {
 public:
  explicit Builder(Graph& graph);
  ~Builder();

  // ---- Errors ----

  bool ok() const;
  const absl::Status& status() const;
  // Names the part of the user's model being built, such as "node 'a' (LSTM)".
  // It goes in front of errors, and into the program for run-time messages.
  void SetSource(std::string source);
  const std::string& source() const;
  // The model cannot run with these shapes or values. Inside an arm of a
  // branch this becomes a run-time error.
  Value Fail(const std::string& message);
  // We cannot compile this, wherever it stands.
  Value Refuse(const std::string& message);
  void Warn(const std::string& message);
  // Each {} in the message shows the next of `values`.
  void Check(const Expr& condition, const std::string& message,
             const std::vector<Expr>& values = {});
  // Fails with "<what> is 3, but must be 4".
  void CheckEqual(const Expr& actual, const Expr& expected,
                  const std::string& what);
  // The condition's value, if the enclosing checks and branches settle it.
  std::optional<bool> Decide(const Expr& condition) const;
  // An axis in 0..rank-1; 0 after a failure.
  int Axis(int64_t axis, int rank);

  // ---- Signature ----

  // The input size of this name.
  Expr Size(const std::string& name);
  // Each size is a constant or a Size().
  Value AddInput(const std::string& name, DType dtype, const Shape& shape);
  // Keeps a bound input's position in the model's own signature.
  void AddBoundInput(const std::string& name);
  void AddOutput(const std::string& name, Value value);
  // `initial` is a constant of this shape or of one element, and `shape` is
  // known from the inputs. With `guards_size`, a change of shape between calls
  // restarts this tensor instead of being refused.
  Value AddState(const std::string& name, Value initial, const Shape& shape,
                 bool guards_size = false);
  void SetNextState(Value state, Value next);

  // Records a number of the model, if an input size differs from the export's.
  void Note(Literal literal);

  // ---- Constants and scalars ----

  // Takes the size of a constant that is about to be computed from the
  // graph's allowance. False, after refusing the model, if that is spent.
  bool Afford(double constant_bytes);
  // Dense little-endian elements of `dtype`.
  Value Constant(DType dtype, const std::vector<int64_t>& shape,
                 std::span<const std::byte> bytes);
  Value Floats(const std::vector<int64_t>& shape,
               const std::vector<float>& values);
  Value Ints(const std::vector<int64_t>& shape,
             const std::vector<int64_t>& values, DType dtype = DType::kI64);
  // Rank 0.
  Value Scalar(double value, DType dtype = DType::kF32);
  Value FromExpr(const Expr& value, DType dtype = DType::kI64);
  Value FromExprs(const std::vector<int64_t>& shape, std::vector<Expr> values,
                  DType dtype = DType::kI64);
  Value Full(const Shape& shape, double value, DType dtype = DType::kF32);
  // The elements of a tensor of static shape, as integers. Those that depend
  // on data are read while running.
  std::vector<Expr> ToExprs(Value value);
  // ToExprs for a tensor of one element.
  Expr ToExpr(Value value);

  // ---- Views and copies ----

  // The caller vouches that the view lies inside `x`; the VM checks.
  Value View(Value x, ViewSpec spec);
  Value Transpose(Value x, const std::vector<int>& order);
  Value MoveAxis(Value x, int from, int to);
  // The view of x[..., start:end:step], clamped as in Python. Either int64
  // extreme stands for an open end.
  ViewSpec SliceSpec(const Shape& shape, int axis, const Expr& start,
                     const Expr& end, int64_t step = 1);
  // The view that drops the axis. The index may be negative, and is checked.
  ViewSpec SelectSpec(const Shape& shape, int axis, const Expr& index);
  Value Slice(Value x, int axis, const Expr& start, const Expr& end,
              int64_t step = 1);
  // Exactly `size` positions from `start`, checked and never clamped.
  Value Narrow(Value x, int axis, const Expr& start, const Expr& size);
  Value Select(Value x, int axis, const Expr& index);
  Value Flip(Value x, int axis);
  Value Unsqueeze(Value x, int axis);
  // Checks that the size is 1.
  Value Squeeze(Value x, int axis);
  // One size may be the constant -1.
  Value Reshape(Value x, Shape shape);
  // To exactly this shape, by NumPy's rules.
  Value BroadcastTo(Value x, const Shape& shape);
  Shape BroadcastShapes(const Shape& a, const Shape& b);
  Value Concat(const Values& parts, int axis);
  Value Stack(const Values& parts, int axis);
  // `x` with `update`, broadcast, in place of the view's elements.
  Value Update(Value x, ViewSpec spec, Value update);
  // Pads each axis with the rank-0 `fill`. A negative amount crops.
  Value Pad(Value x, const std::vector<Expr>& before,
            const std::vector<Expr>& after, Value fill);

  // ---- Arithmetic ----

  // Broadcasts the operands, which have one type (any float types may mix, and
  // Select's first is a bool). Comparisons and logic give bool. Products,
  // windows and recurrent layers compute f64 in f32; nothing else does.
  Value Map(Function function, const Values& operands);
  Value Add(Value a, Value b) { return Map(Function::kAdd, {a, b}); }
  Value Sub(Value a, Value b) { return Map(Function::kSub, {a, b}); }
  Value Mul(Value a, Value b) { return Map(Function::kMul, {a, b}); }
  Value Div(Value a, Value b) { return Map(Function::kDiv, {a, b}); }
  Value Where(Value condition, Value a, Value b) {
    return Map(Function::kSelect, {condition, a, b});
  }
  Value Cast(Value x, DType dtype);
  Value Activate(Value x, const Activation& activation);
  // NumPy's matmul, with its broadcasting and its rules for vectors.
  Value MatMul(Value a, Value b);
  // x[N, C, spatial...] with one or two spatial axes; `bias` may be null.
  Value Conv(Value x, Value weights, Value bias, int64_t groups,
             const WindowOptions& options);
  // The pads crop the output; subtract any output padding from `pads_end`.
  Value ConvTranspose(Value x, Value weights, Value bias, int64_t groups,
                      const WindowOptions& options);
  // Padding never counts. An average is kSum and a division, and ceil_mode a
  // larger `pads_end`.
  Value Pool(pool::Kind kind, Value x, const std::vector<int64_t>& window,
             const WindowOptions& options);
  // Keeps the type. An empty `axes` reduces nothing.
  Value Reduce(reduce::Kind kind, Value x, const std::vector<int>& axes,
               bool keep_axes);
  // {values, i64 indices}; see top_k. Arg-max is k = 1.
  std::pair<Value, Value> TopK(Value x, int axis, const Expr& k, bool largest);
  Value CumulativeSum(Value x, int axis);
  Value Softmax(Value x, int axis, bool logarithm);
  // Over the axes from `first_axis` on. `scale` and `bias` may be null, and
  // broadcast to x.
  Value Normalize(Value x, int first_axis, float epsilon, Value scale,
                  Value bias);
  // i64 0, 1, ..., count - 1.
  Value Iota(const Expr& count);

  // ---- Indexing, as the ONNX operators of these names ----

  Value Gather(Value data, Value indices, int axis);
  Value GatherElements(Value data, Value indices, int axis);
  Value GatherNd(Value data, Value indices);
  Value ScatterElements(Value data, Value indices, Value updates, int axis,
                        scatter::Mode mode);
  Value ScatterNd(Value data, Value indices, Value updates, scatter::Mode mode);
  // Fails unless each integer is in low..high. `what` is such as "length".
  void CheckRange(Value x, const Expr& low, const Expr& high,
                  const std::string& what);

  // ---- Recurrence and control flow ----

  RecurrentResult Recurrence(const RecurrentLayer& layer);

  // Runs `body` up to `trip_count` times, while `proceed` holds. Integer and
  // bool values of one element are carried as scalars, so ToExpr() of them is
  // free. `body` is called again until it is clear which values and sizes
  // change, so it must leave no other effect behind.
  LoopResult Loop(
      const std::optional<Expr>& trip_count, const Expr& proceed,
      const Values& carried,
      const std::function<LoopStep(const Expr& step, const Values&)>& body);

  // Whether a loop that starts here should start from what its last build
  // found. Each enclosing loop builds it several times, so starting afresh
  // would take time that is exponential in the depth.
  bool IsDeeplyNested() const;

  // Builds the side that runs when `condition` holds.
  Arm BuildArm(const Expr& condition, const std::function<void()>& body);
  // Adds to an arm, for example to bring its results to the other's form.
  void ExtendArm(Arm& arm, const std::function<void()>& body);
  // Moves the arm's nodes here, as if it had never been a branch.
  void Inline(const Arm& arm);
  // Ends a branch. The values pair up, with equal types and ranks. If one arm
  // failed, the other is inlined behind a check, so all its values stay usable.
  Values Join(const Expr& condition, const Arm& then_arm,
              const Values& then_values, const Arm& else_arm,
              const Values& else_values);
  // All three in one. A side that cannot be reached is never built.
  Values If(const Expr& condition, const std::function<Values()>& then_body,
            const std::function<Values()>& else_body);

  // ---- For passes ----

  struct TensorType {
    DType dtype;
    Shape shape;
  };
  Graph& graph() { return graph_; }
  // Appends the node, unless it folds or an equal one is in scope.
  Values Emit(Node node, const std::vector<TensorType>& outputs);
  // Runs `body` with new nodes going to the end of `block`.
  void InBlock(Block& block, const std::function<void()>& body);
  // Appends an existing node, or returns the equal one that is in scope.
  Node* Adopt(Node* node);

 private:
  struct Impl;
  friend class LoopBuilder;

  Value EmitOne(Node node, DType dtype, Shape shape);
  // False, after failing if need be, unless all are there and floats.
  bool RequireFloats(const Values& values, const char* what);
  // False, after failing if need be, if there was an error or one is null.
  bool Require(const Values& values);
  void Assume(const Expr& condition);
  Value CastFloat(Value x, DType dtype);
  Value Convolve(Opcode opcode, Value x, Value weights, Value bias,
                 int64_t groups, const WindowOptions& options);

  Graph& graph_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_BUILDER_H_
