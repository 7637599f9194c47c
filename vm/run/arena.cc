// Places the temporaries in one arena: first fit, in program order, which
// reuses memory that is still in cache.

#include <algorithm>

#include "vm/run/machine.h"

namespace rnnvm::vm {

bool Machine::PlaceTemporaries(Error& error) {
  const auto room = [&](int reg) {
    const Slot& slot = slots[reg];
    return AlignUp(std::max(slot.arena_bytes, slot.reserved_bytes));
  };
  const uint64_t budget = options.instruction_budget;
  uint64_t compared = 0;
  size_t total = 0;
  live.clear();
  for (const int reg : temporaries) {
    if (room(reg) == 0) continue;
    compared += live.size();
    if (budget != 0 && compared / kWorkPerInstruction > budget)
      return FailBudget(budget, error);
    std::erase_if(live, [&](int other) {
      return std::max(slots[other].kept_until,
                      program.registers[other].last_use) <
             program.registers[reg].first_use;
    });
    size_t offset = 0;
    auto next = live.begin();
    for (; next != live.end() && slots[*next].arena_offset < offset + room(reg);
         ++next) {
      offset = slots[*next].arena_offset + room(*next);
    }
    live.insert(next, reg);
    slots[reg].arena_offset = offset;
    total = std::max(total, offset + room(reg));
    if (total >= platform::kTooManyBytes) return FailMemory(reserved, error);
  }
  if (!Provide(arena, total, error)) return false;
  for (const int reg : temporaries) {
    slots[reg].base = arena.data() + slots[reg].arena_offset;
  }
  for (const Patch& patch : arena_patches) {
    *patch.address = slots[patch.reg].base + patch.bytes;
  }
  return true;
}

}  // namespace rnnvm::vm
