#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstring>

#include "core/text.hpp"
#include "measure/timing.hpp"
#include "platform/files.hpp"
#include "tune/trials.hpp"

namespace cliffless {
namespace {

/// The child has the parent's table of kernels at the same addresses, so a plan goes as it is.
struct Question {
  Plan plan;
  bool checks;
};

struct Answer {
  double seconds = 0;
  std::array<char, 500> failure{};
};

class Isolated final : public Trials {
 public:
  explicit Isolated(std::function<std::unique_ptr<Trials>()> make) : make_(std::move(make)) {}
  ~Isolated() override { stop(); }

  void check(const Plan& plan, double patience) override { ask({plan, true}, patience); }
  double time(const Plan& plan, double patience) override { return ask({plan, false}, patience); }
  double now() override { return clock_seconds(); }

 private:
  double ask(const Question& question, double patience) {
    if (child_ < 0) start();
    send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL);
    return await(patience);
  }

  double await(double patience) {
    const double deadline = now() + patience;
    for (pollfd waiting{socket_.get(), POLLIN, 0}; poll(&waiting, 1, 20) <= 0;) {
      if (now() < deadline) continue;
      stop();
      throw std::runtime_error(concat("no answer in ", std::round(10 * patience) / 10, " s"));
    }
    Answer answer;
    if (recv(socket_.get(), &answer, sizeof answer, 0) != sizeof answer) {
      const int status = stop();
      throw std::runtime_error(
          concat("crashed: ", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited"));
    }
    if (answer.failure[0] != 0) throw std::runtime_error(answer.failure.data());
    return answer.seconds;
  }

  void start() try {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "socketpair");
    socket_ = Descriptor(ends[0]);
    {
      const Descriptor other(ends[1]);
      child_ = fork();
      if (child_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
      if (child_ == 0) serve(other.get());
    }
    await(INFINITY);
  } catch (const std::runtime_error& error) {
    throw NoTrials(concat("cannot make its operands: ", error.what()));
  }

  [[noreturn]] void serve(int socket) noexcept {
    socket_ = Descriptor();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Ctrl-C is the parent's to act on, and a host's handlers for faults are not for this process.
    std::signal(SIGINT, SIG_IGN);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) std::signal(fault, SIG_DFL);
    const auto answer_with = [&](auto work) {
      Answer answer;
      try {
        answer.seconds = work();
      } catch (const std::exception& error) {
        std::snprintf(answer.failure.data(), answer.failure.size(), "%s",
                      *error.what() != 0 ? error.what() : "failed");
      }
      send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
    };
    std::unique_ptr<Trials> trials;
    answer_with([&] { return (trials = make_()), 0.0; });
    for (Question asked{};
         trials && TEMP_FAILURE_RETRY(recv(socket, &asked, sizeof asked, 0)) == sizeof asked;) {
      answer_with([&] {
        return asked.checks ? (trials->check(asked.plan, INFINITY), 0.0)
                            : trials->time(asked.plan, INFINITY);
      });
    }
    _exit(0);
  }

  /// Returns the child's status.
  int stop() {
    int status = 0;
    if (child_ < 0) return status;
    kill(child_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child_, &status, 0));
    child_ = -1;
    return status;
  }

  std::function<std::unique_ptr<Trials>()> make_;
  pid_t child_ = -1;
  Descriptor socket_;
};

}  // namespace

std::unique_ptr<Trials> isolated(std::function<std::unique_ptr<Trials>()> make) {
  return std::make_unique<Isolated>(std::move(make));
}

}  // namespace cliffless
