// Loop nests over several strided operands at once.

#ifndef RNNVM_KERNELS_CPU_LOOPS_H_
#define RNNVM_KERNELS_CPU_LOOPS_H_

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "kernels/reference/window.h"
#include "schema/call.h"

namespace rnnvm::kernels::cpu {

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

// One of `parts` near-equal pieces of [0, size), cut at multiples of `granule`.
constexpr Interval Share(int64_t size, int part, int parts,
                         int64_t granule = 1) {
  if (parts == 1) return {0, size};
  const auto cut = [&](int i) {
    if (i == parts) return size;
    return std::min(size, (size * i / parts + granule / 2) / granule * granule);
  };
  return {cut(part), cut(part + 1)};
}

template <int kOperands>
struct Axis {
  int64_t size = 1;
  std::array<int64_t, kOperands> strides = {};
};

// The innermost axis comes first. No size is below 2.
template <int kOperands>
struct Loops {
  void Add(const Axis<kOperands>& axis) {
    assert(axis.size > 0 && (axis.size == 1 || rank < std::ssize(axes)));
    if (axis.size != 1) axes[rank++] = axis;
  }

  // Sorts the axes by the strides of operand `leader`, and merges neighbours
  // that are contiguous in every operand.
  void Coalesce(int leader = 0) {
    for (int i = 1; i < rank; ++i) {
      for (int j = i; j > 0 && std::abs(axes[j].strides[leader]) <
                                   std::abs(axes[j - 1].strides[leader]);
           --j) {
        std::swap(axes[j], axes[j - 1]);
      }
    }
    for (int i = rank - 1; i > 0; --i) {
      if (Continues(axes[i - 1], axes[i])) axes[i - 1].size *= Take(i).size;
    }
  }

  // Removes an axis. One that does not exist has size 1.
  Axis<kOperands> Take(int index) {
    if (index < 0 || index >= rank) return {};
    const Axis<kOperands> taken = axes[index];
    for (--rank; index < rank; ++index) axes[index] = axes[index + 1];
    return taken;
  }

  // The longest axis along which `operand` has this stride, or -1.
  int Find(int operand, int64_t stride) const {
    return LongestWhere(
        [&](const auto& axis) { return axis.strides[operand] == stride; });
  }
  int Longest() const {
    return LongestWhere([](const auto& /*axis*/) { return true; });
  }

  int64_t Count() const {
    int64_t count = 1;
    for (int i = 0; i < rank; ++i) count *= axes[i].size;
    return count;
  }

  int rank = 0;
  // One axis more than a tensor has, for the words of a wide element.
  std::array<Axis<kOperands>, kMaxRank + 1> axes = {};

 private:
  static bool Continues(const Axis<kOperands>& inner,
                        const Axis<kOperands>& outer) {
    for (int i = 0; i < kOperands; ++i) {
      if (inner.strides[i] * inner.size != outer.strides[i]) return false;
    }
    return true;
  }

  template <typename Predicate>
  int LongestWhere(const Predicate& wanted) const {
    int best = -1;
    for (int i = 0; i < rank; ++i) {
      if (wanted(axes[i]) && (best < 0 || axes[i].size > axes[best].size))
        best = i;
    }
    return best;
  }
};

// The loops over the first `rank` axes, which all the tensors share, in the
// order that suits the one at `leader`.
template <int kOperands>
Loops<kOperands> LoopsOver(std::span<const Tensor> tensors, int rank,
                           int leader = 0) {
  Loops<kOperands> loops;
  for (int axis = rank - 1; axis >= 0; --axis) {
    Axis<kOperands> entry = {tensors[0].sizes[axis]};
    for (size_t i = 0; i < std::min<size_t>(tensors.size(), kOperands); ++i)
      entry.strides[i] = tensors[i].strides[axis];
    loops.Add(entry);
  }
  loops.Coalesce(leader);
  return loops;
}

//   Cursor at(loops);  do { Use(at[0], at[1]); } while (at.Next());
template <int kOperands>
class Cursor {
 public:
  explicit Cursor(const Loops<kOperands>& loops) : loops_(loops) {}

  int64_t operator[](int operand) const { return offsets_[operand]; }

  bool Next() {
    for (int i = 0; i < loops_.rank; ++i) {
      const Axis<kOperands>& axis = loops_.axes[i];
      if (++index_[i] < axis.size) {
        for (int k = 0; k < kOperands; ++k) offsets_[k] += axis.strides[k];
        return true;
      }
      index_[i] = 0;
      for (int k = 0; k < kOperands; ++k)
        offsets_[k] -= (axis.size - 1) * axis.strides[k];
    }
    return false;
  }

 private:
  const Loops<kOperands>& loops_;
  std::array<int64_t, kMaxRank> index_ = {};
  std::array<int64_t, kOperands> offsets_ = {};
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_LOOPS_H_
