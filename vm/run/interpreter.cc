// Run: walks the steps that Bind left.

#include <chrono>
#include <cinttypes>

#include "kernels/cpu/float_mode.h"
#include "vm/backends/accelerator.h"
#include "vm/inspection.h"
#include "vm/run/machine.h"

namespace rnnvm::vm {
namespace {

using kernels::cpu::InterruptPoller;
using Kind = Step::Kind;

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
    const Step* step = m_.steps.data();
    for (;;) {
      for (; step->kind == Kind::kKernel; ++step) {
        if (!Launch(*step)) [[unlikely]]
          return Blame(InstructionOf(*step), error_);
      }
      if (step->kind == Kind::kReturn) return true;
      const Step* next = Execute(*step);
      if (next == nullptr) [[unlikely]] {
        // These two fail with errors that name their own sources.
        return step->kind != Kind::kFail && step->kind != Kind::kRead &&
               Blame(InstructionOf(*step), error_);
      }
      step = next;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const Instruction& InstructionOf(const Step& step) const {
    return m_.program.instructions[step.instruction];
  }

  bool Profiles() const { return kWatched && events_ != nullptr; }

  int64_t Now() const {
    return std::chrono::nanoseconds(Clock::now() - start_).count();
  }

  bool Launch(const Step& step) {
    if (!Spend(step.cost)) return false;
    const int64_t before = Profiles() ? Now() : 0;
    if constexpr (kOnDevice) m_.workspace.instruction = step.instruction;
    if (!step.run(step.plan, step.data, m_.workspace)) [[unlikely]] {
      return FailData(m_.workspace.fault, InstructionOf(step), error_);
    }
    if (Profiles()) {
      if (kOnDevice && !m_.accelerator->Wait(error_)) return false;
      const int64_t took = Now() - before;
      events_->push_back(
          {step.instruction, step.kernel_name, before, took, step.flops});
    }
    return MayGoOn(step.flops);
  }

  // Also fails after a kernel that saw the interrupt and left its work undone.
  bool MayGoOn(double flops) {
    // Many kernels count no flops, so each step counts some.
    constexpr double kFlopsPerStep = InterruptPoller::kFlopsPerPoll / 32;
    return !kWatched || !poller_.StopsAfter(flops + kFlopsPerStep) ||
           Fail(error_, RNNVM_LIMIT_EXCEEDED, "the run was interrupted.");
  }

  // The step to go to, or null after a failure.
  const Step* Execute(const Step& step) {
    int64_t* const scalars = m_.scalars.data();
    const Step* const following = &step + 1;
    const auto branch = [&](bool jumps) {
      return jumps ? &m_.steps[step.jump] : following;
    };
    const auto proceed = [&](bool ok) { return ok ? following : nullptr; };
    switch (step.kind) {
      case Kind::kLocate:
        return proceed(
            Address(*static_cast<const Extent*>(step.plan), *step.data));
      case Kind::kLate:
        return RunLate(step);
      case Kind::kAlloc:
        return proceed(Allocate(step));
      case Kind::kScalar:
        return proceed(Compute(step.opcode, scalars[step.a], scalars[step.b],
                               scalars[step.out]) ||
                       FailArithmetic(error_));
      case Kind::kMove:
        scalars[step.out] = scalars[step.a];
        return following;
      case Kind::kRead:
        if constexpr (kOnDevice) {
          m_.accelerator->Download(&scalars[step.a], *step.data,
                                   sizeof(int64_t));
          return proceed(m_.AwaitDevice(error_));
        }
        scalars[step.a] = *static_cast<const int64_t*>(*step.data);
        return following;
      case Kind::kWrite:
        if constexpr (kOnDevice) {
          m_.accelerator->WriteScalar(*step.data, scalars[step.a]);
          return following;
        }
        *static_cast<int64_t*>(*step.data) = scalars[step.a];
        return following;
      case Kind::kCheck:
        return proceed(scalars[step.a] != 0 ||
                       m_.FailCheck(InstructionOf(step), error_));
      case Kind::kJump:
        return branch(true);
      case Kind::kJumpUnless:
        return branch(scalars[step.a] == 0);
      case Kind::kLoopStart:
        if (scalars[step.a] <= 0) return branch(true);
        scalars[step.b] = step.down ? 0 : scalars[step.a] - 1;
        scalars[step.out] = step.down ? scalars[step.a] - 1 : 0;
        return following;
      case Kind::kLoopNext:
        if (scalars[step.out] == scalars[step.b]) return following;
        scalars[step.out] += step.down ? -1 : 1;
        return Spend(following - branch(true)) && MayGoOn(0) ? branch(true)
                                                             : nullptr;
      default:
        error_ = *static_cast<const Error*>(step.plan);
        return nullptr;
    }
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

  [[gnu::noinline]] bool Allocate(const Step& step) {
    Slot& slot = m_.slots[step.out];
    size_t bytes = 0;
    if (!m_.SetCount(step.out, m_.scalars[step.a], bytes, error_) ||
        !m_.Provide(slot.own, bytes, error_,
                    step.opcode == Opcode::kGrow ? bytes : 0)) {
      return false;
    }
    slot.base = slot.own.data();
    return true;
  }

  [[gnu::noinline]] const Step* RunLate(const Step& step) {
    const Instruction& instruction = InstructionOf(step);
    Operands& operands = *m_.operands;
    Kernel kernel;
    m_.late_plans.Clear(m_.Headroom());
    if (!m_.Decode(instruction, operands, error_) ||
        (kWatched && !Spend(BudgetCost(instruction.opcode(), operands.call))) ||
        !m_.Prepare(instruction.opcode(), m_.late_plans, kernel, error_) ||
        !m_.Provide(m_.scratch, kernel.scratch_bytes, error_)) {
      return nullptr;
    }
    m_.workspace.scratch = m_.scratch.data();
    if (kernel.run == nullptr) return &step + 1;
    std::array<void*, kMaxOperands> data = {};
    for (size_t k = 0; k < instruction.tensors.size(); ++k) {
      if (operands.tensors[k].present &&
          !Address(operands.extents[k], data[k])) {
        return nullptr;
      }
    }
    const Step bound = {
        .run = kernel.run,
        .plan = kernel.plan,
        .data = data.data(),
        .instruction = step.instruction,
        .kernel_name = kernel.name,
        .flops = kWatched ? instruction.record().cost(operands.call).flops : 0};
    return Launch(bound) ? &m_.steps[step.jump] : nullptr;
  }

  Machine& m_;
  std::vector<ProfileEvent>* events_;
  Error& error_;
  InterruptPoller poller_;
  Clock::time_point start_;
  uint64_t spent_ = 0;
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
  for (const Patch& patch : signature_patches) {
    *patch.address = slots[patch.reg].base + patch.bytes;
  }
  const kernels::cpu::ScopedFloatMode mode;
  return accelerator != nullptr ? Interpret<true>(*this, events, error)
                                : Interpret<false>(*this, events, error);
}

}  // namespace rnnvm::vm
