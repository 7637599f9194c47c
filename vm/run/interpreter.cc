// The interpreter: runs the ops that the binder left.

#include <algorithm>
#include <chrono>
#include <span>

#include "platform/float_mode.h"
#include "vm/backends/accelerator.h"
#include "vm/inspection.h"
#include "vm/run/machine.h"

namespace rnnvm::vm {
namespace {

using kernels::cpu::InterruptPoller;
using Kind = BoundOp::Kind;

// A watched run has a profile, a budget or an interrupt, and the others do not
// pay for them.
template <bool kWatched, bool kOnDevice>
class Interpreter {
 public:
  Interpreter(Machine& machine, std::vector<ProfileEvent>* events, Error& error)
      : m_(machine),
        events_(events),
        error_(error),
        poller_(machine.workspace.interrupt) {
    if (Profiles()) start_ = Clock::now();
  }

  bool Run() {
    const BoundOp* op = m_.bound.ops.data();
    for (;;) {
      for (; op->kind == Kind::kKernel; ++op) {
        if (!Launch(*op)) [[unlikely]]
          return Blame(InstructionOf(*op), error_);
      }
      if (op->kind == Kind::kReturn) return true;
      const BoundOp* next = Execute(*op);
      if (next == nullptr) [[unlikely]] {
        // The errors of these two kinds already name their source.
        return op->kind != Kind::kFail && op->kind != Kind::kRead && !blamed_ &&
               Blame(InstructionOf(*op), error_);
      }
      op = next;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const Instruction& InstructionOf(const BoundOp& op) const {
    return m_.program.instructions[op.instruction];
  }

  bool Profiles() const { return kWatched && events_ != nullptr; }

  int64_t Now() const {
    return std::chrono::nanoseconds(Clock::now() - start_).count();
  }

  bool Launch(const BoundOp& op) {
    if (!Spend(op.cost)) return false;
    const int64_t before = Profiles() ? Now() : 0;
    if constexpr (kOnDevice) m_.workspace.instruction = op.instruction;
    if (!op.run(op.plan, op.data, m_.workspace)) [[unlikely]] {
      return FailData(m_.workspace.fault, InstructionOf(op), error_);
    }
    if (Profiles()) {
      if (kOnDevice && !m_.accelerator->Wait(error_)) return false;
      const int64_t took = Now() - before;
      events_->push_back(
          {op.instruction, op.kernel_name, before, took, op.flops});
    }
    return MayGoOn(op.flops);
  }

  // Also fails after a kernel that saw the interrupt and left its work undone.
  bool MayGoOn(double flops) {
    // Many kernels count no flops, so each op counts some.
    constexpr double kFlopsPerOp = InterruptPoller::kFlopsPerPoll / 32;
    return !kWatched || !poller_.StopsAfter(flops + kFlopsPerOp) ||
           Fail(error_, RNNVM_LIMIT_EXCEEDED, "the run was interrupted.");
  }

  // The op to go to, or null after a failure.
  const BoundOp* Execute(const BoundOp& op) {
    int64_t* const scalars = m_.scalars.data();
    const BoundOp* const following = &op + 1;
    const auto branch = [&](bool jumps) {
      return jumps ? &m_.bound.ops[op.jump] : following;
    };
    const auto proceed = [&](bool ok) { return ok ? following : nullptr; };
    switch (op.kind) {
      case Kind::kLocate:
        return proceed(Address(*static_cast<const Extent*>(op.plan), *op.data));
      case Kind::kDynamic:
        return RunDynamic(op);
      case Kind::kAlloc:
        return proceed(Allocate(op));
      case Kind::kScalar:
        return proceed(
            Compute(op.opcode, scalars[op.a], scalars[op.b], scalars[op.out]) ||
            FailArithmetic(error_));
      case Kind::kMove:
        scalars[op.out] = scalars[op.a];
        return following;
      case Kind::kRead:
        if constexpr (kOnDevice) {
          m_.accelerator->Download(&scalars[op.a], *op.data, sizeof(int64_t));
          return proceed(m_.AwaitDevice(error_));
        }
        scalars[op.a] = *static_cast<const int64_t*>(*op.data);
        return following;
      case Kind::kWrite:
        if constexpr (kOnDevice) {
          m_.accelerator->WriteScalar(*op.data, scalars[op.a]);
          return following;
        }
        *static_cast<int64_t*>(*op.data) = scalars[op.a];
        return following;
      case Kind::kCheck:
        return proceed(scalars[op.a] != 0 ||
                       m_.FailCheck(InstructionOf(op), error_));
      case Kind::kJump:
        return branch(true);
      case Kind::kJumpUnless:
        return branch(scalars[op.a] == 0);
      case Kind::kFusedLoop:
        if (scalars[op.a] > 0 && FindStrides(op))
          return RunFused(op) ? branch(true) : nullptr;
        // Step by step, a loop whose last addresses are bad fails where it
        // must.
        [[fallthrough]];
      case Kind::kLoopStart:
        if (scalars[op.a] <= 0) return branch(true);
        scalars[op.b] = op.down ? 0 : scalars[op.a] - 1;
        scalars[op.out] = op.down ? scalars[op.a] - 1 : 0;
        return following;
      case Kind::kLoopNext:
        if (scalars[op.out] == scalars[op.b]) return following;
        scalars[op.out] += op.down ? -1 : 1;
        return Spend(following - branch(true)) && MayGoOn(0) ? branch(true)
                                                             : nullptr;
      case Kind::kWatch:
        m_.watcher->After(op.instruction, m_);
        return following;
      default:
        error_ = *static_cast<const Error*>(op.plan);
        return nullptr;
    }
  }

  bool LocateStep(const BoundOp& loop, int64_t step) {
    const auto& fused = *static_cast<const FusedLoop*>(loop.plan);
    m_.scalars[loop.out] = loop.down ? m_.scalars[loop.a] - 1 - step : step;
    return std::all_of(
        &loop + 1, &loop + 1 + fused.address_ops,
        [&](const BoundOp& op) { return Execute(op) != nullptr; });
  }

  // Leaves the addresses at the first step.
  [[gnu::noinline]] bool FindStrides(const BoundOp& loop) {
    const auto& fused = *static_cast<const FusedLoop*>(loop.plan);
    const int64_t last = m_.scalars[loop.a] - 1;
    if (!LocateStep(loop, last)) return false;
    for (const auto [address, stride] : fused.moving)
      *stride = reinterpret_cast<intptr_t>(*address);
    if (!LocateStep(loop, 0)) return false;
    for (const auto [address, stride] : fused.moving) {
      *stride = (*stride - reinterpret_cast<intptr_t>(*address)) /
                std::max<int64_t>(last, 1);
    }
    return true;
  }

  [[gnu::noinline]] bool RunFused(const BoundOp& loop) {
    const FusedLoop fused = *static_cast<const FusedLoop*>(loop.plan);
    const std::span<const BoundOp> kernels(&loop + 1 + fused.address_ops,
                                           &m_.bound.ops[loop.jump - 1]);
    for (int64_t left = m_.scalars[loop.a];;) {
      int64_t steps = 1;
      if (fused.sweep != nullptr) {
        steps = kWatched ? std::min(left, fused.steps_between_polls) : left;
        if (!Sweep(fused, kernels[0], steps)) return false;
      } else {
        for (const BoundOp& op : kernels) {
          if (Launch(op)) continue;
          blamed_ = true;
          return Blame(InstructionOf(op), error_);
        }
      }
      if ((left -= steps) == 0) return true;
      if (!Spend(steps * (fused.address_ops + kernels.size() + 1)) ||
          !MayGoOn(0))
        return false;
      for (const auto [address, stride] : fused.moving)
        *address = static_cast<std::byte*>(*address) + steps * *stride;
    }
  }

  bool Sweep(const FusedLoop& fused, const BoundOp& op, int64_t steps) {
    if (!Spend(op.cost * steps)) return false;
    const int64_t before = Profiles() ? Now() : 0;
    fused.sweep(op.plan, op.data, fused.strides, steps, m_.workspace);
    const double flops = op.flops * static_cast<double>(steps);
    if (Profiles()) {
      events_->push_back(
          {op.instruction, "map loop", before, Now() - before, flops});
    }
    return MayGoOn(InterruptPoller::kFlopsPerPoll);
  }

  bool Spend(uint64_t instructions) {
    const uint64_t budget = m_.options.instruction_budget;
    if (!kWatched || budget == 0) return true;
    if (instructions > budget - spent_) {
      return FailBudget(budget, error_);
    }
    spent_ += instructions;
    return true;
  }

  bool Address(const Extent& extent, void*& address) {
    int64_t bytes = 0;
    if (!m_.Locate(extent, bytes, error_)) return false;
    address = m_.slots[extent.reg].base + bytes;
    return true;
  }

  [[gnu::noinline]] bool Allocate(const BoundOp& op) {
    Slot& slot = m_.slots[op.out];
    size_t bytes = 0;
    if (!m_.SetCount(op.out, m_.scalars[op.a], bytes, error_) ||
        !m_.Provide(slot.own, bytes, error_,
                    op.opcode == Opcode::kGrow ? bytes : 0)) {
      return false;
    }
    slot.base = slot.own.data();
    return true;
  }

  [[gnu::noinline]] const BoundOp* RunDynamic(const BoundOp& op) {
    const Instruction& instruction = InstructionOf(op);
    Operands& operands = *m_.operands;
    Kernel kernel;
    m_.dynamic_plans.Clear(m_.Headroom());
    if (!m_.Decode(instruction, operands, error_) ||
        (kWatched && !Spend(BudgetCost(instruction.opcode(), operands.call))) ||
        !m_.Prepare(instruction.opcode(), m_.dynamic_plans, kernel, error_) ||
        !m_.ProvideScratch(kernel.scratch_bytes, error_)) {
      return nullptr;
    }
    if (kernel.run == nullptr) return &op + 1;
    std::array<void*, kMaxOperands> data = {};
    for (size_t k = 0; k < instruction.tensors.size(); ++k) {
      if (operands.tensors[k].present &&
          !Address(operands.extents[k], data[k])) {
        return nullptr;
      }
    }
    const BoundOp bound = {
        .run = kernel.run,
        .plan = kernel.plan,
        .data = data.data(),
        .instruction = op.instruction,
        .kernel_name = kernel.name,
        .flops = kWatched ? instruction.record().cost(operands.call).flops : 0};
    return Launch(bound) ? &m_.bound.ops[op.jump] : nullptr;
  }

  Machine& m_;
  std::vector<ProfileEvent>* events_;
  Error& error_;
  InterruptPoller poller_;
  Clock::time_point start_;
  uint64_t spent_ = 0;
  bool blamed_ = false;  // Whether the error names its source.
};

template <bool kOnDevice>
bool Interpret(Machine& machine, std::vector<ProfileEvent>* events,
               Error& error) {
  if (events != nullptr || machine.options.instruction_budget != 0 ||
      machine.workspace.interrupt != nullptr)
    return Interpreter<true, kOnDevice>(machine, events, error).Run();
  return Interpreter<false, kOnDevice>(machine, events, error).Run();
}

}  // namespace

bool Machine::Run(std::vector<ProfileEvent>* events, Error& error) {
  for (const Patch& patch : bound.signature_patches) {
    *patch.address = slots[patch.reg].base + patch.bytes;
  }
  const platform::ScopedFloatMode mode;
  return accelerator != nullptr ? Interpret<true>(*this, events, error)
                                : Interpret<false>(*this, events, error);
}

}  // namespace rnnvm::vm
