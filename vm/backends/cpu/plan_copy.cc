// Copies, and the gathers and scatters that copy whole slices.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/copy.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::Copier;

bool RunCopy(const void* plan, void* const* data, Workspace& /*workspace*/) {
  (*static_cast<const Copier*>(plan))(data[copy::kOut], data[copy::kIn]);
  return true;
}

bool RunDenseCopy(const void* bytes, void* const* data,
                  Workspace& /*workspace*/) {
  std::memmove(data[copy::kOut], data[copy::kIn],
               *static_cast<const size_t*>(bytes));
  return true;
}

// The positions of the tensor that is indexed, and of the one that is not.
struct Roles {
  int indexed;
  int indices;
  int dense;
};
constexpr Roles kGatherRoles = {gather::kData, gather::kIndices, gather::kOut};
constexpr Roles kScatterRoles = {scatter::kData, scatter::kIndices,
                                 scatter::kUpdates};

struct SlicesPlan {
  enum Strided : uint8_t { kIndices, kDense };

  int element_bytes;
  int depth;
  int64_t index_stride;
  std::array<int64_t, kMaxRank> sizes;  // The indexed tensor's.
  std::array<int64_t, kMaxRank> strides;
  Copier copy;
  kernels::cpu::Loops<2> slices;
};

template <bool kGathers>
bool RunSlices(const void* erased, void* const* data, Workspace& workspace) {
  constexpr Roles kRoles = kGathers ? kGatherRoles : kScatterRoles;
  const auto& plan = *static_cast<const SlicesPlan*>(erased);
  kernels::cpu::Cursor at(plan.slices);
  do {
    const int64_t* indices = static_cast<const int64_t*>(data[kRoles.indices]) +
                             at[SlicesPlan::kIndices];
    int64_t offset = 0;
    for (int axis = 0; axis < plan.depth; ++axis) {
      const int64_t index = indices[axis * plan.index_stride];
      const int64_t size = plan.sizes[axis];
      if (index < -size || index >= size) {
        workspace.fault = {Fault::Kind::kIndex, index, -size, size - 1};
        return false;
      }
      offset += (index < 0 ? index + size : index) * plan.strides[axis];
    }
    void* indexed = static_cast<std::byte*>(data[kRoles.indexed]) +
                    offset * plan.element_bytes;
    void* dense = static_cast<std::byte*>(data[kRoles.dense]) +
                  at[SlicesPlan::kDense] * plan.element_bytes;
    kGathers ? plan.copy(dense, indexed) : plan.copy(indexed, dense);
  } while (at.Next());
  return true;
}

}  // namespace

bool PlanCopy(Planner& planner) {
  const Tensor& out = planner.tensor(copy::kOut);
  const Copier copier(planner.resources().routines(), out,
                      planner.tensor(copy::kIn), out.rank);
  if (!copier.IsOneRun()) return planner.Finish(copier, "copy", RunCopy);
  const size_t bytes = out.Count() * SizeOf(out.dtype);
  return planner.Finish(bytes, "copy", RunDenseCopy);
}

bool PlanGatherOrScatter(Planner& planner) {
  const bool gathers = planner.opcode() == Opcode::kGather;
  if (!gathers && planner.call().ints[scatter::kMode] != scatter::kAssign)
    return planner.FinishWithReference();
  const Roles roles = gathers ? kGatherRoles : kScatterRoles;
  const Tensor& indexed = planner.tensor(roles.indexed);
  const Tensor& indices = planner.tensor(roles.indices);
  const Tensor& dense = planner.tensor(roles.dense);
  const int leading = indices.rank - 1;
  SlicesPlan plan = {
      .element_bytes = SizeOf(indexed.dtype),
      .depth = static_cast<int>(indices.sizes[leading]),
      .index_stride = indices.strides[leading],
      .sizes = indexed.sizes,
      .strides = indexed.strides,
      .copy = {planner.resources().routines(), gathers ? dense : indexed,
               gathers ? indexed : dense, dense.rank - leading}};
  // Not coalesced: where indices repeat, their order decides the result.
  for (int axis = leading - 1; axis >= 0; --axis) {
    plan.slices.Add(
        {indices.sizes[axis], {indices.strides[axis], dense.strides[axis]}});
  }
  return planner.Finish(plan, "slices",
                        gathers ? RunSlices<true> : RunSlices<false>);
}

}  // namespace rnnvm::vm::cpu
