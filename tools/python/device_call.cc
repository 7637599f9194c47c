#include "tools/python/device_call.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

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

}  // namespace

nb::list RunOnDevice(Session& session, const nb::list& capsules,
                     uintptr_t stream) {
  std::vector<DeviceArray> arrays(capsules.size());
  std::vector<rnnvm_input> inputs;
  for (size_t k = 0; k < arrays.size(); ++k) {
    DeviceArray& array = arrays[k];
    const bool is_dense = nb::try_cast(capsules[k], array, false);
    const auto type =
        is_dense ? std::ranges::find(kDTypes, array.dtype()) : kDTypes.end();
    if (type == kDTypes.end() || array.ndim() > RNNVM_MAX_RANK) {
      Raise(("input " + std::to_string(k) +
             " must be a dense CUDA array of the program's type and rank. "
             "Convert it first.")
                .c_str());
    }
    inputs.push_back({array.data(),
                      static_cast<rnnvm_dtype>(type - kDTypes.begin()),
                      static_cast<int32_t>(array.ndim())});
    std::copy_n(array.shape_ptr(), array.ndim(), inputs.back().shape);
  }
  std::vector<rnnvm_output> outputs(session.program()->output_count());
  session.RunOnDevice(inputs, outputs, reinterpret_cast<void*>(stream));
  nb::list results;
  for (const rnnvm_output& output : outputs) {
    const std::vector<size_t> shape(output.shape, output.shape + output.rank);
    results.append(nb::ndarray<nb::array_api>(
        const_cast<void*>(output.data), shape.size(), shape.data(),
        nb::find(session), nullptr, kDTypes[output.dtype],
        nb::device::cuda::value, arrays.at(0).device_id()));
  }
  return results;
}

}  // namespace rnnvm::python
