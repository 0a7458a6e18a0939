#include "platform/parallel.hpp"

#include <atomic>
#include <exception>

#include "platform/float_mode.hpp"
#include "platform/thread_pool.hpp"

namespace cliffless {
namespace {

struct Job {
  FunctionRef<void(Index)> task;
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
};

void run_task(void* state, Index index) noexcept {
  Job& job = *static_cast<Job*>(state);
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
}

}  // namespace cliffless
