// The element types, the kinds of register, and the limits of the format.
//
// Like the other vocabulary in this folder, they are in the project's own
// namespace, because every layer speaks of them.

#ifndef RNNVM_SCHEMA_TYPES_H_
#define RNNVM_SCHEMA_TYPES_H_

#include <array>
#include <cstdint>

namespace rnnvm {

inline constexpr int kMaxRank = 8;
// The largest size of one axis, so that a size survives a cast to int32.
inline constexpr int64_t kMaxSize = INT32_MAX;
// The most tensors, and the most scalars, of one instruction.
inline constexpr int kMaxOperands = 16;

// A type's number is its position, and is stored in files: only append. `since`
// is the format version that brought it. A bool is one byte, and any value but
// 0 is true.
//  name  in rnnvm.h  text  since  bytes  is a float
#define RNNVM_DTYPES(X)                    \
  X(F32, RNNVM_F32, "f32", 1, 4, true)     \
  X(F16, RNNVM_F16, "f16", 1, 2, true)     \
  X(F64, RNNVM_F64, "f64", 1, 8, true)     \
  X(I64, RNNVM_I64, "i64", 1, 8, false)    \
  X(I32, RNNVM_I32, "i32", 1, 4, false)    \
  X(U8, RNNVM_U8, "u8", 1, 1, false)       \
  X(Bool, RNNVM_BOOL, "bool", 1, 1, false) \
  X(I8, RNNVM_I8, "i8", 1, 1, false)       \
  X(I16, RNNVM_I16, "i16", 2, 2, false)

enum class DType : uint8_t {
#define X(name, ...) k##name,
  RNNVM_DTYPES(X)
#undef X
};

struct DTypeInfo {
  const char* name;
  uint32_t since;
  int bytes;
  bool is_float;
};

#define X(name, ...) DType::k##name,
inline constexpr int kDTypeCount = std::array{RNNVM_DTYPES(X)}.size();
#undef X

// Without a global table, which GPU code could not read.
constexpr DTypeInfo InfoOf(DType dtype) {
  switch (dtype) {
#define X(name, in_c, ...) \
  case DType::k##name:     \
    return {__VA_ARGS__};
    RNNVM_DTYPES(X)
#undef X
  }
  return {"?", 0, 0, false};
}
constexpr int SizeOf(DType dtype) { return InfoOf(dtype).bytes; }
constexpr const char* NameOf(DType dtype) { return InfoOf(dtype).name; }
constexpr bool IsFloat(DType dtype) { return InfoOf(dtype).is_float; }

// What a tensor register holds. format.cc checks these against program.fbs.
//  name  prefix in the disassembly
// clang-format off
#define RNNVM_STORAGES(X)                                          \
  X(Temporary, "r") X(Weight, "w") X(Input, "in") X(Output, "out") \
  X(State, "state") X(NextState, "next")
// clang-format on

enum class Storage : uint8_t {
#define X(name, prefix) k##name,
  RNNVM_STORAGES(X)
#undef X
};

}  // namespace rnnvm

#endif  // RNNVM_SCHEMA_TYPES_H_
