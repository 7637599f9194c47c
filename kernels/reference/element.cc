#include "kernels/reference/element.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "kernels/reference/half.h"

namespace rnnvm::kernels {
namespace {

template <typename T>
T Read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T>
void Write(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

}  // namespace

int64_t ToInteger(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

double LoadFloat(const void* address, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return Read<float>(address);
    case DType::kF16:
      return HalfToFloat(Read<uint16_t>(address));
    case DType::kF64:
      return Read<double>(address);
    default:
      return static_cast<double>(LoadInteger(address, dtype));
  }
}

int64_t LoadInteger(const void* address, DType dtype) {
  switch (dtype) {
    case DType::kI64:
      return Read<int64_t>(address);
    case DType::kI32:
      return Read<int32_t>(address);
    case DType::kU8:
      return Read<uint8_t>(address);
    case DType::kI8:
      return Read<int8_t>(address);
    case DType::kBool:
      return Read<uint8_t>(address) != 0 ? 1 : 0;
    default:
      return ToInteger(LoadFloat(address, dtype));
  }
}

void StoreFloat(void* address, DType dtype, double value) {
  switch (dtype) {
    case DType::kF32:
      Write(address, static_cast<float>(value));
      break;
    case DType::kF16:
      Write(address, FloatToHalf(static_cast<float>(value)));
      break;
    case DType::kF64:
      Write(address, value);
      break;
    case DType::kBool:
      Write<uint8_t>(address, value != 0 ? 1 : 0);
      break;
    default:
      StoreInteger(address, dtype, ToInteger(value));
  }
}

void StoreInteger(void* address, DType dtype, int64_t value) {
  switch (dtype) {
    case DType::kI64:
      Write(address, value);
      break;
    case DType::kI32:
      Write(address, static_cast<uint32_t>(value));
      break;
    case DType::kU8:
    case DType::kI8:
      Write(address, static_cast<uint8_t>(value));
      break;
    case DType::kBool:
      Write<uint8_t>(address, value != 0 ? 1 : 0);
      break;
    default:
      StoreFloat(address, dtype, static_cast<double>(value));
  }
}

}  // namespace rnnvm::kernels
