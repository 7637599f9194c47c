// A saved state is little-endian: a Header; then for each state
// tensor whether it has started, its sizes, and its bytes; then a checksum. A
// saved row has only the bytes, of the tensors that have a batch axis.

#include "vm/run/state.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <utility>

#include "schema/format.h"
#include "vm/load/verifier.h"

namespace rnnvm::vm {
namespace {

struct Header {
  std::array<char, 4> magic = {'R', 'N', 'V', 'S'};
  uint16_t version = 1;
  uint16_t is_row = 0;
  uint64_t program = 0;
};

// Counts bytes, and copies them too once it has a buffer.
struct Writer {
  void Put(const void* bytes, size_t count) {
    if (out != nullptr && count != 0) std::memcpy(out + size, bytes, count);
    size += count;
  }
  void PutState(const Machine& machine, const std::byte* bytes, size_t count) {
    if (out != nullptr) machine.Fetch(out + size, bytes, count);
    size += count;
  }
  std::byte* out = nullptr;
  size_t size = 0;
};

// Null if fewer bytes are left.
const std::byte* Take(std::span<const std::byte>& bytes, size_t count) {
  if (count > bytes.size()) return nullptr;
  return std::exchange(bytes, bytes.subspan(count)).data();
}

bool FailSaved(Error& error) {
  return Fail(error, RNNVM_INVALID_ARGUMENT,
              "these bytes are not a saved state, or are damaged or cut short. "
              "Pass exactly what saving wrote.");
}

// Checks the frame of a saved state, and leaves its contents in `saved`.
bool Unwrap(std::span<const std::byte>& saved, const Program& program,
            bool is_row, Error& error) {
  Header header;
  uint64_t checksum = 0;
  if (saved.size() < sizeof header + sizeof checksum) return FailSaved(error);
  std::memcpy(&checksum, saved.last(sizeof checksum).data(), sizeof checksum);
  saved = saved.first(saved.size() - sizeof checksum);
  if (schema::Checksum(saved) != checksum) return FailSaved(error);
  std::memcpy(&header, Take(saved, sizeof header), sizeof header);
  if (header.magic != Header().magic) return FailSaved(error);
  if (header.version != Header().version) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "the saved state has version %d, but this rnnvm reads version "
                "%d. Upgrade rnnvm.",
                header.version, Header().version);
  }
  if (header.program != program.checksum) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "the state was saved from another program. Restore it on the "
                ".rvm file that saved it.");
  }
  return (header.is_row != 0) == is_row ||
         Fail(error, RNNVM_INVALID_ARGUMENT, "%s",
              is_row ? "this is a whole state. Restore it without a row."
                     : "this is one row of a state. Restore it into a row.");
}

// The bytes of a dense tensor, unless that is absurd.
std::optional<size_t> BytesOf(const Port& port, const Sizes& sizes) {
  size_t bytes = rnnvm_dtype_size(port.info.dtype);
  for (int axis = 0; axis < port.info.rank; ++axis) {
    if (sizes[axis] < 0 || sizes[axis] > kMaxSize ||
        __builtin_mul_overflow(bytes, sizes[axis], &bytes)) {
      return std::nullopt;
    }
  }
  return bytes;
}

// Calls visit(begin, count) for each run of bytes in one row of the batch.
template <typename Visit>
void ForEachRun(const State& state, const Sizes& sizes, size_t bytes,
                int64_t row, const Visit& visit) {
  if (state.batch_axis < 0 || bytes == 0) return;
  size_t period = bytes;
  for (int axis = 0; axis < state.batch_axis; ++axis) period /= sizes[axis];
  const size_t run = period / sizes[state.batch_axis];
  for (size_t begin = row * run; begin < bytes; begin += period)
    visit(begin, run);
}

}  // namespace

StateStore::StateStore(Machine& machine)
    : machine_(machine), entries_(machine.program.states.size()) {
  for (size_t k = 0; k < entries_.size(); ++k) {
    entries_[k].declared = &machine.program.states[k];
  }
}

void StateStore::FillInitial(const Entry& entry, std::byte* data, size_t begin,
                             size_t end) const {
  const std::span<const std::byte> pattern =
      machine_.program.registers[entry.declared->initial].data;
  // A device gets it in one piece, and not in one for each repeat.
  std::vector<std::byte> staged(machine_.accelerator != nullptr ? end - begin
                                                                : 0);
  std::byte* to = staged.empty() ? data + begin : staged.data();
  for (size_t at = begin; at < end;) {
    const size_t phase = at % pattern.size();
    const size_t count = std::min(pattern.size() - phase, end - at);
    std::memcpy(to + (at - begin), pattern.data() + phase, count);
    at += count;
  }
  machine_.Store(data + begin, staged.data(), staged.size());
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
    if (!known || current.dynamic || next.dynamic ||
        next.arena_bytes != entry.bound_bytes ||
        BytesOf(state.current, entry.bound_sizes) != entry.bound_bytes ||
        (entry.bound_bytes > 0 &&
         machine_.program.registers[state.initial].data.empty())) {
      return Damaged(error, "a state's sizes are inconsistent");
    }
    if (!machine_.Provide(entry.initial, entry.bound_bytes, error,
                          entry.initial_bytes))
      return false;
    if (entry.bound_bytes > entry.initial_bytes) {
      FillInitial(entry, entry.initial.data(), entry.initial_bytes,
                  entry.bound_bytes);
      entry.initial_bytes = entry.bound_bytes;
    }
  }
  is_bound_ = true;
  return true;
}

bool StateStore::Reserve(Error& error) {
  return std::ranges::all_of(entries_, [&](Entry& entry) {
    return machine_.Provide(entry.current, entry.bound_bytes, error,
                            entry.bytes) &&
           machine_.Provide(entry.next, entry.bound_bytes, error);
  });
}

bool StateStore::Begin(Error& error) {
  for (Entry& entry : entries_) {
    const State& state = *entry.declared;
    const bool continues = entry.started && entry.sizes == entry.bound_sizes;
    if (entry.started && !continues && !state.guards_size) {
      const auto [had, needs] =
          std::ranges::mismatch(entry.sizes, entry.bound_sizes);
      return Fail(error, RNNVM_INVALID_INPUT,
                  "the state '%s' has size %" PRId64
                  ", but these inputs need %" PRId64
                  ". Reset the state before changing the batch size.",
                  state.current.info.name, *had, *needs);
    }
    if (!machine_.Provide(entry.next, entry.bound_bytes, error)) return false;
    machine_.slots[state.current.reg].base =
        (continues ? entry.current : entry.initial).data();
    machine_.slots[state.next].base = entry.next.data();
  }
  return true;
}

void StateStore::Commit() {
  for (Entry& entry : entries_) {
    std::swap(entry.current, entry.next);
    entry.started = true;
    entry.sizes = entry.bound_sizes;
    entry.bytes = entry.bound_bytes;
  }
}

void StateStore::Reset() {
  for (Entry& entry : entries_) entry.started = false;
}

bool StateStore::CopyFrom(const StateStore& other, Error& error) {
  size_t size = 0;
  other.Save(std::nullopt, {}, size, error);
  std::vector<std::byte> saved(size);
  return other.Save(std::nullopt, saved, size, error) && Restore(saved, error);
}

bool StateStore::CheckRow(int64_t row, Error& error) const {
  bool has_rows = false;
  for (const Entry& entry : entries_) {
    const int axis = entry.declared->batch_axis;
    const rnnvm_tensor_info& info = entry.declared->current.info;
    if (axis < 0 && std::count(info.shape, info.shape + info.rank, -1) > 0) {
      return Fail(
          error, RNNVM_INVALID_ARGUMENT,
          "the state '%s' has a dynamic size but no axis of rows, so rows "
          "cannot be told apart. Give each stream a context of its own.",
          info.name);
    }
    if (entry.declared->ties_rows) {
      return Fail(
          error, RNNVM_INVALID_ARGUMENT,
          "the state '%s' is shared by all rows and affects their "
          "results, so a row cannot restart or move on its own. Keep it "
          "in a tensor with a batch axis, or give each stream a context "
          "of its own.",
          info.name);
    }
    if (axis < 0) continue;
    has_rows = true;
    if (!entry.started && !is_bound_) {
      return Fail(error, RNNVM_INVALID_ARGUMENT,
                  "the batch size is not known yet. Reserve or run first.");
    }
    const int64_t rows =
        (entry.started ? entry.sizes : entry.bound_sizes)[axis];
    if (row < 0 || row >= rows) {
      return Fail(error, RNNVM_INVALID_ARGUMENT,
                  "row %" PRId64 " is outside the batch of %" PRId64
                  ". Rows count from 0.",
                  row, rows);
    }
  }
  return has_rows ||
         Fail(error, RNNVM_INVALID_ARGUMENT,
              "the program has no state with a batch axis. Compile it "
              "with a named batch size, as in --input B,T,40.");
}

bool StateStore::Save(std::optional<int64_t> row, std::span<std::byte> buffer,
                      size_t& size, Error& error) const {
  if (row && !CheckRow(*row, error)) return false;
  const auto write = [&](Writer writer) {
    const Header header = {.is_row = static_cast<uint16_t>(row ? 1 : 0),
                           .program = machine_.program.checksum};
    writer.Put(&header, sizeof header);
    for (const Entry& entry : entries_) {
      const uint64_t started = entry.started ? 1 : 0;
      if (row) {
        const Block& block = entry.started ? entry.current : entry.initial;
        ForEachRun(*entry.declared,
                   entry.started ? entry.sizes : entry.bound_sizes,
                   entry.started ? entry.bytes : entry.bound_bytes, *row,
                   [&](size_t begin, size_t count) {
                     writer.PutState(machine_, block.data() + begin, count);
                   });
        continue;
      }
      writer.Put(&started, sizeof started);
      if (!entry.started) continue;
      writer.Put(entry.sizes.data(),
                 entry.declared->current.info.rank * sizeof(int64_t));
      writer.PutState(machine_, entry.current.data(), entry.bytes);
    }
    return writer.size;
  };
  const size_t contents = write({});
  size = contents + sizeof(uint64_t);
  if (buffer.data() == nullptr) return true;
  if (buffer.size() < size) {
    return Fail(error, RNNVM_OUTPUT_TOO_SMALL,
                "the state takes %zu bytes, but the buffer holds %zu. Pass a "
                "larger one.",
                size, buffer.size());
  }
  write({buffer.data()});
  if (!machine_.AwaitDevice(error)) return false;
  const uint64_t checksum = schema::Checksum(buffer.first(contents));
  std::memcpy(buffer.data() + contents, &checksum, sizeof checksum);
  return true;
}

bool StateStore::Restore(std::span<const std::byte> saved, Error& error) {
  if (!Unwrap(saved, machine_.program, false, error)) return false;
  // The first pass only checks and makes room.
  for (const bool applies : {false, true}) {
    std::span<const std::byte> rest = saved;
    for (Entry& entry : entries_) {
      const Port& port = entry.declared->current;
      const std::byte* flag = Take(rest, sizeof(uint64_t));
      if (flag == nullptr) return FailSaved(error);
      const bool started = *flag != std::byte{0};
      if (applies) entry.started = started;
      if (!started) continue;
      Sizes sizes = {};
      const std::byte* shape = Take(rest, port.info.rank * sizeof(int64_t));
      if (shape == nullptr) return FailSaved(error);
      std::memcpy(sizes.data(), shape, port.info.rank * sizeof(int64_t));
      const size_t bytes = BytesOf(port, sizes).value_or(SIZE_MAX);
      const std::byte* data = Take(rest, bytes);
      if (data == nullptr) return FailSaved(error);
      if (!machine_.Provide(entry.current, bytes, error, entry.bytes))
        return false;
      if (!applies) continue;
      machine_.Store(entry.current.data(), data, bytes);
      entry.sizes = sizes;
      entry.bytes = bytes;
    }
    if (!rest.empty()) return FailSaved(error);
  }
  return true;
}

bool StateStore::Start(Error& error) {
  for (Entry& entry : entries_) {
    // Such as a flag that makes the module overwrite its state on a first call.
    if (!entry.started && entry.declared->batch_axis < 0) {
      return Fail(error, RNNVM_INVALID_ARGUMENT,
                  "all rows share the state '%s', which is not set yet. Run "
                  "once before restoring a row.",
                  entry.declared->current.info.name);
    }
    if (!entry.started &&
        !machine_.Provide(entry.current, entry.bound_bytes, error)) {
      return false;
    }
  }
  for (Entry& entry : entries_) {
    if (entry.started) continue;
    FillInitial(entry, entry.current.data(), 0, entry.bound_bytes);
    entry.started = true;
    entry.sizes = entry.bound_sizes;
    entry.bytes = entry.bound_bytes;
  }
  return true;
}

bool StateStore::RestoreRow(int64_t row, std::span<const std::byte> saved,
                            Error& error) {
  size_t expected = 0;
  const size_t given = saved.size();
  if (!Unwrap(saved, machine_.program, true, error) ||
      !Save(row, {}, expected, error)) {
    return false;
  }
  if (given != expected) return FailSaved(error);
  if (!Start(error)) return false;
  for (Entry& entry : entries_) {
    ForEachRun(*entry.declared, entry.sizes, entry.bytes, row,
               [&](size_t begin, size_t count) {
                 machine_.Store(entry.current.data() + begin,
                                Take(saved, count), count);
               });
  }
  return true;
}

bool StateStore::ResetRow(int64_t row, Error& error) {
  if (!CheckRow(row, error)) return false;
  for (Entry& entry : entries_) {
    if (!entry.started ||
        machine_.program.registers[entry.declared->initial].data.empty())
      continue;
    ForEachRun(*entry.declared, entry.sizes, entry.bytes, row,
               [&](size_t begin, size_t count) {
                 FillInitial(entry, entry.current.data(), begin, begin + count);
               });
  }
  return true;
}

}  // namespace rnnvm::vm
