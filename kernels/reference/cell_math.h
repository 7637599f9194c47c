// The formulas of the gated cells on one unit, for the host and for CUDA.

#ifndef RNNVM_KERNELS_REFERENCE_CELL_MATH_H_
#define RNNVM_KERNELS_REFERENCE_CELL_MATH_H_

#include "kernels/reference/scalar_math.h"

namespace rnnvm::kernels {

// Updates `c` and returns h. gate(k) is the sum of both products for gate k,
// and peek(k, c) is what peephole k adds.
template <typename T, typename Gate, typename Peek>
RNNVM_HOST_DEVICE T LstmUnit(const CellActivations& apply, bool coupled,
                             const Gate& gate, const Peek& peek, T& c) {
  const T input = apply.Gate(gate(0) + peek(0, c));
  const T forget = coupled ? 1 - input : apply.Gate(gate(1) + peek(1, c));
  c = forget * c + input * apply.Candidate(gate(2));
  return apply.Gate(gate(3) + peek(2, c)) * apply.Output(c);
}

// Returns the next h. `update` and `candidate` are before their activations.
template <typename T>
RNNVM_HOST_DEVICE T GruUnit(const CellActivations& apply, T update, T candidate,
                            T h) {
  const T kept = apply.Gate(update);
  return (1 - kept) * apply.Candidate(candidate) + kept * h;
}

}  // namespace rnnvm::kernels

#endif  // RNNVM_KERNELS_REFERENCE_CELL_MATH_H_
