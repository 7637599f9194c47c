// Lays out a float Map, or a group of them, in blocks and lines.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/map.h"
#include "vm/backends/cpu/map_compiler.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::kAccumulatorVectors;
using kernels::cpu::kMapTensors;
using kernels::cpu::MapAction;
using kernels::cpu::MapPlan;
using MapLoops = kernels::cpu::Loops<kMapTensors>;

static_assert(MapGroup::kMostTensors == kMapTensors);

// Picks the axis to vectorise: the one with the lowest cost per element.
int ChooseColumns(const MapLoops& loops, size_t tensors, size_t ops,
                  int lanes) {
  constexpr double kRowCost = 1;  // In units of one op on one vector.
  constexpr double kGatherCost = 0.5;
  int best = -1;
  double lowest = 0;
  for (int i = 0; i < loops.rank; ++i) {
    const auto& axis = loops.axes[i];
    const auto vectors =
        static_cast<double>(kernels::cpu::DivideUp(axis.size, lanes));
    double cost = static_cast<double>(ops) * (vectors + kRowCost) /
                  static_cast<double>(axis.size);
    for (size_t k = 0; k < tensors; ++k)
      cost += axis.strides[k] == 0 || axis.strides[k] == 1 ? 0 : kGatherCost;
    if (best < 0 || cost < lowest) {
      best = i;
      lowest = cost;
    }
  }
  return best;
}

class MapPlanner {
 public:
  MapPlanner(Planner& planner, const MapGroup& group)
      : planner_(planner),
        group_(group),
        operands_(planner.New<MapPlan::Operand>(group.tensors.size())),
        line_strides_(planner.New<int64_t>(group.tensors.size())) {
    size_t actions = 1;
    for (const MapGroup::Member& member : group.members) {
      op_count_ += member.OpCount();
      most_ops_ = std::max(most_ops_, member.OpCount());
      actions += MapCompiler::MostActions(member);
    }
    actions_ = planner.New<MapAction>(actions);
    plan_.constants = planner.New<float>(op_count_ + 1);
  }

  bool Plan(bool may_sweep) {
    if (operands_ == nullptr || line_strides_ == nullptr ||
        actions_ == nullptr || plan_.constants == nullptr)
      return planner_.FailForMemory();
    const size_t count = group_.tensors.size();
    plan_.operands = {operands_, count};
    FindUses();
    ChooseAxes();
    ChooseBlocks();
    std::array<MapAction, kMapTensors> places;
    for (size_t k = 0; k < count; ++k) places[k] = Place(k);
    plan_.spills = part_.Add<float>(kAccumulatorVectors * lanes(),
                                    internal_count_ + most_ops_);
    MapCompiler compiler(places, lanes(), internal_count_, actions_,
                         plan_.constants);
    for (const MapGroup::Member& member : group_.members) compiler.Add(member);
    compiler.Finish();
    plan_.program.actions = actions_;
    plan_.program.tensors = static_cast<int>(count);
    plan_.program.line_strides = line_strides_;
    if (may_sweep && plan_.outer == nullptr) {
      plan_.team =
          planner_.resources().TeamOf(static_cast<int>(std::clamp<int64_t>(
              plan_.rows * plan_.columns / (kAccumulatorVectors * lanes()), 1,
              planner_.resources().threads())));
    }
    plan_.part_bytes = part_.bytes();
    int parts = plan_.team.parts;
    if (planner_.resources().reserved()) {
      // Smaller shapes may choose other axes, and so need buffers or threads.
      constexpr int kRoundedRows = kAccumulatorVectors * kAccumulatorVectors;
      part_.Add<float>(kCachedFloats + count * kRoundedRows * lanes());
      if (may_sweep) parts = planner_.resources().threads();
    }
    planner_.scratch().Add<std::byte>(part_.bytes(), parts);
    return planner_.Finish(plan_, group_.members.size() > 1 ? "maps" : "map");
  }

 private:
  static constexpr int64_t kCachedFloats = 6144;

  int lanes() const { return plan_.routines->lanes; }

  void FindUses() {
    for (const MapGroup::Member& member : group_.members) {
      for (int k = map::kFirstInput; k < member.operand_count; ++k) {
        MapPlan::Operand& input = operands_[member.operands[k]];
        input.is_read = input.is_read || !input.is_written;
      }
      operands_[member.operands[map::kOut]].is_written = true;
    }
  }

  // Such a value lives in the accumulator or among the spills.
  bool IsInternal(size_t k) const {
    return (group_.unread_after >> k & 1) != 0 && !operands_[k].is_read;
  }

  void ChooseAxes() {
    // What is not stored has no say in the order of the loops.
    MapLoops loops;
    int leader = -1;
    for (int axis = group_.tensors[0].rank - 1; axis >= 0; --axis) {
      kernels::cpu::Axis<kMapTensors> entry = {group_.tensors[0].sizes[axis]};
      for (size_t k = 0; k < group_.tensors.size(); ++k) {
        if (IsInternal(k)) continue;
        entry.strides[k] = group_.tensors[k].strides[axis];
        if (leader < 0 && operands_[k].is_written) leader = static_cast<int>(k);
      }
      loops.Add(entry);
    }
    loops.Coalesce(std::max(leader, 0));
    const auto columns =
        loops.Take(ChooseColumns(loops, group_.tensors.size(), op_count_ + 1,
                                 planner_.resources().routines().lanes));
    const auto rows = loops.Take(loops.Longest());
    plan_.routines = &planner_.resources().RoutinesFor(columns.size);
    plan_.rows = rows.size;
    plan_.columns = columns.size;
    plan_.program.runs_down =
        columns.size < kAccumulatorVectors * lanes() &&
        rows.size > kernels::cpu::DivideUp(columns.size, lanes());
    for (size_t k = 0; k < group_.tensors.size(); ++k) {
      MapPlan::Operand& operand = operands_[k];
      operand.dtype = group_.tensors[k].dtype;
      operand.row_stride = rows.strides[k];
      operand.column_stride = columns.size == 1 ? 1 : columns.strides[k];
      const bool splats = operand.column_stride == 0 && !operand.is_written;
      operand.is_buffered =
          !IsInternal(k) && (operand.dtype != DType::kF32 ||
                             (operand.column_stride != 1 && !splats));
    }
    if (loops.rank == 0) return;
    MapLoops* outer = planner_.New<MapLoops>();
    if (outer != nullptr) *outer = loops;
    plan_.outer = outer;
  }

  // Buffers, and the rows that a line runs down, stay in the first-level cache.
  void ChooseBlocks() {
    constexpr int64_t kGranule = kAccumulatorVectors * kernels::cpu::kMaxLanes;
    plan_.block_rows = plan_.rows;
    plan_.block_columns = plan_.columns;
    const bool buffers =
        std::ranges::any_of(plan_.operands, &MapPlan::Operand::is_buffered);
    if (buffers || plan_.program.runs_down) {
      const int64_t floats =
          kCachedFloats / std::ssize(plan_.operands) / kGranule * kGranule;
      plan_.block_columns = std::min(plan_.columns, floats);
      const int64_t rows = floats / BufferStride();
      const int64_t granule = plan_.program.runs_down ? kAccumulatorVectors : 1;
      // One strip that covers the rows passes over them only once.
      const bool is_one_strip = plan_.columns == lanes() ||
                                plan_.columns == 2 * lanes() ||
                                plan_.columns == 4 * lanes();
      if (buffers || !is_one_strip)
        plan_.block_rows =
            std::min(plan_.rows, kernels::cpu::RoundUp(rows, granule));
    }
    plan_.is_one_direct_block = !buffers && plan_.block_rows == plan_.rows;
  }

  int64_t BufferStride() const {
    return kernels::cpu::RoundUp(plan_.block_columns, lanes());
  }

  MapAction Place(size_t k) {
    MapPlan::Operand& operand = operands_[k];
    if (IsInternal(k)) {
      operand.is_written = false;
      operand.column_stride = 0;
      return MapCompiler::SpillPlace(internal_count_++, lanes());
    }
    const bool splats = operand.column_stride == 0 && !operand.is_written;
    int64_t down = operand.row_stride;
    if (operand.is_buffered) {
      operand.buffer = part_.Add<float>(BufferStride(), plan_.block_rows);
      down = operand.buffer_stride =
          down == 0 && !operand.is_written ? 0 : BufferStride();
    }
    const int64_t across = splats ? 0 : lanes();
    line_strides_[k] = plan_.program.runs_down ? across : down;
    return {.advance = plan_.program.runs_down ? down : across,
            .slot = static_cast<uint8_t>(k),
            .splats = splats};
  }

  Planner& planner_;
  const MapGroup& group_;
  MapPlan::Operand* operands_;
  int64_t* line_strides_;
  MapAction* actions_ = nullptr;
  size_t op_count_ = 0;
  size_t most_ops_ = 0;
  int internal_count_ = 0;
  kernels::cpu::ScratchLayout part_;
  MapPlan plan_;
};

}  // namespace

bool PlanMap(Planner& planner) {
  const Call& call = planner.call();
  const Domain domain = MapCode(call).domain();
  if (domain == Domain::kInteger) return PlanIntegerMap(planner);
  if (domain != Domain::kFloat) return planner.FinishWithReference();
  MapGroup::Member member = {call.ints, call.floats};
  for (uint8_t& k = member.operand_count; k < call.tensors.size(); ++k)
    member.operands[k] = k;
  return MapPlanner(planner, {call.tensors, {&member, 1}}).Plan(false);
}

bool PlanMapGroup(Planner& planner, const MapGroup& group) {
  return MapPlanner(planner, group).Plan(true);
}

}  // namespace rnnvm::vm::cpu
