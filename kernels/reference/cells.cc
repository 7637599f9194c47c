#include <cstdint>

#include "kernels/reference/cell_math.h"
#include "kernels/reference/element.h"
#include "kernels/reference/kernels.h"

namespace rnnvm::kernels::reference {
namespace {

double SumAt(const Tensor& gx, const Tensor& gh, int64_t row, int64_t column) {
  return double{At(gx, row, column)} + At(gh, row, column);
}

bool IsLive(const Tensor& lengths, int64_t row, int64_t step) {
  return !lengths.present || step < At<int64_t>(lengths, row);
}

// out[row, unit] = value(row, unit).
template <typename Value>
void FillUnits(const Tensor& out, const Value& value) {
  if (out.Count() == 0) return;
  for (int64_t row = 0; row < out.sizes[0]; ++row) {
    for (int64_t unit = 0; unit < out.sizes[1]; ++unit) {
      At(out, row, unit) = static_cast<float>(value(row, unit));
    }
  }
}

}  // namespace

Fault RnnCell(const Call& call) {
  const auto apply = CellActivations::Of(call);
  FillUnits(call.tensors[rnn_cell::kNext], [&](int64_t row, int64_t unit) {
    return apply.Gate(SumAt(call.tensors[rnn_cell::kGx],
                            call.tensors[rnn_cell::kGh], row, unit));
  });
  return {};
}

Fault LstmCell(const Call& call) {
  const auto apply = CellActivations::Of(call);
  const Tensor& next = call.tensors[lstm_cell::kNext];
  const Tensor& peepholes = call.tensors[lstm_cell::kPeepholes];
  const bool coupled = call.ints[cell::kKind] == cell::kLstmCoupled;
  FillUnits(next, [&](int64_t row, int64_t unit) {
    if (!IsLive(call.tensors[lstm_cell::kLengths], row,
                call.scalars[lstm_cell::kStep]))
      return 0.0;
    const auto gate = [&](int k) {
      return SumAt(call.tensors[lstm_cell::kGx], call.tensors[lstm_cell::kGh],
                   row, k * next.sizes[1] + unit);
    };
    const auto peek = [&](int k, double state) {
      return peepholes.present ? At(peepholes, k, unit) * state : 0;
    };
    float& c = At(call.tensors[lstm_cell::kC], row, unit);
    double state = c;
    const double h = LstmUnit(apply, coupled, gate, peek, state);
    c = static_cast<float>(state);
    return h;
  });
  return {};
}

Fault GruReset(const Call& call) {
  const auto apply = CellActivations::Of(call);
  FillUnits(call.tensors[gru_reset::kOut], [&](int64_t row, int64_t unit) {
    const double reset = apply.Gate(SumAt(
        call.tensors[gru_reset::kGx], call.tensors[gru_reset::kGh], row, unit));
    return reset * At(call.tensors[gru_reset::kH], row, unit);
  });
  return {};
}

Fault GruCell(const Call& call) {
  const auto apply = CellActivations::Of(call);
  const Tensor& next = call.tensors[gru_cell::kNext];
  const Tensor& gx = call.tensors[gru_cell::kGx];
  const Tensor& gh = call.tensors[gru_cell::kGh];
  const int64_t width = next.sizes[1];
  FillUnits(next, [&](int64_t row, int64_t unit) {
    const double hidden =
        call.ints[cell::kKind] == cell::kGruResetBefore
            ? At(call.tensors[gru_cell::kCandidate], row, unit)
            : apply.Gate(SumAt(gx, gh, row, unit)) *
                  At(gh, row, 2 * width + unit);
    return GruUnit<double>(apply, SumAt(gx, gh, row, width + unit),
                           At(gx, row, 2 * width + unit) + hidden,
                           At(call.tensors[gru_cell::kH], row, unit));
  });
  return {};
}

Fault Advance(const Call& call) {
  const Tensor& h = call.tensors[advance::kH];
  const Tensor& y = call.tensors[advance::kY];
  FillUnits(h, [&](int64_t row, int64_t unit) {
    const bool live = IsLive(call.tensors[advance::kLengths], row,
                             call.scalars[advance::kStep]);
    const float next = At(call.tensors[advance::kNext], row, unit);
    if (y.present) At(y, row, unit) = live ? next : call.floats[cell::kPadding];
    return live ? next : At(h, row, unit);
  });
  return {};
}

}  // namespace rnnvm::kernels::reference
