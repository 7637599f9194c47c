#include "compiler/import/keras/cells.h"

#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/keras_cell.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/keras/windows.h"

namespace rnnvm::compiler::keras {
namespace {

// Gives the next state from a step's input product and the state.
using StepFunction = std::function<Values(Value gx, const Values& state)>;

// The general form, for what the layer kernel cannot do. `gx` is [T, B, ...].
Unrolled LoopOverSteps(Builder& b, const Steps& steps, Value gx, Values carried,
                       const StepFunction& step) {
  const auto ordered = [&](Value x) {
    return x && steps.reverse ? b.Flip(x, 0) : x;
  };
  gx = ordered(gx);
  const Value mask = ordered(steps.mask);
  const size_t count = carried.size();
  const bool repeats = mask && !steps.zeroes_masked;
  if (repeats) carried.push_back(b.Full(carried[0].shape(), 0));
  if (!b.ok()) return {};
  ir::LoopResult result =
      b.Loop(gx.dim(0), 1, carried, [&](const Expr& t, const Values& now) {
        Values next = step(b.Select(gx, 0, t), now);
        Value y = next[0];
        if (mask) {
          const Value live = b.Select(mask, 0, t);
          y = KeepWhere(b, live, y, repeats ? now.back() : Value());
          for (size_t k = 0; k < count; ++k)
            next[k] = KeepWhere(b, live, next[k], now[k]);
        }
        if (repeats) next.push_back(y);
        return ir::LoopStep{.carried = next, .stacked = {y}};
      });
  if (!b.ok()) return {};
  result.carried.resize(count);
  return {ordered(result.stacked[0]), result.carried};
}

// Where each step of mask[B, T] goes when the live ones move to the front of
// their row, as indices [B, T, 2]. If a row has a masked step, its last
// position is then spare: it takes the masked inputs, and its output is zero.
// -1 means it.
class PackedPlaces {
 public:
  PackedPlaces(Builder& b, Value mask)
      : b_(b),
        live_(b.Cast(mask, DType::kI64)),
        seen_(b.CumulativeSum(live_, 1)) {}

  Value Own() const { return At(Shift(b_, b_.Mul(seen_, live_), -1)); }
  // For a masked step, that of the live step that ran before it.
  Value Latest(bool reverse) const {
    return At(reverse ? b_.Sub(seen_, live_) : Shift(b_, seen_, -1));
  }

 private:
  Value At(Value steps) const {
    const Value rows = b_.Unsqueeze(b_.Iota(steps.dim(0)), 1);
    return b_.Stack({b_.BroadcastTo(rows, steps.shape()), steps}, 2);
  }

  Builder& b_;
  Value live_;
  Value seen_;
};

// The kernel takes a mask as lengths. Steps are moved only in a call whose mask
// does more than pad the ends.
ir::RecurrentResult RunMasked(Builder& b, const Steps& steps,
                              ir::RecurrentLayer layer) {
  const auto swapped = [&](Value x) { return SwapAxes(b, x, 0, 1); };
  const Value mask = swapped(steps.mask);
  const Value x = swapped(steps.x);
  // Floats are summed with SIMD, and count exactly up to here.
  b.Check(LessEqual(mask.dim(1), 1 << 24),
          "a masked sequence has more than 2^24 steps. Split it.");
  const Value live = AsFloat(b, mask);
  const Value lengths = Sum(b, live, {1}, /*keep_axes=*/false);
  const Value rises =
      b.Map(Function::kRelu,
            {b.Sub(b.Slice(live, 1, 1, kOpenEnd), b.Slice(live, 1, 0, -1))});
  const Expr has_gaps =
      b.ToExpr(b.Cast(Sum(b, rises, {0, 1}, false), DType::kBool));
  const auto choose = [&](const auto& with_gaps, const auto& without) {
    const Values chosen = b.If(
        has_gaps, [&] { return Values{with_gaps()}; },
        [&] { return Values{without()}; });
    return b.ok() ? swapped(chosen[0]) : Value();
  };
  layer.x = choose(
      [&] {
        return b.ScatterNd(b.Full(x.shape(), 0), PackedPlaces(b, mask).Own(), x,
                           scatter::kAssign);
      },
      [&] { return x; });
  layer.lengths = b.Cast(lengths, DType::kI64);
  ir::RecurrentResult result = b.Recurrence(layer);
  const Value y = swapped(result.y);
  result.y = choose(
      [&] {
        const PackedPlaces places(b, mask);
        return b.GatherNd(y, steps.zeroes_masked
                                 ? places.Own()
                                 : places.Latest(steps.reverse));
      },
      [&] {
        if (steps.zeroes_masked || steps.reverse) return y;
        const Value last =
            KeepWhere(b, b.Cast(lengths, DType::kBool), result.h);
        return KeepWhere(b, mask, y, b.Unsqueeze(last, 1));
      });
  return result;
}

Values Gates(Builder& b, Value all, int count) {
  const int axis = all.rank() - 1;
  return Split(b, all, axis, Shape(count, FloorDiv(all.dim(axis), count)));
}

// The names of a cell's two activations.
struct CellFunctions {
  Json gate;
  Json candidate;
};

CellFunctions ReadFunctions(Call& c, bool is_cudnn) {
  c.config.Ignore(
      {"dropout", "recurrent_dropout", "unit_forget_bias", "implementation"});
  if (is_cudnn) return {"sigmoid", "tanh"};
  return {c.config.Get("recurrent_activation"), c.config.Get("activation")};
}

Values LstmStep(Call& c, const CellFunctions& f, Value sums, Value memory) {
  Builder& b = c.b;
  const Values g = Gates(b, sums, 4);
  const Value kept = b.Mul(Activate(c, f.gate, g[1]), memory);
  const Value input = Activate(c, f.gate, g[0]);
  memory = b.Add(kept, b.Mul(input, Activate(c, f.candidate, g[2])));
  const Value output = Activate(c, f.gate, g[3]);
  return {b.Mul(output, Activate(c, f.candidate, memory)), memory};
}

Values DenseStep(Call& c, const CellFunctions& f,
                 const ir::RecurrentLayer& layer, Value gx,
                 const Values& state) {
  Builder& b = c.b;
  const Value h = state[0];
  const Value gh = Linear(b, h, layer.hidden_weights, layer.hidden_bias);
  if (layer.kind == cell::kLstm) return LstmStep(c, f, b.Add(gx, gh), state[1]);
  if (layer.kind == cell::kRnn)
    return {Activate(c, f.candidate, b.Add(gx, gh))};
  const Values from_x = Gates(b, gx, 3);
  const Values from_h = Gates(b, gh, 3);
  const Value reset = Activate(c, f.gate, b.Add(from_x[0], from_h[0]));
  const Value update = Activate(c, f.gate, b.Add(from_x[1], from_h[1]));
  const Value recalled =
      layer.kind == cell::kGru
          ? b.Mul(reset, from_h[2])
          : Linear(b, b.Mul(reset, h),
                   b.Narrow(layer.hidden_weights, 0, 2 * h.dim(1), h.dim(1)),
                   {});
  const Value candidate = Activate(c, f.candidate, b.Add(from_x[2], recalled));
  return {b.Add(candidate, b.Mul(update, b.Sub(h, candidate)))};
}

// cuDNN's layers have the usual shape, but each gate's block is transposed.
Value FromCudnn(Builder& b, Value matrix, int gates) {
  Values blocks = Gates(b, matrix, gates);
  for (Value& block : blocks)
    block = SwapAxes(b, b.Reshape(block, {block.dim(1), block.dim(0)}), 0, 1);
  return b.Concat(blocks, 1);
}

ir::RecurrentLayer ReadCellWeights(Call& c, cell::Kind kind, bool is_cudnn,
                                   const Expr& features) {
  Builder& b = c.b;
  const int gates = cell::GateCount(kind);
  const Expr units = c.config.Count("units");
  const Expr columns = units * gates;
  const Value kernel = c.Weight({features, columns});
  const Value recurrent = c.Weight({units, columns});
  if (is_cudnn) {
    return KerasCell(b, kind, FromCudnn(b, kernel, gates),
                     FromCudnn(b, recurrent, gates),
                     b.Reshape(c.Weight({2 * columns}), {2, columns}));
  }
  if (kind == cell::kGru && !c.config.Flag("reset_after"))
    kind = cell::kGruResetBefore;
  const Shape biases = kind == cell::kGru ? Shape{2, columns} : Shape{columns};
  return KerasCell(b, kind, kernel, recurrent, c.WeightIf("use_bias", biases));
}

}  // namespace

Value KeepWhere(Builder& b, Value keep, Value x, Value otherwise) {
  while (b.ok() && keep.rank() < x.rank())
    keep = b.Unsqueeze(keep, keep.rank());
  return b.Where(keep, x, otherwise ? otherwise : Like(b, x, 0));
}

Cell ReadDenseCell(Call& c, cell::Kind kind, const Steps& steps) {
  Builder& b = c.b;
  RequireRank(b, steps.x, 3, "the input");
  const bool is_cudnn = c.layer.type.starts_with("CuDNN");
  const CellFunctions f = ReadFunctions(c, is_cudnn);
  const ir::RecurrentLayer weights =
      ReadCellWeights(c, kind, is_cudnn, steps.x.dim(2));
  const auto run = [=, &c, &b](const Values& state) -> Unrolled {
    const auto candidate = FusedActivation(c, f.candidate);
    const auto gate =
        kind == cell::kRnn ? candidate : FusedActivation(c, f.gate);
    // --stream cannot follow lengths, or steps that move.
    if (!gate || !candidate || (steps.mask && c.context.will_stream)) {
      const Value gx =
          Linear(b, steps.x, weights.input_weights, weights.input_bias);
      return LoopOverSteps(b, steps, gx, state,
                           [&](Value row, const Values& now) {
                             return DenseStep(c, f, weights, row, now);
                           });
    }
    ir::RecurrentLayer layer = weights;
    layer.x = steps.x;
    layer.reverse = steps.reverse;
    layer.activations = {*gate};
    if (kind != cell::kRnn) layer.activations.push_back(*candidate);
    layer.initial_h = state[0];
    if (kind == cell::kLstm) {
      layer.activations.push_back(*candidate);
      layer.initial_c = state[1];
    }
    const auto [y, h, memory] =
        steps.mask ? RunMasked(b, steps, layer) : b.Recurrence(layer);
    return {y, memory ? Values{h, memory} : Values{h}};
  };
  return {{steps.x.dim(1), weights.hidden_weights.dim(1)},
          kind == cell::kLstm ? 2 : 1,
          run};
}

Cell ReadConvolutionalCell(Call& c, int spatial, const Steps& steps) {
  Builder& b = c.b;
  RequireRank(b, steps.x, spatial + 3, "the input");
  const CellFunctions f = ReadFunctions(c, false);
  const Window window = ReadWindow(c, spatial, "kernel_size");
  const Expr filters = c.config.Count("filters");
  const Value kernel = ReadKernel(c, window, steps.x.dim(-1), 4 * filters);
  const Value recurrent = ReadKernel(c, window, filters, 4 * filters);
  const Value bias = c.WeightIf("use_bias", {4 * filters});
  if (!b.ok()) return {};
  const Value frames =
      Convolve(b, MergeAxes(b, steps.x, 0, 1), kernel, bias, window);
  const Value gx = b.Reshape(frames, Joined(SubShape(steps.x.shape(), 0, 2),
                                            SubShape(frames.shape(), 1)));
  const std::vector<int64_t> ones(spatial, 1);
  const Window same = {window.sizes, ones, ones, Window::kSame};
  const auto run = [=, &c, &b](const Values& state) {
    return LoopOverSteps(
        b, steps, gx, state, [&](Value row, const Values& now) {
          return LstmStep(c, f,
                          b.Add(row, Convolve(b, now[0], recurrent, {}, same)),
                          now[1]);
        });
  };
  return {Joined(SubShape(gx.shape(), 1, spatial + 2), {filters}), 2, run};
}

}  // namespace rnnvm::compiler::keras
