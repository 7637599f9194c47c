#include "vm/run/state.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "vm/backends/accelerator.h"
#include "vm/load/verifier.h"

namespace rnnvm::vm {

std::optional<size_t> StateStore::BytesOf(const Port& port,
                                          const Sizes& sizes) {
  int64_t bytes = SizeOf(static_cast<DType>(port.info.dtype));
  for (int axis = 0; axis < port.info.rank; ++axis) {
    if (sizes[axis] < 0 || sizes[axis] > kMaxSize ||
        platform::MultiplyOverflows(bytes, sizes[axis], bytes)) {
      return std::nullopt;
    }
  }
  if (bytes >= platform::kTooManyBytes) return std::nullopt;
  return static_cast<size_t>(bytes);
}

StateStore::StateStore(Machine& machine)
    : machine_(machine), entries_(machine.program.states.size()) {
  for (size_t k = 0; k < entries_.size(); ++k) {
    entries_[k].declared = &machine.program.states[k];
  }
}

void StateStore::RepeatInitial(const Entry& entry, std::span<std::byte> to,
                               size_t begin) const {
  const std::span<const std::byte> pattern =
      machine_.program.registers[entry.declared->initial].data;
  // Only a damaged program lacks one, and binding refuses that.
  if (pattern.empty()) return;
  for (size_t at = 0; at < to.size();) {
    const size_t phase = (begin + at) % pattern.size();
    const size_t count = std::min(pattern.size() - phase, to.size() - at);
    std::memcpy(to.data() + at, pattern.data() + phase, count);
    at += count;
  }
}

void StateStore::FillInitial(const Entry& entry, std::byte* data, size_t begin,
                             size_t end) const {
  if (machine_.accelerator == nullptr)
    return RepeatInitial(entry, {data + begin, end - begin}, begin);
  // Staging gives a device one upload, instead of one for each repeat of the
  // pattern.
  std::vector<std::byte> staged(end - begin);
  RepeatInitial(entry, staged, begin);
  machine_.Store(data + begin, staged.data(), staged.size());
}

bool StateStore::ProvideInitial(Entry& entry, size_t bytes, Error& error) {
  if (!machine_.Provide(entry.initial, bytes, error, entry.initial_bytes))
    return false;
  if (bytes > entry.initial_bytes) {
    FillInitial(entry, entry.initial.data(), entry.initial_bytes, bytes);
    entry.initial_bytes = bytes;
  }
  return true;
}

bool StateStore::Bind(Error& error) {
  is_bound_ = false;
  for (Entry& entry : entries_) {
    const State& state = *entry.declared;
    bool known = true;
    for (int axis = 0; axis < state.current.info.rank; ++axis) {
      known &= machine_.Known(state.current.sizes[axis]);
      entry.bound_sizes[axis] = machine_.scalars[state.current.sizes[axis]];
    }
    const Slot& current = machine_.slots[state.current.reg];
    const Slot& next = machine_.slots[state.next];
    entry.bound_bytes = current.arena_bytes;
    entry.advance = next.arena_bytes - entry.bound_bytes;
    is_steady_ = is_steady_ && entry.sizes == entry.bound_sizes;
    if (!known || current.dynamic || next.dynamic ||
        next.arena_bytes < entry.bound_bytes ||
        (entry.advance != 0 && !state.slides) ||
        (state.slides && state.guards_size) ||
        BytesOf(state.current, entry.bound_sizes) != entry.bound_bytes ||
        (entry.bound_bytes > 0 &&
         machine_.program.registers[state.initial].data.empty())) {
      return Damaged(error, "a state's sizes are inconsistent");
    }
    if (!ProvideInitial(entry, entry.bound_bytes, error)) return false;
  }
  is_bound_ = true;
  return true;
}

bool StateStore::Reserve(Error& error) {
  return std::ranges::all_of(entries_, [&](Entry& entry) {
    const bool slides = entry.declared->slides;
    const size_t bytes = slides ? SlidingRoom(entry) : entry.bound_bytes;
    // Selecting rows swaps the two blocks, even of a state that slides.
    const bool swaps = !slides || machine_.accelerator != nullptr ||
                       entry.declared->batch_axis >= 0;
    return machine_.Provide(entry.current, bytes, error,
                            entry.offset + entry.bytes) &&
           (!swaps || machine_.Provide(entry.next, bytes, error));
  });
}

// With room for its own length more, moving a history back to the start costs
// no more than writing its frames did. A GPU's recorded runs need their
// addresses to stay, so there it moves on every call.
size_t StateStore::SlidingRoom(const Entry& entry) const {
  return (machine_.accelerator == nullptr ? 2 : 1) * entry.bound_bytes +
         entry.advance;
}

[[gnu::noinline]] bool StateStore::MakeRoom(Entry& entry, Error& error) {
  const size_t room = SlidingRoom(entry);
  if (!machine_.Provide(entry.current, room, error, entry.offset + entry.bytes))
    return false;
  if (entry.started && entry.offset + entry.bound_bytes + entry.advance <= room)
    return true;
  const std::byte* from = entry.started ? entry.data() : entry.initial.data();
  if (machine_.accelerator == nullptr) {
    std::memmove(entry.current.data(), from, entry.bound_bytes);
  } else {
    if (!machine_.Provide(entry.next, room, error)) return false;
    machine_.accelerator->Copy(entry.next.data(), from, entry.bound_bytes);
    entry.current.Swap(entry.next);
  }
  entry.offset = 0;
  return true;
}

[[gnu::noinline]] bool StateStore::CheckSizes(Error& error) const {
  for (const Entry& entry : entries_) {
    if (!entry.started || entry.sizes == entry.bound_sizes ||
        entry.declared->guards_size)
      continue;
    const auto [had, needs] =
        std::ranges::mismatch(entry.sizes, entry.bound_sizes);
    return Fail(error, RNNVM_INVALID_INPUT,
                "the state '%s' has size %" PRId64
                ", but these inputs need %" PRId64
                ". Reset the state, or select its rows, before changing the "
                "batch size.",
                entry.declared->current.info.name, *had, *needs);
  }
  return true;
}

bool StateStore::Begin(Error& error) {
  if (!is_steady_ && !(CheckSizes(error) && CheckFirstCall(error)))
    return false;
  for (Entry& entry : entries_) {
    const State& state = *entry.declared;
    std::byte*& current = machine_.slots[state.current.reg].base;
    std::byte*& next = machine_.slots[state.next].base;
    if (state.slides) {
      if (!MakeRoom(entry, error)) return false;
      current = next = entry.data();
      continue;
    }
    if (!machine_.Provide(entry.next, entry.bound_bytes, error)) return false;
    const bool continues =
        is_steady_ || (entry.started && entry.sizes == entry.bound_sizes);
    current = (continues ? entry.current : entry.initial).data();
    next = entry.next.data();
  }
  return true;
}

void StateStore::Commit() {
  for (Entry& entry : entries_) {
    if (entry.declared->slides) {
      entry.offset += entry.advance;
    } else {
      entry.current.Swap(entry.next);
    }
    if (is_steady_) continue;
    entry.started = true;
    entry.sizes = entry.bound_sizes;
    entry.bytes = entry.bound_bytes;
  }
  is_steady_ = true;
}

void StateStore::Reset() {
  is_steady_ = false;
  for (Entry& entry : entries_) entry.started = entry.was_set = false;
}

}  // namespace rnnvm::vm
