#include "kernels/cpu/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace rnnvm::kernels::cpu {
namespace {

// The points of this many tiles stay in the core's cache, and still repay
// reading the filters.
constexpr int64_t kBlockTiles = 24;

// The floats of one tile's 16 points. An odd number of cache lines keeps the
// rows of a GEMM out of each other's cache sets.
int64_t TileFloats(int64_t channels) {
  return kWinogradPoints * RoundUp(channels, kMaxLanes) + kMaxLanes;
}

class TileRunner {
 public:
  TileRunner(const WinogradPlan& plan, void* const* data, std::byte* scratch)
      : plan_(plan),
        routines_(*plan.filters.routines),
        data_(data),
        scratch_(scratch),
        across_(DivideUp(plan.out.sizes[3], 2)),
        down_(DivideUp(plan.out.sizes[2], 2)),
        points_{plan.points.In(scratch), TileFloats(plan.inputs)},
        products_{plan.products.In(scratch), TileFloats(plan.outputs)} {}

  // False if a result is not finite.
  bool Run(int part, InterruptPoller poller) const {
    std::fill_n(plan_.zeros.In(scratch_), plan_.inputs, 0.0F);
    const auto [first, last] = Share(plan_.out.sizes[0] * down_ * across_, part,
                                     plan_.direct.team.parts);
    const int64_t outputs = RoundUp(plan_.outputs, routines_.lanes);
    for (int64_t tile = first; tile < last; tile += kBlockTiles) {
      Gemm gemm = {.rows = std::min(kBlockTiles, last - tile),
                   .depth = plan_.inputs,
                   .columns = {0, outputs}};
      for (int64_t i = 0; i < gemm.rows; ++i) Transform(At(tile + i), i);
      for (int point = 0; point < kWinogradPoints; ++point) {
        gemm.a = {PointsOf(0)[point], points_.stride};
        gemm.out = {ProductsOf(0)[point], products_.stride};
        gemm.first_weight_row = point * plan_.inputs;
        routines_.multiply_f32(plan_.filters.panels, gemm);
      }
      for (int64_t i = 0; i < gemm.rows; ++i) {
        if (!TransformBack(At(tile + i), i)) return false;
      }
      if (poller.StopsAfter(kWinogradPoints * FlopsOf(gemm))) break;
    }
    return true;
  }

 private:
  // A tile's first output.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner At(int64_t tile) const {
    const int64_t row = tile / across_;
    return {row / down_, row % down_ * 2, tile % across_ * 2};
  }
  Rows<float> PointsOf(int64_t i) const {
    return {points_[i], RoundUp(plan_.inputs, kMaxLanes)};
  }
  Rows<float> ProductsOf(int64_t i) const {
    return {products_[i], RoundUp(plan_.outputs, kMaxLanes)};
  }

  // `outside` stands for a position beyond the image.
  float* Pixel(int operand, const Corner& at, Area<float> outside) const {
    const Tensor& image = operand == conv::kIn ? plan_.in : plan_.out;
    if (at.y < 0 || at.y >= image.sizes[2] || at.x < 0 ||
        at.x >= image.sizes[3])
      return outside.In(scratch_);
    return static_cast<float*>(data_[operand]) + at.image * image.strides[0] +
           at.y * image.strides[2] + at.x * image.strides[3];
  }

  void Transform(const Corner& at, int64_t i) const {
    std::array<const float*, kWinogradPoints> in;
    for (int k = 0; k < kWinogradPoints; ++k) {
      in[k] = Pixel(conv::kIn,
                    {at.image, at.y + k / 4 - plan_.rows.pad,
                     at.x + k % 4 - plan_.columns.pad},
                    plan_.zeros);
    }
    routines_.to_winograd(in, plan_.inputs, PointsOf(i));
  }

  bool TransformBack(const Corner& at, int64_t i) const {
    std::array<float*, 4> out;
    for (int k = 0; k < 4; ++k) {
      out[k] = Pixel(conv::kOut, {at.image, at.y + k / 2, at.x + k % 2},
                     plan_.spill);
    }
    const Rows<float> products = ProductsOf(i);
    if (!routines_.from_winograd(
            {products.data, products.stride}, plan_.outputs,
            static_cast<const float*>(data_[conv::kBias]), out))
      return false;
    if (plan_.activation.kind == ActivationKind::kIdentity) return true;
    const int64_t width = at.x + 1 < plan_.out.sizes[3] ? 2 : 1;
    for (int64_t y = 0; y < 2 && at.y + y < plan_.out.sizes[2]; ++y) {
      routines_.activate(plan_.activation, {out[2 * y], plan_.out.strides[3]},
                         width, plan_.outputs);
    }
    return true;
  }

  const WinogradPlan& plan_;
  const Routines& routines_;
  void* const* data_;
  std::byte* scratch_;
  int64_t across_;
  int64_t down_;
  Rows<float> points_;
  Rows<float> products_;
};

}  // namespace

void WinogradPlan::LayOutScratch(ScratchLayout& scratch) {
  ScratchLayout part;
  zeros = part.Add<float>(inputs);
  spill = part.Add<float>(outputs);
  points = part.Add<float>(TileFloats(inputs), kBlockTiles);
  products = part.Add<float>(TileFloats(outputs), kBlockTiles);
  part_bytes = part.bytes();
  parts = scratch.Add<std::byte>(part_bytes, direct.team.parts);
}

void Run(const WinogradPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt) {
  std::atomic<bool> is_finite = true;
  plan.direct.team.Run(
      [&](int part) {
        if (!TileRunner(plan, data,
                        plan.parts.In(scratch) + part * plan.part_bytes)
                 .Run(part, InterruptPoller(interrupt)))
          is_finite = false;
      },
      interrupt);
  if (!is_finite) Run(plan.direct, data, scratch, interrupt);
}

}  // namespace rnnvm::kernels::cpu
