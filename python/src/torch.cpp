#include "torch.hpp"

namespace cliffless::python {
namespace {

/// What every call needs is looked up once, and kept for good.
struct Helpers {
  nb::handle module;
  nb::handle tensor_class;
  nb::handle describe;
  nb::handle empty;
  nb::handle threads;
  OpenMpTeam::Runtime runtime;
};

constinit Helpers helpers{};

void find_helpers() {
  const nb::handle module = nb::module_::import_("cliffless._tensors").release();
  const auto kept = [&](const char* name) { return nb::object(module.attr(name)).release(); };
  helpers = {module,        kept("Tensor"),  kept("describe"),
             kept("empty"), kept("threads"), OpenMpTeam::runtime_of("libtorch_cpu.so")};
}

}  // namespace

bool is_tensor(nb::handle value) {
  if (!helpers.module.is_valid()) {
    if (!is_instance(value, "torch", "Tensor")) return false;
    find_helpers();
  }
  return PyObject_TypeCheck(value.ptr(),
                            reinterpret_cast<PyTypeObject*>(helpers.tensor_class.ptr())) != 0;
}

Array tensor_view_of(const char* op, const char* name, nb::handle tensor) {
  const auto parts = nb::borrow<nb::tuple>(helpers.describe(tensor, op, name));
  check_rank(op, name, static_cast<int>(nb::len(nb::handle(parts[2]))));
  const auto cuda = nb::cast<int>(parts[4]);
  Array result{nb::borrow(tensor),
               {PyLong_AsVoidPtr(nb::handle(parts[0]).ptr()),
                static_cast<DType>(nb::cast<int>(parts[1])), dims_of(parts[2]), dims_of(parts[3]),
                cuda < 0 ? Device{} : Device{Device::Kind::cuda, cuda}}};
  result.view.conjugate = nb::cast<bool>(parts[5]);
  result.is_tensor = true;
  return result;
}

Array new_tensor(nb::handle like, DType dtype, const Dims& shape) {
  const auto parts =
      nb::borrow<nb::tuple>(helpers.empty(like, static_cast<int>(dtype), to_list(shape)));
  const auto cuda = nb::cast<int>(parts[2]);
  Array result{nb::borrow(parts[0]), {PyLong_AsVoidPtr(nb::handle(parts[1]).ptr()), dtype, shape}};
  if (cuda >= 0) result.view.device = {Device::Kind::cuda, cuda};
  result.is_tensor = true;
  return result;
}

nb::object tensor_helper(const char* name) { return helpers.module.attr(name); }

OpenMpTeam torch_team() {
  if (!helpers.module.is_valid()) find_helpers();
  return {helpers.runtime, nb::cast<int>(helpers.threads())};
}

}  // namespace cliffless::python
