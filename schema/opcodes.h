// The instruction set. The enum, the verifier, the disassembler and the
// reference page all expand these tables.

#ifndef RNNVM_SCHEMA_OPCODES_H_
#define RNNVM_SCHEMA_OPCODES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

// Numbers are stored in files: append, never reuse.
//
// Each letter of `tensors` is a view that the instruction writes (w), updates
// (u) or reads (r). A capital may be left out, and * repeats the letter before
// it. Each letter of `scalars` is a register that it defines (d), assigns (a)
// or reads (r). `ints` and `floats` count attributes; -1 is any number.
//
//  name  number  tensors  scalars  ints  floats  summary
// clang-format off
#define RNNVM_CONTROL_OPCODES(X)                                                           \
  X(Alloc,       0, "",  "r",    1, 0, "Gives the register ints[0] this many elements")    \
  X(Grow,        1, "",  "r",    1, 0, "Changes that number, and keeps the contents")      \
  X(Check,       2, "",  "r*",   0, 0, "Fails if the first is 0; the rest fill the message") \
  X(If,          3, "",  "r",    0, 0, "Runs up to Else unless the scalar is 0")           \
  X(Else,        4, "",  "",     0, 0, "Runs up to End if it is 0")                        \
  X(Loop,        5, "",  "dr",   1, 0, "Counts over 0..n-1, downwards if ints[0] is 1")    \
  X(While,       6, "",  "r",    0, 0, "Directly in a Loop: leaves it if the scalar is 0") \
  X(End,         7, "",  "",     0, 0, "Closes an If, a Loop or a Recurrence")             \
  X(Variable,    8, "",  "dr",   0, 0, "Defines a scalar that Assign may change")          \
  X(Assign,      9, "",  "ar",   0, 0, "Changes a variable")                               \
  X(ReadScalar, 10, "r", "d",    0, 0, "Reads an i64 tensor of rank 0")                    \
  X(WriteScalar,11, "w", "r",    0, 0, "Writes an i64 tensor of rank 0")                   \
  X(Recurrence, 12, "uUWrrrRRRRRRRR", "", 5, 8, "Describes the steps up to End as one layer")

#define RNNVM_SCALAR_OPCODES(X)                                                            \
  X(Add,      32, "", "drr",  0, 0, "a + b")                                               \
  X(Mul,      33, "", "drr",  0, 0, "a * b")                                               \
  X(FloorDiv, 34, "", "drr",  0, 0, "a / b, rounded down")                                 \
  X(Min,      35, "", "drr",  0, 0, "The smaller of a and b")                              \
  X(Max,      36, "", "drr",  0, 0, "The larger of a and b")                               \
  X(Equal,    37, "", "drr",  0, 0, "1 if a == b, else 0")                                 \
  X(Less,     38, "", "drr",  0, 0, "1 if a < b, else 0")

#define RNNVM_KERNEL_OPCODES(X)                                                            \
  X(Copy,            64, "wr",     "",        0,  0, "Strided copy")                       \
  X(Map,             65, "wr*",    "",       -1, -1, "Fused elementwise expression")       \
  X(MatMul,          66, "wrrRRR", "",        1,  2, "Product, bias, addend, activation")  \
  X(Conv,            67, "wrrR",   "rrrrrr",  2,  2, "Convolution, bias, activation")      \
  X(ConvTranspose,   68, "wrrR",   "rrrrrr",  2,  2, "Transposed convolution, likewise")   \
  X(Pool,            69, "wr",     "rrrrrr",  3,  0, "Largest or sum of each window")      \
  X(Reduce,          70, "wr",     "",        1,  0, "Reduction over the last axes")       \
  X(TopK,            71, "wwr",    "",        1,  0, "Best elements of the last axis")     \
  X(CumulativeSum,   72, "wr",     "",        0,  0, "Running sum over the last axis")     \
  X(Softmax,         73, "wr",     "",        1,  0, "Softmax over the last axis")         \
  X(Normalize,       74, "wrRR",   "",        0,  1, "Layer norm over the last axis")      \
  X(Gather,          75, "wrr",    "",        0,  0, "Reads slices by index")              \
  X(GatherElements,  76, "wrr",    "",        0,  0, "Reads elements by index")            \
  X(Scatter,         77, "urr",    "",        1,  0, "Updates slices by index")            \
  X(ScatterElements, 78, "urr",    "",        1,  0, "Updates elements by index")          \
  X(Iota,            79, "w",      "",        0,  0, "0, 1, 2, ...")                       \
  X(CheckRange,      80, "r",      "rr",      0,  0, "Fails if an element is out of range") \
  X(RnnCell,         81, "wrr",    "",        5,  8, "Gate arithmetic of a plain RNN")     \
  X(LstmCell,        82, "wurrRR", "r",       5,  8, "Gate arithmetic of an LSTM")         \
  X(GruReset,        83, "wrrr",   "",        5,  8, "A GRU's state times its reset gate") \
  X(GruCell,         84, "wrrrR",  "",        5,  8, "Gate arithmetic of a GRU")           \
  X(Advance,         85, "uWrR",   "r",       5,  8, "Stores a step's result in live rows")
// clang-format on

#define RNNVM_OPCODES(X)   \
  RNNVM_CONTROL_OPCODES(X) \
  RNNVM_SCALAR_OPCODES(X)  \
  RNNVM_KERNEL_OPCODES(X)

namespace rnnvm::schema {

enum class Opcode : uint8_t {
#define X(name, number, ...) k##name = (number),
  RNNVM_OPCODES(X)
#undef X
};

enum class OpcodeGroup : uint8_t { kControl, kScalar, kKernel };

struct OpcodeInfo {
  Opcode opcode;
  OpcodeGroup group;
  const char* name;
  std::string_view tensors;
  std::string_view scalars;
  int ints;
  int floats;
  const char* summary;
};

// Null if no opcode has this number.
const OpcodeInfo* FindOpcode(int number);

inline const OpcodeInfo& InfoOf(Opcode opcode) {
  return *FindOpcode(static_cast<int>(opcode));
}

// The letter of operand `position` in a `tensors` or `scalars` pattern.
char RoleAt(std::string_view pattern, int position);

// How many operands a `tensors` pattern writes or updates. They come first.
constexpr size_t WrittenCount(std::string_view pattern) {
  return pattern.find_first_of("rR");
}

// Whether a pattern describes `count` operands.
bool FitsPattern(std::string_view pattern, int count);

}  // namespace rnnvm::schema

#endif  // RNNVM_SCHEMA_OPCODES_H_
