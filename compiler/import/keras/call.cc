#include "compiler/import/keras/call.h"

#include <algorithm>
#include <span>
#include <utility>

namespace rnnvm::compiler::keras {
namespace {

// The type of a layer's results. All layers compute in f32.
DType ResultType(Call& c) {
  const Json& policy = c.config.Get("dtype");
  const Json& name =
      policy.is_object() ? Member(Member(policy, "config"), "name") : policy;
  if (name == "mixed_float16") return DType::kF16;
  if (name.is_null() || name == "_infer") return DType::kF32;
  const DType dtype = ReadDType(c.b, name).value_or(DType::kF32);
  return IsFloat(dtype) ? dtype : DType::kF32;
}

}  // namespace

Arguments Arguments::Of(const Tensors& inputs) {
  Arguments arguments;
  Json list = Json::array();
  for (const Masked& input : inputs) list.push_back(arguments.Add(input));
  arguments.positional.push_back(std::move(list));
  return arguments;
}

Json Arguments::Add(const Masked& tensor) {
  tensors.push_back(tensor);
  return Json::binary({}, tensors.size() - 1);
}

Call::Call(Context& shared, const Layer& called, const Arguments& arguments)
    : context(shared),
      b(shared.b),
      layer(called),
      config(b, settings_),
      arguments_(arguments),
      settings_(called.is_model() ? Json::object() : called.config) {
  b.SetSource(layer.Describe());
  settings_.update(arguments.named);
  // Each call of a shared layer reads its settings again.
  constexpr int64_t kUnitsPerCall = 24;
  context.budget.Spend(
      b, kUnitsPerCall + static_cast<int64_t>(settings_.dump().size() / 256));
  if (settings_.value("training", Json()) == true) {
    b.Refuse(
        "it is called with training=True, so it may be random or use the "
        "batch's statistics. Call it without that.");
  }
  inputs = TensorsIn(Argument(0, {"inputs", "sequences", "query", "x", "x1"}));
  // A mask that is passed by name replaces the one that came with the tensor.
  const Json& masks = config.Get("mask");
  for (size_t k = 0; k < std::min(masks.size(), inputs.size()); ++k) {
    if (const Value mask = TensorIn(masks.is_array() ? masks[k] : masks).value)
      inputs[k].mask = b.Cast(mask, DType::kBool);
  }
}

const Json& Call::Argument(size_t position,
                           std::initializer_list<const char*> names) {
  arguments_read_ = std::max(arguments_read_, position + 1);
  if (position < arguments_.positional.size())
    return arguments_.positional[position];
  for (const char* name : names) {
    if (config.Has(name)) return config.Get(name);
  }
  return config.Get(*names.begin());
}

Tensors Call::TensorsIn(const Json& argument) const {
  if (argument.is_binary())
    return {arguments_.tensors[argument.get_binary().subtype()]};
  Tensors all;
  if (!argument.is_structured()) return all;
  for (const Json& item : argument) {
    for (const Masked& tensor : TensorsIn(item)) all.push_back(tensor);
  }
  return all;
}

Masked Call::TensorIn(const Json& argument) const {
  const Tensors all = TensorsIn(argument);
  return all.empty() ? Masked() : all[0];
}

Value Call::Input(size_t index) {
  if (index < inputs.size()) return b.Cast(inputs[index].value, DType::kF32);
  return b.Refuse("it has too few inputs. Save the model again.");
}

Value Call::Weight() {
  if (weights_read_ == layer.weights.size())
    return Refuse(b, "the file has too few weights for it. ",
                  kOtherClassRemedy);
  const Hdf5Array* array = layer.weights[weights_read_++];
  if (array->floats.empty()) {
    return b.Refuse(
        "a weight is empty, or of a type such as bfloat16. Save the model with "
        "float32 weights.");
  }
  Value& constant = context.constants[array];
  if (!constant) {
    constant = b.Constant(DType::kF32, array->shape,
                          std::as_bytes(std::span(array->floats)));
  }
  return constant;
}

Value Call::Weight(const Shape& shape) {
  const std::string what = absl::StrCat("weight ", weights_read_);
  return WithShape(b, Weight(), shape, what);
}

Value Call::WeightIf(const char* flag, const Shape& shape) {
  return config.Flag(flag, true) ? Weight(shape) : Value();
}

void Call::Finish() {
  b.SetSource(layer.Describe());
  // These matter only to training, or to the inputs, which are made already.
  config.Ignore({"name", "trainable", "training", "dtype", "seed", "autocast",
                 "batch_input_shape", "input_shape", "input_dim",
                 "input_length"});
  // Network has made arguments of these.
  if (layer.type.starts_with("ops.")) config.Ignore({"node_def", "constants"});
  for (const auto& [key, unused] : settings_.items()) {
    if (key.ends_with("_initializer") || key.ends_with("_regularizer") ||
        key.ends_with("_constraint"))
      config.Get(key);
  }
  config.RefuseUnread();
  for (size_t k = arguments_read_; k < arguments_.positional.size(); ++k) {
    if (arguments_.positional[k].is_null()) continue;
    Refuse(b, "argument ", k,
           " of its call is not supported. Pass it by name.");
  }
  if (weights_read_ < layer.weights.size())
    Refuse(b, "the file has too many weights for it. ", kOtherClassRemedy);
}

const OperatorSet<Lowering>& Layers() {
  static const auto& layers =
      *new OperatorSet<Lowering>{{"Recurrent", AddRecurrentLayers},
                                 {"Core and normalisation", AddCoreLayers},
                                 {"Activation", AddActivationLayers},
                                 {"Convolution and pooling", AddSpatialLayers},
                                 {"Reshaping", AddShapeLayers},
                                 {"Merging", AddMergingLayers},
                                 {"Attention", AddAttentionLayers},
                                 {"Functions of tensors", AddOperations}};
  return layers;
}

const Lowering* FindLowering(const Layer& layer) {
  const auto found = Layers().table.find(layer.type);
  return found == Layers().table.end() || layer.is_custom() ? nullptr
                                                            : &found->second;
}

std::string WhyUnsupported(const Layer& layer) {
  const char* cause =
      "it is a custom layer, whose Python code is not in the file";
  if (layer.origin == Layer::Origin::kKeras) cause = "it is not supported";
  if (layer.type == "Lambda")
    cause = "it holds Python code, which is never run";
  const bool is_unsure =
      layer.origin == Layer::Origin::kUnknown && layer.type != "Lambda";
  return absl::StrCat(
      cause, is_unsure ? ", or a built-in one that is not supported" : "",
      ". Write it with the layers and functions of docs/keras.md, or export "
      "the model to ONNX.");
}

std::optional<DType> ReadDType(Builder& b, const Json& name) {
  static const auto& types = *new std::map<Json, DType>{
      {"float32", DType::kF32}, {"float16", DType::kF16},
      {"float64", DType::kF64}, {"int64", DType::kI64},
      {"int32", DType::kI32},   {"int8", DType::kI8},
      {"uint8", DType::kU8},    {"bool", DType::kBool}};
  if (types.contains(name)) return types.at(name);
  Refuse(b, "the type ", Excerpt(name),
         " is not supported. Build the model with float32 or int32, and "
         "without quantization.");
  return std::nullopt;
}

Tensors Apply(Context& context, const Layer& layer,
              const Arguments& arguments) {
  Builder& b = context.b;
  const Lowering* lowering = FindLowering(layer);
  b.SetSource(layer.Describe());
  if (lowering == nullptr && (!layer.is_model() || layer.is_custom()))
    b.Refuse(WhyUnsupported(layer));
  if (context.depth == kMaxNesting)
    Refuse(b, "layers nest deeper than the limit of ", kMaxNesting, " levels");
  if (!b.ok()) return Value();
  Call c(context, layer, arguments);
  const bool is_operation = layer.type.starts_with("ops.");
  if (c.inputs.empty() && !is_operation) return c.Input();
  ++context.depth;
  Tensors results =
      lowering ? lowering->lower(c) : ApplyModel(context, layer, c.inputs);
  --context.depth;
  c.Finish();
  if (!b.ok()) return Value();
  if (lowering == nullptr || is_operation) return results;
  const DType dtype = ResultType(c);
  for (Masked& result : results) {
    // Dropout and the like return the very tensor that they were given.
    const bool is_same = lowering->mask != Lowering::Mask::kOwn &&
                         result.value == c.inputs[0].value;
    result.identity = is_same ? c.inputs[0].identity : ++context.last_identity;
    if (result.value.is_float()) result.value = b.Cast(result.value, dtype);
    if (lowering->mask == Lowering::Mask::kKeeps ||
        (lowering->mask == Lowering::Mask::kKeepsSinceKeras3 && c.Since(3)))
      result.mask = c.inputs[0].mask;
  }
  return results;
}

}  // namespace rnnvm::compiler::keras
