#include "kernels/reference/overlap.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>

namespace rnnvm::kernels {
namespace {

struct Axis {
  int64_t stride = 0;  // In bytes, and positive.
  int64_t size = 1;

  auto operator<=>(const Axis&) const = default;
};

// The bytes of a tensor: its axes from the narrowest stride to the widest.
struct Footprint {
  Footprint(const Tensor& tensor, int64_t start) : first(start) {
    const int bytes = SizeOf(tensor.dtype);
    axes[rank++] = {1, bytes};
    for (int i = 0; i < tensor.rank; ++i) {
      if (tensor.sizes[i] == 1 || tensor.strides[i] == 0) continue;
      first += std::min<int64_t>(tensor.strides[i], 0) * (tensor.sizes[i] - 1) *
               bytes;
      axes[rank++] = {std::abs(tensor.strides[i]) * bytes, tensor.sizes[i]};
    }
    std::ranges::stable_sort(std::span(axes).first(rank));
  }

  // From the first byte to the last, along the first `count` axes.
  int64_t Reach(int count) const {
    int64_t reach = 0;
    for (int i = 0; i < count; ++i)
      reach += (axes[i].size - 1) * axes[i].stride;
    return reach;
  }

  // Whether two bytes may be `distance` apart, along the first `count` axes.
  bool MaySpan(int64_t distance, int count) const {
    distance = std::abs(distance);
    if (distance > Reach(count)) return false;
    if (distance == 0 || Reach(count - 1) >= axes[count - 1].stride)
      return true;
    const int64_t rest = distance % axes[count - 1].stride;
    return MaySpan(rest, count - 1) ||
           MaySpan(axes[count - 1].stride - rest, count - 1);
  }

  int64_t first;
  int rank = 0;
  std::array<Axis, kMaxRank + 1> axes = {};
};

}  // namespace

bool MayOverlap(const Tensor& a, const Tensor& b, int64_t distance) {
  if (!a.present || !b.present || a.Count() == 0 || b.Count() == 0)
    return false;
  const Footprint x(a, 0);
  const Footprint y(b, distance);
  if (x.axes == y.axes) return x.MaySpan(y.first - x.first, x.rank);
  return x.first <= y.first + y.Reach(y.rank) &&
         y.first <= x.first + x.Reach(x.rank);
}

}  // namespace rnnvm::kernels
