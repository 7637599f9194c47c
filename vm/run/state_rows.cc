// Resets and selects the rows of a batch of state.

#include <algorithm>
#include <cinttypes>

#include "vm/run/state.h"

namespace rnnvm::vm {

namespace {

// A narrower type holds the first bytes of this.
uint64_t SettledValue(const State& state, uint64_t rows) {
  return state.settled[0] + state.settled[1] * rows;
}

}  // namespace

void StateStore::Settle(Entry& entry, int64_t rows) {
  const uint64_t value = SettledValue(*entry.declared, rows);
  entry.Hold({}, rnnvm_dtype_size(entry.declared->current.info.dtype));
  machine_.Store(entry.data(), &value, entry.bytes);
}

void StateStore::Resettle(int64_t old_rows, int64_t rows) {
  for (Entry& entry : entries_) {
    if (!entry.started || entry.declared->settled.empty()) continue;
    const uint64_t before = SettledValue(*entry.declared, old_rows);
    uint64_t held = before;
    machine_.Fetch(&held, entry.data(), entry.bytes);
    if (held == before) Settle(entry, rows);
  }
}

bool StateStore::CheckHasRows(Error& error) const {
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
    has_rows |= axis >= 0;
  }
  return has_rows ||
         Fail(error, RNNVM_INVALID_ARGUMENT,
              "the program has no state with a batch axis. Compile it "
              "with a named batch size, as in --input B,T,40.");
}

bool StateStore::CheckRow(int64_t row, Error& error) const {
  for (const Entry& entry : entries_) {
    const int axis = entry.declared->batch_axis;
    if (axis < 0) continue;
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
  return true;
}

bool StateStore::Start(Error& error) {
  for (Entry& entry : entries_) {
    // Shared state may be a flag that makes the first call overwrite the
    // restored row.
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
    entry.Hold(entry.bound_sizes, entry.bound_bytes);
    machine_.Copy(entry.data(), entry.initial.data(), entry.bytes);
  }
  return true;
}

bool StateStore::ResetRow(int64_t row, Error& error) {
  if (!CheckHasRows(error) || !CheckRow(row, error)) return false;
  for (Entry& entry : entries_) {
    if (!entry.started) continue;
    ForEachRun(*entry.declared, entry.sizes, entry.bytes, row,
               [&](size_t begin, size_t count) {
                 FillInitial(entry, entry.data(), begin, begin + count);
               });
  }
  return true;
}

void StateStore::GatherRows(const Entry& entry, std::span<const int64_t> rows,
                            size_t bytes) const {
  if (!entry.started)
    return machine_.Copy(entry.next.data(), entry.initial.data(), bytes);
  if (bytes == 0) return;
  const int axis = entry.declared->batch_axis;
  size_t run = bytes / rows.size();
  for (int outer = 0; outer < axis; ++outer) run /= entry.sizes[outer];
  const std::byte* old = entry.data();
  for (size_t at = 0; at < bytes; old += entry.sizes[axis] * run) {
    for (size_t k = 0; k < rows.size();) {
      // Neighbours move in one copy, which matters on a GPU.
      const bool is_fresh = rows[k] < 0;
      size_t end = k + 1;
      while (end < rows.size() &&
             rows[end] == (is_fresh ? -1 : rows[end - 1] + 1))
        ++end;
      const size_t count = (end - k) * run;
      machine_.Copy(entry.next.data() + at,
                    is_fresh ? entry.initial.data() + at : old + rows[k] * run,
                    count);
      at += count;
      k = end;
    }
  }
}

bool StateStore::SelectRows(std::span<const int64_t> rows, Error& error) {
  if (!CheckHasRows(error)) return false;
  if (!rows.empty()) {
    const auto [least, most] = std::ranges::minmax(rows);
    if (least < -1) {
      return Fail(
          error, RNNVM_INVALID_ARGUMENT,
          "row %" PRId64
          " is outside the batch. Rows count from 0, and -1 is a fresh one.",
          least);
    }
    if (most >= 0 && !CheckRow(most, error)) return false;
  }
  int64_t old_rows = std::ssize(rows);
  bool shares_state = false;
  for (const Entry& entry : entries_) {
    const int axis = entry.declared->batch_axis;
    if (entry.started && axis >= 0) old_rows = entry.sizes[axis];
    shares_state |= entry.started && axis < 0;
  }
  const bool resizes = old_rows != std::ssize(rows);
  if (resizes && shares_state && machine_.program.format_version < 2) {
    return Fail(error, RNNVM_INVALID_ARGUMENT,
                "the rows share state that may remember the batch size, and a "
                "program from release 1.0 does not say. Keep the number of "
                "rows, or compile the model again.");
  }
  // The first pass only makes room.
  for (const bool applies : {false, true}) {
    for (Entry& entry : entries_) {
      const Port& port = entry.declared->current;
      const int axis = entry.declared->batch_axis;
      if (axis < 0) continue;
      Sizes sizes = entry.sizes;
      if (!entry.started)
        std::copy_n(port.info.shape, port.info.rank, sizes.begin());
      sizes[axis] = std::ssize(rows);
      const std::optional<size_t> bytes = BytesOf(port, sizes);
      if (!bytes) return FailMemory(machine_.reserved, error);
      if (!machine_.Provide(entry.next, *bytes, error) ||
          !ProvideInitial(entry, *bytes, error))
        return false;
      if (!applies) continue;
      GatherRows(entry, rows, *bytes);
      entry.current.Swap(entry.next);
      is_steady_ = is_steady_ && sizes == entry.sizes;
      entry.Hold(sizes, *bytes);
    }
  }
  if (resizes) Resettle(old_rows, std::ssize(rows));
  return true;
}

}  // namespace rnnvm::vm
