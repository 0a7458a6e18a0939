// How the pool's threads wait: they spin for a while, and then sleep.
#pragma once

#include <semaphore.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <thread>

#include "core/arithmetic.hpp"

namespace cliffless {

/// Spins until `ready()`, or returns false once `gives_up(time spent)`.
template <class Ready, class GivesUp>
bool spin(Ready ready, GivesUp gives_up) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start;
  for (bool first = true;; first = false) {
    for (int i = 0; i < 128; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#else
      asm volatile("isb");
#endif
    }
    if (first) start = Clock::now();
    const std::chrono::nanoseconds spent = Clock::now() - start;
    if (gives_up(spent)) return false;
    // With more threads than cores, the one that we wait for may need this core.
    if (spent > std::chrono::microseconds(20)) std::this_thread::yield();
  }
}

/// POSIX's, since libstdc++'s spins before it sleeps.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 0, 0); }
  ~Semaphore() { sem_destroy(&semaphore_); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  void post() { sem_post(&semaphore_); }
  void wait() {
    while (sem_wait(&semaphore_) != 0) continue;  // A signal has interrupted it.
  }

 private:
  sem_t semaphore_{};
};

/// Where threads numbered from 0 sleep. While none does, waking writes nothing.
template <Index kCount>
class alignas(kCacheLine) Sleepers {
 public:
  /// Sleeps until it is woken, unless `ready()`. That must read sequentially consistent atomics,
  /// which the waker writes first.
  template <class Ready>
  void sleep(Index id, Ready ready) {
    asleep_[id / 64].fetch_or(bit(id));
    if (!ready() || !take(id)) semaphores_[id].wait();
  }

  /// False if it was not asleep.
  bool wake(Index id) {
    if ((asleep_[id / 64].load() & bit(id)) == 0 || !take(id)) return false;
    semaphores_[id].post();
    return true;
  }

  /// Wakes at most `most` of the threads numbered below `end`, the lowest first.
  void wake_below(Index end, Index most) {
    for (Index base = 0; base < end; base += 64) {
      for (std::uint64_t bits = asleep_[base / 64].load(); bits != 0; bits &= bits - 1) {
        const Index id = base + std::countr_zero(bits);
        if (id >= end || (wake(id) && --most == 0)) return;
      }
    }
  }

 private:
  static std::uint64_t bit(Index id) { return std::uint64_t{1} << id % 64; }
  bool take(Index id) { return (asleep_[id / 64].fetch_and(~bit(id)) & bit(id)) != 0; }

  std::array<std::atomic<std::uint64_t>, ceil_div(kCount, 64)> asleep_{};
  std::array<Semaphore, kCount> semaphores_;
};

}  // namespace cliffless
