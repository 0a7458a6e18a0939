#include "crew.hpp"

#include "platform/waiting.hpp"

namespace cliffless::ggml {
namespace {

template <class Ready>
void await(Ready ready) {
  spin(ready, [](auto /*spent*/) { return false; });
}

}  // namespace

bool Crew::Seat::take() {
  State expected = State::offered;
  return state.compare_exchange_strong(expected, State::taken);
}

void Crew::hold(OpenMpTeam& team, FunctionRef<void()> body) {
  for (Seat& seat : seats_) seat.state = Seat::State::idle;
  struct Work {
    Crew& crew;
    FunctionRef<void()> body;
  } work{*this, body};
  // Task 0 is this thread's. If the runtime gives fewer threads, the others find themselves
  // dismissed.
  team.parallel_for(
      threads(), threads(),
      [](void* state, Index index) noexcept {
        const Work& own = *static_cast<Work*>(state);
        if (index > 0) return own.crew.serve(index);
        own.body();
        for (Seat& seat : own.crew.seats_) seat.state = Seat::State::dismissed;
      },
      &work);
}

void Crew::serve(Index index) {
  Seat& seat = seats_[index];
  for (;;) {
    await(
        [&] { return seat.state == Seat::State::offered || seat.state == Seat::State::dismissed; });
    if (seat.state == Seat::State::dismissed) return;
    if (!seat.take()) continue;
    seat.task(seat.argument, index);
    seat.state.store(Seat::State::idle, std::memory_order_release);
  }
}

void Crew::parallel_for(Index count, int threads, Task task, void* state) {
  const Index used = lesser(lesser(count, threads), std::ssize(seats_));
  if (count > used) {
    struct Queue {
      Task task;
      void* state;
      Index count;
      std::atomic<Index> next{0};
    } queue{task, state, count};
    return parallel_for(
        used, threads,
        [](void* shared, Index /*seat*/) noexcept {
          Queue& own = *static_cast<Queue*>(shared);
          for (Index i = own.next++; i < own.count; i = own.next++) own.task(own.state, i);
        },
        &queue);
  }
  for (Index i = 1; i < used; ++i) {
    seats_[i].task = task;
    seats_[i].argument = state;
    seats_[i].state.store(Seat::State::offered, std::memory_order_release);
  }
  if (used > 0) task(state, 0);
  for (Index i = 1; i < used; ++i) {
    Seat& seat = seats_[i];
    // Its thread may not be running.
    if (seat.state == Seat::State::offered && seat.take()) {
      task(state, i);
      seat.state = Seat::State::idle;
    }
    await([&] { return seat.state == Seat::State::idle; });
  }
}

}  // namespace cliffless::ggml
