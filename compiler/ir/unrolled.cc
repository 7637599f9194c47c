#include "compiler/ir/unrolled.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/view_analysis.h"

namespace rnnvm::ir {

Expr AsExported(const Graph& graph, const Expr& x) {
  if (x.IsConstant() || graph.changed_sizes.empty()) return x;
  return x.Substitute([&](int id) -> std::optional<Expr> {
    for (const ChangedSize& changed : graph.changed_sizes) {
      if (changed.symbol.AsSymbol() == id) return changed.exported;
    }
    return std::nullopt;
  });
}

std::vector<RowPosition> RowPositions(const Graph& graph, const Shape& shape,
                                      const ViewSpec& spec) {
  std::vector<RowPosition> rows;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const auto moves = [&](const ViewSpec::Axis& each) {
      return each.source == axis && each.size != 1;
    };
    if (shape[axis] == 1 || std::ranges::any_of(spec.axes, moves)) continue;
    const auto position = AsExported(graph, spec.starts[axis]).AsConstant();
    const auto length = AsExported(graph, shape[axis]).AsConstant();
    if (position && length && *position >= 0 && *position < *length)
      rows.push_back({axis, *position});
  }
  return rows;
}

void NoteRows(Builder& b, const Shape& shape, const ViewSpec& spec) {
  Graph& graph = b.graph();
  if (!graph.expects_unrolled_loops) return;
  for (const RowPosition& row : RowPositions(graph, shape, spec)) {
    const Expr& length = shape[row.axis];
    if (length.IsConstant()) continue;
    auto axis =
        std::ranges::find(graph.unrolled_axes, length, &UnrolledAxis::length);
    if (axis == graph.unrolled_axes.end())
      axis = graph.unrolled_axes.insert(axis, {length});
    axis->positions.insert(row.position);
    axis->sources.insert(b.source());
  }
}

Expr UnrolledLength(const Graph& graph, int64_t count) {
  for (const UnrolledAxis& axis : graph.unrolled_axes) {
    if (CoversAxis(axis.positions.size(), count) &&
        AsExported(graph, axis.length) == count)
      return axis.length;
  }
  return count;
}

Value AsFilledRows(Builder& b, Value x, const ViewSpec& spec, Value update) {
  Graph& graph = b.graph();
  const std::vector<RowPosition> found = RowPositions(graph, x.shape(), spec);
  if (found.size() != 1) return {};
  const auto [axis, last] = found[0];
  const int64_t count = AsExported(graph, x.dim(axis)).constant_term();
  Shape row_shape = x.shape();
  row_shape[axis] = 1;
  ViewSpec within_row = spec;
  within_row.starts[axis] = 0;
  if (!CoversAxis(count, count) || (last != 0 && last != count - 1) ||
      !within_row.IsPermutationOf(row_shape) ||
      (!x.dim(axis).IsConstant() &&
       UnrolledLength(graph, count) != x.dim(axis)))
    return {};
  Values rows = {update};
  ViewSpec earlier = spec;
  for (const Node* maker = x.node(); std::ssize(rows) < count;
       maker = maker->inputs[0].node()) {
    earlier.starts[axis] = earlier.starts[axis] + (last == 0 ? 1 : -1);
    if (maker == nullptr || maker->op != Op::kUpdate || maker->spec != earlier)
      return {};
    rows.push_back(maker->inputs[1]);
  }
  if (last != 0) std::ranges::reverse(rows);
  for (Value& row : rows)
    row = b.View(row, InversePermutation(within_row, row_shape));
  // Nothing is left of the buffer, so its length no longer matters.
  if (UnrolledLength(graph, count) != count) {
    std::erase_if(graph.literals, [&](const Literal& literal) {
      return literal.shape == x.shape() &&
             literal.number == static_cast<double>(count);
    });
  }
  return b.Concat(rows, axis);
}

Value AsStack(Builder& b, Value x, const Shape& shape) {
  const Node* joined = x.node();
  if (joined == nullptr || joined->op != Op::kConcat || AwaitsRolling(*joined))
    return {};
  const Values& parts = joined->inputs;
  const auto axis = static_cast<int>(joined->ints[0]);
  Shape stacked = parts[0].shape();
  stacked.insert(stacked.begin() + axis, std::ssize(parts));
  const bool are_alike = std::ranges::all_of(
      parts, [&](Value part) { return part.shape() == parts[0].shape(); });
  return shape == stacked && are_alike &&
                 CoversAxis(parts.size(), std::ssize(parts))
             ? b.Stack(parts, axis)
             : Value();
}

}  // namespace rnnvm::ir
