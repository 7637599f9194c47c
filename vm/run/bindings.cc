// Keeps the bindings of recent input sizes. An audio host changes its block
// size at will, and binding costs more than a short block does.

#include <algorithm>
#include <span>

#include "vm/run/machine.h"

namespace rnnvm::vm {
namespace {

// A copy in plan memory, which is shorter if that has run out.
template <typename T, typename Items>
std::span<T> CopyInto(PlanMemory& memory, const Items& items) {
  T* copy = memory.New<T>(items.size());
  if (copy == nullptr) return {};
  std::copy(items.begin(), items.end(), copy);
  return {copy, items.size()};
}

}  // namespace

size_t Machine::KeptBindingBytes() const {
  constexpr size_t kMostBytes = 2 << 20;
  constexpr int kShareOfLimit = 16;
  if (program.size_names.empty()) return 0;
  return options.memory_limit == 0
             ? kMostBytes
             : std::min<uint64_t>(kMostBytes,
                                  options.memory_limit / kShareOfLimit);
}

size_t Machine::BindingBytes() const {
  return plans.used() + sizeof(Binding) + std::span(ops).size_bytes() +
         std::span(signature_patches).size_bytes() + known.size() +
         known.size() * sizeof(int64_t) + slots.size() * sizeof(Place);
}

void Machine::ForgetBindings() {
  binding_count = 0;
  plans.Clear();
}

bool Machine::RecallBinding() {
  const size_t first = program.constants.size();
  const size_t last = program.preset_scalars();
  for (const Binding* kept : std::span(bindings).first(binding_count)) {
    size_t size = first;
    while (size < last && kept->scalars[size] == scalars[size]) ++size;
    if (size < last) continue;
    std::ranges::copy(kept->scalars, scalars.begin());
    std::ranges::copy(kept->known, known.begin());
    for (size_t reg = 0; reg < slots.size(); ++reg)
      static_cast<Place&>(slots[reg]) = kept->places[reg];
    bound = kept->code;
    return true;
  }
  return false;
}

void Machine::KeepBinding() {
  if (BindingBytes() > KeptBindingBytes()) return;
  const Binding binding = {
      {CopyInto<BoundOp>(plans, ops),
       CopyInto<Patch>(plans, signature_patches)},
      CopyInto<int64_t>(plans, std::span(scalars).first(known.size())),
      CopyInto<uint8_t>(plans, known),
      CopyInto<Place>(plans, slots)};
  Binding* kept = plans.New<Binding>();
  if (plans.has_run_out()) return;
  *kept = binding;
  bindings[binding_count++] = kept;
  bound = kept->code;
}

bool Machine::Bind(Error& error) {
  if (RecallBinding()) return true;
  if (binding_count == 0 || binding_count == bindings.size() ||
      is_full_of_bindings)
    ForgetBindings();
  const std::byte* old_arena = arena.data();
  const size_t old_size = arena.size();
  bool ok = BindAnew(error);
  // The kept bindings may have taken the memory that this one needs.
  if (!ok && binding_count > 0 && error.status != RNNVM_INVALID_INPUT) {
    ForgetBindings();
    ok = BindAnew(error);
  }
  // They also hold addresses in the arena.
  if (arena.data() != old_arena || arena.size() != old_size) binding_count = 0;
  const size_t had = binding_count;
  if (ok) KeepBinding();
  is_full_of_bindings =
      ok ? binding_count == had : plans.used() > KeptBindingBytes();
  return ok;
}

}  // namespace rnnvm::vm
