#include "kernels/cuda/launcher.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/kernels.h"

namespace rnnvm::kernels::cuda {
namespace {

Tensor DenseLike(const Tensor& like) {
  Tensor dense = {.present = true, .rank = like.rank, .sizes = like.sizes};
  int64_t stride = 1;
  for (int axis = dense.rank - 1; axis >= 0; --axis) {
    dense.strides[axis] = stride;
    stride *= std::max<int64_t>(dense.sizes[axis], 1);
  }
  return dense;
}

}  // namespace

Launcher::Launcher(int device, bool persistent)
    : queue_(device), persistent_(persistent) {
  if (!queue_.ok()) return;
  fault_ = reinterpret_cast<FaultRecord*>(queue_.Allocate(sizeof(FaultRecord)));
  if (fault_ == nullptr) {
    queue_.Check(cudaErrorMemoryAllocation, "cudaMalloc");
    return;
  }
  // Only a launch shows whether this build has code for the device.
  WriteScalar(&fault_->value, 0, *this);
}

Launcher::~Launcher() {
  for (const auto& [key, memory] : converted_) queue_.Free(memory);
  if (fault_ != nullptr) queue_.Free(fault_);
}

void Launcher::Begin(std::byte* scratch, int site, bool dry_run) {
  scratch_ = scratch;
  scratch_used_ = 0;
  site_ = site;
  dry_run_ = dry_run;
}

Tensor Launcher::Scratch(const Tensor& like) {
  constexpr size_t kAlignment = 256;
  // More than any device has, and too little for a few of them to overflow.
  constexpr double kTooMuch = 0x1p56;
  double bytes = sizeof(float);
  for (int axis = 0; axis < like.rank; ++axis)
    bytes *= static_cast<double>(like.sizes[axis]);
  Tensor tensor = DenseLike(like);
  if (!dry_run_) tensor.data = scratch_ + scratch_used_;
  scratch_used_ +=
      (static_cast<size_t>(std::min(bytes, kTooMuch)) + kAlignment - 1) /
      kAlignment * kAlignment;
  return tensor;
}

Tensor Launcher::Dense(const Tensor& tensor, const Tensor& scales) {
  if (!tensor.constant) {
    const Tensor dense = Scratch(tensor);
    Convert(dense, tensor, scales, *this);
    return dense;
  }
  Key key = {reinterpret_cast<intptr_t>(tensor.data),
             static_cast<int64_t>(tensor.dtype),
             reinterpret_cast<intptr_t>(scales.data), scales.strides[0],
             tensor.rank};
  std::copy_n(tensor.strides.begin(), tensor.rank,
              std::copy_n(tensor.sizes.begin(), tensor.rank, key.begin() + 5));
  Tensor dense = DenseLike(tensor);
  if (const auto it = converted_.find(key); it != converted_.end()) {
    dense.data = it->second;
    return dense;
  }
  const size_t bytes = dense.Count() * sizeof(float);
  std::byte* memory = bytes <= weight_room_ ? queue_.Allocate(bytes) : nullptr;
  if (memory == nullptr) {
    queue_.Check(cudaErrorMemoryAllocation, "cudaMalloc");
    return dense;
  }
  dense.data = memory;
  const bool dry_run = std::exchange(dry_run_, false);
  Convert(dense, tensor, scales, *this);
  dry_run_ = dry_run;
  if (queue_.ok()) {
    converted_.emplace(key, memory);
    weight_room_ -= bytes;
  } else {
    queue_.Free(memory);
  }
  return dense;
}

FaultSink Launcher::Faults() {
  may_fault_ = true;
  return {fault_, site_};
}

FaultRecord Launcher::TakeFault() {
  FaultRecord record;
  if (may_fault_) queue_.Download(&record, fault_, sizeof(record));
  queue_.Wait();
  if (record.kind != 0) queue_.Zero(fault_, sizeof(record));
  return record;
}

}  // namespace rnnvm::kernels::cuda
