#include "opencl.hpp"

namespace cliffless::python {
namespace {

/// Nothing is an instance of a class whose module has not been imported.
bool is_instance(nb::handle value, const char* module, const char* name) {
  const nb::handle loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  return loaded.is_valid() && nb::hasattr(loaded, name) && nb::isinstance(value, loaded.attr(name));
}

}  // namespace

bool is_opencl_array(nb::handle value) {
  return !value.is_none() && !is_array(value) && is_instance(value, "pyopencl.array", "Array");
}

bool is_opencl_queue(nb::handle value) { return is_instance(value, "pyopencl", "CommandQueue"); }

nb::object opencl_helper(const char* name) {
  return nb::module_::import_("cliffless._opencl").attr(name);
}

void* handle_of(nb::handle object) {
  return PyLong_AsVoidPtr(nb::object(object.attr("int_ptr")).ptr());
}

nb::list to_list(const Dims& numbers) {
  nb::list list;
  for (const std::int64_t number : numbers) list.append(number);
  return list;
}

}  // namespace cliffless::python
