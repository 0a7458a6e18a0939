#pragma once

#include <cliffless/dtype.hpp>

inline cliffless::DType dtype_named(std::string_view name) {
  int index = 0;
  while (name_of(static_cast<cliffless::DType>(index)) != name) ++index;
  return static_cast<cliffless::DType>(index);
}
