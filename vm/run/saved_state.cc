// Saves and restores state.
//
// A saved state is little-endian: a Header; then for each state
// tensor whether it has started, its sizes, and its bytes; then a checksum. A
// saved row has only the bytes, of the tensors that have a batch axis.

#include <cstring>
#include <utility>

#include "schema/format.h"
#include "vm/run/state.h"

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

}  // namespace

bool StateStore::CopyFrom(const StateStore& other, Error& error) {
  size_t size = 0;
  other.Save(std::nullopt, {}, size, error);
  std::vector<std::byte> saved(size);
  return other.Save(std::nullopt, saved, size, error) && Restore(saved, error);
}

bool StateStore::Save(std::optional<int64_t> row, std::span<std::byte> buffer,
                      size_t& size, Error& error) const {
  if (row && !(CheckHasRows(error) && CheckRow(*row, error))) return false;
  const auto write = [&](Writer writer) {
    const Header header = {.is_row = static_cast<uint16_t>(row ? 1 : 0),
                           .program = machine_.program.checksum};
    writer.Put(&header, sizeof header);
    for (const Entry& entry : entries_) {
      const uint64_t started = entry.started ? 1 : 0;
      if (row) {
        const std::byte* data =
            entry.started ? entry.data() : entry.initial.data();
        ForEachRun(*entry.declared,
                   entry.started ? entry.sizes : entry.bound_sizes,
                   entry.started ? entry.bytes : entry.bound_bytes, *row,
                   [&](size_t begin, size_t count) {
                     writer.PutState(machine_, data + begin, count);
                   });
        continue;
      }
      writer.Put(&started, sizeof started);
      if (!entry.started) continue;
      writer.Put(entry.sizes.data(),
                 entry.declared->current.info.rank * sizeof(int64_t));
      writer.PutState(machine_, entry.data(), entry.bytes);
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
  is_steady_ = false;
  // The first pass only checks and makes room.
  for (const bool applies : {false, true}) {
    std::span<const std::byte> rest = saved;
    for (Entry& entry : entries_) {
      const Port& port = entry.declared->current;
      const std::byte* flag = Take(rest, sizeof(uint64_t));
      if (flag == nullptr) return FailSaved(error);
      const bool started = *flag != std::byte{0};
      if (applies) entry.started = entry.was_set = false;
      if (!started) continue;
      Sizes sizes = {};
      const std::byte* shape = Take(rest, port.info.rank * sizeof(int64_t));
      if (shape == nullptr) return FailSaved(error);
      std::memcpy(sizes.data(), shape, port.info.rank * sizeof(int64_t));
      const size_t bytes = BytesOf(port, sizes).value_or(SIZE_MAX);
      const std::byte* data = Take(rest, bytes);
      if (data == nullptr) return FailSaved(error);
      if (!machine_.Provide(entry.current, bytes, error,
                            entry.offset + entry.bytes))
        return false;
      if (!applies) continue;
      entry.Hold(sizes, bytes);
      machine_.Store(entry.data(), data, bytes);
    }
    if (!rest.empty()) return FailSaved(error);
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
                 machine_.Store(entry.data() + begin, Take(saved, count),
                                count);
               });
  }
  return true;
}

}  // namespace rnnvm::vm
