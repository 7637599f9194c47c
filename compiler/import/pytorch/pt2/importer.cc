#include "compiler/import/pytorch/importer.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/pytorch/eval/control_flow.h"
#include "compiler/import/pytorch/eval/lists.h"
#include "compiler/import/pytorch/eval/module_state.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/unsupported.h"
#include "compiler/import/pytorch/pt2/program.h"
#include "compiler/import/pytorch/pt2/scans.h"

namespace rnnvm::compiler::torch {
namespace {

using exported::Graph;
using exported::Node;
using exported::Operand;

constexpr std::string_view kCond = "torch.ops.higher_order.cond";
constexpr std::string_view kWhileLoop = "torch.ops.higher_order.while_loop";
constexpr std::string_view kWithGradMode =
    "torch.ops.higher_order.wrap_with_set_grad_enabled";

constexpr std::string_view kWithAutocast =
    "torch.ops.higher_order.wrap_with_autocast";
constexpr std::string_view kScan = "torch.ops.higher_order.scan";
constexpr std::string_view kAssociativeScan =
    "torch.ops.higher_order.associative_scan";

// vmap leaves its function inline, between calls of these.
constexpr std::string_view kVmapImports =
    "torch._functorch.predispatch.lazy_load_decompositions";
constexpr std::string_view kVmapBegin =
    "torch._functorch.predispatch._vmap_increment_nesting";
constexpr std::string_view kVmapInput =
    "torch._functorch.predispatch._add_batch_dim";
constexpr std::string_view kVmapOutput =
    "torch._functorch.predispatch._remove_batch_dim";
constexpr std::string_view kVmapEnd =
    "torch._functorch.predispatch._vmap_decrement_nesting";

constexpr int kMaxVmapDepth = 4;

constexpr std::array kControlTargets = {
    kCond,      kWhileLoop,       kWithGradMode, kWithAutocast,
    kScan,      kAssociativeScan, kVmapImports,  kVmapBegin,
    kVmapInput, kVmapOutput,      kVmapEnd};

// The operator table's name for a target.
std::string OperatorName(const std::string& target) {
  const std::map<std::string, std::string> renamed = {
      {"_operator.and_", "__and__"}, {"_operator.mod", "remainder"},
      {"_operator.or_", "__or__"},   {"_operator.pos", "alias"},
      {"_operator.truediv", "div"},  {"torch._sym_sqrt", "sqrt"},
      {"torch.sym_max", "max"},      {"torch.sym_min", "min"},
      {"torch.sym_not", "__not__"}};
  if (renamed.contains(target)) return renamed.at(target);
  const std::vector<std::string> parts = absl::StrSplit(target, '.');
  if (parts.size() == 2) return parts[1];
  if (parts.size() != 5 || !target.starts_with("torch.ops.")) return target;
  return parts[2] == "aten" ? parts[3] : parts[2] + "::" + parts[3];
}

void FindUnsupported(const Graph& graph, std::set<std::string>& targets) {
  for (const Node& node : graph.nodes) {
    const bool is_control =
        std::ranges::count(kControlTargets, node.target) > 0;
    if (!is_control && !IsOperator(OperatorName(node.target)))
      targets.insert(OperatorName(node.target));
    for (const Node::Input& input : node.inputs) {
      if (input.operand.graph) FindUnsupported(*input.operand.graph, targets);
    }
  }
}

// The names of one graph while it is being built.
class Scope {
 public:
  explicit Scope(Heap& heap) : heap_(heap), b_(heap.b) {}

  void Define(const std::string& name, Object object) {
    objects_[name] = std::move(object);
  }

  Object Lookup(const std::string& name) {
    if (const auto found = objects_.find(name); found != objects_.end())
      return found->second;
    return Refuse(b_, "'", name, "' is not defined. Export the model again.");
  }

  Objects Evaluate(const std::vector<Operand>& operands) {
    Objects objects;
    for (const Operand& operand : operands)
      objects.push_back(Evaluate(operand));
    return objects;
  }

  void Run(std::span<const Node> nodes) {
    for (size_t k = 0; k < nodes.size() && heap_.Spend(); ++k) {
      const Node& node = nodes[k];
      b_.SetSource(Describe(node));
      if (node.target == kVmapBegin) k += Vmap(nodes.subspan(k + 1));
      if (node.target == kVmapBegin || node.target == kVmapImports) continue;
      const Object result = Lower(node);
      if (!b_.ok() || node.outputs.empty()) continue;
      // A higher-order operator gives a tuple even of one.
      const bool is_single =
          node.outputs.size() == 1 &&
          (!result.Is<Tuple>() || node.outputs[0].kind == Operand::Kind::kList);
      Bind(node.outputs, is_single ? Tuple({result}) : result);
    }
  }

 private:
  static std::string Describe(const Node& node) {
    std::string name;
    if (!node.outputs.empty())
      name = node.outputs[0].items.empty() ? node.outputs[0].name
                                           : node.outputs[0].items[0].name;
    return absl::StrCat("node '", name, "' (", OperatorName(node.target),
                        node.module.empty() ? "" : " in ", node.module, ")");
  }

  Object Evaluate(const Operand& operand) {
    if (operand.kind == Operand::Kind::kName) return Lookup(operand.name);
    if (operand.kind == Operand::Kind::kList)
      return heap_.NewList(Evaluate(operand.items));
    if (operand.kind == Operand::Kind::kComplex)
      return CallOperator(
          heap_, "Complex",
          {{operand.items[0].literal}, {operand.items[1].literal}});
    return operand.literal;
  }

  void Bind(const std::vector<Operand>& targets, const Object& container) {
    const Objects items = Unpack(heap_, container, targets.size());
    for (size_t index = 0; index < items.size(); ++index) {
      if (targets[index].kind == Operand::Kind::kName)
        Define(targets[index].name, items[index]);
      if (targets[index].kind == Operand::Kind::kList)
        Bind(targets[index].items, items[index]);
    }
  }

  Object Lower(const Node& node) {
    Arguments arguments;
    for (const Node::Input& input : node.inputs)
      arguments.push_back(
          {Evaluate(input.operand), input.name, input.is_positional});
    for (const int axis : node.cropped_axes) {
      if (const auto* x =
              arguments.empty() ? nullptr : arguments[0].object.As<Tensor>())
        b_.Note({.kind = ir::Literal::Kind::kDroppedEnd,
                 .axis = x->value.dim(axis)});
    }
    if (node.target == kCond && arguments.size() == 4)
      return Cond(node, arguments);
    if (node.target == kWhileLoop && arguments.size() == 4)
      return WhileLoop(node, arguments);
    if (node.target == kScan && arguments.size() == 4)
      return Tuple(exported::Scan(heap_, ItemsOf(arguments[1]),
                                  ItemsOf(arguments[2]),
                                  Combiner(node, ItemsOf(arguments[3]))));
    if (node.target == kAssociativeScan && arguments.size() == 3)
      return Tuple(exported::AssociativeScan(
          heap_, ItemsOf(arguments[1]), Combiner(node, ItemsOf(arguments[2]))));
    // The graph follows the settings, and its operands follow the graph.
    const size_t graph = node.target == kWithGradMode ? 1 : 4;
    if ((node.target == kWithGradMode || node.target == kWithAutocast) &&
        arguments.size() > graph) {
      if (node.target == kWithAutocast)
        RequireNoAutocast(heap_, arguments[0].object, arguments[2].object);
      Objects operands;
      for (size_t index = graph + 1; index < arguments.size(); ++index)
        operands.push_back(arguments[index].object);
      return CallGraph(node, graph, Tuple(std::move(operands)));
    }
    return CallOperator(heap_, OperatorName(node.target), std::move(arguments));
  }

  // Calls the graph that is the node's input `index`.
  Object CallGraph(const Node& node, size_t index, const Object& operands) {
    const Graph* graph = node.inputs[index].operand.graph.get();
    if (graph == nullptr)
      return b_.Refuse("a graph is missing. Export the model again.");
    Scope inner(heap_);
    inner.Bind(graph->inputs, operands);
    inner.Run(graph->nodes);
    return Tuple(inner.Evaluate(graph->outputs));
  }

  Objects ItemsOf(const Argument& list) {
    return *heap_.Items(list.object).items;
  }

  // Calls the node's first input, with `others` after the operands.
  exported::Combine Combiner(const Node& node, const Objects& others) {
    return [this, &node, others](Objects operands) {
      operands.insert(operands.end(), others.begin(), others.end());
      return ItemsOf({CallGraph(node, 0, Tuple(std::move(operands)))});
    };
  }

  // Runs the mapped function in a loop, which hoisting turns back into work on
  // whole tensors. Returns how many of the nodes that took.
  size_t Vmap(std::span<const Node> nodes) {
    std::vector<const Node*> inputs;
    std::vector<const Node*> outputs;
    std::vector<Node> function;
    size_t count = 0;
    for (int depth = 0; count < nodes.size() && depth >= 0; ++count) {
      const Node& node = nodes[count];
      depth += (node.target == kVmapBegin) - (node.target == kVmapEnd);
      const bool is_own = depth == 0 && node.outputs.size() == 1;
      if (depth > kMaxVmapDepth) {
        b_.Refuse("vmap is nested too deeply. Merge some of the axes.");
      } else if (is_own && node.target == kVmapInput &&
                 node.inputs.size() == 3) {
        inputs.push_back(&node);
      } else if (is_own && node.target == kVmapOutput &&
                 node.inputs.size() == 4) {
        outputs.push_back(&node);
      } else if (depth >= 0) {
        function.push_back(node);
      }
    }
    const auto operand = [&](const Node* node, size_t index) {
      return Evaluate(node->inputs[index].operand);
    };
    Objects batches;
    for (const Node* input : inputs) {
      batches.push_back(
          CallOperator(heap_, "movedim",
                       {{operand(input, 0)}, {operand(input, 1)}, {Int{0}}}));
    }
    const Objects stacked =
        exported::Scan(heap_, {}, batches, [&](const Objects& rows) {
          for (size_t k = 0; k < rows.size(); ++k)
            Define(inputs[k]->outputs[0].name, rows[k]);
          Run(function);
          Objects results;
          for (const Node* output : outputs)
            results.push_back(operand(output, 0));
          return results;
        });
    for (size_t k = 0; k < stacked.size(); ++k) {
      Define(outputs[k]->outputs[0].name,
             CallOperator(heap_, "movedim",
                          {{stacked[k]}, {Int{0}}, {operand(outputs[k], 3)}}));
    }
    return count;
  }

  // cond(predicate, then, else, operands)
  Object Cond(const Node& node, const Arguments& arguments) {
    const HeapSlot result = heap_.New(Undefined());
    const auto side = [&](size_t index) {
      return [&, index] {
        heap_.Set(result, CallGraph(node, index, arguments[3].object));
      };
    };
    Branch(heap_, ToCondition(heap_, arguments[0].object), side(1), side(2));
    return heap_.Get(result);
  }

  // while_loop(condition, body, carried, others)
  Object WhileLoop(const Node& node, const Arguments& arguments) {
    const HeapSlot carried = heap_.New(heap_.Items(arguments[2].object));
    const Tuple others = heap_.Items(arguments[3].object);
    const auto call = [&](size_t index) {
      Objects operands = *heap_.Items(heap_.Get(carried)).items;
      operands.insert(operands.end(), others.items->begin(),
                      others.items->end());
      return CallGraph(node, index, Tuple(std::move(operands)));
    };
    Repeat(heap_,
           {.condition =
                [&] { return ToCondition(heap_, ItemAt(heap_, call(0), 0)); },
            .body = [&](const Expr&) { heap_.Set(carried, call(1)); }});
    return heap_.Get(carried);
  }

  Heap& heap_;
  Builder& b_;
  std::map<std::string, Object> objects_;
};

// Loads the weights and buffers, keyed by their stored names.
absl::StatusOr<std::map<std::string, Tensor>> LoadTensors(
    Heap& heap, const exported::Contents& contents, ModuleState& state) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [unused, name] : contents.program.stored_names) {
    const auto stored = contents.tensors.find(name);
    if (stored == contents.tensors.end())
      return Invalid("the weight '", name,
                     "' is missing from the archive. Export the model again.");
    const StoredTensor real =
        IsComplex(stored->second) ? AsPairs(stored->second) : stored->second;
    const absl::StatusOr<Value> value = LoadTensor(heap.b, real);
    if (!value.ok())
      return Invalid("weight '", name, "': ", value.status().message());
    tensors[name] = heap.NewTensor(*value, StridesOf(real));
    state.Watch(heap, name, tensors[name].storage,
                stored->second.storage.get());
  }
  return tensors;
}

absl::Status Build(const exported::Contents& contents, const Options& options,
                   Heap& heap, ModuleState& state) {
  const exported::Program& program = contents.program;
  heap.defers_unsupported = !options.keep_outputs.empty();
  RNNVM_ASSIGN_OR_RETURN(const Values inputs,
                         AddInputs(heap.b, program.inputs, options));
  exported::CheckSizeConditions(heap.b, program, inputs);
  RNNVM_ASSIGN_OR_RETURN(auto tensors, LoadTensors(heap, contents, state));
  state.Begin(heap);
  Scope scope(heap);
  for (const auto& [name, stored_name] : program.stored_names) {
    const Tensor& tensor = tensors[stored_name];
    scope.Define(name, IsComplex(contents.tensors.at(stored_name))
                           ? Object(FromPairs(heap, tensor))
                           : tensor);
  }
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    const DeclaredInput& input = program.inputs[index];
    const Value value = heap.b.Cast(inputs[index], *input.dtype);
    scope.Define(input.name, input.is_number ? ToNumber(heap, value)
                                             : heap.NewTensor(value));
    state.WatchArgument(heap, scope.Lookup(input.name));
  }
  scope.Run(program.graph.nodes);
  AddOutputs(heap, Tuple(scope.Evaluate(program.results)), options);

  // A new value may be a view of another buffer, so read all before writing.
  std::map<std::string, Value> written;
  for (const auto& [buffer, name] : program.mutations)
    written[buffer] = ToValue(heap, scope.Lookup(name));
  std::vector<std::pair<Object, Value>> arguments;
  for (const auto& [input, name] : program.input_mutations)
    arguments.emplace_back(scope.Lookup(input),
                           ToValue(heap, scope.Lookup(name)));
  for (const auto& [argument, value] : arguments) {
    if (const auto* tensor = argument.As<Tensor>()) heap.Write(*tensor, value);
  }
  for (const auto& [buffer, value] : written) {
    if (!tensors.contains(buffer))
      return Invalid("the written buffer '", buffer,
                     "' is missing. Export the model again.");
    heap.b.SetSource(absl::StrCat("buffer '", buffer, "'"));
    heap.Write(tensors[buffer],
               heap.b.Reshape(value, tensors[buffer].value.shape()));
  }
  return heap.b.status();
}

}  // namespace

absl::Status ImportExportedProgram(const ZipArchive& archive,
                                   const Options& options, ir::Graph& graph) {
  RNNVM_ASSIGN_OR_RETURN(const exported::Contents contents,
                         exported::ReadContents(archive));
  std::set<std::string> unsupported;
  FindUnsupported(contents.program.graph, unsupported);
  if (!unsupported.empty() && options.keep_outputs.empty())
    return Invalid(
        UnsupportedMessage({unsupported.begin(), unsupported.end()}));
  if (!contents.program.unsupported_types.empty()) {
    const auto& [input, type] = *contents.program.unsupported_types.begin();
    return Invalid(
        "input '", input, "' has the type ", type,
        ", which is not supported. Export it as torch.float32 or torch.int64.");
  }
  return ModuleState::BuildModel(graph, [&](Heap& heap, ModuleState& state) {
    return Build(contents, options, heap, state);
  });
}

}  // namespace rnnvm::compiler::torch
