#include "compiler/import/amp/stream.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "compiler/import/common/shape_ops.h"
#include "compiler/passes/state_names.h"

namespace rnnvm::compiler::amp {
namespace {

// Constant folding has no kernel for a whole layer, and steps would be nodes.
struct ScalarLstm {
  std::vector<float> weights;  // [4 H, inputs + H]
  std::vector<float> bias;
  std::vector<float> h;
  std::vector<float> c;

  void Step(std::vector<float> x) {
    x.insert(x.end(), h.begin(), h.end());
    for (size_t unit = 0; unit < h.size(); ++unit) {
      const auto sum = [&](size_t gate) {
        const size_t row = gate * h.size() + unit;
        return std::inner_product(x.begin(), x.end(), &weights[row * x.size()],
                                  bias[row]);
      };
      const auto sigmoid = [&](size_t gate) {
        return 1 / (1 + std::exp(-sum(gate)));
      };
      c[unit] = sigmoid(1) * c[unit] + sigmoid(0) * std::tanh(sum(2));
      h[unit] = sigmoid(3) * std::tanh(c[unit]);
    }
  }
};

bool EqualButForRounding(float x, float y) {
  return std::abs(x - y) <= 2e-7f * (1 + std::abs(x));
}

}  // namespace

void FeedSilence(Builder& b, std::vector<ir::RecurrentLayer>& stack,
                 int64_t frames) {
  const auto floats = [](Value x) {
    return x.AsFloats().value_or(std::vector<float>());
  };
  std::vector<ScalarLstm> cells;
  for (const ir::RecurrentLayer& layer : stack) {
    cells.push_back(
        {floats(b.Concat({layer.input_weights, layer.hidden_weights}, 1)),
         floats(layer.input_bias), floats(layer.initial_h),
         floats(layer.initial_c)});
  }
  if (!b.ok()) return;
  const std::vector<float> silence(
      stack[0].input_weights.dim(1).constant_term());
  // Most models are saved at rest, so this looks for that now and then.
  constexpr int64_t kInterval = 250;
  std::vector<float> earlier;
  int64_t products_left = int64_t{1} << 31;
  for (int64_t frame = 0; frame < frames; ++frame) {
    if (products_left < 0) {
      b.Refuse(
          "it does not come to rest in silence within the limit of 2^31 "
          "multiplications. Use a smaller model.");
      return;
    }
    std::vector<float> state;
    for (size_t k = 0; k < cells.size(); ++k) {
      cells[k].Step(k == 0 ? silence : cells[k - 1].h);
      // A cell's activations cost about as much as this many products.
      products_left -= static_cast<int64_t>(cells[k].weights.size() +
                                            100 * cells[k].h.size());
      state.insert(state.end(), cells[k].c.begin(), cells[k].c.end());
    }
    if (frame % kInterval != 0) continue;
    if (std::ranges::equal(state, earlier, EqualButForRounding)) break;
    earlier = std::move(state);
    b.graph().poll_interrupt();
  }
  for (size_t k = 0; k < cells.size(); ++k) {
    const auto size = static_cast<int64_t>(cells[k].h.size());
    stack[k].initial_h = b.Floats({size}, cells[k].h);
    stack[k].initial_c = b.Floats({size}, cells[k].c);
  }
}

Value Stream::Build(const Network& network, Value x, bool after_silence) {
  is_silent_ = true;
  if (after_silence) network(*this, b.Full({1, 1, x.dim(2)}, 0));
  is_silent_ = false;
  return network(*this, x);
}

bool Stream::Enter(const std::string& layer) {
  // A layer makes about this many nodes.
  constexpr int64_t kNodes = 100;
  b.SetSource(layer);
  return budget_.Spend(b, kNodes) && b.ok();
}

Value Stream::Recall(const char* role, Value initial, const Shape& shape) {
  if (!initial) initial = b.Scalar(0);
  if (is_silent_ || leaves_state_) return b.BroadcastTo(initial, shape);
  return b.AddState(passes::StateName(b.source(), role), initial, shape);
}

Value Stream::Convolve(Value x, Value weights, Value bias, int64_t dilation,
                       int64_t groups) {
  if (is_silent_) dilation = 1;  // All frames are alike, so few need folding.
  const Expr reach = (weights.dim(2) - 1) * dilation;
  if (reach != 0) {
    // In silence, a convolution's input has always been what it is now.
    Value resting;
    if (is_silent_) {
      resting = resting_inputs_.emplace_back(b.Reshape(x, {x.dim(2)}));
    } else if (!resting_inputs_.empty()) {
      resting = resting_inputs_.front();
      resting_inputs_.pop_front();
    }
    const Value history =
        Recall("history", resting, {x.dim(0), reach, x.dim(2)});
    const Expr frames = x.dim(1);
    x = b.Concat({history, x}, 1);
    b.SetNextState(history, b.Narrow(x, 1, frames, reach));
  }
  return SwapAxes(b,
                  b.Conv(SwapAxes(b, x, 1, 2), weights, bias, groups,
                         {.dilations = {dilation}}),
                  1, 2);
}

Value Stream::Recur(ir::RecurrentLayer layer, Value x) {
  const Shape shape = {x.dim(0), layer.hidden_weights.dim(1)};
  layer.x = SwapAxes(b, x, 0, 1);
  layer.initial_h = Recall("h", layer.initial_h, shape);
  if (layer.kind == cell::kLstm)
    layer.initial_c = Recall("c", layer.initial_c, shape);
  const auto [y, h, c] = b.Recurrence(layer);
  b.SetNextState(layer.initial_h, h);
  if (c) b.SetNextState(layer.initial_c, c);
  return SwapAxes(b, y, 0, 1);
}

}  // namespace rnnvm::compiler::amp
