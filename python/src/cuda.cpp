#include "cuda.hpp"

#include <nanobind/ndarray.h>

namespace cliffless::python {
namespace {

/// DLPack's code for each type, in the order of DType.
constexpr std::array kCodes = {2, 2, 2, 4, 5, 5, 10, 12, 11, 13, 14, 6, 0, 0, 0, 0, 1, 1, 1, 1};

DType dtype_of(const char* op, const char* name, nb::dlpack::dtype given) {
  for (std::size_t i = 0; i < kCodes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (given.code == kCodes[i] && given.bits == 8 * size_of(dtype) && given.lanes == 1)
      return dtype;
  }
  refuse_type(op, ": ", name, " has a type of ", int{given.bits}, " bits with the DLPack code ",
              int{given.code}, "; convert it to float32");
}

}  // namespace

bool is_cuda_array(nb::handle value) {
  if (is_array(value) || !nb::hasattr(value, "__dlpack_device__")) return false;
  const int kind = nb::cast<int>(nb::int_(value.attr("__dlpack_device__")()[0]));
  return kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
}

nb::object cuda_helper(const char* name) {
  return nb::module_::import_("cliffless._cuda").attr(name);
}

Array cuda_view_of(const char* op, const char* name, nb::handle array) {
  const nb::object capsule = cuda_helper("export")(array);
  const auto tensor = std::make_shared<nb::ndarray<>>(nb::cast<nb::ndarray<>>(capsule));
  check_rank(op, name, static_cast<int>(tensor->ndim()));
  Array result{nb::borrow(array), {}, tensor};
  result.view.data = tensor->data();
  result.view.dtype = dtype_of(op, name, tensor->dtype());
  result.view.device = {Device::Kind::cuda, tensor->device_id()};
  for (std::size_t axis = 0; axis < tensor->ndim(); ++axis) {
    result.view.shape.push_back(static_cast<std::int64_t>(tensor->shape(axis)));
    result.view.strides.push_back(tensor->stride(axis));
  }
  return result;
}

}  // namespace cliffless::python
