// PyTorch's tensors, by way of cliffless._tensors, which is imported when the first one is met.
#pragma once

#include "arrays.hpp"
#include "platform/openmp_team.hpp"

namespace cliffless::python {

bool is_tensor(nb::handle value);

/// Its type is the tensor's, which the caller must check.
Array tensor_view_of(const char* op, const char* name, nb::handle tensor);

/// A new one on the device of `like`.
Array new_tensor(nb::handle like, DType dtype, const Dims& shape);

/// A function of cliffless._tensors.
nb::object tensor_helper(const char* name);

/// The threads that PyTorch would use for a call from this one.
OpenMpTeam torch_team();

}  // namespace cliffless::python
