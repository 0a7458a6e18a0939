// PyOpenCL's arrays and queues.
#pragma once

#include "arrays.hpp"

namespace cliffless::python {

bool is_opencl_array(nb::handle value);
bool is_opencl_queue(nb::handle value);

/// A function of cliffless._opencl.
nb::object opencl_helper(const char* name);

/// The handle in a PyOpenCL object.
void* handle_of(nb::handle object);

}  // namespace cliffless::python
