#pragma once

#include <atomic>
#include <memory>

namespace cliffless {

/// A value made on first use and never destroyed. Unlike a function's static it takes no lock,
/// which a child process could inherit held. Racing threads each make one, and one is kept.
template <class T>
class Lazy {
 public:
  template <class Make>
  T& get(Make&& make) {
    T* value = value_.load(std::memory_order_acquire);
    return value != nullptr ? *value : publish(make);
  }

  /// Makes the next use start afresh.
  void abandon() { value_.store(nullptr); }

 private:
  template <class Make>
  [[gnu::noinline]] T& publish(Make& make) {
    std::unique_ptr<T> fresh(new T(make()));
    T* winner = nullptr;
    return value_.compare_exchange_strong(winner, fresh.get()) ? *fresh.release() : *winner;
  }

  std::atomic<T*> value_{nullptr};
};

}  // namespace cliffless
