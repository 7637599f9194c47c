#include "compiler/import/onnx/operators.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/import/common/shape_ops.h"

namespace rnnvm::compiler::onnx {
namespace {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad ReadAutoPad(NodeContext& n) {
  if (n.String("auto_pad", "").empty()) return AutoPad::kNotSet;
  return static_cast<AutoPad>(
      n.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

bool IsSame(AutoPad mode) { return mode >= AutoPad::kSameUpper; }

// Reads strides, dilations and explicit pads, but not auto_pad.
Pooling ReadWindow(NodeContext& n, Value x, std::vector<int64_t> kernel) {
  const size_t spatial = std::max(x.rank() - 2, 0);
  const std::vector<int64_t> ones(spatial, 1);
  const std::vector<int64_t> pads =
      n.Ints("pads", std::vector<int64_t>(2 * spatial));
  const auto middle = pads.begin() + pads.size() / 2;
  Pooling window{std::move(kernel),
                 {n.Ints("strides", ones),
                  n.Ints("dilations", ones),
                  {pads.begin(), middle},
                  {middle, pads.end()}}};
  CheckPooling(n.b, x, window);
  return window;
}

Expr Extent(const Pooling& window, int k) {
  return (window.window[k] - 1) * window.options.dilations[k] + 1;
}

// An odd total leaves its extra position at the end only for SAME_UPPER.
void SharePadding(Pooling& window, int k, const Expr& total, AutoPad mode) {
  const Expr half = FloorDiv(total, 2);
  window.options.pads_begin[k] =
      mode == AutoPad::kSameUpper ? half : total - half;
  window.options.pads_end[k] = total - window.options.pads_begin[k];
}

Pooling ReadPaddedWindow(NodeContext& n, Value x, std::vector<int64_t> kernel) {
  Pooling window = ReadWindow(n, x, std::move(kernel));
  const AutoPad mode = ReadAutoPad(n);
  for (int k = 0;
       mode != AutoPad::kNotSet && n.b.ok() && k < window.window.size(); ++k) {
    const Expr size = x.dim(k + 2);
    const int64_t stride = window.options.strides[k];
    const Expr needed =
        (CeilDiv(size, stride) - 1) * stride + Extent(window, k) - size;
    SharePadding(window, k, IsSame(mode) ? Max(needed, 0) : 0, mode);
  }
  return window;
}

std::vector<int64_t> KernelOf(NodeContext& n, Value weights) {
  const auto kernel = ir::AsConstants(SubShape(weights.shape(), 2));
  if (!kernel || kernel->size() > 2) {
    Refuse(n.b, "the weights are ", ir::ToString(weights.shape()),
           ", but only 1-D and 2-D kernels of fixed size are supported");
    return {};
  }
  if (n.Ints("kernel_shape", *kernel) != *kernel)
    n.b.Fail("kernel_shape contradicts the shape of the weights");
  return *kernel;
}

}  // namespace

Pooling ReadPooling(NodeContext& n, Value x) {
  Pooling pooling = ReadPaddedWindow(n, x, n.Ints("kernel_shape"));
  pooling.ceil_mode = n.Flag("ceil_mode") && ReadAutoPad(n) == AutoPad::kNotSet;
  if (n.Flag("ceil_mode") && ReadAutoPad(n) == AutoPad::kValid) {
    n.b.Refuse(
        "with auto_pad VALID and ceil_mode together, ONNX and ONNX Runtime "
        "give different sizes. Leave auto_pad out.");
  }
  return pooling;
}

Value Convolve(NodeContext& n, Value x, Value weights, Value bias) {
  const Pooling window = ReadPaddedWindow(n, x, KernelOf(n, weights));
  return n.b.Conv(x, weights, bias, n.Int("group", 1), window.options);
}

Value ConvolveTransposed(NodeContext& n, Value x, Value weights, Value bias) {
  Pooling window = ReadWindow(n, x, KernelOf(n, weights));
  if (!n.b.ok()) return {};
  const size_t spatial = window.window.size();
  const AutoPad mode = ReadAutoPad(n);
  const std::vector<int64_t> extra =
      n.Ints("output_padding", std::vector<int64_t>(spatial));
  const std::vector<int64_t> sizes = n.Ints("output_shape");
  if (extra.size() != spatial || (!sizes.empty() && sizes.size() < spatial)) {
    return n.b.Fail(
        "output_padding and output_shape need one entry for each spatial axis");
  }
  for (int k = 0; k < spatial; ++k) {
    const int64_t stride = window.options.strides[k];
    if (!sizes.empty() || IsSame(mode)) {
      const Expr wanted = sizes.empty() ? x.dim(k + 2) * stride
                                        : sizes[sizes.size() - spatial + k];
      const Expr excess =
          (x.dim(k + 2) - 1) * stride + Extent(window, k) + extra[k] - wanted;
      SharePadding(window, k, Max(excess, 0), mode);
      window.options.pads_end[k] = excess - window.options.pads_begin[k];
    }
    window.options.pads_end[k] = window.options.pads_end[k] - extra[k];
  }
  return n.b.ConvTranspose(x, weights, bias, n.Int("group", 1), window.options);
}

}  // namespace rnnvm::compiler::onnx
