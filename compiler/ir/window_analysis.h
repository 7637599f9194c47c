// What can be proved about the elements that windows select.

#ifndef RNNVM_COMPILER_IR_WINDOW_ANALYSIS_H_
#define RNNVM_COMPILER_IR_WINDOW_ANALYSIS_H_

#include <optional>

#include "compiler/ir/graph.h"

namespace rnnvm::ir {

// Whether the window surely reads only [begin, end) of the source axis.
bool StaysWithin(const Window& window, int axis, const Expr& begin,
                 const Expr& end);

// Whether two windows on one tensor surely share no element.
bool AreDisjoint(const Window& a, const Window& b);

// The window w with outer.Then(w) == inner, if `outer` is a box that surely
// holds `inner`.
std::optional<Window> RelativeTo(const Window& inner, const Window& outer);

// The window that undoes a permutation of `source`.
Window InversePermutation(const Window& window, const Shape& source);

}  // namespace rnnvm::ir

#endif  // RNNVM_COMPILER_IR_WINDOW_ANALYSIS_H_
