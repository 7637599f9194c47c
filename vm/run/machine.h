// The registers, memory and bound ops of one context.

#ifndef RNNVM_VM_RUN_MACHINE_H_
#define RNNVM_VM_RUN_MACHINE_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "vm/backends/backend.h"
#include "vm/load/program.h"
#include "vm/memory.h"

namespace rnnvm::vm {

struct ProfileEvent;

// Where a tensor register is now.
struct Place {
  std::byte* base = nullptr;
  int64_t count = 0;
  size_t arena_bytes = 0;  // Its room in the arena.
  bool dynamic = false;    // Its size is known only while running.
};

struct Slot : Place {
  int kept_until = -1;  // Up to this instruction, no register takes its room.
  size_t arena_offset = 0;
  // Its size at the reserved shapes. It keeps that much room at smaller ones,
  // so that the arena's layout, and with it the arena's size, stays as
  // reserved.
  size_t reserved_bytes = 0;
  Block own;  // For a dynamic register, or a port that cannot use its buffer.
};

// A view with its sizes filled in, apart from its place in the register.
struct Extent {
  int reg = 0;
  int offset = 0;  // Scalars, as in View.
  int index = -1;
  int element_size = 0;
  int64_t index_size = 0;
  int64_t index_stride = 0;
  bool empty = false;
  int64_t low = 0;  // The reach of the other axes, in elements.
  int64_t high = 0;
};

// A kernel's operand, whose address is set again when its register moves.
struct Patch {
  void** address;
  int reg;
  int64_t bytes;
};

// An instruction as the binder leaves it for the interpreter.
struct BoundOp {
  enum class Kind : uint8_t {
    kKernel,
    kLocate,   // Sets `data[0]` from the Extent in `plan`.
    kDynamic,  // Binds a kernel whose shapes depend on data, and runs it.
    kAlloc,
    kScalar,
    kMove,
    kRead,
    kWrite,
    kCheck,
    kFail,  // With the Error in `plan`.
    kJump,
    kJumpUnless,
    kLoopStart,
    kFusedLoop,  // As kLoopStart, with a FusedLoop in `plan`.
    kLoopNext,
    kWatch,
    kReturn
  };
  decltype(Kernel::run) run = nullptr;
  const void* plan = nullptr;
  void** data = nullptr;
  Kind kind = Kind::kReturn;
  Opcode opcode = Opcode::kEnd;
  bool down = false;  // A loop's direction.
  int instruction = 0;
  int out = 0;  // Scalars.
  int a = 0;
  int b = 0;
  int jump = 0;
  const char* kernel_name = "";
  double flops = 0;
  uint64_t cost = 0;  // Its share of the instruction budget.
};

// A loop whose ops first compute addresses, and then run kernels. The addresses
// are checked at the first and the last step, and in between they only move.
struct FusedLoop {
  struct Moving {
    void** address;
    int64_t* stride;  // In bytes. Each run sets it.
  };

  int address_ops = 0;
  std::span<const Moving> moving;
  // If the loop has one kernel, and that can sweep.
  decltype(Kernel::sweep) sweep = nullptr;
  const int64_t* strides = nullptr;
  int64_t steps_between_polls = 0;
};

// An instruction's operands at the present values of the scalars.
struct Operands {
  std::array<Tensor, kMaxOperands> tensors;
  std::array<Extent, kMaxOperands> extents;
  std::array<int64_t, kMaxOperands> scalars;
  Call call;
};

// What the interpreter runs.
struct BoundCode {
  std::span<const BoundOp> ops;
  std::span<const Patch> signature_patches;
};

// All that binding leaves in a machine.
struct Binding {
  BoundCode code;
  std::span<const int64_t> scalars;
  std::span<const uint8_t> known;
  std::span<const Place> places;
};
inline constexpr size_t kMostBindings = 64;

struct Machine;

// Is told of each instruction of a layer, just after it has run.
struct Watcher {
  virtual ~Watcher() = default;
  virtual void After(int instruction, const Machine& machine) = 0;
};

struct Machine {
  Machine(const Program& program, std::unique_ptr<Backend> backend,
          const rnnvm_options& options);

  // Makes the ops for the input sizes that `scalars` now holds, or recalls
  // them.
  bool Bind(Error& error);
  bool BindAnew(Error& error);
  bool RecallBinding();
  // Does nothing if there is no room.
  void KeepBinding();
  void ForgetBindings();
  // The plan memory in use once the newest binding is kept, and its limit.
  size_t BindingBytes() const;
  size_t KeptBindingBytes() const;
  // Gives each temporary an offset in the arena, once all their sizes are
  // bound.
  bool PlaceTemporaries(Error& error);
  // Runs them, once the slots of the signature have their addresses.
  bool Run(std::vector<ProfileEvent>* events, Error& error);

  // Block::Ensure, within the reserve and the memory limit.
  bool Provide(Block& block, size_t bytes, Error& error, size_t keep = 0) {
    return (bytes <= block.size() && block.data() != nullptr) ||
           Grow(block, bytes, error, keep);
  }
  bool Grow(Block& block, size_t bytes, Error& error, size_t keep);
  bool ProvideScratch(size_t bytes, Error& error) {
    if (!Provide(scratch, bytes, error)) return false;
    workspace.scratch = scratch.data();
    return true;
  }
  // Copies between the host and a block, wherever that is.
  void Store(std::byte* to, const void* from, size_t bytes) const;
  void Fetch(void* to, const std::byte* from, size_t bytes) const;
  // Copies between two blocks.
  void Copy(std::byte* to, const std::byte* from, size_t bytes) const;
  // Waits for the accelerator, and fails with anything that went wrong on it.
  bool AwaitDevice(Error& error) const;
  size_t MemoryInUse() const;
  // What the memory limit still allows.
  size_t Headroom() const;
  // Asks the back end for a kernel for the decoded operands.
  bool Prepare(Opcode opcode, PlanMemory& memory, Kernel& kernel, Error& error);
  // After the back end has failed, says why if it was for want of `memory`.
  bool FailToPrepare(const PlanMemory& memory, Error& error) const;
  // Says why `memory` could not grow.
  bool FailPlanMemory(const PlanMemory& memory, Error& error) const;

  // Whether the binder has the value of a scalar, or it is absent.
  bool Known(int scalar) const { return scalar < 0 || known[scalar] != 0; }
  bool Known(std::span<const int32_t> list) const {
    return std::ranges::all_of(list, [&](int scalar) { return Known(scalar); });
  }
  // Whether the binder can locate a view. If not, each run does.
  bool IsPlaced(const Extent& extent) const {
    return Known(extent.offset) && Known(extent.index) &&
           !slots[extent.reg].dynamic;
  }

  size_t BytesOf(const Port& port) const {
    return slots[port.reg].count * SizeOf(static_cast<DType>(port.info.dtype));
  }
  // Sets a slot's count, and its size in `bytes`.
  bool SetCount(int reg, int64_t count, size_t& bytes, Error& error);
  // Reads sizes and strides. A tensor is marked constant, and given its data,
  // only if nothing about it can change.
  bool Measure(const View& view, Tensor& tensor, Extent& extent,
               Error& error) const;
  // Measures each operand and applies the shape rules.
  bool Decode(const Instruction& instruction, Operands& decoded,
              Error& error) const;
  // The view's first element in its register, if all of it lies inside.
  bool Locate(const Extent& extent, int64_t& bytes, Error& error) const;
  // Fails with a Check's message.
  bool FailCheck(const Instruction& instruction, Error& error) const;

  const Program& program;
  std::unique_ptr<Backend> backend;
  Accelerator* accelerator;  // If not null, it holds every slot and block.
  rnnvm_options options;
  Watcher* watcher = nullptr;  // Set before the first Bind, if at all.
  bool reserved = false;
  uint64_t path = 0;  // A hash of the branches that the last Bind settled.
  bool touches_pages = false;  // Whether Provide() maps pages at once.

  // The scalar registers, and then one slot for each instruction, where a loop
  // keeps its limit.
  std::vector<int64_t> scalars;
  std::vector<uint8_t> known;  // Whether the binder has each scalar's value.
  std::vector<Slot> slots;
  BoundCode bound;
  std::array<const Binding*, kMostBindings> bindings = {};  // In `plans`.
  size_t binding_count = 0;
  bool is_full_of_bindings = false;
  // The binder collects these three.
  std::vector<BoundOp> ops;
  std::vector<Patch> arena_patches;
  std::vector<Patch> signature_patches;
  std::vector<int> temporaries;  // In the order of their Alloc.
  std::vector<int> live;         // Scratch for PlaceTemporaries().
  std::unique_ptr<Operands> operands;
  PlanMemory plans;
  PlanMemory dynamic_plans;
  Block arena;
  Block scratch;
  size_t block_bytes = 0;
  Workspace workspace;
};

inline constexpr int kWorkPerInstruction = 1024;

// What a kernel takes from the instruction budget. Broadcasts let a tiny file
// ask for any amount of work, so instructions alone would not bound the time.
inline uint64_t BudgetCost(Opcode opcode, const Call& call) {
  return static_cast<uint64_t>(
      std::min(TotalWork(RecordOf(opcode), call) / kWorkPerInstruction, 1e18));
}

// Computes a scalar opcode. False on overflow or division by zero.
inline bool Compute(Opcode opcode, int64_t a, int64_t b, int64_t& out) {
  switch (opcode) {
    case Opcode::kAdd:
      return !platform::AddOverflows(a, b, out);
    case Opcode::kMul:
      return !platform::MultiplyOverflows(a, b, out);
    case Opcode::kFloorDiv:
      if (b == 0 || (b == -1 && a == INT64_MIN)) return false;
      out = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      return true;
    case Opcode::kMin:
      out = a < b ? a : b;
      return true;
    case Opcode::kMax:
      out = a < b ? b : a;
      return true;
    case Opcode::kEqual:
      out = a == b ? 1 : 0;
      return true;
    default:
      out = a < b ? 1 : 0;
      return true;
  }
}

// Each fills `error` and returns false.
bool FailArithmetic(Error& error);
bool FailBudget(uint64_t budget, Error& error);
bool FailMemory(bool reserved, Error& error);
bool FailData(const Fault& fault, const Instruction& instruction, Error& error);
// Puts the instruction's source in front of the message.
bool Blame(const Instruction& instruction, Error& error);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_MACHINE_H_
