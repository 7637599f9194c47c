#include "compiler/passes/stream/pieces.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "compiler/passes/patterns.h"
#include "compiler/passes/state_names.h"

namespace rnnvm::passes::stream {
namespace {

// The shape with 1 for time and for each fixed size.
Shape RowSizes(const Placement& place) {
  Shape sizes = place.shape;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (axis == place.axis || sizes[axis].IsConstant()) sizes[axis] = 1;
  }
  return sizes;
}

}  // namespace

Pieces::Pieces(Plan& plan)
    : plan_(plan), b_(plan.b), hops_(FloorDiv(plan.time, plan.graph.hop)) {
  if (plan.is_ragged) ragged_.emplace(plan);
}

Expr Pieces::Count(int64_t rate, const Span& span) const {
  return Max(hops_ * rate + (span.lag - span.delay), 0);
}

Value Pieces::NewState(const std::string& name, Value initial,
                       const Shape& shape) {
  const Value pattern = RepeatedPattern(b_, initial);
  if (!pattern) {
    b_.Refuse(
        "cannot stream, because its initial state is not a constant. If that "
        "is an input of the model, connect it to the final state with "
        "--state OUT=IN.");
  }
  return b_.AddState(name, pattern, shape);
}

Value Pieces::Masked(Value piece, const Timing& timing, double fill) {
  if (!ragged_) return piece;
  return Unmerged(piece, timing, [&](Value x, int axis) {
    const Value is_real = ragged_->IsReal(x.shape(), axis, timing.rate);
    return b_.Where(is_real, x, b_.Scalar(fill, x.dtype()));
  });
}

const Pieces::Age& Pieces::AgeOf(const Placement& place) {
  Shape rows = RowSizes(place);
  std::erase(rows, Expr(1));
  const auto [entry, is_new] = ages_.try_emplace(ToString(rows));
  Age& age = entry->second;
  if (!is_new) return age;
  age.hops = NewState("age", b_.FromExpr(0), rows);
  const Value gain = ragged_ ? ragged_->Counts(rows, 1) : b_.FromExpr(hops_);
  b_.SetNextState(age.hops, b_.Add(age.hops, gain));
  std::vector<int> axes(rows.size());
  std::iota(axes.begin(), axes.end(), 0);
  age.least =
      b_.ToExpr(b_.Reduce(reduce::kMin, age.hops, axes, /*keep_axes=*/false));
  return age;
}

Value Pieces::Positions(const Placement& place) {
  const Value age = b_.Reshape(AgeOf(place).hops, RowSizes(place));
  const Value first =
      b_.Sub(b_.Mul(age, b_.FromExpr(place.rate)), b_.FromExpr(place.lag));
  return b_.Add(first, plan_.FrameIndices(place.shape, place.axis));
}

Value Pieces::IsWarmUp(const Placement& place) {
  return b_.Map(Function::kLess, {Positions(place), b_.FromExpr(0)});
}

Values Pieces::DuringWarmUp(const Placement& place,
                            const std::function<Values()>& early,
                            const std::function<Values()>& late) {
  if (place.lag <= 0 || !b_.ok()) return late();
  return b_.If(Less(AgeOf(place).least, DivideUp(place.lag, place.rate)), early,
               late);
}

Value Pieces::ReplaceWarmUp(Value x, const Placement& place,
                            const std::function<Value()>& other) {
  const Values results = DuringWarmUp(
      place,
      [&] {
        const Value replacement = other();
        return Values{b_.Where(IsWarmUp(place), replacement, x)};
      },
      [&] { return Values{x}; });
  return b_.ok() ? results[0] : Value();
}

Value Pieces::Unmerged(Value piece, const Timing& timing,
                       const std::function<Value(Value, int)>& change) {
  if (!b_.ok()) return {};
  if (!timing.is_merged()) return change(piece, timing.axis);
  const Expr others = timing.outer * timing.inner;
  Shape shape = piece.shape();
  Shape split = shape;
  split[timing.axis] = FloorDiv(shape[timing.axis], others);
  split.insert(split.begin() + timing.axis + 1, timing.inner);
  split.insert(split.begin() + timing.axis, timing.outer);
  const Value apart = b_.Reshape(piece, split);
  const Value changed = b_.ok() ? change(apart, timing.axis + 1) : Value();
  shape[timing.axis] = changed.dim(timing.axis + 1) * others;
  return b_.Reshape(changed, shape);
}

Value Pieces::Filled(Value piece, const Timing& timing, int64_t lag,
                     double fill) {
  if (lag <= 0) return piece;
  return Unmerged(piece, timing, [&](Value x, int axis) {
    return ReplaceWarmUp(x, {x.shape(), axis, timing.rate, lag},
                         [&] { return b_.Scalar(fill, x.dtype()); });
  });
}

Value Pieces::WithHistory(Value x, int axis, int64_t rate,
                          const Supply& supply) {
  const int64_t lag = supply.wanted.lag;
  Shape shape = x.shape();
  shape[axis] = lag - supply.made.lag;
  Value initial = b_.Scalar(supply.fill.value_or(0), x.dtype());
  // State repeats a constant only along its first axes, so the batch goes
  // there.
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  const auto move_to_front = [&](int moved) {
    std::erase(order, moved);
    order.insert(order.begin(), moved);
  };
  const int batch =
      static_cast<int>(std::ranges::find_if_not(shape, &Expr::IsConstant) -
                       shape.begin()) %
      x.rank();
  if (supply.made.lag < 0) {
    move_to_front(batch);
    Shape before(x.rank());
    before[axis] = lag;
    initial = b_.Pad(b_.Narrow(supply.head, axis, 0, -supply.made.lag), before,
                     Shape(x.rank()), initial);
    if (!shape[batch].IsConstant()) initial = b_.Squeeze(initial, batch);
  } else if (ragged_) {
    // This cannot slide, but has the axes of a history that does.
    move_to_front(batch);
    move_to_front(axis);
  }
  Shape stored;
  std::vector<int> back(x.rank());
  for (const int each : order) {
    back[each] = static_cast<int>(stored.size());
    stored.push_back(shape[each]);
  }
  const std::string& owner =
      supply.reader != nullptr ? supply.reader->node->source : b_.source();
  const Value state = NewState(StateName(owner, "history"), initial, stored);
  const Value joined = b_.Concat({b_.Transpose(state, back), x}, axis);
  const Value next = ragged_
                         ? ragged_->After(joined, axis, rate, shape[axis])
                         : b_.Narrow(joined, axis, hops_ * rate, shape[axis]);
  b_.SetNextState(state, b_.Transpose(next, order));
  return joined;
}

void Pieces::Hold(Value whole, Value piece, bool is_filled) {
  const auto found = plan_.supplies.find(whole.id());
  if (found == plan_.supplies.end()) return;
  const Supply& supply = found->second;
  const Timing& timing = plan_.Of(whole);
  if (supply.fill && !is_filled)
    piece = Filled(piece, timing, supply.made.lag, *supply.fill);
  if (supply.wanted.lag > supply.made.lag) {
    piece = Unmerged(piece, timing, [&](Value x, int axis) {
      return WithHistory(x, axis, timing.rate, supply);
    });
  }
  held_[whole.id()] = piece;
}

Value Pieces::Stretch(Value whole, const Expr& size) {
  ViewSpec spec = whole.node()->spec;
  spec.axes[plan_.Of(whole).axis] = {size};
  return b_.View(whole.node()->inputs[0], spec);
}

Value Pieces::Cut(Value piece, const Timing& timing, const Span& held,
                  const Span& span) {
  if (held.lag == span.lag && held.delay == span.delay) return piece;
  return Unmerged(piece, timing, [&](Value x, int axis) {
    ViewSpec spec = ViewSpec::Identity(x.shape());
    spec.starts[axis] = Min(held.lag - span.lag, x.dim(axis));
    spec.axes[axis].size = Count(timing.rate, span);
    return b_.View(x, spec);
  });
}

Value Pieces::Fetch(Value whole, const Span& span, std::optional<double> fill) {
  const Timing& timing = plan_.Of(whole);
  const Supply& supply = plan_.supplies.at(whole.id());
  const Span held = {std::max(supply.wanted.lag, supply.made.lag),
                     supply.made.delay};
  const Value piece = timing.is_steady
                          ? Stretch(whole, Count(timing.rate, span))
                          : Cut(held_[whole.id()], timing, held, span);
  const bool is_filled =
      timing.is_steady ? fill == whole.AsUniform() : fill == supply.fill;
  return fill && !is_filled ? Filled(piece, timing, span.lag, *fill) : piece;
}

}  // namespace rnnvm::passes::stream
