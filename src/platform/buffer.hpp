#pragma once

#include <cstddef>
#include <memory>

#include "core/arithmetic.hpp"
#include "core/front_ends.hpp"

namespace cliffless {

/// Uninitialised memory that starts on a cache line, and lies in huge pages when it is large.
class Buffer {
 public:
  Buffer() = default;
  /// Throws std::bad_alloc.
  CLIFFLESS_FOR_FRONT_ENDS explicit Buffer(Index bytes);

  std::byte* data() const { return data_.get(); }
  Index size() const { return data_ ? size_ : 0; }

 private:
  struct Free {
    CLIFFLESS_FOR_FRONT_ENDS void operator()(std::byte* data) const;
  };

  std::unique_ptr<std::byte, Free> data_;
  Index size_ = 0;
};

}  // namespace cliffless
