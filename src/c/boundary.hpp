// What every function of the C API does at the boundary: no exception passes, and no null is
// followed.
#pragma once

#include <cliffless/cliffless.h>

#include <cliffless/view.hpp>

#include "core/function_ref.hpp"
#include "core/text.hpp"

namespace cliffless::c {

/// Runs `body`, and turns what it throws into a status and this thread's last error.
cliffless_status guarded(FunctionRef<void()> body) noexcept;

template <class T>
T& required(const char* op, const char* name, T* pointer) {
  if (pointer == nullptr) refuse(op, ": ", name, " is a null pointer");
  return *pointer;
}

DType dtype_from(const char* op, const char* name, cliffless_dtype dtype);
Dims dims_from(const char* op, const char* name, std::int32_t rank, const std::int64_t* values);
Device device_from(const char* op, const char* name, std::int32_t kind, std::int32_t index);
MutableView view_from(const char* op, const char* name, const cliffless_view* view);
cliffless_view view_for(const View& view);

}  // namespace cliffless::c
