// Reductions, sorting and running sums.

#include <cstdint>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/common/statistics.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

// Integers accumulate in i64, unless a dtype is given.
Value Accumulated(Call& call) {
  const Value x = call.Input();
  return call.b.Cast(
      x, call.Type(Call::kKeyword, x.is_float() ? x.dtype() : DType::kI64));
}

Value Reduced(Call& call, reduce::Kind kind, Value x) {
  const std::vector<int> axes = call.Axes(1, "dim", x.rank());
  return call.b.Reduce(kind, x, axes, call.Flag(2, "keepdim"));
}

Lowering Accumulating(reduce::Kind kind) {
  return [kind](Call& call) { return Reduced(call, kind, Accumulated(call)); };
}

Value SumSkippingNan(Call& call, bool averages) {
  Builder& b = call.b;
  const Value x = Accumulated(call);
  const Value is_number = b.Map(Function::kEqual, {x, x});
  const Value sum =
      Reduced(call, reduce::kSum, b.Where(is_number, x, Like(b, x, 0)));
  return averages ? b.Div(sum, Reduced(call, reduce::kSum,
                                       b.Cast(is_number, x.dtype())))
                  : sum;
}

Lowering OfTruth(reduce::Kind kind) {
  return [kind](Call& call) {
    const Value truths = call.b.Cast(call.Input(), DType::kBool);
    return call.b.Cast(Reduced(call, kind, truths), DType::kBool);
  };
}

// max(x), max(x, other), max(x, dim), and Python's max of a list.
Lowering Extremum(bool largest) {
  return [largest](Call& call) -> Object {
    const reduce::Kind kind = largest ? reduce::kMax : reduce::kMin;
    if (call.Get(0).Is<List>()) {
      return ToNumber(call.heap,
                      call.b.Reduce(kind, call.Tensors(0, "").Stack(call.b, 0),
                                    {0}, /*keep_axes=*/false));
    }
    const Value x = call.Input();
    if (!call.Has(1, "dim")) return Reduced(call, kind, x);
    if (call.Get(0).IsNumber() || call.Get(1, "dim").IsTensor()) {
      return call.b.Map(largest ? Function::kMax : Function::kMin,
                        Promote(call.heap, {call.Get(0), call.Get(1)}));
    }
    const auto [values, indices] =
        Extreme(call.b, x, call.Axis(1, "dim", x.rank()), largest,
                call.Flag(2, "keepdim"));
    return Tuple({values, indices});
  };
}

Lowering ArgExtremum(bool largest) {
  return [largest](Call& call) {
    Builder& b = call.b;
    const Value x = call.Input();
    const bool keep = call.Flag(2, "keepdim");
    if (call.Has(1, "dim"))
      return Extreme(b, x, call.Axis(1, "dim", x.rank()), largest, keep).second;
    const Value index =
        Extreme(b, AsVector(b, x), 0, largest, /*keep_axis=*/false).second;
    return b.Reshape(index, Shape(keep ? x.rank() : 0, 1));
  };
}

Object TopK(Call& call) {
  call.Flag(4,
            "sorted");  // Sorted output is valid either way.
  const Value x = call.Input();
  const Expr k = call.Size(1, "k");
  const int axis = call.Axis(2, "dim", x.rank(), -1);
  NoteInteger(call.b, ir::Literal::Kind::kWindow, k, x.dim(axis));
  NoteInteger(call.b, ir::Literal::Kind::kWindow, 2 * k, x.dim(axis));
  const auto [values, indices] =
      call.b.TopK(x, axis, k, call.Flag(3, "largest", true));
  return Tuple({values, indices});
}

Tuple Sort(Call& call) {
  call.Flag(Call::kKeyword, "stable");  // The sort is always stable.
  const Value x = call.Input();
  const int axis = call.Axis(1, "dim", x.rank(), -1);
  const auto [values, indices] =
      call.b.TopK(x, axis, x.dim(axis), call.Flag(2, "descending"));
  return Tuple({values, indices});
}

// {variance or deviation, mean}. The second argument may be `unbiased` already.
Tuple Spread(Call& call, bool root) {
  const Value x = call.Input();
  const bool has_axes = !call.Get(1, "dim").Is<Bool>();
  const std::vector<int> axes =
      has_axes ? call.Axes(1, "dim", x.rank()) : AxesBetween(0, x.rank());
  const bool has_correction = call.Has(Call::kKeyword, "correction");
  const double correction = has_correction
                                ? call.Number(Call::kKeyword, "correction")
                                : call.Flag(has_axes ? 2 : 1, "unbiased", true);
  const bool keep = call.Flag(3, "keepdim");
  const Value variance = Variance(call.b, x, axes, keep, correction);
  return Tuple({root ? call.b.Map(Function::kSqrt, {variance}) : variance,
                Mean(call.b, x, axes, keep)});
}

Value VectorNorm(Call& call) {
  const Value x = AsFloat(call.b, Accumulated(call));
  const double order = call.Number(1, "ord", 2);
  return Norm(call.b, x, order, call.Axes(2, "dim", x.rank()),
              call.Flag(3, "keepdim"));
}

Value FrobeniusNorm(Call& call) {
  const Value x = call.Input();
  return Norm(call.b, x, 2, call.Axes(1, "dim", x.rank()),
              call.Flag(2, "keepdim"));
}

Value LinalgNorm(Call& call) {
  if (call.Has(1, "ord") &&
      call.Axes(2, "dim", call.Input().rank()).size() != 1) {
    return call.b.Refuse(
        "matrix norms are not supported. Use torch.linalg.vector_norm.");
  }
  return VectorNorm(call);
}

Value LogSumExpOperator(Call& call) {
  const Value x = AsFloat(call.b, call.Input());
  return LogSumExp(call.b, x, call.Axes(1, "dim", x.rank()),
                   call.Flag(2, "keepdim"));
}

Lowering Running(
    const std::function<Value(Builder&, Value, int axis)>& accumulate) {
  return [accumulate](Call& call) {
    const Value x = Accumulated(call);
    return accumulate(call.b, x, call.Axis(1, "dim", x.rank()));
  };
}

Value Differences(Call& call) {
  Value x = call.Input();
  const int axis = call.Axis(2, "dim", x.rank(), -1);
  const int64_t order = call.Integer(1, "n", 1);
  Objects parts = {call.Get(3, "prepend"), call.Get(0), call.Get(4, "append")};
  std::erase_if(parts, [](const Object& part) { return part.Is<None>(); });
  if (order > 0) x = call.b.Concat(Promote(call.heap, parts), axis);
  for (int64_t left = order; left > 0 && call.heap.Spend(); --left) {
    const Value later = call.b.Slice(x, axis, 1, kOpenEnd);
    x = call.b.Sub(later, call.b.Narrow(x, axis, 0, later.dim(axis)));
  }
  return x;
}

Value CosineSimilarity(Call& call) {
  Builder& b = call.b;
  const Values given = {call.Input(), call.TensorAt(1, "x2")};
  const Shape shape = b.BroadcastShapes(given[0].shape(), given[1].shape());
  const int axis = call.Axis(2, "dim", shape.size(), 1);
  Values units;
  for (const Value side : given) {
    const Value x = b.BroadcastTo(side, shape);
    const Value norm = Norm(b, x, 2, {axis}, /*keep_axes=*/true);
    units.push_back(
        b.Div(x, Clamp(b, norm, Like(b, x, call.Number(3, "eps", 1e-8)), {})));
  }
  return Sum(b, b.Mul(units[0], units[1]), {axis}, /*keep_axes=*/false);
}

}  // namespace

void AddReductionOperators(OperatorTable& table) {
  table["all"] = OfTruth(reduce::kMin);
  table["amax"] = [](Call& call) {
    return Reduced(call, reduce::kMax, call.Input());
  };
  table["amin"] = [](Call& call) {
    return Reduced(call, reduce::kMin, call.Input());
  };
  table["any"] = OfTruth(reduce::kMax);
  table["argmax"] = ArgExtremum(/*largest=*/true);
  table["argmin"] = ArgExtremum(/*largest=*/false);
  table["argsort"] = [](Call& call) { return Sort(call)[1]; };
  table["cosine_similarity"] = CosineSimilarity;
  table["cumprod"] = Running(CumulativeProduct);
  table["cumsum"] = Running(&Builder::CumulativeSum);
  table["diff"] = Differences;
  table["frobenius_norm"] = FrobeniusNorm;
  table["linalg_norm"] = LinalgNorm;
  table["linalg_vector_norm"] = table["norm"] = VectorNorm;
  table["logcumsumexp"] = Running(CumulativeLogSumExp);
  table["logsumexp"] = LogSumExpOperator;
  table["max"] = Extremum(/*largest=*/true);
  table["mean"] = Accumulating(reduce::kMean);
  table["min"] = Extremum(/*largest=*/false);
  table["nanmean"] = With(SumSkippingNan, /*averages=*/true);
  table["nansum"] = With(SumSkippingNan, /*averages=*/false);
  table["prod"] = Accumulating(reduce::kProduct);
  table["sort"] = Sort;
  table["std"] = [](Call& call) { return Spread(call, /*root=*/true)[0]; };
  table["std_mean"] = With(Spread, /*root=*/true);
  table["sum"] = Accumulating(reduce::kSum);
  table["topk"] = TopK;
  table["var"] = [](Call& call) { return Spread(call, /*root=*/false)[0]; };
  table["var_mean"] = With(Spread, /*root=*/false);
}

}  // namespace rnnvm::compiler::torch
