// Recurrent layers, their cells, and packed sequences.

#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>
#include <utility>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/eval/packed.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/unsupported.h"

namespace rnnvm::compiler::torch {
namespace {

// A layer with only its kind and its activation set.
using Prototype = ir::RecurrentLayer;

// The tensors of a list, in which quantized layers nest theirs in tuples.
void CollectWeights(Heap& heap, const Objects& items, Values& weights) {
  for (const Object& item : items) {
    if (const auto* tuple = item.As<Tuple>()) {
      CollectWeights(heap, *tuple->items, weights);
    } else {
      weights.push_back(item.Is<None>() ? Value() : ToValue(heap, item));
    }
  }
}

// {h} or {h, c}.
Values ReadState(Call& call, int position, cell::Kind kind) {
  if (!cell::IsLstm(kind)) return {call.TensorAt(position, "hx")};
  Values state;
  CollectWeights(call.heap, call.ItemsAt(position, "hx"), state);
  call.b.CheckEqual(state.size(), 2, "the number of tensors in the state");
  state.resize(2);
  return state;
}

// One direction's row of a state. Zeros are left out, since an export freezes
// their batch size even though nothing depends on it.
Value InitialState(Builder& b, Value state, int64_t row) {
  if (state.AsUniform() != 0) return b.Select(state, 0, row);
  ForgetZeros(b, state);
  return {};
}

struct StackOptions {
  int64_t layers = 1;
  int directions = 1;
  bool has_biases = true;
};

// Returns {y, h} or {y, h, c}, for x[T, B, I].
Values RunStack(Builder& b, ir::RecurrentLayer layer, const Values& state,
                const Values& weights, const StackOptions& stack) {
  const int64_t rows = stack.layers * stack.directions;
  const size_t plain = stack.has_biases ? 4 : 2;
  const bool projects =
      cell::IsLstm(layer.kind) && weights.size() == rows * (plain + 1);
  if (!projects)
    b.CheckEqual(weights.size(), rows * plain, "the number of weight tensors");
  for (const Value tensor : state) {
    if (RequireRank(b, tensor, 3, "the initial state"))
      b.CheckEqual(tensor.dim(0), rows,
                   "the initial state's number of layers and directions");
  }
  Values ys, hs, cs;
  for (int64_t row = 0; row < rows && b.ok(); ++row) {
    const Value* own = &weights[row * (plain + projects)];
    layer.reverse = row % stack.directions == 1;
    layer.input_weights = own[0];
    layer.hidden_weights = own[1];
    if (stack.has_biases)
      std::tie(layer.input_bias, layer.hidden_bias) = std::pair(own[2], own[3]);
    if (projects) layer.projection = own[plain];
    layer.initial_h = InitialState(b, state[0], row);
    if (state.size() > 1) layer.initial_c = InitialState(b, state[1], row);
    const ir::RecurrentResult result = b.Recurrence(layer);
    ys.push_back(result.y);
    hs.push_back(result.h);
    cs.push_back(result.c);
    if (ys.size() == stack.directions)
      layer.x = b.Concat(std::exchange(ys, {}), 2);
  }
  Values results = {layer.x, b.Stack(hs, 0)};
  if (state.size() > 1) results.push_back(b.Stack(cs, 0));
  return results;
}

// PyTorch computes time-major, and returns a transposed view.
Object BatchFirst(Heap& heap, Value time_major) {
  if (!heap.b.ok()) return None();
  ir::ViewSpec spec = ir::ViewSpec::Identity(time_major.shape());
  std::swap(spec.axes[0], spec.axes[1]);
  return heap.View(heap.NewTensor(time_major), spec);
}

// Argument 0 as packed data whose batch sizes are argument 1.
Packed ReadPacked(Call& call) {
  const Object data = call.Get(0);
  const Object batch_sizes = call.Get(1);
  const auto* layout = batch_sizes.As<Packed>();
  if (layout == nullptr) {
    call.b.Refuse(
        "a PackedSequence must be made inside the model. Pass the padded "
        "tensor and the lengths, and call pack_padded_sequence in forward.");
    return {};
  }
  if (const auto* packed = data.As<Packed>();
      packed && packed->padded && packed->lengths == layout->lengths)
    return *packed;
  return Repad(call.b, ToValue(call.heap, data), *layout);
}

Lowering Layer(const Prototype& prototype, bool quantized = false) {
  return [=](Call& call) -> Object {
    Builder& b = call.b;
    // The packed overload has batch_sizes second, and no batch_first.
    const bool is_packed = call.Get(3).Is<List>();
    const int hx = is_packed ? 2 : 1;
    const Values state = ReadState(call, hx, prototype.kind);
    Values weights;
    CollectWeights(call.heap, call.ItemsAt(hx + 1, "params"), weights);
    // Quantized weights always come with their biases, which may be None.
    const StackOptions stack{
        .layers = call.Integer(hx + 3, "num_layers"),
        .directions = call.Flag(hx + 6, "bidirectional") ? 2 : 1,
        .has_biases = call.Flag(hx + 2, "has_biases") || quantized};
    if (stack.layers < 1 || stack.layers > weights.size())
      return b.Fail(
          "the weights of some layers are missing. Save the model again.");
    const bool drops = call.Number(hx + 4, "dropout") != 0 && stack.layers > 1;
    if (call.Flag(hx + 5, "train") && drops)
      return RefuseTraining(call.heap, "the layer's dropout");
    const bool batch_first = !is_packed && call.Flag(8, "batch_first");
    if (quantized) call.IgnoreFrom(9);  // They say how the weights were stored.

    Packed packed = is_packed ? ReadPacked(call) : Packed{call.Input()};
    if (!RequireRank(b, packed.padded, 3, "the input")) return None();
    ir::RecurrentLayer layer = prototype;
    layer.x = batch_first ? SwapAxes(b, packed.padded, 0, 1) : packed.padded;
    layer.lengths = packed.lengths;
    const Values values = RunStack(b, layer, state, weights, stack);
    Objects results(values.begin(), values.end());
    packed.padded = values[0];
    packed.is_zero_padded = true;
    packed.storage.reset();
    if (is_packed) results[0] = packed;
    if (batch_first) results[0] = BatchFirst(call.heap, values[0]);
    return Tuple(std::move(results));
  };
}

// A quantized cell takes (weights, bias) for each matrix. Its bias arguments
// are stale copies, which PyTorch does not use either.
Lowering OneStep(const Prototype& prototype) {
  return [prototype](Call& call) -> Object {
    Builder& b = call.b;
    const Values state = ReadState(call, 1, prototype.kind);
    const auto affine = [&](int position, const char* weights,
                            const char* bias) {
      Values pair;
      CollectWeights(
          call.heap,
          {call.Get(position, weights), call.Get(position + 2, bias)}, pair);
      pair.resize(2);
      return std::pair(pair[0], pair[1]);
    };
    ir::RecurrentLayer layer = prototype;
    RequireRank(b, call.Input(), 2, "the input");
    layer.x = b.Unsqueeze(call.Input(), 0);
    std::tie(layer.input_weights, layer.input_bias) = affine(2, "w_ih", "b_ih");
    std::tie(layer.hidden_weights, layer.hidden_bias) =
        affine(3, "w_hh", "b_hh");
    layer.initial_h = state[0];
    if (state.size() > 1) layer.initial_c = state[1];
    const ir::RecurrentResult result = b.Recurrence(layer);
    if (state.size() == 1) return result.h;
    return Tuple({result.h, result.c});
  };
}

Object PackPadded(Call& call) {
  const Value x = call.Input();
  const Packed data =
      Pack(call.b, call.Flag(2, "batch_first") ? SwapAxes(call.b, x, 0, 1) : x,
           call.TensorAt(1, "lengths"));
  Packed batch_sizes = data;
  batch_sizes.padded = {};
  return Tuple({data, batch_sizes});
}

Object PadPacked(Call& call) {
  const Packed packed = ReadPacked(call);
  const Expr total = call.Size(4, "total_length");
  const Expr steps =
      call.b.Decide(Less(total, 0)).value_or(false) ? packed.longest : total;
  const Value padded =
      Unpack(call.b, packed, steps, call.Number(3, "padding_value"));
  return Tuple(
      {call.Flag(2, "batch_first") ? BatchFirst(call.heap, padded) : padded,
       packed.lengths});
}

Value PadSequence(Call& call) {
  Builder& b = call.b;
  const Sequence given = call.Tensors(0, "sequences");
  Expr longest = 0;
  for (const Sequence::Piece& piece : given.pieces)
    longest = Max(longest, piece.value.dim(piece.is_stacked));
  const bool pads_front = call.String(3, "padding_side", "right") == "left";
  Sequence padded;
  for (const auto& [x, is_stacked] : given.pieces) {
    const Shape none(x.rank());
    const Shape amounts =
        Replaced(none, is_stacked, is_stacked, {longest - x.dim(is_stacked)});
    const Value fill = Like(b, x, call.Number(2, "padding_value", 0));
    padded.pieces.push_back({b.Pad(x, pads_front ? amounts : none,
                                   pads_front ? none : amounts, fill),
                             is_stacked});
  }
  return padded.Stack(b, call.Flag(1, "batch_first") ? 0 : 1);
}

}  // namespace

void AddRecurrentOperators(OperatorTable& table) {
  const std::map<std::string, Prototype> prototypes = {
      {"gru", {.kind = cell::kGru}},
      {"lstm", {.kind = cell::kLstm}},
      {"rnn_tanh", {.kind = cell::kRnn}},
      {"rnn_relu",
       {.kind = cell::kRnn, .activations = {{ActivationKind::kRelu}}}}};
  for (const auto& [name, prototype] : prototypes) {
    table[name] = Layer(prototype);
    table[name + "_cell"] =
        table["quantized::quantized_" + name + "_cell_dynamic"] =
            OneStep(prototype);
    if (prototype.kind != cell::kRnn)
      table["quantized_" + name] = Layer(prototype, /*quantized=*/true);
  }
  table["_pack_padded_sequence"] = PackPadded;
  table["_pad_packed_sequence"] = PadPacked;
  table["pad_sequence"] = PadSequence;
}

}  // namespace rnnvm::compiler::torch
