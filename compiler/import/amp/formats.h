// The file formats of amp models, and what they share.

#ifndef RNNVM_COMPILER_IMPORT_AMP_FORMATS_H_
#define RNNVM_COMPILER_IMPORT_AMP_FORMATS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/import/amp/stream.h"
#include "compiler/import/common/json.h"

namespace rnnvm::compiler::amp {

struct Amp {
  int64_t channels = 1;  // The audio, and then any knobs.
  std::optional<double> sample_rate;
  bool after_silence = false;  // As in Stream::Build().
  Stream::Network network;     // Refers to the JSON.
};

Amp ReadRtNeural(Builder& b, const Json& file);  // AIDA-X's files too.
Amp ReadGuitarMl(Builder& b, const Json& file);
Amp ReadNam(Builder& b, const Json& file);

std::vector<std::string> RtNeuralLayerNames();
std::vector<std::string> NamArchitectureNames();
std::vector<std::string> ActivationNames();

// `setting` is a name in any case, or NAM's object of a type and parameters.
Value Activate(Builder& b, const Json& setting, Value x);

template <typename Table>
std::vector<std::string> NamesIn(const Table& table) {
  std::vector<std::string> names;
  for (const auto& [name, unused] : table) names.push_back(name);
  return names;
}

}  // namespace rnnvm::compiler::amp

#endif  // RNNVM_COMPILER_IMPORT_AMP_FORMATS_H_
