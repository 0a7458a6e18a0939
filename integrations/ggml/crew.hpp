// The host's OpenMP threads, held in one parallel region for a whole token. Opening and closing a
// region takes system calls, and about as long as a small product.
#pragma once

#include <atomic>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/function_ref.hpp"
#include "platform/openmp_team.hpp"

namespace cliffless::ggml {

class Crew final : public Executor {
 public:
  explicit Crew(int threads) : seats_(threads) {}

  /// Runs `body`, which must not throw, on this thread. Only it may use the crew as an executor.
  void hold(OpenMpTeam& team, FunctionRef<void()> body);

  int threads() const override { return static_cast<int>(seats_.size()); }
  void parallel_for(Index count, int threads, Task task, void* state) override;

 private:
  /// A job is one line, so that it reaches its thread in one transfer.
  struct alignas(kCacheLine) Seat {
    enum class State : std::uint8_t { idle, offered, taken, dismissed };
    std::atomic<State> state{State::idle};
    Task task = nullptr;
    void* argument = nullptr;

    bool take();
  };

  void serve(Index index);

  std::vector<Seat> seats_;
};

}  // namespace cliffless::ggml
