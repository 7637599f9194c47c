// What the lowering of one ONNX operator sees and returns.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_NODE_CONTEXT_H_
#define RNNVM_COMPILER_IMPORT_ONNX_NODE_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/import/common/ir_names.h"
#include "compiler/import/common/kept_axes.h"
#include "compiler/import/common/sequence.h"
#include "compiler/import/onnx/model.h"

namespace rnnvm::compiler::onnx {

// What a name in a graph stands for: a tensor, a sequence, or nothing.
struct Item {
  Item() = default;
  Item(Value value) : tensor(value) {}  // NOLINT: a tensor is an item.

  explicit operator bool() const { return tensor || sequence || is_none; }

  Value tensor;
  std::optional<Sequence> sequence;
  // Nonzero for a loop-carried sequence, which it identifies. `sequence` then
  // holds only what the current step has appended.
  int carried_id = 0;
  KeptAxes kept;
  bool is_none = false;  // An empty optional value.
};

Item NoneItem();

Item SequenceItem(Sequence sequence, int carried_id = 0);

struct Items : std::vector<Item> {
  using std::vector<Item>::vector;
  Items(Value value) { push_back(value); }  // NOLINT: most nodes give one.
  Items(const Values& values)
      : vector(values.begin(), values.end()) {}  // NOLINT
};

// Builds a subgraph, in the scope of the node that has it.
using GraphBuilder = std::function<Items(const Graph&, const Items& arguments)>;

Value BuildConstant(Builder& b, const Tensor& tensor);

// The accessors record what they read, so that an ignored attribute or input is
// refused. On an error they fail the builder and return a placeholder.
class NodeContext {
 public:
  using AttributeRefs = std::map<std::string, const Attribute*>;

  NodeContext(Builder& builder, const Node& node, int64_t opset, Items inputs,
              AttributeRefs attributes, GraphBuilder build_graph);

  int64_t opset() const { return opset_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool WantsOutput(int index) const {
    return index < output_count() && !node_.outputs[index].empty();
  }

  Item ItemAt(int index);
  // `role` is the specification's name for the input.
  Value Input(int index, const char* role = nullptr);
  Value OptionalInput(int index);
  Values InputsFrom(int first);
  // Refuses a sequence that an enclosing loop is still appending to.
  Sequence SequenceInput(int index);

  bool Has(const std::string& name) const { return attributes_.contains(name); }
  // Without a default, the attribute is required.
  int64_t Int(const std::string& name, std::optional<int64_t> fallback = {});
  bool Flag(const std::string& name, bool fallback = false) {
    return Int(name, fallback) != 0;
  }
  float Float(const std::string& name, std::optional<float> fallback = {});
  std::string String(const std::string& name,
                     std::optional<std::string> fallback = {});
  std::vector<int64_t> Ints(const std::string& name,
                            std::vector<int64_t> fallback = {});
  std::vector<float> Floats(const std::string& name);
  std::vector<std::string> Strings(const std::string& name);
  Value TensorAttribute(const std::string& name);
  const Graph* Subgraph(const std::string& name);
  int Axis(const std::string& name, std::optional<int64_t> fallback, int rank) {
    return b.Axis(Int(name, fallback), rank);
  }
  // The position of a string attribute among `choices`; the first by default.
  int Choice(const std::string& name, const std::vector<std::string>& choices);
  // An attribute that holds a data type.
  DType Type(const std::string& name, std::optional<DType> fallback = {});
  // For an attribute that cannot affect the result; say why where it is called.
  void Ignore(const std::string& name) { Find(name); }

  // A list that was an attribute in older opsets and is an input in newer ones.
  std::optional<std::vector<Expr>> Exprs(const std::string& name, int index);
  // Exprs() for a list that must be known at compile time.
  std::optional<std::vector<int64_t>> KnownInts(const std::string& name,
                                                int index);

  Items Build(const Graph& graph, const Items& arguments) {
    return build_graph_(graph, arguments);
  }

  // Refuses whatever the node has that no accessor has read.
  void RefuseUnread();

  Builder& b;

 private:
  const Attribute* Find(const std::string& name);
  template <typename T>
  std::vector<T> List(const std::string& name,
                      std::vector<T> Attribute::*field);
  template <typename T>
  T Single(const std::string& name, std::vector<T> Attribute::*field,
           const std::optional<T>& fallback);

  const Node& node_;
  int64_t opset_;
  Items inputs_;
  AttributeRefs attributes_;
  GraphBuilder build_graph_;
  std::vector<bool> inputs_read_;
  std::set<std::string> attributes_read_;
};

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_NODE_CONTEXT_H_
