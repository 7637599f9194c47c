#include "vm/run/pairing.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "kernels/reference/overlap.h"

namespace rnnvm::vm {
namespace {

// What a bound kernel reads and writes.
struct Accesses {
  // False if an address is known only while running.
  bool Find(const Machine& m, const BoundOp& op) {
    const Instruction& instruction = m.program.instructions[op.instruction];
    Error unused;  // It has been decoded before.
    if (!m.Decode(instruction, operands, unused)) return false;
    written = schema::WrittenCount(instruction.record());
    for (size_t k = 0; k < count(); ++k) {
      const Extent& extent = operands.extents[k];
      if (tensor(k).present &&
          (!m.IsPlaced(extent) || !m.Locate(extent, starts[k], unused)))
        return false;
    }
    return true;
  }

  bool ConflictsWith(const Accesses& other) const {
    for (size_t i = 0; i < count(); ++i) {
      for (size_t k = 0; k < (i < written ? other.count() : other.written);
           ++k) {
        if (operands.extents[i].reg == other.operands.extents[k].reg &&
            kernels::MayOverlap(tensor(i), other.tensor(k),
                                other.starts[k] - starts[i]))
          return true;
      }
    }
    return false;
  }

  size_t count() const { return operands.call.tensors.size(); }
  const Tensor& tensor(size_t k) const { return operands.tensors[k]; }

  Operands operands;
  std::array<int64_t, kMaxOperands> starts = {};  // Bytes into the register.
  size_t written = 0;  // How many operands, from the first.
};

bool Runs(const Machine& m, const BoundOp& op, Opcode opcode) {
  return op.kind == BoundOp::Kind::kKernel &&
         m.program.instructions[op.instruction].opcode() == opcode;
}

// Whether no branch or loop starts or ends between the two layers.
bool FollowsDirectly(const Program& program, int first, int second) {
  for (int at = program.instructions[first].closer + 1; at < second; ++at) {
    const Instruction& between = program.instructions[at];
    if (between.closer >= 0 || between.opcode() == Opcode::kEnd) return false;
  }
  return true;
}

bool HaveSameSizes(const Accesses& a, const Accesses& b) {
  return std::ranges::all_of(
      std::array{recurrence::kX, recurrence::kW, recurrence::kR}, [&](int k) {
        return a.tensor(k).sizes == b.tensor(k).sizes &&
               a.tensor(k).dtype == b.tensor(k).dtype;
      });
}

}  // namespace

bool PairLayers(Machine& machine, size_t& scratch_bytes, Error& error) {
  if (machine.options.threads == 1 && machine.accelerator == nullptr)
    return true;
  std::vector<BoundOp>& ops = machine.ops;
  const BoundOp second = ops.back();
  const auto before = std::find_if_not(
      ops.rbegin() + 1, ops.rend(),
      [&](const BoundOp& op) { return Runs(machine, op, Opcode::kCopy); });
  if (before == ops.rend() || !Runs(machine, *before, Opcode::kRecurrence) ||
      !FollowsDirectly(machine.program, before->instruction,
                       second.instruction))
    return true;
  const BoundOp first = *before;
  Accesses earlier;
  Accesses later;
  const auto is_independent = [&](const BoundOp& op) {
    return later.Find(machine, op) && !earlier.ConflictsWith(later);
  };
  // is_independent sees the second layer last, so `later` then describes that
  // layer.
  if (!earlier.Find(machine, first) ||
      !std::all_of(before.base(), ops.end(), is_independent) ||
      !HaveSameSizes(earlier, later))
    return true;

  Kernel kernel;
  if (!machine.backend->PreparePair(
          {Opcode::kRecurrence, earlier.operands.call},
          {Opcode::kRecurrence, later.operands.call}, machine.plans, kernel,
          error))
    return machine.FailToPrepare(machine.plans, error);
  if (kernel.run == nullptr) return true;
  void** data = machine.plans.New<void*>(2);
  if (data == nullptr) return machine.FailPlanMemory(machine.plans, error);
  data[0] = static_cast<void*>(first.data);
  data[1] = static_cast<void*>(second.data);

  // The first layer now runs after the copies, where the second did.
  for (size_t k = 0; k < earlier.count(); ++k) {
    if (!earlier.tensor(k).present) continue;
    int& kept_until = machine.slots[earlier.operands.extents[k].reg].kept_until;
    kept_until = std::max(kept_until, second.instruction);
  }
  ops.erase(before.base() - 1);
  ops.back() = {.run = kernel.run,
                .plan = kernel.plan,
                .data = data,
                .kind = BoundOp::Kind::kKernel,
                .instruction = first.instruction,
                .kernel_name = kernel.name,
                .flops = first.flops + second.flops,
                .cost = first.cost + second.cost};
  scratch_bytes = std::max(scratch_bytes, kernel.scratch_bytes);
  return true;
}

}  // namespace rnnvm::vm
