// GuitarML's JSON: the state_dict of a PyTorch recurrent layer and a linear
// one.

#include <array>

#include "compiler/import/amp/formats.h"
#include "compiler/import/common/products.h"

namespace rnnvm::compiler::amp {
namespace {

Value ApplyGuitarMl(Stream& stream, const Json& file, Value x) {
  Builder& b = stream.b;
  Fields about(b, file.at("model_data"));
  Fields state(b, file.at("state_dict"));
  const auto weight = [&](const std::string& key, const Shape& shape) {
    return WithShape(b, state.Floats(key), shape, key);
  };
  const auto bias = [&](const std::string& key, const Expr& size) {
    return state.Has(key) ? weight(key, {size}) : Value();
  };
  about.Choice("model", {"SimpleRNN"});
  constexpr std::array kKinds = {cell::kLstm, cell::kGru, cell::kRnn};
  const cell::Kind kind =
      kKinds[about.Choice("unit_type", {"LSTM", "GRU", "RNN"})];
  const Expr hidden = about.Count("hidden_size");
  const Expr rows = hidden * cell::GateCount(kind);
  Value y = x;
  for (int k = 0; k < about.Count("num_layers", 1) &&
                  stream.Enter(absl::StrCat("layer ", k));
       ++k) {
    const std::string suffix = absl::StrCat("_l", k);
    y = stream.Recur(
        {.kind = kind,
         .input_weights = weight("rec.weight_ih" + suffix, {rows, y.dim(2)}),
         .hidden_weights = weight("rec.weight_hh" + suffix, {rows, hidden}),
         .input_bias = bias("rec.bias_ih" + suffix, rows),
         .hidden_bias = bias("rec.bias_hh" + suffix, rows)},
        y);
  }
  stream.Enter("the output layer");
  const Expr outputs = about.Count("output_size", 1);
  const Value matrix = weight("lin.weight", {outputs, hidden});
  y = Linear(b, y, matrix, bias("lin.bias", outputs));
  state.RefuseUnread();
  // It counts the input channels that are added to the output.
  const int64_t skip = about.Get("skip").is_boolean() ? about.Flag("skip")
                                                      : about.Int("skip", 0);
  if (skip > 1 && outputs != skip) return about.RefuseValue("skip");
  return skip == 0 ? y : b.Add(y, b.Narrow(x, 2, 0, skip));
}

}  // namespace

Amp ReadGuitarMl(Builder& b, const Json& file) {
  Fields about(b, file.at("model_data"));
  Amp amp = {.channels = about.Count("input_size", 1),
             .network = [&file](Stream& stream, Value x) {
               return ApplyGuitarMl(stream, file, x);
             }};
  for (const char* key : {"sample_rate", "samplerate"}) {
    if (about.Has(key)) amp.sample_rate = about.Real(key);
  }
  return amp;
}

}  // namespace rnnvm::compiler::amp
