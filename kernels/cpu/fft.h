// The plan of a fast Fourier transform.
//
// The complex points form a matrix. Transforming its columns, twiddling,
// transposing, and transforming the columns again gives the result in order
// (the four-step FFT). So vectors always lie along rows, even for one frame.
// A real signal is transformed as half as many complex points.

#ifndef RNNVM_KERNELS_CPU_FFT_H_
#define RNNVM_KERNELS_CPU_FFT_H_

#include <cstdint>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/routines.h"

namespace rnnvm::kernels::cpu {

// Each Rows has the real part in row 0, and the imaginary part in row 1.
struct Fft {
  int64_t points() const { return rows * columns; }
  // The scratch memory is two complex arrays. Whole vectors may overrun either
  // end of a part.
  int64_t part_stride() const {
    return RoundUp(points() + 1, kMaxLanes) + kMaxLanes;
  }
  int64_t ScratchFloats() const { return kMaxLanes + 4 * part_stride(); }

  const Routines* routines = nullptr;
  int64_t length = 0;
  bool is_real = false;
  bool inverse = false;
  float scale = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  Rows<const float> roots;     // As the operand.
  Rows<const float> twiddles;  // One for each element of the matrix.
};

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_FFT_H_
