#include "compiler/import/common/frozen_steps.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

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
};

// Whether a loop of this many steps may run over a length that stays fixed.
bool FitsAFixedLength(const ir::Graph& graph, int64_t steps) {
  return std::ranges::any_of(graph.inputs, [&](const ir::Port& input) {
    for (int axis = 0; axis < input.value.rank() - 1; ++axis) {
      const std::optional<int64_t> length = input.value.dim(axis).AsConstant();
      if (length == steps || length == steps + 1) return true;
    }
    return false;
  });
}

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
      if (!Uses(whole, size)) continue;
      const auto window =
          std::ranges::find(node.spec.axes, axis, &ir::ViewSpec::Axis::source);
      const Expr kept = window == node.spec.axes.end() ? 1 : window->size;
      const auto length = AsExported(graph, whole).AsConstant();
      const auto start = AsExported(graph, node.spec.starts[axis]).AsConstant();
      const auto extent = AsExported(graph, kept).AsConstant();
      if (!length || !start || !extent) continue;
      // Windows that take a share of the axis, as chunks do, fit any size.
      const auto is_steady = [&](const Expr& x) {
        return WithSize(graph, x, size.symbol, 16 * size.exported) ==
               AsExported(graph, x);
      };
      if (!is_steady(kept) && !is_steady(whole - kept)) continue;
      walks[*length].lengths.emplace(*extent, node.source);
      if (2 * *extent < *length)
        walks[*length].starts.emplace(*start, node.source);
    }
  });
  for (const auto& [length, walk] : walks) {
    // The lengths 1, n - 1 and n are common without a loop.
    for (const auto& [run, fewest] :
         {std::pair(LongestRun(walk.starts),
                    std::clamp<int64_t>(length, 3, kSmallSize)),
          std::pair(LongestRun(walk.lengths), kSmallSize + 1)}) {
      if (run.steps >= fewest && 2 * run.steps * run.stride >= length)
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
      2 * (run.steps + 1) < size.exported || run.steps > size.exported + 1 ||
      FitsAFixedLength(graph, run.steps))
    return std::nullopt;
  return run;
}

// A weight that is used once for each position, as by a decoder.
std::optional<Run> FindRepeatedWeight(const ir::Graph& graph,
                                      const ir::ChangedSize& size) {
  std::map<const void*, int64_t> uses;  // Views of a weight share its bytes.
  std::vector<std::pair<const void*, const ir::Node*>> readers;
  ForEachNode(graph.body, [&](const ir::Node& node) {
    for (const Value input : node.inputs) {
      if (!input.is_constant() || !input.is_float() || input.AsUniform())
        continue;
      const void* weight = input.AsTensor().data;
      if (++uses[weight] == 1) readers.emplace_back(weight, &node);
    }
  });
  // The first position of such an output may be given.
  const bool fills_an_output =
      std::ranges::any_of(graph.outputs, [&](const ir::Port& output) {
        return std::ranges::count(output.value.shape(), size.exported) > 0;
      });
  for (const auto& [weight, node] : readers) {
    const int64_t steps = uses[weight];
    const bool fits = steps == size.exported ||
                      (fills_an_output && steps == size.exported - 1);
    if (fits && steps > kSmallSize && !FitsAFixedLength(graph, steps))
      return Run{.steps = steps, .source = node->source};
  }
  return std::nullopt;
}

// Shifts by 1, 2, 4 and so on up to the size, as in a parallel scan. A stack of
// dilated convolutions pads in the same way, but for its own sake.
std::optional<Run> FindDoubling(const ir::Graph& graph,
                                const ir::ChangedSize& size) {
  Counts margins;
  bool dilates = false;
  ForEachNode(graph.body, [&](const ir::Node& node) {
    dilates |= node.Is(Opcode::kConv) && node.scalars[window::kDilationX] != 1;
    if (node.op != ir::Op::kUpdate && node.op != ir::Op::kConcat) return;
    for (int axis = 0; axis < node.outputs[0].rank(); ++axis) {
      for (const Value part : node.inputs) {
        if (!Uses(part.dim(axis), size)) continue;
        const Expr margin = node.outputs[0].dim(axis) - part.dim(axis);
        margins.emplace(AsExported(graph, margin).constant_term(), node.source);
      }
    }
  });
  const int steps = std::bit_width<uint64_t>(size.exported - 1);
  if (dilates || steps < 3 || steps > 31) return std::nullopt;
  for (int step = 0; step < steps; ++step) {
    if (!margins.contains(int64_t{1} << step)) return std::nullopt;
  }
  return Run{.steps = steps, .source = margins[1]};
}

}  // namespace

std::optional<std::string> FindFrozenSteps(const ir::Graph& graph,
                                           const ir::ChangedSize& size) {
  for (const auto find :
       {FindWalk, FindCounter, FindRepeatedWeight, FindDoubling}) {
    if (const std::optional<Run> run = find(graph, size)) {
      return absl::StrCat(run->source, " is one of ", run->steps,
                          " steps of an unrolled loop");
    }
  }
  return std::nullopt;
}

}  // namespace rnnvm::compiler
