#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::reference {
namespace {

// Keeps the best indices so far as a heap in the output row, with the worst
// of them on top, so that selection needs no memory of its own.
template <typename T>
class Selection {
 public:
  Selection(Row<T> in, Row<int64_t> heap, bool largest)
      : in_(in), heap_(heap), largest_(largest) {}

  void SortBestFirst() const {
    const int64_t count = heap_.size();
    for (int64_t i = 0; i < count; ++i) heap_[i] = i;
    for (int64_t i = count / 2 - 1; i >= 0; --i) SiftDown(i, count);
    for (int64_t i = count; i < in_.size(); ++i) {
      if (!Precedes(i, heap_[0])) continue;
      heap_[0] = i;
      SiftDown(0, count);
    }
    for (int64_t last = count - 1; last > 0; --last) {
      std::swap(heap_[0], heap_[last]);
      SiftDown(0, last);
    }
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

  Row<T> in_;
  Row<int64_t> heap_;
  bool largest_;
};

template <typename T>
void TopKAs(const Call& call) {
  const Tensor& out = call.tensors[top_k::kValues];
  for (auto at = Odometer::Rows(out); !at.done(); at.Next()) {
    const Row<T> in(call.tensors[top_k::kIn], at);
    const Row<T> values(out, at);
    const Row<int64_t> indices(call.tensors[top_k::kIndices], at);
    Selection<T>(in, indices, call.ints[top_k::kLargest] != 0).SortBestFirst();
    // A crafted program can lay the values over the indices.
    for (int64_t i = 0; i < values.size(); ++i)
      values[i] = in[std::clamp<int64_t>(indices[i], 0, in.size() - 1)];
  }
}

}  // namespace

Fault TopK(const Call& call) {
  WithNumericType(call.tensors[top_k::kIn].dtype,
                  [&]<typename T>(T) { TopKAs<T>(call); });
  return {};
}

}  // namespace rnnvm::kernels::reference
