// What can be proved about the elements that views and reshapes select.

#ifndef RNNVM_COMPILER_IR_VIEW_ANALYSIS_H_
#define RNNVM_COMPILER_IR_VIEW_ANALYSIS_H_

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace rnnvm::ir {

// Whether the view surely reads only [begin, end) of the source axis.
bool StaysWithin(const ViewSpec& spec, int axis, const Expr& begin,
                 const Expr& end);

// Whether two views of one tensor surely share no element.
bool AreDisjoint(const ViewSpec& a, const ViewSpec& b);

// The view w with outer.Then(w) == inner, if `outer` is a box that surely
// holds `inner`.
std::optional<ViewSpec> RelativeTo(const ViewSpec& inner,
                                   const ViewSpec& outer);

// The view that undoes a permutation of `source`.
ViewSpec InversePermutation(const ViewSpec& spec, const Shape& source);

// Axes before and after a reshape that hold the same elements. None has size 1.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};
std::vector<AxisGroup> MatchAxes(const Shape& from, const Shape& to);

// The strides after a reshape, unless it may need a copy.
std::optional<Shape> ReshapeStrides(const Shape& from, const Shape& strides,
                                    const Shape& to);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_VIEW_ANALYSIS_H_
