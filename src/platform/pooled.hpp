#pragma once

#include <cstddef>

namespace cliffless {

/// A base for small objects that every call makes: their memory is kept for the next.
struct Pooled {
  static void* operator new(std::size_t bytes);  // NOLINT(misc-new-delete-overloads): it is sized.
  static void operator delete(void* memory, std::size_t bytes);
};

}  // namespace cliffless
