#include "compiler/import/pytorch/pt2/program.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <span>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/json.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::torch::exported {
namespace {

// Json's accessors throw on a missing or mistyped field. Decode() catches that.
template <typename Result>
absl::StatusOr<Result> Decode(const std::string& text,
                              Result (*decode)(const Json&)) {
  constexpr size_t kMaxJsonBytes = 128 << 20;
  if (text.size() > kMaxJsonBytes)
    return Invalid(
        "the program's JSON is above the limit of 128 MiB. Export it without "
        "run_decompositions().");
  RNNVM_ASSIGN_OR_RETURN(const std::string sanitized, ToStandardJson(text));
  try {
    return decode(Json::parse(sanitized));
  } catch (const Json::exception& error) {
    return Invalid(
        "the program's JSON is damaged, or from a release of PyTorch that is "
        "not supported (",
        error.what(), "). Export it again with torch 2.5 or later.");
  }
}

// The schema numbers its types differently from c10.
int64_t DecodeScalarType(const Json& json) {
  const std::map<int, int> renumbered = {{13, kBFloat16}, {28, 27}, {29, 24},
                                         {30, 23},        {31, 26}, {32, 25},
                                         {34, 28},        {35, 29}};
  const int code = json.get<int>();
  if (renumbered.contains(code)) return renumbered.at(code);
  return code >= 1 && code <= kBool + 1 ? code - 1 : -1;
}

Real DecodeFloat(const Json& json) {
  if (!json.is_string()) return {json.get<double>()};
  if (json == "NaN") return {std::numeric_limits<double>::quiet_NaN()};
  return {json == "-Infinity" ? -kInfinity : kInfinity};
}

Graph DecodeGraph(const Json& json);
Operand DecodeOperand(const Json& json);

// A union is an object with one key, which names its kind.
std::pair<std::string, const Json&> OpenUnion(const Json& json) {
  const auto& members = json.get_ref<const Json::object_t&>();
  const std::string kind =
      members.empty() ? "its kind" : members.begin()->first;
  return {kind, json.at(kind)};
}

Operand DecodeAs(const std::string& kind, const Json& json) {
  if (kind == "as_none") return {};
  if (kind == "as_tensor")
    return {.kind = Operand::Kind::kName, .name = json.at("name")};
  if (kind == "as_name") return {.kind = Operand::Kind::kName, .name = json};
  if (kind == "as_int" || kind == "as_memory_format" || kind == "as_layout")
    return {.literal = Int{json.get<int64_t>()}};
  if (kind == "as_scalar_type") return {.literal = Int{DecodeScalarType(json)}};
  if (kind == "as_float") return {.literal = DecodeFloat(json)};
  if (kind == "as_complex")
    return {.kind = Operand::Kind::kComplex,
            .items = {{.literal = DecodeFloat(json.at("real"))},
                      {.literal = DecodeFloat(json.at("imag"))}}};
  if (kind == "as_bool") return {.literal = Bool{json.get<bool>()}};
  if (kind == "as_string") return {.literal = json.get<std::string>()};
  if (kind == "as_device") return {.literal = std::string("cpu")};
  if (kind == "as_graph")
    return {.kind = Operand::Kind::kGraph,
            .graph = std::make_shared<Graph>(DecodeGraph(json.at("graph")))};
  if (json.is_array() && kind.ends_with('s')) {
    Operand list{Operand::Kind::kList};
    for (const Json& item : json)
      list.items.push_back(DecodeAs(kind.substr(0, kind.size() - 1), item));
    return list;
  }
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor")
    return DecodeOperand(json);
  return {.literal = Poison{absl::StrCat("an argument of the kind '", kind,
                                         "' is not supported")}};
}

Operand DecodeOperand(const Json& json) {
  const auto [kind, content] = OpenUnion(json);
  return DecodeAs(kind, content);
}

std::vector<Operand> DecodeOperands(const Json& json) {
  std::vector<Operand> operands;
  for (const Json& item : json) operands.push_back(DecodeOperand(item));
  return operands;
}

// The stack is "key,path,class;key,path,class...", outermost first.
std::string InnermostModule(const Json& node) {
  const std::string stack =
      node.contains("metadata")
          ? node.at("metadata").value("nn_module_stack", "")
          : "";
  const std::vector<std::string> parts =
      absl::StrSplit(stack.substr(stack.rfind(';') + 1), ',');
  return parts.size() >= 3 ? parts[1] : "";
}

// The axes that the Python line behind an alias crops, as in `x[:, :n]`.
std::vector<int> CroppedAxes(const Json& metadata) {
  if (metadata.value("torch_fn", "").find("__getitem__") == std::string::npos)
    return {};
  const std::string trace = metadata.value("stack_trace", "");
  const std::string line = absl::StrReplaceAll(
      trace.substr(std::min(trace.rfind("File \""), trace.size())),
      {{" ", ""}});
  // The trace has only the lines of `forward` methods, which may call the crop.
  if (line.find('[') == std::string::npos) return AxesBetween(0, kMaxRank);
  std::vector<int> axes;
  for (const absl::string_view rest :
       absl::StrSplit(line.substr(line.find('[') + 1), '[')) {
    const std::vector<std::string> items =
        absl::StrSplit(rest.substr(0, rest.find(']')), ',');
    const auto count = static_cast<int>(items.size());
    const auto ellipsis = std::ranges::find(items, "...") - items.begin();
    for (int k = 0; k < count; ++k) {
      const std::vector<std::string> bounds = absl::StrSplit(items[k], ':');
      // After an ellipsis, axes count from the end.
      if (bounds.size() > 1 && !bounds[1].empty())
        axes.push_back(k < ellipsis ? k : k - count);
    }
  }
  return axes;
}

Node DecodeNode(const Json& json) {
  constexpr int kKeywordKind = 2;
  Node node{json.at("target"),
            InnermostModule(json),
            {},
            DecodeOperands(json.at("outputs"))};
  if (node.target == "torch.ops.aten.alias.default" &&
      json.contains("metadata"))
    node.cropped_axes = CroppedAxes(json.at("metadata"));
  for (const Json& input : json.at("inputs")) {
    const std::string name = input.at("name");
    // Older files do not say which were keywords. These are the ones that can
    // follow an omitted argument.
    const bool is_keyword =
        input.contains("kind")
            ? input.at("kind") == kKeywordKind
            : name == "dtype" || name == "layout" || name == "device" ||
                  name == "pin_memory" || name == "memory_format" ||
                  name == "correction" || name == "keepdim" ||
                  name == "scale" || name == "stable";
    node.inputs.push_back({DecodeOperand(input.at("arg")), name, !is_keyword});
  }
  return node;
}

// torch.stft centres a signal by a view, a padding and a view back, in which a
// static export writes its sizes. This spells those views without sizes.
void FreeCentring(std::span<Node, 4> nodes, const Json& tensors) {
  constexpr std::array kTargets = {"view.default", "pad.default",
                                   "view.default", "stft.default"};
  const std::string aten = "torch.ops.aten.";
  for (size_t k = 0; k < nodes.size(); ++k) {
    if (nodes[k].target != aten + kTargets[k] || nodes[k].inputs.size() < 2 ||
        nodes[k].outputs.size() != 1)
      return;
  }
  const auto sizes = [&](const Operand& tensor) {
    return tensors.at(tensor.name).at("sizes");
  };
  const size_t rank = sizes(nodes[0].inputs[0].operand).size();
  const auto adds_units = [&](const Operand& narrow, const Operand& wide) {
    Json expected = sizes(narrow);
    if (expected.size() != rank) return false;
    while (expected.size() < 3)
      expected.insert(expected.begin(), Json{{"as_int", 1}});
    return expected == sizes(wide);
  };
  if (rank < 1 || rank > 2 ||
      !adds_units(nodes[0].inputs[0].operand, nodes[0].outputs[0]) ||
      !adds_units(nodes[2].outputs[0], nodes[2].inputs[0].operand))
    return;
  const Operand one = {.literal = Int{1}};
  const Operand rest = {.literal = Int{-1}};
  if (rank == 1) {
    nodes[0].inputs[1].operand.items = {one, one, rest};
    nodes[2].inputs[1].operand.items = {rest};
    return;
  }
  nodes[0].target = aten + "unsqueeze.default";
  nodes[2].target = aten + "select.int";
  nodes[0].inputs[1] = nodes[2].inputs[1] = {{.literal = Int{0}}, "dim"};
  nodes[2].inputs.push_back({{.literal = Int{0}}, "index"});
}

Graph DecodeGraph(const Json& json) {
  Graph graph{DecodeOperands(json.at("inputs")),
              {},
              DecodeOperands(json.at("outputs"))};
  for (const Json& node : json.at("nodes")) {
    graph.nodes.push_back(DecodeNode(node));
    if (graph.nodes.size() >= 4)
      FreeCentring(std::span(graph.nodes).last<4>(), json.at("tensor_values"));
  }
  return graph;
}

// A lone symbol is "s0" or "Symbol('s0', ...)". Any other expression gives a
// size of its own, which the operators check as they need.
DeclaredSize DecodeSize(const Json& json) {
  if (json.contains("as_int")) return {json.at("as_int").get<int64_t>()};
  const std::string text = json.at("as_expr").at("expr_str");
  const std::vector<std::string> parts = absl::StrSplit(text, '\'');
  if (parts[0] == "Symbol(" && parts.size() == 3) return {.name = parts[1]};
  return {.name = std::ranges::all_of(text, absl::ascii_isalnum) ? text : ""};
}

void DecodeUserInput(const Json& argument, const Json& graph,
                     Program& program) {
  const Operand operand = DecodeOperand(argument);
  if (operand.kind != Operand::Kind::kName)
    return;  // It is baked into the graph.
  DeclaredInput input{operand.name, DType::kI64, std::vector<DeclaredSize>(),
                      !argument.contains("as_tensor")};
  if (argument.contains("as_sym_float")) input.dtype = DType::kF64;
  if (argument.contains("as_tensor")) {
    const Json& meta = graph.at("tensor_values").at(operand.name);
    const int64_t scalar_type = DecodeScalarType(meta.at("dtype"));
    input.dtype = DTypeOf(scalar_type);
    if (!input.dtype)
      program.unsupported_types[input.name] = ScalarTypeName(scalar_type);
    for (const Json& size : meta.at("sizes")) {
      if (size.contains("as_expr")) {
        program.size_formulas.emplace_back(
            InputAxis{program.inputs.size(), input.shape->size()},
            size.at("as_expr").at("expr_str"));
      }
      input.shape->push_back(DecodeSize(size));
    }
  }
  program.inputs.push_back(std::move(input));
}

// An open end is null, or "Infinity" in older files.
ir::Bounds DecodeRange(const Json& json) {
  const auto end = [&](const char* key, int64_t open) {
    return json.at(key).is_number_integer()
               ? std::clamp<int64_t>(json.at(key).get<int64_t>(), 0, kMaxSize)
               : open;
  };
  return {end("min_val", 0), end("max_val", kMaxSize)};
}

// Gives one name to sizes that a guard says are equal.
void ApplyGuard(const std::string& guard, std::vector<DeclaredInput>& inputs) {
  const std::vector<std::string> sides = absl::StrSplit(guard, " == ");
  const auto name_of = [&](const std::string& side) {
    const std::optional<InputAxis> at = FindInputAxis(side, inputs);
    return at ? (*inputs[at->input].shape)[at->axis].name : "";
  };
  const std::pair renaming(name_of(sides.front()), name_of(sides.back()));
  if (sides.size() != 2 || renaming.first.empty() || renaming.second.empty())
    return;
  for (DeclaredInput& input : inputs) {
    for (DeclaredSize& size : *input.shape) {
      if (size.name == renaming.first) size.name = renaming.second;
    }
  }
}

Program ProgramFromJson(const Json& json) {
  const Json& module = json.at("graph_module");
  Program program{DecodeGraph(module.at("graph"))};
  for (const Json& spec : module.at("signature").at("input_specs")) {
    const auto [kind, content] = OpenUnion(spec);
    if (kind == "user_input")
      DecodeUserInput(content.at("arg"), module.at("graph"), program);
    if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      program.stored_names[content.at("arg").at("name")] =
          content.at(kind + "_name");
    }
  }
  for (const Json& spec : module.at("signature").at("output_specs")) {
    const auto [kind, content] = OpenUnion(spec);
    if (kind == "user_output")
      program.results.push_back(DecodeOperand(content.at("arg")));
    if (kind == "buffer_mutation")
      program.mutations[content.at("buffer_name")] =
          content.at("arg").at("name");
    if (kind == "user_input_mutation")
      program.input_mutations[content.at("user_input_name")] =
          content.at("arg").at("name");
    if (kind == "parameter_mutation")
      program.mutations[content.at("parameter_name")] =
          content.at("arg").at("name");
  }
  for (const Json& guard : json.value("guards_code", Json::array()))
    ApplyGuard(program.guards.emplace_back(guard), program.inputs);
  for (const auto& [symbol, range] :
       json.at("range_constraints").get_ref<const Json::object_t&>())
    program.ranges[symbol] = DecodeRange(range);
  return program;
}

std::map<std::string, StoredEntry> IndexFromJson(const Json& json) {
  std::map<std::string, StoredEntry> entries;
  for (const auto& [name, config] :
       json.at("config").get_ref<const Json::object_t&>()) {
    if (config.at("use_pickle") == true) continue;  // Not a plain tensor.
    const Json& meta = config.at("tensor_meta");
    StoredEntry& entry = entries[name];
    entry = {config.at("path_name"),
             {.scalar_type = DecodeScalarType(meta.at("dtype")),
              .offset = meta.at("storage_offset").at("as_int")}};
    for (const Json& size : meta.at("sizes"))
      entry.tensor.sizes.push_back(size.at("as_int"));
    for (const Json& stride : meta.at("strides"))
      entry.tensor.strides.push_back(stride.at("as_int"));
  }
  return entries;
}

}  // namespace

std::optional<InputAxis> FindInputAxis(
    const std::string& text, const std::vector<DeclaredInput>& inputs) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::StrReplaceAll(
                         text, {{"L['", ""}, {"'", ""}, {"]", ""}, {"[", "_"}}),
                     ".size()_");
  size_t axis = 0;
  if (parts.size() != 2 || !absl::SimpleAtoi(parts[1], &axis))
    return std::nullopt;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (absl::EqualsIgnoreCase(inputs[index].name, parts[0]) &&
        axis < inputs[index].shape->size())
      return InputAxis{index, axis};
  }
  return std::nullopt;
}

absl::StatusOr<Program> DecodeProgram(const std::string& json) {
  return Decode(json, ProgramFromJson);
}

absl::StatusOr<std::map<std::string, StoredEntry>> DecodeTensorIndex(
    const std::string& json) {
  return Decode(json, IndexFromJson);
}

}  // namespace rnnvm::compiler::torch::exported
