// Builder: views, reshapes, concatenation and updates.

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"
#include "compiler/ir/unrolled.h"
#include "compiler/ir/view_analysis.h"

namespace rnnvm::ir {
namespace {

// Python's clamping of a slice's end point to [low, high].
Expr ClampIndex(const Builder& b, const Expr& index, const Expr& size,
                const Expr& low, const Expr& high) {
  // A loop's counter is known to be below its limit, so x[t:t + 1] has size 1.
  if (!index.IsConstant() && index.bounds().low >= 0 &&
      (b.Decide(Less(index, high)) == true ||
       b.Decide(LessEqual(index, high)) == true)) {
    return index;
  }
  if (index.bounds().low >= kMaxSize) return high;
  if (index.bounds().high <= -kMaxSize) return low;
  return Select(Less(index, 0), Max(index + size, low), Min(index, high));
}

// The view that only adds and drops axes of size 1, if that is the change.
std::optional<ViewSpec> UnitReshape(const Shape& from, const Shape& to) {
  ViewSpec spec = {.starts = std::vector<Expr>(from.size())};
  int next = 0;
  const auto skip_units = [&] {
    while (next < from.size() && from[next] == 1) ++next;
  };
  for (const Expr& size : to) {
    skip_units();
    if (size == 1) {
      spec.axes.push_back({1});
    } else if (next < from.size() && from[next] == size) {
      spec.axes.push_back({size, next++});
    } else {
      return std::nullopt;
    }
  }
  skip_units();
  if (next < from.size()) return std::nullopt;
  return spec;
}

// The size that -1 stands for. Equal sizes cancel first, so that it stays
// simple, and is right for an empty tensor.
Expr RemainingSize(Shape from, const Shape& others) {
  Expr divisor = 1;
  for (const Expr& size : others) {
    const auto same = std::ranges::find(from, size);
    if (same != from.end()) {
      from.erase(same);
    } else {
      divisor = divisor * size;
    }
  }
  const Expr total = Product(from);
  return DivideExactly(total, divisor)
      .value_or(FloorDiv(total, Max(divisor, 1)));
}

// A view that reads only one part of a concatenation or an update.
std::optional<std::pair<Value, ViewSpec>> ViewOfPart(const Node& whole,
                                                     ViewSpec spec) {
  if (whole.op == Op::kUpdate) {
    if (AreDisjoint(spec, whole.spec)) return {{whole.inputs[0], spec}};
    if (auto inner = RelativeTo(spec, whole.spec)) {
      return {{whole.inputs[1], *inner}};
    }
  } else if (whole.op == Op::kConcat && !AwaitsRolling(whole)) {
    const int axis = static_cast<int>(whole.ints[0]);
    const Expr& start = spec.starts[axis];
    const auto after = std::ranges::partition_point(
        whole.scalars,
        [&](const Expr& begin) { return LessEqual(begin, start) == 1; });
    const auto k = std::max<ptrdiff_t>(after - whole.scalars.begin() - 1, 0);
    spec.starts[axis] = start - whole.scalars[k];
    if (StaysWithin(spec, axis, 0, whole.inputs[k].dim(axis))) {
      return {{whole.inputs[k], spec}};
    }
  }
  return std::nullopt;
}

}  // namespace

ViewSpec BroadcastSpec(const Shape& from, const Shape& to) {
  ViewSpec spec = {.starts = std::vector<Expr>(from.size())};
  int source = static_cast<int>(from.size()) - static_cast<int>(to.size());
  for (const Expr& size : to) {
    if (source < 0 || from[source] == 1) {
      spec.axes.push_back({size});
    } else {
      spec.axes.push_back(
          {size, source, from[source] == size ? 1 : NotEqual(from[source], 1)});
    }
    ++source;
  }
  return spec;
}

Value Builder::View(Value x, ViewSpec spec) {
  if (!Require({x})) return {};
  const auto is_valid = [&](const ViewSpec::Axis& axis) {
    return axis.source < x.rank();
  };
  if (spec.starts.size() != x.rank() ||
      !std::ranges::all_of(spec.axes, is_valid)) {
    return Fail("a view does not match the rank of its tensor.");
  }
  NoteRows(*this, x.shape(), spec);
  const DType dtype = x.dtype();
  // Looking through all of a long chain of updates would take quadratic time.
  constexpr int kMostParts = 16;
  for (int parts = 0;;) {
    for (ViewSpec::Axis& axis : spec.axes) {
      if (axis.size == 1 || axis.step == 0) axis = {axis.size};
    }
    const Node* maker = x.node();
    if (maker != nullptr && maker->op == Op::kView) {
      spec = maker->spec.Then(spec);
      x = maker->inputs[0];
    } else if (auto part = maker && parts++ < kMostParts
                               ? ViewOfPart(*maker, spec)
                               : std::nullopt;
               part && part->first.dtype() == dtype) {
      std::tie(x, spec) = *std::move(part);
    } else {
      break;
    }
  }
  if (spec == UnitReshape(x.shape(), x.shape())) return x;
  Shape shape = spec.shape();
  return EmitOne({.op = Op::kView, .inputs = {x}, .spec = std::move(spec)},
                 dtype, std::move(shape));
}

Value Builder::Transpose(Value x, const std::vector<int>& order) {
  ViewSpec spec = {.starts = std::vector<Expr>(x.rank())};
  for (const int axis : order) {
    spec.axes.push_back({x.dim(axis), Axis(axis, x.rank())});
  }
  std::set<int> seen;
  for (const ViewSpec::Axis& axis : spec.axes) seen.insert(axis.source);
  if (order.size() != x.rank() || seen.size() != x.rank()) {
    return Fail(absl::StrCat("the permutation must name each of the ", x.rank(),
                             " axes once. Check the ranks of the inputs."));
  }
  return View(x, std::move(spec));
}

Value Builder::MoveAxis(Value x, int from, int to) {
  from = Axis(from, x.rank());
  to = Axis(to, x.rank());
  if (!ok()) return {};
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

ViewSpec Builder::SliceSpec(const Shape& shape, int axis, const Expr& start,
                            const Expr& end, int64_t step) {
  ViewSpec spec = ViewSpec::Identity(shape);
  axis = Axis(axis, static_cast<int>(shape.size()));
  if (step == 0) Fail("a slice has step 0. Use a positive or negative step.");
  if (!ok()) return spec;
  step = std::clamp(step, -kMaxSize, kMaxSize);
  const Expr& size = shape[axis];
  // The rows x[t:t + 1] of an unrolled loop must all have one shape.
  if (graph_.expects_unrolled_loops && step == 1 && start.IsConstant() &&
      start.constant_term() >= 0 && !size.IsConstant() &&
      Less(start, AsExported(graph_, size)) == 1 && end == start + 1) {
    spec.starts = SelectSpec(shape, axis, start).starts;
    spec.axes[axis].size = 1;
    return spec;
  }
  const Expr low = step > 0 ? 0 : -1;
  const Expr first = ClampIndex(*this, start, size, low, size + low);
  const Expr stop = ClampIndex(*this, end, size, low, size + low);
  Expr span = step > 0 ? stop - first : first - stop;
  // Sizes are never negative, even where their bounds cannot show it.
  if (span != size) span = Max(span, 0);
  spec.starts[axis] = first;
  spec.axes[axis] = {CeilDiv(span, std::abs(step)), axis, step};
  return spec;
}

ViewSpec Builder::SelectSpec(const Shape& shape, int axis, const Expr& index) {
  ViewSpec spec = ViewSpec::Identity(shape);
  axis = Axis(axis, static_cast<int>(shape.size()));
  if (!ok()) return spec;
  const Expr& size = shape[axis];
  // The rows x[T - 1 - t] of an unrolled loop are the rows x[-1 - t].
  if (graph_.expects_unrolled_loops && !index.IsConstant() &&
      (index - size).AsConstant().value_or(0) < 0 &&
      LessEqual(0, AsExported(graph_, index)) == 1)
    return SelectSpec(shape, axis, index - size);
  const std::string message =
      "index {} is out of range for an axis of size {}. Check the inputs.";
  if (index.bounds().high >= 0)
    Check(Less(index, size), message, {index, size});
  if (index.bounds().low < 0) {
    Check(LessEqual(-size, index), message, {index, size});
  }
  // A loop that counts down stays linear in its step.
  const bool is_from_start =
      Decide(Less(index, 0)) == false || Decide(Less(-1, index)) == true;
  spec.starts[axis] =
      is_from_start ? index : ir::Select(Less(index, 0), index + size, index);
  spec.axes.erase(spec.axes.begin() + axis);
  return spec;
}

Value Builder::Slice(Value x, int axis, const Expr& start, const Expr& end,
                     int64_t step) {
  return View(x, SliceSpec(x.shape(), axis, start, end, step));
}

Value Builder::Narrow(Value x, int axis, const Expr& start, const Expr& size) {
  axis = Axis(axis, x.rank());
  Check(
      And(LessEqual(0, Min(start, size)), LessEqual(start + size, x.dim(axis))),
      "{} positions from {} do not fit an axis of size {}. Check the input "
      "shapes.",
      {size, start, x.dim(axis)});
  if (!ok()) return {};
  ViewSpec spec = ViewSpec::Identity(x.shape());
  spec.starts[axis] = start;
  spec.axes[axis].size = size;
  return View(x, std::move(spec));
}

Value Builder::Select(Value x, int axis, const Expr& index) {
  return View(x, SelectSpec(x.shape(), axis, index));
}

Value Builder::Flip(Value x, int axis) {
  return Slice(x, axis, kMaxSize, -kMaxSize, -1);
}

Value Builder::Unsqueeze(Value x, int axis) {
  ViewSpec spec = ViewSpec::Identity(x.shape());
  spec.axes.insert(spec.axes.begin() + Axis(axis, x.rank() + 1), {1});
  return View(x, std::move(spec));
}

Value Builder::Squeeze(Value x, int axis) {
  axis = Axis(axis, x.rank());
  CheckEqual(x.dim(axis), 1, absl::StrCat("the size of squeezed axis ", axis));
  if (!ok()) return {};
  ViewSpec spec = ViewSpec::Identity(x.shape());
  spec.axes.erase(spec.axes.begin() + axis);
  return View(x, std::move(spec));
}

Value Builder::Reshape(Value x, Shape shape) {
  if (!Require({x})) return {};
  const std::string message = absl::StrCat(
      "cannot reshape ", ToString(x.shape()), " to ", ToString(shape),
      ": that is {} elements, but must be {}. If the export fixed "
      "a size here, give that size with --input, or export again "
      "with it dynamic.");
  if (const auto open = std::ranges::find(shape, Expr(-1));
      open != shape.end()) {
    Shape others = shape;
    others.erase(others.begin() + (open - shape.begin()));
    *open = RemainingSize(x.shape(), others);
  }
  const Expr count = Product(shape);
  Check(Equal(count, Product(x.shape())), message, {count, Product(x.shape())});
  if (!ok() || shape == x.shape()) return ok() ? x : Value();
  const DType dtype = x.dtype();
  if (x.node() != nullptr && x.node()->op == Op::kReshape &&
      x.node()->inputs[0].dtype() == dtype) {
    x = x.node()->inputs[0];
  }
  if (auto spec = UnitReshape(x.shape(), shape)) return View(x, *spec);
  if (const Value stack = AsStack(*this, x, shape)) return stack;
  if (x.is_float() && x.AsUniform()) {
    return Full(shape, x.AsUniform().value_or(0), dtype);
  }
  return EmitOne({.op = Op::kReshape, .inputs = {x}}, dtype, std::move(shape));
}

Value Builder::BroadcastTo(Value x, const Shape& shape) {
  if (x.rank() > shape.size()) {
    return Fail(absl::StrCat("cannot broadcast ", ToString(x.shape()), " to ",
                             ToString(shape), ". Check the input ranks."));
  }
  for (int k = 1; k <= x.rank(); ++k) {
    const Expr& size = shape[shape.size() - k];
    Check(Or(Equal(x.dim(-k), size), Equal(x.dim(-k), 1)),
          "a size is {}, but must be {} or 1 to broadcast. Check the input "
          "shapes.",
          {x.dim(-k), size});
  }
  return View(x, BroadcastSpec(x.shape(), shape));
}

Shape Builder::BroadcastShapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t k = 1; k <= shorter.size(); ++k) {
    Expr& size = shape[shape.size() - k];
    const Expr& other = shorter[shorter.size() - k];
    if (other == 1 || other == size) continue;
    Check(Or(Equal(size, other), Or(Equal(size, 1), Equal(other, 1))),
          "the sizes {} and {} mismatch: they must be equal, or one of them 1. "
          "Check the input shapes.",
          {size, other});
    const bool other_wins =
        other.IsConstant() || (!size.KnownAtBind() && other.bounds().low > 1);
    size = other_wins ? other : ir::Select(Equal(size, 1), other, size);
  }
  return shape;
}

Value Builder::Concat(const Values& parts, int axis) {
  if (parts.empty()) return Fail("there is nothing to concatenate.");
  if (!Require(parts)) return {};
  const Value first = parts[0];
  axis = Axis(axis, first.rank());
  Shape shape = first.shape();
  for (const Value part : parts) {
    if (part.rank() != first.rank() ||
        StorageType(part.dtype()) != StorageType(first.dtype())) {
      return Fail(absl::StrCat("cannot concatenate ", TypeText(first), " and ",
                               TypeText(part),
                               ": types and ranks must be equal."));
    }
    for (int k = 0; k < part.rank(); ++k) {
      if (k == axis) continue;
      CheckEqual(part.dim(k), shape[k],
                 absl::StrCat("size ", k, " of a concatenated tensor"));
      if (part.dim(k).IsConstant()) shape[k] = part.dim(k);
    }
  }
  if (!ok()) return {};
  // Its scalars say where each part starts.
  Node node = {.op = Op::kConcat, .ints = {axis}};
  Expr total = 0;
  for (const Value part : parts) {
    shape[axis] = part.dim(axis);
    if (shape[axis] == 0) continue;
    node.scalars.push_back(std::exchange(total, total + shape[axis]));
    // Sizes that were checked to be equal become the same expression.
    node.inputs.push_back(View(part, ViewSpec::Identity(shape)));
  }
  shape[axis] = total;
  if (total == std::ssize(node.inputs)) {
    shape[axis] = UnrolledLength(graph_, total.constant_term());
    if (shape[axis] != total) node.scalars.clear();
  }
  if (node.inputs.empty()) return Full(shape, 0, first.dtype());
  if (node.inputs.size() == 1) return node.inputs[0];
  return EmitOne(std::move(node), first.dtype(), std::move(shape));
}

Value Builder::Stack(const Values& parts, int axis) {
  Values rows;
  for (const Value part : parts) rows.push_back(Unsqueeze(part, axis));
  return Concat(rows, axis);
}

Value Builder::Update(Value x, ViewSpec spec, Value update) {
  if (!Require({x, update})) return {};
  update = BroadcastTo(Cast(update, x.dtype()), spec.shape());
  if (spec.starts.size() != x.rank()) {
    Fail("an update does not match the rank of its tensor.");
  }
  if (!ok()) return {};
  for (ViewSpec::Axis& axis : spec.axes) {
    if (axis.size == 1) axis = {1};
  }
  if (Product(spec.shape()) == 0) return x;
  if (spec.IsPermutationOf(x.shape())) {
    return View(update, InversePermutation(spec, x.shape()));
  }
  NoteRows(*this, x.shape(), spec);
  if (const Value rows = AsFilledRows(*this, x, spec, update)) return rows;
  return EmitOne(
      {.op = Op::kUpdate, .inputs = {x, update}, .spec = std::move(spec)},
      x.dtype(), x.shape());
}

Value Builder::Pad(Value x, const std::vector<Expr>& before,
                   const std::vector<Expr>& after, Value fill) {
  if (before.size() != x.rank() || after.size() != x.rank()) {
    return Fail(
        absl::StrCat("the padding must have two amounts for each of the ",
                     x.rank(), " axes. Check the input ranks."));
  }
  Shape shape = x.shape();
  std::vector<Expr> starts;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Expr cut_before = Max(-before[axis], 0);
    const Expr cut = cut_before + Max(-after[axis], 0);
    if (cut != 0) x = Narrow(x, axis, cut_before, shape[axis] - cut);
    shape[axis] = shape[axis] + before[axis] + after[axis];
    starts.push_back(Max(before[axis], 0));
  }
  ViewSpec spec = ViewSpec::Identity(x.shape());
  spec.starts = std::move(starts);
  return Update(BroadcastTo(Cast(Reshape(fill, {}), x.dtype()), shape),
                std::move(spec), x);
}

}  // namespace rnnvm::ir
