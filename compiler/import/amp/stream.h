// Layers that remember earlier calls. All work on x[B, T, channels].

#ifndef RNNVM_COMPILER_IMPORT_AMP_STREAM_H_
#define RNNVM_COMPILER_IMPORT_AMP_STREAM_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "compiler/import/common/ir_names.h"
#include "compiler/import/common/limits.h"

namespace rnnvm::compiler::amp {

class Stream {
 public:
  // It may be called twice, and must call the same layers each time.
  using Network = std::function<Value(Stream&, Value x)>;

  // With `leaves_state`, each call starts afresh, and --stream adds the state.
  Stream(Builder& builder, bool leaves_state)
      : b(builder), leaves_state_(leaves_state) {}

  // With `after_silence`, each convolution starts from what endless zeros would
  // have left in it. The network must then have no recurrent layer.
  Value Build(const Network& network, Value x, bool after_silence);

  // Causal, with weights[out, in / groups, taps]. `bias` may be null.
  Value Convolve(Value x, Value weights, Value bias, int64_t dilation = 1,
                 int64_t groups = 1);
  // The layer's initial state, if it has one, is a vector for every row.
  Value Recur(ir::RecurrentLayer layer, Value x);
  // Names the layer for messages. False if the model has failed or is too
  // large.
  bool Enter(const std::string& layer);

  Builder& b;

 private:
  // A new state tensor, which starts as `initial` or else as zeros.
  Value Recall(const char* role, Value initial, const Shape& shape);

  bool leaves_state_;
  bool is_silent_ = false;  // The network is being run on constant zeros.
  std::deque<Value> resting_inputs_;  // Of the convolutions, in their order.
  WorkBudget budget_;
};

// Moves the initial states of a stack of LSTMs on by `frames` of silence. Their
// weights and states are constants, and they have only an input bias.
void FeedSilence(Builder& b, std::vector<ir::RecurrentLayer>& stack,
                 int64_t frames);

}  // namespace rnnvm::compiler::amp

#endif  // RNNVM_COMPILER_IMPORT_AMP_STREAM_H_
