// Convolution, pooling, padding, cropping and upsampling.

#include <string>
#include <vector>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/pooling.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/keras/cells.h"
#include "compiler/import/keras/windows.h"

namespace rnnvm::compiler::keras {
namespace {

int64_t Extent(const Window& window, size_t axis) {
  return (window.sizes[axis] - 1) * window.dilations[axis] + 1;
}

ir::WindowOptions OptionsOf(const Window& window, Value x) {
  ir::WindowOptions options = {window.strides, window.dilations};
  for (int k = 0; k < window.sizes.size(); ++k) {
    Expr total = window.padding == Window::kValid ? 0 : Extent(window, k) - 1;
    if (window.padding == Window::kSame && window.strides[k] > 1)
      total = Max(total - Mod(x.dim(k + 1) - 1, window.strides[k]), 0);
    const Expr before =
        window.padding == Window::kCausal ? total : FloorDiv(total, 2);
    options.pads_begin.push_back(before);
    options.pads_end.push_back(total - before);
  }
  return options;
}

// The IR has a kernel's last two axes first, and in the other order.
Value KernelFirst(Builder& b, Value kernel) {
  return b.MoveAxis(b.MoveAxis(kernel, -2, 0), -1, 0);
}

// The functions from here on take and give x[B, spatial..., C].

Value Convolution(Call& c, Value x) {
  const Window window = ReadWindow(c, x.rank() - 2, "kernel_size");
  const int64_t groups = c.config.Count("groups", 1);
  const Expr filters = c.config.Count("filters");
  const Value kernel =
      ReadKernel(c, window, FloorDiv(x.dim(-1), groups), filters);
  const Value bias = c.WeightIf("use_bias", {filters});
  return Activate(c, c.config.Get("activation"),
                  Convolve(c.b, x, kernel, bias, window, groups));
}

Value Depthwise(Call& c, Value x) {
  c.config.Ignore({"groups"});  // Keras 2 writes it, and takes no notice of it.
  const Window window = ReadWindow(c, x.rank() - 2, "kernel_size");
  const Value kernel =
      ReadKernel(c, window, x.dim(-1), c.config.Count("depth_multiplier", 1));
  const Value grouped =
      c.b.Reshape(kernel, Joined({window.sizes.begin(), window.sizes.end()},
                                 {1, kernel.dim(-2) * kernel.dim(-1)}));
  return Convolve(c.b, x, grouped, {}, window, kernel.dim(-2).constant_term());
}

Value DepthwiseConvolution(Call& c, Value x) {
  return BiasAndActivate(c, Depthwise(c, x));
}

Value SeparableConvolution(Call& c, Value x) {
  const Value spread = Depthwise(c, x);
  const Shape matrix = {spread.dim(-1), c.config.Count("filters")};
  const Value kernel = c.Weight(Joined(Shape(x.rank() - 2, 1), matrix));
  return BiasAndActivate(c, c.b.MatMul(spread, c.b.Reshape(kernel, matrix)));
}

Value TransposedConvolution(Call& c, Value x) {
  Builder& b = c.b;
  const Window window = ReadWindow(c, x.rank() - 2, "kernel_size");
  if (c.config.Count("groups", 1) != 1) c.config.RefuseValue("groups");
  const Value kernel =
      ReadKernel(c, window, c.config.Count("filters"), x.dim(-1));
  std::vector<int64_t> extra;
  if (c.config.Has("output_padding")) extra = c.config.Ints("output_padding");
  const bool is_same = window.padding == Window::kSame;
  ir::WindowOptions options = {window.strides, window.dilations};
  for (size_t k = 0; k < window.sizes.size(); ++k) {
    const int64_t overlap = Extent(window, k) - window.strides[k];
    int64_t cropped = is_same ? overlap : std::min<int64_t>(overlap, 0);
    if (!extra.empty())
      cropped =
          (is_same ? Extent(window, k) / 2 * 2 : 0) - extra[k % extra.size()];
    const int64_t before = std::max<int64_t>(cropped, 0) / 2;
    options.pads_begin.emplace_back(before);
    options.pads_end.emplace_back(cropped - before);
  }
  const Value y = b.ConvTranspose(b.MoveAxis(x, -1, 1), KernelFirst(b, kernel),
                                  {}, 1, options);
  return BiasAndActivate(c, b.MoveAxis(y, 1, -1));
}

Value LocalPool(Call& c, Value x, reduce::Kind kind) {
  Builder& b = c.b;
  const Window window = ReadWindow(c, x.rank() - 2, "pool_size");
  const Pooling pooling = {window.sizes, OptionsOf(window, x)};
  x = b.MoveAxis(x, -1, 1);
  return b.MoveAxis(kind == reduce::kMax
                        ? Pool(b, pool::kMax, x, pooling)
                        : AveragePool(b, x, pooling, /*count_padding=*/false),
                    1, -1);
}

Value GlobalPool(Call& c, Value x, reduce::Kind kind) {
  Builder& b = c.b;
  const bool keeps = c.config.Flag("keepdims");
  const Value mask = c.inputs[0].mask;
  if (!mask || kind == reduce::kMax || x.rank() != 3)
    return b.Reduce(kind, x, AxesBetween(1, x.rank() - 1), keeps);
  return b.Div(Sum(b, KeepWhere(b, mask, x), {1}, keeps),
               Sum(b, b.Unsqueeze(AsFloat(b, mask), 2), {1}, keeps));
}

Value PadOrCrop(Call& c, Value x, const std::string& key, int sign) {
  const std::vector<int64_t> amounts = c.config.Ints(key);
  if (amounts.size() != 2 * (x.rank() - 2)) return c.config.RefuseValue(key);
  std::vector<Expr> before(x.rank());
  std::vector<Expr> after(x.rank());
  for (int axis = 1; axis < x.rank() - 1; ++axis) {
    before[axis] = sign * amounts[2 * axis - 2];
    after[axis] = sign * amounts[2 * axis - 1];
  }
  return c.b.Pad(x, before, after, Like(c.b, x, 0));
}

Value UpSample(Call& c, Value x) {
  Builder& b = c.b;
  c.config.Choice("interpolation", {"nearest"});
  int axis = 1;
  for (const int64_t factor : c.config.Counts("size", x.rank() - 2))
    x = RepeatEach(b, x, axis++, factor);
  return x;
}

// The lowering that calls `function(call, x, arguments...)` with channels last.
template <typename Callable, typename... Rest>
auto Spatial(int spatial, Callable function, Rest... arguments) {
  return [=](Call& c) {
    const Value x = c.Input();
    if (!RequireRank(c.b, x, spatial + 2, "the input")) return Value();
    if (!HasChannelsFirst(c)) return function(c, x, arguments...);
    return c.b.MoveAxis(function(c, c.b.MoveAxis(x, 1, -1), arguments...), -1,
                        1);
  };
}

}  // namespace

bool HasChannelsFirst(Call& c) {
  return c.config.Choice("data_format", {"channels_last", "channels_first"}) ==
         1;
}

Window ReadWindow(Call& c, int spatial, const std::string& size_key) {
  const bool strides_by_size =
      size_key == "pool_size" && !c.config.Has("strides");
  return {c.config.Counts(size_key, spatial),
          c.config.Counts(strides_by_size ? size_key : "strides", spatial, 1),
          c.config.Counts("dilation_rate", spatial, 1),
          static_cast<Window::Padding>(
              c.config.Choice("padding", {"valid", "same", "causal"}))};
}

Value ReadKernel(Call& c, const Window& window, const Expr& inputs,
                 const Expr& outputs) {
  Value kernel = c.Weight(
      Joined({window.sizes.begin(), window.sizes.end()}, {inputs, outputs}));
  for (int k = 0; k < window.sizes.size() && c.context.model.flips_kernels; ++k)
    kernel = c.b.Flip(kernel, k);
  return kernel;
}

Value Convolve(Builder& b, Value x, Value kernel, Value bias,
               const Window& window, int64_t groups) {
  return b.MoveAxis(b.Conv(b.MoveAxis(x, -1, 1), KernelFirst(b, kernel), bias,
                           groups, OptionsOf(window, x)),
                    1, -1);
}

void AddSpatialLayers(LayerTable& table) {
  for (int n = 1; n <= 3; ++n) {
    const std::string axes = absl::StrCat(n, "D");
    table["MaxPooling" + axes] = {Spatial(n, LocalPool, reduce::kMax)};
    table["AveragePooling" + axes] = {Spatial(n, LocalPool, reduce::kMean)};
    table["GlobalMaxPooling" + axes] = {Spatial(n, GlobalPool, reduce::kMax)};
    table["GlobalAveragePooling" + axes] = {
        Spatial(n, GlobalPool, reduce::kMean)};
    table["ZeroPadding" + axes] = {Spatial(n, PadOrCrop, "padding", 1)};
    table["Cropping" + axes] = {Spatial(n, PadOrCrop, "cropping", -1)};
    table["UpSampling" + axes] = {Spatial(n, UpSample)};
    if (n == 3) break;
    table["Conv" + axes] = {.lower = Spatial(n, Convolution), .weights = 1};
    table["Conv" + axes + "Transpose"] = {
        .lower = Spatial(n, TransposedConvolution), .weights = 1};
    table["DepthwiseConv" + axes] = {.lower = Spatial(n, DepthwiseConvolution),
                                     .weights = 1};
    table["SeparableConv" + axes] = {.lower = Spatial(n, SeparableConvolution),
                                     .weights = 2};
  }
}

}  // namespace rnnvm::compiler::keras
