#include "compiler/import/keras/importer.h"

#include <algorithm>
#include <set>
#include <string>

#include "compiler/import/common/signature.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {
namespace {

// `layer` is an InputLayer, or the first of a Sequential that has none.
DeclaredInput DeclareInput(Builder& b, const Layer& layer,
                           const Json& built_shape) {
  b.SetSource(layer.Describe());
  Fields config(b, layer.config);
  config.RequireOff({"sparse", "ragged"});
  DeclaredInput input = {.name =
                             layer.type == "InputLayer" ? layer.name : "input"};
  if (config.Get("dtype").is_string())
    input.dtype = ReadDType(b, config.Get("dtype"));
  const Json* shape = &built_shape;
  for (const char* key : {"batch_input_shape", "batch_shape"}) {
    if (config.Has(key)) shape = &config.Get(key);
  }
  if (layer.type == "InputLayer") {
    config.Ignore({"name", "optional", "trainable"});
    config.RefuseUnread();
  }
  if (!shape->is_array() || shape->empty()) return input;
  input.shape.emplace();
  for (const Json& size : *shape) {
    input.shape->emplace_back();
    if (!size.is_null()) input.shape->back().value = IntOf(b, size, "shape");
  }
  return input;
}

std::vector<const Layer*> InputLayers(const Layer& model) {
  if (model.children.empty()) return {};
  if (model.type == "Sequential") {
    const Layer* first = model.children[0];
    return first->is_model() ? InputLayers(*first) : std::vector{first};
  }
  std::map<Json, const Layer*> named;
  for (const Layer* layer : model.children) named[layer->name] = layer;
  std::vector<const Layer*> layers;
  for (const Json& endpoint : Endpoints(model.config.at("input_layers"))) {
    if (named.contains(endpoint[0])) layers.push_back(named[endpoint[0]]);
  }
  return layers;
}

std::vector<DeclaredInput> DeclareInputs(Builder& b, const Model& model) {
  std::vector<DeclaredInput> inputs;
  std::set<std::optional<int64_t>> batch_sizes;
  for (const Layer* layer : InputLayers(*model.root)) {
    inputs.push_back(DeclareInput(
        b, *layer,
        model.root->config.value("build_input_shape", model.built_shape)));
    if (inputs.back().shape)
      batch_sizes.insert(inputs.back().shape->at(0).value);
  }
  // Keras takes any batch size too, unless a layer keeps a state for each row.
  const bool frees_batch =
      batch_sizes.size() == 1 &&
      std::ranges::none_of(model.layers, [](const Layer& layer) {
        return Member(layer.config, "stateful") == true;
      });
  bool has_length = false;
  for (DeclaredInput& input : inputs) {
    if (!input.shape) continue;
    std::vector<DeclaredSize>& shape = *input.shape;
    if (frees_batch || !shape[0].value) shape[0] = {.name = "B"};
    // The lengths of other inputs may differ, so they get names of their own.
    if (shape.size() > 1 && !shape[1].value && !std::exchange(has_length, true))
      shape[1].name = "T";
  }
  return inputs;
}

// As in Keras, an output is named after its key or else its layer.
void AddOutputs(Builder& b, const Layer& model, const Tensors& outputs) {
  const Json& nested = Member(model.config, "output_layers");
  std::vector<std::string> names;
  for (const Json& endpoint : Endpoints(nested)) names.push_back(endpoint[0]);
  if (nested.is_object() && !nested.contains("class_name") &&
      nested.size() == names.size()) {
    names.clear();
    for (const auto& [key, unused] : nested.items()) names.push_back(key);
  }
  names.resize(outputs.size(), model.children.back()->name);
  std::set<std::string> taken;
  for (size_t k = 0; k < outputs.size(); ++k) {
    while (!taken.insert(names[k]).second) absl::StrAppend(&names[k], "_", k);
    b.AddOutput(names[k], outputs[k].value);
  }
}

absl::Status BuildModel(const ModelFile& file, const Options& options,
                        Builder& b) {
  Model model;
  RNNVM_RETURN_IF_ERROR(ReadModel(file, model));
  const std::vector<DeclaredInput> declared = DeclareInputs(b, model);
  RNNVM_RETURN_IF_ERROR(b.status());
  if (declared.empty())
    return Invalid("the model has no inputs or no layers. Save it again.");
  RNNVM_ASSIGN_OR_RETURN(const Values values, AddInputs(b, declared, options));
  Tensors inputs;
  for (const Value value : values) inputs.push_back({value});
  Context context = {.b = b, .model = model, .will_stream = options.stream};
  AddOutputs(b, *model.root, ApplyModel(context, *model.root, inputs));
  // The numbers in a configuration are the author's, and not traced sizes.
  b.graph().literals.clear();
  return b.status();
}

}  // namespace

bool IsKerasFile(const ModelFile& file) {
  if (!file.archive) return file.bytes.starts_with("\x89HDF");
  return file.archive->Has("model.weights.h5") ||
         (file.archive->Has("config.json") &&
          file.archive->Has("metadata.json"));
}

absl::Status ImportModel(const ModelFile& file, const Options& options,
                         ir::Graph& graph) {
  Builder b(graph);
  try {
    return BuildModel(file, options, b);
  } catch (const Json::exception& error) {
    RNNVM_RETURN_IF_ERROR(b.status());
    return Invalid("the model's configuration is damaged (", error.what(),
                   "). Save the model again.");
  }
}

const std::vector<OperatorFamily>& Families() { return Layers().families; }

}  // namespace rnnvm::compiler::keras
