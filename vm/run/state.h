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

 private:
  struct Entry {
    const State* declared = nullptr;
    bool started = false;  // Whether `current` holds the state.
    Sizes sizes = {};      // Of `current`.
    size_t bytes = 0;
    Sizes bound_sizes = {};  // Of `initial`, and of the next run.
    size_t bound_bytes = 0;
    Block current;
    Block next;
    Block initial;
    size_t initial_bytes = 0;  // How much of it is filled.
  };

  bool CheckRow(int64_t row, Error& error) const;
  // Moves initial values into `current`, where they can be edited.
  bool Start(Error& error);
  void FillInitial(const Entry& entry, std::byte* data, size_t begin,
                   size_t end) const;

  Machine& machine_;
  std::vector<Entry> entries_;
  bool is_bound_ = false;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_STATE_H_
