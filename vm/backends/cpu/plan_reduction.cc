// Reductions, running sums, softmax and normalisation.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <type_traits>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/routines.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::Axis;
using kernels::cpu::Cursor;
using kernels::cpu::Loops;
using kernels::cpu::Routines;
using Use = Planner::Use;

// All of these primitives have these operands first.
enum Operand : uint8_t { kOut, kIn };

Loops<2> LeadingLoops(const Planner& planner, int rank) {
  return kernels::cpu::LoopsOver<2>(planner.call().tensors, rank, kIn);
}

struct ReducePlan {
  const Routines* routines;
  kernels::cpu::Reduction reduction;
  Loops<2> outer;
};

void Run(const ReducePlan& plan, void* const* data, std::byte* /*scratch*/) {
  Cursor at(plan.outer);
  do {
    plan.routines->reduce(plan.reduction,
                          static_cast<float*>(data[kOut]) + at[kOut],
                          static_cast<const float*>(data[kIn]) + at[kIn]);
  } while (at.Next());
}

struct RowsPlan {
  const Routines* routines;
  bool normalizes;
  bool logarithm;
  float epsilon;
  int64_t columns;
  Axis<2> rows;
  Loops<2> outer;
};

void Run(const RowsPlan& plan, void* const* data, std::byte* /*scratch*/) {
  const auto floats = [&](int operand) {
    return static_cast<float*>(data[operand]);
  };
  Cursor at(plan.outer);
  do {
    const kernels::cpu::Rows<float> out = {floats(kOut) + at[kOut],
                                           plan.rows.strides[kOut]};
    const kernels::cpu::Rows<const float> in = {floats(kIn) + at[kIn],
                                                plan.rows.strides[kIn]};
    if (plan.normalizes) {
      plan.routines->normalize(plan.epsilon, floats(normalize::kScale),
                               floats(normalize::kBias), out, in,
                               plan.rows.size, plan.columns);
    } else {
      plan.routines->softmax(plan.logarithm, out, in, plan.rows.size,
                             plan.columns);
    }
  } while (at.Next());
}

// Many lines advance together, so that no sum waits for the one before it.
// Floats add up in double, as PyTorch's do.
template <typename T>
struct RunningSumPlan {
  Axis<2> along;
  Axis<2> lines;
  Loops<2> outer;
};

template <typename T>
void Run(const RunningSumPlan<T>& plan, void* const* data,
         std::byte* /*scratch*/) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  constexpr int64_t kNeighbours = 256;
  constexpr int64_t kApart = 4;
  const auto [out_line, in_line] = plan.lines.strides;
  const bool are_neighbours = out_line == 1 && in_line == 1;
  const int64_t together = are_neighbours ? kNeighbours : kApart;
  const auto sweep = [&](T* out, const T* in, auto count, int64_t out_stride,
                         int64_t in_stride) {
    std::array<Sum, kNeighbours> sums;
    std::fill_n(sums.begin(), +count, 0);
    for (int64_t step = 0; step < plan.along.size; ++step) {
      for (int64_t i = 0; i < count; ++i) {
        sums[i] += in[step * plan.along.strides[kIn] + i * in_stride];
        out[step * plan.along.strides[kOut] + i * out_stride] =
            static_cast<T>(sums[i]);
      }
    }
  };
  Cursor at(plan.outer);
  do {
    for (int64_t line = 0; line < plan.lines.size;) {
      T* out = static_cast<T*>(data[kOut]) + at[kOut] + line * out_line;
      const T* in = static_cast<const T*>(data[kIn]) + at[kIn] + line * in_line;
      int64_t count = std::min(together, plan.lines.size - line);
      if (are_neighbours) {
        sweep(out, in, count, 1, 1);
      } else if (count == kApart) {
        sweep(out, in, std::integral_constant<int64_t, kApart>(), out_line,
              in_line);
      } else {
        sweep(out, in, std::integral_constant<int64_t, 1>(), 0, 0);
        count = 1;
      }
      line += count;
    }
  } while (at.Next());
}

}  // namespace

bool PlanCumulativeSum(Planner& planner) {
  const Tensor& out = planner.tensor(kOut);
  const int last = out.rank - 1;
  bool planned = false;
  WithNumericType(out.dtype, [&]<typename T>(T) {
    RunningSumPlan<T> plan = {
        .along = {out.sizes[last],
                  {out.strides[last], planner.tensor(kIn).strides[last]}},
        .outer = LeadingLoops(planner, last)};
    plan.lines = plan.outer.Take(0);
    planned = planner.Finish(plan, "running sum");
  });
  return planned;
}

bool PlanReduce(Planner& planner) {
  const Tensor& in = planner.tensor(kIn);
  if (in.dtype != DType::kF32) return planner.FinishWithReference();
  const int kept = planner.tensor(kOut).rank;
  ReducePlan plan = {.outer = LeadingLoops(planner, kept)};
  kernels::cpu::Reduction& reduction = plan.reduction;
  reduction.kind =
      static_cast<reduce::Kind>(planner.call().ints[reduce::kKind]);
  for (int axis = in.rank - 1; axis >= kept; --axis)
    reduction.more.Add({in.sizes[axis], {in.strides[axis]}});
  reduction.more.Coalesce();
  if (reduction.kind == reduce::kMean)
    reduction.divisor = static_cast<float>(reduction.more.Count());

  // A horizontal reduction costs about as much as gathering this many elements.
  constexpr int64_t kShortLine = 6;
  const int contiguous = reduction.more.Find(0, 1);
  reduction.along =
      contiguous >= 0 && (reduction.more.axes[contiguous].size > kShortLine ||
                          plan.outer.rank == 0);
  reduction.line = reduction.more.Take(
      reduction.along ? contiguous : reduction.more.Longest());
  int lines = reduction.along ? -1 : plan.outer.Find(kIn, 1);
  if (lines < 0) lines = plan.outer.Longest();
  if (lines >= 0 && std::abs(plan.outer.axes[lines].strides[kIn]) >
                        kernels::cpu::kMaxGatherStride)
    lines = -1;
  reduction.lines = plan.outer.Take(lines);
  if (reduction.lines.size == 1) reduction.lines.strides = {1, 1};
  plan.routines = &planner.resources().RoutinesFor(
      reduction.along ? reduction.line.size : reduction.lines.size);
  return planner.Finish(plan, "reduce");
}

bool PlanSoftmaxOrNormalize(Planner& planner) {
  planner.RequireContiguous(kOut, -1, Use::kWrite);
  planner.RequireContiguous(kIn, -1, Use::kRead);
  const Tensor& out = planner.tensor(kOut);
  RowsPlan plan = {.normalizes = planner.opcode() == Opcode::kNormalize,
                   .columns = out.sizes[out.rank - 1],
                   .outer = LeadingLoops(planner, out.rank - 1)};
  plan.routines = &planner.resources().RoutinesFor(plan.columns);
  plan.rows = plan.outer.Take(plan.outer.Longest());
  if (plan.normalizes) {
    planner.RequireContiguous(normalize::kScale, 0, Use::kRead);
    planner.RequireContiguous(normalize::kBias, 0, Use::kRead);
    plan.epsilon = planner.call().floats[normalize::kEpsilon];
  } else {
    plan.logarithm = planner.call().ints[softmax::kLogarithm] != 0;
  }
  return planner.Finish(plan, plan.normalizes ? "normalize" : "softmax");
}

}  // namespace rnnvm::vm::cpu
