// The records of a recurrent layer, and of the cells that its steps use.

#include "schema/records/rules.h"

namespace rnnvm::schema::records {
namespace {

bool IsValidCell(const Attributes& attributes) {
  const std::span<const int64_t> ints = attributes.ints;
  return IsBelow(ints[cell::kKind], cell::kKindCount) &&
         IsBelow(ints[cell::kReverse], 2) &&
         std::ranges::all_of(ints.subspan(cell::kGate), IsActivation) &&
         attributes.floats[cell::kClip] >= 0;
}

// Whether each tensor is [B, gates * H], where the first is [B, H].
bool HasGates(const Call& call, std::initializer_list<int> counts) {
  const Tensor* tensor = call.tensors.data();
  const auto& sizes = tensor->sizes;
  return std::ranges::all_of(counts, [&](int gates) {
    return Fits(*tensor++, {sizes[0], gates * sizes[1]});
  });
}

bool FitsLengths(const Call& call, int operand) {
  return Fits(call.tensors[operand], {call.tensors[0].sizes[0]}, DType::kI64);
}

bool FitsRnnCell(const Call& call) {
  return call.ints[cell::kKind] == cell::kRnn && HasGates(call, {1, 1, 1});
}

bool FitsLstmCell(const Call& call) {
  return cell::IsLstm(call.ints[cell::kKind]) && HasGates(call, {1, 1, 4, 4}) &&
         Fits(call.tensors[lstm_cell::kPeepholes],
              {3, call.tensors[0].sizes[1]}) &&
         FitsLengths(call, lstm_cell::kLengths);
}

bool FitsGruReset(const Call& call) {
  return call.ints[cell::kKind] == cell::kGruResetBefore &&
         HasGates(call, {1, 3, 2, 1});
}

bool FitsGruCell(const Call& call) {
  const int64_t kind = call.ints[cell::kKind];
  return cell::InfoOf(kind).opcode == Opcode::kGruCell &&
         HasGates(call, {1, 3, cell::HiddenGateCount(kind), 1, 1}) &&
         call.tensors[gru_cell::kCandidate].present ==
             (kind == cell::kGruResetBefore);
}

bool FitsAdvance(const Call& call) {
  return HasGates(call, {1, 1, 1}) && FitsLengths(call, advance::kLengths);
}

constexpr Record Cell(const char* summary, const char* tensors,
                      const char* scalars,
                      bool (*has_valid_shapes)(const Call&)) {
  return {/*since=*/1,
          summary,
          tensors,
          scalars,
          cell::kIntCount,
          cell::kFloatCount,
          IsValidCell,
          has_valid_shapes,
          NoWeights,
          NoArithmetic,
          NeverFails,
          MixesLast<kWhole>,
          /*takes_any_rank=*/false,
          Layout::kRowMajor};
}

bool FitsLayerWeights(const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  const int64_t kind = call.ints[cell::kKind];
  const int64_t gates = t[recurrence::kW].sizes[1];
  const int64_t hidden = gates / cell::GateCount(kind);
  const int64_t width = t[recurrence::kR].sizes[0];
  const int64_t columns = cell::HiddenGateCount(kind) * hidden;
  const auto is_matrix = [&](int k, int scale, int64_t rows, int64_t count) {
    return IsWeightMatrix(t[k], t[scale]) &&
           Fits(t[k], {rows, count}, t[k].dtype);
  };
  const bool projects =
      cell::IsLstm(kind) && t[recurrence::kProjection].present;
  return gates == hidden * cell::GateCount(kind) &&
         (projects || width == hidden) &&
         t[recurrence::kProjection].present ==
             (projects || kind == cell::kGruResetBefore) &&
         t[recurrence::kC].present == cell::IsLstm(kind) &&
         (cell::IsLstm(kind) || !t[recurrence::kPeepholes].present) &&
         is_matrix(recurrence::kW, recurrence::kWScale,
                   t[recurrence::kW].sizes[0], gates) &&
         is_matrix(recurrence::kR, recurrence::kRScale, width, columns) &&
         is_matrix(recurrence::kProjection, recurrence::kProjectionScale,
                   hidden, width) &&
         Fits(t[recurrence::kInputBias], {gates}) &&
         Fits(t[recurrence::kHiddenBias], {columns}) &&
         Fits(t[recurrence::kPeepholes], {3, hidden});
}

bool FitsRecurrence(const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  const int64_t steps = t[recurrence::kX].sizes[0];
  const int64_t batch = t[recurrence::kX].sizes[1];
  const int64_t width = t[recurrence::kR].sizes[0];
  const int64_t hidden =
      t[recurrence::kW].sizes[1] / cell::GateCount(call.ints[cell::kKind]);
  return FitsLayerWeights(call) &&
         Fits(t[recurrence::kX], {steps, batch, t[recurrence::kW].sizes[0]}) &&
         Fits(t[recurrence::kH], {batch, width}) &&
         Fits(t[recurrence::kC], {batch, hidden}) &&
         Fits(t[recurrence::kY], {steps, batch, width}) &&
         FitsLengths(call, recurrence::kLengths);
}

Cost RecurrenceCost(const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  return {2 *
          static_cast<double>(t[recurrence::kX].sizes[0] *
                              t[recurrence::kX].sizes[1]) *
          (Count(t[recurrence::kW]) + Count(t[recurrence::kR]) +
           Count(t[recurrence::kProjection]))};
}

}  // namespace

constinit const Record kRecurrence = {
    .since = 1,
    .summary = "Describes the steps up to End as one layer",
    .tensors = "uUWrrrRRRRRRRR",
    .scalars = "",
    .ints = cell::kIntCount,
    .floats = cell::kFloatCount,
    .has_valid_attributes = IsValidCell,
    .has_valid_shapes = FitsRecurrence,
    .has_packable_weights = FitsLayerWeights,
    .cost = RecurrenceCost,
    .can_fail = NeverFails,
    .mixed_axes = MixesLast<kWhole>,
    .takes_any_rank = false,
    .layout = Layout::kLikeInputRows};

constinit const Record kRnnCell = Cell("Gate arithmetic of a plain RNN", "wrr",
                                       "", FitsRnnCell),
                       kLstmCell = Cell("Gate arithmetic of an LSTM", "wurrRR",
                                        "r", FitsLstmCell),
                       kGruReset = Cell("A GRU's state times its reset gate",
                                        "wrrr", "", FitsGruReset),
                       kGruCell = Cell("Gate arithmetic of a GRU", "wrrrR", "",
                                       FitsGruCell),
                       kAdvance = Cell("Stores a step's result in live rows",
                                       "uWrR", "r", FitsAdvance);

}  // namespace rnnvm::schema::records
