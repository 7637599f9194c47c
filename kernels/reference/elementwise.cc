#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"
#include "kernels/reference/scalar_math.h"
#include "schema/map_code.h"

namespace rnnvm::kernels::reference {
namespace {

// T is the type of the domain.
template <typename T>
Fault MapIn(const Call& call) {
  const MapCode code(call);
  const Tensor& out = call.tensors[map::kOut];
  std::array<T, MapCode::kMaxInputs + MapCode::kMaxOps> slots = {};
  for (Odometer at(out); !at.done(); at.Next()) {
    int filled = 0;
    for (const Tensor& in : call.tensors.subspan(map::kFirstInput)) {
      slots[filled++] = LoadAs<T>(AddressAt(in, at.Offset(in)), in.dtype);
    }
    for (size_t i = 0; i < code.size(); ++i) {
      const MapOp op = code[i];
      if (op.function == Function::kConstant) {
        slots[filled++] = code.ValueOf<T>(op);
        continue;
      }
      const auto [a, b, c] = op.slots;
      if constexpr (std::is_integral_v<T>) {
        if (DividesByZero(op.function, slots[b]))
          return {.kind = Fault::Kind::kDivisionByZero};
      }
      slots[filled++] = ApplyExactly(op.function, slots[a], slots[b], slots[c]);
    }
    StoreAs(AddressAt(out, at.Offset(out)), out.dtype, slots[filled - 1]);
  }
  return {};
}

}  // namespace

Fault Copy(const Call& call) {
  const Tensor& out = call.tensors[copy::kOut];
  const Tensor& in = call.tensors[copy::kIn];
  for (Odometer at(out); !at.done(); at.Next()) {
    std::memmove(AddressAt(out, at.Offset(out)), AddressAt(in, at.Offset(in)),
                 SizeOf(out.dtype));
  }
  return {};
}

Fault Map(const Call& call) {
  const Domain domain = MapCode(call).domain();
  if (domain == Domain::kInteger) return MapIn<int64_t>(call);
  return domain == Domain::kFloat ? MapIn<float>(call) : MapIn<double>(call);
}

Fault Iota(const Call& call) {
  const Tensor& out = call.tensors[iota::kOut];
  for (int64_t i = 0; i < out.sizes[0]; ++i) At<int64_t>(out, i) = i;
  return {};
}

Fault CheckRange(const Call& call) {
  const Tensor& in = call.tensors[check_range::kIn];
  const int64_t low = call.scalars[check_range::kLow];
  const int64_t high = call.scalars[check_range::kHigh];
  for (Odometer at(in); !at.done(); at.Next()) {
    const int64_t value = ElementAt<int64_t>(in, at.Offset(in));
    if (value < low || value > high)
      return {Fault::Kind::kRange, value, low, high};
  }
  return {};
}

}  // namespace rnnvm::kernels::reference
