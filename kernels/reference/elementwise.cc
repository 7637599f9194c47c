#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/odometer.h"
#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels::reference {
namespace {

// T is the type of the domain.
template <typename T>
Fault MapIn(Domain domain, const Call& call) {
  constexpr bool kFloat = std::is_floating_point_v<T>;
  const Tensor& out = call.tensors[map::kOut];
  std::array<T, map::kMaxInputs + map::kMaxSteps> slots = {};
  for (Odometer at(out); !at.done(); at.Next()) {
    int filled = 0;
    for (const Tensor& in : call.tensors.subspan(map::kFirstInput)) {
      const void* address = AddressAt(in, at.Offset(in));
      if constexpr (kFloat) {
        slots[filled++] = static_cast<T>(LoadFloat(address, in.dtype));
      } else {
        slots[filled++] = LoadInteger(address, in.dtype);
      }
    }
    for (size_t i = map::kFirstStep; i < call.ints.size();
         i += map::kStepWidth) {
      const auto function = static_cast<Function>(call.ints[i]);
      const auto operand = [&](int k) -> T {
        return k < InfoOf(function).operands ? slots[call.ints[i + 1 + k]] : 0;
      };
      if (function != Function::kConstant) {
        if constexpr (!kFloat) {
          if (DividesByZero(function, operand(1))) {
            return {.kind = Fault::Kind::kDivisionByZero};
          }
        }
        slots[filled] =
            ApplyExactly(function, operand(0), operand(1), operand(2));
      } else if constexpr (kFloat) {
        slots[filled] = static_cast<T>(
            map::ConstantOf(domain, call.ints[i + 1], call.floats));
      } else {
        slots[filled] = call.ints[i + 1];
      }
      ++filled;
    }
    void* address = AddressAt(out, at.Offset(out));
    if constexpr (kFloat) {
      StoreFloat(address, out.dtype, slots[filled - 1]);
    } else {
      StoreInteger(address, out.dtype, slots[filled - 1]);
    }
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
  const auto domain = static_cast<Domain>(call.ints[map::kDomain]);
  if (domain == Domain::kInteger) return MapIn<int64_t>(domain, call);
  return domain == Domain::kFloat ? MapIn<float>(domain, call)
                                  : MapIn<double>(domain, call);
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
