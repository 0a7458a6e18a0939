#include "platform/per_thread.hpp"

#include <cstdlib>
#include <exception>
#include <mutex>

namespace cliffless {
namespace {

constinit ThreadKey prepared(nullptr);
/// Keeps one thread's probe from taking the room that another's has just found.
constinit std::mutex probing;

[[gnu::constructor]] void prepare_loading_thread() {
  pthread_atfork(nullptr, nullptr, [] { new (&probing) std::mutex; });
  can_throw();
}

}  // namespace

bool can_throw() noexcept {
  if (prepared.get() != nullptr) return true;
  // glibc needs a few pages at most. The rest is for what other threads take meanwhile.
  constexpr std::size_t kRoom = 64 << 10;
  const std::lock_guard lock(probing);
  void* volatile room = std::malloc(kRoom);
  if (room == nullptr) return false;
  std::free(room);
  [[maybe_unused]] const volatile int first_use = std::uncaught_exceptions();
  prepared.set(&prepared);
  return true;
}

bool ThreadKey::set(void* value) {
  if (pthread_key_t none = kNone; key_.load() == none) {
    pthread_key_t fresh{};
    if (pthread_key_create(&fresh, destroy_) != 0) return false;
    if (!key_.compare_exchange_strong(none, fresh)) pthread_key_delete(fresh);
  }
  return pthread_setspecific(key_.load(), value) == 0;
}

}  // namespace cliffless
