// The Fourier transform by its definition, for the reference and CUDA kernels.

#ifndef RNNVM_KERNELS_REFERENCE_FOURIER_H_
#define RNNVM_KERNELS_REFERENCE_FOURIER_H_

#include <cstdint>

#include "kernels/reference/element.h"
#include "schema/call.h"
#include "schema/operands.h"

namespace rnnvm::kernels {

struct FftOperands {
  explicit FftOperands(const Call& call)
      : out(call.tensors[fft::kOut]),
        in(call.tensors[fft::kIn]),
        roots(call.tensors[fft::kRoots]),
        window(call.tensors[fft::kWindow]),
        inverse(call.ints[fft::kInverse] != 0),
        scale(call.floats[fft::kScale]) {}

  // Element [part, k] of the transform whose input starts at offset `first`.
  RNNVM_HOST_DEVICE float Result(int64_t first, int64_t part, int64_t k) const {
    const int last = in.rank - 1;
    const int64_t length = roots.sizes[1];
    const bool is_half = in.sizes[last] != length || out.sizes[last - 1] == 1;
    double sum = 0;
    for (int64_t j = 0; j < in.sizes[last]; ++j) {
      const int64_t at = first + j * in.strides[last];
      // In half a spectrum, the inner bins also stand for their mirror images,
      // and the outer two are real.
      const bool is_outer = is_half && (j == 0 || 2 * j == length);
      const double real = ElementAt(in, at);
      const double imaginary = in.sizes[last - 1] == 1 || is_outer
                                   ? 0
                                   : ElementAt(in, at + in.strides[last - 1]);
      const double cosine = At(roots, 0, j * k % length);
      const double sine = At(roots, 1, j * k % length) * (inverse ? -1 : 1);
      double term = part == 0 ? real * cosine - imaginary * sine
                              : real * sine + imaginary * cosine;
      if (is_half && !is_outer) term *= 2;
      sum += window.present ? term * At(window, inverse ? k : j) : term;
    }
    return static_cast<float>(sum * scale);
  }

  Tensor out;
  Tensor in;
  Tensor roots;
  Tensor window;
  bool inverse;
  float scale;
};

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_FOURIER_H_
