#include "vm/run/binder.h"

#include <algorithm>

#include "vm/run/pairing.h"

namespace rnnvm::vm {

bool Binder::Bind() {
  if (!BindRange(0, static_cast<int>(program_.instructions.size())))
    return false;
  Add(Kind::kReturn);
  if (!m_.PlaceTemporaries(error_) ||
      !m_.ProvideScratch(scratch_bytes_, error_))
    return false;
  m_.bound = {m_.ops, m_.signature_patches};
  return true;
}

bool Binder::BindRange(int begin, int end) {
  for (int at = begin; at < end; ++at) {
    at_ = at;
    const Instruction& instruction = program_.instructions[at];
    if (merging_loop_ >= 0 && IsMergeable(program_, instruction)) {
      if (!BindMaps(at, end)) return Blame(program_.instructions[at_], error_);
      continue;
    }
    if (instruction.closer >= 0) {
      if (!BindBlock(at)) return false;
    } else if (!BindPlain(instruction)) {
      return Blame(instruction, error_);
    }
    // This op also keeps a layer from being paired, and its loop from fusing.
    if (m_.watcher != nullptr && instruction.layer[0] != '\0')
      Add(Kind::kWatch).instruction = at;
    while (program_.instructions[at].closer >= 0) {
      at = program_.instructions[at].closer;
    }
  }
  return true;
}

bool Binder::BindOptional(int opener) {
  if (BindRange(opener + 1, program_.instructions[opener].closer)) return true;
  if (error_.status != RNNVM_INVALID_INPUT) return false;
  Error* deferred = Keep<Error>();
  if (deferred == nullptr) return false;
  *deferred = error_;
  Add(Kind::kFail).plan = deferred;
  return true;
}

bool Binder::BindBlock(int at) {
  const Instruction& instruction = program_.instructions[at];
  if (instruction.opcode() == Opcode::kIf) return BindIf(at);
  if (instruction.opcode() == Opcode::kLoop) return BindLoop(at);
  const int first = Here();
  if (!BindKernel(instruction)) return Blame(instruction, error_);
  const bool is_dynamic =
      Here() > first && m_.ops.back().kind == Kind::kDynamic;
  if (!is_dynamic) {
    // An empty sequence needs no temporaries, and a reserve may not have
    // provided any.
    const Tensor& x = m_.operands->tensors[recurrence::kX];
    if (x.sizes[0] * x.sizes[1] == 0) return true;
    const bool is_fused = Here() > first;
    if (is_fused)
      return PairLayers(m_, scratch_bytes_, error_) ||
             Blame(instruction, error_);
  }
  if (!BindRange(at + 1, instruction.closer)) return false;
  if (is_dynamic) m_.ops[first].jump = Here();
  return true;
}

bool Binder::BindIf(int at) {
  const int condition = program_.instructions[at].scalars[0];
  const int otherwise = program_.instructions[at].closer;
  if (m_.Known(condition)) {
    const int taken = m_.scalars[condition] != 0 ? at : otherwise;
    m_.path = m_.path * 0x9e3779b97f4a7c15 + taken + 1;
    return BindRange(taken + 1, program_.instructions[taken].closer);
  }
  const int test = Here();
  Add(Kind::kJumpUnless).a = condition;
  if (!BindOptional(at)) return false;
  const int skip = Here();
  Add(Kind::kJump);
  m_.ops[test].jump = Here();
  if (!BindOptional(otherwise)) return false;
  m_.ops[skip].jump = Here();
  return true;
}

void Binder::AddKernel(const Kernel& kernel, BoundOp op) {
  scratch_bytes_ = std::max(scratch_bytes_, kernel.scratch_bytes);
  op.run = kernel.run;
  op.plan = kernel.plan;
  op.kernel_name = kernel.name;
  m_.ops.push_back(op);
}

bool Binder::BindPlain(const Instruction& instruction) {
  const std::span<const int32_t> scalars = instruction.scalars;
  if (instruction.info->group == schema::OpcodeGroup::kScalar) {
    return BindScalar(instruction);
  }
  switch (instruction.opcode()) {
    case Opcode::kAlloc:
    case Opcode::kGrow:
      return BindAlloc(instruction);
    case Opcode::kCheck:
      if (m_.Known(scalars[0]) && m_.scalars[scalars[0]] != 0) return true;
      if (m_.Known(scalars)) return m_.FailCheck(instruction, error_);
      Add(Kind::kCheck).a = scalars[0];
      return true;
    case Opcode::kWhile:
      Add(Kind::kJumpUnless).a = scalars[0];
      m_.ops.back().jump = kLoopExit;
      return true;
    case Opcode::kVariable:
    case Opcode::kAssign:
      Add(Kind::kMove).out = scalars[0];
      m_.ops.back().a = scalars[1];
      return true;
    case Opcode::kReadScalar:
    case Opcode::kWriteScalar:
      return BindScalarAccess(instruction);
    default:
      return BindKernel(instruction);
  }
}

bool Binder::BindScalar(const Instruction& instruction) {
  const int out = instruction.scalars[0];
  const int a = instruction.scalars[1];
  const int b = instruction.scalars[2];
  if (m_.Known(a) && m_.Known(b)) {
    m_.known[out] = 1;
    return Compute(instruction.opcode(), m_.scalars[a], m_.scalars[b],
                   m_.scalars[out]) ||
           FailArithmetic(error_);
  }
  m_.ops.push_back({.kind = Kind::kScalar,
                    .opcode = instruction.opcode(),
                    .instruction = at_,
                    .out = out,
                    .a = a,
                    .b = b});
  return true;
}

bool Binder::BindAlloc(const Instruction& instruction) {
  const auto reg = static_cast<int>(instruction.ints[0]);
  const int count = instruction.scalars[0];
  Slot& slot = m_.slots[reg];
  slot.dynamic = program_.registers[reg].grows || !m_.Known(count);
  if (slot.dynamic) {
    m_.ops.push_back({.kind = Kind::kAlloc,
                      .opcode = instruction.opcode(),
                      .instruction = at_,
                      .out = reg,
                      .a = count});
    return true;
  }
  return m_.SetCount(reg, m_.scalars[count], slot.arena_bytes, error_);
}

bool Binder::ShapesKnown(const Instruction& instruction) const {
  return m_.Known(instruction.scalars) &&
         std::ranges::all_of(instruction.tensors, [&](int view) {
           return view < 0 || (m_.Known(program_.views[view].sizes) &&
                               m_.Known(program_.views[view].strides));
         });
}

bool Binder::BindAddress(const Extent& extent, void*& address) {
  if (!m_.IsPlaced(extent)) {
    Extent* kept = Keep<Extent>();
    if (kept == nullptr) return false;
    *kept = extent;
    Add(Kind::kLocate).plan = kept;
    m_.ops.back().data = &address;
    return true;
  }
  Patch patch = {&address, extent.reg, 0};
  if (!m_.Locate(extent, patch.bytes, error_)) return false;
  const Storage storage = program_.registers[extent.reg].storage;
  if (storage == Storage::kWeight) {
    address = m_.slots[extent.reg].base + patch.bytes;
  } else {
    (storage == Storage::kTemporary ? m_.arena_patches : m_.signature_patches)
        .push_back(patch);
  }
  return true;
}

bool Binder::BindAddresses(const Instruction& instruction, void** data) {
  for (size_t k = 0; k < instruction.tensors.size(); ++k) {
    if (instruction.tensors[k] >= 0 &&
        !BindAddress(m_.operands->extents[k], data[k]))
      return false;
  }
  return true;
}

bool Binder::BindScalarAccess(const Instruction& instruction) {
  const View& view = program_.views[instruction.tensors[0]];
  if (!m_.Known(view.sizes) || !m_.Known(view.strides)) {
    return Fail(error_, RNNVM_INVALID_PROGRAM,
                "a scalar's view depends on data. Compile the model again.");
  }
  void** data = Keep<void*>();
  if (data == nullptr || !m_.Decode(instruction, *m_.operands, error_) ||
      !BindAddresses(instruction, data)) {
    return false;
  }
  const bool reads = instruction.opcode() == Opcode::kReadScalar;
  Add(reads ? Kind::kRead : Kind::kWrite).data = data;
  m_.ops.back().a = instruction.scalars[0];
  return true;
}

bool Binder::BindDynamic() {
  Add(Kind::kDynamic);
  m_.ops.back().jump = Here();
  return true;
}

bool Binder::BindKernel(const Instruction& instruction) {
  if (!ShapesKnown(instruction)) return BindDynamic();
  if (!m_.Decode(instruction, *m_.operands, error_)) return false;
  const Call& call = m_.operands->call;
  const uint64_t budget = m_.options.instruction_budget;
  const uint64_t cost =
      budget == 0 ? 0 : BudgetCost(instruction.opcode(), call);
  // Planning a kernel beyond the budget could itself take too long. It is
  // left to the run, which fails if it gets there.
  if (cost > budget - planned_cost_) return BindDynamic();
  planned_cost_ += cost;
  Kernel kernel;
  if (!m_.Prepare(instruction.opcode(), m_.plans, kernel, error_)) return false;
  if (kernel.run == nullptr) return true;
  void** data = Keep<void*>(instruction.tensors.size());
  if (data == nullptr || !BindAddresses(instruction, data)) return false;
  AddKernel(kernel, {.data = data,
                     .kind = Kind::kKernel,
                     .instruction = at_,
                     .flops = instruction.record().cost(call).flops,
                     .cost = cost});
  return true;
}

bool Machine::BindAnew(Error& error) {
  ops.clear();
  path = 0;
  arena_patches.clear();
  signature_patches.clear();
  plans.Resume(Headroom());
  std::ranges::fill(known, 0);
  std::fill_n(known.begin(), program.preset_scalars(), 1);
  for (Slot& slot : slots) {
    slot.dynamic = false;
    slot.arena_bytes = slot.arena_offset = 0;
  }
  return Binder(*this, error).Bind();
}

}  // namespace rnnvm::vm
