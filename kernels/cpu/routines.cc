#include "kernels/cpu/routines.h"

#include <array>
#include <cassert>
#include <limits>

namespace rnnvm::kernels::cpu {

Cell Cell::Of(const Call& call) {
  const auto kind = static_cast<cell::Kind>(call.ints[cell::kKind]);
  const auto activations = CellActivations::Of(call);
  const auto is_tanh = [](const Activation& activation) {
    return activation.kind == ActivationKind::kTanh;
  };
  const bool usual =
      kind == cell::kRnn
          ? is_tanh(activations.gate)
          : activations.gate.kind == ActivationKind::kSigmoid &&
                is_tanh(activations.candidate) &&
                (!cell::IsLstm(kind) || is_tanh(activations.output));
  return {kind, activations,
          usual && activations.clip == std::numeric_limits<float>::infinity()};
}

const Routines& RoutinesFor(Isa isa) {
  static const auto tables = [] {
    std::array<Routines, static_cast<int>(platform::kIsas.back()) + 1> result;
    for (const Isa each : platform::kIsas) {
      result[static_cast<int>(each)].isa = each;
      for (const auto install :
           {InstallCells, InstallElementwise, InstallMapMachine, InstallGemv,
            InstallMoves, InstallGemm, InstallInt8Gemm, InstallReductions,
            InstallGemvLayer, InstallWindows, InstallFft}) {
        install(each, result[static_cast<int>(each)]);
      }
      if (each == platform::BestIsa()) break;
    }
    return result;
  }();
  assert(tables[static_cast<int>(isa)].lanes > 0);
  return tables[static_cast<int>(isa)];
}

}  // namespace rnnvm::kernels::cpu
