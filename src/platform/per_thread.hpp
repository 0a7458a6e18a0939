// State for each thread. The library has no thread_local: where it was loaded with dlopen, glibc
// allocates one at a thread's first use, and ends the process if there is no memory.
#pragma once

#include <pthread.h>

#include <atomic>
#include <new>

#include "core/front_ends.hpp"

namespace cliffless {

/// Whether this thread may throw. The C++ runtime's exception state is such a thread_local, so this
/// has it allocated while there is memory. Code that a foreign thread enters asks first, and if the
/// answer is no reports that memory has run out, without an exception.
CLIFFLESS_FOR_FRONT_ENDS bool can_throw() noexcept;

/// A pointer for each thread, at first null.
class ThreadKey {
 public:
  /// `destroy` may be null, or else gets the pointer when its thread ends.
  constexpr explicit ThreadKey(void (*destroy)(void*)) : destroy_(destroy) {}

  void* get() const {
    const pthread_key_t key = key_.load(std::memory_order_acquire);
    return key != kNone ? pthread_getspecific(key) : nullptr;
  }
  /// False if the system has no room for it.
  bool set(void* value);

 private:
  static constexpr pthread_key_t kNone = ~pthread_key_t{0};

  std::atomic<pthread_key_t> key_{kNone};
  void (*destroy_)(void*);
};

/// This thread's own `T`, made on first use. Null if there is no memory for it.
template <class T>
T* per_thread() {
  static constinit ThreadKey key([](void* value) { delete static_cast<T*>(value); });
  if (void* value = key.get()) return static_cast<T*>(value);
  T* fresh = can_throw() ? new (std::nothrow) T() : nullptr;
  if (fresh == nullptr || key.set(fresh)) return fresh;
  delete fresh;
  return nullptr;
}

}  // namespace cliffless
