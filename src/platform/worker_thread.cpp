#include "platform/worker_thread.hpp"

#include <csignal>
#include <thread>

#include "platform/per_thread.hpp"
#include "platform/waiting.hpp"

namespace cliffless {
namespace {

/// A new thread inherits this mask.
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

}  // namespace

bool start_worker(const Cpus& cpus, std::function<void()> body) {
  Semaphore answered;
  bool fit = false;
  try {
    const BlockedSignals blocked;
    std::thread([&, body = std::move(body)] {
      pthread_setname_np(pthread_self(), "cliffless");
      bind_this_thread(cpus);
      const bool runs = fit = can_throw();
      answered.post();
      if (runs) body();
    }).detach();
  } catch (const std::exception&) {
    return false;
  }
  // Waiting also keeps the caller from taking the memory that can_throw has found.
  answered.wait();
  return fit;
}

}  // namespace cliffless
