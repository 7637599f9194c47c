// Convolution, pooling and upsampling.

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/pooling.h"
#include "compiler/import/common/resize.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

// The positions of the arguments after input, weight, bias, stride and padding.
struct ConvolutionSchema {
  int dilation;
  int groups;
  int output_padding = Call::kKeyword;
  std::optional<int> transposed_flag;
  bool transposed = false;
};

// Gives an input without a batch axis one of size 1, and drops it again.
Value WithBatch(Builder& b, Value x, int spatial,
                const std::function<Value(Value)>& apply) {
  return x.rank() == spatial + 1 ? b.Squeeze(apply(b.Unsqueeze(x, 0)), 0)
                                 : apply(x);
}

void ReadPadding(Call& call, Value weights, ir::WindowOptions& options) {
  const int spatial = options.strides.size();
  if (!call.Get(4, "padding").Is<std::string>()) {
    const std::vector<int64_t> pads = call.PerAxis(4, "padding", spatial, {0});
    options.pads_end = options.pads_begin = {pads.begin(), pads.end()};
    return;
  }
  const bool same = call.String(4, "padding", "") == "same";
  for (int k = 0; k < spatial; ++k) {
    const Expr total =
        same ? (weights.dim(k + 2) - 1) * options.dilations[k] : 0;
    options.pads_begin.push_back(FloorDiv(total, 2));
    options.pads_end.push_back(total - FloorDiv(total, 2));
  }
}

Lowering Convolution(const ConvolutionSchema& schema) {
  return [schema](Call& call) {
    Builder& b = call.b;
    const Value weights = call.TensorAt(1, "weight");
    const Value bias = call.OptionalTensor(2, "bias");
    const int spatial = weights.rank() - 2;
    if (spatial < 1 || spatial > 2)
      return b.Refuse("only 1-D and 2-D convolutions are supported");
    ir::WindowOptions options{
        call.PerAxis(3, "stride", spatial, {1}),
        call.PerAxis(schema.dilation, "dilation", spatial, {1})};
    ReadPadding(call, weights, options);
    const std::vector<int64_t> extra =
        call.PerAxis(schema.output_padding, "output_padding", spatial, {0});
    const bool transposed =
        schema.transposed_flag
            ? call.Flag(*schema.transposed_flag, "transposed")
            : schema.transposed;
    for (int k = 0; transposed && k < spatial; ++k)
      options.pads_end[k] = options.pads_end[k] - extra[k];
    const int64_t groups = call.Integer(schema.groups, "groups", 1);
    call.IgnoreFrom(9);  // _convolution ends with settings for cuDNN.
    return WithBatch(b, call.Input(), spatial, [&](Value x) {
      return transposed ? b.ConvTranspose(x, weights, bias, groups, options)
                        : b.Conv(x, weights, bias, groups, options);
    });
  };
}

Pooling ReadPooling(Call& call, int spatial, bool has_dilation) {
  Pooling pooling{call.PerAxis(1, "kernel_size", spatial)};
  const std::vector<int64_t> pads = call.PerAxis(3, "padding", spatial, {0});
  pooling.options = {
      call.PerAxis(2, "stride", spatial, pooling.window),
      call.PerAxis(has_dilation ? 4 : Call::kKeyword, "dilation", spatial, {1}),
      {pads.begin(), pads.end()},
      {pads.begin(), pads.end()}};
  pooling.ceil_mode = call.Flag(has_dilation ? 5 : 4, "ceil_mode");
  return pooling;
}

Value MaxPool(Call& call, int spatial) {
  const Pooling pooling = ReadPooling(call, spatial, /*has_dilation=*/true);
  return WithBatch(call.b, call.Input(), spatial, [&](Value x) {
    return Pool(call.b, pool::kMax, x, pooling);
  });
}

Value AvgPool(Call& call, int spatial) {
  const Pooling pooling = ReadPooling(call, spatial, /*has_dilation=*/false);
  const bool count_padding = call.Flag(5, "count_include_pad", true);
  return WithBatch(call.b, call.Input(), spatial, [&](Value x) {
    return AveragePool(call.b, x, pooling, count_padding);
  });
}

Value Adaptive(Call& call, reduce::Kind kind, int spatial) {
  Value x = call.Input();
  Shape sizes = call.Sizes(1, "output_size");
  if (sizes.size() == 1) sizes.resize(spatial, Expr(sizes[0]));
  // An axis that keeps its size may be dynamic.
  for (int k = 0; k < sizes.size(); ++k) {
    const int axis = k - static_cast<int>(sizes.size());
    if (sizes[k] == x.dim(axis)) continue;
    NoteInteger(call.b, ir::Literal::Kind::kWindow, sizes[k], x.dim(axis));
    const int64_t bins = ToKnownInt(call.heap, Int{sizes[k]}, "output_size");
    x = call.b.MoveAxis(
        AdaptivePool(call.b, kind, call.b.MoveAxis(x, axis, -1), bins), -1,
        axis);
  }
  return x;
}

Lowering WithoutIndices(const Lowering& pool) {
  return [pool](Call& call) {
    return Tuple({pool(call), Poison{"the indices of max pooling are not "
                                     "supported. Use return_indices=False."}});
  };
}

// Whether PyTorch's nearest neighbour takes its channels-last kernel, the only
// one that ignores the scale where a length stays or doubles.
Expr UsesChannelsLast(const Tensor& x, const Shape& lengths) {
  constexpr int64_t kSmallImage = 128;
  if (lengths.size() < 2) return 0;
  const bool is_channels_last =
      x.strides && !x.strides->empty() && (*x.strides)[1] == 1;
  return Or(And(is_channels_last, Less(3, x.value.dim(1))),
            And(lengths.size() == 2,
                LessEqual(lengths[0] + lengths[1], kSmallImage)));
}

// The scales follow the size and align_corners: one list, or one for each axis.
Lowering Upsample(Interpolation::Mode mode, bool exact = false) {
  return [=](Call& call) {
    using Coordinates = Interpolation::Coordinates;
    const bool is_nearest = mode == Interpolation::Mode::kNearest;
    const bool align_corners = !is_nearest && call.Flag(2, "align_corners");
    Interpolation how{.mode = mode,
                      .coordinates = align_corners ? Coordinates::kAlignCorners
                                                   : Coordinates::kHalfPixel,
                      .rounding = Interpolation::Rounding::kFloor,
                      .rounds_ratio = true};
    if (is_nearest)
      how.coordinates =
          exact ? Coordinates::kTfHalfPixel : Coordinates::kAsymmetric;
    Value x = call.Input();
    const int first = is_nearest ? 2 : 3;
    const Shape sizes = call.Sizes(1, "output_size");
    const Objects listed =
        call.Get(first).Is<List>() ? call.ItemsAt(first, "") : Objects();
    Shape lengths;
    std::vector<std::optional<double>> scales;
    for (int k = 0; k + 2 < x.rank(); ++k) {
      const Object given = k < listed.size() ? listed[k] : call.Get(first + k);
      std::optional<double>& scale = scales.emplace_back();
      if (!given.Is<None>())
        scale = ToKnownReal(call.heap, given, "scale_factor");
      lengths.push_back(k < sizes.size()
                            ? sizes[k]
                            : ScaledSize(call.b, x.dim(k + 2),
                                         scale.value_or(0), DType::kF64));
    }
    for (int k = 0; k < lengths.size() && call.b.ok(); ++k) {
      const Expr stays = Equal(lengths[k], x.dim(k + 2));
      if (mode == Interpolation::Mode::kLinear) how.ignores_scale = stays;
      if (is_nearest && !exact) {
        how.ignores_scale = And(UsesChannelsLast(call.Self(), lengths),
                                Or(stays, Equal(lengths[k], 2 * x.dim(k + 2))));
      }
      x = ResizeAxis(call.b, x, k + 2, lengths[k], scales[k], how);
    }
    return x;
  };
}

}  // namespace

void AddSpatialOperators(OperatorTable& table) {
  for (const int spatial : {1, 2, 3}) {
    const std::string rank = absl::StrCat(spatial, "d");
    table["adaptive_avg_pool" + rank] = With(Adaptive, reduce::kMean, spatial);
    table["adaptive_max_pool" + rank] =
        WithoutIndices(With(Adaptive, reduce::kMax, spatial));
    table["avg_pool" + rank] = With(AvgPool, spatial);
    table["max_pool" + rank] = With(MaxPool, spatial);
    table["max_pool" + rank + "_with_indices"] =
        WithoutIndices(With(MaxPool, spatial));
    table["upsample_nearest" + rank] = Upsample(Interpolation::Mode::kNearest);
    table["_upsample_nearest_exact" + rank] =
        Upsample(Interpolation::Mode::kNearest, /*exact=*/true);
  }
  table["_adaptive_avg_pool2d"] = table["adaptive_avg_pool2d"];
  table["conv1d"] = table["conv2d"] = table["_convolution_mode"] =
      Convolution({.dilation = 5, .groups = 6});
  table["conv_transpose1d"] = table["conv_transpose2d"] = Convolution(
      {.dilation = 7, .groups = 6, .output_padding = 5, .transposed = true});
  table["convolution"] = table["_convolution"] = Convolution(
      {.dilation = 5, .groups = 8, .output_padding = 7, .transposed_flag = 6});
  table["upsample_bicubic2d"] = Upsample(Interpolation::Mode::kCubic);
  table["upsample_linear1d"] = table["upsample_bilinear2d"] =
      table["upsample_trilinear3d"] = Upsample(Interpolation::Mode::kLinear);
}

}  // namespace rnnvm::compiler::torch
