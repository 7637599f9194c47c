// Copies between strided tensors of any type.

#ifndef RNNVM_KERNELS_CPU_COPY_H_
#define RNNVM_KERNELS_CPU_COPY_H_

#include "kernels/cpu/loops.h"
#include "kernels/cpu/routines.h"

namespace rnnvm::kernels::cpu {

class Copier {
 public:
  Copier() = default;
  // Copies the last `rank` axes of `in`, which are not empty, to those of
  // `out`.
  Copier(const Routines& routines, const Tensor& out, const Tensor& in,
         int rank);

  void operator()(void* out, const void* in) const {
    if (simple_)
      return move_(shape_, static_cast<float*>(out),
                   static_cast<const float*>(in));
    CopyInLoops(out, in);
  }

  // Whether both sides are one run of bytes, in the same order.
  bool IsOneRun() const {
    return outer_.rank == 0 && shape_.rows == 1 && shape_.out_column == 1 &&
           shape_.in_column == 1;
  }

 private:
  void CopyInLoops(void* out, const void* in) const;

  void (*move_)(const Move& move, float* out, const float* in) = nullptr;
  bool simple_ = false;  // One call of `move_` does it.
  int word_bytes_ = 0;
  Move shape_;
  Loops<2> outer_;
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_COPY_H_
