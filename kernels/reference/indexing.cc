#include <array>
#include <cstdint>
#include <cstring>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::reference {
namespace {

// Moves `offset` along an axis of `data` by an index that is checked first.
Fault Seek(const Tensor& data, int axis, int64_t index, int64_t& offset) {
  const int64_t size = data.sizes[axis];
  if (index < -size || index >= size) {
    return {Fault::Kind::kIndex, index, -size, size - 1};
  }
  // The strides of an empty tensor are unchecked, and it is never read.
  if (data.Count() != 0)
    offset += (index < 0 ? index + size : index) * data.strides[axis];
  return {};
}

// Calls visit(element of data, element of dense) for Gather and Scatter.
template <typename Visit>
Fault VisitSlices(const Tensor& data, const Tensor& indices,
                  const Tensor& dense, const Visit& visit) {
  const int leading = indices.rank - 1;
  const auto depth = static_cast<int>(indices.sizes[leading]);
  if (dense.Count() == 0 && indices.Count() == 0) return {};
  for (Odometer at(indices, 0, leading); !at.done(); at.Next()) {
    const Row<int64_t> index(indices, at);
    int64_t start = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const Fault fault = Seek(data, axis, index[axis], start);
      if (!fault.ok()) return fault;
    }
    for (Odometer rest(data, depth, data.rank); !rest.done(); rest.Next()) {
      visit(AddressAt(data, start + rest.Offset(data, depth)),
            AddressAt(dense, at.Offset(dense) + rest.Offset(dense, leading)));
    }
  }
  return {};
}

// The same visit, for GatherElements and ScatterElements.
template <typename Visit>
Fault VisitElements(const Tensor& data, const Tensor& indices,
                    const Tensor& dense, const Visit& visit) {
  const int last = dense.rank - 1;
  for (auto at = Odometer::Rows(dense); !at.done(); at.Next()) {
    const Row<int64_t> index(indices, at);
    for (int64_t j = 0; j < dense.sizes[last]; ++j) {
      int64_t offset = 0;
      const Fault fault = Seek(data, last, index[j], offset);
      if (!fault.ok()) return fault;
      visit(AddressAt(data, at.Offset(data) + offset),
            AddressAt(dense, at.Offset(dense) + j * dense.strides[last]));
    }
  }
  return {};
}

auto Reader(const Call& call) {
  return [bytes = SizeOf(call.tensors[gather::kData].dtype)](
             const void* data, void* out) { std::memmove(out, data, bytes); };
}

auto Updater(const Call& call) {
  return [dtype = call.tensors[scatter::kData].dtype,
          mode = call.ints[scatter::kMode]](void* data, const void* update) {
    if (mode == scatter::kAssign) {
      std::memmove(data, update, SizeOf(dtype));
      return;
    }
    WithNumericType(dtype, [&]<typename T>(T) {
      T& value = *static_cast<T*>(data);
      value = ApplyExactly(scatter::CombinerOf(mode), value,
                           *static_cast<const T*>(update));
    });
  };
}

}  // namespace

Fault Gather(const Call& call) {
  return VisitSlices(call.tensors[gather::kData],
                     call.tensors[gather::kIndices], call.tensors[gather::kOut],
                     Reader(call));
}

Fault GatherElements(const Call& call) {
  return VisitElements(call.tensors[gather::kData],
                       call.tensors[gather::kIndices],
                       call.tensors[gather::kOut], Reader(call));
}

Fault Scatter(const Call& call) {
  return VisitSlices(call.tensors[scatter::kData],
                     call.tensors[scatter::kIndices],
                     call.tensors[scatter::kUpdates], Updater(call));
}

Fault ScatterElements(const Call& call) {
  return VisitElements(call.tensors[scatter::kData],
                       call.tensors[scatter::kIndices],
                       call.tensors[scatter::kUpdates], Updater(call));
}

}  // namespace rnnvm::kernels::reference
