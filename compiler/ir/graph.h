// The SSA form of a model. Builder makes it; passes and codegen read it.

#ifndef RNNVM_COMPILER_IR_GRAPH_H_
#define RNNVM_COMPILER_IR_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/ir/expr.h"
#include "schema/functions.h"
#include "schema/opcodes.h"
#include "schema/operands.h"

namespace rnnvm::ir {

// f16 values are held and computed as f32. Only the signature sees their own
// type.
constexpr DType StorageType(DType dtype) {
  return dtype == DType::kF16 ? DType::kF32 : dtype;
}

// The domain in which a map computes on this type.
constexpr Domain DomainOf(DType dtype) {
  if (dtype == DType::kF64) return Domain::kDouble;
  return IsFloat(dtype) ? Domain::kFloat : Domain::kInteger;
}

struct Node;

// The contents of a constant: a strided view of shared bytes.
struct ConstantData {
  std::shared_ptr<const std::vector<std::byte>> bytes;
  DType stored = DType::kF32;
  int64_t offset = 0;
  std::vector<int64_t> strides;
};

struct ValueData;

// A handle to an immutable tensor. A default one is null: an absent operand.
// A null value reads as an f32 scalar, so that code which goes on after an
// error cannot crash.
class Value {
 public:
  Value() = default;
  explicit Value(ValueData* data) : data_(data) {}

  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Value&) const = default;

  DType dtype() const;
  bool is_float() const { return IsFloat(dtype()); }
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  // A negative axis counts from the end. 1 for an axis that it does not have.
  Expr dim(int axis) const;
  // Null for inputs, loop parameters, constants and symbolic tensors.
  Node* node() const;
  int id() const;

  bool is_constant() const;
  // A view of a constant's contents.
  Tensor AsTensor() const;
  // The elements in row-major order, if they are known while compiling.
  std::optional<std::vector<int64_t>> AsInts() const;
  std::optional<std::vector<float>> AsFloats() const;
  // The same for integer or bool elements that are constant or symbolic.
  std::optional<std::vector<Expr>> AsExprs() const;
  // The one value that all elements are known to have.
  std::optional<double> AsUniform() const;

  ValueData* data() const { return data_; }

 private:
  ValueData* data_ = nullptr;
};

struct ValueData {
  int id = 0;
  DType dtype = DType::kF32;
  Shape shape;
  Node* node = nullptr;
  std::optional<ConstantData> constant;
  // A small integer tensor made of sizes, such as a shape.
  std::optional<std::vector<Expr>> elements;
  int uses = 0;       // As of the last CountUses().
  Value replacement;  // Set by a pass.
};

// Describes a view. Element [i...] of the result is the source's element at
// `starts`, plus i * step along `source` for each axis. So one spec is any mix
// of slice, select, transpose, flip and broadcast.
struct ViewSpec {
  struct Axis {
    Expr size;
    int source = -1;  // -1 repeats the same elements.
    Expr step = 1;

    bool operator==(const Axis&) const = default;
  };
  std::vector<Expr> starts;
  std::vector<Axis> axes;

  static ViewSpec Identity(const Shape& shape);
  Shape shape() const;
  // The view that `next` selects from this one's result.
  ViewSpec Then(const ViewSpec& next) const;
  // Whether it shows every element of `source` once, only reordering axes and
  // adding or dropping those of size 1.
  bool IsPermutationOf(const Shape& source) const;
  bool operator==(const ViewSpec&) const = default;
};

enum class Op : uint8_t {
  kView,     // inputs[0] through `spec`.
  kReshape,  // inputs[0], with the output's shape.
  kConcat,   // The inputs along axis ints[0]; `scalars` has where each starts.
  kUpdate,   // inputs[0], with inputs[1] written into `spec`.
  // One primitive. Inputs and outputs keep the order of its operands, and one
  // that it updates is both.
  kKernel,
  kReadScalar,  // defines[0] is the rank-0 inputs[0].
  kCheck,       // Fails unless scalars[0]; the others fill `message`.
  // blocks[0] if scalars[0], else blocks[1]. Their results become the outputs,
  // and their scalar results `defines`. Only codegen gives it inputs, which
  // start the first outputs and are the parameters of both blocks.
  kIf,
  // Runs blocks[0] up to scalars[0] times, while its scalar_results[0], at
  // first scalars[1], holds. The inputs and scalars[2...] start the carried
  // parameters; scalar_params[0] counts steps. The outputs are the carried
  // values and then the stacked ones; `defines` are the steps taken and then
  // the carried scalars.
  kLoop,
};

struct Block {
  std::vector<Value> params;
  std::vector<Expr> scalar_params;
  std::vector<Node*> nodes;
  std::vector<Value> results;
  std::vector<Expr> scalar_results;
};

struct Node {
  Op op = Op::kKernel;
  Opcode opcode = Opcode::kCopy;  // For kKernel.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<Expr> scalars;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  ViewSpec spec;
  std::vector<Block*> blocks;
  std::vector<Expr> defines;  // Symbols.
  std::string source;         // The node in the user's model.
  std::string message;
  std::string layer;  // As in program.fbs. NameLayers sets it.

  bool Is(Opcode kernel) const { return op == Op::kKernel && opcode == kernel; }

  // Whether its output holds nothing but elements of its inputs, at places that
  // do not depend on data.
  bool OnlyMoves() const {
    return op == Op::kView || op == Op::kReshape || op == Op::kConcat ||
           op == Op::kUpdate;
  }

  // The rest is for kKernel. `inputs` lacks the operands that it only writes.
  const schema::Record& record() const { return RecordOf(opcode); }
  int first_input() const { return CountLeading(record(), "w"); }
  // The input at a position of schema/operands.h.
  Value& operand(int position) { return inputs[position - first_input()]; }
  Value operand(int position) const { return inputs[position - first_input()]; }
  // Record::mixed_axes of inputs[index].
  int MixedAxes(size_t index) const {
    return record().mixed_axes(first_input() + static_cast<int>(index),
                               inputs[index].rank(),
                               outputs.empty() ? 0 : outputs[0].rank());
  }
};

// Whether there is a node, and it only shows its input in another way.
inline bool IsAlias(const Node* node) {
  return node != nullptr && (node->op == Op::kView || node->op == Op::kReshape);
}

struct Port {
  std::string name;
  Value value;  // Null for an input that was bound while compiling.
  DType dtype = DType::kF32;  // Passes may change one float type for another.
  int time_axis = -1;         // As in program.fbs.
  // What the model leaves in an input, if that is known. Only passes that come
  // before the optimiser may read it.
  Value written;
  Value fallback;  // An input's default, from which --state starts it.
};

struct State {
  std::string name;
  Value current;
  Value next;
  Value initial;  // A constant: all the elements, or one for all.
  bool guards_size = false;
  bool ties_rows = false;  // As in program.fbs.
  // The model does not read `initial`, so the compiler may choose it.
  bool is_made_by_first_call = false;
  // The compiler made it, and may choose the order of its axes.
  bool is_internal = false;
  std::vector<int64_t> settled;  // As in program.fbs.

  // Rows can be told apart only along the one dynamic axis. -1 without it.
  int BatchAxis() const;
};
// What computing constants may still spend. Each stored tensor adds to it.
struct FoldAllowance {
  double operations = 1 << 29;
  double bytes = 384 << 20;

  void Earn(double constant_bytes) {
    operations += 64 * constant_bytes;
    bytes += 32 * constant_bytes;
  }
  bool is_spent() const { return operations < 0 || bytes < 0; }
};

// With those of its inner blocks.
int64_t CountNodes(const Block& block);

// An input size that was a fixed number in the export, and is not that now.
struct ChangedSize {
  Expr symbol;  // Or the new number.
  int64_t exported = 0;
  std::string name;  // For messages.
};

// A number in the model that may have been computed from an exported size.
struct Literal {
  enum class Kind : uint8_t {
    kIndex,  // These three are positions along an axis of size `axis`.
    kStart,
    kEnd,
    kWindow,   // The extent of a window on such an axis, or a shift along it.
    kSize,     // The size of a new axis.
    kZeros,    // A size of zeros of this `shape`, unless they start a layer.
    kUniform,  // A size of an operand whose elements are all equal.
    kReduced,  // The size of an axis that a reduction removes from `shape`.
    kDroppedEnd,  // An end that covered the exported `axis`, and was left out.
    kFactor,      // These three are operands of arithmetic on `operand`.
    kDivisor,
    kTerm,
  };

  Kind kind = Kind::kIndex;
  double number = 0;
  Expr axis;
  Expr kept;  // The length of a slice.
  Value operand;
  Shape shape;
  std::string source;
};

// An axis of changed size, of which the model reads single positions.
struct UnrolledAxis {
  Expr length;
  std::set<int64_t> positions;
  std::set<std::string> sources;  // Of the reads.
};

// Owns its values, nodes and blocks, whose addresses never change.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  Graph& operator=(Graph&&) = default;

  Value NewValue(DType dtype, Shape shape);
  Node* NewNode() { return &nodes_.emplace_back(); }
  Block* NewBlock() { return &blocks_.emplace_back(); }
  Expr NewSymbol(std::string name, Bounds bounds, bool is_input_size = false);
  int value_count() const { return static_cast<int>(values_.size()); }
  int node_count() const { return static_cast<int>(nodes_.size()); }
  int symbol_count() const { return symbol_count_; }

  Block body;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  int hop = 0;  // These two are as in program.fbs.
  int delay = 0;
  std::vector<ChangedSize> changed_sizes;
  std::vector<Literal> literals;  // Kept only if a size has changed.
  // While this is set, Builder takes the results of a loop that was unrolled
  // over a changed size to have that size. See unrolled.h.
  bool expects_unrolled_loops = false;
  std::vector<UnrolledAxis> unrolled_axes;
  // Whether the file records calls of size(), as a trace does, and not numbers.
  bool reads_its_sizes = false;
  // Whether its framework quantized it dynamically. Importers give such weights
  // as floats, and CompactWeights finds their bytes again.
  bool is_quantized = false;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> state_hints;  // As in program.fbs.
  std::vector<std::string> warnings;
  // The files other than the model's own that its weights came from.
  std::vector<std::string> data_files;
  // Called for each node that is read, rewritten or emitted. It may throw, to
  // abandon the compilation.
  std::function<void()> poll_interrupt = [] {};
  FoldAllowance fold_allowance;

 private:
  std::deque<ValueData> values_;
  std::deque<Node> nodes_;
  std::deque<Block> blocks_;
  int symbol_count_ = 0;
};

// Visits a block's nodes and those nested in them, outer ones first.
void ForEachNode(const Block& block, const std::function<void(Node&)>& visit);

// Visits what a node reads, in its nested blocks too.
void ForEachUse(const Node& node, const std::function<void(Value)>& on_value,
                const std::function<void(const Expr&)>& on_expr);

// Visits the values and the expressions that a node and the signatures of its
// blocks hold, so that their sizes can be rewritten. A value may be null.
void ForEachPart(Node& node, const std::function<void(Value)>& on_value,
                 const std::function<void(Expr&)>& on_expr);

// Sets ValueData::uses throughout.
void CountUses(Graph& graph);

// An internal error unless each value is defined before it is read. In debug
// builds, or with RNNVM_VERIFY_IR in the environment, it checks types and
// shapes too.
absl::Status Verify(const Graph& graph);

// Such as "f32[B, 40]".
std::string TypeText(Value value);

// The text form, for tests and --dump-ir.
std::string ToText(const Graph& graph);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_GRAPH_H_
