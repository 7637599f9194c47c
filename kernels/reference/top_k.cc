#include <cstdint>

#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"
#include "kernels/reference/selection.h"

namespace rnnvm::kernels::reference {
namespace {

template <typename T>
void TopKAs(const Call& call) {
  const Tensor& out = call.tensors[top_k::kValues];
  for (auto at = Odometer::Rows(out); !at.done(); at.Next()) {
    const Row<T> in(call.tensors[top_k::kIn], at);
    const Row<T> values(out, at);
    const Row<int64_t> indices(call.tensors[top_k::kIndices], at);
    Selection(in, indices, call.ints[top_k::kLargest] != 0)
        .Select(values, [](int64_t from, T /*worst*/) { return from; });
  }
}

}  // namespace

Fault TopK(const Call& call) {
  WithNumericType(call.tensors[top_k::kIn].dtype,
                  [&]<typename T>(T) { TopKAs<T>(call); });
  return {};
}

}  // namespace rnnvm::kernels::reference
