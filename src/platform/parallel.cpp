#include "platform/parallel.hpp"

#include <array>
#include <atomic>
#include <exception>

#include "platform/float_mode.hpp"
#include "platform/per_thread.hpp"
#include "platform/thread_pool.hpp"

namespace cliffless {
namespace {

struct Job {
  FunctionRef<void(Index)> task;
  std::atomic<bool> failed{false};
  /// Null after a failure on a thread that had no memory to throw with.
  std::exception_ptr error{};
};

void run_task(void* state, Index index) noexcept {
  Job& job = *static_cast<Job*>(state);
  if (!can_throw()) return job.failed.store(true);
  const StandardFloatMode mode;
  try {
    job.task(index);
  } catch (...) {
    if (!job.failed.exchange(true)) job.error = std::current_exception();
  }
}

}  // namespace

void parallel_for(const Context& context, Index count, int threads, FunctionRef<void(Index)> task) {
  if (threads <= 1 || count <= 1) {
    const StandardFloatMode mode;
    for (Index index = 0; index < count; ++index) task(index);
    return;
  }
  Job job{task};
  Executor& executor = context.executor != nullptr ? *context.executor : thread_pool();
  executor.parallel_for(count, threads, run_task, &job);
  if (job.error) std::rethrow_exception(job.error);
  if (job.failed) throw std::bad_alloc();
}

void parallel_stretches(const Context& context, Index count, int threads,
                        FunctionRef<void(Index)> task) {
  if (threads <= 1 || count <= threads) return parallel_for(context, count, threads, task);
  // Beyond this many threads, several share a stretch.
  constexpr Index kMost = 32;
  struct alignas(kCacheLine) Stretch {
    std::atomic<Index> taken;
  };
  std::array<Stretch, kMost> all{};
  const Index stretches = lesser(threads, kMost);
  parallel_for(context, threads, threads, [&](Index thread) {
    for (Index turn = 0; turn < stretches; ++turn) {
      const Index at = (thread + turn) % stretches;
      const Index begin = count * at / stretches;
      const Index length = count * (at + 1) / stretches - begin;
      std::atomic<Index>& taken = all[at].taken;
      while (taken.load(std::memory_order_relaxed) < length) {
        if (const Index next = taken.fetch_add(1, std::memory_order_relaxed); next < length)
          task(begin + next);
      }
    }
  });
}

}  // namespace cliffless
