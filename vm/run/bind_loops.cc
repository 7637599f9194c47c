// Binds loops, and fuses those that the loader found fit for it.

#include <algorithm>
#include <optional>
#include <span>

#include "vm/run/binder.h"

namespace rnnvm::vm {

bool Binder::BindLoop(int at) {
  const Instruction& loop = program_.instructions[at];
  if (m_.Known(loop.scalars[1]) && m_.scalars[loop.scalars[1]] <= 0)
    return true;
  const int start = Here();
  BoundOp op = {.kind = Kind::kLoopStart,
                .down = loop.ints[0] != 0,
                .instruction = at,
                .out = loop.scalars[0],
                .a = loop.scalars[1],
                .b = program_.scalar_count + at};
  m_.ops.push_back(op);
  const bool fuses = loop.obstacle == nullptr && m_.watcher == nullptr;
  merging_loop_ = fuses && m_.backend->MergesMaps() ? at : -1;
  merged_ = {};
  if (!BindOptional(at) || (fuses && !Fuse(start))) return false;
  merging_loop_ = -1;
  op.kind = Kind::kLoopNext;
  op.jump = start + 1;
  m_.ops.push_back(op);
  m_.ops[start].jump = Here();
  for (int k = start; k < Here(); ++k) {
    if (m_.ops[k].jump == kLoopExit) m_.ops[k].jump = Here();
  }
  return true;
}

bool Binder::Fuse(int start) {
  const std::span<BoundOp> body = std::span(m_.ops).subspan(start + 1);
  const auto count = [&](Kind kind) {
    return static_cast<size_t>(std::ranges::count(body, kind, &BoundOp::kind));
  };
  const size_t kernels = count(Kind::kKernel);
  const size_t addresses = count(Kind::kLocate);
  if (kernels + addresses + count(Kind::kScalar) < body.size()) return true;
  auto* fused = Keep<FusedLoop>();
  auto* moving = Keep<FusedLoop::Moving>(addresses);
  auto* strides =
      Keep<int64_t>(std::max<size_t>(addresses, MapGroup::kMostTensors));
  auto* held = Keep<BoundOp>(kernels);
  if (fused == nullptr || moving == nullptr || strides == nullptr ||
      held == nullptr)
    return false;
  const auto is_kernel = [](const BoundOp& op) {
    return op.kind == Kind::kKernel;
  };
  std::ranges::copy_if(body, held, is_kernel);
  std::copy_n(held, kernels,
              std::remove_if(body.begin(), body.end(), is_kernel));
  *fused = {static_cast<int>(body.size() - kernels), {moving, addresses}};
  if (kernels == 1 && merged_.sweep != nullptr) {
    constexpr int64_t kElementsBetweenPolls = 1 << 22;
    fused->sweep = merged_.sweep;
    fused->strides = strides;
    fused->steps_between_polls = kElementsBetweenPolls / merged_elements_ + 1;
  }
  for (const BoundOp& op : body) {
    if (op.kind != Kind::kLocate) continue;
    *moving++ = {op.data, fused->sweep != nullptr
                              ? strides + (op.data - held[0].data)
                              : strides++};
  }
  m_.ops[start].kind = Kind::kFusedLoop;
  m_.ops[start].plan = fused;
  return true;
}

int Binder::LastMergeable(int at, int end) {
  constexpr int kLongestRun = 256;
  int last = at;
  for (int next = at; next < std::min(end, at + kLongestRun); ++next) {
    const Instruction& instruction = program_.instructions[next];
    if (IsMergeable(program_, instruction)) {
      last = next;
    } else if (instruction.opcode() != Opcode::kAlloc &&
               instruction.info->group != schema::OpcodeGroup::kScalar) {
      break;
    }
  }
  for (int next = at; next <= last; ++next) {
    for (const int view : program_.instructions[next].tensors) {
      int& kept_until = m_.slots[program_.views[view].reg].kept_until;
      kept_until = std::max(kept_until, last);
    }
  }
  return last;
}

bool Binder::BindMaps(int& at, int end) {
  std::optional<MapMerger> merger(m_);
  BoundOp op = {.kind = Kind::kKernel, .instruction = at};
  for (const int last = LastMergeable(at, end);; ++at) {
    const Instruction& instruction = program_.instructions[at_ = at];
    if (!IsMergeable(program_, instruction)) {
      if (!BindPlain(instruction)) return false;
      continue;
    }
    if (!m_.Decode(instruction, *m_.operands, error_)) return false;
    bool joins = merger->Add(instruction, *m_.operands);
    if (!joins && !merger->empty()) {
      if (!BindGroup(*merger, at - 1, op)) return false;
      joins = merger.emplace(m_).Add(instruction, *m_.operands);
      op = {.kind = Kind::kKernel, .instruction = at};
    }
    if (joins) {
      op.flops += instruction.record().cost(m_.operands->call).flops;
      op.cost += BudgetCost(instruction.opcode(), m_.operands->call);
    } else if (!BindKernel(instruction)) {
      return false;
    }
    if (at == last) return merger->empty() || BindGroup(*merger, at, op);
  }
}

bool Binder::BindGroup(const MapMerger& merger, int last, BoundOp op) {
  const MapGroup group = merger.Finish(merging_loop_, last);
  if (!m_.backend->PrepareMaps(group, m_.plans, merged_, error_))
    return m_.FailToPrepare(m_.plans, error_);
  merged_elements_ = group.tensors[0].Count();
  op.data = Keep<void*>(group.tensors.size());
  if (op.data == nullptr) return false;
  for (size_t k = 0; k < group.tensors.size(); ++k) {
    if (!BindAddress(merger.extents()[k], op.data[k])) return false;
  }
  AddKernel(merged_, op);
  return true;
}

}  // namespace rnnvm::vm
