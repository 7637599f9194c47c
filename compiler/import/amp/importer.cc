#include "compiler/import/amp/importer.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_format.h"
#include "compiler/import/amp/formats.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/signature.h"
#include "compiler/import/common/status_macros.h"

namespace rnnvm::compiler::amp {
namespace {

absl::StatusOr<Amp> ReadAmp(Builder& b, const Json& file) {
  if (file.contains("architecture")) return ReadNam(b, file);
  if (file.contains("model_data") && file.contains("state_dict"))
    return ReadGuitarMl(b, file);
  if (file.contains("in_shape") && file.contains("layers"))
    return ReadRtNeural(b, file);
  if (file.contains("class_name") || file.contains("modelTopology")) {
    return Invalid(
        "this JSON is the architecture of a Keras model, without its weights. "
        "Load both in Python, and then call model.save('model.keras').");
  }
  return Invalid(
      "this is JSON, but not a model of RTNeural, AIDA-X, GuitarML or Neural "
      "Amp Modeler. Give the file that the plug-in loads.");
}

absl::Status BuildAmp(const Json& file, const Options& options, Builder& b) {
  RNNVM_ASSIGN_OR_RETURN(const Amp amp, ReadAmp(b, file));
  if (amp.channels < 1)
    b.Refuse("the model has no input channels. Export it again.");
  if (!(amp.sample_rate.value_or(1) >= 1 &&
        amp.sample_rate.value_or(1) <= kMaxSize))
    b.Refuse(
        "the sample rate must be a positive number. Correct it in the file.");
  RNNVM_RETURN_IF_ERROR(b.status());
  const DeclaredInput input = {
      "input", DType::kF32,
      std::vector<DeclaredSize>{{.name = "B"}, {.name = "T"}, {amp.channels}}};
  RNNVM_ASSIGN_OR_RETURN(const Values inputs, AddInputs(b, {input}, options));
  const Value x = b.Cast(inputs[0], DType::kF32);
  RequireRank(b, x, 3, "the input");
  b.CheckEqual(x.dim(2), amp.channels, "the number of channels");
  b.SetSource("");
  RNNVM_RETURN_IF_ERROR(b.status());
  b.AddOutput(
      "output",
      Stream(b, options.stream).Build(amp.network, x, amp.after_silence));
  const bool is_overridden = std::ranges::any_of(
      options.metadata,
      [](const std::string& pair) { return pair.starts_with("sample_rate="); });
  if (amp.sample_rate && !is_overridden)
    b.graph().metadata["sample_rate"] =
        absl::StrFormat("%.10g", *amp.sample_rate);
  return b.status();
}

}  // namespace

bool IsJsonObject(const ModelFile& file) {
  std::string_view text = file.bytes;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const size_t first = text.find_first_not_of(" \t\r\n");
  // A safetensors file starts with a length, whose first byte may be a brace.
  return first != std::string_view::npos && text[first] == '{' &&
         text.substr(0, 8).find('\0') == std::string_view::npos;
}

absl::Status ImportModel(const ModelFile& file, const Options& options,
                         ir::Graph& graph) {
  RNNVM_ASSIGN_OR_RETURN(const Json json, ParseJson(file.bytes));
  Builder b(graph);
  try {
    return BuildAmp(json, options, b);
  } catch (const Json::exception& error) {
    RNNVM_RETURN_IF_ERROR(b.status());
    return Invalid("the model's JSON lacks a part (", error.what(),
                   "). Export it again.");
  }
}

const std::vector<OperatorFamily>& Families() {
  static const auto& families = *new std::vector<OperatorFamily>{
      {"RTNeural and AIDA-X layers", RtNeuralLayerNames()},
      {"NAM architectures", NamArchitectureNames()},
      {"Activations, in any case", ActivationNames()}};
  return families;
}

}  // namespace rnnvm::compiler::amp
