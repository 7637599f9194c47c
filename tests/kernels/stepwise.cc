#include "tests/kernels/stepwise.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"
#include "platform/float_mode.h"

namespace rnnvm::kernels::test {
namespace {

Tensor StepOf(Tensor sequence, int64_t t) {
  if (!sequence.present) return sequence;
  sequence.data = AddressAt(sequence, t * sequence.strides[0]);
  std::shift_left(sequence.sizes.begin(), sequence.sizes.end(), 1);
  std::shift_left(sequence.strides.begin(), sequence.strides.end(), 1);
  --sequence.rank;
  return sequence;
}

Operand Multiply(const Tensor& a, const Tensor& b, const Tensor& bias,
                 const Tensor& scale) {
  Operand out = Operand::Of({a.sizes[0], b.sizes[1]}, {});
  const std::array<Tensor, 6> tensors = {out.tensor(), a,        b,
                                         bias,         Tensor(), scale};
  reference::MatMul(
      {tensors, {}, std::array<int64_t, 1>{}, std::array<float, 2>{}});
  return out;
}

}  // namespace

Outcome RunStepwise(const Instruction& layer) {
  const platform::ScopedFloatMode flush;
  Outcome outcome = {layer.operands};
  const auto operand = [&](recurrence::Tensors position) {
    return outcome.operands[position].tensor();
  };
  const int64_t kind = layer.ints[cell::kKind];
  const int64_t steps = operand(recurrence::kX).sizes[0];
  const Tensor h = operand(recurrence::kH);
  const Tensor projection = operand(recurrence::kProjection);
  const Tensor lengths = operand(recurrence::kLengths);
  const Operand cell_result = Operand::Of(
      {h.sizes[0], operand(recurrence::kW).sizes[1] / cell::GateCount(kind)},
      {});
  const Tensor& next = cell_result.tensor();
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = layer.ints[cell::kReverse] != 0 ? steps - 1 - i : i;
    const auto run = [&](Fault (*kernel)(const Call&),
                         const std::vector<Tensor>& tensors) {
      kernel({tensors, {&t, 1}, layer.ints, layer.floats});
    };
    const auto project = [&] {
      return Multiply(next, projection, {},
                      operand(recurrence::kProjectionScale));
    };
    const Operand gx =
        Multiply(StepOf(operand(recurrence::kX), t), operand(recurrence::kW),
                 operand(recurrence::kInputBias), operand(recurrence::kWScale));
    const Operand gh =
        Multiply(h, operand(recurrence::kR), operand(recurrence::kHiddenBias),
                 operand(recurrence::kRScale));
    if (kind == cell::kRnn) {
      run(reference::RnnCell, {next, gx.tensor(), gh.tensor()});
    } else if (cell::IsLstm(kind)) {
      run(reference::LstmCell,
          {next, operand(recurrence::kC), gx.tensor(), gh.tensor(),
           operand(recurrence::kPeepholes), lengths});
    } else if (kind == cell::kGru) {
      run(reference::GruCell, {next, gx.tensor(), gh.tensor(), h, {}});
    } else {
      run(reference::GruReset, {next, gx.tensor(), gh.tensor(), h});
      run(reference::GruCell,
          {next, gx.tensor(), gh.tensor(), h, project().tensor()});
    }
    const bool projects = cell::IsLstm(kind) && projection.present;
    run(reference::Advance, {h, StepOf(operand(recurrence::kY), t),
                             projects ? project().tensor() : next, lengths});
  }
  return outcome;
}

}  // namespace rnnvm::kernels::test
