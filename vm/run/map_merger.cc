#include "vm/run/map_merger.h"

#include <algorithm>

#include "kernels/reference/overlap.h"

namespace rnnvm::vm {

bool IsMergeable(const Program& program, const Instruction& instruction) {
  const bool is_elementwise = instruction.opcode() == Opcode::kCopy ||
                              (instruction.opcode() == Opcode::kMap &&
                               MapCode(instruction).domain() == Domain::kFloat);
  return is_elementwise &&
         program.registers[program.views[instruction.tensors[0]].reg].dtype ==
             DType::kF32;
}

bool MapMerger::MayCollide(size_t a, size_t b) const {
  if (extents_[a].reg != extents_[b].reg) return false;
  Error unused;
  int64_t start_a = 0;
  int64_t start_b = 0;
  return !m_.IsPlaced(extents_[a]) || !m_.IsPlaced(extents_[b]) ||
         !m_.Locate(extents_[a], start_a, unused) ||
         !m_.Locate(extents_[b], start_b, unused) ||
         kernels::MayOverlap(tensors_[a], tensors_[b], start_b - start_a);
}

bool MapMerger::Add(const Instruction& instruction, const Operands& operands) {
  const Tensor& out = operands.tensors[map::kOut];
  if (member_count_ == members_.size() || out.Count() == 0 ||
      (!empty() &&
       (out.rank != tensors_[0].rank || out.sizes != tensors_[0].sizes)))
    return false;
  MapGroup::Member member;
  if (instruction.opcode() == Opcode::kMap)
    member = {instruction.ints, instruction.floats};
  size_t count = count_;
  for (size_t k = 0; k < instruction.tensors.size(); ++k) {
    const int view = instruction.tensors[k];
    const size_t at = std::find(views_.begin(), views_.begin() + count, view) -
                      views_.begin();
    if (at == views_.size()) return false;
    member.operands[member.operand_count++] = static_cast<uint8_t>(at);
    if (at < count) continue;
    views_[count++] = view;
    tensors_[at] = operands.tensors[k];
    extents_[at] = operands.extents[k];
  }
  const uint32_t written = written_ | 1U << member.operands[map::kOut];
  for (size_t a = 0; a < count; ++a) {
    for (size_t b = 0; (written >> a & 1) != 0 && b < count; ++b) {
      if (a != b && MayCollide(a, b)) return false;
    }
  }
  count_ = count;
  written_ = written;
  members_[member_count_++] = member;
  return true;
}

MapGroup MapMerger::Finish(int loop, int last) const {
  MapGroup group = {{tensors_.data(), count_},
                    {members_.data(), member_count_}};
  for (size_t k = 0; k < count_; ++k) {
    const Register& reg = m_.program.registers[extents_[k].reg];
    if (reg.storage == Storage::kTemporary && reg.first_use > loop &&
        reg.last_use <= last)
      group.unread_after |= 1U << k;
  }
  return group;
}

}  // namespace rnnvm::vm
