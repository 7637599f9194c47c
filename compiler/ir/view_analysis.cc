#include "compiler/ir/view_analysis.h"

#include <vector>

namespace rnnvm::ir {
namespace {

struct Reach {
  Expr first;
  Expr last;
};

std::optional<Reach> ReachOf(const ViewSpec& spec, int axis) {
  Reach reach = {spec.starts[axis], spec.starts[axis]};
  for (const ViewSpec::Axis& moving : spec.axes) {
    if (moving.source != axis) continue;
    if (!moving.step.IsConstant()) return std::nullopt;
    Expr& end = moving.step.constant_term() < 0 ? reach.first : reach.last;
    end = end + (moving.size - 1) * moving.step;
  }
  return reach;
}

}  // namespace

bool StaysWithin(const ViewSpec& spec, int axis, const Expr& begin,
                 const Expr& end) {
  const std::optional<Reach> reach = ReachOf(spec, axis);
  return reach && LessEqual(begin, reach->first) == 1 &&
         Less(reach->last, end) == 1;
}

bool AreDisjoint(const ViewSpec& a, const ViewSpec& b) {
  for (int axis = 0; axis < a.starts.size(); ++axis) {
    const std::optional<Reach> x = ReachOf(a, axis);
    const std::optional<Reach> y = ReachOf(b, axis);
    if (x && y &&
        (Less(x->last, y->first) == 1 || Less(y->last, x->first) == 1)) {
      return true;
    }
  }
  return false;
}

std::optional<ViewSpec> RelativeTo(const ViewSpec& inner,
                                   const ViewSpec& outer) {
  std::vector<int> shown_as(outer.starts.size(), -1);
  for (int k = 0; k < outer.axes.size(); ++k) {
    const ViewSpec::Axis& axis = outer.axes[k];
    if (axis.size == 1) continue;
    if (axis.source < 0 || axis.step != 1 || shown_as[axis.source] >= 0) {
      return std::nullopt;
    }
    shown_as[axis.source] = k;
  }
  ViewSpec relative = {std::vector<Expr>(outer.axes.size()), inner.axes};
  for (int axis = 0; axis < shown_as.size(); ++axis) {
    const int k = shown_as[axis];
    const Expr& begin = outer.starts[axis];
    if (!StaysWithin(inner, axis, begin,
                     begin + (k < 0 ? 1 : outer.axes[k].size))) {
      return std::nullopt;
    }
    if (k >= 0) relative.starts[k] = inner.starts[axis] - begin;
  }
  for (ViewSpec::Axis& axis : relative.axes) {
    if (axis.source >= 0) axis.source = shown_as[axis.source];
  }
  return relative;
}

ViewSpec InversePermutation(const ViewSpec& spec, const Shape& source) {
  ViewSpec inverse = {.starts = std::vector<Expr>(spec.axes.size())};
  for (const Expr& size : source) inverse.axes.push_back({size});
  for (int k = 0; k < spec.axes.size(); ++k) {
    if (spec.axes[k].size != 1) inverse.axes[spec.axes[k].source].source = k;
  }
  return inverse;
}

std::vector<AxisGroup> MatchAxes(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups(1);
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

std::optional<Shape> ReshapeStrides(const Shape& from, const Shape& strides,
                                    const Shape& to) {
  Shape reshaped(to.size());
  for (const AxisGroup& group : MatchAxes(from, to)) {
    for (size_t k = 1; k < group.from.size(); ++k) {
      const int inner = group.from[k];
      if (strides[group.from[k - 1]] != strides[inner] * from[inner])
        return std::nullopt;
    }
    Expr stride = group.from.empty() ? 0 : strides[group.from.back()];
    for (size_t k = group.to.size(); k-- > 0;) {
      reshaped[group.to[k]] = stride;
      stride = stride * to[group.to[k]];
    }
  }
  return reshaped;
}

}  // namespace rnnvm::ir
