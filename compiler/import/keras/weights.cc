// Matches the arrays of a file to its layers, as Keras does when it loads one.

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/keras/call.h"
#include "compiler/import/keras/model.h"

namespace rnnvm::compiler::keras {
namespace {

// A .keras archive has a folder for each attribute that leads to a layer. The
// members of a list are named after their classes, and numbered.
class PathWalker {
 public:
  explicit PathWalker(const Model& model) : version_(model.version) {
    // Keras 2 wrote Windows' separator, and 2.13 had another name for the list.
    for (const auto& [path, array] : model.file.arrays) {
      arrays_[absl::StrReplaceAll(
          path, {{"\\", "/"}, {"_layer_checkpoint_dependencies", "layers"}})] =
          &array;
    }
  }

  void Visit(Layer& layer, const std::string& folder) {
    if (!has_weights_.emplace(&layer, false).second) return;
    Collect(layer, folder);
    if (layer.children.empty()) {
      Collect(layer, folder + "cell/");
      for (const char* part : {"query", "key", "value", "output"}) {
        Collect(layer, absl::StrCat(folder, part, "_dense/"));
        Collect(layer, absl::StrCat(folder, "_", part, "_dense/"));
      }
    } else if (layer.type == "Bidirectional") {
      Visit(*layer.children[0], folder + "forward_layer/");
      Visit(*layer.children[1], folder + "backward_layer/");
    } else if (layer.type == "RNN" || layer.type == "TimeDistributed") {
      Visit(*layer.children[0],
            folder + (layer.type == "RNN" ? "cell/" : "layer/"));
    } else {
      VisitList(layer, folder + (layer.is_model() ? "layers/" : "cells/"));
    }
    has_weights_[&layer] =
        !layer.weights.empty() ||
        std::ranges::any_of(layer.children, [&](const Layer* child) {
          return has_weights_[child];
        });
  }

 private:
  void VisitList(const Layer& owner, const std::string& folder) {
    std::map<std::string, int> counts;
    for (Layer* child : owner.children) {
      const bool is_early = version_ < Version(2, 14);
      if (version_.first == 2 && !is_early && has_weights_.contains(child))
        continue;
      const std::string name = SnakeCase(child->type);
      const int number = counts[name]++;
      Visit(*child,
            absl::StrCat(folder, name,
                         number > 0 ? absl::StrCat("_", number) : "", "/"));
      // Keras 2.13 listed a model's layers with weights twice.
      if (is_early && owner.is_model()) counts[name] += has_weights_[child];
    }
  }

  void Collect(Layer& layer, const std::string& folder) {
    for (int k = 0;; ++k) {
      const auto found = arrays_.find(absl::StrCat(folder, "vars/", k));
      if (found == arrays_.end()) return;
      layer.weights.push_back(found->second);
    }
  }

  Version version_;
  std::map<std::string, const Hdf5Array*> arrays_;
  std::map<const Layer*, bool> has_weights_;  // For each that was visited.
};

// An .h5 file has one list for each outermost layer: the trainable weights of
// all that it contains, and then the others.
class WeightOrder {
 public:
  struct Slot {
    Layer* layer;
    bool is_statistic;
  };

  WeightOrder(Layer& outermost, Version version) : version_(version) {
    Add(outermost, false);
    slots_.insert(slots_.end(), fixed_.begin(), fixed_.end());
  }

  const std::vector<Slot>& slots() const { return slots_; }
  // A layer whose weights cannot be counted, or null.
  const Layer* unsupported() const { return unsupported_; }

 private:
  void Add(Layer& layer, bool is_frozen) {
    if (!visited_.insert(&layer).second) return;
    layer.weights.clear();
    const Json& config = layer.config;
    if (version_.first == 3 || !layer.is_model())
      is_frozen |= Member(config, "trainable") == false;
    for (Layer* child : layer.children) Add(*child, is_frozen);
    if (layer.is_model()) return;
    const Lowering* lowering = FindLowering(layer);
    if (lowering == nullptr) {
      unsupported_ = &layer;
      return;
    }

    int count = lowering->weights;
    for (const char* option : {"use_bias", "center", "scale", "use_scale"})
      count += Member(config, option) == true;
    count += Member(config, "bias_axes").is_string();
    count += Member(config, "score_mode") == "concat";
    if (layer.type == "MultiHeadAttention") count *= 4;
    std::vector<Slot>& list = is_frozen ? fixed_ : slots_;
    list.insert(list.end(), count, {&layer, false});
    if (layer.type == "BatchNormalization")
      fixed_.insert(fixed_.end(), 2, {&layer, true});
    if (layer.type == "Normalization" && Member(config, "mean").is_null())
      fixed_.insert(fixed_.end(), 3, {&layer, true});
  }

  Version version_;
  std::vector<Slot> slots_;
  std::vector<Slot> fixed_;
  std::set<const Layer*> visited_;
  const Layer* unsupported_ = nullptr;
};

// A long list is split over attributes with numbered names.
std::vector<std::string> WeightNames(const Hdf5File& file,
                                     const std::string& group) {
  const std::string key = group + "@weight_names";
  if (file.attributes.contains(key)) return file.attributes.at(key);
  std::vector<std::string> names;
  for (int k = 0; file.attributes.contains(absl::StrCat(key, k)); ++k) {
    const auto& part = file.attributes.at(absl::StrCat(key, k));
    names.insert(names.end(), part.begin(), part.end());
  }
  return names;
}

}  // namespace

void FindWeightsByPath(Model& model) {
  PathWalker(model).Visit(*model.root, "");
}

absl::Status FindWeightsByOrder(Model& model) {
  for (Layer* layer : model.root->children) {
    const std::string group = "model_weights/" + layer->name;
    const std::vector<std::string> names = WeightNames(model.file, group);
    const WeightOrder order(*layer, model.version);
    // One that only a loss needs is never called, and so does no harm.
    if (order.unsupported() == layer) continue;
    if (const Layer* inner = order.unsupported())
      return Invalid(inner->Describe(), ": ", WhyUnsupported(*inner));
    if (order.slots().size() != names.size()) {
      return Invalid(layer->Describe(), " has ", names.size(),
                     " weights in the file, but its settings need ",
                     order.slots().size(), ". ", kOtherClassRemedy);
    }
    for (size_t k = 0; k < names.size(); ++k) {
      const auto found = model.file.arrays.find(group + "/" + names[k]);
      const auto [owner, is_statistic] = order.slots()[k];
      if (found == model.file.arrays.end() ||
          (!is_statistic && absl::StrContains(names[k], "/moving_"))) {
        return Invalid(layer->Describe(), ": the weight '", names[k],
                       "' is missing or out of order. Save the model again "
                       "with model.save('model.keras').");
      }
      owner->weights.push_back(&found->second);
    }
  }
  return absl::OkStatus();
}

}  // namespace rnnvm::compiler::keras
