#include "compiler/codegen/histories.h"

#include <algorithm>
#include <utility>

namespace rnnvm::codegen {
namespace {

// The initial elements in another layout, unless they then repeat along a
// dynamic axis that is not outermost.
std::optional<Tensor> InitialIn(const ir::State& state, const Order& order) {
  const Tensor given = state.initial.AsTensor();
  const int missing = state.current.rank() - given.rank;
  Tensor pattern = given;
  pattern.rank = 0;
  for (const int axis : order) {
    const bool varies = axis >= missing && given.sizes[axis - missing] > 1 &&
                        given.strides[axis - missing] != 0;
    if (!varies && pattern.rank == 0) continue;
    const std::optional<int64_t> size = state.current.dim(axis).AsConstant();
    if (!size) return std::nullopt;
    pattern.sizes[pattern.rank] = *size;
    pattern.strides[pattern.rank++] =
        varies ? given.strides[axis - missing] : 0;
  }
  return pattern;
}

}  // namespace

const Node* JoiningOf(const ir::State& state) {
  const Node* view = state.next.node();
  if (view == nullptr || view->op != Op::kView) return nullptr;
  const Node* joining = view->inputs[0].node();
  return joining != nullptr && joining->op == Op::kConcat &&
                 joining->inputs[0] == state.current
             ? joining
             : nullptr;
}

std::optional<History> AsHistory(const ir::State& state, const Node& joining,
                                 Order order) {
  const auto time = static_cast<int>(joining.ints[0]);
  const Value joined = joining.outputs[0];
  const Shape& shape = state.current.shape();
  ViewSpec last_frames = ViewSpec::Identity(shape);
  last_frames.starts[time] = joined.dim(time) - shape[time];
  const StridedView whole = StridedView::Dense(0, joined.shape());
  if (state.guards_size || !shape[time].IsConstant() ||
      !std::ranges::all_of(joined.shape(), &Expr::KnownAtBind) ||
      !whole.Through(state.next.node()->spec)
           .SameAs(whole.Through(last_frames)))
    return std::nullopt;
  std::erase(order, time);
  order.insert(order.begin(), time);
  const bool is_transposed =
      !StridedView::Dense(0, shape, order).SameAs(StridedView::Dense(0, shape));
  const std::optional<Tensor> initial = InitialIn(state, order);
  if (!initial || (is_transposed && !state.is_internal)) return std::nullopt;
  Order declared = state.is_internal ? order : RowMajor(shape.size());
  return History{&joining, std::move(order), std::move(declared), *initial};
}

}  // namespace rnnvm::codegen
