#include "kernels/blas/blas.h"

#include <cblas.h>

#include <algorithm>
#include <cstring>

#include "platform/cpu.h"

namespace {

// OpenBLAS picks its kernels by model number, and takes its oldest ones on a
// processor newer than itself. Null leaves the choice to it.
const char* CoreType() {
  using rnnvm::platform::Isa;
  const Isa isa = rnnvm::platform::BestIsa();
  if (isa == Isa::kAvx512 || isa == Isa::kAvx512Vnni) return "SkylakeX";
  return isa == Isa::kAvx2 ? "Haswell" : nullptr;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker dictates these names.
extern "C" {

char* __real_getenv(const char* name);

// OpenBLAS reads its thread count and its core type from the environment as it
// is loaded. The linker sends those questions here, so the process's own
// environment stays as it is.
char* __wrap_getenv(const char* name) {
  const char* answer = __real_getenv(name);
  if (std::strcmp(name, "OPENBLAS_NUM_THREADS") == 0) answer = "1";
  if (std::strcmp(name, "OPENBLAS_CORETYPE") == 0 && answer == nullptr)
    answer = CoreType();
  return const_cast<char*>(answer);
}

// OpenBLAS's fork handler only stops its workers. Before glibc 2.36,
// registering it could deadlock with a fork that is waiting for this library to
// load.
int __wrap_pthread_atfork(void (*)(), void (*)(), void (*)()) { return 0; }

[[gnu::visibility("default")]] void rnnvm_blas_gemm_v1(
    const rnnvm::kernels::blas::Gemm* gemm) {
  if (gemm->rows > 1) {
    cblas_sgemm(CblasRowMajor, CblasNoTrans,
                gemm->b_transposed ? CblasTrans : CblasNoTrans, gemm->rows,
                gemm->columns, gemm->depth, 1, gemm->a, gemm->a_stride, gemm->b,
                gemm->b_stride, gemm->accumulate ? 1 : 0, gemm->out,
                gemm->out_stride);
    return;
  }
  // Unlike sgemm, sgemv does not copy the matrix first. Some releases multiply
  // the old output by a beta of 0, which would keep a stray NaN.
  if (!gemm->accumulate) std::fill_n(gemm->out, gemm->columns, 0.0F);
  cblas_sgemv(gemm->b_transposed ? CblasColMajor : CblasRowMajor, CblasTrans,
              gemm->depth, gemm->columns, 1, gemm->b, gemm->b_stride, gemm->a,
              1, 1, gemm->out, 1);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
