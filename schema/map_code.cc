#include "schema/map_code.h"

#include <cstdio>
#include <string>

#include "schema/opcodes.h"

namespace rnnvm {

using schema::IsBelow;

bool MapCode::IsValid(size_t inputs, uint32_t format_version) const {
  if (ints_.size() % kOpWidth != 1 || inputs > kMaxInputs || size() > kMaxOps ||
      !IsBelow(ints_[0], kDomainSince.size()) ||
      kDomainSince[ints_[0]] > format_version)
    return false;
  for (size_t index = 0; index < size(); ++index) {
    if (!IsBelow(ints_[1 + index * kOpWidth], kFunctions.size())) return false;
    const MapOp op = (*this)[index];
    const FunctionInfo& info = InfoOf(op.function);
    if (info.since > format_version ||
        !(domain() == Domain::kInteger ? info.on_integers : info.on_floats))
      return false;
    for (int k = 0; k < op.slots.size(); ++k) {
      const bool is_valid =
          op.function == Function::kConstant && k == 0
              ? domain() != Domain::kFloat ||
                    IsBelow(op.slots[0], floats_.size())
              : IsBelow(op.slots[k], k < info.operands ? inputs + index : 1);
      if (!is_valid) return false;
    }
  }
  return inputs + size() > 0;
}

std::string MapCode::ToString() const {
  std::string text;
  for (size_t index = 0; index < size(); ++index) {
    const MapOp op = (*this)[index];
    if (index > 0) text += ", ";
    if (op.function != Function::kConstant) {
      text += InfoOf(op.function).name;
      for (int k = 0; k < InfoOf(op.function).operands; ++k)
        text.append(k == 0 ? "(" : ", ").append(std::to_string(op.slots[k]));
      text += ")";
    } else if (domain() == Domain::kInteger) {
      text += std::to_string(ValueOf<int64_t>(op));
    } else {
      std::array<char, 32> number = {};
      std::snprintf(number.data(), number.size(), "%g", ValueOf<double>(op));
      text += number.data();
    }
  }
  return text;
}

int64_t MapEncoder::Add(const MapOp& op) {
  ints.push_back(static_cast<int64_t>(op.function));
  ints.insert(ints.end(), op.slots.begin(), op.slots.end());
  return next_slot++;
}

int64_t MapEncoder::AddConstant(double value) {
  const Domain domain = MapCode(*this).domain();
  if (domain == Domain::kInteger)
    return Add({.slots = {static_cast<int64_t>(value)}});
  if (domain == Domain::kDouble)
    return Add({.slots = {std::bit_cast<int64_t>(value)}});
  floats.push_back(static_cast<float>(value));
  return Add({.slots = {std::ssize(floats) - 1}});
}

int64_t MapEncoder::Inline(const MapCode& code, std::vector<int64_t> slots) {
  for (size_t index = 0; index < code.size(); ++index) {
    MapOp op = code[index];
    for (int k = 0; k < InfoOf(op.function).operands; ++k)
      op.slots[k] = slots[op.slots[k]];
    const bool is_float =
        op.function == Function::kConstant && code.domain() == Domain::kFloat;
    slots.push_back(is_float ? AddConstant(code.ValueOf<double>(op)) : Add(op));
  }
  return slots.back();
}

}  // namespace rnnvm
