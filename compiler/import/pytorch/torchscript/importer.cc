#include "compiler/import/pytorch/importer.h"

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/pytorch/eval/lists.h"
#include "compiler/import/pytorch/eval/module_state.h"
#include "compiler/import/pytorch/torchscript/loader.h"
#include "compiler/import/pytorch/torchscript/parameters.h"

namespace rnnvm::compiler::torch {
namespace {

struct Pickles {
  Pickle module;
  Pickle constants;
  Pickle traced_inputs;  // Without a root, unless the module was traced.
};

absl::StatusOr<const script::Definition*> FindEntry(
    script::Interpreter& interpreter, Builder& b, const Pickled& root,
    const std::string& name) {
  if (root.kind != Pickled::Kind::kInstance)
    return Invalid("the archive holds no module. Save the model again.");
  const script::Definition* forward =
      interpreter.FindMethod(Instance{root.text}, name);
  RNNVM_RETURN_IF_ERROR(b.status());
  const script::Line& class_line = *interpreter.FindGlobal(root.text);
  if (name == "forward" &&
      (script::Library::FindMember(class_line, "__forward_hooks__") ||
       script::Library::FindMember(class_line, "__forward_pre_hooks__"))) {
    return Invalid(
        "hooks on the outermost module are not supported. Script a wrapper "
        "instead: torch.jit.script(torch.nn.Sequential(model))");
  }
  // A layer that was scripted on its own has overloads, the first for tensors.
  if (forward == nullptr)
    forward = interpreter.FindMethod(Instance{root.text}, name + "__0");
  if (forward != nullptr) return forward;
  RNNVM_RETURN_IF_ERROR(b.status());
  std::vector<std::string> methods;
  for (const script::Line& line : class_line.children) {
    if (script::Library::IsDefinition(line) && line.tokens.size() > 1 &&
        !line.tokens[1].text.starts_with("__"))
      methods.push_back(line.tokens[1].text);
  }
  return Invalid(
      "the module has no ", name, " method. ",
      methods.empty()
          ? "Script it again, with @torch.jit.export on the method."
          : "Choose one with --method: " + absl::StrJoin(methods, ", "));
}

absl::Status Build(const Pickles& pickles, script::Library& library,
                   const Options& options, Heap& heap, ModuleState& state) {
  Builder& b = heap.b;
  heap.defers_unsupported = !options.keep_outputs.empty();
  script::Interpreter interpreter(heap, library);
  RNNVM_ASSIGN_OR_RETURN(
      const script::Definition* forward,
      FindEntry(interpreter, b, *pickles.module.root,
                options.method.empty() ? "forward" : options.method));
  const Pickled* examples =
      pickles.traced_inputs.root
          ? pickles.traced_inputs.root->Find(forward->name)
          : nullptr;
  const script::ForwardParameters parameters(heap, interpreter, *forward,
                                             examples, options.inputs);
  RNNVM_RETURN_IF_ERROR(b.status());
  RNNVM_ASSIGN_OR_RETURN(const Values inputs,
                         AddInputs(b, parameters.inputs(), options));

  script::Loader loader(heap, interpreter, state);
  interpreter.SetConstants(
      KnownItems(heap, loader.Load(*pickles.constants.root, "CONSTANTS")));
  const Object module = loader.Load(*pickles.module.root, "");
  RNNVM_RETURN_IF_ERROR(b.status());
  if (!module.Is<std::shared_ptr<Instance>>())
    return Invalid("the archive holds no module. Save the model again.");
  state.Begin(heap);
  b.SetSource("the model");
  const Arguments arguments = parameters.MakeArguments(inputs);
  for (const Argument& argument : arguments)
    state.WatchArgument(heap, argument.object);
  AddOutputs(heap,
             state.Call(heap,
                        [&] {
                          return interpreter.CallMethod(
                              *module.As<std::shared_ptr<Instance>>(),
                              forward->name, arguments);
                        }),
             options);
  // A trace records calls of size(), where the other exporters record numbers.
  b.graph().reads_its_sizes = true;
  return b.status();
}

}  // namespace

absl::Status ImportTorchScript(const ZipArchive& archive,
                               const Options& options, ir::Graph& graph) {
  Pickles pickles;
  RNNVM_ASSIGN_OR_RETURN(pickles.module, ReadPickle(archive, "data"));
  RNNVM_ASSIGN_OR_RETURN(pickles.constants, ReadPickle(archive, "constants"));
  if (archive.Has("traced_inputs.pkl")) {
    RNNVM_ASSIGN_OR_RETURN(pickles.traced_inputs,
                           ReadPickle(archive, "traced_inputs"));
  }
  script::Library library(archive);
  return ModuleState::BuildModel(graph, [&](Heap& heap, ModuleState& state) {
    return Build(pickles, library, options, heap, state);
  });
}

}  // namespace rnnvm::compiler::torch
