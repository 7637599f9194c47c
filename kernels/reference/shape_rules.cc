#include "kernels/reference/shape_rules.h"

#include <algorithm>
#include <initializer_list>

namespace rnnvm::kernels {
namespace {

using schema::Opcode;
using Sizes = std::span<const int64_t>;

Sizes ShapeOf(const Tensor& x) { return Sizes(x.sizes).first(x.rank); }
bool Same(Sizes a, Sizes b) { return std::ranges::equal(a, b); }
bool SameShape(const Tensor& a, const Tensor& b) {
  return Same(ShapeOf(a), ShapeOf(b));
}
bool Alike(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && SameShape(a, b);
}
bool IsF32(const Tensor& x) { return x.dtype == DType::kF32; }
bool IsI64(const Tensor& x) { return x.dtype == DType::kI64; }
bool IsNumeric(const Tensor& x) {
  return IsF32(x) || IsI64(x) || x.dtype == DType::kF64;
}

// Whether all sizes but the last `count` are equal.
bool SameLeading(const Tensor& a, const Tensor& b, int count) {
  return a.rank == b.rank && a.rank >= count &&
         Same(ShapeOf(a).first(a.rank - count),
              ShapeOf(b).first(a.rank - count));
}

// The size `back` axes from the end, where 1 is the last; 0 if there is none.
int64_t Last(const Tensor& x, int back = 1) {
  return x.rank >= back ? x.sizes[x.rank - back] : 0;
}

// An absent tensor fits: the verifier has made sure of the required ones.
bool Fits(const Tensor& x, std::initializer_list<int64_t> shape,
          DType dtype = DType::kF32) {
  return !x.present || (x.dtype == dtype &&
                        Same(ShapeOf(x), Sizes(shape.begin(), shape.size())));
}

bool IsWeightMatrix(const Tensor& b, const Tensor& scale) {
  if (!b.present || IsF32(b)) return !scale.present;
  if (!b.constant || b.rank != 2) return false;
  if (b.dtype == DType::kF16) return !scale.present;
  return b.dtype == DType::kI8 && scale.constant && Fits(scale, {b.sizes[1]});
}

bool FitsMatMul(const Call& call) {
  namespace at = matmul;
  const Tensor& out = call.tensors[at::kOut];
  const Tensor& a = call.tensors[at::kA];
  const Tensor& b = call.tensors[at::kB];
  const Tensor& addend = call.tensors[at::kAddend];
  return IsF32(out) && IsF32(a) &&
         IsWeightMatrix(b, call.tensors[at::kScale]) &&
         SameLeading(out, a, 1) && SameLeading(out, b, 2) &&
         Last(a) == Last(b, 2) && Last(out) == Last(b) &&
         Fits(call.tensors[at::kBias], {Last(out)}) &&
         (!addend.present || Alike(addend, out));
}

bool FitsWindow(const Call& call) {
  const Tensor& out = call.tensors[0];
  const Tensor& in = call.tensors[1];
  for (int k = 0; k < window::kCount; ++k) {
    const int64_t least = k < window::kPadTop ? 1 : -kMaxSize;
    if (call.scalars[k] < least || call.scalars[k] > kMaxSize) return false;
  }
  return IsF32(out) && IsF32(in) && out.rank == 4 && in.rank == 4 &&
         out.sizes[0] == in.sizes[0];
}

bool FitsConv(const Call& call, bool transposed) {
  namespace at = conv;
  const Tensor& weights = call.tensors[at::kWeights];
  const int64_t groups = call.ints[at::kGroups];
  const int64_t made = call.tensors[at::kOut].sizes[1];
  const int64_t taken = call.tensors[at::kIn].sizes[1];
  return FitsWindow(call) && IsF32(weights) && weights.rank == 4 &&
         weights.sizes[2] > 0 && weights.sizes[3] > 0 &&
         weights.sizes[0] % groups == 0 &&
         weights.sizes[0] == (transposed ? taken : made) &&
         weights.sizes[1] * groups == (transposed ? made : taken) &&
         Fits(call.tensors[at::kBias], {made});
}

// slices[i..., rest...] pairs with data[indices[i..., k], rest...].
bool FitsSlices(const Tensor& slices, const Tensor& data,
                const Tensor& indices) {
  const int outer = indices.rank - 1;
  return IsI64(indices) && slices.dtype == data.dtype && Last(indices) >= 1 &&
         Last(indices) <= data.rank && slices.rank >= outer &&
         Same(ShapeOf(slices).first(outer), ShapeOf(indices).first(outer)) &&
         Same(ShapeOf(slices).subspan(outer),
              ShapeOf(data).subspan(Last(indices)));
}

bool FitsElements(const Tensor& elements, const Tensor& data,
                  const Tensor& indices) {
  return IsI64(indices) && elements.dtype == data.dtype &&
         SameShape(elements, indices) && SameLeading(data, indices, 1);
}

bool FitsCell(Opcode opcode, const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  const int64_t kind = call.ints[cell::kKind];
  const int64_t batch = t[0].sizes[0];
  const int64_t hidden = t[0].sizes[1];
  const auto rows = [&](int k, int gates) {
    return Fits(t[k], {batch, gates * hidden});
  };
  if (!rows(0, 1)) return false;
  const bool resets_before = kind == cell::kGruResetBefore;
  switch (opcode) {
    case Opcode::kRnnCell:
      return kind == cell::kRnn && rows(1, 1) && rows(2, 1);
    case Opcode::kLstmCell:
      return cell::IsLstm(kind) && rows(1, 1) && rows(2, 4) && rows(3, 4) &&
             Fits(t[4], {3, hidden}) && Fits(t[5], {batch}, DType::kI64);
    case Opcode::kGruReset:
      return resets_before && rows(1, 3) && rows(2, 2) && rows(3, 1);
    case Opcode::kGruCell:
      return (resets_before || kind == cell::kGru) && rows(1, 3) &&
             rows(2, resets_before ? 2 : 3) && rows(3, 1) &&
             t[4].present == resets_before && rows(4, 1);
    default:
      return rows(1, 1) && rows(2, 1) && Fits(t[3], {batch}, DType::kI64);
  }
}

bool FitsLayerWeights(const Call& call) {
  namespace at = recurrence;
  const std::span<const Tensor> t = call.tensors;
  const int64_t kind = call.ints[cell::kKind];
  const bool resets_before = kind == cell::kGruResetBefore;
  const int64_t gates = t[at::kW].sizes[1];
  const int64_t hidden = gates / cell::GateCount(kind);
  const int64_t width = t[at::kR].sizes[0];
  const int64_t columns = resets_before ? 2 * hidden : gates;
  const auto matrix = [&](int k, int scale, int64_t rows, int64_t count) {
    return IsWeightMatrix(t[k], t[scale]) &&
           Fits(t[k], {rows, count}, t[k].dtype);
  };
  const bool projects = cell::IsLstm(kind) && t[at::kSecond].present;
  return gates == hidden * cell::GateCount(kind) &&
         (projects || width == hidden) &&
         t[at::kSecond].present == (projects || resets_before) &&
         t[at::kC].present == cell::IsLstm(kind) &&
         (cell::IsLstm(kind) || !t[at::kPeepholes].present) &&
         matrix(at::kW, at::kWScale, t[at::kW].sizes[0], gates) &&
         matrix(at::kR, at::kRScale, width, columns) &&
         matrix(at::kSecond, at::kSecondScale, hidden, width) &&
         Fits(t[at::kInputBias], {gates}) &&
         Fits(t[at::kHiddenBias], {columns}) &&
         Fits(t[at::kPeepholes], {3, hidden});
}

bool FitsRecurrence(const Call& call) {
  namespace at = recurrence;
  const std::span<const Tensor> t = call.tensors;
  const int64_t steps = t[at::kX].sizes[0];
  const int64_t batch = t[at::kX].sizes[1];
  const int64_t width = t[at::kR].sizes[0];
  const int64_t hidden =
      t[at::kW].sizes[1] / cell::GateCount(call.ints[cell::kKind]);
  return FitsLayerWeights(call) &&
         Fits(t[at::kX], {steps, batch, t[at::kW].sizes[0]}) &&
         Fits(t[at::kH], {batch, width}) && Fits(t[at::kC], {batch, hidden}) &&
         Fits(t[at::kY], {steps, batch, width}) &&
         Fits(t[at::kLengths], {batch}, DType::kI64);
}

}  // namespace

bool FollowsShapeRules(Opcode opcode, const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  const auto may_combine = [&] {
    return call.ints[0] == scatter::kAssign || IsNumeric(t[0]);
  };
  switch (opcode) {
    case Opcode::kReadScalar:
    case Opcode::kWriteScalar:
      return Fits(t[0], {}, DType::kI64);
    case Opcode::kRecurrence:
      return FitsRecurrence(call);
    case Opcode::kCopy:
      return Alike(t[0], t[1]);
    case Opcode::kMap:
      return std::ranges::all_of(
          t, [&](const Tensor& x) { return SameShape(x, t[0]); });
    case Opcode::kMatMul:
      return FitsMatMul(call);
    case Opcode::kConv:
    case Opcode::kConvTranspose:
      return FitsConv(call, opcode == Opcode::kConvTranspose);
    case Opcode::kPool:
      return FitsWindow(call) && t[0].sizes[1] == t[1].sizes[1];
    case Opcode::kReduce:
      return IsNumeric(t[0]) && t[0].dtype == t[1].dtype &&
             t[0].rank <= t[1].rank &&
             Same(ShapeOf(t[0]), ShapeOf(t[1]).first(t[0].rank));
    case Opcode::kTopK:
      return IsNumeric(t[0]) && IsI64(t[1]) && t[0].dtype == t[2].dtype &&
             SameShape(t[0], t[1]) && SameLeading(t[0], t[2], 1) &&
             Last(t[0]) <= Last(t[2]);
    case Opcode::kCumulativeSum:
      return IsNumeric(t[0]) && t[0].rank > 0 && Alike(t[0], t[1]);
    case Opcode::kSoftmax:
      return IsF32(t[0]) && t[0].rank > 0 && Alike(t[0], t[1]);
    case Opcode::kNormalize:
      return IsF32(t[0]) && t[0].rank > 0 && Alike(t[0], t[1]) &&
             Fits(t[2], {Last(t[0])}) && Fits(t[3], {Last(t[0])});
    case Opcode::kGather:
      return FitsSlices(t[0], t[1], t[2]);
    case Opcode::kGatherElements:
      return FitsElements(t[0], t[1], t[2]);
    case Opcode::kScatter:
      return may_combine() && FitsSlices(t[2], t[0], t[1]);
    case Opcode::kScatterElements:
      return may_combine() && FitsElements(t[2], t[0], t[1]);
    case Opcode::kIota:
      return Fits(t[0], {t[0].sizes[0]}, DType::kI64);
    case Opcode::kCheckRange:
      return IsI64(t[0]);
    case Opcode::kRnnCell:
    case Opcode::kLstmCell:
    case Opcode::kGruReset:
    case Opcode::kGruCell:
    case Opcode::kAdvance:
      return FitsCell(opcode, call);
    default:
      return false;
  }
}

bool HasPackableWeights(Opcode opcode, const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  const Tensor& weights = t[std::min<size_t>(2, t.size() - 1)];
  switch (opcode) {
    case Opcode::kRecurrence:
      return FitsLayerWeights(call);
    case Opcode::kMatMul:
      if (!weights.constant)
        return t[1].constant && t[1].rank >= 2 && IsF32(t[1]);
      return weights.rank >= 2 &&
             IsWeightMatrix(weights, t[kernels::matmul::kScale]) &&
             (!t[3].constant || Fits(t[3], {Last(weights)}));
    case Opcode::kConv:
    case Opcode::kConvTranspose: {
      const int64_t groups = call.ints[kernels::conv::kGroups];
      const int64_t made = opcode == Opcode::kConv ? weights.sizes[0]
                                                   : weights.sizes[1] * groups;
      return weights.constant && IsF32(weights) && weights.rank == 4 &&
             weights.sizes[0] % groups == 0 &&
             (!t[3].constant || Fits(t[3], {made}));
    }
    default:
      return false;
  }
}

}  // namespace rnnvm::kernels
