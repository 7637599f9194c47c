#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "compiler/import/onnx/operators.h"
#include "onnx/defs/schema.h"
#include "tests/fuzz/driver/mutators.h"

namespace rnnvm::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Names = std::vector<std::string>;

void Collect(Message& message, std::vector<Message*>& all) {
  all.push_back(&message);
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated())
      Collect(*reflection.MutableMessage(&message, field), all);
    for (int k = 0;
         field->is_repeated() && k < reflection.FieldSize(message, field); ++k)
      Collect(*reflection.MutableRepeatedMessage(&message, field, k), all);
  }
}

template <typename Part>
std::vector<Part*> All(onnx::ModelProto& model) {
  std::vector<Message*> messages;
  Collect(model, messages);
  std::vector<Part*> parts;
  for (Message* message : messages) {
    if (auto* part = dynamic_cast<Part*>(message)) parts.push_back(part);
  }
  return parts;
}

// Clears, shortens or renumbers one field.
void ChangeField(Message& message, Dice& dice) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  if (fields.empty()) return;
  const FieldDescriptor* field = dice.Pick(fields);
  const bool is_int64 = field->cpp_type() == FieldDescriptor::CPPTYPE_INT64;
  if (field->is_repeated()) {
    const int size = reflection.FieldSize(message, field);
    const auto at = static_cast<int>(dice.Below(size));
    if (is_int64 && dice.OneIn(4))
      return reflection.AddInt64(&message, field, dice.Near(1));
    if (is_int64 && !dice.OneIn(4)) {
      const int64_t old = reflection.GetRepeatedInt64(message, field, at);
      return reflection.SetRepeatedInt64(&message, field, at, dice.Near(old));
    }
    reflection.SwapElements(&message, field, at, size - 1);
    if (dice.OneIn(2)) reflection.RemoveLast(&message, field);
  } else if (is_int64) {
    reflection.SetInt64(&message, field,
                        dice.Near(reflection.GetInt64(message, field)));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    reflection.SetInt32(&message, field, static_cast<int32_t>(dice.Below(18)));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING &&
             !dice.OneIn(3)) {
    reflection.SetString(&message, field,
                         MutateBytes(reflection.GetString(message, field)));
  } else {
    reflection.ClearField(&message, field);
  }
}

void ChangeStoredInteger(onnx::TensorProto& tensor, Dice& dice) {
  std::string& raw = *tensor.mutable_raw_data();
  int64_t value = 0;
  if (raw.size() < sizeof value) return;
  char* at = &raw[dice.Below(raw.size() / sizeof value) * sizeof value];
  std::memcpy(&value, at, sizeof value);
  value = dice.Near(value);
  std::memcpy(at, &value, sizeof value);
}

// A value that exists, none, or a new constant of a few integers.
std::string AnyInput(onnx::GraphProto& graph, Dice& dice) {
  if (dice.OneIn(3)) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name("k" + std::to_string(graph.initializer_size()));
    tensor.set_data_type(onnx::TensorProto::INT64);
    const auto count = static_cast<int64_t>(dice.Below(5));
    if (count != 1 || dice.OneIn(2)) tensor.add_dims(count);
    for (int k = 0; k < count; ++k) tensor.add_int64_data(dice.Near(1));
    return tensor.name();
  }
  Names names = {""};
  for (const auto& input : graph.input())
    names.insert(names.end(), 4, input.name());
  for (const auto& tensor : graph.initializer()) names.push_back(tensor.name());
  for (const auto& node : graph.node())
    names.insert(names.end(), node.output().begin(), node.output().end());
  return dice.Pick(names);
}

void AddAttribute(onnx::NodeProto& node, const onnx::OpSchema& schema,
                  Dice& dice) {
  constexpr std::array kWords = {
      "SAME_UPPER", "SAME_LOWER", "VALID", "reflect",       "edge",
      "wrap",       "linear",     "cubic", "align_corners", "asymmetric",
      "ceil",       "add",        "max",   "reverse",       "bidirectional",
      "ab,bc->ac",  "...a,...a",  "aa->a"};
  constexpr std::array kFloats = {0.0F, -1.0F, 0.5F, 1e30F, INFINITY, NAN};
  if (schema.attributes().empty()) return;
  const onnx::OpSchema::Attribute& wanted =
      dice.Pick(schema.attributes()).second;
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(wanted.name);
  attribute.set_type(wanted.type);
  if (wanted.type == onnx::AttributeProto::INT) attribute.set_i(dice.Near(1));
  if (wanted.type == onnx::AttributeProto::FLOAT)
    attribute.set_f(dice.Pick(kFloats));
  if (wanted.type == onnx::AttributeProto::STRING)
    attribute.set_s(dice.Pick(kWords));
  for (size_t k = dice.Below(5);
       wanted.type == onnx::AttributeProto::INTS && k > 0; --k)
    attribute.add_ints(dice.Near(1));
}

// Adds a node of any supported operator, and makes its result an output.
void AddNode(onnx::GraphProto& graph, Dice& dice) {
  const std::string& op = dice.Pick(compiler::onnx::Operators()).first;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(op);
  onnx::NodeProto node;
  node.set_op_type(op);
  const int least = schema != nullptr ? schema->min_input() : 1;
  const int most = schema != nullptr ? std::min(schema->max_input(), 8) : 3;
  for (size_t k = least + dice.Below(most - least + 1); k > 0; --k)
    node.add_input(AnyInput(graph, dice));
  for (size_t k = dice.Below(3); schema != nullptr && k > 0; --k)
    AddAttribute(node, *schema, dice);
  node.add_output("n" + std::to_string(graph.node_size()));
  if (dice.OneIn(2)) graph.clear_output();
  graph.add_output()->set_name(node.output(0));
  *graph.add_node() = node;
}

void ChangeNode(onnx::GraphProto& graph, Dice& dice) {
  if (graph.node_size() == 0 || dice.OneIn(2)) return AddNode(graph, dice);
  onnx::NodeProto& node = dice.Pick(*graph.mutable_node());
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type());
  if (schema != nullptr && dice.OneIn(2))
    return AddAttribute(node, *schema, dice);
  if (node.input_size() > 0)
    dice.Pick(*node.mutable_input()) = AnyInput(graph, dice);
}

}  // namespace

std::string MutateOnnx(std::string bytes, Dice& dice) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes) || !model.has_graph())
    return MutateBytes(bytes);
  const std::vector<onnx::TensorProto*> tensors = All<onnx::TensorProto>(model);
  if (!tensors.empty() && dice.OneIn(8)) {
    ChangeStoredInteger(*dice.Pick(tensors), dice);
  } else if (dice.OneIn(2)) {
    ChangeField(*dice.Pick(All<Message>(model)), dice);
  } else {
    ChangeNode(*dice.Pick(All<onnx::GraphProto>(model)), dice);
  }
  return model.SerializeAsString();
}

}  // namespace rnnvm::fuzz
