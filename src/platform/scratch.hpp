#pragma once

#include "platform/buffer.hpp"

namespace cliffless {

/// Working memory, borrowed from what this thread keeps between calls so that a warm call
/// allocates nothing. It holds whatever the last borrower left.
class Scratch {
 public:
  /// A thread keeps one buffer for each use.
  enum class Use {
    task,      // Private to one task.
    call,      // Shared among the tasks of a call, or a second one for a task.
    operands,  // Gathered for a whole call.
    tile,      // Of a fused layer: the rows that a task gathers, and its sums.
  };
  /// Kernels refuse plans that need more than this for a task or a call. With the operands and a
  /// tile, that is 40 MB a thread in all.
  static constexpr Index kLimit = Index{14} << 20;
  static constexpr Index kOperandsLimit = Index{4} << 20;

  Scratch(Use use, Index bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::byte* data() const { return buffer_.data(); }

 private:
  // Moved out while in use, since an executor may start another call on a thread that waits.
  Buffer* home_ = nullptr;
  Buffer buffer_;
};

}  // namespace cliffless
