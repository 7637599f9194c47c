#include "kernels/cpu/blas_loader.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <filesystem>
#include <string>
#include <system_error>

namespace rnnvm::kernels::cpu {
namespace {

#ifdef RNNVM_BLAS_LIBRARY
constexpr const char* kLibrary = RNNVM_BLAS_LIBRARY;
#else
constexpr const char* kLibrary = "";
#endif

// The folder of the shared library or the executable that holds this code.
std::filesystem::path OwnFolder() {
  Dl_info own = {};
  Dl_info program = {};
  std::error_code error;
  // For an executable, dladdr gives only the name that it was started by.
  const bool is_library =
      dladdr(kLibrary, &own) != 0 &&
      dladdr(reinterpret_cast<void*>(getauxval(AT_PHDR)), &program) != 0 &&
      own.dli_fbase != program.dli_fbase;
  return std::filesystem::canonical(
             is_library ? own.dli_fname : "/proc/self/exe", error)
      .parent_path();
}

Blas Load(std::string& problem) {
  if (!BuiltWithBlas())
    return {.problem =
                "this build was configured with RNNVM_WITH_OPENBLAS=OFF"};
  const std::filesystem::path folder = OwnFolder();
  std::filesystem::path path = kLibrary;
  for (const auto& candidate :
       {folder.parent_path() / "lib" / kLibrary, folder / kLibrary}) {
    std::error_code error;
    if (candidate.is_absolute() && std::filesystem::exists(candidate, error))
      path = candidate;
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* gemm = library == nullptr ? nullptr : dlsym(library, blas::kGemmSymbol);
  if (gemm != nullptr)
    return {.gemm = reinterpret_cast<blas::GemmFunction>(gemm)};
  const char* cause = dlerror();
  problem = std::string(cause != nullptr ? cause : "no cause given") + "; " +
            kLibrary + " belongs in " + folder.string() +
            " or in ../lib from there";
  return {.problem = problem.c_str()};
}

}  // namespace

bool BuiltWithBlas() { return kLibrary[0] != '\0'; }

const Blas& LoadBlas() {
  static std::string problem;
  static const Blas blas = Load(problem);
  return blas;
}

}  // namespace rnnvm::kernels::cpu
