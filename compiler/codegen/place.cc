#include "compiler/codegen/place.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace rnnvm::codegen {
namespace {

using ir::Expr;
using ir::Shape;

// A typical value, for choices that affect only speed.
double Estimate(const Expr& x) {
  const Expr typical =
      x.Substitute([](int id) { return Expr(1009 + 6 * (id % 64)); });
  return std::abs(static_cast<double>(typical.constant_term()));
}

// Runs of old and new axes that hold the same elements; none has size 1.
struct Group {
  std::vector<int> from;
  std::vector<int> to;
};

std::vector<Group> MatchAxes(const Shape& from, const Shape& to) {
  std::vector<Group> groups(1);
  Expr from_count = 1;
  Expr to_count = 1;
  int i = 0;
  int j = 0;
  while (i < from.size() || j < to.size()) {
    const bool takes_old =
        j == to.size() ||
        (i < from.size() && Estimate(from_count) <= Estimate(to_count));
    const int axis = takes_old ? i++ : j++;
    const Expr& size = (takes_old ? from : to)[axis];
    if (size == 1) continue;
    (takes_old ? groups.back().from : groups.back().to).push_back(axis);
    Expr& count = takes_old ? from_count : to_count;
    count = count * size;
    if (from_count == to_count) {
      groups.emplace_back();
      from_count = to_count = 1;
    }
  }
  return groups;
}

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

Place Place::Dense(int reg, const Shape& sizes, const Order& order) {
  Place place = {reg, 0, sizes, Shape(sizes.size())};
  Expr stride = 1;
  for (size_t k = order.size(); k-- > 0;) {
    place.strides[order[k]] = stride;
    stride = stride * sizes[order[k]];
  }
  return place;
}

Place Place::Through(const ir::Window& window) const {
  Place view = {reg, offset};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    view.offset = view.offset + window.starts[axis] * strides[axis];
  }
  for (const ir::Window::Axis& axis : window.axes) {
    view.sizes.push_back(axis.size);
    view.strides.push_back(axis.source < 0 ? 0
                                           : strides[axis.source] * axis.step);
  }
  return view;
}

Place Place::Permuted(const Order& order) const {
  Place view = {reg, offset};
  for (const int axis : order) {
    view.sizes.push_back(sizes[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

std::optional<Place> Place::Reshaped(const Shape& shape) const {
  Place view = {reg, offset, shape, Shape(shape.size())};
  for (const Group& group : MatchAxes(sizes, shape)) {
    for (size_t k = 1; k < group.from.size(); ++k) {
      const int inner = group.from[k];
      if (strides[group.from[k - 1]] != strides[inner] * sizes[inner]) {
        return std::nullopt;
      }
    }
    Expr stride = group.from.empty() ? 0 : strides[group.from.back()];
    for (size_t k = group.to.size(); k-- > 0;) {
      view.strides[group.to[k]] = stride;
      stride = stride * shape[group.to[k]];
    }
  }
  return view;
}

Order Place::OrderAfterReshape(const Shape& shape) const {
  std::vector<double> estimates(shape.size(), kOutermost);
  for (const Group& group : MatchAxes(sizes, shape)) {
    double least = kOutermost;
    for (const int axis : group.from) {
      if (strides[axis] != 0) least = std::min(least, Estimate(strides[axis]));
    }
    for (const int axis : group.to) estimates[axis] = least;
  }
  return SortAxes(estimates);
}

Order Place::PhysicalOrder() const {
  std::vector<double> estimates;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const bool stays = sizes[axis] == 1 || strides[axis] == 0;
    estimates.push_back(stays ? kOutermost : Estimate(strides[axis]));
  }
  return SortAxes(estimates);
}

bool Place::Repeats() const {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (strides[axis] == 0 && sizes[axis] != 1) return true;
  }
  return false;
}

bool Place::SameAs(const Place& other) const {
  if (reg != other.reg || offset != other.offset || sizes != other.sizes) {
    return false;
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

}  // namespace rnnvm::codegen
