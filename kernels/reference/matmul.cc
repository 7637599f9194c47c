#include <cstdint>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::reference {
namespace {

// The sum over k of a[a_start + k along its last axis] times b[b_start + k
// along its last but one].
double Dot(const Tensor& a, int64_t a_start, const Tensor& b, int64_t b_start) {
  const int64_t a_stride = a.strides[a.rank - 1];
  const int64_t b_stride = b.strides[b.rank - 2];
  double sum = 0;
  for (int64_t k = 0; k < a.sizes[a.rank - 1]; ++k) {
    const int64_t b_offset = b_start + k * b_stride;
    const double weight = b.dtype == DType::kF32
                              ? ElementAt<float>(b, b_offset)
                              : LoadFloat(AddressAt(b, b_offset), b.dtype);
    sum += ElementAt<float>(a, a_start + k * a_stride) * weight;
  }
  return sum;
}

}  // namespace

Fault MatMul(const Call& call) {
  const Tensor& out = call.tensors[matmul::kOut];
  const Tensor& a = call.tensors[matmul::kA];
  const Tensor& b = call.tensors[matmul::kB];
  const Tensor& bias = call.tensors[matmul::kBias];
  const Tensor& addend = call.tensors[matmul::kAddend];
  const Tensor& scale = call.tensors[matmul::kScale];
  const Activation activation =
      call.ActivationAt(matmul::kActivation, matmul::kAlpha);
  const int rows = out.rank - 2;
  const int columns = out.rank - 1;
  for (auto at = Odometer::Rows(out, 2); !at.done(); at.Next()) {
    for (int64_t m = 0; m < out.sizes[rows]; ++m) {
      for (int64_t n = 0; n < out.sizes[columns]; ++n) {
        const auto element = [&](const Tensor& tensor) -> float& {
          return ElementAt<float>(tensor, at.Offset(tensor) +
                                              m * tensor.strides[rows] +
                                              n * tensor.strides[columns]);
        };
        double sum = Dot(a, at.Offset(a) + m * a.strides[rows], b,
                         at.Offset(b) + n * b.strides[columns]);
        if (scale.present) sum *= At(scale, n);
        if (bias.present) sum += At(bias, n);
        if (addend.present) sum += element(addend);
        element(out) = static_cast<float>(Activate(activation, sum));
      }
    }
  }
  return {};
}

}  // namespace rnnvm::kernels::reference
