#include "compiler/codegen/strided_view.h"
#include "compiler/ir/view_analysis.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace rnnvm::codegen {
namespace {

Order SortAxes(const std::vector<double>& strides) {
  Order order = RowMajor(strides.size());
  std::ranges::stable_sort(
      order, [&](int a, int b) { return strides[a] > strides[b]; });
  return order;
}

constexpr double kOutermost = std::numeric_limits<double>::infinity();

}  // namespace

Order RowMajor(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

StridedView StridedView::Dense(int reg, const Shape& sizes,
                               const Order& order) {
  StridedView place = {reg, 0, sizes, Shape(sizes.size())};
  Expr stride = 1;
  for (size_t k = order.size(); k-- > 0;) {
    place.strides[order[k]] = stride;
    stride = stride * sizes[order[k]];
  }
  return place;
}

StridedView StridedView::Through(const ViewSpec& spec) const {
  StridedView view = {reg, offset};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    view.offset = view.offset + spec.starts[axis] * strides[axis];
  }
  for (const ViewSpec::Axis& axis : spec.axes) {
    view.sizes.push_back(axis.size);
    view.strides.push_back(axis.source < 0 ? 0
                                           : strides[axis.source] * axis.step);
  }
  return view;
}

StridedView StridedView::Permuted(const Order& order) const {
  StridedView view = {reg, offset};
  for (const int axis : order) {
    view.sizes.push_back(sizes[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

std::optional<StridedView> StridedView::Reshaped(const Shape& shape) const {
  std::optional<Shape> reshaped = ir::ReshapeStrides(sizes, strides, shape);
  if (!reshaped) return std::nullopt;
  return StridedView{reg, offset, shape, *std::move(reshaped)};
}

Order StridedView::OrderAfterReshape(const Shape& shape) const {
  std::vector<double> estimates(shape.size(), kOutermost);
  for (const ir::AxisGroup& group : ir::MatchAxes(sizes, shape)) {
    double least = kOutermost;
    for (const int axis : group.from) {
      if (strides[axis] != 0) least = std::min(least, Estimate(strides[axis]));
    }
    for (const int axis : group.to) estimates[axis] = least;
  }
  return SortAxes(estimates);
}

Order StridedView::PhysicalOrder() const {
  std::vector<double> estimates;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const bool stays = sizes[axis] == 1 || strides[axis] == 0;
    estimates.push_back(stays ? kOutermost : Estimate(strides[axis]));
  }
  return SortAxes(estimates);
}

bool StridedView::Repeats() const {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (strides[axis] == 0 && sizes[axis] != 1) return true;
  }
  return false;
}

bool StridedView::SameAs(const StridedView& other) const {
  if (reg != other.reg || offset != other.offset || sizes != other.sizes) {
    return false;
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

}  // namespace rnnvm::codegen
