#include "platform/thread_pool.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "core/arithmetic.hpp"
#include "core/lazy.hpp"
#include "platform/gang.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Where one thread waits for a condition that another makes true.
class Waiter {
 public:
  /// `ready` must read sequentially consistent atomics.
  template <class Ready>
  void wait(microseconds patience, Ready ready) {
    if (spin(patience, ready)) return;
    std::unique_lock lock(mutex_);
    asleep_.store(true);
    signal_.wait(lock, ready);
    asleep_.store(false);
  }

  void wake() {
    if (!asleep_.load()) return;
    { const std::lock_guard lock(mutex_); }
    signal_.notify_one();
  }

 private:
  template <class Ready>
  static bool spin(microseconds patience, Ready ready) {
    Clock::time_point start;
    for (int round = 0;; ++round) {
      for (int i = 0; i < 128; ++i) {
        if (ready()) return true;
        relax();
      }
      if (round == 0) start = Clock::now();
      const auto waited = Clock::now() - start;
      if (waited > patience) return false;
      // With more threads than cores, the one that we wait for may need this core.
      if (waited > microseconds(20)) std::this_thread::yield();
    }
  }

  std::atomic<bool> asleep_{false};
  std::mutex mutex_;
  std::condition_variable signal_;
};

/// Signals meant for the process must not be delivered to a worker, which inherits this mask.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

class Pool final : public Executor {
 public:
  int threads() const override { return default_threads(); }

  void parallel_for(Index count, int threads, Task task, void* state) override {
    Index helpers = lesser(count, threads) - 1;
    if (helpers <= 0 || busy_.exchange(true, std::memory_order_acquire)) {
      for (Index i = 0; i < count; ++i) task(state, i);
      return;
    }
    run(hire(helpers), count, task, state);
  }

  bool run_together(Index count, Task task, void* state) {
    if (busy_.exchange(true, std::memory_order_acquire))
      return spare_.get([] { return Pool(); }).run_together(count, task, state);
    if (hire(count - 1) < count - 1) {
      busy_.store(false, std::memory_order_release);
      return false;
    }
    run(count - 1, count, task, state);
    return true;
  }

 private:
  /// Runs a job, and gives up the pool.
  void run(Index helpers, Index count, Task task, void* state) {
    job_.task = task;
    job_.state = state;
    job_.count = count;
    job_.unfinished.store(count, std::memory_order_relaxed);
    job_.offer.store(helpers << kHelpersShift | (count - 1));
    for (Index i = 0; i < helpers; ++i) workers_[i].wake();
    task(state, 0);
    finish(1 + work(-1));
    caller_.wait(kLongestSpin, [&] { return job_.unfinished.load() == 0; });
    busy_.store(false, std::memory_order_release);
  }

  static constexpr int kHelpersShift = 48;
  static constexpr Index kUnclaimedMask = (Index{1} << kHelpersShift) - 1;
  static constexpr microseconds kLongestSpin{1000};
  /// What all the workers together may spin after the last job.
  static constexpr microseconds kSpinBudget{8000};

  static bool is_open_to(Index offer, Index worker) {
    return (offer & kUnclaimedMask) != 0 && worker < offer >> kHelpersShift;
  }

  /// Starts workers until there are `wanted`, and returns how many of those there are.
  Index hire(Index wanted) {
    for (auto id = static_cast<Index>(workers_.size()); id < wanted; ++id) {
      try {
        const BlockedSignals blocked;
        std::thread(&Pool::serve, this, id, &workers_.emplace_back()).detach();
      } catch (const std::exception&) {
        workers_.resize(id);
        return id;
      }
      patience_.store(std::min(kLongestSpin, kSpinBudget / (id + 1)), std::memory_order_relaxed);
    }
    return wanted;
  }

  [[noreturn]] void serve(Index id, Waiter* waiter) {
    pthread_setname_np(pthread_self(), "cliffless");
    for (;;) {
      waiter->wait(patience_.load(std::memory_order_relaxed),
                   [&] { return is_open_to(job_.offer.load(), id); });
      if (const Index done = work(id); done > 0 && finish(done)) caller_.wake();
    }
  }

  /// Claims and runs tasks while there are any. A job cannot end while a claim on it is
  /// unfinished, so it is safe to read after a claim, and only then.
  Index work(Index id) {
    Index done = 0;
    for (Index offer = job_.offer.load(); is_open_to(offer, id);) {
      if (!job_.offer.compare_exchange_weak(offer, offer - 1)) continue;
      job_.task(job_.state, job_.count - (offer & kUnclaimedMask));
      ++done;
      offer = job_.offer.load();
    }
    return done;
  }

  bool finish(Index done) { return job_.unfinished.fetch_sub(done) == done; }

  /// One cache line, so that a worker gets all that it needs in one transfer.
  struct alignas(kCacheLine) Job {
    /// How many workers may help, above how many tasks are unclaimed.
    std::atomic<Index> offer{0};
    std::atomic<Index> unfinished{0};
    Task task = nullptr;
    void* state = nullptr;
    Index count = 0;
  };

  Job job_;
  alignas(kCacheLine) Waiter caller_;
  std::atomic<microseconds> patience_{kLongestSpin};
  alignas(kCacheLine) std::atomic<bool> busy_{false};
  std::deque<Waiter> workers_;  // Only the thread that set busy_ touches the container.
  Lazy<Pool> spare_;            // For tasks that must run together while this pool is busy.
};

constinit Lazy<Pool> the_pool;

// The child has none of the workers, and their locks may be held.
[[gnu::constructor]] void forget_pool_on_fork() {
  pthread_atfork(nullptr, nullptr, [] { the_pool.abandon(); });
}

}  // namespace

Executor& thread_pool() {
  return the_pool.get([] { return Pool(); });
}

bool run_together(int count, Executor::Task task, void* state) {
  if (count > kMaxThreads) return false;
  try {
    return count <= 0 || the_pool.get([] { return Pool(); }).run_together(count, task, state);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace cliffless
