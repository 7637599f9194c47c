#include "compiler/import/common/frozen_sizes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/layout.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/ir/window_analysis.h"

namespace rnnvm::compiler {
namespace {

using ir::ChangedSize;
using ir::Literal;
using ir::Node;
using ir::Op;
using ir::Opcode;
using Kind = Literal::Kind;

// The value with each changed size as exported, except `varied` at `size`.
Expr AsExported(const ir::Graph& graph, const Expr& x, const Expr& varied = {},
                int64_t size = 0) {
  return x.Substitute([&](int id) -> std::optional<Expr> {
    if (varied.AsSymbol() == id) return size;
    for (const ChangedSize& changed : graph.changed_sizes) {
      if (changed.symbol.AsSymbol() == id) return changed.exported;
    }
    return std::nullopt;
  });
}

bool Uses(const Expr& x, const ChangedSize& size) {
  return x.Uses(size.symbol.AsSymbol().value_or(-1));
}

bool IsAmong(int64_t number, std::initializer_list<int64_t> candidates) {
  return std::ranges::count(candidates, number) > 0;
}

// Judges the literals of a graph against one changed size.
class Judge {
 public:
  Judge(const ir::Graph& graph, const ChangedSize& size)
      : graph_(graph), size_(size), exported_(size.exported) {
    FindSums();
  }

  bool IsSuspect(const Literal& literal) const {
    if (literal.operand) return IsSuspectOperand(literal);
    if (literal.kind == Kind::kSize)
      return !graph_.reads_its_sizes && exported_ > 1 &&
             literal.number == static_cast<double>(exported_);
    return Uses(literal.axis, size_) &&
           std::abs(literal.number) <= ir::kMaxSize &&
           IsSuspectPosition(literal);
  }

  // A literal of the new shape that may have been the size, or a part of it.
  std::optional<int64_t> SuspectInReshape(const Shape& from,
                                          const Shape& to) const {
    for (const ir::AxisGroup& group : ir::MatchAxes(from, to)) {
      if (group.from.size() + group.to.size() < 3) continue;
      int64_t start = 1;
      for (const int axis : group.from) {
        if (Uses(from[axis], size_)) {
          if (const auto literal =
                  LiteralOver(to, group.to, start, Exported(from[axis])))
            return literal;
        }
        start *= Exported(from[axis]);
      }
    }
    return LostUnitAxis(from, to) ? std::optional<int64_t>(1) : std::nullopt;
  }

 private:
  // Sizes that are dynamic in the export too count as 1.
  int64_t Exported(const Expr& size) const {
    return AsExported(graph_, size).AsConstant().value_or(1);
  }

  bool IsSuspectPosition(const Literal& literal) const {
    const auto at = static_cast<int64_t>(literal.number);
    const int64_t length =
        AsExported(graph_, literal.axis).AsConstant().value_or(exported_);
    // It only undoes a padding or a concatenation.
    if (literal.kept == size_.symbol) return false;
    const bool is_trace = graph_.reads_its_sizes;
    if (literal.kind == Kind::kWindow) {
      return std::abs(at) > 1 &&
             (std::abs(at) == length || std::abs(at) == exported_);
    }
    if (at < 0) {
      return at < -1 &&
             (IsAmong(-at, {length, exported_}) ||
              (!is_trace &&
               IsAmong(-at,
                       {length - 1, length / 2, (length + 1) / 2, exported_ - 1,
                        exported_ / 2, at < -2 ? exported_ / 3 : 0,
                        at < -2 ? exported_ / 4 : 0})));
    }
    const int64_t reach = literal.kind == Kind::kIndex ? at + 1 : at;
    if (at <= 1) return reach == length;
    if (literal.kind == Kind::kEnd && at >= 2 * length) return at == 2 * length;
    // A trace freezes a position only through int(), len() or a Python loop.
    return !is_trace || 2 * reach + 1 >= length;
  }

  // The literal among `axes` that covers the start of a changed axis, which has
  // `outer` positions before it, or that equals its length.
  std::optional<int64_t> LiteralOver(const Shape& to,
                                     const std::vector<int>& axes,
                                     int64_t outer, int64_t length) const {
    int64_t start = 1;
    for (const int axis : axes) {
      const int64_t end = start * Exported(to[axis]);
      const std::optional<int64_t> literal = to[axis].AsConstant();
      const bool covers = start <= outer && outer < end;
      const bool is_size = literal == exported_ || literal == length;
      const bool is_within = covers || (start > outer && end <= outer * length);
      if (literal && (is_size ? is_within : covers && !graph_.reads_its_sizes))
        return literal;
      start = end;
    }
    return std::nullopt;
  }

  // As in view(1, -1), where the 1 was the size.
  bool LostUnitAxis(const Shape& from, const Shape& to) const {
    const auto axis = std::ranges::find(from, size_.symbol) - from.begin();
    if (exported_ != 1 || axis == from.size() ||
        std::ranges::count(to, size_.symbol) > 0)
      return false;
    const int64_t outer = Exported(Product(SubShape(from, 0, axis)));
    for (int k = 0; k < to.size(); ++k) {
      if (to[k] == 1 && Exported(Product(SubShape(to, 0, k))) == outer)
        return true;
    }
    return false;
  }

  bool IsSuspectOperand(const Literal& literal) const {
    const double number = std::abs(literal.number);
    const auto is = [&](double candidate) {
      constexpr double kRounding = 1e-6;
      return std::abs(number - candidate) <= kRounding * candidate ||
             (literal.kind != Kind::kTerm &&
              std::abs(number * candidate - 1) <= kRounding);
    };
    // Small numbers and powers of two are common scales in their own right.
    const bool is_distinctive =
        exported_ > 4 && !std::has_single_bit<uint64_t>(exported_);
    const auto size = static_cast<double>(exported_);
    if (!graph_.reads_its_sizes &&
        (is_distinctive || (exported_ > 2 && !literal.operand.is_float())) &&
        is(size))
      return true;
    const auto sums = sums_.find(literal.operand.id());
    if (literal.kind == Kind::kTerm || sums == sums_.end()) return false;
    return std::ranges::any_of(sums->second, [&](int64_t terms) {
      const auto count = static_cast<double>(terms);
      if (terms == 1) return literal.kind == Kind::kDivisor && number == 1;
      return is(count) || is(std::sqrt(count)) || (terms > 2 && is(count - 1));
    });
  }

  // The number of terms that the node adds up, if it is a sum.
  static std::optional<Expr> TermCount(const Node& node) {
    if (node.op == Op::kLoop) return node.scalars[0];
    if (node.Is(Opcode::kMatMul) || node.Is(Opcode::kCumulativeSum))
      return node.inputs[0].dim(-1);
    if (!node.Is(Opcode::kReduce) || node.ints[0] > kernels::reduce::kMean)
      return std::nullopt;
    return Product(SubShape(node.inputs[0].shape(), node.outputs[0].rank()));
  }

  static bool KeepsScale(const Node& node) {
    return node.op == Op::kView || node.op == Op::kReshape ||
           node.op == Op::kConcat || node.Is(Opcode::kMap) ||
           node.Is(Opcode::kReduce);
  }

  void Spread(const Values& from, const Values& to) {
    for (const Value source : from) {
      const auto found = sums_.find(source.id());
      for (size_t k = 0; k < to.size() && found != sums_.end(); ++k)
        sums_[to[k].id()].insert(found->second.begin(), found->second.end());
    }
  }

  // Finds what is computed from a sum over the size, or is a term of one.
  void FindSums() {
    std::vector<const Node*> nodes;
    ForEachNode(graph_.body, [&](const Node& node) { nodes.push_back(&node); });
    const auto mark = [&](const Node& node, const Values& values) {
      const std::optional<Expr> terms = TermCount(node);
      if (!terms || !Uses(*terms, size_)) return;
      for (const Value value : values) {
        std::set<int64_t>& counts = sums_[value.id()];
        counts.insert(
            {exported_,
             AsExported(graph_, *terms).AsConstant().value_or(exported_)});
      }
    };
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if ((*node)->Is(Opcode::kReduce) &&
          (*node)->ints[0] == kernels::reduce::kSum)
        mark(**node, (*node)->inputs);
      if (KeepsScale(**node)) Spread((*node)->outputs, (*node)->inputs);
    }
    std::map<int, std::set<int64_t>> terms = std::exchange(sums_, {});
    for (const Node* node : nodes) {
      if (KeepsScale(*node)) Spread(node->inputs, node->outputs);
      mark(*node, node->outputs);
    }
    for (auto& [id, counts] : terms) sums_[id].merge(counts);
  }

  const ir::Graph& graph_;
  ChangedSize size_;
  int64_t exported_;
  // By value: the numbers of terms of those sums, as exported.
  std::map<int, std::set<int64_t>> sums_;
};

// Says which number of the model may stand for the exported size, if any may.
std::optional<std::string> FindSuspect(const ir::Graph& graph,
                                       const ChangedSize& size) {
  const Judge judge(graph, size);
  std::optional<std::string> found;
  const auto accuse = [&](const std::string& source, double number) {
    if (!found) found = absl::StrCat(source, " has the number ", number);
  };
  ForEachNode(graph.body, [&](const Node& node) {
    if (node.op != Op::kReshape) return;
    if (const auto literal = judge.SuspectInReshape(node.inputs[0].shape(),
                                                    node.outputs[0].shape()))
      accuse(node.source, static_cast<double>(*literal));
  });
  for (const Literal& literal : graph.literals) {
    if (judge.IsSuspect(literal)) accuse(literal.source, literal.number);
  }
  return found;
}

}  // namespace

void NoteSlice(Builder& b, const Shape& shape, int axis, const Expr& start,
               const Expr& end, const ir::Window& window) {
  if (!b.ok()) return;
  for (const auto& [kind, bound] :
       {std::pair(Kind::kStart, start), std::pair(Kind::kEnd, end)}) {
    if (const auto known = bound.AsConstant())
      b.Note({kind, static_cast<double>(*known), shape[axis],
              window.axes[axis].size});
  }
}

void NoteInteger(Builder& b, Kind kind, const Expr& number, const Expr& axis) {
  if (const auto known = number.AsConstant())
    b.Note({kind, static_cast<double>(*known), axis});
}

void NoteExpansion(Builder& b, Value x, const Shape& shape) {
  // Zeros mostly start a state, whose layers and units may equal any size.
  if (b.graph().changed_sizes.empty() || x.AsUniform() == 0) return;
  for (int k = 1; k <= shape.size(); ++k) {
    if (x.dim(-k) == 1) NoteInteger(b, Kind::kSize, shape[shape.size() - k]);
  }
}

void NoteArithmetic(Builder& b, Function function, const Values& operands) {
  const bool is_term = function == Function::kAdd || function == Function::kSub;
  if (!is_term && function != Function::kMul && function != Function::kDiv)
    return;
  for (size_t k = 0; k < 2 && !b.graph().changed_sizes.empty(); ++k) {
    const std::optional<double> number = operands[k].AsUniform();
    if (!number || Product(operands[k].shape()) != 1 ||
        operands[1 - k].is_constant())
      continue;
    Kind kind = is_term ? Kind::kTerm : Kind::kFactor;
    if (function == Function::kDiv && k == 1) kind = Kind::kDivisor;
    b.Note({.kind = kind, .number = *number, .operand = operands[1 - k]});
  }
}

absl::Status RefusePinnedSizes(const ir::Graph& graph) {
  for (const ChangedSize& size : graph.changed_sizes) {
    const int64_t n = size.exported;
    for (const Node* node : graph.body.nodes) {
      if (node->op != Op::kCheck || !Uses(node->scalars[0], size)) continue;
      const auto fails_at = [&](int64_t value) {
        return AsExported(graph, node->scalars[0], size.symbol, value) == 0;
      };
      if (fails_at(n) || !fails_at(n + 1) || !fails_at(2 * n) ||
          !fails_at(2 * n + 2))
        continue;
      // Sizes that must only match one another may grow together.
      const Expr doubled =
          node->scalars[0].Substitute([&](int id) -> std::optional<Expr> {
            const auto other = std::ranges::find(
                graph.changed_sizes, id,
                [](const ChangedSize& each) { return each.symbol.AsSymbol(); });
            return other != graph.changed_sizes.end()
                       ? std::optional<Expr>(other->exported *
                                             (other->exported == n ? 2 : 1))
                       : std::nullopt;
          });
      if (doubled != 0) continue;
      const std::optional<std::string> suspect = FindSuspect(graph, size);
      return Invalid(node->source, " depends on ", size.name, " being ", n,
                     ", as it was in the export",
                     suspect ? ", and " + *suspect : "",
                     ". Give --input that number, or "
                     "export the model with this size dynamic.");
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseSuspectLiterals(const ir::Graph& graph) {
  for (const ChangedSize& size : graph.changed_sizes) {
    if (const std::optional<std::string> suspect = FindSuspect(graph, size)) {
      return Invalid(*suspect, ", which may depend on ", size.name, " being ",
                     size.exported, ", as it was in the export. ",
                     kSuspicionRemedy);
    }
  }
  return absl::OkStatus();
}

}  // namespace rnnvm::compiler
