// A function's type as far as its callers must agree on it.
#pragma once

#include "support.hpp"

namespace cliffless::test {

/// An enumeration counts as the int that holds it.
template <class T>
std::string kind_of() {
  return std::is_pointer_v<T>
             ? "pointer "
             : concat(std::is_signed_v<T> || std::is_enum_v<T> ? 'i' : 'u', sizeof(T), ' ');
}

template <class Result, class... Arguments>
std::string signature_of(std::type_identity<Result (*)(Arguments...)> /*function*/) {
  return (kind_of<Result>() + ... + kind_of<Arguments>());
}

}  // namespace cliffless::test
