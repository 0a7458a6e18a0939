// A host's OpenMP threads as an executor. They spin between its parallel regions, so a pool of our
// own would fight them for the cores. Nothing is linked: the runtime is the one that the host has.
#pragma once

#include <cliffless/options.hpp>

#include "core/front_ends.hpp"

namespace cliffless {

class CLIFFLESS_FOR_FRONT_ENDS OpenMpTeam final : public Executor {
 public:
  /// GOMP_parallel, which LLVM's and Intel's runtimes export too.
  using Runtime = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

  /// The runtime that a loaded library links, or null.
  static Runtime runtime_of(const char* library);

  /// `threads` is the size of the host's own teams. The library's pool stands in if there is no
  /// runtime, and in a child of fork, where OpenMP hangs.
  OpenMpTeam(Runtime runtime, int threads) : runtime_(runtime), threads_(threads) {}

  int threads() const override { return threads_; }
  void parallel_for(std::int64_t count, int threads, Task task, void* state) override;

 private:
  Runtime runtime_;
  int threads_;
};

}  // namespace cliffless
