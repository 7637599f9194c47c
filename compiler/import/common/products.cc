#include "compiler/import/common/products.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/statistics.h"

namespace rnnvm::compiler {
namespace {

// A tensor with one label for each axis. The axes of an ellipsis are labelled
// with digits, counted from the last.
struct Labelled {
  Value value;
  std::string labels;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  Shape SizesOf(const std::string& some) const {
    Shape sizes;
    for (const char label : some)
      sizes.push_back(value.dim(labels.find(label)));
    return sizes;
  }
};

std::string ExpandEllipsis(std::string term, int axes) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  std::string digits;
  for (int axis = axes; axis-- > 0;) digits += static_cast<char>('0' + axis);
  return term.replace(dots, 3, digits);
}

Value Arranged(Builder& b, const Labelled& x, const std::string& labels) {
  std::vector<int> order;
  for (const char label : labels) order.push_back(x.labels.find(label));
  return b.Transpose(x.value, order);
}

// Takes the diagonal wherever a label repeats.
Labelled WithoutRepeats(Builder& b, Labelled x) {
  for (int axis = x.labels.size(); axis-- > 0 && b.ok();) {
    const int first = x.labels.find(x.labels[axis]);
    if (first == axis) continue;
    const Expr size = x.value.dim(axis);
    b.CheckEqual(x.value.dim(first), size, "the size of a repeated label");
    const Value pair = b.MoveAxis(b.MoveAxis(x.value, axis, -1), first, -1);
    const Value flat = MergeAxes(b, pair, pair.rank() - 2, pair.rank() - 1);
    const Value diagonal =
        b.Gather(flat, b.Mul(b.Iota(size), b.FromExpr(size + 1)), -1);
    x.value = b.MoveAxis(diagonal, -1, first);
    x.labels.erase(axis, 1);
  }
  return x;
}

Labelled SumUnless(Builder& b, const Labelled& x, const std::string& needed) {
  std::vector<int> axes;
  std::string kept;
  for (int axis = 0; axis < x.labels.size(); ++axis) {
    if (needed.find(x.labels[axis]) == std::string::npos) {
      axes.push_back(axis);
    } else {
      kept += x.labels[axis];
    }
  }
  return {Sum(b, x.value, axes, /*keep_axes=*/false), kept};
}

// One batched GEMM, which sums over the shared labels that are not `needed`.
Labelled Contract(Builder& b, Labelled left, Labelled right,
                  const std::string& needed) {
  left = SumUnless(b, left, needed + right.labels);
  right = SumUnless(b, right, needed + left.labels);
  std::string batch, rows, inner, columns;
  for (const char label : left.labels) {
    const bool is_needed = needed.find(label) != std::string::npos;
    (!right.Has(label) ? rows : is_needed ? batch : inner) += label;
  }
  for (const char label : right.labels) {
    if (!left.Has(label)) columns += label;
  }
  const Shape depth =
      b.BroadcastShapes(left.SizesOf(inner), right.SizesOf(inner));
  const auto matrices = [&](const Labelled& x, const std::string& outer) {
    const Value full = b.BroadcastTo(Arranged(b, x, batch + outer + inner),
                                     Joined(x.SizesOf(batch + outer), depth));
    return b.Reshape(full, Joined(x.SizesOf(batch),
                                  {Product(x.SizesOf(outer)), Product(depth)}));
  };
  const Value first = matrices(left, rows);
  const Value product =
      b.MatMul(first, SwapAxes(b, matrices(right, columns), -1, -2));
  const Shape shape =
      Joined(SubShape(product.shape(), 0, batch.size()),
             Joined(left.SizesOf(rows), right.SizesOf(columns)));
  return {b.Reshape(product, shape), batch + rows + columns};
}

// The labels that occur once, in order, after those of the ellipsis.
std::string ImplicitOutput(std::string labels) {
  std::ranges::sort(labels);
  std::string output = "...";
  for (const char label : labels) {
    if (absl::ascii_isalpha(label) && std::ranges::count(labels, label) == 1)
      output += label;
  }
  return output;
}

}  // namespace

Value Linear(Builder& b, Value x, Value weights, Value bias) {
  const Value product =
      b.MatMul(x, weights.rank() == 1 ? weights : b.Transpose(weights, {1, 0}));
  return bias ? b.Add(product, bias) : product;
}

Value Einsum(Builder& b, const std::string& equation, const Values& operands) {
  const auto misfit = [&] {
    return Fail(b, "the equation '", equation, "' does not fit its operands");
  };
  const std::string compact = absl::StrReplaceAll(equation, {{" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(compact, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || terms.size() != operands.size()) return misfit();
  std::vector<Labelled> factors;
  std::string all_labels;
  int ellipsis_axes = 0;
  for (size_t k = 0; k < terms.size(); ++k) {
    const int unnamed = operands[k].rank() -
                        std::ranges::count_if(terms[k], absl::ascii_isalpha);
    const std::string labels = ExpandEllipsis(terms[k], unnamed);
    if (unnamed < 0 || labels.size() != operands[k].rank()) return misfit();
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all_labels += labels;
    factors.push_back(WithoutRepeats(b, {operands[k], labels}));
  }
  const std::string output = ExpandEllipsis(
      sides.size() == 2 ? sides[1] : ImplicitOutput(all_labels), ellipsis_axes);
  if (output.find_first_not_of(all_labels) != std::string::npos)
    return misfit();
  Labelled result = factors[0];
  for (size_t k = 1; k < factors.size(); ++k) {
    std::string needed = output;
    for (size_t later = k + 1; later < factors.size(); ++later)
      needed += factors[later].labels;
    result = Contract(b, result, factors[k], needed);
  }
  return Arranged(b, SumUnless(b, result, output), output);
}

}  // namespace rnnvm::compiler
