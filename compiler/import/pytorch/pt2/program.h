// An ExportedProgram as plain data, so that only one file sees JSON.

#ifndef RNNVM_COMPILER_IMPORT_PYTORCH_PT2_PROGRAM_H_
#define RNNVM_COMPILER_IMPORT_PYTORCH_PT2_PROGRAM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/common/signature.h"
#include "compiler/import/common/zip_archive.h"
#include "compiler/import/pytorch/eval/object.h"
#include "compiler/import/pytorch/eval/stored_tensor.h"

namespace rnnvm::compiler::torch::exported {

struct Graph;

// An argument or a result of a node.
struct Operand {
  enum class Kind : uint8_t { kLiteral, kName, kList, kGraph, kComplex };
  Kind kind = Kind::kLiteral;
  Object literal;
  std::string name;
  std::vector<Operand> items;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  struct Input {
    Operand operand;
    std::string name;
    bool is_positional = true;
  };
  std::string target;  // Such as "torch.ops.aten.lstm.input".
  std::string module;  // The path of the module that it came from, if known.
  std::vector<Input> inputs;
  std::vector<Operand> outputs;
  // torch.export writes x[:, :100] as an alias of x if the example is shorter.
  std::vector<int> cropped_axes;
};

struct Graph {
  std::vector<Operand> inputs;
  std::vector<Node> nodes;
  std::vector<Operand> outputs;
};

struct InputAxis {
  size_t input = 0;
  size_t axis = 0;
};

// The axis that text such as "L['state'][0].size()[1]" names.
std::optional<InputAxis> FindInputAxis(
    const std::string& text, const std::vector<DeclaredInput>& inputs);

struct Program {
  Graph graph;
  std::vector<DeclaredInput> inputs;
  std::map<std::string, std::string> unsupported_types;  // By input.
  // From the names in the graph to those that the tensors are stored under.
  std::map<std::string, std::string> stored_names;
  // From the stored names of written buffers to their new values' names.
  std::map<std::string, std::string> mutations;
  std::map<std::string, std::string> input_mutations;  // Likewise, of inputs.
  std::vector<Operand> results;
  // What the export assumed: each dynamic size as SymPy writes it, the range of
  // each symbol in those, and conditions in Python.
  std::vector<std::pair<InputAxis, std::string>> size_formulas;
  std::map<std::string, ir::Bounds> ranges;
  std::vector<std::string> guards;
};

absl::StatusOr<Program> DecodeProgram(const std::string& json);

// An entry of a weights or constants configuration. It lacks its storage.
struct StoredEntry {
  std::string member;
  StoredTensor tensor;
};

absl::StatusOr<std::map<std::string, StoredEntry>> DecodeTensorIndex(
    const std::string& json);

// Turns what torch.export assumed of the input sizes into run-time checks.
// `inputs` has a value for each of the program's inputs.
void CheckSizeConditions(Builder& b, const Program& program,
                         const Values& inputs);

using StoredTensors = std::map<std::string, StoredTensor>;

struct Contents {
  Program program;
  StoredTensors tensors;  // Weights and constants.
};

// Reads a .pt2 archive, in the layout of any release of PyTorch.
absl::StatusOr<Contents> ReadContents(const ZipArchive& archive);

}  // namespace rnnvm::compiler::torch::exported

#endif  // RNNVM_COMPILER_IMPORT_PYTORCH_PT2_PROGRAM_H_
