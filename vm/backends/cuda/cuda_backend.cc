// The CUDA back end, and the one function that its library exports.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "kernels/cuda/kernels.h"
#include "kernels/reference/overlap.h"
#include "vm/backends/cuda/cuda_accelerator.h"
#include "vm/backends/cuda/entry.h"

namespace rnnvm::vm::cuda {
namespace {

using kernels::cuda::Launcher;
using Primitive = void (*)(const Call& call, Launcher& launcher);

struct Implementation {
  Primitive primitive;
  size_t written;  // How many operands it writes. They come first.
};

// `primitive` is null if the opcode has no CUDA kernel.
Implementation ImplementationOf(Opcode opcode) {
#define X(name)                  \
  if (opcode == Opcode::k##name) \
    return {kernels::cuda::name, schema::WrittenCount(RecordOf(opcode))};
  RNNVM_CUDA_KERNELS(X)
#undef X
  return {};
}

// A forward layer runs on a second stream, until a kernel needs something that
// it uses. So the backward direction of the same layer runs beside it.
struct Aside {
  bool ConflictsWith(std::span<const Tensor> operands, size_t written,
                     size_t scratch_bytes) const {
    if (scratch_bytes > scratch_offset) return true;
    for (size_t i = 0; i < operands.size(); ++i) {
      const size_t exposed =
          i < written ? tensors.size() : size_t{recurrence::kX};
      for (size_t k = 0; k < exposed; ++k) {
        if (kernels::MayOverlap(operands[i], tensors[k])) return true;
      }
    }
    return false;
  }

  std::array<Tensor, recurrence::kTensorCount> tensors;
  size_t scratch_offset = 0;  // It leaves as much free as it takes itself.
};

// A run works out its launches from the call again. A replayed graph does not.
struct Plan {
  Implementation implementation;
  Launcher* launcher;
  Aside* aside;
  KeptCall operands;
  size_t scratch_bytes;
  bool runs_aside;
};

bool Run(const void* erased, void* const* data, Workspace& workspace) {
  const Plan& plan = *static_cast<const Plan*>(erased);
  const Call& call = plan.operands.At(data);
  kernels::cuda::Queue& queue = plan.launcher->queue();
  std::byte* scratch = workspace.scratch;
  if (plan.runs_aside) {
    queue.BeginAside();
    std::ranges::copy(call.tensors, plan.aside->tensors.begin());
    plan.aside->scratch_offset = plan.scratch_bytes;
    scratch += plan.scratch_bytes;
  } else if (queue.has_aside() && plan.aside->ConflictsWith(
                                      call.tensors, plan.implementation.written,
                                      plan.scratch_bytes)) {
    queue.Join();
  }
  plan.launcher->BeginRun(scratch, workspace.instruction);
  plan.implementation.primitive(call, *plan.launcher);
  if (plan.runs_aside) queue.EndAside();
  return true;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(bool persistent, size_t weight_limit) : accelerator_(persistent) {
    accelerator_.launcher().LimitConvertedWeights(weight_limit);
  }

  bool Prepare(const Request& request, PlanMemory& memory, Kernel& kernel,
               Error& error) override {
    kernel = {};
    const Call& call = request.call;
    const bool is_layer = request.opcode == Opcode::kRecurrence;
    const auto is_empty = [](const Tensor& tensor) {
      return tensor.present && tensor.Count() == 0;
    };
    if (is_layer &&
        std::any_of(call.tensors.begin(), call.tensors.end(), is_empty))
      return true;

    auto* plan = memory.New<Plan>();
    if (plan == nullptr || !plan->operands.Keep(call, memory))
      return FailForPlanMemory(error);
    Launcher& launcher = accelerator_.launcher();
    plan->implementation = ImplementationOf(request.opcode);
    if (plan->implementation.primitive == nullptr) {
      return Fail(error, RNNVM_UNAVAILABLE,
                  "%s has no CUDA kernel. Run on the CPU (--device cpu).",
                  NameOf(request.opcode));
    }
    plan->launcher = &launcher;
    plan->aside = &aside_;

    launcher.BeginRehearsal();
    plan->implementation.primitive(plan->operands.call, launcher);
    plan->scratch_bytes = launcher.scratch_used();
    plan->runs_aside = is_layer && call.ints[cell::kReverse] == 0;
    kernel = {.run = Run,
              .plan = plan,
              .scratch_bytes = plan->scratch_bytes * (plan->runs_aside ? 2 : 1),
              .name = "cuda"};
    if (is_layer || request.opcode == Opcode::kMatMul) kernel.name = "cublas";
    if (is_layer && kernels::cuda::RunsPersistently(call, launcher))
      kernel.name = "persistent";
    return accelerator_.Report(error);
  }

  CudaAccelerator* accelerator() override { return &accelerator_; }

 private:
  CudaAccelerator accelerator_;
  Aside aside_;
};

bool HasDevice(Error& error) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return true;
  cudaGetLastError();
  const bool lacks_driver =
      status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary;
  return Fail(error, RNNVM_UNAVAILABLE,
              "there is no usable GPU: %s (CUDA says: %s). Check nvidia-smi, "
              "or run on the CPU (--device cpu).",
              lacks_driver ? "the NVIDIA driver is missing or too old"
                           : "no CUDA device was found",
              cudaGetErrorString(status));
}

bool WantsPersistentKernel() {
  const char* setting = std::getenv("RNNVM_CUDA_PERSISTENT");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Backend* rnnvm_cuda_create_backend(
    const char* release, size_t weight_limit, Error* error) {
  if (std::strcmp(release, RNNVM_VERSION) != 0) {
    Fail(*error, RNNVM_UNAVAILABLE,
         "the CUDA library is of rnnvm %s, but the runtime is %s. Install both "
         "from one build.",
         RNNVM_VERSION, release);
    return nullptr;
  }
  if (!HasDevice(*error)) return nullptr;
  auto backend =
      std::make_unique<CudaBackend>(WantsPersistentKernel(), weight_limit);
  return backend->accelerator()->Report(*error) ? backend.release() : nullptr;
}

}  // namespace rnnvm::vm::cuda
