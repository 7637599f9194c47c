#include "schema/opcodes.h"

#include <algorithm>
#include <array>

#include "schema/records/rules.h"

namespace rnnvm::schema {
namespace {

constexpr auto kByNumber = [] {
  std::array<OpcodeInfo, 256> table = {};
  OpcodeGroup group = OpcodeGroup::kControl;
#define X(name, number) \
  table[number] = {Opcode::k##name, group, #name, &records::k##name};
  RNNVM_CONTROL_OPCODES(X)
  group = OpcodeGroup::kScalar;
  RNNVM_SCALAR_OPCODES(X)
  group = OpcodeGroup::kPrimitive;
  RNNVM_PRIMITIVES(X)
#undef X
  return table;
}();

}  // namespace

const OpcodeInfo* FindOpcode(int number) {
  return IsBelow(number, kByNumber.size()) && kByNumber[number].name != nullptr
             ? &kByNumber[number]
             : nullptr;
}

char RoleAt(std::string_view pattern, int position) {
  if (pattern.ends_with('*')) pattern.remove_suffix(1);
  return pattern[std::min<size_t>(position, pattern.size() - 1)];
}

bool FitsPattern(std::string_view pattern, int count) {
  const int letters = static_cast<int>(pattern.size());
  return pattern.ends_with('*') ? count >= letters - 1 : count == letters;
}

double TotalWork(const Record& record, const Call& call) {
  const Cost cost = record.cost(call);
  double work = cost.flops + cost.other;
  for (const Tensor& tensor : call.tensors) work += records::Positions(tensor);
  return work;
}

}  // namespace rnnvm::schema
