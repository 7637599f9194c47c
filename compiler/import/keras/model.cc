#include "compiler/import/keras/model.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {
namespace {

// The name in keras.ops of a function that has another in TensorFlow.
std::string OperationType(const std::string& function) {
  static const auto& renamed = *new std::map<std::string, std::string>{
      {"absolute", "abs"},       {"add_v2", "add"},
      {"amax", "max"},           {"amin", "min"},
      {"clip_by_value", "clip"}, {"concat", "concatenate"},
      {"getitem", "get_item"},   {"mul", "multiply"},
      {"neg", "negative"},       {"pow", "power"},
      {"real_div", "divide"},    {"reverse", "flip"},
      {"sub", "subtract"},       {"true_divide", "divide"},
      {"truediv", "divide"}};
  std::string name = function;
  for (const char* prefix :
       {"compat.v1.", "__operators__.", "math.", "linalg.", "nn.", "reduce_"})
    name = std::string(absl::StripPrefix(name, prefix));
  const auto found = renamed.find(name);
  return "ops." + (found == renamed.end() ? name : found->second);
}

// Builds the tree of layers.
class LayerReader {
 public:
  explicit LayerReader(Model& model) : model_(model) {}

  // Moves the settings out of `entry`, which keeps its name and connections.
  absl::StatusOr<Layer*> Read(Json& entry, bool in_direction = false) {
    // A direction is a copy of the layer that the model names.
    const Json id = in_direction ? Json() : Member(entry, "shared_object_id");
    // A shared layer may have its id only from its second mention on.
    const Json title = {Member(entry, "class_name"),
                        Member(entry.at("config"), "name")};
    if (!id.is_null() && without_id_[title].size() == 1)
      shared_.emplace(id, without_id_[title][0]);
    const int64_t before = count_;
    count_ += shared_.contains(id) ? sizes_[shared_[id]] : 1;
    if (count_ > kMaxListLength) {
      return Invalid("the model has more than the limit of ", kMaxListLength,
                     " layers. Use a smaller one.");
    }
    if (shared_.contains(id)) return shared_[id];
    Json config = std::exchange(entry.at("config"), Json());
    Json own = entry;
    own["config"] = std::move(config);
    Layer& layer =
        model_.layers.emplace_back(ReadLayer(std::move(own), model_.version));
    if (!layer.is_custom())
      RNNVM_RETURN_IF_ERROR(ReadChildren(layer, in_direction));
    sizes_[&layer] = count_ - before;
    if (id.is_null()) {
      without_id_[title].push_back(&layer);
    } else {
      shared_[id] = &layer;
    }
    return &layer;
  }

 private:
  absl::Status ReadChildren(Layer& layer, bool in_direction) {
    Json& config = layer.config;
    std::vector<Json*> entries;
    if (layer.is_model() || layer.type == "StackedRNNCells") {
      for (Json& entry : config.at(layer.is_model() ? "layers" : "cells"))
        entries.push_back(&entry);
    } else if (layer.type == "TimeDistributed" || layer.type == "RNN") {
      entries = {&config.at(layer.type == "RNN" ? "cell" : "layer")};
    } else if (layer.type == "Bidirectional") {
      if (std::exchange(in_direction, true))
        return Invalid(layer.Describe(),
                       " is inside another. Save the model again.");
      Json& backward = config["backward_layer"];
      if (backward.is_null()) {
        backward = config.at("layer");
        Json& goes_backwards = backward.at("config")["go_backwards"];
        goes_backwards = goes_backwards != true;
      }
      entries = {&config.at("layer"), &backward};
    }
    for (Json* entry : entries) {
      RNNVM_ASSIGN_OR_RETURN(Layer * child, Read(*entry, in_direction));
      layer.children.push_back(child);
    }
    return absl::OkStatus();
  }

  Model& model_;
  // A shared layer, with all that it contains, counts for each mention.
  int64_t count_ = 0;
  std::map<const Layer*, int64_t> sizes_;
  std::map<Json, Layer*> shared_;
  std::map<Json, std::vector<Layer*>> without_id_;  // By class and name.
};

absl::Status ReadConfig(const std::string& text, const std::string& release,
                        Model& model) {
  const std::vector<std::string> numbers = absl::StrSplit(release, '.');
  auto& [major_number, minor_number] = model.version;
  if (numbers.size() < 2 || !absl::SimpleAtoi(numbers[0], &major_number) ||
      !absl::SimpleAtoi(numbers[1], &minor_number) || major_number < 2 ||
      major_number > 3) {
    return Invalid("the file is from Keras '", release.substr(0, 40),
                   "', but only Keras 2 and 3 are read. Load it in one of "
                   "those (2.2 reads Keras 1), and save it again.");
  }
  RNNVM_ASSIGN_OR_RETURN(Json config, ParseJson(text));
  model.built_shape = Member(Member(config, "build_config"), "input_shape");
  RNNVM_ASSIGN_OR_RETURN(model.root, LayerReader(model).Read(config));
  if (model.root->is_model() && !model.root->is_custom())
    return absl::OkStatus();
  return Invalid("the model is of the custom class '", model.root->type,
                 "', whose Python code is not in the file. Build it as a "
                 "Sequential or functional model, or export it to ONNX.");
}

absl::Status ReadArchive(const ZipArchive& archive, Model& model) {
  if (!archive.Has("model.weights.h5") || !archive.Has("config.json")) {
    return Invalid(
        "this Keras archive lacks config.json or model.weights.h5. Save the "
        "model again with model.save('model.keras').");
  }
  RNNVM_ASSIGN_OR_RETURN(const std::string about,
                         archive.Read("metadata.json"));
  RNNVM_ASSIGN_OR_RETURN(const Json metadata, ParseJson(about));
  RNNVM_ASSIGN_OR_RETURN(const std::string config, archive.Read("config.json"));
  RNNVM_RETURN_IF_ERROR(
      ReadConfig(config, metadata.at("keras_version"), model));
  RNNVM_ASSIGN_OR_RETURN(const std::string weights,
                         archive.Read("model.weights.h5"));
  RNNVM_ASSIGN_OR_RETURN(model.file, ReadHdf5(weights));
  FindWeightsByPath(model);
  return absl::OkStatus();
}

}  // namespace

std::string Layer::Describe() const {
  return absl::StrCat("layer '", name, "' (", type, ")");
}

std::string SnakeCase(std::string_view name) {
  std::string snake;
  for (size_t k = 0; k < name.size(); ++k) {
    if (k > 0 && absl::ascii_isupper(name[k]) &&
        (absl::ascii_islower(name[k - 1]) ||
         (k + 1 < name.size() && absl::ascii_islower(name[k + 1]))))
      snake += '_';
    snake += absl::ascii_tolower(name[k]);
  }
  return snake;
}

bool IsOwnModule(const Json& entry) {
  if (!entry.contains("module")) return true;
  if (!entry.at("module").is_string()) return false;
  const std::string module = entry.at("module");
  const std::string package = module.substr(0, module.find('.'));
  return package == "keras" || package == "tf_keras" || package == "tensorflow";
}

Layer ReadLayer(Json entry, Version version) {
  Layer layer = {.type = entry.at("class_name")};
  if (entry.contains("module"))
    layer.origin =
        IsOwnModule(entry) ? Layer::Origin::kKeras : Layer::Origin::kCustom;
  Json& config = layer.config;
  config = std::move(entry.at("config"));
  // Before Keras 2.2.3, a Sequential's configuration was its list of layers.
  if (config.is_array()) config = Json::object({{"layers", std::move(config)}});
  layer.name = config.value("name", entry.value("name", ""));
  if (layer.type == "Model" && config.contains("layers"))
    layer.type = "Functional";
  if (layer.type == "TFOpLambda" || layer.type == "SlicingOpLambda") {
    layer.type = OperationType(config.at("function"));
    config.erase("function");
  } else if (layer.type == "TensorFlowOpLayer") {
    layer.type = OperationType(
        SnakeCase(config.at("node_def").at("op").get<std::string>()));
  } else if (version.first == 3 && !config.contains("trainable")) {
    // An .h5 file names no modules, so only this tells ops.add from Add.
    const std::string operation = OperationType(SnakeCase(layer.type));
    if (Layers().table.contains(operation)) layer.type = operation;
  }
  if (layer.type.starts_with("ops.") && !layer.is_custom())
    layer.origin = Layer::Origin::kKeras;
  // Many authors have given their own layer this name.
  if (layer.type == "Attention" && !config.contains("use_scale"))
    layer.origin = Layer::Origin::kCustom;
  return layer;
}

absl::Status ReadModel(const ModelFile& file, Model& model) {
  if (file.archive) return ReadArchive(*file.archive, model);
  RNNVM_ASSIGN_OR_RETURN(model.file, ReadHdf5(file.bytes));
  const auto attribute = [&](const std::string& name) {
    const std::vector<std::string>& texts = model.file.attributes["@" + name];
    return texts.empty() ? "" : texts[0];
  };
  const std::string config = attribute("model_config");
  if (config.empty()) {
    return Invalid(
        "this HDF5 file has no architecture, so at most it holds weights, as "
        "from save_weights(). Build the model in Python, call load_weights(), "
        "and then model.save('model.keras').");
  }
  model.flips_kernels = attribute("backend") == "theano";
  RNNVM_RETURN_IF_ERROR(ReadConfig(config, attribute("keras_version"), model));
  return FindWeightsByOrder(model);
}

}  // namespace rnnvm::compiler::keras
