#include "kernels/reference/fourier.h"

#include <cstdint>

#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"

namespace rnnvm::kernels::reference {

Fault Fft(const Call& call) {
  const FftOperands operands(call);
  const Tensor& out = operands.out;
  const int parts = out.rank - 2;
  for (auto at = Odometer::Rows(out, 2); !at.done(); at.Next()) {
    for (int64_t part = 0; part < out.sizes[parts]; ++part) {
      const Row<float> row(out, at.Offset(out) + part * out.strides[parts]);
      for (int64_t k = 0; k < row.size(); ++k)
        row[k] = operands.Result(at.Offset(operands.in), part, k);
    }
  }
  return {};
}

}  // namespace rnnvm::kernels::reference
