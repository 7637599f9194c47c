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

// (1 - z) n + z h, in the form that is exact where the gate saturates.
HWY_INLINE Vector Blend(Vector z, Vector n, Vector h) {
  return hn::MulAdd(hn::Sub(Splat(1), z), n, hn::Mul(z, h));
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

// sums += factor times row k of a matrix that is kColumns vectors wide.
template <int kColumns>
HWY_INLINE void AddRow(const float* panels, int64_t depth, int64_t k,
                       float factor, Vector (&sums)[kColumns]) {
  RNNVM_UNROLLED for (int v = 0; v < kColumns; ++v) {
    const int first = v / kPanelVectors * kPanelVectors;
    const int width = std::min(kPanelVectors, kColumns - first);
    sums[v] = hn::MulAdd(
        Splat(factor),
        Read(panels + (first * depth + k * width + v - first) * kLanes),
        sums[v]);
  }
}

// sums += h times that matrix.
template <int kColumns>
HWY_INLINE void AddProduct(const float* panels, int64_t depth, const float* h,
                           Vector (&sums)[kColumns]) {
  int64_t k = 0;
  if constexpr (kColumns <= 4) {
    // A second set of sums halves the chain of dependent additions.
    Vector odd[kColumns];
    RNNVM_UNROLLED for (Vector& sum : odd) sum = Zeros();
    for (; k + 1 < depth; k += 2) {
      AddRow(panels, depth, k, h[k], sums);
      AddRow(panels, depth, k + 1, h[k + 1], odd);
    }
    RNNVM_UNROLLED for (int v = 0; v < kColumns; ++v) sums[v] =
        hn::Add(sums[v], odd[v]);
  }
  for (; k < depth; ++k) AddRow(panels, depth, k, h[k], sums);
}

// A step this small is bound by latency, so its gates never leave the
// registers, and there is no call between steps.
template <int kGates, int kVectors>
void SmallSteps(const SmallLayer layer) {
  constexpr int kColumns = kGates * kVectors;
  for (int64_t t = 0; t < layer.steps; ++t) {
    for (int64_t row = 0; row < layer.rows; ++row) {
      const float* gx = layer.gx[t] + row * kColumns * kLanes;
      float* h = layer.h + row * kVectors * kLanes;
      Vector sums[kColumns];
      RNNVM_UNROLLED for (int v = 0; v < kColumns; ++v) {
        sums[v] =
            layer.bias != nullptr ? Read(layer.bias + v * kLanes) : Zeros();
        const bool is_candidate = kGates == 3 && v % kGates == 2;
        if (!is_candidate) sums[v] = hn::Add(sums[v], Read(gx + v * kLanes));
      }
      AddProduct(layer.panels, layer.units, h, sums);
      RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const int first = v * kGates;
        Vector next;
        if constexpr (kGates == 4) {
          float* c = layer.c + (row * kVectors + v) * kLanes;
          const Vector kept = hn::Mul(Sigmoid(sums[first + 1]), Read(c));
          const Vector state =
              hn::MulAdd(Sigmoid(sums[first]), Tanh(sums[first + 2]), kept);
          Write(state, c);
          next = hn::Mul(Tanh(state), Sigmoid(sums[first + 3]));
        } else {
          const Vector n =
              Tanh(hn::MulAdd(Sigmoid(sums[first]), sums[first + 2],
                              Read(gx + (first + 2) * kLanes)));
          next = Blend(Sigmoid(sums[first + 1]), n, Read(h + v * kLanes));
        }
        Write(next, h + v * kLanes);
        if (layer.y.data != nullptr) {
          Write(next, layer.y[t] + row * layer.y_row + v * kLanes,
                layer.units - v * kLanes);
        }
      }
    }
  }
}

void RunSmallLayer(cell::Kind kind, const SmallLayer& layer) {
  static_assert(kSmallLayerVectors == 2);
  if (kind == cell::kLstm) {
    layer.units <= kLanes ? SmallSteps<4, 1>(layer) : SmallSteps<4, 2>(layer);
  } else {
    layer.units <= kLanes ? SmallSteps<3, 1>(layer) : SmallSteps<3, 2>(layer);
  }
}

void Install(Routines& routines) {
  routines.cell = Step;
  routines.gru_reset = GruReset;
  routines.small_layer = RunSmallLayer;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void rnnvm::kernels::cpu::InstallCells(Isa isa, Routines& routines) {
  RNNVM_FOR_ISA(isa, Install)(routines);
}
#endif
