#include <fcntl.h>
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

/// The child's end of the socket is its standard input.
constexpr int kSocket = STDIN_FILENO;

struct Question {
  std::size_t kernel;
  Plan plan;
  bool checks;
};

struct Answer {
  double seconds = 0;
  std::array<char, 500> failure{};
};

class Isolated final : public Trials {
 public:
  /// `child` does not return.
  Isolated(Kernels kernels, std::function<void()> child)
      : kernels_(std::move(kernels)), child_main_(std::move(child)) {}
  ~Isolated() override { stop(); }

  void check(const Plan& plan, double patience) override { ask(plan, true, patience); }
  double time(const Plan& plan, double patience) override { return ask(plan, false, patience); }
  double now() override { return clock_seconds(); }
  void while_waiting(const std::function<void()>& waiting) override { waiting_ = waiting; }

 private:
  double ask(const Plan& plan, bool checks, double patience) {
    const std::size_t kernel = std::ranges::find(kernels_, plan.kernel) - kernels_.begin();
    const Question question{kernel, plan, checks};
    if (child_ < 0) start();
    send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL);
    return await(patience);
  }

  double await(double patience) {
    const double deadline = now() + patience;
    for (pollfd waiting{socket_.get(), POLLIN, 0}; poll(&waiting, 1, 20) <= 0;) {
      if (waiting_) waiting_();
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
      if (child_ == 0) become_child(other.get());
    }
    await(INFINITY);
  } catch (const std::runtime_error& error) {
    throw NoTrials(concat("cannot make its operands: ", error.what()));
  }

  void become_child(int socket) noexcept {
    socket_ = Descriptor();
    dup2(socket, kSocket);
    fcntl(kSocket, F_SETFD, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Ctrl-C is the parent's to act on, and a host's handlers for faults are not for this process.
    std::signal(SIGINT, SIG_IGN);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) std::signal(fault, SIG_DFL);
    child_main_();
    _exit(1);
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

  Kernels kernels_;
  std::function<void()> child_main_;
  std::function<void()> waiting_;
  pid_t child_ = -1;
  Descriptor socket_;
};

}  // namespace

void serve_trials(const Kernels& kernels, const MakeTrials& make) noexcept {
  const auto answer_with = [&](auto work) {
    Answer answer;
    try {
      answer.seconds = work();
    } catch (const std::exception& error) {
      std::snprintf(answer.failure.data(), answer.failure.size(), "%s",
                    *error.what() != 0 ? error.what() : "failed");
    }
    send(kSocket, &answer, sizeof answer, MSG_NOSIGNAL);
  };
  std::unique_ptr<Trials> trials;
  answer_with([&] { return (trials = make()), 0.0; });
  for (Question asked{};
       trials && TEMP_FAILURE_RETRY(recv(kSocket, &asked, sizeof asked, 0)) == sizeof asked;) {
    answer_with([&] {
      asked.plan.kernel = kernels.at(asked.kernel);
      return asked.checks ? (trials->check(asked.plan, INFINITY), 0.0)
                          : trials->time(asked.plan, INFINITY);
    });
  }
  _exit(0);
}

std::unique_ptr<Trials> isolated(const Kernels& kernels, const MakeTrials& make) {
  return std::make_unique<Isolated>(kernels, [=] { serve_trials(kernels, make); });
}

std::unique_ptr<Trials> isolated(const Kernels& kernels, const std::vector<std::string>& command) {
  return std::make_unique<Isolated>(kernels, [words = command]() mutable {
    std::array<char*, 8> arguments{};
    for (std::size_t i = 0; i < words.size(); ++i) arguments.at(i) = words[i].data();
    execv(arguments[0], arguments.data());
  });
}

}  // namespace cliffless
