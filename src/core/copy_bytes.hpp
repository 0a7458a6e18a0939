#pragma once

#include <cstddef>

#include "core/inline.hpp"

namespace cliffless {

/// For users' operands. Given typed pointers, clang's own memcpy takes them to be aligned.
CLIFFLESS_INLINE void copy_bytes(void* to, const void* from, std::size_t count) {
  __builtin_memcpy(to, from, count);
}

}  // namespace cliffless
