#include "compiler/import/common/kept_axes.h"

#include <algorithm>
#include <optional>

namespace rnnvm::compiler {
namespace {

// True for a size like that of x[:, -1:], which is 1 unless x is empty.
bool IsUsuallyOne(const Expr& size) {
  return size.bounds().high <= 1 || (!size.AsSymbol() && Estimate(size) == 1);
}

}  // namespace

Squeezed SqueezeAxes(Builder& b, const Shape& shape,
                     const std::vector<int>& axes) {
  Squeezed squeezed = {ir::ViewSpec::Identity(shape)};
  std::vector<ir::ViewSpec::Axis>& shown = squeezed.spec.axes;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    const Expr& size = shape[axis];
    const std::optional<bool> is_one = b.Decide(Equal(size, 1));
    if (is_one == false || std::ranges::count(axes, axis) == 0) continue;
    if (is_one == true || IsUsuallyOne(size)) {
      b.Check(Equal(size, 1),
              "squeeze was compiled to drop an axis of size 1, but the size is "
              "{}. Check the input shapes.",
              {size});
      shown.erase(shown.begin() + axis);
    } else {
      squeezed.kept.push_back(
          {static_cast<int>(shown.size()) - 1 - axis, size});
    }
  }
  return squeezed;
}

void RequireKeptAxes(Builder& b, const KeptAxes& kept) {
  for (const KeptAxis& axis : kept) {
    b.Check(NotEqual(axis.size, 1),
            "an earlier squeeze would drop the axis " + axis.size.ToString() +
                " now that its size is 1, which changes what is computed here. "
                "Name the axis to squeeze, or compile for this size with "
                "--input.");
  }
}

KeptAxes PassKeptAxes(Builder& b, const std::vector<KeptOperand>& operands,
                      int mixed_axes) {
  KeptAxes passed;
  for (const KeptOperand& operand : operands) {
    for (const KeptAxis& axis : operand.kept) {
      const bool meets_another =
          std::ranges::any_of(operands, [&](const KeptOperand& other) {
            return other.rank > axis.axes_behind &&
                   std::ranges::count(other.kept, axis) == 0;
          });
      // Broadcasting puts a dropped first axis back.
      const bool is_first = axis.axes_behind == operand.rank - 1;
      if (axis.axes_behind < mixed_axes || (meets_another && !is_first)) {
        RequireKeptAxes(b, {axis});
      } else if (!meets_another && std::ranges::count(passed, axis) == 0) {
        passed.push_back(axis);
      }
    }
  }
  return passed;
}

}  // namespace rnnvm::compiler
