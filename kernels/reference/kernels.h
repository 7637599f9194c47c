// Scalar kernels that accumulate in double: the oracle of all the others.
// They allocate nothing. primitives.h defines each one.

#ifndef RNNVM_KERNELS_REFERENCE_KERNELS_H_
#define RNNVM_KERNELS_REFERENCE_KERNELS_H_

#include "kernels/reference/primitives.h"

namespace rnnvm::kernels::reference {

Fault Copy(const Call& call);
Fault Map(const Call& call);
Fault MatMul(const Call& call);
Fault Conv(const Call& call);
Fault ConvTranspose(const Call& call);
Fault Pool(const Call& call);
Fault Reduce(const Call& call);
Fault TopK(const Call& call);
Fault CumulativeSum(const Call& call);
Fault Softmax(const Call& call);
Fault Normalize(const Call& call);
Fault Gather(const Call& call);
Fault GatherElements(const Call& call);
Fault Scatter(const Call& call);
Fault ScatterElements(const Call& call);
Fault Iota(const Call& call);
Fault CheckRange(const Call& call);
Fault RnnCell(const Call& call);
Fault LstmCell(const Call& call);
Fault GruReset(const Call& call);
Fault GruCell(const Call& call);
Fault Advance(const Call& call);

}  // namespace rnnvm::kernels::reference

#endif  // RNNVM_KERNELS_REFERENCE_KERNELS_H_
