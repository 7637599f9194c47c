// The instruction set: the list of opcodes, and the form of the record that
// describes each. The records are in records/. The verifier, the binder, the
// compiler's passes, the disassembler and the reference page all read them.

#ifndef RNNVM_SCHEMA_OPCODES_H_
#define RNNVM_SCHEMA_OPCODES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "schema/call.h"

namespace rnnvm {

// Numbers are stored in files: append, never reuse.
// clang-format off
#define RNNVM_CONTROL_OPCODES(X)                                              \
  X(Alloc, 0) X(Grow, 1) X(Check, 2) X(If, 3) X(Else, 4) X(Loop, 5)           \
  X(While, 6) X(End, 7) X(Variable, 8) X(Assign, 9) X(ReadScalar, 10)         \
  X(WriteScalar, 11) X(Recurrence, 12)

#define RNNVM_SCALAR_OPCODES(X)                                               \
  X(Add, 32) X(Mul, 33) X(FloorDiv, 34) X(Min, 35) X(Max, 36) X(Equal, 37)    \
  X(Less, 38)

// Each primitive has a reference kernel of its name.
#define RNNVM_PRIMITIVES(X)                                                   \
  X(Copy, 64) X(Map, 65) X(MatMul, 66) X(Conv, 67) X(ConvTranspose, 68)       \
  X(Pool, 69) X(Reduce, 70) X(TopK, 71) X(CumulativeSum, 72) X(Softmax, 73)   \
  X(Normalize, 74) X(Gather, 75) X(GatherElements, 76) X(Scatter, 77)         \
  X(ScatterElements, 78) X(Iota, 79) X(CheckRange, 80) X(RnnCell, 81)         \
  X(LstmCell, 82) X(GruReset, 83) X(GruCell, 84) X(Advance, 85) X(Fft, 96)
// clang-format on

#define RNNVM_OPCODES(X) \
  RNNVM_CONTROL_OPCODES(X) RNNVM_SCALAR_OPCODES(X) RNNVM_PRIMITIVES(X)

enum class Opcode : uint8_t {
#define X(name, number) k##name = (number),
  RNNVM_OPCODES(X)
#undef X
};

namespace schema {

// What the verifier knows of an instruction before any shape.
struct Attributes {
  std::span<const int64_t> ints;
  std::span<const float> floats;
  size_t tensor_count = 0;
  uint32_t format_version = 0;
};

struct Cost {
  double flops = 0;  // The arithmetic, as profiles count it.
  double other = 0;  // Further work, beyond one visit to each element.
};

// The order in memory that the outputs' axes should have.
enum class Layout : uint8_t {
  kRowMajor,
  kLikeInputs,
  kChannelsLast,
  kLikeInputRows,  // The first input's order, with the last axis contiguous.
  kLikeInputWithoutReduced,
};

// For Record::mixed_axes: every result may depend on all of the operand.
inline constexpr int kWhole = kMaxRank + 1;
// For Record::ints and floats.
inline constexpr int kAnyCount = -1;

// Its conversion is defined nowhere, so a record that omits a field does not
// compile.
inline constexpr struct Required {
  template <typename T>
  operator T() const;  // NOLINT: it stands in for any type.
} kRequired;

// A later version may append optional tensors, and attributes whose zero means
// the old behaviour. The loader adds those to older files.
struct Record {
  uint32_t since = kRequired;  // The format version that brought it.
  const char* summary = kRequired;
  // Each letter is a view that it writes (w), updates in place (u) or reads
  // (r). A capital may be absent, and * repeats the letter before it.
  const char* tensors = kRequired;
  // Each letter is a scalar that it defines (d), assigns (a) or reads (r).
  const char* scalars = kRequired;
  int ints = kRequired;
  int floats = kRequired;
  // Kernels trust these two. The counts of operands and attributes are right.
  bool (*has_valid_attributes)(const Attributes&) = kRequired;
  bool (*has_valid_shapes)(const Call&) = kRequired;
  // Whether it has weights that a back end can prepack. Only constant tensors
  // have their sizes here.
  bool (*has_packable_weights)(const Call&) = kRequired;
  Cost (*cost)(const Call&) = kRequired;
  // Whether its data can make it return a Fault.
  bool (*can_fail)(const Attributes&) = kRequired;
  // How many of the last axes of an operand that it reads are mixed, or kWhole.
  // The axes before those are independent, and are the outputs' first axes.
  int (*mixed_axes)(int operand, int rank, int output_rank) = kRequired;
  // Whether it takes any number of independent axes.
  bool takes_any_rank = kRequired;
  Layout layout = kRequired;
};

enum class OpcodeGroup : uint8_t { kControl, kScalar, kPrimitive };

struct OpcodeInfo {
  Opcode opcode;
  OpcodeGroup group;
  const char* name;
  const Record* record;
};

namespace records {
#define X(name, number) extern const Record k##name;
RNNVM_OPCODES(X)
#undef X
}  // namespace records

// Null if no opcode has this number.
const OpcodeInfo* FindOpcode(int number);

// The letter of operand `position` in a `tensors` or `scalars` pattern.
char RoleAt(std::string_view pattern, int position);

// Whether a pattern describes `count` operands.
bool FitsPattern(std::string_view pattern, int count);

// The tensors that are written or updated come first.
inline size_t WrittenCount(const Record& record) {
  return std::string_view(record.tensors).find_first_of("rR");
}

// How many of the first tensors have one of the given roles.
inline int CountLeading(const Record& record, std::string_view roles) {
  const std::string_view pattern = record.tensors;
  return static_cast<int>(
      std::min(pattern.find_first_not_of(roles), pattern.size()));
}

// The record's cost and one unit for each element, which bounds the time of
// every back end.
double TotalWork(const Record& record, const Call& call);

inline bool IsBelow(int64_t number, size_t limit) {
  return number >= 0 && static_cast<uint64_t>(number) < limit;
}

}  // namespace schema

inline const char* NameOf(Opcode opcode) {
  return schema::FindOpcode(static_cast<int>(opcode))->name;
}
inline const schema::Record& RecordOf(Opcode opcode) {
  return *schema::FindOpcode(static_cast<int>(opcode))->record;
}

}  // namespace rnnvm

#endif  // RNNVM_SCHEMA_OPCODES_H_
