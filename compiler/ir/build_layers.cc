// Builder: products, sliding windows, reductions and recurrent layers.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"

namespace rnnvm::ir {
namespace {

Shape Leading(const Shape& shape, int dropped) {
  return {shape.begin(), shape.end() - dropped};
}

// Integer kernels work on i64.
Value Widened(Builder& b, Value x) {
  return x.is_float() ? x : b.Cast(x, DType::kI64);
}

// Products, windows and recurrent layers compute in f32.
Value Narrowed(Builder& b, Value x) {
  return x.dtype() == DType::kF64 ? b.Cast(x, DType::kF32) : x;
}

Value RestoreWidth(Builder& b, Value result, DType dtype) {
  return result && dtype == DType::kF64 ? b.Cast(result, dtype) : result;
}

// A window on [N, C, H, W], where a 1-D one has H = 1.
struct Sliding {
  std::vector<Expr> scalars;  // As window::Scalars.
  Shape sizes;                // The output's height and width.
};

Sliding Slide(Builder& b, Value x, const Shape& kernel,
              const WindowOptions& options, bool transposed) {
  Sliding sliding = {{1, 1, 1, 1, 0, 0}, {1, 1}};
  const size_t spatial = kernel.size();
  if (spatial < 1 || spatial > 2 || x.rank() != spatial + 2) {
    const std::string shapes =
        absl::StrCat("the input is ", ToString(x.shape()), " and the window ",
                     ToString(kernel));
    if (spatial > 2)
      b.Refuse(shapes + ", but at most two spatial axes are supported.");
    b.Fail(shapes + ", but the input's rank must be the window's plus 2.");
    return sliding;
  }
  for (const size_t count :
       {options.strides.size(), options.dilations.size(),
        options.pads_begin.size(), options.pads_end.size()}) {
    if (count == 0 || count == spatial) continue;
    b.Fail("strides, dilations and pads need one entry for each spatial axis.");
    return sliding;
  }
  for (size_t k = 0; k < spatial; ++k) {
    const int64_t stride = options.strides.empty() ? 1 : options.strides[k];
    const int64_t dilation =
        options.dilations.empty() ? 1 : options.dilations[k];
    if (std::min(stride, dilation) < 1 ||
        std::max(stride, dilation) > kMaxSize || kernel[k].bounds().high < 1) {
      b.Fail("window sizes, strides and dilations must be positive.");
      return sliding;
    }
    const Expr before = options.pads_begin.empty() ? 0 : options.pads_begin[k];
    const Expr pads =
        before + (options.pads_end.empty() ? 0 : options.pads_end[k]);
    const Expr extent = (kernel[k] - 1) * dilation + 1;
    const Expr size = x.dim(static_cast<int>(k) + 2);
    const Expr out = transposed ? (size - 1) * stride + extent - pads
                                : FloorDiv(size + pads - extent, stride) + 1;
    b.Check(LessEqual(0, out),
            "an axis of size {} is too short for a window of {}. Give a longer "
            "input.",
            {size, extent});
    const size_t at = k + 2 - spatial;
    sliding.scalars[window::kStrideY + at] = stride;
    sliding.scalars[window::kDilationY + at] = dilation;
    sliding.scalars[window::kPadTop + at] = before;
    sliding.sizes[at] = Max(out, 0);
  }
  return sliding;
}

Value AsImage(Builder& b, Value x) {
  return Narrowed(b, x.rank() == 3 ? b.Unsqueeze(x, 2) : x);
}

// Checks the shape of a layer's operand, and returns it with exactly the size
// expressions of `shape`.
Value Fit(Builder& b, Value part, const Shape& shape, const char* name) {
  if (!part) return part;
  if (part.rank() != shape.size()) {
    return b.Fail(absl::StrCat("the shape of ", name, " is ",
                               ToString(part.shape()), ", but must be ",
                               ToString(shape), "."));
  }
  for (int axis = 0; axis < part.rank(); ++axis) {
    b.CheckEqual(part.dim(axis), shape[axis],
                 absl::StrCat("size ", axis, " of ", name));
  }
  return b.View(Narrowed(b, part), ViewSpec::Identity(shape));
}

void SetCellAttributes(const RecurrentLayer& layer, Node& node) {
  std::array<Activation, 3> activations = {{{ActivationKind::kSigmoid},
                                            {ActivationKind::kTanh},
                                            {ActivationKind::kTanh}}};
  if (layer.kind == cell::kRnn) activations[0].kind = ActivationKind::kTanh;
  std::copy_n(layer.activations.begin(),
              std::min(layer.activations.size(), activations.size()),
              activations.begin());
  node.ints = {layer.kind, layer.reverse ? 1 : 0};
  for (const Activation& activation : activations) {
    node.ints.push_back(static_cast<int64_t>(activation.kind));
    node.floats.insert(node.floats.end(), {activation.alpha, activation.beta});
  }
  node.floats.insert(node.floats.end(), {layer.clip, layer.padding});
}

}  // namespace

Value Builder::MatMul(Value a, Value b) {
  if (!Require({a, b})) return {};
  if (a.rank() == 0 || b.rank() == 0) {
    return Fail("a matrix product needs operands of rank 1 or more.");
  }
  if (b.rank() == 1) return Squeeze(MatMul(a, Unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return Squeeze(MatMul(Unsqueeze(a, 0), b), -2);
  CheckEqual(a.dim(-1), b.dim(-2), "the inner size of a matrix product");
  if (!a.is_float() || !b.is_float()) {
    return Reduce(reduce::kSum, Mul(Unsqueeze(a, -1), Unsqueeze(b, -3)), {-2},
                  false);
  }
  if (a.dtype() == DType::kF64 || b.dtype() == DType::kF64)
    return Cast(MatMul(Narrowed(*this, a), Narrowed(*this, b)), DType::kF64);
  // Only the right operand is packed, so weights go there.
  if (a.is_constant() && !b.is_constant() && a.rank() == 2) {
    const Value swapped = MoveAxis(b, -1, -2);
    return MoveAxis(MatMul(swapped, MoveAxis(a, 0, 1)), -1, -2);
  }
  Shape shape = BroadcastShapes(Leading(a.shape(), 2), Leading(b.shape(), 2));
  const Expr inner = b.dim(-2).IsConstant() ? b.dim(-2) : a.dim(-1);
  const auto spread = [&](Value x, const Expr& rows, const Expr& columns) {
    ViewSpec window = BroadcastSpec(Leading(x.shape(), 2), shape);
    window.starts.resize(x.rank());
    window.axes.push_back({rows, x.rank() - 2});
    window.axes.push_back({columns, x.rank() - 1});
    return View(x, std::move(window));
  };
  // One matrix for the whole batch stays rank 2, and its rows are merged.
  const Value left = spread(a, a.dim(-2), inner);
  const Value right = Product(Leading(b.shape(), 2)) == 1
                          ? Reshape(b, {inner, b.dim(-1)})
                          : spread(b, inner, b.dim(-1));
  shape.insert(shape.end(), {a.dim(-2), b.dim(-1)});
  return EmitOne({.opcode = Opcode::kMatMul,
                  .inputs = {left, right, {}, {}, {}},
                  .ints = {0},
                  .floats = {0, 0}},
                 a.dtype(), std::move(shape));
}

Value Builder::Convolve(Opcode opcode, Value x, Value weights, Value bias,
                        int64_t groups, const WindowOptions& options) {
  if (!RequireFloats({x, weights, bias ? bias : x}, "a convolution")) return {};
  if (groups < 1 || groups > kMaxSize || weights.rank() < 3) {
    return Fail(
        "a convolution needs at least one group, and weights of rank 3 or 4.");
  }
  const bool transposed = opcode == Opcode::kConvTranspose;
  const Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  const Sliding sliding = Slide(*this, x, kernel, options, transposed);
  const Expr spread = weights.dim(1) * groups;
  const Expr channels = transposed ? spread : weights.dim(0);
  CheckEqual(x.dim(1), transposed ? weights.dim(0) : spread,
             "the number of input channels");
  CheckEqual(Mod(weights.dim(0), groups), 0,
             "the remainder of channels over groups");
  bias = Fit(*this, bias, {channels}, "the bias");
  const Value image = AsImage(*this, x);
  const Value y = EmitOne(
      {.opcode = opcode,
       .inputs = {image, AsImage(*this, weights), bias},
       .scalars = sliding.scalars,
       .ints = {0, groups},
       .floats = {0, 0}},
      image.dtype(), {x.dim(0), channels, sliding.sizes[0], sliding.sizes[1]});
  return RestoreWidth(*this, x.rank() == 3 ? Squeeze(y, 2) : y, x.dtype());
}

Value Builder::Conv(Value x, Value weights, Value bias, int64_t groups,
                    const WindowOptions& options) {
  return Convolve(Opcode::kConv, x, weights, bias, groups, options);
}

Value Builder::ConvTranspose(Value x, Value weights, Value bias, int64_t groups,
                             const WindowOptions& options) {
  return Convolve(Opcode::kConvTranspose, x, weights, bias, groups, options);
}

Value Builder::Pool(pool::Kind kind, Value x,
                    const std::vector<int64_t>& window,
                    const WindowOptions& options) {
  if (!Require({x})) return {};
  if (SizeOf(x.dtype()) == 1 && kind == pool::kMax) {
    return Cast(Pool(kind, Cast(x, DType::kF32), window, options), x.dtype());
  }
  const Sliding sliding =
      Slide(*this, x, Shape(window.begin(), window.end()), options, false);
  if (!RequireFloats({x}, "pooling")) return {};
  for (int k = 0; k < window.size(); ++k)
    Note(
        {Literal::Kind::kWindow, static_cast<double>(window[k]), x.dim(2 + k)});
  const Value image = AsImage(*this, x);
  const Value y = EmitOne(
      {.opcode = Opcode::kPool,
       .inputs = {image},
       .scalars = sliding.scalars,
       .ints = {kind, window.size() == 2 ? window[0] : 1, window.back()}},
      image.dtype(), {x.dim(0), x.dim(1), sliding.sizes[0], sliding.sizes[1]});
  return RestoreWidth(*this, x.rank() == 3 ? Squeeze(y, 2) : y, x.dtype());
}

Value Builder::Reduce(reduce::Kind kind, Value x, const std::vector<int>& axes,
                      bool keep_axes) {
  std::set<int> reduced;
  for (const int axis : axes) reduced.insert(Axis(axis, x.rank()));
  if (!Require({x})) return {};
  std::vector<int> order;
  Shape shape;
  Shape kept = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced.contains(axis)) {
      kept[axis] = 1;
      if (const auto size = x.dim(axis).AsConstant();
          size && (axis == 0 || axis + 1 < x.rank()) && kind == reduce::kSum &&
          x.AsUniform() != 0)
        Note({.kind = Literal::Kind::kReduced,
              .number = static_cast<double>(*size),
              .shape = x.shape()});
    } else {
      order.push_back(axis);
      shape.push_back(x.dim(axis));
    }
  }
  const Shape& final_shape = keep_axes ? kept : shape;
  if (kept == x.shape()) return Reshape(x, final_shape);
  if (x.data()->elements && shape.empty() && kind != reduce::kMean) {
    constexpr std::array kFunctions = {Function::kAdd, Function::kAdd,
                                       Function::kMul, Function::kMax,
                                       Function::kMin};
    Value total;
    for (const Expr& element : ToExprs(x)) {
      const Value next = FromExpr(element, x.dtype());
      total = total ? Map(kFunctions[kind], {total, next}) : next;
    }
    return Reshape(total, final_shape);
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  const Value wide = Transpose(Widened(*this, x), order);
  Value y =
      EmitOne({.opcode = Opcode::kReduce, .inputs = {wide}, .ints = {kind}},
              wide.dtype(), shape);
  if (x.dtype() == DType::kBool) y = Map(Function::kLess, {FromExpr(0), y});
  return Reshape(Cast(y, x.dtype()), final_shape);
}

std::pair<Value, Value> Builder::TopK(Value x, int axis, const Expr& k,
                                      bool largest) {
  const Value rows = MoveAxis(Widened(*this, x), axis, -1);
  Check(And(LessEqual(0, k), LessEqual(k, rows.dim(-1))),
        "cannot take the best {} from an axis of size {}. Check the input "
        "shapes.",
        {k, rows.dim(-1)});
  if (!ok()) return {};
  Shape shape = rows.shape();
  shape.back() = k;
  if (k == 1 && rows.dim(-1) == 1) return {x, Full(x.shape(), 0, DType::kI64)};
  const Values best = Emit(
      {.opcode = Opcode::kTopK, .inputs = {rows}, .ints = {largest ? 1 : 0}},
      {{rows.dtype(), shape}, {DType::kI64, shape}});
  const Value values = Cast(MoveAxis(best[0], -1, axis), x.dtype());
  return {values, MoveAxis(best[1], -1, axis)};
}

Value Builder::CumulativeSum(Value x, int axis) {
  const Value rows = MoveAxis(Widened(*this, x), axis, -1);
  const Value sums =
      EmitOne({.opcode = Opcode::kCumulativeSum, .inputs = {rows}},
              rows.dtype(), rows.shape());
  return Cast(MoveAxis(sums, -1, axis), x.dtype());
}

Value Builder::Softmax(Value x, int axis, bool logarithm) {
  if (!RequireFloats({x}, "softmax")) return {};
  if (x.dtype() == DType::kF64) {
    const Value shifted = Sub(x, Reduce(reduce::kMax, x, {axis}, true));
    const Value powers = Map(Function::kExp, {shifted});
    const Value sum = Reduce(reduce::kSum, powers, {axis}, true);
    return logarithm ? Sub(shifted, Map(Function::kLog, {sum}))
                     : Div(powers, sum);
  }
  const Value rows = MoveAxis(x, axis, -1);
  return MoveAxis(EmitOne({.opcode = Opcode::kSoftmax,
                           .inputs = {rows},
                           .ints = {logarithm ? 1 : 0}},
                          x.dtype(), rows.shape()),
                  -1, axis);
}

Value Builder::Normalize(Value x, int first_axis, float epsilon, Value scale,
                         Value bias) {
  first_axis = Axis(first_axis, x.rank());
  if (!RequireFloats({x, scale ? scale : x, bias ? bias : x},
                     "normalisation")) {
    return {};
  }
  const Shape inner(x.shape().begin() + first_axis, x.shape().end());
  Shape rows = Leading(x.shape(), static_cast<int>(inner.size()));
  rows.push_back(Product(inner));
  Value y = Reshape(x, rows);
  // The kernel takes the scale and the bias only if each row has the same.
  const bool fused = x.dtype() != DType::kF64 &&
                     std::max(scale.rank(), bias.rank()) <= inner.size();
  if (x.dtype() == DType::kF64) {
    const auto mean = [&](Value z) {
      return Reduce(reduce::kMean, z, {-1}, true);
    };
    y = Sub(y, mean(y));
    y = Div(y, Map(Function::kSqrt, {Add(mean(Mul(y, y)), Scalar(epsilon))}));
  } else {
    Node node = {
        .opcode = Opcode::kNormalize, .inputs = {y}, .floats = {epsilon}};
    for (const Value part : {scale, bias}) {
      node.inputs.push_back(
          part && fused ? Reshape(BroadcastTo(Narrowed(*this, part), inner),
                                  {rows.back()})
                        : Value());
    }
    y = EmitOne(std::move(node), x.dtype(), rows);
  }
  y = Reshape(y, x.shape());
  if (scale && !fused) y = Mul(y, scale);
  return bias && !fused ? Add(y, bias) : y;
}

Value Builder::Iota(const Expr& count) {
  return EmitOne({.opcode = Opcode::kIota}, DType::kI64, {count});
}

RecurrentResult Builder::Recurrence(const RecurrentLayer& layer) {
  if (!Require({layer.x, layer.input_weights, layer.hidden_weights})) return {};
  for (const Value part :
       {layer.x, layer.input_weights, layer.hidden_weights, layer.input_bias,
        layer.hidden_bias, layer.projection, layer.peepholes, layer.initial_h,
        layer.initial_c}) {
    if (part && !RequireFloats({part}, "a recurrent layer")) return {};
  }
  const bool is_lstm = cell::IsLstm(layer.kind);
  if (!is_lstm && (layer.projection || layer.peepholes || layer.initial_c)) {
    Fail("only an LSTM has a projection, peepholes or a cell state.");
  }
  const DType dtype =
      layer.x.dtype() == DType::kF64 ? DType::kF32 : layer.x.dtype();
  const Expr steps = layer.x.dim(0);
  const Expr batch = layer.x.dim(1);
  const Expr width = layer.hidden_weights.dim(1);
  const Expr hidden = layer.projection ? layer.projection.dim(1) : width;
  const Expr gates = hidden * cell::GateCount(layer.kind);
  const Expr features = layer.input_weights.dim(1);
  const auto transposed = [&](Value matrix, const Shape& shape,
                              const char* name) {
    return matrix ? Transpose(Fit(*this, matrix, shape, name), {1, 0}) : matrix;
  };
  const auto initial = [&](Value given, const Shape& shape, const char* name) {
    return given ? Fit(*this, given, shape, name) : Full(shape, 0, dtype);
  };

  Node node = {.opcode = Opcode::kRecurrence,
               .inputs = Values(recurrence::kTensorCount)};
  Values& in = node.inputs;
  in[recurrence::kR] =
      transposed(layer.hidden_weights, {gates, width}, "the hidden weights");
  in[recurrence::kW] =
      transposed(layer.input_weights, {gates, features}, "the input weights");
  in[recurrence::kProjection] =
      transposed(layer.projection, {width, hidden}, "the projection");
  in[recurrence::kX] =
      Fit(*this, layer.x, {steps, batch, features}, "the layer's input");
  in[recurrence::kH] =
      initial(layer.initial_h, {batch, width}, "the initial hidden state");
  if (is_lstm) {
    in[recurrence::kC] =
        initial(layer.initial_c, {batch, hidden}, "the initial cell state");
  }
  in[recurrence::kInputBias] =
      Fit(*this, layer.input_bias, {gates}, "the input bias");
  in[recurrence::kHiddenBias] =
      Fit(*this, layer.hidden_bias, {gates}, "the hidden bias");
  in[recurrence::kPeepholes] =
      Fit(*this, layer.peepholes, {3, hidden}, "the peepholes");
  if (layer.lengths) {
    in[recurrence::kLengths] =
        Cast(Fit(*this, layer.lengths, {batch}, "the lengths"), DType::kI64);
    CheckRange(in[recurrence::kLengths], 0, steps, "sequence length");
  }
  // Only PyTorch's GRU keeps the two biases apart.
  if (layer.kind != cell::kGru && in[recurrence::kHiddenBias]) {
    const Value other = std::exchange(in[recurrence::kHiddenBias], Value());
    in[recurrence::kInputBias] = in[recurrence::kInputBias]
                                     ? Add(in[recurrence::kInputBias], other)
                                     : other;
  }
  if (layer.kind == cell::kGruResetBefore) {
    in[recurrence::kProjection] =
        Narrow(in[recurrence::kR], 1, hidden * 2, hidden);
    in[recurrence::kR] = Narrow(in[recurrence::kR], 1, 0, hidden * 2);
  }
  SetCellAttributes(layer, node);
  const Values out =
      Emit(std::move(node), {{dtype, {batch, width}},
                             {dtype, {batch, is_lstm ? hidden : 0}},
                             {dtype, {steps, batch, width}}});
  const auto result = [&](int k) {
    return RestoreWidth(*this, out[k], layer.x.dtype());
  };
  return {result(recurrence::kY), result(recurrence::kH),
          is_lstm ? result(recurrence::kC) : Value()};
}

}  // namespace rnnvm::ir
