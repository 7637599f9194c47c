// The encoder and the decoder of a Map's expression.
//
// The expression is a list of operations on slots. The inputs fill the first
// slots, each operation fills the next, and the last slot is the result. `ints`
// holds the Domain, and then a Function and three slots for each operation. A
// Constant has its value in place of the first slot: the integer itself, a
// position in `floats`, or the bits of a double.

#ifndef RNNVM_SCHEMA_MAP_CODE_H_
#define RNNVM_SCHEMA_MAP_CODE_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "schema/functions.h"

namespace rnnvm {

struct MapOp {
  Function function = Function::kConstant;
  std::array<int64_t, 3> slots = {};  // Those that it does not read are 0.

  bool operator==(const MapOp&) const = default;
};

class MapCode {
 public:
  static constexpr int kMaxInputs = 12;
  static constexpr int kMaxOps = 48;

  // `owner` is a call, an instruction or a node, and must outlive the code.
  template <typename Owner>
  explicit MapCode(const Owner& owner)
      : ints_(owner.ints), floats_(owner.floats) {}

  // Whether the rest of this class may be used, given this many inputs.
  bool IsValid(size_t inputs, uint32_t format_version) const;

  Domain domain() const { return static_cast<Domain>(ints_[0]); }
  size_t size() const { return ints_.size() / kOpWidth; }
  bool empty() const { return size() == 0; }
  MapOp operator[](size_t index) const {
    const int64_t* op = &ints_[1 + index * kOpWidth];
    return {static_cast<Function>(op[0]), {op[1], op[2], op[3]}};
  }

  // The value of a Constant operation.
  template <typename T>
  T ValueOf(const MapOp& constant) const {
    const int64_t number = constant.slots[0];
    if (domain() == Domain::kInteger) return static_cast<T>(number);
    return static_cast<T>(domain() == Domain::kFloat
                              ? floats_[number]
                              : std::bit_cast<double>(number));
  }

  // Such as "0.5, Mul(0, 1)".
  std::string ToString() const;

 private:
  static constexpr size_t kOpWidth = 4;

  std::span<const int64_t> ints_;
  std::span<const float> floats_;
};

// With no operation, the map converts its one input.
struct MapEncoder {
  MapEncoder(Domain domain, size_t inputs)
      : ints{static_cast<int64_t>(domain)},
        next_slot(static_cast<int64_t>(inputs)) {}

  // Each returns the slot of its result.
  int64_t Add(const MapOp& op);
  int64_t AddConstant(double value);
  // Appends all of `code`, whose inputs are in `slots`.
  int64_t Inline(const MapCode& code, std::vector<int64_t> slots);

  std::vector<int64_t> ints;
  std::vector<float> floats;
  int64_t next_slot;
};

}  // namespace rnnvm

#endif  // RNNVM_SCHEMA_MAP_CODE_H_
