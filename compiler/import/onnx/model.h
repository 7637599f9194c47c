// An ONNX model as plain data, so that only one file sees protobuf.

#ifndef RNNVM_COMPILER_IMPORT_ONNX_MODEL_H_
#define RNNVM_COMPILER_IMPORT_ONNX_MODEL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/signature.h"
#include "compiler/ir/graph.h"

namespace rnnvm::compiler::onnx {

// The IR's type for a TensorProto.DataType, if it has one.
std::optional<DType> DTypeOf(int64_t data_type);
// The name of a TensorProto.DataType, such as "string".
std::string DataTypeName(int64_t data_type);

struct Tensor {
  std::string name;
  int64_t data_type = 0;
  // Empty if the type is unsupported, which matters only if the tensor is used.
  // bfloat16 and the integer types that the IR lacks are widened.
  std::optional<DType> dtype;
  std::vector<int64_t> shape;
  std::string bytes;
};

struct Graph;

// A single number or string is a list of one.
struct Attribute {
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  std::shared_ptr<const Tensor> tensor;
  std::shared_ptr<const Graph> graph;
  // Inside a function: the caller's attribute that this one stands for.
  std::string reference;
};

using Attributes = std::map<std::string, Attribute>;

struct Node {
  std::string name;
  std::string op;  // With "domain." in front, unless the domain is ONNX's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string module;  // The path of its PyTorch module, if the file tells.
};

struct Port {
  std::string name;
  bool is_tensor = true;
  int64_t data_type = 0;  // 0 if not declared.
  std::optional<std::vector<DeclaredSize>> shape;
  bool is_optional = false;
};

struct Graph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, Tensor> initializers;
  std::vector<Node> nodes;
};

// An operator that the model itself defines.
struct LocalFunction {
  Graph body;
  Attributes defaults;
};

struct Model {
  int64_t opset = 0;
  Graph graph;
  std::map<std::string, LocalFunction> functions;  // By Node::op.
  std::set<std::string> data_files;  // The paths of its external data.
};

// `path` locates external data, which must lie within the model's folder.
absl::StatusOr<Model> DecodeModel(const std::string& path,
                                  const std::string& bytes);

// Joins the nodes of each dynamically quantized dense layer into one.
void FuseDynamicQuantization(Graph& graph);

// The nodes that the outputs depend on, in topological order, which real files
// do not always have. Independent nodes keep the file's order.
absl::StatusOr<std::vector<const Node*>> Schedule(const Graph& graph);

// Reads weights that a model keeps in a file beside it.
// `entries` are a tensor's external_data. The file must be a regular one that
// belongs to the model, so that a model cannot copy others into its program.
absl::StatusOr<File> ReadExternalData(
    const std::string& model_path, std::map<std::string, std::string> entries,
    int64_t size);

}  // namespace rnnvm::compiler::onnx

#endif  // RNNVM_COMPILER_IMPORT_ONNX_MODEL_H_
