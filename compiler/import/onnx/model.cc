#include "compiler/import/onnx/model.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/status_macros.h"
#include "google/protobuf/unknown_field_set.h"
#include "onnx/onnx_pb.h"

namespace rnnvm::compiler::onnx {
namespace {

namespace proto = ::onnx;

struct DataType {
  const char* name;
  int width = 0;  // In the file; 0 if unsupported.
  DType held_as = DType::kF32;
  Narrow narrow = Narrow::kUnsigned;  // If `held_as` is wider.
};

// By TensorProto.DataType.
constexpr std::array<DataType, 17> kDataTypes = {
    {{"undefined"},
     {"float", 4, DType::kF32},
     {"uint8", 1, DType::kU8},
     {"int8", 1, DType::kI8},
     {"uint16", 2, DType::kI32},
     {"int16", 2, DType::kI16},
     {"int32", 4, DType::kI32},
     {"int64", 8, DType::kI64},
     {"string"},
     {"bool", 1, DType::kBool},
     {"float16", 2, DType::kF16},
     {"double", 8, DType::kF64},
     {"uint32", 4, DType::kI64},
     {"uint64"},
     {"complex64"},
     {"complex128"},
     {"bfloat16", 2, DType::kF32, Narrow::kBFloat16}}};

const DataType& Lookup(int64_t data_type) {
  return kDataTypes[data_type >= 0 && data_type < kDataTypes.size() ? data_type
                                                                    : 0];
}

// The elements of the typed fields, as raw data would hold them.
std::string TypedData(const proto::TensorProto& tensor, int width) {
  std::string bytes;
  const auto append = [&](const auto& numbers) {
    for (const auto& number : numbers) {
      bytes.append(reinterpret_cast<const char*>(&number),
                   std::min<size_t>(width, sizeof(number)));
    }
  };
  append(tensor.float_data());
  append(tensor.double_data());
  append(tensor.int32_data());
  append(tensor.int64_data());
  append(tensor.uint64_data());
  return bytes;
}

std::string QualifiedName(const std::string& domain, const std::string& op) {
  return domain.empty() || domain == "ai.onnx" ? op : domain + "." + op;
}

Port DecodePort(const proto::ValueInfoProto& info) {
  const bool is_optional = info.type().has_optional_type();
  const proto::TypeProto& held =
      is_optional ? info.type().optional_type().elem_type() : info.type();
  const auto& type = held.tensor_type();
  Port port{.name = info.name(),
            .is_tensor = held.has_tensor_type() ||
                         held.value_case() == proto::TypeProto::VALUE_NOT_SET,
            .data_type = type.elem_type(),
            .is_optional = is_optional};
  if (!type.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    DeclaredSize& size = port.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      size.value = dim.dim_value();
    // Exporters write these for "unknown", without meaning "equal".
    const std::string& name = dim.dim_param();
    if (name != "?" && name != "*" && name != "None" && name != "-1")
      size.name = name;
  }
  return port;
}

// Reads a repeated field by its number, since it is newer than some schemas.
template <typename Message>
std::vector<Message> NewerField(const google::protobuf::MessageLite& from,
                                int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(from.SerializeAsString());
  std::vector<Message> items;
  for (int index = 0; index < fields.field_count(); ++index) {
    const auto& field = fields.field(index);
    if (field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED &&
        !items.emplace_back().ParseFromString(field.length_delimited()))
      items.pop_back();
  }
  return items;
}

// PyTorch lists the modules around a node and then its operator, as in
// "['', 'head', 'head.0', 'linear']".
std::string ModuleOf(const proto::NodeProto& node) {
  constexpr int kMetadataField = 9;
  // Such a node is large, and no layer.
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g() || attribute.has_t()) return "";
  }
  for (const auto& entry :
       NewerField<proto::StringStringEntryProto>(node, kMetadataField)) {
    if (entry.key() != "pkg.torch.onnx.name_scopes") continue;
    const std::vector<std::string> parts = absl::StrSplit(entry.value(), '\'');
    if (parts.size() >= 5) return parts[parts.size() - 4];
  }
  return "";
}

std::string TitleOf(const proto::TensorProto& tensor) {
  return absl::StrCat("tensor '", tensor.name(), "' of shape [",
                      absl::StrJoin(tensor.dims(), ", "), "]");
}

// Takes the tensor's bytes from `room`, and returns their number.
absl::StatusOr<int64_t> TakeRoom(const proto::TensorProto& tensor,
                                 int64_t& room) {
  if (std::ranges::any_of(tensor.dims(), [](int64_t size) { return size < 0; }))
    return Invalid(TitleOf(tensor),
                   " has a negative size. Export the model again.");
  const int width = Lookup(tensor.data_type()).width;
  if (width == 0) return 0;
  const auto count =
      CountElements({tensor.dims().begin(), tensor.dims().end()});
  if (!count || (room -= *count * width) < 0)
    return Invalid(
        TitleOf(tensor),
        " takes the weights past the limit of 2 GiB. Use a smaller model.");
  return *count * width;
}

// Protobuf's own recursion limit bounds the nesting of graphs.
class Decoder {
 public:
  Decoder(std::string path, std::set<std::string>& data_files)
      : path_(std::move(path)), data_files_(data_files) {}

  absl::Status DecodeGraph(const proto::GraphProto& from, Graph& graph) {
    if (from.sparse_initializer_size() > 0) {
      return Invalid(
          "sparse initializers are not supported. Export the weights dense.");
    }
    for (const auto& input : from.input())
      graph.inputs.push_back(DecodePort(input));
    for (const auto& output : from.output())
      graph.outputs.push_back(DecodePort(output));
    // Too much external data is refused before any of it is read.
    int64_t room = room_;
    for (const auto& tensor : from.initializer())
      RNNVM_RETURN_IF_ERROR(TakeRoom(tensor, room).status());
    for (const auto& tensor : from.initializer()) {
      RNNVM_ASSIGN_OR_RETURN(graph.initializers[tensor.name()],
                             DecodeTensor(tensor));
    }
    for (const auto& node : from.node())
      RNNVM_RETURN_IF_ERROR(DecodeNode(node, graph.nodes.emplace_back()));
    FuseDynamicQuantization(graph);
    return absl::OkStatus();
  }

  absl::Status DecodeFunction(const proto::FunctionProto& from,
                              LocalFunction& function) {
    for (const std::string& name : from.input())
      function.body.inputs.push_back({name});
    for (const std::string& name : from.output())
      function.body.outputs.push_back({name});
    for (const auto& node : from.node())
      RNNVM_RETURN_IF_ERROR(
          DecodeNode(node, function.body.nodes.emplace_back()));
    constexpr int kDefaultsField = 11;
    for (const auto& attribute :
         NewerField<proto::AttributeProto>(from, kDefaultsField)) {
      RNNVM_RETURN_IF_ERROR(
          DecodeAttribute(attribute, function.defaults[attribute.name()]));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Tensor> DecodeTensor(const proto::TensorProto& from) {
    Tensor tensor{.name = from.name(),
                  .data_type = from.data_type(),
                  .shape = {from.dims().begin(), from.dims().end()}};
    const DataType& type = Lookup(from.data_type());
    if (type.width == 0) return tensor;
    const std::string title = TitleOf(from);
    RNNVM_ASSIGN_OR_RETURN(const int64_t size, TakeRoom(from, room_));
    if (from.data_location() == proto::TensorProto::EXTERNAL) {
      std::map<std::string, std::string> entries;
      for (const auto& entry : from.external_data())
        entries[entry.key()] = entry.value();
      auto data = ReadExternalData(path_, entries, size);
      if (!data.ok()) return Invalid(title, ": ", data.status().message());
      data_files_.insert(data->path);
      tensor.bytes = std::move(data->bytes);
    } else {
      tensor.bytes = from.raw_data().empty() ? TypedData(from, type.width)
                                             : from.raw_data();
    }
    if (tensor.bytes.size() != size) {
      return Invalid(title, " needs ", size, " bytes, but has ",
                     tensor.bytes.size(),
                     ". The file is damaged; export it again.");
    }
    tensor.dtype = type.held_as;
    if (type.width != SizeOf(type.held_as))
      tensor.bytes = Widen(tensor.bytes, type.width, type.narrow);
    return tensor;
  }

  absl::Status DecodeAttribute(const proto::AttributeProto& from,
                               Attribute& attribute) {
    attribute = {.ints = {from.ints().begin(), from.ints().end()},
                 .floats = {from.floats().begin(), from.floats().end()},
                 .strings = {from.strings().begin(), from.strings().end()},
                 .reference = from.ref_attr_name()};
    if (from.has_i() || from.type() == proto::AttributeProto::INT)
      attribute.ints = {from.i()};
    if (from.has_f() || from.type() == proto::AttributeProto::FLOAT)
      attribute.floats = {from.f()};
    if (from.has_s() || from.type() == proto::AttributeProto::STRING)
      attribute.strings = {from.s()};
    if (from.has_t()) {
      RNNVM_ASSIGN_OR_RETURN(Tensor tensor, DecodeTensor(from.t()));
      attribute.tensor = std::make_shared<Tensor>(std::move(tensor));
    }
    if (!from.has_g()) return absl::OkStatus();
    const auto graph = std::make_shared<Graph>();
    attribute.graph = graph;
    return DecodeGraph(from.g(), *graph);
  }

  absl::Status DecodeNode(const proto::NodeProto& from, Node& node) {
    node = {.name = from.name(),
            .op = QualifiedName(from.domain(), from.op_type()),
            .inputs = {from.input().begin(), from.input().end()},
            .outputs = {from.output().begin(), from.output().end()},
            .module = ModuleOf(from)};
    for (const std::string& output : node.outputs) {
      if (node.name.empty()) node.name = output;
    }
    for (const auto& attribute : from.attribute()) {
      RNNVM_RETURN_IF_ERROR(
          DecodeAttribute(attribute, node.attributes[attribute.name()]));
    }
    return absl::OkStatus();
  }

  std::string path_;
  std::set<std::string>& data_files_;
  int64_t room_ = kMaxFileBytes;
};

}  // namespace

std::optional<DType> DTypeOf(int64_t data_type) {
  const DataType& type = Lookup(data_type);
  if (type.width != SizeOf(type.held_as)) return std::nullopt;
  return type.held_as;
}

std::string DataTypeName(int64_t data_type) {
  constexpr std::array kNewer = {
      "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",
      "int4",         "float4e2m1",     "float8e8m0", "uint2",          "int2"};
  if (data_type < std::ssize(kDataTypes)) return Lookup(data_type).name;
  const size_t newer = data_type - kDataTypes.size();
  return newer < kNewer.size() ? kNewer[newer]
                               : absl::StrCat("number ", data_type);
}

absl::StatusOr<Model> DecodeModel(const std::string& path,
                                  const std::string& bytes) {
  proto::ModelProto from;
  if (!from.ParseFromString(bytes) || !from.has_graph()) {
    return Invalid("'", path,
                   "' is not a valid model file of any known format. It may be "
                   "truncated or damaged, or nest graphs more than about 30 "
                   "deep: download or export it again.");
  }
  Model model;
  for (const auto& opset : from.opset_import()) {
    if (QualifiedName(opset.domain(), "").empty())
      model.opset = std::max(model.opset, opset.version());
  }
  Decoder decoder(path, model.data_files);
  RNNVM_RETURN_IF_ERROR(decoder.DecodeGraph(from.graph(), model.graph));
  for (const auto& function : from.functions()) {
    const std::string name = QualifiedName(function.domain(), function.name());
    if (model.functions.contains(name)) {
      return Invalid("function '", name,
                     "' is overloaded. Inline it with "
                     "onnx.inliner.inline_local_functions.");
    }
    RNNVM_RETURN_IF_ERROR(
        decoder.DecodeFunction(function, model.functions[name]));
  }
  return model;
}

}  // namespace rnnvm::compiler::onnx
