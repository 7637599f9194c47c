// The GEMV path: whole steps of an LSTM or a GRU for one sequence or a few.
//
// Such a step is bound by latency and by reading the weights. So its gates go
// from the GEMM to the cell in registers, the arithmetic of one panel hides
// behind the loads of the next, and there is no call between steps.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/gemv_layer.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int kLstmGates = 4;
constexpr int kGruGates = 3;
constexpr bool kLooksAhead = HWY_TARGET == HWY_AVX3;

// One sequence at one step.
struct Sequence {
  const float* inputs;
  const float* h;
  float* next;
  float* c;
  float* y;
  int64_t step;  // Within the block of a lookahead.
};

template <int kColumns>
HWY_INLINE void AddRow(float factor, const float* row,
                       Vector (&sums)[kColumns]) {
  RNNVM_UNROLLED for (int v = 0; v < kColumns; ++v) sums[v] =
      hn::MulAdd(Splat(factor), Read(row + v * kLanes), sums[v]);
}

// sums += h times a panel.
template <int kColumns>
HWY_INLINE void AddGemv(const float* h, const float* panel, int64_t depth,
                        Vector (&sums)[kColumns]) {
  constexpr int kWidth = kColumns * kLanes;
  int64_t k = 0;
  if constexpr (kColumns <= 4) {
    // A second set of sums halves the chain of dependent additions.
    Vector odd[kColumns];
    RNNVM_UNROLLED for (Vector& sum : odd) sum = Zeros();
    for (; k + 1 < depth; k += 2) {
      AddRow(h[k], panel + k * kWidth, sums);
      AddRow(h[k + 1], panel + (k + 1) * kWidth, odd);
    }
    RNNVM_UNROLLED for (int v = 0; v < kColumns; ++v) sums[v] =
        hn::Add(sums[v], odd[v]);
  }
  for (; k < depth; ++k) AddRow(h[k], panel + k * kWidth, sums);
}

// Like AddGemv, for a panel that comes from the shared cache or from memory.
template <int kColumns>
HWY_INLINE void AddGemvPrefetching(const float* h, const float* panel,
                                   int64_t depth, Vector (&sums)[kColumns]) {
  constexpr int kFloatsAhead = 512;
  for (int64_t k = 0; k < depth; ++k, panel += kColumns * kLanes) {
    RNNVM_UNROLLED for (int at = 0; at < kColumns * kLanes; at += kMaxLanes)
        platform::Prefetch(panel + at + kFloatsAhead);
    AddRow(h[k], panel, sums);
  }
}

// Like AddGemv, but also computes the vector of columns `column` of the
// lookahead, for kSteps steps.
template <int kSteps, int kColumns>
HWY_INLINE void AddGemvLookingAhead(const float* h, const float* panel,
                                    int64_t depth, const Lookahead& ahead,
                                    int64_t column, Vector (&sums)[kColumns]) {
  constexpr int kRowsAhead = 16;
  const float* w =
      reinterpret_cast<const float*>(ahead.w.data) + column * ahead.w.depth;
  const float* x = ahead.x;
  Vector gx[kSteps];
  RNNVM_UNROLLED for (Vector& sum : gx) sum =
      ahead.bias != nullptr ? Read(ahead.bias + column) : Zeros();
  for (int64_t k = 0; k < ahead.w.depth; ++k, x += kSteps, w += kLanes) {
    if (k < depth) AddRow(h[k], panel + k * kColumns * kLanes, sums);
    platform::Prefetch(w + kRowsAhead * kLanes);
    const Vector weights = Read(w);
    RNNVM_UNROLLED for (int s = 0; s < kSteps; ++s) gx[s] =
        hn::MulAdd(Splat(x[s]), weights, gx[s]);
  }
  RNNVM_UNROLLED for (int s = 0; s < kSteps; ++s)
      Write(gx[s], ahead.gx[s] + column);
  for (int64_t k = ahead.w.depth; k < depth; ++k)
    AddRow(h[k], panel + k * kColumns * kLanes, sums);
}

// Starts the gates of one vector of units from gx, or from the input's bias.
template <int kGates>
HWY_INLINE void StartSums(const GemvLayer& layer, const Sequence& sequence,
                          int64_t unit, Vector* sums) {
  const float* start =
      layer.input_panels != nullptr ? layer.input_bias : sequence.inputs;
  RNNVM_UNROLLED for (int g = 0; g < kGates; ++g) sums[g] =
      start != nullptr ? Read(start + unit * kGates + g * kLanes) : Zeros();
}

// Adds the hidden bias. The reset gate of a GRU scales only the hidden part of
// its candidate, so the input's part is taken out and returned.
template <int kGates>
HWY_INLINE Vector StartHiddenSums(const GemvLayer& layer, int64_t unit,
                                  Vector* sums) {
  const Vector inner = sums[2];
  if constexpr (kGates == kGruGates) sums[2] = Zeros();
  if (layer.bias != nullptr) {
    RNNVM_UNROLLED for (int g = 0; g < kGates; ++g) sums[g] =
        hn::Add(sums[g], Read(layer.bias + unit * kGates + g * kLanes));
  }
  return inner;
}

// Completes the cells of kCount vectors of units.
// `inner` is the input's part of a GRU's candidate. It goes stage by stage, so
// that the long chains of the vectors run side by side.
template <int kGates, int kCount, typename SequenceOf, typename UnitOf>
HWY_INLINE void FinishCells(const GemvLayer& layer,
                            const Vector (&sums)[kCount * kGates],
                            Vector (&inner)[kCount],
                            const SequenceOf& sequence_of,
                            const UnitOf& unit_of) {
  RNNVM_UNROLLED for (int v = 0; v < kCount; ++v) {
    const int gate = v * kGates;
    if constexpr (kGates == kLstmGates) {
      float* c = sequence_of(v).c + unit_of(v);
      const Vector kept = hn::Mul(Sigmoid(sums[gate + 1]), Read(c));
      inner[v] = hn::MulAdd(Sigmoid(sums[gate]), Tanh(sums[gate + 2]), kept);
      Write(inner[v], c);
    } else {
      inner[v] = hn::MulAdd(Sigmoid(sums[gate]), sums[gate + 2], inner[v]);
    }
  }
  RNNVM_UNROLLED for (int v = 0; v < kCount; ++v) {
    const Sequence& sequence = sequence_of(v);
    const int64_t at = unit_of(v);
    const Vector candidate = Tanh(inner[v]);
    const Vector next =
        kGates == kLstmGates
            ? hn::Mul(candidate, Sigmoid(sums[v * kGates + kGates - 1]))
            : Blend(Sigmoid(sums[v * kGates + 1]), candidate,
                    Read(sequence.h + at));
    Write(next, sequence.next + at);
    if (sequence.y != nullptr) Write(next, sequence.y + at, layer.units - at);
  }
}

// Advances the kVectors vectors of units from `unit` on.
template <int kGates, int kVectors>
HWY_INLINE void AdvancePanel(const GemvLayer& layer, const Sequence& sequence,
                             int64_t unit) {
  constexpr int kColumns = kGates * kVectors;
  Vector sums[kColumns];
  RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v)
      StartSums<kGates>(layer, sequence, unit + v * kLanes, sums + v * kGates);
  if (layer.input_panels != nullptr) {
    AddGemv(sequence.inputs,
            layer.input_panels + unit * kGates * layer.input_depth,
            layer.input_depth, sums);
  }
  Vector inner[kVectors];
  RNNVM_UNROLLED for (int v = 0; v < kVectors; ++v) inner[v] =
      StartHiddenSums<kGates>(layer, unit + v * kLanes, sums + v * kGates);
  const float* panel = layer.panels + unit * kGates * layer.units;
  if (kLooksAhead && layer.lookahead.x != nullptr && sequence.step < kColumns) {
    AddGemvLookingAhead<kGates * kGemvPanelVectors>(
        sequence.h, panel, layer.units, layer.lookahead,
        unit * kGates + sequence.step * kLanes, sums);
  } else if (layer.prefetches) {
    AddGemvPrefetching(sequence.h, panel, layer.units, sums);
  } else {
    AddGemv(sequence.h, panel, layer.units, sums);
  }

  FinishCells<kGates>(
      layer, sums, inner, [&](int) -> const Sequence& { return sequence; },
      [&](int v) { return unit + v * kLanes; });
}

HWY_INLINE Sequence SequenceAt(const GemvLayer& layer, int64_t t, int64_t row,
                               const float* h, float* next) {
  const int64_t start = row * RoundUp(layer.units, kLanes);
  return {layer.inputs[t] + row * layer.input_row,
          h + start,
          next + start,
          layer.c + start,
          layer.y.data == nullptr ? nullptr : layer.y[t] + row * layer.y_row,
          layer.lookahead.first_step + t};
}

// sums += the rows of `a` times the gates of one vector of units.
template <int kGates, int kRows>
HWY_INLINE void AddGemm(Rows<const float> a, const float* panels, int64_t depth,
                        int64_t unit, int64_t padded_units,
                        Vector (&sums)[kRows * kGates]) {
  constexpr int kPanelUnits = kGemvPanelVectors * kLanes;
  const int64_t first = unit / kPanelUnits * kPanelUnits;
  const int64_t width =
      std::min<int64_t>(kPanelUnits, padded_units - first) * kGates;
  const float* b = panels + (first * depth + unit - first) * kGates;
  RNNVM_UNROLL(2) for (int64_t k = 0; k < depth; ++k, b += width) {
    Vector factors[kRows];
    RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) factors[r] = Splat(a[r][k]);
    RNNVM_UNROLLED for (int g = 0; g < kGates; ++g) {
      const Vector weights = InRegister(Read(b + g * kLanes));
      RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) sums[r * kGates + g] =
          hn::MulAdd(factors[r], weights, sums[r * kGates + g]);
    }
  }
}

// One step of kRows sequences, which share each load of a weight.
template <int kGates, int kRows>
HWY_NOINLINE void AdvanceRows(const GemvLayer& layer, int64_t t, int64_t row,
                              const float* h, float* next) {
  const int64_t padded = RoundUp(layer.units, kLanes);
  Sequence sequences[kRows];
  RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) sequences[r] =
      SequenceAt(layer, t, row + r, h, next);
  for (int64_t unit = layer.share.first; unit < layer.share.last;
       unit += kLanes) {
    Vector sums[kRows * kGates];
    Vector inner[kRows];
    RNNVM_UNROLLED for (int r = 0; r < kRows; ++r)
        StartSums<kGates>(layer, sequences[r], unit, sums + r * kGates);
    if (layer.input_panels != nullptr) {
      AddGemm<kGates, kRows>({sequences[0].inputs, layer.input_row},
                             layer.input_panels, layer.input_depth, unit,
                             padded, sums);
    }
    RNNVM_UNROLLED for (int r = 0; r < kRows; ++r) inner[r] =
        StartHiddenSums<kGates>(layer, unit, sums + r * kGates);
    AddGemm<kGates, kRows>({sequences[0].h, padded}, layer.panels, layer.units,
                           unit, padded, sums);
    FinishCells<kGates>(
        layer, sums, inner,
        [&](int r) -> const Sequence& { return sequences[r]; },
        [&](int) { return unit; });
  }
}

// One step of one sequence.
template <int kGates>
HWY_INLINE void AdvanceRow(const GemvLayer& layer, const Sequence& sequence,
                           bool backwards) {
  static_assert(kGemvPanelVectors == 2);
  constexpr int kPanelUnits = kGemvPanelVectors * kLanes;
  const auto [first, last] = layer.share;
  const auto panels = static_cast<int64_t>(
      static_cast<uint64_t>(last - first + kPanelUnits - 1) / kPanelUnits);
  for (int64_t i = 0; i < panels; ++i) {
    const int64_t unit = first + (backwards ? panels - 1 - i : i) * kPanelUnits;
    if (unit + kPanelUnits <= last) {
      AdvancePanel<kGates, 2>(layer, sequence, unit);
    } else {
      AdvancePanel<kGates, 1>(layer, sequence, unit);
    }
  }
}

// Some steps of one sequence.
template <int kGates>
HWY_NOINLINE void RunRow(const GemvLayer& layer, int64_t row) {
  float* h = layer.h;
  float* next = layer.next;
  bool backwards = layer.backwards;
  for (int64_t t = 0; t < layer.steps;
       ++t, backwards = !backwards, std::swap(h, next))
    AdvanceRow<kGates>(layer, SequenceAt(layer, t, row, h, next), backwards);
}

template <int kGates>
HWY_NOINLINE void RunRows(const GemvLayer& layer) {
  // The sums of a tile leave registers for its factors and a weight.
  constexpr int kTall = std::min(4, (kRegisters - 2) / (kGates + 1));
  const int64_t tiled = kTall == 3 ? layer.rows : layer.rows / 2 * 2;
  float* h = layer.h;
  float* next = layer.next;
  for (int64_t t = 0; t < layer.steps; ++t, std::swap(h, next)) {
    for (int64_t row = 0; row < tiled;) {
      const int64_t left = tiled - row;
      const bool is_tall = left == kTall || left >= kTall + 2;
      (is_tall ? AdvanceRows<kGates, kTall>
               : AdvanceRows<kGates, 2>)(layer, t, row, h, next);
      row += is_tall ? kTall : 2;
    }
  }
  if (tiled < layer.rows) RunRow<kGates>(layer, tiled);
}

template <int kGates>
void RunSteps(const GemvLayer& layer) {
  layer.rows == 1 ? RunRow<kGates>(layer, 0) : RunRows<kGates>(layer);
}

void InstallGemvLayer(Routines& routines) {
  routines.looks_ahead = kLooksAhead;
  routines.gemv_lstm = RunSteps<kLstmGates>;
  routines.gemv_gru = RunSteps<kGruGates>;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallGemvLayer)
#endif
