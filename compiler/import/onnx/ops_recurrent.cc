// LSTM, GRU and RNN.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/onnx/operators.h"

namespace rnnvm::compiler::onnx {
namespace {

enum Inputs : uint8_t {
  kX,
  kW,
  kR,
  kB,
  kLengths,
  kInitialH,
  kInitialC,
  kPeepholes,
  kWScale,
  kWZeroPoint,
  kRScale,
  kRZeroPoint
};
enum class Direction : uint8_t { kForward, kReverse, kBoth };

constexpr std::array<ActivationDefaults, 11> kActivations = {
    {{ActivationKind::kRelu},
     {ActivationKind::kTanh},
     {ActivationKind::kSigmoid},
     {ActivationKind::kAffine, 1, 0},
     {ActivationKind::kLeakyRelu, 0.01f},
     {ActivationKind::kThresholdedRelu, 1},
     {ActivationKind::kScaledTanh, 1, 1},
     {ActivationKind::kHardSigmoid, 0.2f, 0.5f},
     {ActivationKind::kElu, 1},
     {ActivationKind::kSoftsign},
     {ActivationKind::kSoftplus}}};

// Each activation that takes an alpha or a beta uses up the next of the list.
std::vector<Activation> ReadActivations(NodeContext& n) {
  const std::vector<float> alphas = n.Floats("activation_alpha");
  const std::vector<float> betas = n.Floats("activation_beta");
  size_t next_alpha = 0;
  size_t next_beta = 0;
  const auto take = [](std::optional<float> fallback,
                       const std::vector<float>& list, size_t& next) {
    return fallback && next < list.size() ? list[next++] : fallback.value_or(0);
  };
  std::vector<Activation> activations;
  for (const std::string& name : n.Strings("activations")) {
    const ActivationDefaults* found = FindActivation(name);
    if (found == nullptr) {
      Refuse(n.b, "'", name, "' is not an activation that ONNX defines");
      return {};
    }
    activations.push_back({found->kind, take(found->alpha, alphas, next_alpha),
                           take(found->beta, betas, next_beta)});
  }
  return activations;
}

std::vector<Activation> ActivationsOf(Builder& b,
                                      const std::vector<Activation>& all,
                                      cell::Kind kind, int direction,
                                      int directions) {
  if (all.empty()) return {};
  const int each = kind == cell::kRnn ? 1 : cell::IsLstm(kind) ? 3 : 2;
  // RNN's default list has two entries even for one direction.
  if (kind != cell::kRnn || all.size() != 2)
    b.CheckEqual(all.size(), each * directions, "the number of activations");
  if (!b.ok()) return {};
  return {all.begin() + each * direction, all.begin() + each * (direction + 1)};
}

// Takes the blocks of `hidden` rows in the given order.
Value Reorder(Builder& b, Value rows, const std::vector<int>& order,
              const Expr& hidden) {
  Values blocks;
  for (const int block : order)
    blocks.push_back(b.Narrow(rows, 0, hidden * block, hidden));
  return b.Concat(blocks, 0);
}

// ONNX has i, o, f, c and z, r, h; the IR has PyTorch's order.
std::vector<int> GateOrder(cell::Kind kind) {
  if (kind == cell::kRnn) return {0};
  return cell::IsLstm(kind) ? std::vector{0, 2, 3, 1} : std::vector{1, 0, 2};
}

void CheckShape(Builder& b, Value x, const Shape& shape,
                const std::string& role) {
  if (!x || !RequireRank(b, x, shape.size(), role)) return;
  for (int axis = 0; axis < shape.size(); ++axis) {
    b.CheckEqual(x.dim(axis), shape[axis],
                 absl::StrCat("size ", axis, " of ", role));
  }
}

// A node's tensors, checked, with the direction first and time before batch.
struct Operands {
  Value x, w, r, bias, lengths, initial_h, initial_c, peepholes;
  Expr hidden;
};

Operands ReadOperands(NodeContext& n, cell::Kind kind, Value w, Value r,
                      int directions, bool batch_first) {
  Builder& b = n.b;
  const auto optional_for_lstm = [&](int index) {
    return cell::IsLstm(kind) ? n.OptionalInput(index) : Value();
  };
  Operands in{n.Input(kX, "X"),
              w,
              r,
              n.OptionalInput(kB),
              n.OptionalInput(kLengths),
              n.OptionalInput(kInitialH),
              optional_for_lstm(kInitialC),
              optional_for_lstm(kPeepholes),
              r.dim(2)};
  if (!RequireRank(b, in.x, 3, "X") || !RequireRank(b, w, 3, "W") ||
      !RequireRank(b, r, 3, "R"))
    return in;
  for (Value* value : {&in.x, &in.initial_h, &in.initial_c}) {
    if (*value && batch_first) *value = SwapAxes(b, *value, 0, 1);
  }
  for (Value* state : {&in.initial_h, &in.initial_c}) {
    // An export freezes the batch size of zeros, though nothing depends on it.
    if (state->rank() == 3 && state->AsUniform() == 0.0f &&
        !in.x.dim(1).IsConstant())
      *state = b.Full({state->dim(0), in.x.dim(1), state->dim(2)}, 0);
  }
  if (n.Has("hidden_size"))
    b.CheckEqual(n.Int("hidden_size"), in.hidden, "hidden_size");
  const Expr rows = in.hidden * cell::GateCount(kind);
  b.CheckEqual(w.dim(0), directions, "the number of directions in W");
  b.CheckEqual(in.x.dim(2), w.dim(2), "the feature size of X");
  CheckShape(b, w, {directions, rows, w.dim(2)}, "W");
  CheckShape(b, r, {directions, rows, in.hidden}, "R");
  CheckShape(b, in.bias, {directions, 2 * rows}, "B");
  CheckShape(b, in.lengths, {in.x.dim(1)}, "sequence_lens");
  CheckShape(b, in.initial_h, {directions, in.x.dim(1), in.hidden},
             "initial_h");
  CheckShape(b, in.initial_c, {directions, in.x.dim(1), in.hidden},
             "initial_c");
  CheckShape(b, in.peepholes, {directions, 3 * in.hidden}, "P");
  return in;
}

ir::RecurrentLayer LayerOf(Builder& b, const Operands& in, cell::Kind kind,
                           int direction) {
  const auto own = [&](Value all) {
    return all ? b.Select(all, 0, direction) : Value();
  };
  const auto gates = [&](Value rows) {
    return Reorder(b, rows, GateOrder(kind), in.hidden);
  };
  ir::RecurrentLayer layer{.kind = kind,
                           .x = in.x,
                           .input_weights = gates(own(in.w)),
                           .hidden_weights = gates(own(in.r)),
                           .lengths = in.lengths,
                           .initial_h = own(in.initial_h),
                           .initial_c = own(in.initial_c)};
  if (in.bias) {
    const Expr rows = in.w.dim(1);
    layer.input_bias = gates(b.Narrow(own(in.bias), 0, 0, rows));
    layer.hidden_bias = gates(b.Narrow(own(in.bias), 0, rows, rows));
  }
  if (in.peepholes)
    layer.peepholes = b.Reshape(
        Reorder(b, own(in.peepholes), {0, 2, 1}, in.hidden), {3, in.hidden});
  return layer;
}

Items Recur(NodeContext& n, cell::Kind kind, Value w, Value r) {
  Builder& b = n.b;
  n.Ignore("output_sequence");  // Before opset 7 it said whether Y is wanted.
  const auto way = static_cast<Direction>(
      n.Choice("direction", {"forward", "reverse", "bidirectional"}));
  const int directions = way == Direction::kBoth ? 2 : 1;
  const int64_t layout = n.Int("layout", 0);
  if (layout != 0 && layout != 1) return b.Refuse("layout must be 0 or 1");
  const float clip = n.Float("clip", kInfinity);
  if (!(clip > 0)) return b.Refuse("clip must be positive");
  const std::vector<Activation> activations = ReadActivations(n);
  const Operands in = ReadOperands(n, kind, w, r, directions, layout == 1);

  Values y, h, c;
  for (int direction = 0; direction < directions && b.ok(); ++direction) {
    ir::RecurrentLayer layer = LayerOf(b, in, kind, direction);
    layer.reverse = way == Direction::kReverse || direction == 1;
    layer.activations =
        ActivationsOf(b, activations, kind, direction, directions);
    layer.clip = clip;
    const ir::RecurrentResult result = b.Recurrence(layer);
    y.push_back(result.y);
    h.push_back(result.h);
    c.push_back(result.c);
  }
  // Exporters follow this with a transpose and reshape that cancel this layout.
  const Value all = b.Reshape(
      b.Concat(y, 2), {in.x.dim(0), in.x.dim(1), directions, in.hidden});
  const Value sequence =
      layout == 1 ? SwapAxes(b, all, 0, 1) : SwapAxes(b, all, 1, 2);
  return Values{sequence, b.Stack(h, layout),
                cell::IsLstm(kind) ? b.Stack(c, layout) : Value()};
}

Items Recur(NodeContext& n, cell::Kind kind) {
  const Value w = n.Input(kW, "W");
  return Recur(n, kind, w, n.Input(kR, "R"));
}

cell::Kind LstmKind(NodeContext& n) {
  return n.Flag("input_forget") ? cell::kLstmCoupled : cell::kLstm;
}

// Its weights are transposed, with a scale for each direction or each gate row.
Items DynamicQuantizeLstm(NodeContext& n) {
  n.b.graph().is_quantized = true;
  const auto weights = [&](int index, int scale, int zero_point) {
    const auto parameter = [&](int at) {
      const Value value = n.Input(at);
      return value.rank() == 2 ? n.b.Unsqueeze(value, 1) : value;
    };
    const Value factor = parameter(scale);
    return SwapAxes(
        n.b, Dequantize(n.b, n.Input(index), factor, parameter(zero_point), 0),
        1, 2);
  };
  const Value w = weights(kW, kWScale, kWZeroPoint);
  return Recur(n, LstmKind(n), w, weights(kR, kRScale, kRZeroPoint));
}

}  // namespace

const ActivationDefaults* FindActivation(const std::string& name) {
  for (const ActivationDefaults& known : kActivations) {
    if (absl::AsciiStrToLower(name) ==
        absl::AsciiStrToLower(kActivationNames[static_cast<int>(known.kind)]))
      return &known;
  }
  return nullptr;
}

void AddRecurrentOperators(OperatorTable& table) {
  table["GRU"] = [](NodeContext& n) {
    return Recur(
        n, n.Flag("linear_before_reset") ? cell::kGru : cell::kGruResetBefore);
  };
  table["LSTM"] = [](NodeContext& n) { return Recur(n, LstmKind(n)); };
  table["RNN"] = [](NodeContext& n) { return Recur(n, cell::kRnn); };
  table["com.microsoft.DynamicQuantizeLSTM"] = DynamicQuantizeLstm;
}

}  // namespace rnnvm::compiler::onnx
