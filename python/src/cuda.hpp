// Arrays on a CUDA device, through DLPack.
#pragma once

#include "arrays.hpp"

namespace cliffless::python {

bool is_cuda_array(nb::handle value);

/// A function of cliffless._cuda.
nb::object cuda_helper(const char* name);

/// Its type is the array's, which the caller must check.
Array cuda_view_of(const char* op, const char* name, nb::handle array);

}  // namespace cliffless::python
