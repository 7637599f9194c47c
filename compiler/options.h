// What the user can ask of a compilation.

#ifndef RNNVM_COMPILER_OPTIONS_H_
#define RNNVM_COMPILER_OPTIONS_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace rnnvm::compiler {

enum class Unroll : uint8_t { kAuto, kFull, kNone };
// kAuto is f32, except for the weights that a framework has quantized.
enum class WeightType : uint8_t { kAuto, kF32, kF16, kInt8 };

// --weights PATTERN=TYPE
struct LayerWeights {
  std::string pattern;
  WeightType type = WeightType::kAuto;
};

struct Options {
  // Each as the flag of the same name spells it.
  std::vector<std::string> inputs;        // [NAME=]DIMS[:DTYPE]
  std::vector<std::string> binds;         // NAME=VALUE
  std::vector<std::string> states;        // OUT=IN or NAME
  std::vector<std::string> metadata;      // KEY=VALUE
  std::vector<std::string> keep_outputs;  // NAME or INDEX; empty keeps all.
  std::string method;  // Of a TorchScript module; empty means forward.
  // The types in `inputs` are those of example data, and give way to the
  // model's own.
  bool types_are_examples = false;
  // Overrules the refusals that rest only on a suspicion about `inputs`.
  bool trust_input = false;
  // A size that `inputs` changes to another number becomes dynamic instead.
  // Import() sets this, to find what depends on such a size.
  bool frees_changed_sizes = false;
  bool stream = false;
  int delay = 0;        // How many positions late the outputs of a stream are.
  bool ragged = false;  // Each row of a piece has a length of its own.
  Unroll unroll = Unroll::kAuto;
  WeightType weights =
      WeightType::kAuto;  // Of the layers that no pattern covers.
  std::vector<LayerWeights>
      layer_weights;        // The last that covers a layer wins.
  std::string python_call;  // As in program.fbs.
  bool dump_ir = false;
  // Passes to leave out, by name, for tests.
  std::vector<std::string> disabled_passes;
  // False gives every value memory of its own, which tests compare with.
  bool shares_memory = true;
  // Leaves room for the code in a file of 2 GiB. Tests lower it.
  double most_weight_bytes = 1.8e9;

  bool MayStoreHalves() const {
    return weights == WeightType::kF16 ||
           std::ranges::count(layer_weights, WeightType::kF16,
                              &LayerWeights::type) > 0;
  }
};

}  // namespace rnnvm::compiler

#endif  // RNNVM_COMPILER_OPTIONS_H_
