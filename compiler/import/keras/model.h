// A saved Keras model: its tree of layers, each with its settings and weights.

#ifndef RNNVM_COMPILER_IMPORT_KERAS_MODEL_H_
#define RNNVM_COMPILER_IMPORT_KERAS_MODEL_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "compiler/import/common/importer.h"
#include "compiler/import/common/json.h"
#include "compiler/import/keras/hdf5_file.h"

namespace rnnvm::compiler::keras {

// Major and minor. A file means what it did in the release that saved it.
using Version = std::pair<int, int>;

struct Layer {
  // The class, such as "Dense", or a function of tensors, such as "ops.add".
  std::string type;
  std::string name;
  // An .h5 file does not say where a class is from.
  enum class Origin : uint8_t {
    kUnknown,
    kKeras,
    kCustom
  } origin = Origin::kUnknown;
  Json config;  // Without the settings of its children.
  // A model's layers in the order of config["layers"], the layer of a wrapper,
  // the two directions, or the cells.
  std::vector<Layer*> children;
  std::vector<const Hdf5Array*> weights;  // Its own, in the order of creation.

  bool is_custom() const { return origin == Origin::kCustom; }
  bool is_model() const { return type == "Sequential" || type == "Functional"; }
  // Such as "layer 'lstm_1' (LSTM)".
  std::string Describe() const;
};

struct Model {
  Version version;
  bool flips_kernels = false;  // Theano's convolution is a true one.
  Hdf5File file;
  std::deque<Layer> layers;
  Layer* root = nullptr;
  Json built_shape;  // Of the input that the model was built for, if recorded.
};

// These throw Json::exception if the configuration is malformed.
absl::Status ReadModel(const ModelFile& file, Model& model);
// One layer's entry of a configuration, without its children.
Layer ReadLayer(Json entry, Version version);

// Gives each layer its weights, from a .keras archive or from an .h5 file.
void FindWeightsByPath(Model& model);
absl::Status FindWeightsByOrder(Model& model);

// As Keras spells a class in a path: "conv_lstm2d" for "ConvLSTM2D".
std::string SnakeCase(std::string_view name);

// Whether the Python module, if there is one, is part of Keras or TensorFlow.
bool IsOwnModule(const Json& entry);

}  // namespace rnnvm::compiler::keras

#endif  // RNNVM_COMPILER_IMPORT_KERAS_MODEL_H_
