// The gate arithmetic of recurrent cells.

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
  static HWY_INLINE Vector Gate(Vector x) { return Sigmoid(x); }
  static HWY_INLINE Vector Candidate(Vector x) { return Tanh(x); }
  static HWY_INLINE Vector Output(Vector x) { return Tanh(x); }
  static HWY_INLINE Vector Rnn(Vector x) { return Tanh(x); }
};

// Any others, and clipping.
struct Custom {
  HWY_NOINLINE Vector Apply(const Activation& activation, Vector x) const {
    return Activate(activation.kind, Splat(activation.alpha),
                    Splat(activation.beta), Clamp(x, -cell.clip, cell.clip));
  }
  HWY_INLINE Vector Gate(Vector x) const { return Apply(cell.gate, x); }
  HWY_INLINE Vector Candidate(Vector x) const {
    return Apply(cell.candidate, x);
  }
  HWY_INLINE Vector Output(Vector x) const { return Apply(cell.output, x); }
  HWY_INLINE Vector Rnn(Vector x) const { return Gate(x); }

  const CellActivations& cell;
};

// One vector of units in one row of a step.
struct Units {
  HWY_INLINE Vector Gx(const CellStep& step, int gate) const {
    return Read(step.gx[row] + (vector * gates + gate) * kLanes);
  }
  HWY_INLINE Vector Gh(const CellStep& step, int gate) const {
    return Read(step.gh[row] + (vector * hidden_gates + gate) * kLanes);
  }
  HWY_INLINE Vector Sum(const CellStep& step, int gate) const {
    return hn::Add(Gx(step, gate), Gh(step, gate));
  }
  HWY_INLINE Vector Get(const float* from) const {
    return Read(from + vector * kLanes);
  }

  int64_t row;
  int64_t vector;
  int gates;
  int hidden_gates;
};

// step.next = next(step, units). `step` is by value, so stores cannot alias it.
template <typename Next>
HWY_INLINE void Sweep(cell::Kind kind, const CellStep step, const Next& next) {
  const cell::KindInfo info = cell::InfoOf(kind);
  for (int64_t row = 0; row < step.rows; ++row) {
    for (int64_t vector = 0; vector * kLanes < step.units; ++vector) {
      const Units at = {row, vector, info.gates, info.hidden_gates};
      Write(next(step, at), step.next[row] + vector * kLanes);
    }
  }
}

// Uses two sweeps, whose short dependency chains overlap better than one long.
template <typename Activations>
void Lstm(const Activations& apply, cell::Kind kind, const CellStep& whole) {
  const bool coupled = kind == cell::kLstmCoupled;
  const auto gate = [&](const CellStep& step, const Units& at, int index,
                        int peephole, Vector c) HWY_ATTR {
    const Vector sum = at.Sum(step, index);
    return step.peepholes.data == nullptr
               ? sum
               : hn::MulAdd(at.Get(step.peepholes[peephole]), c, sum);
  };
  CellStep update = whole;
  update.next = whole.c;
  Sweep(kind, update, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector c = at.Get(step.c[at.row]);
    const Vector input = apply.Gate(gate(step, at, 0, 0, c));
    const Vector forget = coupled ? hn::Sub(Splat(1), input)
                                  : apply.Gate(gate(step, at, 1, 1, c));
    return hn::MulAdd(input, apply.Candidate(at.Sum(step, 2)),
                      hn::Mul(forget, c));
  });
  Sweep(kind, whole, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector c = at.Get(step.c[at.row]);
    return hn::Mul(apply.Gate(gate(step, at, 3, 2, c)), apply.Output(c));
  });
}

template <typename Activations>
void Gru(const Activations& apply, cell::Kind kind, const CellStep& whole) {
  CellStep reset = whole;
  if (kind == cell::kGru) {
    Sweep(kind, whole, [&](const CellStep& step, const Units& at) HWY_ATTR {
      return hn::Mul(apply.Gate(at.Sum(step, 0)), at.Gh(step, 2));
    });
    reset.candidate = {whole.next.data, whole.next.stride};
  }
  Sweep(kind, reset, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector n = apply.Candidate(
        hn::Add(at.Gx(step, 2), at.Get(step.candidate[at.row])));
    return Blend(apply.Gate(at.Sum(step, 1)), n, at.Get(step.h[at.row]));
  });
}

template <typename Activations>
void StepWith(const Activations& apply, cell::Kind kind,
              const CellStep& whole) {
  switch (kind) {
    case cell::kRnn:
      return Sweep(kind, whole,
                   [&](const CellStep& step, const Units& at)
                       HWY_ATTR { return apply.Rnn(at.Sum(step, 0)); });
    case cell::kLstm:
    case cell::kLstmCoupled:
      return Lstm(apply, kind, whole);
    case cell::kGru:
    case cell::kGruResetBefore:
      return Gru(apply, kind, whole);
    case cell::kKindCount:
      break;
  }
}

void Step(const Cell& cell, const CellStep& step) {
  if (cell.standard) return StepWith(Standard(), cell.kind, step);
  StepWith(Custom{cell.activations}, cell.kind, step);
}

void GruReset(const Cell& cell, const CellStep& whole) {
  Sweep(cell.kind, whole, [&](const CellStep& step, const Units& at) HWY_ATTR {
    const Vector sum = at.Sum(step, 0);

    return hn::Mul(cell.standard ? Standard::Gate(sum)
                                 : Custom{cell.activations}.Gate(sum),
                   at.Get(step.h[at.row]));
  });
}

void InstallCells(Routines& routines) {
  routines.cell = Step;
  routines.gru_reset = GruReset;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallCells)
#endif
