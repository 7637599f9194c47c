#include "compiler/import/pytorch/eval/strides.h"

#include <algorithm>

#include "compiler/import/common/shape_ops.h"
#include "compiler/ir/view_analysis.h"

namespace rnnvm::compiler::torch {
namespace {

Shape Spelled(const Shape& strides, const Shape& shape) {
  if (!strides.empty()) return strides;
  Shape dense;
  for (int axis = 0; axis < shape.size(); ++axis)
    dense.push_back(Product(SubShape(shape, axis + 1)));
  return dense;
}

Strides Simplified(const Shape& strides, const Shape& shape) {
  return IsContiguous(strides, shape) == 1 ? Contiguous() : strides;
}

// The axes that move through memory, outermost first and counted from the end.
// Null if that is unknown.
std::optional<std::vector<int>> MemoryOrder(const StridedShape& tensor) {
  const int rank = static_cast<int>(tensor.shape.size());
  const Shape strides = tensor.strides.value_or(Shape());
  std::vector<int> order;
  for (int axis = -rank; axis < 0; ++axis) {
    if (tensor.shape[rank + axis] != 1 &&
        (strides.empty() || strides[rank + axis] != 0))
      order.push_back(axis);
  }
  if (!tensor.strides && order.size() > 1) return std::nullopt;
  if (strides.empty()) return order;
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    return Estimate(strides[rank + axis]);
  });
  return order;
}

}  // namespace

Strides StridesThrough(const Strides& strides, const Shape& shape,
                       const ir::ViewSpec& spec) {
  if (!strides) return std::nullopt;
  const Shape source = Spelled(*strides, shape);
  Shape result;
  for (const ir::ViewSpec::Axis& axis : spec.axes)
    result.push_back(axis.source < 0 ? 0 : source[axis.source] * axis.step);
  return Simplified(result, spec.shape());
}

Strides StridesAfterReshape(const Strides& strides, const Shape& from,
                            const Shape& to) {
  if (!strides || strides->empty()) return strides;
  const std::optional<Shape> reshaped = ir::ReshapeStrides(from, *strides, to);
  return reshaped ? Simplified(*reshaped, to) : std::nullopt;
}

std::optional<Expr> IsContiguous(const Strides& strides, const Shape& shape) {
  if (Product(shape) == 1) return 1;
  if (!strides) return std::nullopt;
  const Shape dense = Spelled({}, shape);
  Expr all = 1;
  for (size_t axis = 0; axis < strides->size(); ++axis)
    all = And(all,
              Or(Equal(shape[axis], 1), Equal((*strides)[axis], dense[axis])));
  return all;
}

std::optional<Expr> ReshapesAsView(const Strides& strides, const Shape& from,
                                   const Shape& to) {
  if (strides == Contiguous()) return 1;
  Expr all = 1;
  for (const ir::AxisGroup& group : ir::MatchAxes(from, to)) {
    if (group.from.size() < 2) continue;
    if (!strides) return std::nullopt;
    Expr merges = 1;
    for (const int outer : group.from) {
      for (int inner = outer + 1; inner <= group.from.back(); ++inner) {
        const Expr span = Product(SubShape(from, outer + 1, inner + 1));
        merges =
            And(merges, Or(Or(Equal(from[outer], 1), Equal(from[inner], 1)),
                           Equal((*strides)[outer], (*strides)[inner] * span)));
      }
    }
    // At some dynamic sizes the new axes fall on the old ones' boundaries.
    const bool is_static = std::ranges::all_of(
        group.from, [&](int axis) { return from[axis].IsConstant(); });
    if (merges != 1 && group.to.size() > 1 && !is_static) return std::nullopt;
    all = And(all, merges);
  }
  return all;
}

bool IsInOrder(const StridedShape& tensor) {
  const auto order = MemoryOrder(tensor);
  return order && std::ranges::is_sorted(*order);
}

Strides ElementwiseStrides(const std::vector<StridedShape>& operands,
                           const Shape& result) {
  if (std::ranges::all_of(operands, IsInOrder)) return Contiguous();
  std::vector<std::vector<int>> orders;
  for (const StridedShape& operand : operands) {
    const auto order = MemoryOrder(operand);
    if (!order) return std::nullopt;
    orders.push_back(*order);
  }
  // One operand must order all axes, and the others must agree with it.
  const std::vector<int> full =
      std::ranges::max(orders, {}, &std::vector<int>::size);
  const auto position = [&](int axis) { return std::ranges::find(full, axis); };
  if (full.size() + std::ranges::count(result, Expr(1)) != result.size() ||
      std::ranges::min(full) < -std::ssize(result) ||
      !std::ranges::all_of(orders, [&](const std::vector<int>& order) {
        return std::ranges::is_sorted(order, {}, position);
      })) {
    return std::nullopt;
  }
  Shape strides(result.size());
  Expr stride = 1;
  for (auto axis = full.rbegin(); axis != full.rend(); ++axis) {
    strides[result.size() + *axis] = stride;
    stride = stride * result[result.size() + *axis];
  }
  return strides;
}

}  // namespace rnnvm::compiler::torch
