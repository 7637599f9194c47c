#include "kernels/cpu/blas_loader.h"

#include <string>

#include "kernels/cpu/companion.h"

namespace rnnvm::kernels::cpu {
namespace {

#ifdef RNNVM_BLAS_LIBRARY
constexpr const char* kLibrary = RNNVM_BLAS_LIBRARY;
#else
constexpr const char* kLibrary = "";
#endif

Blas Load(std::string& problem) {
  if (!BuiltWithBlas())
    return {.problem =
                "this build was configured with RNNVM_WITH_OPENBLAS=OFF"};
  void* gemm = FindInCompanion(kLibrary, blas::kGemmSymbol, problem);
  return {reinterpret_cast<blas::GemmFunction>(gemm), problem.c_str()};
}

}  // namespace

bool BuiltWithBlas() { return kLibrary[0] != '\0'; }

const Blas& LoadBlas() {
  static std::string problem;
  static const Blas blas = Load(problem);
  return blas;
}

}  // namespace rnnvm::kernels::cpu
