#include "vm/run/cost.h"

#include <algorithm>
#include <span>

namespace rnnvm::vm {
namespace {

using kernels::Call;
using kernels::Tensor;
using schema::Opcode;

// Kernels may walk the other axes of an empty tensor.
double Positions(const Tensor& tensor) {
  double positions = 1;
  for (int axis = 0; axis < tensor.rank; ++axis)
    positions *= static_cast<double>(std::max<int64_t>(tensor.sizes[axis], 1));
  return positions;
}

// Work that the flops leave out.
double WindowTaps(Opcode opcode, const Call& call) {
  const std::span<const Tensor> t = call.tensors;
  if (opcode == Opcode::kConvTranspose) {
    return Positions(t[0]) * Positions(t[2]) /
           static_cast<double>(std::max<int64_t>(t[0].sizes[1], 1));
  }
  if (opcode != Opcode::kPool) return 0;
  return Positions(t[0]) *
         static_cast<double>(
             std::min(call.ints[kernels::pool::kHeight], t[1].sizes[2]) *
             std::min(call.ints[kernels::pool::kWidth], t[1].sizes[3]));
}

}  // namespace

double CountFlops(Opcode opcode, const Call& call) {
  namespace at = kernels::recurrence;
  const std::span<const Tensor> t = call.tensors;
  const auto count = [&](int k) {
    return t[k].present ? static_cast<double>(t[k].Count()) : 0;
  };
  const auto filter = [&] {
    return count(2) / static_cast<double>(std::max<int64_t>(t[2].sizes[0], 1));
  };
  switch (opcode) {
    case Opcode::kRecurrence:
      return 2 * static_cast<double>(t[at::kX].sizes[0] * t[at::kX].sizes[1]) *
             (count(at::kW) + count(at::kR) + count(at::kSecond));
    case Opcode::kMatMul:
      return 2 * count(0) * static_cast<double>(t[1].sizes[t[1].rank - 1]);
    case Opcode::kConv:
      return 2 * count(0) * filter();
    case Opcode::kConvTranspose:
      return 2 * count(1) * filter();
    case Opcode::kMap: {
      const size_t steps = call.ints.size() / kernels::map::kStepWidth;
      return count(0) * static_cast<double>(steps);
    }
    case Opcode::kPool:
    case Opcode::kReduce:
    case Opcode::kCumulativeSum:
    case Opcode::kSoftmax:
    case Opcode::kNormalize:
      return count(1);
    default:
      return 0;
  }
}

uint64_t BudgetCost(Opcode opcode, const Call& call) {
  constexpr double kMost = 1e18;
  double work = CountFlops(opcode, call) + WindowTaps(opcode, call);
  for (const Tensor& tensor : call.tensors) work += Positions(tensor);
  return static_cast<uint64_t>(std::min(work / kWorkPerInstruction, kMost));
}

}  // namespace rnnvm::vm
