#include "opencl.hpp"

namespace cliffless::python {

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

}  // namespace cliffless::python
