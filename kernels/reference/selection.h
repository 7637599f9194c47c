// Selects the best elements of a row, for TopK.

#ifndef RNNVM_KERNELS_REFERENCE_SELECTION_H_
#define RNNVM_KERNELS_REFERENCE_SELECTION_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels {

// Keeps the best indices so far as a heap in the output row, with the worst
// of them on top, so that selection needs no memory of its own.
template <typename In, typename Heap>
class Selection {
 public:
  Selection(In in, Heap heap, bool largest)
      : in_(in), heap_(heap), largest_(largest) {}

  // Writes the indices and the values, best first. skip(from, worst) gives a
  // position from `from` on, before which nothing beats `worst`.
  template <typename Values, typename Skip>
  void Select(Values values, const Skip& skip) const {
    const auto count = static_cast<int64_t>(heap_.size());
    const auto size = static_cast<int64_t>(in_.size());
    if (count == 0) return;
    for (int64_t i = 0; i < count; ++i) heap_[i] = i;
    for (int64_t i = count / 2 - 1; i >= 0; --i) SiftDown(i, count);
    for (int64_t i = skip(count, in_[heap_[0]]); i < size;
         i = skip(i + 1, in_[heap_[0]])) {
      if (!Precedes(i, heap_[0])) continue;
      heap_[0] = i;
      SiftDown(0, count);
    }
    for (int64_t last = count - 1; last > 0; --last) {
      std::swap(heap_[0], heap_[last]);
      SiftDown(0, last);
    }
    // A crafted program can lay the values over the indices.
    for (int64_t i = 0; i < count; ++i)
      values[i] = in_[std::clamp<int64_t>(heap_[i], 0, size - 1)];
  }

 private:
  bool Precedes(int64_t i, int64_t j) const {
    return RanksBefore(in_, i, j, largest_);
  }

  void SiftDown(int64_t parent, int64_t count) const {
    for (int64_t child = 2 * parent + 1; child < count;
         child = 2 * parent + 1) {
      if (child + 1 < count && Precedes(heap_[child], heap_[child + 1]))
        ++child;
      if (!Precedes(heap_[parent], heap_[child])) return;
      std::swap(heap_[parent], heap_[child]);
      parent = child;
    }
  }

  In in_;
  Heap heap_;
  bool largest_;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_SELECTION_H_
