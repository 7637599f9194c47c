// An integer Map: one op at a time, over blocks of 64-bit values.

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/reference/element.h"
#include "schema/map_code.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

constexpr int kIntegerTensors = 1 + MapCode::kMaxInputs;
constexpr int64_t kIntegerBlock = 128;
using IntegerBlock = std::array<int64_t, kIntegerBlock>;

struct IntegerMapPlan {
  Call attributes;
  size_t tensor_count;
  std::array<DType, kIntegerTensors> dtypes;
  kernels::cpu::Axis<kIntegerTensors> line;
  kernels::cpu::Loops<kIntegerTensors> outer;
  kernels::cpu::Area<IntegerBlock> slots;
};

// False on a division by zero.
template <Function kFunction>
[[gnu::flatten]] bool ApplyToBlock(const MapOp& op, const IntegerBlock* slots,
                                   int64_t count, int64_t* __restrict out) {
  if constexpr (InfoOf(kFunction).on_integers) {
    const auto [a, b, c] = op.slots;
    for (int64_t i = 0; i < count; ++i) {
      if (kernels::DividesByZero(kFunction, slots[b][i])) return false;
      out[i] = kernels::Apply(kFunction, slots[a][i], slots[b][i], slots[c][i]);
    }
  }
  return true;
}

#define X(name, ...) ApplyToBlock<Function::k##name>,
constexpr std::array kBlockFunctions = {RNNVM_MAP_FUNCTIONS(X)};
#undef X

template <typename Out, typename In>
void ConvertLine(Out* out, int64_t out_stride, const In* in, int64_t in_stride,
                 int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    out[i * out_stride] = kernels::Cast<Out>(in[i * in_stride]);
}

bool RunIntegerMap(const void* erased, void* const* data,
                   Workspace& workspace) {
  const auto& plan = *static_cast<const IntegerMapPlan*>(erased);
  const MapCode code(plan.attributes);
  IntegerBlock* const slots = plan.slots.In(workspace.scratch);
  kernels::cpu::Cursor at(plan.outer);
  do {
    for (int64_t first = 0; first < plan.line.size; first += kIntegerBlock) {
      const int64_t count = std::min(kIntegerBlock, plan.line.size - first);
      const auto with_line = [&](int k, const auto& visit) {
        const int64_t stride = plan.line.strides[k];
        kernels::WithElementType(plan.dtypes[k], [&]<typename T>(T) {
          visit(static_cast<T*>(data[k]) + at[k] + first * stride, stride);
        });
      };
      IntegerBlock* next = slots;
      for (int k = map::kFirstInput; k < plan.tensor_count; ++k, ++next) {
        with_line(k, [&](const auto* in, int64_t stride) {
          ConvertLine(next->data(), 1, in, stride, count);
        });
      }
      for (size_t i = 0; i < code.size(); ++i, ++next) {
        const MapOp op = code[i];
        if (op.function == Function::kConstant) {
          std::fill_n(next->begin(), count, code.ValueOf<int64_t>(op));
        } else if (!kBlockFunctions[static_cast<int>(op.function)](
                       op, slots, count, next->data())) {
          workspace.fault = {.kind = Fault::Kind::kDivisionByZero};
          return false;
        }
      }
      with_line(map::kOut, [&](auto* out, int64_t stride) {
        ConvertLine(out, stride, next[-1].data(), 1, count);
      });
    }
  } while (at.Next());
  return true;
}

}  // namespace

bool PlanIntegerMap(Planner& planner) {
  const std::span<const Tensor> tensors = planner.call().tensors;
  IntegerMapPlan plan = {.attributes = {.ints = planner.call().ints},
                         .tensor_count = tensors.size(),
                         .outer = kernels::cpu::LoopsOver<kIntegerTensors>(
                             tensors, tensors[map::kOut].rank)};
  std::ranges::transform(tensors, plan.dtypes.begin(), &Tensor::dtype);
  constexpr int64_t kLongLine = 16;
  plan.line = plan.outer.Take(
      plan.outer.axes[0].size >= kLongLine ? 0 : plan.outer.Longest());
  plan.slots = planner.scratch().Add<IntegerBlock>(
      tensors.size() + MapCode(planner.call()).size());
  return planner.Finish(plan, "integer map", RunIntegerMap);
}

}  // namespace rnnvm::vm::cpu
