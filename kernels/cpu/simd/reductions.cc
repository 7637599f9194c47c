// Reductions, softmax and normalisation.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/reductions.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

template <reduce::Kind kKind>
struct Monoid {
  static HWY_INLINE Vector Identity() {
    if (kKind == reduce::kMax) return Splat(-kInfinity);
    if (kKind == reduce::kMin) return Splat(kInfinity);
    return Splat(kKind == reduce::kProduct ? 1 : 0);
  }

  static HWY_INLINE Vector Join(Vector a, Vector b) {
    if (kKind == reduce::kMax) return Larger(a, b);
    if (kKind == reduce::kMin) return Smaller(a, b);
    return kKind == reduce::kProduct ? hn::Mul(a, b) : hn::Add(a, b);
  }

  static HWY_INLINE float JoinLanes(Vector v) {
    if (kKind == reduce::kSum) return SumOf(v);
    if (kKind == reduce::kProduct) {
      float lanes[kLanes];
      Write(v, lanes);
      for (int i = 1; i < kLanes; ++i) lanes[0] *= lanes[i];
      return lanes[0];
    }
    if (!hn::AllTrue(kFloats, hn::Eq(v, v))) return SumOf(v);  // NaN.
    return hn::GetLane(kKind == reduce::kMax ? hn::MaxOfLanes(kFloats, v)
                                             : hn::MinOfLanes(kFloats, v));
  }

  // Cascade summation: each level takes a few terms and then passes its
  // subtotal up, so the rounding error does not grow with the number of terms.
  class Total {
   public:
    HWY_INLINE void Add(Vector term) {
      low_ = Join(low_, term);
      if (++count_ % kLevelTerms != 0) return;
      middle_ = Join(middle_, low_);
      low_ = Identity();
      if (count_ % (kLevelTerms * kLevelTerms) != 0) return;
      high_ = Join(high_, middle_);
      middle_ = Identity();
    }

    HWY_INLINE Vector Result() const {
      return count_ < kLevelTerms ? low_ : Join(Join(low_, middle_), high_);
    }

    HWY_INLINE Total() : low_(Identity()), middle_(low_), high_(low_) {}

   private:
    static constexpr uint64_t kLevelTerms = 128;

    Vector low_;
    Vector middle_;
    Vector high_;
    uint64_t count_ = 0;
  };

  // Joins term(0) ... term(count - 1), in two chains that run side by side.
  template <typename Term>
  static HWY_INLINE Vector Fold(int64_t count, const Term& term) {
    constexpr int64_t kChunk = 128;
    Total total;
    for (int64_t i = 0; i < count;) {
      const int64_t end = std::min(count, i + kChunk);
      Vector even = term(i++);
      Vector odd = Identity();
      for (; i + 1 < end; i += 2) {
        odd = Join(odd, term(i));
        even = Join(even, term(i + 1));
      }
      if (i < end) odd = Join(odd, term(i++));
      total.Add(Join(even, odd));
    }
    return total.Result();
  }

  // Joins value(offset, lanes left) over a contiguous row, lane by lane.
  template <typename Value>
  static HWY_INLINE Vector FoldRow(int64_t columns, const Value& value) {
    const int64_t whole = columns / kLanes;
    const int64_t rest = columns % kLanes;
    const Vector total = Fold(
        whole, [&](int64_t i) HWY_ATTR { return value(i * kLanes, kLanes); });
    if (rest == 0) return total;
    return Join(total, hn::IfThenElse(FirstLanes(rest),
                                      value(whole * kLanes, rest), Identity()));
  }

  static HWY_INLINE Vector FoldRow(const float* row, int64_t columns) {
    return FoldRow(columns, [row](int64_t i, int64_t left)
                                HWY_ATTR { return Read(row + i, left); });
  }
};
using Summation = Monoid<reduce::kSum>;

HWY_INLINE Vector ReadStrided(const float* from, int64_t stride,
                              int64_t count) {
  if (stride == 1) return Read(from, count);
  // Lanes past the count repeat the last element.
  const auto lanes = hn::Min(hn::Iota(kInts, 0),
                             hn::Set(kInts, static_cast<int32_t>(count - 1)));
  return hn::GatherIndex(
      kFloats, from,
      hn::Mul(lanes, hn::Set(kInts, static_cast<int32_t>(stride))));
}

// Each result comes from the lanes of one vector.
template <typename Kind>
void ReduceAlong(const Reduction& reduction, float* out, const float* in) {
  const Axis<2> lines = reduction.lines;
  for (int64_t i = 0; i < lines.size; ++i) {
    typename Kind::Total total;
    Cursor at(reduction.more);
    do {
      total.Add(Kind::FoldRow(in + i * lines.strides[1] + at[0],
                              reduction.line.size));
    } while (at.Next());
    out[i * lines.strides[0]] =
        Kind::JoinLanes(total.Result()) / reduction.divisor;
  }
}

// Each result has a lane of its own.
template <typename Kind>
void ReduceAcross(const Reduction& reduction, float* out, const float* in) {
  const Axis<2> lines = reduction.lines;
  const int64_t stride = reduction.line.strides[0];
  for (int64_t i = 0; i < lines.size; i += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, lines.size - i);
    typename Kind::Total sum;
    Cursor at(reduction.more);
    do {
      const float* first = in + i * lines.strides[1] + at[0];
      sum.Add(Kind::Fold(reduction.line.size, [&](int64_t k) HWY_ATTR {
        return ReadStrided(first + k * stride, lines.strides[1], count);
      }));
    } while (at.Next());
    const Vector total = Divide(sum.Result(), Splat(reduction.divisor));
    if (lines.strides[0] == 1) {
      Write(total, out + i, count);
      continue;
    }
    float lanes[kLanes];
    Write(total, lanes);
    for (int64_t k = 0; k < count; ++k)
      out[(i + k) * lines.strides[0]] = lanes[k];
  }
}

template <reduce::Kind kKind>
void ReduceAs(const Reduction& reduction, float* out, const float* in) {
  if (reduction.along) return ReduceAlong<Monoid<kKind>>(reduction, out, in);
  ReduceAcross<Monoid<kKind>>(reduction, out, in);
}

void Reduce(const Reduction& reduction, float* out, const float* in) {
  switch (reduction.kind) {
    case reduce::kProduct:
      return ReduceAs<reduce::kProduct>(reduction, out, in);
    case reduce::kMax:
      return ReduceAs<reduce::kMax>(reduction, out, in);
    case reduce::kMin:
      return ReduceAs<reduce::kMin>(reduction, out, in);
    default:
      return ReduceAs<reduce::kSum>(reduction, out, in);
  }
}

// Rows go through each stage in groups, so that their long chains overlap.
constexpr int kGroupRows = 8;

void Softmax(bool logarithm, Rows<float> out, Rows<const float> in,
             int64_t rows, int64_t columns) {
  using Max = Monoid<reduce::kMax>;
  for (int64_t first = 0; first < rows; first += kGroupRows) {
    const int64_t count = std::min<int64_t>(kGroupRows, rows - first);
    float largest[kGroupRows];
    float sums[kGroupRows];
    for (int64_t r = 0; r < count; ++r)
      largest[r] = Max::JoinLanes(Max::FoldRow(in[first + r], columns));
    for (int64_t r = 0; r < count; ++r) {
      sums[r] = SumOf(
          Summation::FoldRow(columns, [&](int64_t i, int64_t left) HWY_ATTR {
            const Vector shifted =
                hn::Sub(Read(in[first + r] + i, left), Splat(largest[r]));
            const Vector power = Exp(shifted);
            Write(logarithm ? shifted : power, out[first + r] + i, left);
            return power;
          }));
    }
    for (int64_t r = 0; r < count; ++r) {
      const Vector scale = Splat(logarithm ? 1 : 1 / sums[r]);
      const Vector shift = Splat(logarithm ? -std::log(sums[r]) : 0);
      float* row = out[first + r];
      for (int64_t i = 0; i < columns; i += kLanes) {
        Write(hn::MulAdd(Read(row + i, columns - i), scale, shift), row + i,
              columns - i);
      }
    }
  }
}

template <int kRows>
HWY_INLINE void NormalizeRows(float epsilon, const float* scale,
                              const float* bias, Rows<float> out,
                              Rows<const float> in, int64_t columns) {
  const Vector size = Splat(static_cast<float>(columns));
  Vector means[kRows];
  Vector inverses[kRows];
  const auto centered = [&](int r, int64_t i, int64_t left) HWY_ATTR {
    return hn::Sub(Read(in[r] + i, left), means[r]);
  };
  // Counted from its first element, a constant row such as silence has an exact
  // mean. A small epsilon would magnify any error.
  for (int r = 0; r < kRows; ++r) {
    means[r] = Splat(columns > 0 ? in[r][0] : 0);
    const Vector excess = Summation::FoldRow(
        columns,
        [&](int64_t i, int64_t left) HWY_ATTR { return centered(r, i, left); });
    means[r] = hn::Add(means[r], Divide(hn::SumOfLanes(kFloats, excess), size));
  }
  for (int r = 0; r < kRows; ++r) {
    const Vector squares =
        Summation::FoldRow(columns, [&](int64_t i, int64_t left) HWY_ATTR {
          return hn::Mul(centered(r, i, left), centered(r, i, left));
        });
    inverses[r] =
        Divide(Splat(1),
               SquareRoot(hn::MulAdd(hn::SumOfLanes(kFloats, squares),
                                     Divide(Splat(1), size), Splat(epsilon))));
  }
  for (int r = 0; r < kRows; ++r) {
    const auto finish = [&](int64_t i, int64_t left) HWY_ATTR {
      Vector value = hn::Mul(centered(r, i, left), inverses[r]);
      if (scale != nullptr) value = hn::Mul(value, Read(scale + i, left));
      if (bias != nullptr) value = hn::Add(value, Read(bias + i, left));
      Write(value, out[r] + i, left);
    };
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) finish(i, kLanes);
    if (i < columns) finish(i, columns - i);
  }
}

void Normalize(float epsilon, const float* scale, const float* bias,
               Rows<float> out, Rows<const float> in, int64_t rows,
               int64_t columns) {
  constexpr int kTogether = 4;
  for (int64_t row = 0; row < rows;) {
    const bool is_group = row + kTogether <= rows;
    const Rows<float> to = {out[row], out.stride};
    const Rows<const float> from = {in[row], in.stride};
    is_group ? NormalizeRows<kTogether>(epsilon, scale, bias, to, from, columns)
             : NormalizeRows<1>(epsilon, scale, bias, to, from, columns);
    row += is_group ? kTogether : 1;
  }
}

int64_t FirstReaching(const float* values, int64_t count, float bound,
                      bool largest) {
  const Vector sign = Splat(largest ? 1 : -1);
  const Vector least = hn::Mul(Splat(bound), sign);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = hn::Mul(Read(values + i, count - i), sign);
    const intptr_t lane = hn::FindFirstTrue(kFloats, hn::Not(hn::Lt(x, least)));
    if (lane >= 0) return std::min<int64_t>(i + lane, count);
  }
  return count;
}

void InstallReductions(Routines& routines) {
  routines.first_reaching = FirstReaching;
  routines.reduce = Reduce;
  routines.softmax = Softmax;
  routines.normalize = Normalize;
}

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallReductions)
#endif
