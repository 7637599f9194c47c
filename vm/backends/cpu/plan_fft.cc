// The Fourier transform.

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/fft.h"
#include "kernels/cpu/loops.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

struct FftPlan {
  kernels::cpu::Fft transform;
  kernels::cpu::Loops<2> frames;  // Strides: out, in.
  int64_t out_part;
  int64_t in_part;
  kernels::cpu::Area<float> work;
};

void Run(const FftPlan& plan, void* const* data, std::byte* scratch) {
  const auto floats = [&](int operand) {
    return static_cast<float*>(data[operand]);
  };
  kernels::cpu::Cursor at(plan.frames);
  do {
    plan.transform.routines->fft(plan.transform,
                                 {floats(fft::kOut) + at[0], plan.out_part},
                                 {floats(fft::kIn) + at[1], plan.in_part},
                                 floats(fft::kWindow), plan.work.In(scratch));
  } while (at.Next());
}

// The squarest matrix fills the most lanes in both of its steps.
int64_t SquarestRows(int64_t points) {
  int64_t best = 1;
  for (int64_t rows = 2; rows * rows <= points; ++rows) {
    if (points % rows == 0) best = rows;
  }
  return best;
}

}  // namespace

bool PlanFft(Planner& planner) {
  const Tensor& roots = planner.tensor(fft::kRoots);
  if (roots.strides[1] != 1) return planner.FinishWithReference();
  planner.RequireContiguous(fft::kOut, -1, Planner::Use::kWrite);
  planner.RequireContiguous(fft::kIn, -1, Planner::Use::kRead);
  planner.RequireContiguous(fft::kWindow, -1, Planner::Use::kRead);
  const Tensor& out = planner.tensor(fft::kOut);
  const Tensor& in = planner.tensor(fft::kIn);
  const int parts = out.rank - 2;
  kernels::cpu::Fft transform = {
      .length = roots.sizes[1],
      .is_real = out.sizes[parts] != in.sizes[parts],
      .inverse = planner.call().ints[fft::kInverse] != 0,
      .scale = planner.call().floats[fft::kScale],
      .roots = {static_cast<const float*>(roots.data), roots.strides[0]}};
  const int64_t step = transform.is_real ? 2 : 1;
  const int64_t points = transform.length / step;
  transform.rows = SquarestRows(points);
  transform.columns = points / transform.rows;
  transform.routines = &planner.resources().RoutinesFor(transform.rows);

  float* twiddles = planner.New<float>(2 * points);
  if (twiddles == nullptr) return planner.FailForMemory();
  transform.twiddles = {twiddles, points};
  for (const int part : {0, 1}) {
    for (int64_t row = 0; row < transform.rows; ++row) {
      for (int64_t column = 0; column < transform.columns; ++column)
        *twiddles++ = transform.roots[part][row * column * step];
    }
  }

  FftPlan plan = {
      .transform = transform,
      .out_part = out.strides[parts],
      .in_part = in.strides[parts],
      .work = planner.scratch().Add<float>(transform.ScratchFloats())};
  for (int axis = parts - 1; axis >= 0; --axis)
    plan.frames.Add({out.sizes[axis], {out.strides[axis], in.strides[axis]}});
  return planner.Finish(plan, "fft");
}

}  // namespace rnnvm::vm::cpu
