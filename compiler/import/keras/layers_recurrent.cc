// Recurrent layers, and the wrappers Bidirectional and TimeDistributed.

#include <utility>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/keras/cells.h"
#include "compiler/import/keras/windows.h"

namespace rnnvm::compiler::keras {
namespace {

// The mask of a sequence that one of these layers returns.
Value PassedMask(Call& c, Value mask) {
  if (!mask || !c.Since(3, 16)) return mask;
  c.b.Warn(absl::StrCat(
      c.layer.Describe(),
      " does not pass its mask on, because it does not in Keras 3.16, which "
      "saved it. Later layers see the padding."));
  return {};
}

// The sequence with the mask that applies to it, and then any initial state.
Tensors SequenceAndState(Call& c) {
  Tensors all = c.inputs;
  const Tensors state = c.TensorsIn(c.Argument(1, {"initial_state"}));
  // Keras 3 finds the mask by itself only if there is one tensor argument.
  if (c.Since(3) && !state.empty() && !c.TensorIn(c.config.Get("mask")).value)
    all[0].mask = {};
  if (all.size() == 1) all.insert(all.end(), state.begin(), state.end());
  return all;
}

std::optional<cell::Kind> KindOf(const Layer& layer) {
  for (const auto& [name, kind] : {std::pair{"LSTM", cell::kLstm},
                                   {"GRU", cell::kGru},
                                   {"SimpleRNN", cell::kRnn}}) {
    if (layer.type == name || layer.type == absl::StrCat(name, "Cell") ||
        layer.type == absl::StrCat("CuDNN", name))
      return kind;
  }
  return std::nullopt;
}

// One call of a recurrent layer. Stacked cells run one after the other, each
// over the whole sequence.
class RecurrentCall {
 public:
  // `spatial` counts the axes that a ConvLSTM convolves, and is 0 otherwise.
  RecurrentCall(Call& c, int spatial)
      : c_(c),
        b_(c.b),
        spatial_(spatial),
        given_(SequenceAndState(c)),
        is_stateful_(c.config.Flag("stateful")),
        is_time_major_(c.config.Flag("time_major")),
        has_channels_first_(spatial > 0 && HasChannelsFirst(c)) {}

  Tensors Lower() {
    c_.config.Ignore({"unroll", "use_cudnn", "enable_caching_device"});
    c_.config.RequireOff({"num_constants"});
    if (is_stateful_ &&
        (given_.size() > 1 ||
         !c_.context.stateful_layers.insert(&c_.layer).second)) {
      return b_.Refuse(
          "a stateful layer must be called once, and without initial_state. "
          "Use return_state and --state instead.");
    }
    const Value mask = given_[0].mask;
    if (mask) RequireRank(b_, mask, 2, "the mask");
    steps_ = {.x = Inward(SwapTime(c_.Input()), 2),
              .mask = mask ? SwapTime(mask) : mask,
              .reverse = c_.config.Flag("go_backwards"),
              .zeroes_masked = c_.config.Flag("zero_output_for_mask")};
    RunCells(c_);
    if (given_.size() > 1)
      b_.CheckEqual(given_.size() - 1, state_.size(),
                    "the number of initial states");
    if (!b_.ok()) return Value();

    Tensors results;
    if (c_.config.Flag("return_sequences")) {
      const Value y = steps_.reverse ? b_.Flip(steps_.x, 0) : steps_.x;
      results = {{SwapTime(Outward(y, 2)), PassedMask(c_, c_.inputs[0].mask)}};
    } else {
      results = Outward(LastOutput(), 1);
    }
    if (c_.config.Flag("return_state")) {
      for (const Value state : state_) results.push_back({Outward(state, 1)});
    }
    return results;
  }

 private:
  Value SwapTime(Value x) { return is_time_major_ ? x : SwapAxes(b_, x, 0, 1); }
  // Cells have their channels last.
  Value Inward(Value x, int channels) {
    return has_channels_first_ ? b_.MoveAxis(x, channels, -1) : x;
  }
  Value Outward(Value x, int channels) {
    return has_channels_first_ ? b_.MoveAxis(x, -1, channels) : x;
  }

  void RunCells(Call& c) {
    const Layer& layer = c.layer;
    if (spatial_ > 0) return Run(ReadConvolutionalCell(c, spatial_, steps_));
    if (const auto kind = KindOf(layer))
      return Run(ReadDenseCell(c, *kind, steps_));
    c.config.Ignore({"cell", "cells"});
    if (layer.type == "StackedRNNCells" && !c.Since(2, 3) &&
        (given_.size() > 1 || c_.config.Flag("return_state")))
      b_.Refuse(
          "the order of its states is uncertain. Save it with Keras 2.3 or "
          "later.");
    if (layer.children.empty()) b_.Refuse("it is not a recurrent cell");
    const Arguments none;
    for (const Layer* child : layer.children) {
      Call inner(c.context, *child, none);
      if (FindLowering(*child) == nullptr) b_.Refuse(WhyUnsupported(*child));
      if (!b_.ok()) return;
      RunCells(inner);
      inner.Finish();
    }
  }

  Value InitialState(const Cell& cell, size_t index, const char* role) {
    if (is_stateful_) {
      return b_.AddState(absl::StrCat(c_.layer.name, ".", role), b_.Scalar(0),
                         cell.state_shape);
    }
    if (index + 1 >= given_.size()) return b_.Full(cell.state_shape, 0);
    const Value state =
        Inward(b_.Cast(given_[index + 1].value, DType::kF32), 1);
    return WithShape(b_, state, cell.state_shape, "the initial state");
  }

  void Run(const Cell& cell) {
    Values initial;
    for (int k = 0; k < cell.state_count; ++k)
      initial.push_back(
          InitialState(cell, state_.size() + k, k == 0 ? "h" : "c"));
    if (!b_.ok()) return;
    const Unrolled result = cell.run(initial);
    if (!b_.ok()) return;
    for (size_t k = 0; k < initial.size() && is_stateful_; ++k)
      b_.SetNextState(initial[k], result.state[k]);
    state_.insert(state_.end(), result.state.begin(), result.state.end());
    steps_.x = result.y;
    last_h_ = result.state[0];
  }

  // The final h serves unless a mask can make the output zero while h is not.
  Value LastOutput() {
    if (!steps_.mask ||
        !(steps_.zeroes_masked || is_stateful_ || given_.size() > 1))
      return last_h_;
    return b_.Select(steps_.x, 0, steps_.reverse ? 0 : -1);
  }

  Call& c_;
  Builder& b_;
  int spatial_;
  Tensors given_;
  bool is_stateful_;
  bool is_time_major_;
  bool has_channels_first_;
  Steps steps_;
  Values state_;
  Value last_h_;
};

Tensors Recurrent(Call& c, int spatial) {
  return RecurrentCall(c, spatial).Lower();
}

Tensors Bidirectional(Call& c) {
  Builder& b = c.b;
  c.config.Ignore({"layer", "backward_layer"});
  c.config.RequireOff({"num_constants"});
  const Tensors given = SequenceAndState(c);
  const Json& settings = c.layer.children[0]->config;
  const bool is_sequence = Member(settings, "return_sequences") == true;
  const auto direction = [&](int side) {
    const auto middle = given.begin() + 1 + (given.size() - 1) / 2;
    Tensors inputs = {given[0]};
    inputs.insert(inputs.end(), side == 0 ? given.begin() + 1 : middle,
                  side == 0 ? middle : given.end());
    Arguments arguments = Arguments::Of(inputs);
    arguments.named["zero_output_for_mask"] = is_sequence;
    return Apply(c.context, *c.layer.children[side], arguments);
  };
  const Tensors forward = direction(0);
  const Tensors backward = direction(1);
  const Value ahead = forward[0].value;
  Value back = backward[0].value;
  if (is_sequence)
    back = b.Flip(back, Member(settings, "time_major") == true ? 0 : 1);

  enum Mode : uint8_t { kConcat, kSum, kAverage, kProduct };
  const int mode =
      c.config.Choice("merge_mode", {"concat", "sum", "ave", "mul"});
  Tensors results;
  if (!c.config.Has("merge_mode")) {
    results = {{ahead}, {back}};
  } else if (mode == kConcat) {
    results = b.Concat({ahead, back}, -1);
  } else if (mode == kProduct) {
    results = b.Mul(ahead, back);
  } else {
    results = Scale(b, b.Add(ahead, back), mode == kAverage ? 0.5 : 1);
  }
  for (Masked& result : results)
    result.mask = is_sequence && !c.Since(3, 16) ? c.inputs[0].mask : Value();
  results.insert(results.end(), forward.begin() + 1, forward.end());
  results.insert(results.end(), backward.begin() + 1, backward.end());
  return results;
}

Tensors TimeDistributed(Call& c) {
  Builder& b = c.b;
  c.config.Ignore({"layer"});
  const Masked outer = c.inputs[0];
  Tensors merged;
  for (const auto& [value, mask, identity] : c.inputs) {
    if (value.rank() < 2)
      return b.Fail("the input needs a batch and a time axis");
    merged.push_back({MergeAxes(b, value, 0, 1),
                      mask.rank() > 2 ? MergeAxes(b, mask, 0, 1) : Value()});
  }
  const size_t states = b.graph().states.size();
  Tensors results =
      Apply(c.context, *c.layer.children[0], Arguments::Of(merged));
  if (b.graph().states.size() != states)
    return b.Refuse(
        "a stateful layer cannot be inside TimeDistributed. Move it out.");
  const auto split = [&](Value x) {
    return b.Reshape(
        x, Joined(SubShape(outer.value.shape(), 0, 2), SubShape(x.shape(), 1)));
  };
  for (auto& [value, mask, identity] : results) {
    value = split(value);
    if (c.Since(3) || !(mask || outer.mask)) {
      mask = PassedMask(c, outer.mask);
    } else {
      mask = mask ? split(mask)
                  : b.Reduce(reduce::kMax, outer.mask,
                             AxesBetween(2, outer.mask.rank()), false);
    }
  }
  return results;
}

}  // namespace

void AddRecurrentLayers(LayerTable& table) {
  for (const char* name : {"LSTM", "GRU", "SimpleRNN"})
    table[name] = {.lower = With(Recurrent, 0), .weights = 2};
  for (const char* name : {"CuDNNLSTM", "CuDNNGRU"})
    table[name] = {.lower = With(Recurrent, 0), .weights = 3};
  table["ConvLSTM1D"] = {.lower = With(Recurrent, 1), .weights = 2};
  table["ConvLSTM2D"] = {.lower = With(Recurrent, 2), .weights = 2};
  table["RNN"] = {With(Recurrent, 0)};
  const auto only_inside = [](Call& c) {
    return c.b.Refuse(
        "a cell is supported only inside keras.layers.RNN. Wrap it in one.");
  };
  for (const char* name : {"LSTMCell", "GRUCell", "SimpleRNNCell"})
    table[name] = {.lower = only_inside, .weights = 2};
  table["StackedRNNCells"] = {only_inside};
  table["Bidirectional"] = {Bidirectional};
  table["TimeDistributed"] = {TimeDistributed};
}

}  // namespace rnnvm::compiler::keras
