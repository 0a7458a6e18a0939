#include "platform/openmp_team.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "core/arithmetic.hpp"
#include "platform/thread_pool.hpp"

namespace cliffless {
namespace {

constinit bool is_forked = false;

[[gnu::constructor]] void notice_forks() {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

struct Region {
  Executor::Task task;
  void* state;
  Index count;
  Index workers;
  pthread_t caller = pthread_self();
  std::atomic<Index> helpers{0};
  /// Task 0 is the caller's, as in the pool, so that each thread tends to keep its part.
  std::atomic<Index> next{1};

  static void work(void* data) {
    Region& region = *static_cast<Region*>(data);
    if (pthread_equal(pthread_self(), region.caller) != 0) {
      region.task(region.state, 0);
    } else if (++region.helpers >= region.workers) {
      return;
    }
    for (Index i = region.next++; i < region.count; i = region.next++) region.task(region.state, i);
  }
};

}  // namespace

OpenMpTeam::Runtime OpenMpTeam::runtime_of(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  void* own = handle != nullptr ? dlsym(handle, "GOMP_parallel") : nullptr;
  if (own == nullptr) return nullptr;
  // The loader binds the host to a global one first, such as one that is preloaded.
  void* global = dlsym(RTLD_DEFAULT, "GOMP_parallel");
  return reinterpret_cast<Runtime>(global != nullptr ? global : own);
}

void OpenMpTeam::parallel_for(Index count, int threads, Task task, void* state) {
  if (runtime_ == nullptr || is_forked)
    return thread_pool().parallel_for(count, threads, task, state);
  if (count == 0) return;
  Region region{task, state, count, threads};
  // Always the whole team: for a smaller one, libgomp would end the others and start them again.
  runtime_(Region::work, &region, static_cast<unsigned>(threads_), 0);
}

}  // namespace cliffless
