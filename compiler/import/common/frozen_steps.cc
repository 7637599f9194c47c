#include "compiler/import/common/frozen_steps.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/ir_names.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/ir/unrolled.h"

namespace rnnvm::compiler {
namespace {

// The numbers that a counter may have taken, each with its place in the model.
using Counts = std::map<int64_t, std::string>;

// Evenly spaced numbers.
struct Run {
  int64_t steps = 0;
  int64_t stride = 0;
  std::string source;

  std::string Describe() const {
    return absl::StrCat(source, " is one of ", steps,
                        " steps of an unrolled loop");
  }
};

Run LongestRun(const Counts& counts) {
  Run longest;
  Run run;
  int64_t last = 0;
  for (const auto& [number, source] : counts) {
    const int64_t gap = number - std::exchange(last, number);
    const bool continues = run.steps < 2 || gap == run.stride;
    run = {continues ? run.steps + 1 : 2, gap, source};
    if (run.steps > longest.steps) longest = run;
  }
  return longest;
}

// Short windows that move, or windows that grow, over half of an axis or more.
// Long windows that move are the taps of a filter.
std::optional<Run> FindWalk(const ir::Graph& graph,
                            const ir::ChangedSize& size) {
  struct Walk {
    Counts starts;
    Counts lengths;
  };
  std::map<int64_t, Walk> walks;  // By the exported length of the axis.
  ForEachNode(graph.body, [&](const ir::Node& node) {
    if (node.op != ir::Op::kView && node.op != ir::Op::kUpdate) return;
    for (int axis = 0; axis < node.inputs[0].rank(); ++axis) {
      const Expr whole = node.inputs[0].dim(axis);
      if (!whole.Uses(size.symbol.AsSymbol().value_or(-1))) continue;
      const auto window =
          std::ranges::find(node.spec.axes, axis, &ir::ViewSpec::Axis::source);
      const Expr kept = window == node.spec.axes.end() ? 1 : window->size;
      const auto length = AsExported(graph, whole).AsConstant();
      const auto start = AsExported(graph, node.spec.starts[axis]).AsConstant();
      const auto extent = AsExported(graph, kept).AsConstant();
      if (!length || !start || !extent) continue;
      walks[*length].lengths.emplace(*extent, node.source);
      if (2 * *extent < *length)
        walks[*length].starts.emplace(*start, node.source);
    }
  });
  for (const auto& [length, walk] : walks) {
    for (const Run& run : {LongestRun(walk.starts), LongestRun(walk.lengths)}) {
      if (run.steps >= std::clamp<int64_t>(length, 3, kSmallSize) &&
          2 * run.steps * run.stride >= length)
        return run;
    }
  }
  return std::nullopt;
}

// Consecutive integers that meet data, as in t < lengths, and that number from
// half of the size to all of it.
std::optional<Run> FindCounter(const ir::Graph& graph,
                               const ir::ChangedSize& size) {
  Counts terms;
  for (const ir::Literal& literal : graph.literals) {
    const double number = std::abs(literal.number);
    if (literal.kind == ir::Literal::Kind::kTerm && number <= kMaxSize &&
        !literal.operand.is_float() && !literal.operand.AsExprs())
      terms.emplace(static_cast<int64_t>(number), literal.source);
  }
  const Run run = LongestRun(terms);
  if (run.steps <= kSmallSize || run.stride != 1 ||
      2 * (run.steps + 1) < size.exported || run.steps > size.exported + 1)
    return std::nullopt;
  return run;
}

}  // namespace

std::optional<std::string> FindFrozenSteps(const ir::Graph& graph,
                                           const ir::ChangedSize& size) {
  for (const auto find : {FindWalk, FindCounter}) {
    if (const std::optional<Run> run = find(graph, size))
      return run->Describe();
  }
  return std::nullopt;
}

}  // namespace rnnvm::compiler
