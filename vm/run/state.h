// The tensors that one call leaves for the next, and their saved form.

#ifndef RNNVM_VM_RUN_STATE_H_
#define RNNVM_VM_RUN_STATE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "vm/run/machine.h"

namespace rnnvm::vm {

using Sizes = std::array<int64_t, kMaxRank>;

// A run reads `current` or `initial` and writes `next`, so a failed one changes
// nothing.
class StateStore {
 public:
  explicit StateStore(Machine& machine);

  // Takes the sizes of a new binding.
  bool Bind(Error& error);
  // Takes all the memory that those sizes need.
  bool Reserve(Error& error);
  // Gives the state's slots their addresses for one run.
  bool Begin(Error& error);
  void Commit();

  void Reset();
  bool CopyFrom(const StateStore& other, Error& error);

  // `row` picks one row of the batch. An empty `buffer` asks for the size.
  bool Save(std::optional<int64_t> row, std::span<std::byte> buffer,
            size_t& size, Error& error) const;
  bool Restore(std::span<const std::byte> saved, Error& error);
  bool RestoreRow(int64_t row, std::span<const std::byte> saved, Error& error);
  bool ResetRow(int64_t row, Error& error);
  bool SelectRows(std::span<const int64_t> rows, Error& error);

  bool Get(const char* name, rnnvm_output& value, Error& error) const;
  bool Set(const char* name, const rnnvm_input& value, Error& error);

 private:
  struct Entry {
    std::byte* data() const { return current.data() + offset; }

    // Notes that `current` holds a state of this shape, from its first byte.
    void Hold(const Sizes& shape, size_t count) {
      started = true;
      sizes = shape;
      bytes = count;
      offset = 0;
    }

    const State* declared = nullptr;
    bool was_set = false;  // By name, since the last reset.
    bool started = false;  // Whether `current` holds the state.
    Sizes sizes = {};      // The shape of `current`.
    size_t bytes = 0;
    Sizes bound_sizes = {};  // The shape of `initial` and `next`.
    size_t bound_bytes = 0;
    // A sliding state lies `offset` bytes into `current`, and each run moves it
    // on by `advance`.
    size_t offset = 0;
    size_t advance = 0;
    Block current;
    Block next;
    Block initial;
    size_t initial_bytes = 0;  // How much of it is filled.
  };

  // The bytes of a dense tensor, unless that overflows.
  static std::optional<size_t> BytesOf(const Port& port, const Sizes& sizes);
  // Calls visit(begin, count) for each run of bytes in one row of the batch.
  template <typename Visit>
  static void ForEachRun(const State& state, const Sizes& sizes, size_t bytes,
                         int64_t row, const Visit& visit) {
    if (state.batch_axis < 0 || bytes == 0) return;
    size_t period = bytes;
    for (int axis = 0; axis < state.batch_axis; ++axis) period /= sizes[axis];
    const size_t run = period / sizes[state.batch_axis];
    for (size_t begin = row * run; begin < bytes; begin += period)
      visit(begin, run);
  }

  // Refuses a started state that does not fit the binding.
  bool CheckSizes(Error& error) const;
  // Gives a sliding state its initial value if need be, and room after it.
  bool MakeRoom(Entry& entry, Error& error);
  size_t SlidingRoom(const Entry& entry) const;
  // Refuses a run that would overwrite a state that was set by name.
  bool CheckFirstCall(Error& error) const;
  bool CheckHasRows(Error& error) const;
  bool CheckRow(int64_t row, Error& error) const;
  // The position of the state that has this name, or -1 after failing.
  int Find(const char* name, Error& error) const;
  // Makes `initial` hold at least this much.
  bool ProvideInitial(Entry& entry, size_t bytes, Error& error);
  // Gives a state that has a settled value the one for this many rows.
  void Settle(Entry& entry, int64_t rows);
  // Updates the states that remember the batch size.
  void Resettle(int64_t old_rows, int64_t rows);
  // Writes the selected rows to `next`, which takes `bytes`.
  void GatherRows(const Entry& entry, std::span<const int64_t> rows,
                  size_t bytes) const;
  // Moves initial values into `current`, where they can be edited.
  bool Start(Error& error);
  // Repeats the initial pattern over host memory, from this byte of the state.
  void RepeatInitial(const Entry& entry, std::span<std::byte> to,
                     size_t begin) const;
  void FillInitial(const Entry& entry, std::byte* data, size_t begin,
                   size_t end) const;

  Machine& machine_;
  std::vector<Entry> entries_;
  bool is_bound_ = false;
  // Whether each state is known to have started, with the sizes of the binding.
  bool is_steady_ = false;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_STATE_H_
