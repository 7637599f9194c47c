// The binder evaluates whatever depends only on the input shapes, and leaves a
// list of bound ops for the rest.

#ifndef RNNVM_VM_RUN_BINDER_H_
#define RNNVM_VM_RUN_BINDER_H_

#include <cstddef>
#include <cstdint>

#include "vm/run/machine.h"
#include "vm/run/map_merger.h"

namespace rnnvm::vm {

class Binder {
 public:
  Binder(Machine& machine, Error& error)
      : m_(machine), program_(machine.program), error_(error) {}

  bool Bind();

 private:
  using Kind = BoundOp::Kind;

  int Here() const { return static_cast<int>(m_.ops.size()); }

  BoundOp& Add(Kind kind) {
    return m_.ops.emplace_back(BoundOp{.kind = kind, .instruction = at_});
  }

  template <typename T>
  T* Keep(size_t count = 1) {
    T* kept = m_.plans.New<T>(count);
    if (kept == nullptr) m_.FailPlanMemory(m_.plans, error_);
    return kept;
  }

  bool BindRange(int begin, int end);
  // Binds a block that may never run. If the shapes do not fit it, it fails
  // only when entered.
  bool BindOptional(int opener);
  bool BindBlock(int at);
  bool BindIf(int at);
  void AddKernel(const Kernel& kernel, BoundOp op);
  bool BindPlain(const Instruction& instruction);
  bool BindScalar(const Instruction& instruction);
  bool BindAlloc(const Instruction& instruction);
  bool ShapesKnown(const Instruction& instruction) const;
  // Arranges for `address` to be that of the view.
  bool BindAddress(const Extent& extent, void*& address);
  // The same for each decoded operand.
  bool BindAddresses(const Instruction& instruction, void** data);
  bool BindScalarAccess(const Instruction& instruction);
  bool BindDynamic();
  // Adds no op if the back end has no kernel.
  bool BindKernel(const Instruction& instruction);

  // In bind_loops.cc.
  bool BindLoop(int at);
  // Turns the loop whose ops begin at `start` into a FusedLoop, unless one of
  // them fails or is bound while running.
  bool Fuse(int start);
  // The last of the mergeable instructions that follow one another from `at`.
  // Their registers keep their rooms until then, whatever the shapes let merge,
  // so that smaller shapes fit a reserve.
  int LastMergeable(int at, int end);
  // Binds those instructions in as few kernels as may be, and leaves `at` on
  // the last.
  [[gnu::noinline]] bool BindMaps(int& at, int end);
  bool BindGroup(const MapMerger& merger, int last, BoundOp op);

  static constexpr int kLoopExit = -1;

  Machine& m_;
  const Program& program_;
  Error& error_;
  int at_ = 0;
  size_t scratch_bytes_ = 0;
  uint64_t planned_cost_ = 0;
  int merging_loop_ = -1;  // The loop whose Maps are being merged.
  Kernel merged_;          // Its latest group.
  int64_t merged_elements_ = 0;
};

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_RUN_BINDER_H_
