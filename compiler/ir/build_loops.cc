// Builder: loops.
//
// The body is first built as if nothing that it carries ever changed. Whatever
// its results contradict is loosened, and the body built again, until the
// assumptions hold. Each can only loosen a few times, so this ends.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builder_impl.h"

namespace rnnvm::ir {
namespace {

std::optional<Expr> AsScalar(Value value) {
  const auto elements = SymbolicElements(value);
  if (!elements || elements->size() != 1) return std::nullopt;
  return (*elements)[0];
}

}  // namespace

class LoopBuilder {
 public:
  using Body = std::function<LoopStep(const Expr&, const Values&)>;

  LoopBuilder(Builder& builder, const std::optional<Expr>& trip_count,
              const Expr& proceed, const Values& carried)
      : b_(builder),
        limit_(trip_count ? Max(*trip_count, 0) : kEndless),
        starts_(NotEqual(proceed, 0)) {
    for (const Value initial : carried) {
      carries_.push_back({.initial = initial});
      carries_.back().least.resize(initial.rank());
    }
  }

  LoopResult Build(const Body& body) {
    const std::string source = b_.source();
    Builder::Impl& state = *b_.impl_;
    if (b_.IsDeeplyNested()) {
      TakeHints(state.loop_hints[source]);
    } else {
      state.loop_hints.clear();
    }
    ++state.open_loops;
    do {
      BuildBody(body);
      b_.SetSource(source);
    } while (b_.ok() && Loosen());
    --state.open_loops;
    if (!b_.ok()) return Failed();
    state.loop_hints[source] = carries_;
    return Finish();
  }

 private:
  using Kind = Carry::Kind;
  static constexpr int64_t kEndless = int64_t{1} << 60;

  // Starts from what the last build of this loop found. That is safe, because a
  // looser assumption still holds.
  void TakeHints(const std::vector<Carry>& hints) {
    if (hints.size() != carries_.size()) return;
    for (size_t k = 0; k < hints.size(); ++k) {
      const Carry& hint = hints[k];
      const Value initial = carries_[k].initial;
      const bool fits =
          hint.kind == Kind::kTensor
              ? hint.least.size() == initial.rank()
              : AsScalar(initial) && initial.dtype() == hint.initial.dtype();
      if (!fits) continue;
      if (hint.kind == Kind::kCounter && !hint.stride.KnownAtBind()) {
        carries_[k].kind = Kind::kScalar;
      } else {
        carries_[k].kind = hint.kind;
        carries_[k].stride = hint.stride;
        for (size_t axis = 0;
             axis < hint.least.size() && hint.kind == Kind::kTensor; ++axis) {
          if (hint.least[axis])
            carries_[k].least[axis] = std::min(
                *hint.least[axis],
                std::clamp<int64_t>(
                    initial.dim(static_cast<int>(axis)).bounds().low, 0, 1));
        }
      }
    }
  }

  LoopResult Failed() const {
    return {0, Values(carries_.size()), Values(step_.stacked.size())};
  }

  // The carried value after `steps` steps. New symbols go to `symbols`, and a
  // tensor is left for the caller to make from its type.
  Value ValueAfter(const Carry& carry, const Expr& steps,
                   std::vector<Expr>& symbols, Builder::TensorType& type) {
    type = {carry.initial.dtype(), carry.initial.shape()};
    const auto fresh = [&](Bounds bounds) {
      return symbols.emplace_back(b_.graph().NewSymbol("n", bounds));
    };
    const auto tensor_of = [&](const Expr& x) {
      return b_.FromExprs(std::vector<int64_t>(type.shape.size(), 1), {x},
                          type.dtype);
    };
    switch (carry.kind) {
      case Kind::kInvariant:
        return carry.initial;
      case Kind::kCounter:
        return tensor_of(AsScalar(carry.initial).value_or(0) +
                         steps * carry.stride);
      case Kind::kScalar:
        return tensor_of(
            fresh(type.dtype == DType::kBool ? Bounds{0, 1} : Bounds()));
      case Kind::kTensor:
        break;
    }
    for (size_t axis = 0; axis < carry.least.size(); ++axis) {
      if (const auto least = carry.least[axis]) {
        type.shape[axis] = fresh({*least, kMaxSize});
      }
    }
    return {};
  }

  void BuildBody(const Body& body) {
    block_ = b_.graph().NewBlock();
    first_symbol_ = b_.graph().symbol_count();
    counter_ = b_.graph().NewSymbol(
        "t", {0, std::max<int64_t>(std::min(limit_.bounds().high, kEndless) - 1,
                                   0)});
    block_->scalar_params = {counter_};
    params_.clear();
    for (const Carry& carry : carries_) {
      Builder::TensorType type;
      Value param = ValueAfter(carry, counter_, block_->scalar_params, type);
      if (carry.kind == Kind::kTensor) {
        param = block_->params.emplace_back(
            b_.graph().NewValue(type.dtype, type.shape));
      }
      params_.push_back(param);
    }
    b_.InBlock(*block_, [&] {
      b_.Assume(Less(counter_, limit_));
      step_ = body(counter_, params_);
    });
    if (step_.carried.size() != carries_.size()) {
      b_.Fail("the loop's body does not return each value that it carries.");
    }
    b_.Require(step_.carried);
    b_.Require(step_.stacked);
  }

  bool IsLocal(const Expr& x) const {
    return !x.KnownAtBind() &&
           x.UsesAny([&](int id) { return id >= first_symbol_; });
  }

  bool Loosen() {
    bool changed = false;
    for (size_t k = 0; k < carries_.size() && b_.ok(); ++k) {
      changed |= Loosen(carries_[k], params_[k], step_.carried[k]);
    }
    return changed;
  }

  bool Loosen(Carry& carry, Value now, Value next) {
    if (next.rank() != now.rank() ||
        StorageType(next.dtype()) != StorageType(now.dtype())) {
      b_.Refuse(
          absl::StrCat("a value enters the loop's body as ", TypeText(now),
                       " and leaves it as ", TypeText(next),
                       ". Start it with the type and rank that it keeps."));
      return false;
    }
    const Kind before = carry.kind;
    const std::optional<Expr> x = AsScalar(now);
    const std::optional<Expr> y = AsScalar(next);
    if (x && y) {
      const Expr stride = *y - *x;
      if (carry.kind == Kind::kScalar || stride == carry.stride) return false;
      const bool counts = before == Kind::kInvariant && !IsLocal(stride) &&
                          now.dtype() != DType::kBool;
      carry.kind = counts ? Kind::kCounter : Kind::kScalar;
      carry.stride = stride;
      return true;
    }
    if (next == now) return false;
    carry.kind = Kind::kTensor;
    bool changed = before != Kind::kTensor;
    for (int axis = 0; axis < now.rank(); ++axis) {
      std::optional<int64_t>& least = carry.least[axis];
      if (least ? *least == 0 || next.dim(axis).bounds().low >= *least
                : next.dim(axis) == now.dim(axis)) {
        continue;
      }
      least = least ? 0 : std::clamp<int64_t>(now.dim(axis).bounds().low, 0, 1);
      changed = true;
    }
    return changed;
  }

  // The number of steps, if the condition is only a bound on the counter.
  std::optional<Expr> CountedSteps() const {
    const Expr proceed = NotEqual(step_.proceed, 0);
    if (proceed == 1) return Select(starts_, limit_, 0);
    if (proceed.terms().size() != 1) return std::nullopt;
    const Atom& test = *proceed.terms()[0].factors[0];
    if (test.kind != Atom::Kind::kIsNegative) return std::nullopt;
    for (const Expr& bound :
         {counter_ - test.operands[0], test.operands[0] + counter_ + 1}) {
      if (!IsLocal(bound) && Less(counter_, bound) == proceed) {
        if (starts_ == Less(0, bound + 1))
          return Min(limit_, Max(bound + 1, 0));
        return Select(starts_, Min(limit_, Max(bound + 1, 1)), 0);
      }
    }
    return std::nullopt;
  }

  LoopResult Finish() {
    const std::optional<Expr> counted = CountedSteps();
    Node node = {.op = Op::kLoop,
                 .scalars = {counted.value_or(limit_), counted ? 1 : starts_},
                 .blocks = {block_},
                 .defines = {b_.graph().NewSymbol("n", {0, kEndless})}};
    block_->scalar_results = {counted ? 1 : NotEqual(step_.proceed, 0)};
    LoopResult result = {counted.value_or(node.defines[0])};
    std::vector<Builder::TensorType> types;
    for (size_t k = 0; k < carries_.size(); ++k) {
      const Carry& carry = carries_[k];
      const Value next = step_.carried[k];
      Builder::TensorType type;
      result.carried.push_back(
          ValueAfter(carry, result.steps, node.defines, type));
      if (carry.kind == Kind::kScalar) {
        node.scalars.push_back(AsScalar(carry.initial).value_or(0));
        block_->scalar_results.push_back(AsScalar(next).value_or(0));
      }
      if (carry.kind != Kind::kTensor) continue;
      node.inputs.push_back(carry.initial);
      block_->results.push_back(next);
      types.push_back(type);
      for (int axis = 0; axis < next.rank(); ++axis) {
        if (!carry.least[axis]) continue;
        node.scalars.push_back(carry.initial.dim(axis));
        block_->scalar_results.push_back(next.dim(axis));
      }
    }
    for (const Value row : step_.stacked) {
      if (std::ranges::any_of(
              row.shape(), [&](const Expr& size) { return IsLocal(size); })) {
        b_.Refuse("the loop collects results whose shape " +
                  ToString(row.shape()) +
                  " changes from step to step. Pad them to one shape.");
      }
      block_->results.push_back(row);
      types.push_back({row.dtype(), row.shape()});
      types.back().shape.insert(types.back().shape.begin(), result.steps);
    }
    const Values outputs = b_.Emit(std::move(node), types);
    if (!b_.ok()) return Failed();
    auto next = outputs.begin();
    for (Value& value : result.carried) {
      if (!value) value = *next++;
    }
    result.stacked.assign(next, outputs.end());
    return result;
  }

  Builder& b_;
  Expr limit_;
  Expr starts_;
  std::vector<Carry> carries_;

  // The latest attempt.
  Block* block_ = nullptr;
  int first_symbol_ = 0;
  Expr counter_;
  Values params_;
  LoopStep step_;
};

bool Builder::IsDeeplyNested() const {
  constexpr int kShallowLoops = 2;
  return impl_->open_loops >= kShallowLoops;
}

LoopResult Builder::Loop(
    const std::optional<Expr>& trip_count, const Expr& proceed,
    const Values& carried,
    const std::function<LoopStep(const Expr&, const Values&)>& body) {
  if (!Require(carried)) return {0, Values(carried.size())};
  return LoopBuilder(*this, trip_count, proceed, carried).Build(body);
}

}  // namespace rnnvm::ir
