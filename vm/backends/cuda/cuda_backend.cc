// The CUDA back end, and the one function that its library exports.

#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

#include "kernels/cuda/kernels.h"
#include "vm/backends/cuda/cuda_accelerator.h"
#include "vm/backends/cuda/entry.h"

namespace rnnvm::vm::cuda {
namespace {

using kernels::cuda::Launcher;
using Primitive = void (*)(const Call& call, Launcher& launcher);

// Null if the opcode has no CUDA kernel.
Primitive PrimitiveFor(Opcode opcode) {
#define X(name) \
  if (opcode == Opcode::k##name) return kernels::cuda::name;
  RNNVM_CUDA_KERNELS(X)
#undef X
  return nullptr;
}

// Each run derives its launches from the call again, unless a graph replays it.
struct Plan {
  Primitive primitive;
  Launcher* launcher;
  KeptCall operands;
};

bool Run(const void* erased, void* const* data, Workspace& workspace) {
  const Plan& plan = *static_cast<const Plan*>(erased);
  plan.launcher->BeginRun(workspace.scratch, workspace.instruction);
  plan.primitive(plan.operands.At(data), *plan.launcher);
  return true;
}

bool RunPair(const void* erased, void* const* data, Workspace& workspace) {
  const auto& pair = *static_cast<const KernelPair*>(erased);
  static_cast<const Plan*>(pair.layers[0].plan)
      ->launcher->queue()
      .RunConcurrently([&] { pair.Run(0, data, workspace); },
                       [&] { pair.Run(1, data, workspace); });
  return true;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, bool persistent, size_t weight_limit)
      : accelerator_(device, persistent) {
    accelerator_.launcher().LimitConvertedWeights(weight_limit);
  }

  bool Prepare(const Request& request, PlanMemory& memory, Kernel& kernel,
               Error& error) override {
    kernel = {};
    const Call& call = request.call;
    const bool is_layer = request.opcode == Opcode::kRecurrence;
    if (is_layer && HasEmptyOperand(call)) return true;

    auto* plan = memory.New<Plan>();
    if (plan == nullptr || !plan->operands.Keep(call, memory))
      return FailForPlanMemory(error);
    Launcher& launcher = accelerator_.launcher();
    plan->primitive = PrimitiveFor(request.opcode);
    if (plan->primitive == nullptr) {
      return Fail(error, RNNVM_UNAVAILABLE,
                  "%s has no CUDA kernel. Run on the CPU (--device cpu).",
                  NameOf(request.opcode));
    }
    plan->launcher = &launcher;
    launcher.BeginDryRun();
    plan->primitive(plan->operands.call, launcher);
    kernel = {Run, plan, launcher.scratch_used(), "cuda"};
    if (is_layer || request.opcode == Opcode::kMatMul) kernel.name = "cublas";
    if (is_layer && kernels::cuda::RunsPersistently(call, launcher))
      kernel.name = "persistent";
    return accelerator_.Report(error);
  }

  bool PreparePair(const Request& first, const Request& second,
                   PlanMemory& memory, Kernel& kernel, Error& error) override {
    if (reserved_) return true;
    auto* pair = memory.New<KernelPair>();
    if (pair == nullptr) return FailForPlanMemory(error);
    if (!Prepare(first, memory, pair->layers[0], error) ||
        !Prepare(second, memory, pair->layers[1], error))
      return false;
    kernel = {RunPair, pair, pair->ScratchBytes(), "cuda pair"};
    return true;
  }

  void BeginReserve() override { reserved_ = true; }

  CudaAccelerator* accelerator() override { return &accelerator_; }

 private:
  CudaAccelerator accelerator_;
  bool reserved_ = false;
};

// `gpu` is as in rnnvm_options.
bool ChooseDevice(uint64_t gpu, int& device, Error& error) {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) status = cudaGetDevice(&device);
  if (status != cudaSuccess) {
    cudaGetLastError();
    return FailOnDevice({"CUDA", cudaGetErrorString(status), status}, 0, error);
  }
  if (gpu > static_cast<uint64_t>(count)) {
    return Fail(error, RNNVM_UNAVAILABLE,
                "there is no GPU %" PRIu64
                ": CUDA sees %d, and counts from 0. Choose one of those, or "
                "check CUDA_VISIBLE_DEVICES.",
                gpu - RNNVM_GPU(0), count);
  }
  if (gpu != 0) device = static_cast<int>(gpu - RNNVM_GPU(0));
  return true;
}

bool WantsPersistentKernel() {
  const char* setting = std::getenv("RNNVM_CUDA_PERSISTENT");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Backend* rnnvm_cuda_create_backend(
    const char* interface_id, size_t weight_limit, Error* error, uint64_t gpu) {
  if (std::strcmp(interface_id, RNNVM_PLUGIN_INTERFACE) != 0) {
    Fail(*error, RNNVM_UNAVAILABLE,
         "the CUDA library is of rnnvm %s, but the runtime is %s. Install both "
         "from one build.",
         RNNVM_PLUGIN_INTERFACE, interface_id);
    return nullptr;
  }
  int device = 0;
  if (!ChooseDevice(gpu, device, *error)) return nullptr;
  auto backend = std::make_unique<CudaBackend>(device, WantsPersistentKernel(),
                                               weight_limit);
  return backend->accelerator()->Report(*error) ? backend.release() : nullptr;
}

}  // namespace rnnvm::vm::cuda
