// Visits every index of some consecutive axes, in row-major order.

#ifndef RNNVM_KERNELS_REFERENCE_ODOMETER_H_
#define RNNVM_KERNELS_REFERENCE_ODOMETER_H_

#include <array>
#include <cstdint>

#include "kernels/reference/element.h"
#include "schema/call.h"

namespace rnnvm::kernels {

//   for (Odometer at(out); !at.done(); at.Next()) Use(at.Offset(in));
class Odometer {
 public:
  // Counts over the axes [first, last) of `shape`.
  Odometer(const Tensor& shape, int first, int last) : rank_(last - first) {
    for (int axis = 0; axis < rank_; ++axis) {
      sizes_[axis] = shape.sizes[first + axis];
      done_ = done_ || sizes_[axis] == 0;
    }
  }
  explicit Odometer(const Tensor& shape) : Odometer(shape, 0, shape.rank) {}

  // Counts over all axes but the last `kept`. An empty tensor has no rows,
  // however large its other sizes are.
  static Odometer Rows(const Tensor& shape, int kept = 1) {
    Odometer rows(shape, 0, shape.rank - kept);
    rows.done_ = rows.done_ || shape.Count() == 0;
    return rows;
  }

  bool done() const { return done_; }

  void Next() {
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      if (++index_[axis] < sizes_[axis]) return;
      index_[axis] = 0;
    }
    done_ = true;
  }

  // The offset of the index, laid on the axes of `tensor` from `first` on.
  int64_t Offset(const Tensor& tensor, int first = 0) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank_; ++axis) {
      offset += index_[axis] * tensor.strides[first + axis];
    }
    return offset;
  }

 private:
  std::array<int64_t, kMaxRank> sizes_ = {};
  std::array<int64_t, kMaxRank> index_ = {};
  int rank_;
  bool done_ = false;
};

// The elements along the last axis of a tensor, at one index of the others.
template <typename T>
class Row {
 public:
  Row(const Tensor& tensor, const Odometer& at)
      : Row(tensor, at.Offset(tensor)) {}
  RNNVM_HOST_DEVICE Row(const Tensor& tensor, int64_t offset)
      : data_(static_cast<T*>(tensor.data)),
        offset_(offset),
        stride_(tensor.strides[tensor.rank - 1]),
        size_(tensor.sizes[tensor.rank - 1]) {}

  RNNVM_HOST_DEVICE int64_t size() const { return size_; }
  RNNVM_HOST_DEVICE T& operator[](int64_t i) const {
    return data_[offset_ + i * stride_];
  }

 private:
  T* data_;
  int64_t offset_;
  int64_t stride_;
  int64_t size_;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_ODOMETER_H_
