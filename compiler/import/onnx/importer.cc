#include "compiler/import/onnx/importer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/common/advice.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/common/signature.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/onnx/model.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/ports.h"

namespace rnnvm::compiler::onnx {
namespace {

constexpr int64_t kNewestOpset = 29;

// The names of one graph while it is being built.
struct Scope {
  const Graph& graph;
  const Scope* outer = nullptr;
  // Inside a function: the attributes of the calling node.
  const NodeContext::AttributeRefs* attributes = nullptr;
  int depth = 0;
  std::map<std::string, Item> items;
  // Outputs that a lowering does not give, which matter only if they are read.
  std::map<std::string, std::string> unsupported;
};

// Takes the kept axes off the inputs, and returns those of the first output.
KeptAxes TakeKeptAxes(Builder& b, const Node& node, Items& inputs) {
  static const OperatorTable* const elementwise = [] {
    auto* table = new OperatorTable{{"Identity", {}}};
    AddElementwiseOperators(*table);
    return table;
  }();
  const bool is_dense =
      node.op == "MatMul" && inputs.size() == 2 && inputs[1].tensor.rank() == 2;
  const bool broadcasts = elementwise->contains(node.op);
  std::vector<KeptOperand> operands;
  for (Item& input : inputs) {
    const KeptAxes kept = std::exchange(input.kept, {});
    if (broadcasts || (is_dense && operands.empty())) {
      operands.push_back({input.tensor.rank(), kept});
    } else {
      RequireKeptAxes(b, kept);
    }
  }
  return PassKeptAxes(b, operands, /*mixed_axes=*/is_dense ? 1 : 0);
}

class GraphLowering {
 public:
  GraphLowering(const Model& model, Builder& builder)
      : model_(model), b_(builder) {}

  // Gives one item for each of the graph's outputs, also after an error.
  Items BuildGraph(Scope& scope) {
    if (scope.depth > kMaxNesting)
      Refuse(b_, "graphs and functions nest deeper than the limit of ",
             kMaxNesting);
    const std::string source = b_.source();
    for (const Node* node : Ordered(scope.graph)) {
      if (!b_.ok()) break;
      BuildNode(*node, scope);
    }
    b_.SetSource(source);
    Items outputs;
    for (const Port& port : scope.graph.outputs)
      outputs.push_back(Lookup(port.name, scope));
    return outputs;
  }

 private:
  const std::vector<const Node*>& Ordered(const Graph& graph) {
    const auto [entry, is_new] = schedules_.try_emplace(&graph);
    if (!is_new) return entry->second;
    if (auto order = Schedule(graph); order.ok()) {
      entry->second = *std::move(order);
    } else {
      b_.Refuse(std::string(order.status().message()));
    }
    return entry->second;
  }

  Item Lookup(const std::string& name, const Scope& innermost) {
    if (name.empty() || !b_.ok()) return {};
    for (const Scope* scope = &innermost; scope != nullptr;
         scope = scope->outer) {
      if (const auto item = scope->items.find(name); item != scope->items.end())
        return item->second;
      if (scope->unsupported.contains(name))
        return b_.Refuse(scope->unsupported.at(name));
      const auto tensor = scope->graph.initializers.find(name);
      if (tensor == scope->graph.initializers.end()) continue;
      Value& constant = constants_[&tensor->second];
      if (!constant) constant = BuildConstant(b_, tensor->second);
      return constant;
    }
    return Refuse(b_, "'", name,
                  "' is not defined by any node, input or "
                  "initializer. Export the model again.");
  }

  static NodeContext::AttributeRefs ResolveAttributes(const Node& node,
                                                      const Scope& scope) {
    NodeContext::AttributeRefs attributes;
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.reference.empty()) {
        attributes[name] = &attribute;
      } else if (scope.attributes != nullptr &&
                 scope.attributes->contains(attribute.reference)) {
        attributes[name] = scope.attributes->at(attribute.reference);
      }
    }
    return attributes;
  }

  Items BuildWithArguments(Scope scope, Items arguments) {
    const std::vector<Port>& inputs = scope.graph.inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (index < arguments.size()) {
        scope.items[inputs[index].name] = std::move(arguments[index]);
      }
    }
    if (arguments.size() > inputs.size()) {
      Refuse(b_, "its graph takes ", inputs.size(), " inputs, but is given ",
             arguments.size());
    }
    Items results = BuildGraph(scope);
    for (Item& result : results)
      RequireKeptAxes(b_, std::exchange(result.kept, {}));
    return results;
  }

  Items Lower(const Node& node, Items inputs, const Scope& scope) {
    NodeContext::AttributeRefs attributes = ResolveAttributes(node, scope);
    if (const auto local = model_.functions.find(node.op);
        local != model_.functions.end()) {
      const LocalFunction& function = local->second;
      for (const auto& [name, attribute] : function.defaults)
        attributes.emplace(name, &attribute);
      inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
      return BuildWithArguments(
          {function.body, nullptr, &attributes, scope.depth + 1},
          std::move(inputs));
    }
    const auto lowering = Operators().find(node.op);
    if (lowering == Operators().end())
      return b_.Refuse("the operator is not supported");
    NodeContext context(
        b_, node, model_.opset, std::move(inputs), std::move(attributes),
        [&](const Graph& graph, const Items& arguments) {
          return BuildWithArguments(
              {graph, &scope, scope.attributes, scope.depth + 1}, arguments);
        });
    Items results = lowering->second(context);
    if (b_.ok()) context.RefuseUnread();
    return results;
  }

  void BuildNode(const Node& node, Scope& scope) {
    b_.SetSource(absl::StrCat("node '", node.name, "' (", node.op,
                              node.module.empty() ? "" : " in ", node.module,
                              ")"));
    if (!budget_.Spend(b_)) return;
    Items inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(Lookup(name, scope));
    if (!b_.ok()) return;
    const KeptAxes kept = TakeKeptAxes(b_, node, inputs);
    Items results = Lower(node, std::move(inputs), scope);
    if (!kept.empty() && !results.empty()) results[0].kept = kept;
    results.resize(node.outputs.size());
    for (size_t index = 0; index < results.size() && b_.ok(); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty()) continue;
      if (!results[index]) {
        scope.unsupported[name] =
            absl::StrCat("output ", index, " of ", b_.source(),
                         " is not supported. Export the model without it.");
        continue;
      }
      // Every version of a sequence is kept, so charge for its length.
      constexpr size_t kPiecesPerUnit = 8;
      if (const auto& sequence = results[index].sequence)
        budget_.Spend(b_, sequence->pieces.size() / kPiecesPerUnit);
      scope.items[name] = std::move(results[index]);
    }
  }

  const Model& model_;
  Builder& b_;
  WorkBudget budget_;
  std::map<const Graph*, std::vector<const Node*>> schedules_;
  std::map<const Tensor*, Value> constants_;
};

// Maps each unsupported operator to the first node that has it.
void FindUnsupported(const Model& model, const Graph& graph,
                     std::map<std::string, std::string>& found) {
  for (const Node* node :
       Schedule(graph).value_or(std::vector<const Node*>())) {
    if (!Operators().contains(node->op) && !model.functions.contains(node->op))
      found.emplace(node->op, node->name);
    for (const auto& [name, attribute] : node->attributes) {
      if (attribute.graph) FindUnsupported(model, *attribute.graph, found);
    }
  }
}

std::string RemedyFor(const std::string& op) {
  if (op.starts_with("Random") || op == "Multinomial" || op == "Bernoulli")
    return absl::StrCat("The result of ", op, " is random. ", kRandomRemedy);
  if (op.starts_with("com.microsoft.nchwc."))
    return "ONNX Runtime optimised this file for one processor. Use the file "
           "from before that, or optimise it with ORT_ENABLE_EXTENDED.";
  return "";
}

absl::Status CheckOperators(const Model& model) {
  std::map<std::string, std::string> found;
  FindUnsupported(model, model.graph, found);
  for (const auto& [name, function] : model.functions)
    FindUnsupported(model, function.body, found);
  if (found.empty()) return absl::OkStatus();
  std::vector<std::string> texts;
  std::string remedy =
      "Export the model with those listed in docs/operators.md, or leave out "
      "the outputs that need them with --keep-output.";
  for (const auto& [op, node] : found) {
    texts.push_back(absl::StrCat(op, " (node '", node, "')"));
    if (!RemedyFor(op).empty()) remedy = RemedyFor(op);
  }
  return Invalid("unsupported operators: ", absl::StrJoin(texts, ", "), ". ",
                 remedy);
}

absl::Status CheckPort(const Port& port, const char* side) {
  if (port.is_tensor && (port.data_type == 0 || DTypeOf(port.data_type)))
    return absl::OkStatus();
  return Invalid(side, " '", port.name, "' ",
                 port.is_tensor ? "has the type " + DataTypeName(port.data_type)
                                : "is not a tensor",
                 ", which is not supported. Export it as a tensor of float, "
                 "int64 or bool.");
}

// Lets an input's default start its state, at any batch size.
void NoteDefault(Builder& b, const Tensor& tensor) {
  const auto input =
      std::ranges::find(b.graph().inputs, tensor.name, &ir::Port::name);
  Value value = BuildConstant(b, tensor);
  while (value.rank() > 0 && value.dim(0) == 1 && b.ok())
    value = b.Squeeze(value, 0);
  if (const auto uniform = value.AsUniform())
    value = b.Scalar(*uniform, value.dtype());
  if (input != b.graph().inputs.end())
    input->fallback = b.Cast(value, input->dtype);
}

absl::Status AddModelInputs(Builder& b, Options options, Scope& scope) {
  const auto& defaults = scope.graph.initializers;
  std::vector<DeclaredInput> declared;
  for (const Port& port : scope.graph.inputs) {
    // Older files list their weights as inputs too, so a default holds unless a
    // flag names the input.
    if (defaults.contains(port.name) && !NamesInput(options, port.name))
      continue;
    if (port.is_optional &&
        std::erase(options.binds, port.name + "=None") > 0) {
      scope.items[port.name] = NoneItem();
      continue;
    }
    RNNVM_RETURN_IF_ERROR(CheckPort(port, "input"));
    declared.push_back({port.name, DTypeOf(port.data_type), port.shape});
  }
  RNNVM_ASSIGN_OR_RETURN(const Values values, AddInputs(b, declared, options));
  for (size_t index = 0; index < values.size(); ++index) {
    // --input may have chosen another type for the signature.
    const Value value = b.Cast(
        values[index], declared[index].dtype.value_or(values[index].dtype()));
    if (!scope.items.emplace(declared[index].name, value).second)
      return Invalid("two inputs are named '", declared[index].name, "'");
    if (defaults.contains(declared[index].name))
      NoteDefault(b, defaults.at(declared[index].name));
  }
  return absl::OkStatus();
}

absl::Status BuildModel(const Model& model,
                        const std::vector<std::string>& output_names,
                        const Options& options, Builder& b) {
  if (model.graph.outputs.empty())
    return Invalid("the model has no outputs. Export it again.");
  if (model.opset < 1)
    return Invalid(
        "the model names no ONNX opset. It may be truncated; export it again.");
  if (model.opset > kNewestOpset)
    return Invalid("the model has opset ", model.opset,
                   ", whose operators may mean something new, and this release "
                   "knows them up to opset ",
                   kNewestOpset,
                   ". Export it with that opset, or convert it with "
                   "onnx.version_converter.");
  Scope scope{model.graph};
  RNNVM_RETURN_IF_ERROR(AddModelInputs(b, options, scope));
  b.SetSource("");
  const Items outputs = GraphLowering(model, b).BuildGraph(scope);
  RNNVM_RETURN_IF_ERROR(b.status());
  for (size_t index = 0; index < outputs.size(); ++index) {
    Port port = model.graph.outputs[index];
    Value value =
        port.name == output_names[index] ? outputs[index].tensor : b.Scalar(0);
    port.is_tensor &= static_cast<bool>(value);
    RNNVM_RETURN_IF_ERROR(CheckPort(port, "output"));
    b.SetSource(absl::StrCat("output '", port.name, "'"));
    // f16 is computed in f32, so cast to the declared type.
    const DType declared = DTypeOf(port.data_type).value_or(value.dtype());
    if (value.is_float() && IsFloat(declared)) value = b.Cast(value, declared);
    b.AddOutput(output_names[index], value);
  }
  return b.status();
}

}  // namespace

absl::Status ImportModel(const ModelFile& file, const Options& options,
                         ir::Graph& graph) {
  RNNVM_ASSIGN_OR_RETURN(Model model, DecodeModel(file.path, file.bytes));
  graph.data_files.assign(model.data_files.begin(), model.data_files.end());
  std::vector<std::string> names;
  for (const Port& port : model.graph.outputs) names.push_back(port.name);
  RNNVM_ASSIGN_OR_RETURN(const std::vector<bool> needed,
                         NeededOutputs(names, options));
  // Without its name, an output needs no node.
  for (size_t index = 0; index < names.size(); ++index) {
    if (!needed[index]) model.graph.outputs[index] = {};
  }
  Builder builder(graph);
  absl::Status status = BuildModel(model, names, options, builder);
  // Operators that are never reached do no harm, so look only after a failure.
  if (!status.ok()) RNNVM_RETURN_IF_ERROR(CheckOperators(model));
  return status;
}

}  // namespace rnnvm::compiler::onnx
