// RTNeural's JSON, which lists Keras layers, and AIDA-X's additions to it.

#include <cmath>
#include <functional>
#include <map>

#include "compiler/import/amp/formats.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/importer.h"
#include "compiler/import/common/keras_cell.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"

namespace rnnvm::compiler::amp {
namespace {

int64_t LastOf(Builder& b, const Json& list, const std::string& what) {
  return IntOf(b, list.is_array() && !list.empty() ? list.back() : list, what);
}

// One entry of "layers". Like the engine, it takes no notice of other keys.
struct RtLayer {
  Stream& stream;
  Builder& b;
  Fields fields;
  Value x;
  Values weights;

  int64_t Last(const std::string& key) {
    return LastOf(b, fields.Get(key), key);
  }
  Value Weight(size_t index, const Shape& shape) {
    if (index >= weights.size())
      return b.Refuse("it has too few weights. Export the model again.");
    return WithShape(b, weights[index], shape, absl::StrCat("weight ", index));
  }
  Value Bias(size_t index, const Shape& shape) {
    return index < weights.size() ? Weight(index, shape) : Value();
  }
  Value Activated(Value y) {
    return fields.String("activation").empty()
               ? y
               : Activate(b, fields.Get("activation"), y);
  }
};

Value RtDense(RtLayer& l) {
  const int64_t units = l.Last("shape");
  const Value y = l.b.MatMul(l.x, l.Weight(0, {l.x.dim(2), units}));
  const Value bias = l.Bias(1, {units});
  return l.Activated(bias ? l.b.Add(y, bias) : y);
}

Value RtConvolution(RtLayer& l) {
  const int64_t filters = l.Last("shape");
  const int64_t groups = l.fields.Count("groups", 1);
  const Value kernel = l.Weight(
      0, {l.Last("kernel_size"), FloorDiv(l.x.dim(2), groups), filters});
  return l.Activated(l.stream.Convolve(l.x, l.b.Transpose(kernel, {2, 1, 0}),
                                       l.Bias(1, {filters}), l.Last("dilation"),
                                       groups));
}

Value RtRecurrent(RtLayer& l, cell::Kind kind) {
  // The engine would use tanh anyway, and Keras would not.
  l.fields.Choice("activation", {"", "tanh"});
  const Expr units = l.Last("shape");
  const Expr columns = units * cell::GateCount(kind);
  const Value kernel = l.Weight(0, {l.x.dim(2), columns});
  const Value recurrent = l.Weight(1, {units, columns});
  const Value bias =
      l.Bias(2, kind == cell::kGru ? Shape{2, columns} : Shape{columns});
  return l.stream.Recur(KerasCell(l.b, kind, kernel, recurrent, bias), l.x);
}

Value RtBatchNorm(RtLayer& l) {
  Builder& b = l.b;
  const Shape shape = {l.x.dim(2)};
  const bool is_affine = l.weights.size() != 2;
  const Value mean = l.Weight(is_affine ? 2 : 0, shape);
  const Value variance = l.Weight(is_affine ? 3 : 1, shape);
  const Value y = BatchNorm(b, SwapAxes(b, l.x, 1, 2), mean, variance,
                            is_affine ? l.Weight(0, shape) : Value(),
                            is_affine ? l.Weight(1, shape) : Value(),
                            l.fields.Real("epsilon"));
  return SwapAxes(b, y, 1, 2);
}

Value RtParametricRelu(RtLayer& l) {
  // Keras may have slopes for each frame, and the engine takes the first's.
  const Value slopes = l.weights.empty() ? l.Weight(0, {}) : l.weights[0];
  if (!RequireRank(l.b, slopes, 2, "the weight")) return {};
  return l.b.Map(Function::kLeakyRelu, {l.x, l.b.Select(slopes, 0, 0)});
}

// The exporter's word for a layer that it cannot name, such as Dropout.
Value RtUnknown(RtLayer& l) {
  if (!l.weights.empty())
    return l.b.Refuse(
        "the exporter did not know this layer. Compile the Keras file "
        "instead.");
  l.b.Warn(l.b.source() + " is skipped, as RTNeural skips it.");
  return l.x;
}

const std::map<std::string, std::function<Value(RtLayer&)>>& RtLayers() {
  static const auto& layers =
      *new std::map<std::string, std::function<Value(RtLayer&)>>{
          {"activation", [](RtLayer& l) { return l.Activated(l.x); }},
          {"batchnorm", RtBatchNorm},
          {"conv1d", RtConvolution},
          {"dense", RtDense},
          {"gru", With(RtRecurrent, cell::kGru)},
          {"lstm", With(RtRecurrent, cell::kLstm)},
          {"prelu", RtParametricRelu},
          {"time-distributed-dense", RtDense},
          {"unknown", RtUnknown}};
  return layers;
}

Value ApplyRtLayers(Stream& stream, const Json& layers, Value x) {
  Builder& b = stream.b;
  int number = 0;
  for (const Json& entry : layers) {
    RtLayer layer = {stream, b, Fields(b, entry), x};
    const std::string type = layer.fields.String("type");
    if (!stream.Enter(absl::StrCat("layer ", number++, " (", type, ")"))) break;
    if (!RtLayers().contains(type)) return layer.fields.RefuseValue("type");
    for (const Json& weight : layer.fields.Get("weights"))
      layer.weights.push_back(FloatsOf(b, weight, "weights"));
    x = RtLayers().at(type)(layer);
  }
  return x;
}

double Gain(Fields& file, const char* key) {
  return std::pow(10, file.Real(key, 0) / 20);
}

}  // namespace

std::vector<std::string> RtNeuralLayerNames() { return NamesIn(RtLayers()); }

Amp ReadRtNeural(Builder& b, const Json& file) {
  Fields fields(b, file);
  if (fields.Get("in_shape").size() > 3) fields.RefuseValue("in_shape");
  Amp amp = {.channels = LastOf(b, fields.Get("in_shape"), "in_shape")};
  for (const Json* place : {&file, &fields.Get("metadata")}) {
    if (Fields about(b, *place); about.Has("samplerate"))
      amp.sample_rate = about.Real("samplerate");
  }
  const int64_t skip = fields.Int("in_skip", 0);
  if (skip != 0 && skip != 1) fields.RefuseValue("in_skip");
  const double in_gain = Gain(fields, "in_gain");
  const double out_gain = Gain(fields, "out_gain");
  amp.network = [=, &b, &file](Stream& stream, Value x) {
    // The gain and the skip are for the audio, and not for the knobs.
    const Value audio = Scale(b, b.Narrow(x, 2, 0, 1), in_gain);
    if (in_gain != 1) x = b.Concat({audio, b.Slice(x, 2, 1, kOpenEnd)}, 2);
    const Value y = ApplyRtLayers(stream, file.at("layers"), x);
    return Scale(b, skip == 1 ? b.Add(y, audio) : y, out_gain);
  };
  return amp;
}

}  // namespace rnnvm::compiler::amp
