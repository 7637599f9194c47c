#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/reference/scalar_math.h"
#include "schema/map_code.h"

namespace rnnvm::kernels::cuda {
namespace {

// Orders the axes as the first tensor lies in memory, so that neighbouring
// threads write neighbouring elements, and joins axes to save divisions.
void Coalesce(std::span<Tensor> tensors) {
  const Tensor first = tensors[0];
  std::array<int, kMaxRank> order = {};
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(
      order.begin(), order.begin() + first.rank, [&](int a, int b) {
        return std::abs(first.strides[a]) > std::abs(first.strides[b]);
      });
  std::array<bool, kMaxRank> joins = {};  // Whether an axis continues the last.
  for (int i = 0, last = -1; i < first.rank; ++i) {
    const int axis = order[i];
    if (first.sizes[axis] == 1) continue;
    joins[axis] =
        last >= 0 &&
        std::all_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
          return tensor.strides[last] ==
                 tensor.strides[axis] * tensor.sizes[axis];
        });
    last = axis;
  }
  for (Tensor& tensor : tensors) {
    const Tensor before = tensor;
    tensor.rank = 0;
    for (int i = 0; i < first.rank; ++i) {
      const int axis = order[i];
      if (first.sizes[axis] == 1) continue;
      if (!joins[axis]) tensor.sizes[tensor.rank++] = 1;
      tensor.sizes[tensor.rank - 1] *= before.sizes[axis];
      tensor.strides[tensor.rank - 1] = before.strides[axis];
    }
  }
}

struct CopyOperation {
  __device__ void operator()(int64_t i) const {
    CopyElement(tensors[copy::kOut], OffsetOf(tensors[copy::kOut], i),
                tensors[copy::kIn], OffsetOf(tensors[copy::kIn], i));
  }

  std::array<Tensor, 2> tensors;
};

struct ConvertOperation {
  __device__ void operator()(int64_t i) const {
    const float scale = scales.present ? At(scales, i % scales.sizes[0]) : 1;
    ElementAt(out, OffsetOf(out, i)) = Load<float>(in, i) * scale;
  }

  Tensor out;
  Tensor in;
  Tensor scales;
};

// All threads run the same ops, so interpreting them never diverges.
template <typename T>
struct MapOperation {
  struct Op {
    T constant;
    Function function;
    std::array<uint8_t, 3> slots;
  };

  __device__ void operator()(int64_t i) const {
    std::array<T, MapCode::kMaxInputs + MapCode::kMaxOps> slots;
    slots[0] = 0;
    int filled = 0;
    for (int k = map::kFirstInput; k < tensor_count; ++k)
      slots[filled++] = Load<T>(tensors[k], i);
    for (int k = 0; k < op_count; ++k) {
      const Op& op = ops[k];
      const T b = slots[op.slots[1]];
      if constexpr (std::is_integral_v<T>) {
        if (DividesByZero(op.function, b))
          return Report(faults, Fault::Kind::kDivisionByZero, 0, 0, 0);
      }
      slots[filled++] =
          op.function == Function::kConstant
              ? op.constant
              : Apply(op.function, slots[op.slots[0]], b, slots[op.slots[2]]);
    }
    const Tensor& out = tensors[map::kOut];
    StoreAs(AddressAt(out, OffsetOf(out, i)), out.dtype, slots[filled - 1]);
  }

  std::array<Tensor, 1 + MapCode::kMaxInputs> tensors;
  std::array<Op, MapCode::kMaxOps> ops;
  int tensor_count;
  int op_count;
  FaultSink faults;
};

template <typename T>
void MapIn(const Call& call, Launcher& launcher) {
  MapOperation<T> operation = {};
  operation.tensor_count = static_cast<int>(call.tensors.size());
  std::copy(call.tensors.begin(), call.tensors.end(),
            operation.tensors.begin());
  Coalesce({operation.tensors.data(), call.tensors.size()});
  const MapCode code(call);
  for (size_t i = 0; i < code.size(); ++i) {
    const MapOp op = code[i];
    auto& decoded = operation.ops[operation.op_count++];
    decoded.function = op.function;
    for (int k = 0; k < InfoOf(op.function).operands; ++k)
      decoded.slots[k] = static_cast<uint8_t>(op.slots[k]);
    if (op.function == Function::kConstant)
      decoded.constant = code.ValueOf<T>(op);
    if (std::is_integral_v<T> && DividesByZero(op.function, 0))
      operation.faults = launcher.Faults();
  }
  ForEach(launcher, call.tensors[map::kOut].Count(), operation);
}

// out[i * stride] = first + i.
struct CountOperation {
  __device__ void operator()(int64_t i) const { out[i * stride] = first + i; }

  int64_t* out;
  int64_t stride;
  int64_t first;
};

struct CheckRangeOperation {
  __device__ void operator()(int64_t i) const {
    const int64_t value = ElementAt<int64_t>(in, OffsetOf(in, i));
    if (value < low || value > high)
      Report(faults, Fault::Kind::kRange, value, low, high);
  }

  Tensor in;
  int64_t low;
  int64_t high;
  FaultSink faults;
};

}  // namespace

void Copy(const Call& call, Launcher& launcher) {
  CopyOperation operation = {
      {call.tensors[copy::kOut], call.tensors[copy::kIn]}};
  Coalesce(operation.tensors);
  ForEach(launcher, call.tensors[copy::kOut].Count(), operation);
}

void Convert(const Tensor& out, const Tensor& in, const Tensor& scales,
             Launcher& launcher) {
  ForEach(launcher, out.Count(), ConvertOperation{out, in, scales});
}

void Map(const Call& call, Launcher& launcher) {
  const auto domain = MapCode(call).domain();
  if (domain == Domain::kFloat) return MapIn<float>(call, launcher);
  if (domain == Domain::kDouble) return MapIn<double>(call, launcher);
  MapIn<int64_t>(call, launcher);
}

void Iota(const Call& call, Launcher& launcher) {
  const Tensor& out = call.tensors[iota::kOut];
  ForEach(launcher, out.sizes[0],
          CountOperation{static_cast<int64_t*>(out.data), out.strides[0], 0});
}

// A kernel, because unlike a copy from the host it can be part of a graph.
void WriteScalar(int64_t* address, int64_t value, Launcher& launcher) {
  ForEach(launcher, 1, CountOperation{address, 0, value});
}

void CheckRange(const Call& call, Launcher& launcher) {
  const Tensor& in = call.tensors[check_range::kIn];
  ForEach(
      launcher, in.Count(),
      CheckRangeOperation{in, call.scalars[check_range::kLow],
                          call.scalars[check_range::kHigh], launcher.Faults()});
}

}  // namespace rnnvm::kernels::cuda
