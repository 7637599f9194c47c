// The interface of a back end, which chooses a kernel for each instruction.

#ifndef RNNVM_VM_BACKENDS_BACKEND_H_
#define RNNVM_VM_BACKENDS_BACKEND_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "kernels/cpu/interrupt.h"
#include "rnnvm/rnnvm.h"
#include "schema/map_code.h"
#include "schema/opcodes.h"
#include "schema/operands.h"
#include "vm/error.h"
#include "vm/memory.h"

namespace rnnvm::vm {

class Accelerator;
class WeightCache;

// What a running kernel may use besides its operands.
struct Workspace {
  std::byte* scratch = nullptr;  // Aligned, and shared by all kernels.
  Fault fault;                   // Set by a kernel that returns false.
  int instruction = 0;  // The index that an accelerator's faults report.
  kernels::cpu::Interrupt* interrupt = nullptr;  // If the run can be stopped.
};

struct Kernel {
  // `data` has the address of each tensor operand, null for an absent one.
  // Addresses may differ from call to call; shapes and strides do not.
  bool (*run)(const void* plan, void* const* data,
              Workspace& workspace) = nullptr;
  const void* plan = nullptr;
  size_t scratch_bytes = 0;
  const char* name = "";  // For profiles and tests, such as "packed" or "blas".
  // If not null, it runs a whole loop of this kernel alone. After each step,
  // each address moves by its stride in bytes.
  void (*sweep)(const void* plan, void* const* data, const int64_t* strides,
                int64_t steps, Workspace& workspace) = nullptr;
};

// Consecutive float Maps and Copies of one shape, which is not empty. A tensor
// that one of them writes overlaps no other, so they may run in one pass: as a
// Map with several outputs, which may be its inputs too.
struct MapGroup {
  static constexpr int kMostTensors = 24;

  struct Member {
    size_t OpCount() const { return MapCode(*this).size(); }

    std::span<const int64_t> ints;  // A Copy has none.
    std::span<const float> floats;
    uint8_t operand_count = 0;
    std::array<uint8_t, 1 + MapCode::kMaxInputs> operands =
        {};  // In `tensors`.
  };

  std::span<const Tensor> tensors;
  std::span<const Member> members;
  uint32_t unread_after = 0;  // A bit for each tensor that need not be stored.
};

// An instruction whose shapes have been checked.
struct Request {
  Opcode opcode;
  // Only constant tensors have their `data` yet. Those, `ints` and `floats`
  // live as long as the program; `tensors` and `scalars` end with the request.
  Call call;
};

// Tuned kernels leave such a call to simpler code.
inline bool HasEmptyOperand(const Call& call) {
  return std::ranges::any_of(call.tensors, [](const Tensor& tensor) {
    return tensor.present && tensor.Count() == 0;
  });
}

// Each context has its own back end.
class Backend {
 public:
  virtual ~Backend() = default;

  // Chooses a kernel for a kernel opcode or a Recurrence. For a Recurrence it
  // may leave `kernel.run` null, and the steps then run one by one.
  //
  // This is also called while running, for shapes that depend on data. So it is
  // quick, and once it has seen an instruction's weights it takes no lock and
  // no memory but from `memory`.
  virtual bool Prepare(const Request& request, PlanMemory& memory,
                       Kernel& kernel, Error& error) = 0;

  // Chooses one kernel that runs two independent Recurrences of the same sizes
  // concurrently. Its `data` is two pointers, to the `data` of each layer. It
  // leaves `kernel.run` null if they are better run one after the other.
  // That includes a reserved context: a pair needs more memory than its layers
  // in turn, and smaller shapes might pair where the reserved ones did not.
  virtual bool PreparePair(const Request& /*first*/, const Request& /*second*/,
                           PlanMemory& /*memory*/, Kernel& /*kernel*/,
                           Error& /*error*/) {
    return true;
  }

  // Whether it has PrepareMaps, whose kernel takes an address for each tensor.
  virtual bool MergesMaps() const { return false; }
  virtual bool PrepareMaps(const MapGroup& /*group*/, PlanMemory& /*memory*/,
                           Kernel& /*kernel*/, Error& /*error*/) {
    return true;
  }

  // After this call, the chosen kernels must neither lock nor allocate.
  virtual void BeginReserve() {}

  // Packs the instruction's weights in every layout that a later Prepare could
  // choose. Only the constant tensors of `request` have sizes.
  virtual bool Prepack(const Request& /*request*/, Error& /*error*/) {
    return true;
  }

  // Null if the kernels work on the host's memory.
  virtual Accelerator* accelerator() { return nullptr; }
};

// Reports that plan memory has run out, and returns false.
inline bool FailForPlanMemory(Error& error) {
  return Fail(error, RNNVM_OUT_OF_MEMORY,
              "no memory to plan a kernel. If the context is reserved, reserve "
              "it for larger shapes.");
}

// A copy of `call` for a plan. Its tensors take the addresses of each run.
struct KeptCall {
  // False if `memory` has run out.
  bool Keep(const Call& original, PlanMemory& memory) {
    tensors = memory.New<Tensor>(original.tensors.size());
    auto* scalars = memory.New<int64_t>(original.scalars.size());
    if (tensors == nullptr || scalars == nullptr) return false;
    std::ranges::copy(original.tensors, tensors);
    std::ranges::copy(original.scalars, scalars);
    call = {{tensors, original.tensors.size()},
            {scalars, original.scalars.size()},
            original.ints,
            original.floats};
    return true;
  }

  const Call& At(void* const* data) const {
    for (size_t k = 0; k < call.tensors.size(); ++k) tensors[k].data = data[k];
    return call;
  }

  Call call;
  Tensor* tensors = nullptr;
};

// The plan of Backend::PreparePair: two layers, with separate scratch memory.
struct KernelPair {
  size_t ScratchBytes() const {
    return ScratchOffset(1) + layers[1].scratch_bytes;
  }
  size_t ScratchOffset(int k) const {
    constexpr size_t kGpuAlignment = 256;
    return k * AlignUp(layers[0].scratch_bytes, kGpuAlignment);
  }

  // A layer never faults.
  void Run(int k, void* const* data, Workspace workspace) const {
    workspace.scratch += ScratchOffset(k);
    layers[k].run(layers[k].plan, static_cast<void* const*>(data[k]),
                  workspace);
  }

  std::array<Kernel, 2> layers;
};

// Null, with `error` set, if the options cannot be met. `weights` is shared by
// the contexts of one program, and outlives them.
std::unique_ptr<Backend> CreateBackend(const rnnvm_options& options,
                                       size_t program_bytes,
                                       WeightCache& weights, Error& error);

}  // namespace rnnvm::vm

#endif  // RNNVM_VM_BACKENDS_BACKEND_H_
