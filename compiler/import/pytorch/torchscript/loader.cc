#include "compiler/import/pytorch/torchscript/loader.h"

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/pytorch/eval/conversions.h"
#include "compiler/import/pytorch/eval/lists.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch::script {
namespace {

std::string Child(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

}  // namespace

Object Loader::Load(const Pickled& pickled, const std::string& path) {
  if (const auto found = loaded_.find(&pickled); found != loaded_.end())
    return found->second;
  if (depth_ > kMaxNesting)
    Refuse(
        b_,
        "the module's data contains itself, or nests deeper than the limit of ",
        kMaxNesting);
  if (!heap_.Spend()) return None();
  ++depth_;
  Object object = Convert(pickled, path);
  --depth_;
  return loaded_[&pickled] = std::move(object);
}

HeapSlot Loader::Watched(const std::string& path, Object content) {
  const HeapSlot slot = heap_.New(std::move(content));
  state_.Watch(heap_, path, slot);
  return slot;
}

Object Loader::Convert(const Pickled& pickled, const std::string& path) {
  switch (pickled.kind) {
    case Pickled::Kind::kNone:
      return None();
    case Pickled::Kind::kBool:
      return Bool{pickled.integer};
    case Pickled::Kind::kInt:
      return Int{pickled.integer};
    case Pickled::Kind::kFloat:
      return Real{pickled.real};
    case Pickled::Kind::kString:
      return pickled.text;
    case Pickled::Kind::kTuple:
      return LoadItems(pickled, path);
    case Pickled::Kind::kList:
      return List{Watched(path, LoadItems(pickled, path))};
    case Pickled::Kind::kDict:
      return Dict{Watched(path, LoadItems(pickled, path))};
    case Pickled::Kind::kTensor:
      return LoadStoredTensor(pickled, path);
    case Pickled::Kind::kSparse:
      return LoadSparseTensor(pickled, path);
    case Pickled::Kind::kInstance:
      return LoadInstance(pickled, path);
    default:
      return Symbol{pickled.text};
  }
}

Object Loader::LoadItems(const Pickled& pickled, const std::string& path) {
  Objects items;
  for (const Pickled* item : pickled.items)
    items.push_back(Load(*item, Child(path, absl::StrCat(items.size()))));
  return heap_.NewTuple(std::move(items));
}

Object Loader::LoadStoredTensor(const Pickled& pickled,
                                const std::string& path) {
  b_.SetSource(absl::StrCat("tensor '", path, "'"));
  const bool is_complex = IsComplex(pickled.tensor);
  const StoredTensor stored =
      is_complex ? AsPairs(pickled.tensor) : pickled.tensor;
  absl::StatusOr<Value> value = LoadTensor(b_, stored);
  if (!value.ok())
    return Poison{
        absl::StrCat("tensor '", path, "': ", value.status().message())};
  if (!pickled.items.empty()) {
    // (scheme, scale, zero point), with an axis if those are vectors.
    const Objects scheme = KnownItems(heap_, Load(*pickled.items[0], path));
    if (scheme.size() < 3)
      return b_.Refuse("its quantization is malformed. Save the model again.");
    const int axis =
        scheme.size() > 3
            ? b_.Axis(ToKnownInt(heap_, scheme[3], "the axis"), value->rank())
            : 0;
    value = Dequantize(b_, *value, ToValue(heap_, scheme[1]),
                       ToValue(heap_, scheme[2]), axis);
  }
  Tensor tensor = heap_.NewTensor(*value, StridesOf(stored));
  const DType dtype = value->dtype();
  tensor.is_python_number = path.starts_with("CONSTANTS.") &&
                            pickled.tensor.sizes.empty() &&
                            (dtype == DType::kF64 || dtype == DType::kI64);
  state_.Watch(heap_, path, tensor.storage, stored.storage.get());
  if (is_complex) return FromPairs(heap_, tensor);
  return tensor;
}

// It becomes dense, since the VM has no sparse products.
Object Loader::LoadSparseTensor(const Pickled& pickled,
                                const std::string& path) {
  constexpr int kCoordinates = 1;
  constexpr int kCompressedRows = 2;
  Objects fields = KnownItems(heap_, LoadItems(pickled, path));
  fields.resize(6);
  b_.SetSource(absl::StrCat("tensor '", path, "'"));
  Call call(heap_, Arguments(fields.begin(), fields.end()));
  const int64_t layout = call.Integer(0, "the layout");
  Value indices = b_.Cast(call.TensorAt(3), DType::kI64);
  if (layout == kCompressedRows && indices.rank() == 1) {
    const Object counts =
        CallOperator(heap_, "diff", {{heap_.NewTensor(indices)}});
    const Value rows =
        ToValue(heap_, CallOperator(heap_, "repeat_interleave", {{counts}}));
    indices = b_.Stack({rows, b_.Cast(call.TensorAt(4), DType::kI64)}, 0);
  } else if (layout != kCoordinates) {
    return Poison{absl::StrCat(
        "tensor '", path,
        "' has a sparse layout that is not supported. Save its to_dense().")};
  }
  const Value values = call.TensorAt(layout == kCoordinates ? 4 : 5);
  const Tensor dense = heap_.NewTensor(
      b_.ScatterNd(b_.Full(call.Sizes(1, ""), 0, values.dtype()),
                   SwapAxes(b_, indices, 0, 1), values, scatter::kAdd));
  state_.Watch(heap_, path, dense.storage);
  return dense;
}

Object Loader::LoadInstance(const Pickled& pickled, const std::string& path) {
  if (pickled.text.starts_with("__torch__.torch.classes."))
    return LoadPackedWeights(pickled, path);
  const auto self = std::make_shared<Instance>(Instance{pickled.text, path});
  if (pickled.items.empty()) return self;
  const Pickled& saved = *pickled.items[0];
  if (interpreter_.FindMethod(*self, "__setstate__") != nullptr) {
    interpreter_.CallMethod(self, "__setstate__", {{Load(saved, path)}});
    for (const auto& [name, slot] : self->attributes)
      state_.Watch(heap_, Child(path, name), slot);
  } else {
    for (size_t index = 0; index + 1 < saved.items.size(); index += 2) {
      const std::string child = Child(path, saved.items[index]->text);
      self->attributes[saved.items[index]->text] =
          Watched(child, Load(*saved.items[index + 1], child));
    }
  }
  if (self->attributes.contains("training"))
    self->attributes["training"] = heap_.New(Bool{0});
  return self;
}

// Unpacks quantized weights: (weights, bias) for a linear layer, and (input
// weights, hidden weights, input bias, hidden bias) for a recurrent one.
Object Loader::LoadPackedWeights(const Pickled& pickled,
                                 const std::string& path) {
  b_.graph().is_quantized = true;
  const Object saved =
      pickled.items.empty() ? None() : Load(*pickled.items[0], path);
  if (pickled.text.ends_with(".LinearPackedParamsBase")) return saved;
  if (pickled.text.ends_with(".EmbeddingPackedParamsBase"))
    return ItemAt(heap_, ItemAt(heap_, saved, 1), 0);
  if (!pickled.text.ends_with(".CellParamsBase")) {
    return Poison{
        absl::StrCat("the custom class '", pickled.text,
                     "' is not supported. Export the model without it.")};
  }
  constexpr int kLinearLayers = 4;
  const Objects layers = Unpack(heap_, ItemAt(heap_, saved, kLinearLayers), 2);
  Objects weights;
  for (const int part : {0, 1}) {
    for (const Object& layer : layers)
      weights.push_back(ItemAt(heap_, layer, part));
  }
  return heap_.NewTuple(std::move(weights));
}

}  // namespace rnnvm::compiler::torch::script
