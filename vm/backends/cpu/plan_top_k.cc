// TopK and argmax, which pass over a vector at a time of what cannot win.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "kernels/reference/selection.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

struct TopKPlan {
  const kernels::cpu::Routines* routines;
  bool largest;
  size_t size;
  size_t count;
  kernels::cpu::Reduction best;
  kernels::cpu::Loops<3> rows;
};

void SelectFromRow(const TopKPlan& plan, std::span<const float> in,
                   std::span<float> values, std::span<int64_t> indices) {
  const auto skip = [&](int64_t from, float bound) {
    return from + plan.routines->first_reaching(in.data() + from,
                                                std::ssize(in) - from, bound,
                                                plan.largest);
  };
  if (plan.count == 1) {
    float best = 0;
    plan.routines->reduce(plan.best, &best, in.data());
    if (!std::isnan(best)) {
      const int64_t first =
          std::min<int64_t>(skip(0, best), std::ssize(in) - 1);
      indices[0] = first;
      values[0] = in[first];
      return;
    }
  }
  kernels::Selection(in, indices, plan.largest).Select(values, skip);
}

void Run(const TopKPlan& plan, void* const* data, std::byte* /*scratch*/) {
  kernels::cpu::Cursor at(plan.rows);
  do {
    SelectFromRow(
        plan,
        {static_cast<const float*>(data[top_k::kIn]) + at[top_k::kIn],
         plan.size},
        {static_cast<float*>(data[top_k::kValues]) + at[top_k::kValues],
         plan.count},
        {static_cast<int64_t*>(data[top_k::kIndices]) + at[top_k::kIndices],
         plan.count});
  } while (at.Next());
}

}  // namespace

bool PlanTopK(Planner& planner) {
  const Tensor& in = planner.tensor(top_k::kIn);
  if (in.dtype != DType::kF32) return planner.FinishWithReference();
  planner.RequireContiguous(top_k::kValues, -1, Planner::Use::kWrite);
  planner.RequireContiguous(top_k::kIndices, -1, Planner::Use::kWrite);
  planner.RequireContiguous(top_k::kIn, -1, Planner::Use::kRead);
  const int last = in.rank - 1;
  const int64_t size = in.sizes[last];
  const bool largest = planner.call().ints[top_k::kLargest] != 0;
  return planner.Finish(
      TopKPlan{&planner.resources().RoutinesFor(size),
               largest,
               static_cast<size_t>(size),
               static_cast<size_t>(planner.tensor(top_k::kValues).sizes[last]),
               {.kind = largest ? reduce::kMax : reduce::kMin,
                .along = true,
                .lines = {1, {1, 1}},
                .line = {size, {1}}},
               kernels::cpu::LoopsOver<3>(planner.call().tensors, last)},
      "top k");
}

}  // namespace rnnvm::vm::cpu
