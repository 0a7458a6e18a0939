// OpenBLAS's threads callback gets a list of jobs, and a function that runs one as a given thread.
// What it leaves to the callback:
//
// - The jobs wait for each other, so all must run at once.
// - A thread number picks a buffer and a status word. No two jobs may hold one at a time, so
// callers
//   take turns. OpenBLAS's own workers hold the lowest numbers, so ours count down from the
//   highest.
// - LU never comes here, but goes to those workers, and may count on the next jobs to wait for
// them.
//   So the callback is taken away before it: see lu.cpp.
// - A routine may keep a buffer from one list to the next, and fork frees the buffers. So the
//   callback is never set again once a second thread has been seen, or the process has forked.
#include "shared_pool.hpp"

#include <pthread.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "host.hpp"
#include "platform/float_mode.hpp"
#include "platform/gang.hpp"

namespace cliffless::blas {
namespace {

using RunJob = void (*)(int thread, void* job, int data);
using Callback = void (*)(int sync, RunJob run, int count, std::size_t job_size, void* jobs,
                          int data);

/// The wheels' MAX_THREADS.
constexpr int kThreadNumbers = 64;
/// With more, our numbers would meet those of OpenBLAS's workers.
constexpr int kMostThreads = kThreadNumbers / 2;
/// The releases of 0.3 that are known to work as described above.
constexpr int kFirstRelease = 28;
constexpr int kLastRelease = 34;

struct Guest {
  void (*set_callback)(Callback) = nullptr;
  int (*threads)() = nullptr;
  bool found = false;
  std::atomic<bool> shares = false;
};

/// By the width of their integers.
constinit std::array<Guest, 2> guests;
/// Held while jobs run, and while a callback is set or taken away.
constinit std::mutex turn;
/// No callback may be set any more.
constinit std::atomic<bool> closed = false;
std::atomic<std::thread::id> only_thread;

/// Closes if this is not the only thread to have come here.
void note_thread() {
  const std::thread::id self = std::this_thread::get_id();
  std::thread::id seen = only_thread;
  if (closed || seen == self) return;
  if (seen != std::thread::id() || !only_thread.compare_exchange_strong(seen, self)) closed = true;
}

/// With no callback set it takes no lock, which a child of fork could have inherited held.
void withdraw(Guest& guest) {
  if (!guest.shares) return;
  const std::lock_guard lock(turn);
  guest.set_callback(nullptr);
  guest.shares = false;
}

void end_sharing() {
  closed = true;
  for (Guest& guest : guests) withdraw(guest);
}

struct Jobs {
  RunJob run;
  std::byte* first;
  std::size_t size;
  int data;
};

void run_job(void* state, Index index) noexcept {
  const Jobs& jobs = *static_cast<const Jobs*>(state);
  const auto run = [&] {
    jobs.run(kThreadNumbers - 1 - static_cast<int>(index), jobs.first + index * jobs.size,
             jobs.data);
  };
  if (index == 0) return run();
  // A worker has the mode of whichever thread started it.
  const StandardFloatMode mode;
  run();
}

void run_jobs(int /*sync*/, RunJob run, int count, std::size_t size, void* first, int data) {
  note_thread();
  Jobs jobs{run, static_cast<std::byte*>(first), size, data};
  {
    const std::lock_guard lock(turn);
    if (!run_together(count, run_job, &jobs)) give_up("OpenBLAS", "no thread could be started");
  }
  // The program has raised OpenBLAS's count since the callback was set.
  if (count > kMostThreads) end_sharing();
}

bool can_share(const Host& host) {
  if (!host.preempted || host.release < kFirstRelease || host.release > kLastRelease) return false;
  constexpr int kPthreads = 1;
  // It starts with at most a worker for each processor.
  const auto processors = host.openblas<int()>("openblas_get_num_procs");
  return host.max_threads == kThreadNumbers && host.threads != nullptr &&
         host.openblas<int()>("openblas_get_parallel")() == kPthreads && processors != nullptr &&
         processors() <= kMostThreads;
}

/// Only one thread ever comes here.
void find_guests() {
  static constinit std::uint64_t loads = 0;
  if (guests[0].found && guests[1].found) return;
  if (const std::uint64_t now = load_count(); std::exchange(loads, now) == now) return;
  for (const bool wide : {false, true}) {
    Guest& guest = guests[wide ? 1 : 0];
    if (guest.found) continue;
    const Host host = find_host({true, wide});
    guest.found = host.library != nullptr;
    // The last handler to be added runs first, and this must come before OpenBLAS's.
    if (!can_share(host) || pthread_atfork(end_sharing, nullptr, nullptr) != 0) continue;
    guest.threads = host.threads;
    guest.set_callback = host.openblas<void(Callback)>("openblas_set_threads_callback_function");
  }
}

[[gnu::constructor]] void prepare() {
  if (!is_preloaded()) return;
  pthread_atfork(end_sharing, nullptr, nullptr);
  // Where OpenBLAS does use its own workers, they spin for 2^18 cycles after a job. Any longer, and
  // a product that follows a small LU finds them in its way. The default of 2^28 is a tenth of a
  // second.
  setenv("OPENBLAS_THREAD_TIMEOUT", "18", 0);
}

}  // namespace

void share_pool() {
  note_thread();
  if (closed) return;
  find_guests();
  for (Guest& guest : guests) {
    if (guest.set_callback == nullptr || guest.shares) continue;
    // The callback has no way to fail, so its threads are started first.
    const int threads = guest.threads();
    if (threads > kMostThreads || !run_together(
                                      threads, [](void*, Index) noexcept {}, nullptr))
      return end_sharing();
    const std::lock_guard lock(turn);
    // A thread that closes meanwhile either sees `shares`, or is seen here.
    guest.shares = true;
    if (closed) {
      guest.shares = false;
      return;
    }
    guest.set_callback(run_jobs);
  }
}

void withdraw_pool(Names names) {
  note_thread();
  withdraw(guests[names.wide ? 1 : 0]);
}

}  // namespace cliffless::blas
