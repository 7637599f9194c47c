// Neural Amp Modeler's .nam files. The weights are one flat list, in the order
// in which the layers take them.

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "compiler/import/amp/formats.h"
#include "compiler/import/common/file.h"
#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler::amp {
namespace {

constexpr const char* kNamRemedy =
    ". Export the model again, or copy the file again.";

class NamReader {
 public:
  NamReader(Stream& stream, Value weights, double rate)
      : stream_(stream), b_(stream.b), weights_(weights), rate_(rate) {}

  Value Lstm(Fields& config, Value x) {
    const Expr hidden = config.Count("hidden_size");
    b_.CheckEqual(config.Count("input_size"), x.dim(2), "input_size");
    std::vector<ir::RecurrentLayer> stack;
    for (int k = 0; k < config.Count("num_layers") && stream_.Enter("the LSTM");
         ++k) {
      const Expr inputs = k == 0 ? x.dim(2) : hidden;
      const Value matrix = Take({4 * hidden, inputs + hidden});
      stack.push_back({.input_weights = b_.Narrow(matrix, 1, 0, inputs),
                       .hidden_weights = b_.Narrow(matrix, 1, inputs, hidden),
                       .input_bias = Take({4 * hidden}),
                       .initial_h = Take({hidden}),
                       .initial_c = Take({hidden})});
    }
    // The player sends half a second of silence first.
    constexpr double kHighestRate = 768000;
    FeedSilence(b_, stack,
                static_cast<int64_t>(std::min(rate_, kHighestRate) / 2));
    for (const ir::RecurrentLayer& layer : stack) x = stream_.Recur(layer, x);
    return Convolve(x, {.outputs = config.Count("out_channels", 1)});
  }

  Value WaveNet(Fields& config, Value input) {
    Signals signals = {.condition = input, .x = input};
    int number = 0;
    for (const Json& entry : config.Get("layers")) {
      if (!stream_.Enter(absl::StrCat("layer array ", number++))) return {};
      Fields array(b_, entry);
      LayerArray(array, signals);
      array.RefuseUnread();
    }
    if (!signals.head) return config.RefuseValue("layers");
    // The player takes the scale from the end of the weights.
    config.Ignore({"head_scale"});
    Value y = b_.Mul(signals.head, b_.Select(weights_, 0, -1));
    if (config.Has("head")) y = Head(config.Get("head"), y);
    Take({1});
    return y;
  }

  void Finish() {
    if (taken_ == weights_.dim(0)) return;
    Refuse(b_, "the file has ", weights_.dim(0).ToString(),
           " weights, but its layers take ", taken_.ToString(), kNamRemedy);
  }

 private:
  struct Convolution {
    int64_t outputs = 1;
    int64_t taps = 1;
    int64_t dilation = 1;
    int64_t groups = 1;
    bool has_bias = true;
  };

  struct Signals {
    Value condition;
    Value x;
    Value head;  // The sum of the skip connections; null at first.
  };

  Value Take(const Shape& shape) {
    std::vector<int64_t> sizes =
        ir::AsConstants(shape).value_or(std::vector<int64_t>{-1});
    const auto count =
        CountElements(sizes, (weights_.dim(0) - taken_).constant_term());
    if (!count)
      return Refuse(b_, "the file has too few weights for its layers",
                    kNamRemedy);
    return b_.Reshape(
        b_.Narrow(weights_, 0, std::exchange(taken_, taken_ + *count), *count),
        shape);
  }

  Value Convolve(Value x, const Convolution& how) {
    const Value kernel =
        Take({how.outputs, FloorDiv(x.dim(2), how.groups), how.taps});
    const Value bias = how.has_bias ? Take({how.outputs}) : Value();
    return stream_.Convolve(x, kernel, bias, how.dilation, how.groups);
  }

  // Since format 0.6, a setting may be a list with an entry for each layer.
  static const Json& ForLayer(const Json& setting, size_t layer) {
    return setting.is_array() ? setting.at(layer) : setting;
  }

  // The activation, with its gate if it has one.
  Value Excite(Fields& array, size_t layer, Convolution dilated,
               const Signals& in) {
    const Json& mode = ForLayer(array.Get("gating_mode"), layer);
    if (!mode.is_null() && mode != "gated" && mode != "blended" &&
        mode != "none")
      return array.RefuseValue("gating_mode");
    const bool was_gated = array.Flag("gated");
    const bool is_gated = mode.is_null() ? was_gated : mode != "none";
    const int64_t width = dilated.outputs;
    if (is_gated) dilated.outputs *= 2;
    const Value mixed = Convolve(in.x, dilated);
    const Value z = b_.Add(
        mixed,
        Convolve(in.condition, {.outputs = dilated.outputs,
                                .groups = array.Count("groups_input_mixin", 1),
                                .has_bias = false}));
    const Value top = b_.Narrow(z, 2, 0, width);
    const Value y = Activate(b_, ForLayer(array.Get("activation"), layer), top);
    const Json& gates = array.Get("secondary_activation");
    if (!is_gated) return y;
    const Json gate =
        gates.is_null() ? Json("Sigmoid") : ForLayer(gates, layer);
    const Value share = Activate(b_, gate, b_.Narrow(z, 2, width, width));
    return mode == "blended" ? b_.Add(top, b_.Mul(share, b_.Sub(y, top)))
                             : b_.Mul(y, share);
  }

  void LayerArray(Fields& array, Signals& s) {
    b_.CheckEqual(array.Count("input_size"), s.x.dim(2), "input_size");
    b_.CheckEqual(array.Count("condition_size"), s.condition.dim(2),
                  "condition_size");
    array.Ignore({"slimmable"});  // The player starts at the full size too.
    for (const char* place :
         {"conv_pre", "conv_post", "input_mixin_pre", "input_mixin_post",
          "activation_pre", "activation_post", "layer1x1_post",
          "head1x1_post"}) {
      const std::string key = absl::StrCat(place, "_film");
      if (Member(array.Get(key), "active") != false)
        array.RequireOff({key.c_str()});
    }
    const int64_t channels = array.Count("channels");
    const size_t count = array.Get("dilations").size();
    const auto dilations = array.Counts("dilations", count);
    const auto taps = array.Counts(
        array.Has("kernel_sizes") ? "kernel_sizes" : "kernel_size", count);
    Fields residual(b_, array.Get("layer1x1"));
    Fields skip(b_, array.Get("head1x1"));
    const std::string name = b_.source();
    s.x = Convolve(s.x, {.outputs = channels, .has_bias = false});
    for (size_t k = 0; k < count && stream_.Enter(name); ++k) {
      Value z = Excite(array, k,
                       {array.Count("bottleneck", channels), taps[k],
                        dilations[k], array.Count("groups_input", 1)},
                       s);
      if (residual.Flag("active", true))
        s.x = b_.Add(s.x, Convolve(z, {.outputs = channels,
                                       .groups = residual.Count("groups", 1)}));
      if (skip.Flag("active"))
        z = Convolve(z, {.outputs = skip.Count("out_channels"),
                         .groups = skip.Count("groups", 1)});
      if (s.head)
        b_.CheckEqual(s.head.dim(2), z.dim(2), "the size of the head's input");
      s.head = s.head ? b_.Add(s.head, z) : z;
    }
    Fields head(b_, array.Get("head"));
    s.head = Convolve(s.head,
                      array.Has("head")
                          ? Convolution{.outputs = head.Count("out_channels"),
                                        .taps = head.Count("kernel_size"),
                                        .has_bias = head.Flag("bias")}
                          : Convolution{.outputs = array.Count("head_size"),
                                        .has_bias = array.Flag("head_bias")});
    head.RefuseUnread();
  }

  Value Head(const Json& entry, Value x) {
    Fields head(b_, entry);
    head.Ignore({"in_channels"});
    const size_t count = std::max<size_t>(head.Get("kernel_sizes").size(), 1);
    const std::vector<int64_t> taps = head.Counts("kernel_sizes", count);
    const int64_t channels = head.Count("channels");
    for (size_t k = 0; k < count && stream_.Enter("the head"); ++k) {
      x = Convolve(
          Activate(b_, head.Get("activation"), x),
          {k + 1 < count ? channels : head.Count("out_channels"), taps[k]});
    }
    head.RefuseUnread();
    return x;
  }

  Stream& stream_;
  Builder& b_;
  Value weights_;
  double rate_;
  Expr taken_ = 0;
};

using Architecture = Value (NamReader::*)(Fields&, Value);

const std::map<std::string, Architecture>& Architectures() {
  static const auto& architectures = *new std::map<std::string, Architecture>{
      {"LSTM", &NamReader::Lstm},
      {"SlimmableContainer", nullptr},
      {"WaveNet", &NamReader::WaveNet}};
  return architectures;
}

}  // namespace

std::vector<std::string> NamArchitectureNames() {
  return NamesIn(Architectures());
}

Amp ReadNam(Builder& b, const Json& file) {
  Fields fields(b, file);
  const std::string version = fields.String("version").substr(0, 4);
  if (version != "0.5." && version != "0.6." && version != "0.7.") {
    Refuse(b, "the file's version is ", Excerpt(fields.Get("version")),
           ", but only 0.5 to 0.7 are read. Export it with another release of "
           "neural-amp-modeler.");
  }
  const auto found = Architectures().find(fields.String("architecture"));
  if (found == Architectures().end()) fields.RefuseValue("architecture");
  if (!b.ok()) return {};
  const Json& settings = file.at("config");
  if (found->second == nullptr) {
    // It holds several sizes of one model, and the player starts with the last.
    const Json& sizes = settings.at("submodels");
    Amp largest = ReadNam(b, sizes.at(sizes.size() - 1).at("model"));
    if (fields.Real("sample_rate", 0) > 0)
      largest.sample_rate = fields.Real("sample_rate");
    return largest;
  }
  // Files from before the rate was recorded were all trained at 48 kHz.
  const double rate =
      fields.Real("sample_rate", 0) > 0 ? fields.Real("sample_rate") : 48000;
  const Value weights = fields.Floats("weights");
  RequireRank(b, weights, 1, "'weights'");
  return {.channels = Fields(b, settings).Count("in_channels", 1),
          .sample_rate = rate,
          .after_silence = found->first == "WaveNet",
          .network = [=, &settings](Stream& stream, Value x) {
            NamReader reader(stream, weights, rate);
            Fields config(stream.b, settings);
            config.Ignore({"in_channels"});
            config.RequireOff({"condition_dsp", "parametric"});
            const Value y = std::invoke(found->second, reader, config, x);
            stream.Enter("");
            config.RefuseUnread();
            reader.Finish();
            return y;
          }};
}

}  // namespace rnnvm::compiler::amp
