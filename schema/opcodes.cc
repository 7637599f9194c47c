#include "schema/opcodes.h"

#include <algorithm>
#include <array>

namespace rnnvm::schema {
namespace {

constexpr auto kByNumber = [] {
  std::array<OpcodeInfo, 256> table = {};
  OpcodeGroup group = OpcodeGroup::kControl;
#define X(name, number, ...) \
  table[number] = {Opcode::k##name, group, #name, __VA_ARGS__};
  RNNVM_CONTROL_OPCODES(X)
  group = OpcodeGroup::kScalar;
  RNNVM_SCALAR_OPCODES(X)
  group = OpcodeGroup::kKernel;
  RNNVM_KERNEL_OPCODES(X)
#undef X
  return table;
}();

}  // namespace

const OpcodeInfo* FindOpcode(int number) {
  if (number < 0 || number >= kByNumber.size()) return nullptr;
  return kByNumber[number].name != nullptr ? &kByNumber[number] : nullptr;
}

char RoleAt(std::string_view pattern, int position) {
  if (pattern.ends_with('*')) pattern.remove_suffix(1);
  return pattern[std::min<size_t>(position, pattern.size() - 1)];
}

bool FitsPattern(std::string_view pattern, int count) {
  const int letters = static_cast<int>(pattern.size());
  return pattern.ends_with('*') ? count >= letters - 1 : count == letters;
}

}  // namespace rnnvm::schema
