// Collects consecutive elementwise instructions that may take each element
// through all of them before the next element.

#ifndef RNNVM_VM_RUN_MAP_MERGER_H_
#define RNNVM_VM_RUN_MAP_MERGER_H_

#include <array>
#include <cstddef>

#include "vm/run/machine.h"

namespace rnnvm::vm {

// A Copy of floats, or a float Map that gives floats.
bool IsMergeable(const Program& program, const Instruction& instruction);

class MapMerger {
 public:
  explicit MapMerger(const Machine& machine) : m_(machine) {}

  // False, with nothing changed, if the decoded instruction cannot join.
  bool Add(const Instruction& instruction, const Operands& operands);

  bool empty() const { return member_count_ == 0; }
  std::span<const Extent> extents() const { return {extents_.data(), count_}; }
  // The group, which lies in the loop at `loop` and ends at `last`.
  MapGroup Finish(int loop, int last) const;

 private:
  bool MayCollide(size_t a, size_t b) const;

  const Machine& m_;
  size_t count_ = 0;
  std::array<int, MapGroup::kMostTensors> views_;
  std::array<Tensor, MapGroup::kMostTensors> tensors_;
  std::array<Extent, MapGroup::kMostTensors> extents_;
  uint32_t written_ = 0;  // A bit for each tensor.
  size_t member_count_ = 0;
  std::array<MapGroup::Member, MapGroup::kMostTensors> members_;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_MAP_MERGER_H_
