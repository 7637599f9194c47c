// The CPU kernel of a dense 3x3 convolution with stride 1: Winograd's
// F(2x2, 3x3), whose error is about twice that of the direct sum.

#ifndef RNNVM_KERNELS_CPU_WINOGRAD_H_
#define RNNVM_KERNELS_CPU_WINOGRAD_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/sliding.h"

namespace rnnvm::kernels::cpu {

// The channels of both images are contiguous.
struct WinogradPlan : ConvOperands {
  void LayOutScratch(ScratchLayout& scratch);

  // The transforms subtract inputs, which turns an infinity into NaN. This
  // then runs instead.
  SlidingPlan direct;
  Matrix filters;

  // The scratch memory of each part of the team.
  Area<std::byte> parts;
  size_t part_bytes = 0;
  Area<float> zeros;  // Stands for the padding.
  Area<float> spill;  // Takes the outputs beyond an odd edge.
  Area<float> points;
  Area<float> products;
};

void Run(const WinogradPlan& plan, void* const* data, std::byte* scratch,
         Interrupt* interrupt);

}  // namespace rnnvm::kernels::cpu

#endif  // RNNVM_KERNELS_CPU_WINOGRAD_H_
