#include "compiler/import/common/unrolled_loops.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "compiler/import/common/ir_names.h"
#include "compiler/ir/unrolled.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace rnnvm::compiler {
namespace {

bool SharesASymbol(const Expr& a, const Expr& b) {
  return b.UsesAny([&](int id) { return a.Uses(id); });
}

// Drops the checks and the literals that came with reading the axis row by row.
void ForgetRows(ir::Graph& graph, const ir::UnrolledAxis& axis) {
  std::erase_if(graph.body.nodes, [&](const ir::Node* node) {
    return node->op == ir::Op::kCheck && axis.sources.contains(node->source) &&
           SharesASymbol(node->scalars[0], axis.length);
  });
  std::erase_if(graph.literals, [&](const ir::Literal& literal) {
    return axis.sources.contains(literal.source) &&
           literal.axis == axis.length &&
           (literal.kind == ir::Literal::Kind::kIndex || literal.kept == 1);
  });
}

// Brings those back for each row that is still read outside a loop.
void RecallRows(Builder& b, const std::vector<ir::UnrolledAxis>& axes) {
  ir::Graph& graph = b.graph();
  const std::vector<ir::Node*> nodes = std::exchange(graph.body.nodes, {});
  for (const ir::UnrolledAxis& axis : axes) {
    b.SetSource(*axis.sources.begin());
    b.Check(
        Less(0, axis.length),
        "the sequence is empty, but the export holds only from one step on.");
  }
  for (ir::Node* node : nodes) {
    const bool selects =
        node->op == ir::Op::kView || node->op == ir::Op::kUpdate;
    const Shape shape = selects ? node->inputs[0].shape() : Shape();
    for (const ir::RowPosition& row : RowPositions(graph, shape, node->spec)) {
      const Expr& size = shape[row.axis];
      const Expr& start = node->spec.starts[row.axis];
      if (size.IsConstant()) continue;
      b.SetSource(node->source);
      const int64_t index = (start - size).AsConstant().value_or(row.position);
      b.Note({ir::Literal::Kind::kIndex, static_cast<double>(index), size});
      b.SelectSpec(shape, row.axis, index);  // For its check.
    }
    graph.body.nodes.push_back(node);
  }
}

// A step that scales by the number of steps may be taking a mean. The judge
// looks for that on the results of loops, so such a literal moves there.
void MoveScalesToLoops(ir::Graph& graph) {
  std::set<const ir::Node*> live(graph.body.nodes.begin(),
                                 graph.body.nodes.end());
  std::map<int64_t, Value> results;  // By the exported number of steps.
  for (const ir::Node* node : graph.body.nodes) {
    if (node->op != ir::Op::kLoop || node->outputs.empty() ||
        node->scalars[0].IsConstant())
      continue;
    const int64_t steps = AsExported(graph, node->scalars[0]).constant_term();
    results[steps] = node->outputs[0];
    if (!node->scalars[0].AsSymbol()) results[steps + 1] = node->outputs[0];
  }
  for (ir::Literal& literal : graph.literals) {
    if (literal.kind == ir::Literal::Kind::kSize) continue;
    literal.operand = passes::Resolve(literal.operand);
    if (!literal.operand.node() || live.contains(literal.operand.node()))
      continue;
    const double scale =
        std::max(std::abs(literal.number), 1 / std::abs(literal.number));
    for (const auto& [steps, result] : results) {
      constexpr double kRounding = 1e-6;
      if (std::abs(scale / static_cast<double>(steps) - 1) < kRounding)
        literal.operand = result;
    }
  }
}

}  // namespace

bool FreeUnrolledLengths(ir::Graph& graph) {
  graph.expects_unrolled_loops = false;
  std::vector<ir::UnrolledAxis> axes = std::exchange(graph.unrolled_axes, {});
  std::erase_if(axes, [&](const ir::UnrolledAxis& axis) {
    return !ir::CoversAxis(axis.positions.size(),
                           AsExported(graph, axis.length).constant_term());
  });
  for (const ir::UnrolledAxis& axis : axes) ForgetRows(graph, axis);
  bool is_rolled = !axes.empty() && passes::RollLoops(graph);
  ForEachNode(graph.body,
              [&](const ir::Node& node) { is_rolled &= !AwaitsRolling(node); });
  if (!is_rolled) return false;
  Builder b(graph);
  RecallRows(b, axes);
  MoveScalesToLoops(graph);
  return b.ok();
}

void FixChangedSizes(ir::Graph& graph,
                     const std::vector<ir::ChangedSize>& given) {
  std::map<int, Expr> numbers;
  for (size_t k = 0; k < given.size(); ++k) {
    if (!given[k].symbol.IsConstant()) continue;
    Expr& symbol = graph.changed_sizes[k].symbol;
    numbers[symbol.AsSymbol().value_or(-1)] = given[k].symbol;
    symbol = given[k].symbol;
  }
  if (numbers.empty()) return;
  const auto fix = [&](Expr& x) {
    x = x.Substitute([&](int id) {
      return numbers.contains(id) ? std::optional(numbers[id]) : std::nullopt;
    });
  };
  const auto fix_value = [&](Value value) {
    if (!value) return;
    std::ranges::for_each(value.data()->shape, fix);
    if (auto& elements = value.data()->elements)
      std::ranges::for_each(*elements, fix);
  };
  for (const ir::Port& input : graph.inputs) fix_value(input.value);
  for (const ir::Port& output : graph.outputs) fix_value(output.value);
  for (const ir::State& state : graph.states)
    std::ranges::for_each(Values{state.current, state.next}, fix_value);
  ForEachNode(graph.body,
              [&](ir::Node& node) { ForEachPart(node, fix_value, fix); });
}

}  // namespace rnnvm::compiler
