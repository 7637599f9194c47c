// One call of a layer, as its lowering sees it, and the table of lowerings.

#ifndef RNNVM_COMPILER_IMPORT_KERAS_CALL_H_
#define RNNVM_COMPILER_IMPORT_KERAS_CALL_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/import/common/importer.h"
#include "compiler/import/common/json.h"
#include "compiler/import/common/limits.h"
#include "compiler/import/keras/model.h"

namespace rnnvm::compiler::keras {

// The mask is null, or a bool tensor over the leading axes that is false for
// padding.
struct Masked {
  Value value;
  Value mask;
  // Tells Keras's tensor objects apart, which equal values do not.
  int identity = 0;
};

struct Tensors : std::vector<Masked> {
  using vector::vector;
  Tensors(Value only) : vector{{only}} {}  // NOLINT: most layers give one.
};

// A call's Python arguments. In them, a tensor is a binary value whose subtype
// is its position in `tensors`, which no text can spell.
struct Arguments {
  Json positional = Json::array();
  Json named = Json::object();
  Tensors tensors;

  // The list of `inputs` as the only argument.
  static Arguments Of(const Tensors& inputs);
  Json Add(const Masked& tensor);
};

// What all calls of one import share.
struct Context {
  Builder& b;
  const Model& model;
  bool will_stream = false;
  WorkBudget budget;
  int depth = 0;
  std::map<const Hdf5Array*, Value> constants;
  std::set<const Layer*> stateful_layers;
  int last_identity = 0;
  // The identities of the tensors whose masks a layer has removed for all later
  // ones.
  std::set<int> unmasked;
};

class Call {
 public:
  Call(Context& shared, const Layer& called, const Arguments& arguments);

  bool Since(int major_number, int minor_number = 0) const {
    return context.model.version >= Version(major_number, minor_number);
  }
  // The argument at this position, or else the setting of any of these names.
  const Json& Argument(size_t position,
                       std::initializer_list<const char*> names);
  // Whether the call, and not the layer's configuration, has this setting.
  bool IsNamed(const char* name) const {
    return arguments_.named.contains(name);
  }
  // All that occur in an argument, in Keras's order.
  Tensors TensorsIn(const Json& argument) const;
  // The first of them, or null.
  Masked TensorIn(const Json& argument) const;
  // An input as f32.
  Value Input(size_t index = 0);
  // The layer's next weight.
  Value Weight();
  Value Weight(const Shape& shape);
  // The same, or null if the setting `flag` is false.
  Value WeightIf(const char* flag, const Shape& shape);
  // Refuses the settings, arguments and weights that were not read.
  void Finish();

  Context& context;
  Builder& b;
  const Layer& layer;
  // The layer's configuration, and the call's named arguments.
  Fields config;
  Tensors inputs;  // Those of the first argument.

 private:
  const Arguments& arguments_;
  Json settings_;
  size_t arguments_read_ = 1;
  size_t weights_read_ = 0;
};

struct Lowering {
  enum class Mask : uint8_t {
    kOwn,    // The results have the masks that `lower` gives them, if any.
    kKeeps,  // They have that of the first input.
    kKeepsSinceKeras3
  };
  std::function<Tensors(Call&)> lower;
  Mask mask = Mask::kOwn;
  int weights = 0;  // The trainable ones that no setting turns off.
};
using LayerTable = OperatorSet<Lowering>::Table;

void AddRecurrentLayers(LayerTable& table);
void AddCoreLayers(LayerTable& table);
void AddActivationLayers(LayerTable& table);
void AddSpatialLayers(LayerTable& table);
void AddShapeLayers(LayerTable& table);
void AddMergingLayers(LayerTable& table);
void AddAttentionLayers(LayerTable& table);
void AddOperations(LayerTable& table);

const OperatorSet<Lowering>& Layers();
// Null for a layer that is not supported.
const Lowering* FindLowering(const Layer& layer);
// The cause and the remedy.
std::string WhyUnsupported(const Layer& layer);

inline constexpr const char* kOtherClassRemedy =
    "If it is a custom layer of the same name as Keras's, replace it with "
    "built-in layers. Otherwise save the model again.";

// Calls a layer or a model.
Tensors Apply(Context& context, const Layer& layer, const Arguments& arguments);
Tensors ApplyModel(Context& context, const Layer& model, const Tensors& inputs);
// A functional model's input layers or outputs, each as [layer, node, tensor].
std::vector<Json> Endpoints(const Json& nested);

// Empty after a refusal.
std::optional<DType> ReadDType(Builder& b, const Json& name);

// The operands in the one type that arithmetic on them has. There must be some.
Values Promoted(Builder& b, Values operands);
// Divides by the length along `axes`, or by `smallest` if that is more.
Value UnitLength(Builder& b, Value x, const std::vector<int>& axes,
                 double smallest);

// The activation that a setting names, if a kernel can apply it.
std::optional<Activation> FusedActivation(const Call& c, const Json& name);
Value Activate(Call& c, const Json& name, Value x);
// Adds the layer's bias along the last axis, and applies its activation.
Value BiasAndActivate(Call& c, Value x);
// Gives no weight where `mask`, if any, is false. A row that is all masked
// becomes uniform, or with `zeroes` zero.
Value MaskedSoftmax(Builder& b, Value x, Value mask, int axis, bool zeroes);

}  // namespace rnnvm::compiler::keras

#endif  // RNNVM_COMPILER_IMPORT_KERAS_CALL_H_
