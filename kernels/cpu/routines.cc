#include "kernels/cpu/routines.h"

#include <array>
#include <limits>

namespace rnnvm::kernels::cpu {

Cell Cell::Of(const Call& call) {
  Cell result = {
      .kind = static_cast<cell::Kind>(call.ints[cell::kKind]),
      .f = call.ActivationAt(cell::kGate, cell::kGateAlpha),
      .g = call.ActivationAt(cell::kCandidate, cell::kCandidateAlpha),
      .k = call.ActivationAt(cell::kOutput, cell::kOutputAlpha),
      .clip = call.floats[cell::kClip]};
  const auto is_tanh = [](const Activation& activation) {
    return activation.kind == ActivationKind::kTanh;
  };
  const bool usual =
      result.kind == cell::kRnn
          ? is_tanh(result.f)
          : result.f.kind == ActivationKind::kSigmoid && is_tanh(result.g) &&
                (!cell::IsLstm(result.kind) || is_tanh(result.k));
  result.standard =
      usual && result.clip == std::numeric_limits<float>::infinity();
  return result;
}

const Routines& RoutinesFor(Isa isa) {
  static const auto tables = [] {
    std::array<Routines, kIsas.size()> result;
    for (const Isa each : kIsas) {
      if (each > BestIsa()) break;
      for (const auto install :
           {InstallCells, InstallElementwise, InstallMoves, InstallProducts,
            InstallInt8Products, InstallReductions, InstallThinLayer,
            InstallWindows}) {
        install(each, result[static_cast<int>(each)]);
      }
    }
    return result;
  }();
  return tables[static_cast<int>(isa)];
}

}  // namespace rnnvm::kernels::cpu
