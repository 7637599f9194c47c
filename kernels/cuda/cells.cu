// The instructions of a single step.

#include "kernels/cuda/cell.cuh"
#include "kernels/cuda/kernels.h"

namespace rnnvm::kernels::cuda {
namespace {

// Every cell has its result first.
CellOperation Step(const Call& call, int gx, int gh) {
  return {.cell = Cell::Of(call, call.tensors[0].sizes[1]),
          .state = {.gx = {Plane::Of(call.tensors[gx])},
                    .gh = {Plane::Of(call.tensors[gh])}},
          .next = Plane::Of(call.tensors[0])};
}

}  // namespace

void RnnCell(const Call& call, Launcher& launcher) {
  ForEach(launcher, call.tensors[rnn_cell::kNext].Count(),
          Step(call, rnn_cell::kGx, rnn_cell::kGh));
}

void LstmCell(const Call& call, Launcher& launcher) {
  CellOperation operation = Step(call, lstm_cell::kGx, lstm_cell::kGh);
  operation.state.c = Plane::Of(call.tensors[lstm_cell::kC]);
  operation.cell.peepholes = Plane::Of(call.tensors[lstm_cell::kPeepholes]);
  operation.lengths = Lengths::Of(call.tensors[lstm_cell::kLengths]);
  operation.step = call.scalars[lstm_cell::kStep];
  ForEach(launcher, call.tensors[lstm_cell::kNext].Count(), operation);
}

void GruReset(const Call& call, Launcher& launcher) {
  CellOperation operation = Step(call, gru_reset::kGx, gru_reset::kGh);
  operation.state.h = Plane::Of(call.tensors[gru_reset::kH]);
  operation.resets = true;
  ForEach(launcher, call.tensors[gru_reset::kOut].Count(), operation);
}

void GruCell(const Call& call, Launcher& launcher) {
  CellOperation operation = Step(call, gru_cell::kGx, gru_cell::kGh);
  operation.state.h = Plane::Of(call.tensors[gru_cell::kH]);
  operation.state.candidate = Plane::Of(call.tensors[gru_cell::kCandidate]);
  ForEach(launcher, call.tensors[gru_cell::kNext].Count(), operation);
}

void Advance(const Call& call, Launcher& launcher) {
  const Tensor& h = call.tensors[advance::kH];
  ForEach(launcher, h.Count(),
          AdvanceOperation{{Plane::Of(h), Plane::Of(call.tensors[advance::kY]),
                            call.floats[cell::kPadding]},
                           Plane::Of(call.tensors[advance::kNext]),
                           Lengths::Of(call.tensors[advance::kLengths]),
                           call.scalars[advance::kStep],
                           h.sizes[1]});
}

}  // namespace rnnvm::kernels::cuda
