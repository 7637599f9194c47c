// The two GPUs, and which of them each thread is using.

#include <cuda.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string_view>

#include "tests/cuda/stand_in/device.h"

inline namespace cuda_stand_in {

struct Gpu {
  bool initialized = false;
};

namespace {

std::array<Gpu, 2> gpus;
thread_local Gpu* current = nullptr;
pid_t owner = 0;  // The process that first used CUDA.

int CurrentNumber() {
  return current != nullptr ? static_cast<int>(current - gpus.data()) : 0;
}

}  // namespace

int UseCurrentGpu() {
  const auto lock = Lock();
  current = &gpus[CurrentNumber()];
  current->initialized = true;
  return CurrentNumber();
}

bool IsInitialized(int device) { return gpus.at(device).initialized; }

void ForgetGpus() {
  gpus = {};
  current = nullptr;
}

int Capability() {
  const char* setting = std::getenv("RNNVM_STAND_IN_CAPABILITY");
  return setting != nullptr ? std::atoi(setting) : 80;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/,
                                             uint64_t /*flags*/) {
  *function = nullptr;
  if (std::string_view(name) == "cuCtxGetCurrent")
    *function = reinterpret_cast<void*>(cuCtxGetCurrent);
  if (std::string_view(name) == "cuCtxSetCurrent")
    *function = reinterpret_cast<void*>(cuCtxSetCurrent);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const auto lock = Lock();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') return cudaErrorNoDevice;
  if (owner == 0) owner = getpid();
  if (owner != getpid()) return cudaErrorInitializationError;
  *count = gpus.size();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = CurrentNumber();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= std::ssize(gpus)) return cudaErrorInvalidDevice;
  current = &gpus[device];
  UseCurrentGpu();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                   int /*device*/) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? Capability() / 10
                                                          : Capability() % 10;
  return cudaSuccess;
}

}  // namespace cuda_stand_in
