#include "compiler/import/onnx/node_context.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace rnnvm::compiler::onnx {

Item SequenceItem(Sequence sequence, int carried_id) {
  Item item;
  item.sequence = std::move(sequence);
  item.carried_id = carried_id;
  return item;
}

Item NoneItem() {
  Item item;
  item.is_none = true;
  return item;
}

Value BuildConstant(Builder& b, const Tensor& tensor) {
  if (!tensor.dtype) {
    return Refuse(b, "tensor '", tensor.name, "' has the type ",
                  DataTypeName(tensor.data_type),
                  ", which is not supported. Export it as float or int64.");
  }
  b.graph().fold_allowance.Earn(static_cast<double>(tensor.bytes.size()));
  return b.Constant(*tensor.dtype, tensor.shape,
                    std::as_bytes(std::span(tensor.bytes)));
}

NodeContext::NodeContext(Builder& builder, const Node& node, int64_t opset,
                         Items inputs, AttributeRefs attributes,
                         GraphBuilder build_graph)
    : b(builder),
      node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      build_graph_(std::move(build_graph)),
      inputs_read_(inputs_.size()) {}

Item NodeContext::ItemAt(int index) {
  if (index >= input_count()) return {};
  inputs_read_[index] = true;
  return inputs_[index];
}

Value NodeContext::OptionalInput(int index) {
  const Item item = ItemAt(index);
  if (item.sequence)
    return Refuse(b, "input ", index, " must be a tensor, but is a sequence");
  return item.tensor;
}

Value NodeContext::Input(int index, const char* role) {
  if (const Value value = OptionalInput(index)) return value;
  return Refuse(b, "the required input ", role ? role : absl::StrCat(index),
                " is missing. Export the model again.");
}

Values NodeContext::InputsFrom(int first) {
  Values values;
  for (int index = first; index < input_count(); ++index)
    values.push_back(Input(index));
  return values;
}

Sequence NodeContext::SequenceInput(int index) {
  const Item item = ItemAt(index);
  if (!item.sequence) Refuse(b, "input ", index, " must be a sequence");
  if (item.carried_id != 0)
    b.Refuse(
        "a loop can only append to a sequence that it carries. Carry the "
        "element that is needed as a tensor.");
  return item.sequence.value_or(Sequence());
}

const Attribute* NodeContext::Find(const std::string& name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  attributes_read_.insert(name);
  return found->second;
}

template <typename T>
std::vector<T> NodeContext::List(const std::string& name,
                                 std::vector<T> Attribute::*field) {
  const Attribute* found = Find(name);
  if (found == nullptr) return {};
  const size_t total =
      found->ints.size() + found->floats.size() + found->strings.size();
  if (total != (found->*field).size() || found->tensor || found->graph) {
    Refuse(b, "attribute '", name, "' has the wrong type");
  }
  return found->*field;
}

template <typename T>
T NodeContext::Single(const std::string& name, std::vector<T> Attribute::*field,
                      const std::optional<T>& fallback) {
  if (!Has(name) && fallback) return *fallback;
  const std::vector<T> list = List(name, field);
  if (list.size() == 1) return list[0];
  Refuse(b, "attribute '", name,
         Has(name) ? "' must be one value" : "' is required, but missing");
  return T();
}

int64_t NodeContext::Int(const std::string& name,
                         std::optional<int64_t> fallback) {
  return Single(name, &Attribute::ints, fallback);
}

float NodeContext::Float(const std::string& name,
                         std::optional<float> fallback) {
  return Single(name, &Attribute::floats, fallback);
}

std::string NodeContext::String(const std::string& name,
                                std::optional<std::string> fallback) {
  return Single(name, &Attribute::strings, fallback);
}

std::vector<int64_t> NodeContext::Ints(const std::string& name,
                                       std::vector<int64_t> fallback) {
  std::vector<int64_t> list = List(name, &Attribute::ints);
  return list.empty() ? std::move(fallback) : std::move(list);
}

std::vector<float> NodeContext::Floats(const std::string& name) {
  return List(name, &Attribute::floats);
}

std::vector<std::string> NodeContext::Strings(const std::string& name) {
  return List(name, &Attribute::strings);
}

Value NodeContext::TensorAttribute(const std::string& name) {
  const Attribute* found = Find(name);
  if (found != nullptr && found->tensor)
    return BuildConstant(b, *found->tensor);
  return Refuse(b, "attribute '", name, "' must be a tensor");
}

const Graph* NodeContext::Subgraph(const std::string& name) {
  const Attribute* found = Find(name);
  if (found != nullptr && found->graph) return found->graph.get();
  Refuse(b, "attribute '", name, "' must be a graph");
  return nullptr;
}

int NodeContext::Choice(const std::string& name,
                        const std::vector<std::string>& choices) {
  const std::string word = String(name, choices[0]);
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return found - choices.begin();
  Refuse(b, name, "='", word,
         "' is not supported. Use one of: ", absl::StrJoin(choices, ", "), ".");
  return 0;
}

DType NodeContext::Type(const std::string& name,
                        std::optional<DType> fallback) {
  if (fallback && Int(name, 0) == 0) return *fallback;
  const int64_t data_type = Int(name);
  if (const auto dtype = DTypeOf(data_type)) return *dtype;
  Refuse(b, "the type ", DataTypeName(data_type),
         " is not supported. Use float or int64.");
  return DType::kF32;
}

std::optional<std::vector<Expr>> NodeContext::Exprs(const std::string& name,
                                                    int index) {
  if (Has(name)) {
    const std::vector<int64_t> list = Ints(name);
    return std::vector<Expr>(list.begin(), list.end());
  }
  if (const Value value = OptionalInput(index)) return b.ToExprs(value);
  return std::nullopt;
}

std::optional<std::vector<int64_t>> NodeContext::KnownInts(
    const std::string& name, int index) {
  const auto exprs = Exprs(name, index);
  if (!exprs) return std::nullopt;
  auto known = ir::AsConstants(*exprs);
  if (!known)
    Refuse(b, "'", name,
           "' must be known while compiling. Make it a "
           "constant, or fix it with --bind or --input.");
  return known;
}

void NodeContext::RefuseUnread() {
  for (const auto& [name, unused] : attributes_) {
    if (!attributes_read_.contains(name))
      Refuse(b, "attribute '", name,
             "' is not supported here. Export the model without it.");
  }
  for (int index = 0; index < input_count(); ++index) {
    if (inputs_[index] && !inputs_read_[index])
      Refuse(b, "input ", index,
             " is not supported here. Export the model without it.");
  }
}

}  // namespace rnnvm::compiler::onnx
