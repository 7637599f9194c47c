// The records of the primitives that work along the last axes.

#include <cmath>

#include "schema/records/rules.h"

namespace rnnvm::schema::records {
namespace {

bool FitsReduce(const Call& call) {
  const Tensor& out = call.tensors[reduce::kOut];
  const Tensor& in = call.tensors[reduce::kIn];
  return IsNumeric(out) && out.dtype == in.dtype && out.rank <= in.rank &&
         Same(ShapeOf(out), ShapeOf(in).first(out.rank));
}

int MixesReduced(int /*operand*/, int rank, int output_rank) {
  return rank - output_rank;
}

bool FitsTopK(const Call& call) {
  const Tensor& values = call.tensors[top_k::kValues];
  const Tensor& indices = call.tensors[top_k::kIndices];
  const Tensor& in = call.tensors[top_k::kIn];
  return IsNumeric(in) && IsI64(indices) && values.dtype == in.dtype &&
         SameShape(values, indices) && SameLeading(values, in, 1) &&
         Last(values) <= Last(in);
}

// Each element may sink through a heap of K.
Cost TopKCost(const Call& call) {
  return {.other = Count(call.tensors[top_k::kIn]) *
                   std::log2(1 + static_cast<double>(
                                     Last(call.tensors[top_k::kValues])))};
}

bool FitsRows(const Call& call) {
  return IsNumeric(call.tensors[0]) && call.tensors[0].rank > 0 &&
         Alike(call.tensors[0], call.tensors[1]);
}

bool FitsFloatRows(const Call& call) {
  return FitsRows(call) && IsF32(call.tensors[0]);
}

bool FitsNormalize(const Call& call) {
  const int64_t width = Last(call.tensors[normalize::kOut]);
  return FitsFloatRows(call) &&
         Fits(call.tensors[normalize::kScale], {width}) &&
         Fits(call.tensors[normalize::kBias], {width});
}

bool FitsFft(const Call& call) {
  const bool inverse = call.ints[fft::kInverse] != 0;
  const Tensor& signal = call.tensors[inverse ? fft::kOut : fft::kIn];
  const Tensor& spectrum = call.tensors[inverse ? fft::kIn : fft::kOut];
  const Tensor& roots = call.tensors[fft::kRoots];
  const int64_t length = Last(signal);
  const bool is_real = Last(signal, 2) == 1 && length % 2 == 0;
  return IsF32(signal) && IsF32(spectrum) && SameLeading(signal, spectrum, 2) &&
         length > 0 && (is_real || Last(signal, 2) == 2) &&
         Last(spectrum, 2) == 2 &&
         Last(spectrum) == (is_real ? length / 2 + 1 : length) &&
         roots.constant && Fits(roots, {2, length}) &&
         Fits(call.tensors[fft::kWindow], {length});
}

// The reference kernel sums each bin on its own, as does any at a prime length.
Cost FftCost(const Call& call) {
  const auto length = static_cast<double>(Last(call.tensors[fft::kRoots]));
  const double results = Count(call.tensors[fft::kOut]);
  return {2.5 * results * std::log2(length), results * length};
}

}  // namespace

constinit const Record kFft = {.since = 2,
                               .summary = "Fourier transform of the last axis",
                               .tensors = "wrrR",
                               .scalars = "",
                               .ints = 1,
                               .floats = 1,
                               .has_valid_attributes = FirstIsBelow<2>,
                               .has_valid_shapes = FitsFft,
                               .has_packable_weights = NoWeights,
                               .cost = FftCost,
                               .can_fail = NeverFails,
                               .mixed_axes = MixesLastOf<fft::kIn, 2>,
                               .takes_any_rank = true,
                               .layout = Layout::kRowMajor};

constinit const Record kReduce = {
    .since = 1,
    .summary = "Reduction over the last axes",
    .tensors = "wr",
    .scalars = "",
    .ints = 1,
    .floats = 0,
    .has_valid_attributes = FirstIsBelow<reduce::kKindCount>,
    .has_valid_shapes = FitsReduce,
    .has_packable_weights = NoWeights,
    .cost = OnePerInputElement,
    .can_fail = NeverFails,
    .mixed_axes = MixesReduced,
    .takes_any_rank = true,
    .layout = Layout::kLikeInputWithoutReduced};

constinit const Record kTopK = {.since = 1,
                                .summary = "Best elements of the last axis",
                                .tensors = "wwr",
                                .scalars = "",
                                .ints = 1,
                                .floats = 0,
                                .has_valid_attributes = FirstIsBelow<2>,
                                .has_valid_shapes = FitsTopK,
                                .has_packable_weights = NoWeights,
                                .cost = TopKCost,
                                .can_fail = NeverFails,
                                .mixed_axes = MixesLast<1>,
                                .takes_any_rank = true,
                                .layout = Layout::kRowMajor};

constinit const Record kCumulativeSum = {
    .since = 1,
    .summary = "Running sum over the last axis",
    .tensors = "wr",
    .scalars = "",
    .ints = 0,
    .floats = 0,
    .has_valid_attributes = NoAttributes,
    .has_valid_shapes = FitsRows,
    .has_packable_weights = NoWeights,
    .cost = OnePerInputElement,
    .can_fail = NeverFails,
    .mixed_axes = MixesLast<1>,
    .takes_any_rank = true,
    .layout = Layout::kLikeInputs};

constinit const Record kSoftmax = {.since = 1,
                                   .summary = "Softmax over the last axis",
                                   .tensors = "wr",
                                   .scalars = "",
                                   .ints = 1,
                                   .floats = 0,
                                   .has_valid_attributes = FirstIsBelow<2>,
                                   .has_valid_shapes = FitsFloatRows,
                                   .has_packable_weights = NoWeights,
                                   .cost = OnePerInputElement,
                                   .can_fail = NeverFails,
                                   .mixed_axes = MixesLast<1>,
                                   .takes_any_rank = true,
                                   .layout = Layout::kLikeInputRows};

constinit const Record kNormalize = {
    .since = 1,
    .summary = "Layer norm over the last axis",
    .tensors = "wrRR",
    .scalars = "",
    .ints = 0,
    .floats = 1,
    .has_valid_attributes = NoAttributes,
    .has_valid_shapes = FitsNormalize,
    .has_packable_weights = NoWeights,
    .cost = OnePerInputElement,
    .can_fail = NeverFails,
    .mixed_axes = MixesLastOf<normalize::kIn, 1>,
    .takes_any_rank = true,
    .layout = Layout::kLikeInputRows};

}  // namespace rnnvm::schema::records
