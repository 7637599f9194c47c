#include "compiler/import/common/frozen_sizes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/common/frozen_steps.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/common/status_macros.h"
#include "compiler/import/common/sums_over_size.h"
#include "compiler/ir/unrolled.h"
#include "compiler/ir/view_analysis.h"

namespace rnnvm::compiler {
namespace {

using ir::ChangedSize;
using ir::Literal;
using ir::Node;
using ir::Op;
using Kind = Literal::Kind;

bool IsAmong(int64_t number, std::initializer_list<int64_t> candidates) {
  return std::ranges::count(candidates, number) > 0;
}

// Whether this number or its reciprocal is a common hand-written scale factor.
bool IsCommonScale(double number) {
  const double large = std::max(number, 1 / number);
  const double whole = std::round(large);
  if (!(whole <= kMaxSize) || std::abs(large - whole) > 1e-6 * whole)
    return false;
  const auto n = static_cast<uint64_t>(whole);
  constexpr uint64_t kLargestInt8 = 127;
  return n <= 6 || std::has_single_bit(n) ||
         (n >= kLargestInt8 && std::has_single_bit(n + 1)) ||
         IsAmong(static_cast<int64_t>(n), {10, 20, 100, 1000});
}

// Judges the literals of a graph against one changed size.
class Judge {
 public:
  Judge(const ir::Graph& graph, const ChangedSize& size)
      : graph_(graph), size_(size), exported_(size.exported) {
    ForEachNode(graph.body, [&](const Node& node) {
      nodes_.push_back(&node);
      if (node.Is(Opcode::kMatMul) && node.inputs[0].dim(-1) == exported_)
        is_also_a_width_ = true;
      is_indexed_by_data_ |= Uses(IndexedSize(node), size);
    });
    sums_ = FindSumsOver(graph, size);
    has_lone_axis_ = size.symbol.AsSymbol() && FindLoneAxis();
  }

  bool IsSuspect(const Literal& literal) const {
    if (literal.operand) return IsSuspectOperand(literal);
    if (literal.kind == Kind::kDroppedEnd) return Uses(literal.axis, size_);
    if (literal.kind == Kind::kReduced) return false;
    if (literal.kind == Kind::kZeros || literal.kind == Kind::kSize ||
        literal.kind == Kind::kUniform)
      return !graph_.reads_its_sizes && IsSuspectFill(literal);
    return Uses(literal.axis, size_) && std::abs(literal.number) <= kMaxSize &&
           IsSuspectPosition(literal);
  }

  // A literal in a reshape's target that may be the size, or a factor of it.
  std::optional<int64_t> SuspectInReshape(const Shape& from,
                                          const Shape& to) const {
    for (const ir::AxisGroup& group : ir::MatchAxes(from, to)) {
      if (group.from.size() + group.to.size() < 3) continue;
      int64_t start = 1;
      for (const int axis : group.from) {
        if (Uses(from[axis], size_) && !SplitsOffBatch(from[axis], to)) {
          if (const auto literal =
                  LiteralOver(to, group.to, start, Exported(from[axis])))
            return literal;
        }
        start *= Exported(from[axis]);
      }
    }
    return LostUnitAxis(from, to) ? std::optional<int64_t>(1) : std::nullopt;
  }

  // The amount of a padding that may round the axis up to a fixed length or a
  // multiple. Such a padding is only at the end, and is not cropped later.
  std::optional<int64_t> SuspectPadding(const Node& node) const {
    const bool pads = node.op == Op::kUpdate && node.inputs[0].AsUniform() &&
                      node.inputs[0].rank() == node.inputs[1].rank();
    const bool appends = node.op == Op::kConcat && node.inputs.size() == 2 &&
                         node.inputs[1].AsUniform();
    if (graph_.reads_its_sizes || (!pads && !appends)) return std::nullopt;
    const Value data = node.inputs[pads ? 1 : 0];
    for (int axis = 0; axis < data.rank(); ++axis) {
      const Expr padded = node.outputs[0].dim(axis);
      const int64_t amount = (padded - data.dim(axis)).AsConstant().value_or(0);
      if (amount < 2 || !Uses(padded, size_) || padded == size_.symbol ||
          (pads && node.spec.starts[axis] != 0 && amount != exported_))
        continue;
      if (!IsShortened(padded, data.dim(axis))) return amount;
    }
    return std::nullopt;
  }

  // An exporter folds what is made of sizes and weights alone.
  bool IsSuspectConstant(Value output) const {
    const int axes = output.AsUniform() ? output.rank() : output.rank() - 1;
    return !graph_.reads_its_sizes && output.is_constant() &&
           Has(SubShape(output.shape(), 0, axes), exported_);
  }

  // Whether the node may concatenate the steps of an unrolled loop over the
  // size, as in a decoder that does not read the input.
  bool JoinsAsManyParts(const Node& node) const {
    return node.op == Op::kConcat && exported_ > kSmallSize &&
           !is_also_a_width_ && std::ssize(node.inputs) == exported_ &&
           node.outputs[0].dim(static_cast<int>(node.ints[0])) == exported_ &&
           std::ranges::none_of(graph_.inputs, [&](const ir::Port& input) {
             return Has(input.value, exported_);
           });
  }

 private:
  static bool Has(const Shape& shape, const Expr& size) {
    return std::ranges::count(shape, size) > 0;
  }
  static bool Has(Value x, const Expr& size) { return Has(x.shape(), size); }

  bool IsSuspectFill(const Literal& literal) const {
    const double excess = literal.number - static_cast<double>(exported_);
    if (excess != 0)
      return literal.kind == Kind::kSize && exported_ > kSmallSize &&
             std::abs(excess) == 1;
    // A 1 broadcasts, and a width is checked, once it meets the changed size.
    const bool may_be_harmless =
        exported_ == 1 || literal.kind == Kind::kUniform ||
        (literal.kind == Kind::kZeros &&
         (is_also_a_width_ ||
          !Has(SubShape(literal.shape, 0, std::ssize(literal.shape) - 1),
               exported_)));
    return !may_be_harmless || has_lone_axis_;
  }

  bool LacksSize(const Shape& shape) const {
    return std::ranges::none_of(shape,
                                [&](const Expr& n) { return Uses(n, size_); });
  }

  // Whether an axis of the exported size is returned or summed, in a tensor
  // that never met the changed size. A last axis usually counts features.
  bool FindLoneAxis() const {
    const auto is_lone = [&](const ir::Port& output) {
      const Value x = output.value;
      return LacksSize(x.shape()) &&
             Has(SubShape(x.shape(), 0, std::max(x.rank() - 1, 1)), exported_);
    };
    return std::ranges::any_of(graph_.outputs, is_lone) ||
           std::ranges::any_of(graph_.literals, [&](const Literal& literal) {
             return literal.kind == Kind::kReduced &&
                    literal.number == static_cast<double>(exported_) &&
                    LacksSize(literal.shape);
           });
  }

  // The size that a gather or scatter indexes with run-time indices, or 0.
  static Expr IndexedSize(const Node& node) {
    const bool by_element =
        node.Is(Opcode::kGatherElements) || node.Is(Opcode::kScatterElements);
    if (!by_element && !node.Is(Opcode::kGather) && !node.Is(Opcode::kScatter))
      return 0;
    return node.inputs[1].is_constant()
               ? 0
               : node.inputs[0].dim(by_element ? -1 : 0);
  }

  // Whether the reshape undoes view(-1, H), as view(B, -1, H) does.
  bool SplitsOffBatch(const Expr& merged, const Shape& to) const {
    return to.size() > 1 && to[1] == size_.symbol && to[0] != exported_ &&
           merged == to[0] * to[1] &&
           std::ranges::any_of(graph_.inputs, [&](const ir::Port& input) {
             return input.value.dim(0) == to[0] && input.value.dim(1) == to[1];
           });
  }

  bool IsShortened(const Expr& from, const Expr& to) const {
    return std::ranges::any_of(nodes_, [&](const Node* node) {
      return !node->inputs.empty() && !node->outputs.empty() &&
             Has(node->inputs[0], from) && !Has(node->outputs[0], from) &&
             std::ranges::any_of(node->outputs[0].shape(), [&](const Expr& n) {
               return Uses(n, size_) && Exported(n) == Exported(to);
             });
    });
  }

  // Sizes that are dynamic in the export too count as 1.
  int64_t Exported(const Expr& size) const {
    return AsExported(graph_, size).AsConstant().value_or(1);
  }

  bool IsSuspectPosition(const Literal& literal) const {
    const auto at = static_cast<int64_t>(literal.number);
    const int64_t length =
        AsExported(graph_, literal.axis).AsConstant().value_or(exported_);
    // The slice only undoes a padding or a concatenation.
    if (literal.kept == size_.symbol) return false;
    const bool is_trace = graph_.reads_its_sizes;
    if (literal.kind == Kind::kWindow) {
      const int64_t extent = std::abs(at);
      return (extent > 1 && IsAmong(extent, {length, exported_})) ||
             (extent > kSmallSize &&
              IsAmong(extent, {length - 1, length / 2, 2 * length}));
    }
    // A slice of the last half or more, unless that is exactly the part that
    // was concatenated to the changed size.
    if (literal.kind == Kind::kStart && -at > kSmallSize && -at < length &&
        -2 * at >= length && -at != length - exported_)
      return true;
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
    return !is_trace || 2 * reach + 1 >= length ||
           (at > 2 && IsAmong(at, {length / 3, length / 4}));
  }

  // The literal size among `axes` that equals the changed axis's `length`, or
  // spans its start. `outer` is the product of the sizes before that axis.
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
    const auto size = static_cast<double>(exported_);
    const bool is_rare = !IsCommonScale(number);
    // Attention scales by the root of a width, which may equal the size.
    const auto is_root_of = [&](double count) {
      return is(std::sqrt(count)) && (count != size || !is_also_a_width_);
    };
    // Even a trace freezes what passes through the math module.
    if (is_rare && exported_ > kSmallSize &&
        (is(std::log(size)) || is_root_of(size)))
      return true;
    if (!graph_.reads_its_sizes) {
      // Small numbers and powers of two are common scales in their own right.
      const bool is_distinctive =
          exported_ > kSmallSize && !std::has_single_bit<uint64_t>(exported_);
      const bool counts = !literal.operand.is_float();
      if (counts && is_indexed_by_data_ && literal.kind != Kind::kTerm &&
          (is(size) || is(size - 1)))
        return true;
      if (is(size) && (is_distinctive || (counts && exported_ > 2)))
        return true;
      if (exported_ > kSmallSize && (is_rare || counts) &&
          (is(size - 1) || is(size + 1)))
        return true;
    }
    const auto sums = sums_.find(literal.operand.id());
    if (literal.kind == Kind::kTerm || sums == sums_.end()) return false;
    return std::ranges::any_of(sums->second, [&](int64_t terms) {
      const auto count = static_cast<double>(terms);
      if (terms == 1) return literal.kind == Kind::kDivisor && number == 1;
      constexpr double kLargestEpsilon = 0.01;
      return is(count) || is_root_of(count) || (terms > 2 && is(count - 1)) ||
             std::abs(number - count) <= kLargestEpsilon ||
             (is_rare && (is(count + 1) || is(count / 2)));
    });
  }

  const ir::Graph& graph_;
  ChangedSize size_;
  int64_t exported_;
  std::vector<const Node*> nodes_;
  // Whether some GEMM has a fixed inner size equal to the exported size.
  bool is_also_a_width_ = false;
  bool is_indexed_by_data_ = false;
  bool has_lone_axis_ = false;
  SumsByValue sums_;
};

// Describes the first literal that may stand for the exported size, if any.
std::optional<std::string> FindSuspect(const ir::Graph& graph,
                                       const ChangedSize& size) {
  const Judge judge(graph, size);
  std::optional<std::string> found;
  const auto accuse = [&](const std::string& source, double number) {
    if (!found) found = absl::StrCat(source, " has the number ", number);
  };
  ForEachNode(graph.body, [&](const Node& node) {
    if (const auto amount = judge.SuspectPadding(node))
      accuse(node.source, static_cast<double>(*amount));
    if (judge.JoinsAsManyParts(node))
      accuse(node.source, static_cast<double>(size.exported));
  });
  for (const Literal& literal : graph.literals) {
    if (literal.kind == Kind::kSize && literal.operand) {
      if (const auto number =
              judge.SuspectInReshape(literal.operand.node()->inputs[0].shape(),
                                     literal.operand.shape()))
        accuse(literal.source, static_cast<double>(*number));
    } else if (literal.kind == Kind::kDroppedEnd) {
      if (!found && judge.IsSuspect(literal))
        found = literal.source + " is a crop that the exporter left out";
    } else if (judge.IsSuspect(literal)) {
      accuse(literal.source, literal.number);
    }
  }
  for (const ir::Port& output : graph.outputs) {
    if (judge.IsSuspectConstant(output.value))
      accuse("the shape of output '" + output.name + "'",
             static_cast<double>(size.exported));
  }
  return found ? found : FindFrozenSteps(graph, size);
}

}  // namespace

absl::Status RefusePinnedSizes(const ir::Graph& graph) {
  for (const ChangedSize& size : graph.changed_sizes) {
    const int64_t n = size.exported;
    for (const Node* node : graph.body.nodes) {
      if (node->op != Op::kCheck || !Uses(node->scalars[0], size)) continue;
      const auto fails_at = [&](int64_t value) {
        return WithSize(graph, node->scalars[0], size.symbol, value) == 0;
      };
      // After a stride, a few neighbouring sizes fit too.
      if (fails_at(n) || !(fails_at(n + 1) || fails_at(n / 2)) ||
          !fails_at(2 * n) || !fails_at(2 * n + 2))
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
