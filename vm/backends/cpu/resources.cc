#include "vm/backends/cpu/resources.h"

#include <algorithm>
#include <cassert>
#include <string>
#include <utility>

#include "kernels/cpu/blas_loader.h"
#include "kernels/cpu/scratch.h"
#include "platform/memory.h"

namespace rnnvm::vm::cpu {
namespace {

using kernels::cpu::MatrixSource;
using kernels::cpu::PackedLayout;
using platform::Isa;

WeightKey KeyOf(const MatrixSource& source, const PackedLayout& layout) {
  WeightKey key = {reinterpret_cast<intptr_t>(source.data),
                   static_cast<int64_t>(source.dtype),
                   reinterpret_cast<intptr_t>(source.scales),
                   source.scale_stride,
                   static_cast<int64_t>(layout.encoding),
                   layout.routines->lanes,
                   layout.panel_vectors,
                   layout.gates};
  size_t filled = 8;
  for (const auto& axis :
       {source.depth[0], source.depth[1], source.depth[2], source.columns[0],
        source.columns[1], source.columns[2], source.matrices}) {
    key[filled++] = axis.size;
    key[filled++] = axis.size == 1 ? 0 : axis.strides[0];
  }
  return key;
}

}  // namespace

CpuResources::CpuResources(const Settings& settings, WeightCache& weights,
                           std::unique_ptr<kernels::cpu::ThreadPool> pool)
    : isa_(settings.isa),
      cache_bytes_(settings.cache_bytes),
      routines_(kernels::cpu::RoutinesFor(settings.isa)),
      gemm_(settings.gemm),
      packed_limit_(settings.packed_limit),
      weights_(weights),
      pool_(std::move(pool)) {
  // OpenBLAS maps 128 MiB for each thread, which under a limit could leave too
  // little for the program's own tensors.
  if (gemm_ == RNNVM_GEMM_AUTO &&
      (!kernels::cpu::BuiltWithBlas() || platform::AddressSpaceIsLimited()))
    gemm_ = RNNVM_GEMM_PACKED;
}

const kernels::cpu::Routines& CpuResources::RoutinesFor(int64_t width) const {
  if (isa_ != Isa::kAvx512 && isa_ != Isa::kAvx512Vnni) return routines_;
  // A half-empty vector costs as much as a full one, and is slower to store.
  return width <= routines_.lanes / 2 ? kernels::cpu::RoutinesFor(Isa::kAvx2)
                                      : routines_;
}

bool CpuResources::WantsBlas(const kernels::cpu::GemmShape& shape,
                             int64_t count) const {
  if (gemm_ != RNNVM_GEMM_AUTO) return gemm_ == RNNVM_GEMM_BLAS;
  // Loading OpenBLAS and timing both takes some milliseconds, once. Only a
  // product with work to match is worth that. One whose right side changes is
  // a closer race, because both kernels then have to pack it.
  constexpr double kWorthARace = 1 << 29;
  constexpr int64_t kLargeMatrix = 128 * 128;
  const int64_t weights = shape.depth * shape.columns;
  const double work =
      static_cast<double>(count * shape.rows) * static_cast<double>(weights);
  return weights >= kLargeMatrix &&
         (!shape.is_prepacked || work >= kWorthARace) &&
         kernels::cpu::BlasIsFaster(routines_, shape);
}

void CpuResources::MarkReserved() {
  reserved_ = true;
  if (gemm_ == RNNVM_GEMM_AUTO) gemm_ = RNNVM_GEMM_PACKED;
}

kernels::cpu::Team CpuResources::TeamFor(double multiply_adds,
                                         int64_t limit) const {
  // About ten microseconds of work. Waking a thread takes several.
  constexpr double kWorthAThread = 1 << 19;
  if (pool_ == nullptr) return {};
  const double parts =
      std::min({multiply_adds / kWorthAThread, static_cast<double>(limit),
                static_cast<double>(pool_->threads())});
  return {pool_.get(), std::max(1, static_cast<int>(parts))};
}

const std::byte* CpuResources::Pack(const MatrixSource& source,
                                    const PackedLayout& layout, Error& error) {
  assert(source.data != nullptr);
  const WeightKey key = KeyOf(source, layout);
  if (const std::byte* known = weights_.Find(key)) return known;
  kernels::cpu::ScratchLayout size;
  size.Add<std::byte>(layout.MatrixBytes(source), source.matrices.size);
  if (size.bytes() > packed_limit_ - weights_.bytes()) {
    Fail(error, RNNVM_LIMIT_EXCEEDED,
         "its packed weights take at least %zu bytes, which is more than the "
         "memory limit allows. Raise the limit.",
         weights_.bytes() + size.bytes());
    return nullptr;
  }
  const std::byte* packed = weights_.Add(key, size.bytes(), [&](std::byte* to) {
    kernels::cpu::Pack(source, layout, to);
  });
  if (packed == nullptr)
    Fail(error, RNNVM_OUT_OF_MEMORY,
         "no memory for %zu bytes of packed weights.", size.bytes());
  return packed;
}

kernels::blas::GemmFunction RequireBlas(Error& error) {
  std::string problem;
  const kernels::blas::GemmFunction gemm = kernels::cpu::LoadBlas(problem);
  if (gemm == nullptr) {
    Fail(error, RNNVM_UNAVAILABLE,
         "cannot load OpenBLAS (%s). To run without it, choose the packed "
         "kernels (--gemm packed, RNNVM_GEMM_PACKED).",
         problem.c_str());
  }
  return gemm;
}

MatrixSource ScaledSource(const Tensor& weights, const Tensor& scales) {
  MatrixSource source = MatrixSource::Of(weights);
  if (scales.present) {
    source.scales = static_cast<const float*>(scales.data);
    source.scale_stride = scales.strides[0];
  }
  return source;
}

}  // namespace rnnvm::vm::cpu
