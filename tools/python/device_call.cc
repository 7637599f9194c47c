#include "tools/python/device_call.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tools/python/gil.h"
#include "vm/backends/accelerator.h"

namespace rnnvm::python {
namespace {

using DeviceArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;

constexpr nb::dlpack::dtype kHalf = {
    static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
// In the order of rnnvm_dtype.
constexpr std::array kDTypes = {nb::dtype<float>(),   kHalf,
                                nb::dtype<double>(),  nb::dtype<int64_t>(),
                                nb::dtype<int32_t>(), nb::dtype<uint8_t>(),
                                nb::dtype<bool>(),    nb::dtype<int8_t>(),
                                nb::dtype<int16_t>()};

using ArrayAndAddress = std::pair<nb::object, void*>;

ArrayAndAddress NewOwningArray(const rnnvm_output& like,
                               vm::Accelerator& device) {
  using Memory = std::shared_ptr<std::byte>;
  vm::Error error;
  const Memory memory = device.AllocateShared(BytesOf(like), error);
  if (memory == nullptr) Raise(error.message, error.status);
  const nb::capsule owner(new Memory(memory), [](void* held) noexcept {
    delete static_cast<Memory*>(held);
  });
  const std::vector<size_t> shape(like.shape, like.shape + like.rank);
  return {nb::cast(nb::ndarray<nb::array_api>(
              memory.get(), shape.size(), shape.data(), owner, nullptr,
              kDTypes[like.dtype], nb::device::cuda::value, device.ordinal())),
          memory.get()};
}

ArrayAndAddress NewLibraryArray(const rnnvm_output& like,
                                const nb::object& allocate) {
  const nb::object made =
      CallPython(allocate, ShapeTuple(like), NumpyName(like.dtype));
  return {made[0], reinterpret_cast<void*>(nb::cast<uintptr_t>(made[1]))};
}

// The context's own queue copies, so its next run cannot overtake a copy.
nb::list CopyOut(std::span<const rnnvm_output> outputs, vm::Accelerator& device,
                 void* stream, const nb::object& allocate) {
  nb::list results;
  std::vector<void*> addresses;
  for (const rnnvm_output& output : outputs) {
    const auto [array, address] = allocate.is_none()
                                      ? NewOwningArray(output, device)
                                      : NewLibraryArray(output, allocate);
    results.append(array);
    addresses.push_back(address);
  }
  // A library may hand out memory that its stream is still using.
  device.WaitForStream(stream);
  for (size_t k = 0; k < outputs.size(); ++k)
    device.Copy(addresses[k], outputs[k].data, BytesOf(outputs[k]));
  vm::Error error;
  const auto wait = [&] {
    const WithoutGil without_gil;
    return device.Wait(error);
  };
  if (!(allocate.is_none() ? wait() : device.MakeStreamWait(stream, error)))
    Raise(error.message, error.status);
  return results;
}

}  // namespace

nb::list RunOnDevice(Session& session, const nb::list& capsules,
                     uintptr_t stream, const nb::object& allocate) {
  std::vector<DeviceArray> arrays(capsules.size());
  std::vector<rnnvm_input> inputs;
  for (size_t k = 0; k < arrays.size(); ++k) {
    DeviceArray& array = arrays[k];
    const bool is_dense = nb::try_cast(capsules[k], array, false);
    const auto type =
        is_dense ? std::ranges::find(kDTypes, array.dtype()) : kDTypes.end();
    if (type == kDTypes.end() || array.ndim() > RNNVM_MAX_RANK) {
      Raise("input " + std::to_string(k) +
                " must be a dense CUDA array of the program's type and rank. "
                "Convert it first.",
            RNNVM_INVALID_INPUT);
    }
    inputs.push_back({array.data(),
                      static_cast<rnnvm_dtype>(type - kDTypes.begin()),
                      static_cast<int32_t>(array.ndim())});
    std::copy_n(array.shape_ptr(), array.ndim(), inputs.back().shape);
  }
  std::vector<rnnvm_output> outputs(session.program()->output_count());
  void* const handle = reinterpret_cast<void*>(stream);
  nb::list results;
  session.RunOnDevice(inputs, outputs, handle, [&](vm::Accelerator& device) {
    results = CopyOut(outputs, device, handle, allocate);
  });
  return results;
}

}  // namespace rnnvm::python
