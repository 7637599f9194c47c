// Compiles the expressions of Maps into actions on an accumulator.

#ifndef RNNVM_VM_BACKENDS_CPU_MAP_COMPILER_H_
#define RNNVM_VM_BACKENDS_CPU_MAP_COMPILER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/map_program.h"
#include "schema/map_code.h"
#include "vm/backends/backend.h"

namespace rnnvm::vm::cpu {

class MapCompiler {
 public:
  using Action = kernels::cpu::MapAction;

  // The most actions that one member takes. A program ends with one more.
  static size_t MostActions(const MapGroup::Member& member);

  // `tensors` says where each tensor of the group is. Values spill from
  // `first_spill` on.
  MapCompiler(std::span<const Action> tensors, int lanes, int first_spill,
              Action* actions, float* constants)
      : tensors_(tensors),
        lanes_(lanes),
        first_spill_(first_spill),
        next_(actions),
        constants_(constants) {}

  void Add(const MapGroup::Member& member);
  void Finish();

  // The place of one accumulator among the spilled values.
  static Action SpillPlace(int index, int lanes);

 private:
  // An input of the member, or the result of one of its ops.
  struct Term {
    MapOp op;
    int uses = 0;
    bool is_in_memory = false;
    Action place;
  };

  void ReadCode(const MapGroup::Member& member);
  bool IsInMemory(int64_t term) const { return terms_[term].is_in_memory; }
  bool IsHeld(int64_t term) const;
  // Leaves the term in the accumulator.
  void Compute(int64_t term);
  void ComputeOp(const MapOp& op);
  void ComputeBinary(int64_t a, int64_t b, Action::Kind kind,
                     Action::Kind reversed);
  bool AddsProduct(int64_t sum, int64_t product);
  // Gives the term a place in memory, if it has none.
  const Action& PlaceOf(int64_t term);
  void Emit(int kind, const Action& operand = {});
  void Emit(Action::Kind kind, const Action& first, const Action& second);
  // Joins the action to the one before it, where one action does both.
  void EmitWith(Action::Kind kind, const Action& operand);

  std::span<const Action> tensors_;
  int lanes_;
  int first_spill_;
  Action* next_;
  Action* last_ = nullptr;  // The start of the latest action.
  float* constants_;
  int constant_count_ = 0;
  std::array<Term, MapCode::kMaxInputs + MapCode::kMaxOps> terms_;
  int inputs_ = 0;
  const Action* held_ = nullptr;  // A place whose value the accumulator has.
};

}  // namespace rnnvm::vm::cpu

#endif  // RNNVM_VM_BACKENDS_CPU_MAP_COMPILER_H_
