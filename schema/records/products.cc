// The records of matrix products, convolutions and pools.

#include "schema/records/rules.h"

namespace rnnvm::schema::records {
namespace {

bool HasActivation(const Attributes& attributes) {
  return IsActivation(attributes.ints[matmul::kActivation]);
}

bool FitsMatMul(const Call& call) {
  const Tensor& out = call.tensors[matmul::kOut];
  const Tensor& a = call.tensors[matmul::kA];
  const Tensor& b = call.tensors[matmul::kB];
  const Tensor& addend = call.tensors[matmul::kAddend];
  return IsF32(out) && IsF32(a) &&
         IsWeightMatrix(b, call.tensors[matmul::kScale]) &&
         SameLeading(out, a, 1) && SameLeading(out, b, 2) &&
         Last(a) == Last(b, 2) && Last(out) == Last(b) &&
         Fits(call.tensors[matmul::kBias], {Last(out)}) &&
         (!addend.present || Alike(addend, out));
}

bool HasConstantFactor(const Call& call) {
  const Tensor& a = call.tensors[matmul::kA];
  const Tensor& b = call.tensors[matmul::kB];
  const Tensor& bias = call.tensors[matmul::kBias];
  if (!b.constant) return a.constant && a.rank >= 2 && IsF32(a);
  return b.rank >= 2 && IsWeightMatrix(b, call.tensors[matmul::kScale]) &&
         (!bias.constant || Fits(bias, {Last(b)}));
}

Cost MatMulCost(const Call& call) {
  return {2 * Count(call.tensors[matmul::kOut]) *
          static_cast<double>(Last(call.tensors[matmul::kA]))};
}

int MatMulAxes(int operand, int rank, int /*output_rank*/) {
  if (operand == matmul::kA) return 1;
  if (operand == matmul::kAddend) return 0;
  return operand == matmul::kB && rank > 2 ? 2 : kWhole;
}

bool IsPositiveSize(int64_t number) {
  return number >= 1 && number <= kMaxSize;
}

bool FitsWindow(const Call& call) {
  const Tensor& out = call.tensors[0];
  const Tensor& in = call.tensors[1];
  const auto is_pad = [](int64_t pad) {
    return pad >= -kMaxSize && pad <= kMaxSize;
  };
  return std::ranges::all_of(call.scalars.first(window::kPadTop),
                             IsPositiveSize) &&
         std::ranges::all_of(call.scalars.subspan(window::kPadTop), is_pad) &&
         IsF32(out) && IsF32(in) && out.rank == 4 && in.rank == 4 &&
         out.sizes[0] == in.sizes[0];
}

bool IsValidConv(const Attributes& attributes) {
  return IsActivation(attributes.ints[conv::kActivation]) &&
         IsPositiveSize(attributes.ints[conv::kGroups]);
}

// The weights have a filter for each channel of the operand `kFiltered`: the
// output of a convolution, or the input of a transposed one.
template <int kFiltered>
bool FitsConv(const Call& call) {
  const Tensor& weights = call.tensors[conv::kWeights];
  const Tensor& other =
      call.tensors[kFiltered == conv::kOut ? conv::kIn : conv::kOut];
  const int64_t groups = call.ints[conv::kGroups];
  return FitsWindow(call) && IsF32(weights) && weights.rank == 4 &&
         weights.sizes[2] > 0 && weights.sizes[3] > 0 &&
         weights.sizes[0] % groups == 0 &&
         weights.sizes[0] == call.tensors[kFiltered].sizes[1] &&
         weights.sizes[1] * groups == other.sizes[1] &&
         Fits(call.tensors[conv::kBias], {call.tensors[conv::kOut].sizes[1]});
}

template <int kFiltered>
bool HasConstantFilters(const Call& call) {
  const Tensor& weights = call.tensors[conv::kWeights];
  const Tensor& bias = call.tensors[conv::kBias];
  const int64_t groups = call.ints[conv::kGroups];
  const int64_t channels =
      kFiltered == conv::kOut ? weights.sizes[0] : weights.sizes[1] * groups;
  return weights.constant && IsF32(weights) && weights.rank == 4 &&
         weights.sizes[0] % groups == 0 &&
         (!bias.constant || Fits(bias, {channels}));
}

template <int kFiltered>
Cost ConvCost(const Call& call) {
  const Tensor& out = call.tensors[conv::kOut];
  const Tensor& weights = call.tensors[conv::kWeights];
  const auto per = [](int64_t size) {
    return static_cast<double>(std::max<int64_t>(size, 1));
  };
  // A transposed kernel may try every tap for every output.
  return {2 * Count(call.tensors[kFiltered]) * Count(weights) /
              per(weights.sizes[0]),
          kFiltered == conv::kIn
              ? Positions(out) * Positions(weights) / per(out.sizes[1])
              : 0};
}

bool IsValidPool(const Attributes& attributes) {
  return IsBelow(attributes.ints[pool::kKind], pool::kKindCount) &&
         std::ranges::all_of(attributes.ints.subspan(pool::kHeight),
                             IsPositiveSize);
}

bool FitsPool(const Call& call) {
  return FitsWindow(call) &&
         call.tensors[pool::kOut].sizes[1] == call.tensors[pool::kIn].sizes[1];
}

Cost PoolCost(const Call& call) {
  const Tensor& in = call.tensors[pool::kIn];
  const int64_t taps = std::min(call.ints[pool::kHeight], in.sizes[2]) *
                       std::min(call.ints[pool::kWidth], in.sizes[3]);
  return {Count(in),
          Positions(call.tensors[pool::kOut]) * static_cast<double>(taps)};
}

}  // namespace

constinit const Record kMatMul = {
    .since = 1,
    .summary = "Product, bias, addend, activation",
    .tensors = "wrrRRR",
    .scalars = "",
    .ints = 1,
    .floats = 2,
    .has_valid_attributes = HasActivation,
    .has_valid_shapes = FitsMatMul,
    .has_packable_weights = HasConstantFactor,
    .cost = MatMulCost,
    .can_fail = NeverFails,
    .mixed_axes = MatMulAxes,
    .takes_any_rank = true,
    .layout = Layout::kLikeInputRows};

constinit const Record kConv = {
    .since = 1,
    .summary = "Convolution, bias, activation",
    .tensors = "wrrR",
    .scalars = "rrrrrr",
    .ints = 2,
    .floats = 2,
    .has_valid_attributes = IsValidConv,
    .has_valid_shapes = FitsConv<conv::kOut>,
    .has_packable_weights = HasConstantFilters<conv::kOut>,
    .cost = ConvCost<conv::kOut>,
    .can_fail = NeverFails,
    .mixed_axes = MixesLastOf<conv::kIn, 3>,
    .takes_any_rank = false,
    .layout = Layout::kChannelsLast};

constinit const Record kConvTranspose = {
    .since = 1,
    .summary = "Transposed convolution, likewise",
    .tensors = "wrrR",
    .scalars = "rrrrrr",
    .ints = 2,
    .floats = 2,
    .has_valid_attributes = IsValidConv,
    .has_valid_shapes = FitsConv<conv::kIn>,
    .has_packable_weights = HasConstantFilters<conv::kIn>,
    .cost = ConvCost<conv::kIn>,
    .can_fail = NeverFails,
    .mixed_axes = MixesLastOf<conv::kIn, 3>,
    .takes_any_rank = false,
    .layout = Layout::kChannelsLast};

constinit const Record kPool = {.since = 1,
                                .summary = "Largest or sum of each window",
                                .tensors = "wr",
                                .scalars = "rrrrrr",
                                .ints = 3,
                                .floats = 0,
                                .has_valid_attributes = IsValidPool,
                                .has_valid_shapes = FitsPool,
                                .has_packable_weights = NoWeights,
                                .cost = PoolCost,
                                .can_fail = NeverFails,
                                .mixed_axes = MixesLast<3>,
                                .takes_any_rank = false,
                                .layout = Layout::kChannelsLast};

}  // namespace rnnvm::schema::records
