// A host stand-in for the part of the CUDA driver that the back end uses.

#ifndef RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUDA_H_
#define RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUDA_H_

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.

inline namespace cuda_stand_in {

enum CUresult { CUDA_SUCCESS = 0 };
using CUcontext = struct Gpu*;

// Not exported: cudaGetDriverEntryPointByVersion finds them.
CUresult cuCtxGetCurrent(CUcontext* context);
CUresult cuCtxSetCurrent(CUcontext context);

}  // namespace cuda_stand_in

// NOLINTEND(readability-identifier-naming)

#endif  // RNNVM_TESTS_CUDA_STAND_IN_INCLUDE_CUDA_H_
