#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/map.h"
#include "schema/map_code.h"
#include "vm/backends/cpu/planner.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::kMapTensors;
using kernels::cpu::MapPlan;
using kernels::cpu::Strip;
using MapLoops = kernels::cpu::Loops<kMapTensors>;

struct alignas(64) Constant {
  std::array<float, kernels::cpu::kMaxLanes> lanes;
};

// Picks the axis to vectorise: the one with the lowest cost per element.
int ChooseColumns(const MapLoops& loops, size_t tensors, size_t ops,
                  int lanes) {
  constexpr double kRowCost = 2;  // In units of one op on one vector.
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
  explicit MapPlanner(Planner& planner)
      : planner_(planner),
        tensors_(planner.call().tensors),
        code_(planner.call()),
        op_count_(code_.size()),
        operands_(planner.New<MapPlan::Operand>(tensors_.size())),
        ops_(planner.New<MapPlan::Op>(op_count_ + 1)) {
    plan_.addresses = planner.New<float*>(tensors_.size() + op_count_);
  }

  bool Plan() {
    if (operands_ == nullptr || ops_ == nullptr || plan_.addresses == nullptr)
      return planner_.FailForMemory();
    ChooseAxes();
    ChooseBlocks();
    for (size_t i = 0; i < tensors_.size(); ++i) PlaceOperand(i);
    AddOps();
    return planner_.Finish(plan_, "map");
  }

 private:
  void ChooseAxes() {
    MapLoops loops = kernels::cpu::LoopsOver<kMapTensors>(
        tensors_, tensors_[map::kOut].rank);
    const auto columns =
        loops.Take(ChooseColumns(loops, tensors_.size(), op_count_ + 1,
                                 planner_.resources().routines().lanes));
    const auto rows = loops.Take(loops.Longest());
    plan_.routines = &planner_.resources().RoutinesFor(columns.size);
    plan_.rows = rows.size;
    plan_.columns = columns.size;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      MapPlan::Operand& operand = operands_[i];
      operand = {.dtype = tensors_[i].dtype,
                 .row_stride = rows.strides[i],
                 .column_stride = columns.size == 1 ? 1 : columns.strides[i]};
      operand.direct =
          operand.dtype == DType::kF32 && operand.column_stride == 1;
    }
    plan_.operands = {operands_, tensors_.size()};
    if (loops.rank == 0) return;
    MapLoops* outer = planner_.New<MapLoops>();
    if (outer != nullptr) *outer = loops;
    plan_.outer = outer;
  }

  void ChooseBlocks() {
    // The blocks of all slots together fit the first-level cache.
    constexpr int64_t kCachedFloats = 6144;
    constexpr int64_t kLanes = kernels::cpu::kMaxLanes;
    const int64_t floats = kCachedFloats /
                           static_cast<int64_t>(tensors_.size() + op_count_) /
                           kLanes * kLanes;
    plan_.block_columns = std::min(plan_.columns, floats);
    buffer_stride_ =
        kernels::cpu::RoundUp(plan_.block_columns, plan_.routines->lanes);
    plan_.block_rows = std::min(plan_.rows, floats / buffer_stride_);
    plan_.single_block = plan_.outer == nullptr &&
                         plan_.block_rows == plan_.rows &&
                         plan_.block_columns == plan_.columns;
  }

  Strip Buffer(uint8_t slot) const {
    return {.stride = buffer_stride_, .slot = slot, .padded = true};
  }
  kernels::cpu::Area<float> AddBuffer() {
    return planner_.scratch().Add<float>(buffer_stride_, plan_.block_rows);
  }

  void PlaceOperand(uint8_t slot) {
    MapPlan::Operand& operand = operands_[slot];
    Strip& strip = operand.strip;
    strip = operand.direct ? Strip{operand.row_stride, slot} : Buffer(slot);
    if (!operand.direct) operand.buffer = AddBuffer();
    if (slot != map::kOut) {
      if (operand.column_stride == 0)
        strip = {
            .stride = plan_.routines->lanes, .slot = slot, .repeats = true};
      if (operand.row_stride == 0) strip.stride = 0;
    }
    strips_[slot] = strip;
  }

  void AddConstant(uint8_t slot, float value) {
    strips_[slot] = {.slot = slot, .repeats = true};
    auto* constant = planner_.New<Constant>();
    if (constant == nullptr) return;
    constant->lanes.fill(value);
    plan_.addresses[slot] = constant->lanes.data();
  }

  // Only constants have an address before a run.
  bool IsConstant(const Strip& strip, float value) const {
    return plan_.addresses[strip.slot] != nullptr &&
           *plan_.addresses[strip.slot] == value;
  }

  void AddOps() {
    // The bytecode numbers its slots from the first input.
    auto slot = static_cast<uint8_t>(tensors_.size() - 1);
    size_t count = 0;
    for (size_t i = 0; i < op_count_; ++i) {
      const MapOp encoded = code_[i];
      Function function = encoded.function;
      ++slot;
      if (function == Function::kConstant) {
        AddConstant(slot, code_.ValueOf<float>(encoded));
        continue;
      }
      MapPlan::Op& op = ops_[count++];
      for (int k = 1; k <= InfoOf(function).operands; ++k)
        op.strips[k] = strips_[encoded.slots[k - 1] + map::kFirstInput];
      if (function == Function::kPow && IsConstant(op.strips[2], 2)) {
        function = Function::kMul;
        op.strips[2] = op.strips[1];
      }
      op.function = plan_.routines->map_routine(function);
      if (i + 1 == op_count_) {
        op.strips[0] = strips_[map::kOut];
        plan_.ops = {ops_, count};
        return;
      }
      op.strips[0] = strips_[slot] = Buffer(slot);
      op.buffer = AddBuffer();
    }
    // The result is an input or a constant.
    ops_[0] = {plan_.routines->map_routine(Function::kConstant),
               {strips_[map::kOut], strips_[slot]}};
    plan_.ops = {ops_, 1};
  }

  Planner& planner_;
  std::span<const Tensor> tensors_;
  MapCode code_;
  size_t op_count_;
  MapPlan::Operand* operands_;
  MapPlan::Op* ops_;
  MapPlan plan_;
  std::array<Strip, kMapTensors + MapCode::kMaxOps> strips_;
  int64_t buffer_stride_ = 0;
};

}  // namespace

bool PlanMap(Planner& planner) {
  const Domain domain = MapCode(planner.call()).domain();
  if (domain == Domain::kInteger) return PlanIntegerMap(planner);
  return domain == Domain::kFloat ? MapPlanner(planner).Plan()
                                  : planner.FinishWithReference();
}

}  // namespace rnnvm::vm::cpu
