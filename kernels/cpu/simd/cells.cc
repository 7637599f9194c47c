// The gate arithmetic of recurrent cells.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/cells.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

// The activations of nearly every model, inlined.
struct Standard {
  static HWY_INLINE Vector F(Vector x) { return Sigmoid(x); }
  static HWY_INLINE Vector G(Vector x) { return Tanh(x); }
  static HWY_INLINE Vector K(Vector x) { return Tanh(x); }
  static HWY_INLINE Vector Rnn(Vector x) { return Tanh(x); }
};

// Any others, and clipping.
struct Custom {
  HWY_NOINLINE Vector Apply(const Activation& activation, Vector x) const {
    return Activate(activation.kind, Splat(activation.alpha),
                    Splat(activation.beta), Clamp(x, -cell.clip, cell.clip));
  }
  HWY_INLINE Vector F(Vector x) const { return Apply(cell.f, x); }
  HWY_INLINE Vector G(Vector x) const { return Apply(cell.g, x); }
  HWY_INLINE Vector K(Vector x) const { return Apply(cell.k, x); }
  HWY_INLINE Vector Rnn(Vector x) const { return F(x); }

  const Cell& cell;
};

// One vector of units in one row of a step.
struct Units {
  HWY_INLINE Vector Gate(const Gates& gates, int gate) const {
    return Read(gates.rows[row] + gate * gates.gate + vector * gates.vector,
                count);
  }
  HWY_INLINE Vector Sum(const CellStep& step, int gate) const {
    return hn::Add(Gate(step.gx, gate), Gate(step.gh, gate));
  }
  HWY_INLINE Vector Get(const float* from) const {
    return Read(from + vector * kLanes, count);
  }
  HWY_INLINE void Put(Vector v, float* to) const {
    Write(v, to + vector * kLanes, count);
  }

  int64_t row;
  int64_t vector;
  int64_t count;
};

// step.next = next(step, units). The step is a copy, which stores cannot alias.
template <typename Next>
HWY_INLINE void Sweep(const CellStep step, const Next& next) {
  for (int64_t row = 0; row < step.rows; ++row) {
    for (int64_t vector = 0; vector * kLanes < step.units; ++vector) {
      const Units at = {row, vector, step.units - vector * kLanes};
      at.Put(next(step, at), step.next[row]);
    }
  }
}

// In two sweeps, whose short chains the processor overlaps better than one.
template <typename Activations>
void Lstm(const Activations& apply, bool coupled, const CellStep& whole) {
  const auto gate = [&](const CellStep& step, const Units& at, int index,
                        int peephole, Vector c) HWY_ATTR {
    const Vector sum = at.Sum(step, index);
    return step.peepholes.data == nullptr
               ? sum
               : hn::MulAdd(at.Get(step.peepholes[peephole]), c, sum);
  };
  CellStep update = whole;
  update.next = whole.c;
  Sweep(update, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector c = at.Get(step.c[at.row]);
    const Vector input = apply.F(gate(step, at, 0, 0, c));
    const Vector forget =
        coupled ? hn::Sub(Splat(1), input) : apply.F(gate(step, at, 1, 1, c));
    return hn::MulAdd(input, apply.G(at.Sum(step, 2)), hn::Mul(forget, c));
  });
  Sweep(whole, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector c = at.Get(step.c[at.row]);
    return hn::Mul(apply.F(gate(step, at, 3, 2, c)), apply.K(c));
  });
}

template <typename Activations>
void Gru(const Activations& apply, bool reset_before, const CellStep& whole) {
  CellStep reset = whole;
  if (!reset_before) {
    Sweep(whole, [&](const CellStep& step, const Units& at) HWY_ATTR {
      return hn::Mul(apply.F(at.Sum(step, 0)), at.Gate(step.gh, 2));
    });
    reset.candidate = {whole.next.data, whole.next.stride};
  }
  Sweep(reset, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector n =
        apply.G(hn::Add(at.Gate(step.gx, 2), at.Get(step.candidate[at.row])));
    return Blend(apply.F(at.Sum(step, 1)), n, at.Get(step.h[at.row]));
  });
}

template <typename Activations>
void StepWith(const Activations& apply, cell::Kind kind,
              const CellStep& whole) {
  if (cell::IsLstm(kind)) return Lstm(apply, kind == cell::kLstmCoupled, whole);
  if (kind != cell::kRnn)
    return Gru(apply, kind == cell::kGruResetBefore, whole);
  Sweep(whole, [&](const CellStep& step, const Units& at)
                   HWY_ATTR { return apply.Rnn(at.Sum(step, 0)); });
}

void Step(const Cell& cell, const CellStep& step) {
  if (cell.standard) return StepWith(Standard(), cell.kind, step);
  StepWith(Custom{cell}, cell.kind, step);
}

void GruReset(const Cell& cell, const CellStep& whole) {
  Sweep(whole, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector sum = at.Sum(step, 0);

    return hn::Mul(cell.standard ? Standard::F(sum) : Custom{cell}.F(sum),
                   at.Get(step.h[at.row]));
  });
}

void Install(Routines& routines) {
  routines.cell = Step;
  routines.gru_reset = GruReset;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void rnnvm::kernels::cpu::InstallCells(Isa isa, Routines& routines) {
  RNNVM_FOR_ISA(isa, Install)(routines);
}
#endif
