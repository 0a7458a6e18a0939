// A caller offers its job in a slot, and workers take seats at it. The only running job has slot 0
// and only the first workers, so that repeated calls find their data in the same caches and the
// other workers sleep. Jobs that overlap share as many workers as they ask for together.
#include "platform/thread_pool.hpp"

#include <mutex>

#include "core/lazy.hpp"
#include "platform/gang.hpp"
#include "platform/per_thread.hpp"
#include "platform/waiting.hpp"
#include "platform/worker_thread.hpp"

namespace cliffless {
namespace {

using std::chrono::microseconds;
using std::chrono::nanoseconds;

constexpr Index kMostWorkers = kMaxThreads - 1;
constexpr int kSlots = 64;
/// A caller wakes this many sleepers, and so does each worker that takes a seat.
constexpr Index kFanOut = 4;
constexpr microseconds kLongestSpin{1000};
/// What all the workers together may spin after the last job.
constexpr microseconds kSpinBudget{16000};

/// One word, so that a worker takes its seat and its first task in one step.
struct Offer {
  std::uint64_t unclaimed : 43;
  std::uint64_t seats : 10;
  /// The seats that there were at first.
  std::uint64_t helpers : 10;
  /// The tasks wait for each other, and each needs a thread of its own.
  std::uint64_t is_gang : 1;
};
static_assert(kMostWorkers < 1 << 10 && std::atomic<Offer>::is_always_lock_free);

/// One cache line, so that a worker gets all that it needs in one transfer. A job cannot end while
/// a claim on it is unfinished, so its plain fields are safe to read after a claim, and only then.
struct alignas(kCacheLine) Job {
  std::atomic<Offer> offer{};
  std::atomic<Index> unfinished{0};
  Executor::Task task = nullptr;
  void* state = nullptr;
  Index count = 0;

  void run_claimed(Offer before) const {
    task(state, count - static_cast<Index>(before.unclaimed));
  }

  /// For the caller, or a worker with a seat: claims and runs tasks while there are any.
  Index run_rest() {
    Index done = 0;
    for (Offer seen = offer.load(); seen.unclaimed != 0;) {
      Offer left = seen;
      --left.unclaimed;
      if (!offer.compare_exchange_weak(seen, left)) continue;
      run_claimed(seen);
      ++done;
      seen = offer.load();
    }
    return done;
  }

  /// Whether that ended the job.
  bool finish(Index done) { return unfinished.fetch_sub(done) == done; }
};

/// The helpers that running jobs ask for, in one word: those of gangs above the others.
struct Demand {
  static constexpr int kGangShift = 32;
  Index word;

  Index of_gangs() const { return word >> kGangShift; }
  Index of_others() const { return word & ((Index{1} << kGangShift) - 1); }
};

class Pool final : public Executor {
 public:
  int threads() const override { return default_threads(); }

  void parallel_for(Index count, int threads, Task task, void* state) override {
    if (const Index helpers = lesser(lesser(count, threads) - 1, kMostWorkers); helpers > 0) {
      const Index wanted = greater(helpers, default_threads() - 1);
      for (Index width = width_.load(); width < wanted;)
        width_.compare_exchange_weak(width, wanted);
      if (run(count, helpers, false, task, state)) return;
    }
    for (Index i = 0; i < count; ++i) task(state, i);
  }

  /// Returns false, having run nothing, if no slot is free or a gang cannot have its threads.
  bool run(Index count, Index helpers, bool is_gang, Task task, void* state) {
    const Index own = is_gang ? helpers << Demand::kGangShift : helpers;
    const Index before = demand_.fetch_add(own);
    const Demand demand{before + own};
    const Index needed = is_gang ? workers_for_gangs(demand) : workers_to_share(demand);
    const bool staffed = hired_.load() >= needed || hire(needed) || !is_gang;
    const int slot = !staffed ? kSlots : before == 0 ? 0 : take_slot();
    if (slot < kSlots) {
      Job& job = jobs_[slot];
      job.task = task;
      job.state = state;
      job.count = count;
      job.unfinished.store(count, std::memory_order_relaxed);
      const auto seats = static_cast<std::uint64_t>(helpers);
      job.offer.store({static_cast<std::uint64_t>(count - 1), seats, seats, is_gang});
      wake_workers(helpers);
      task(state, 0);
      if (!job.finish(1 + (is_gang ? 0 : job.run_rest()))) await(slot);
      if (slot > 0) overlapping_.fetch_and(~(std::uint64_t{1} << slot));
    }
    demand_.fetch_sub(own);
    return slot < kSlots;
  }

 private:
  /// Only workers numbered below this join ordinary jobs.
  Index workers_to_share(Demand demand) const {
    return lesser(demand.of_others() + demand.of_gangs(), width_.load());
  }

  /// Enough for every gang, even if all the workers that ordinary jobs can hold wait for one.
  Index workers_for_gangs(Demand demand) const {
    return lesser(demand.of_others(), width_.load()) + demand.of_gangs();
  }

  /// Starts workers until there are `wanted`, and returns whether there are.
  bool hire(Index wanted) try {
    if (wanted > kMostWorkers) return false;
    const Cpus cpus = allowed_cpus();
    const std::lock_guard lock(hiring_);
    for (Index id = hired_.load(); id < wanted; hired_.store(++id)) {
      if (!start_worker(cpus, [this, id] { serve(id); })) return false;
    }
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// A free slot other than 0, or kSlots.
  int take_slot() {
    for (std::uint64_t taken = overlapping_.load();;) {
      const int slot = std::countr_one(taken | 1);
      if (slot == kSlots ||
          overlapping_.compare_exchange_weak(taken, taken | std::uint64_t{1} << slot)) {
        return slot;
      }
    }
  }

  void wake_workers(Index helpers) {
    const Index end = overlapping_.load() == 0 ? helpers : workers_for_gangs({demand_.load()});
    workers_.wake_below(lesser(end, kMostWorkers), kFanOut);
  }

  void await(int slot) {
    const auto ended = [&] { return jobs_[slot].unfinished.load() == 0; };
    if (spin(ended, [](nanoseconds spent) { return spent > kLongestSpin; })) return;
    while (!ended()) callers_.sleep(slot, ended);
  }

  struct Vacancy {
    int slot;
    Offer offer;
  };

  bool find_vacancy(Index id, Vacancy& found) const {
    const std::uint64_t overlapping = overlapping_.load();
    const auto has_seat = [&](int slot) {
      const Offer offer = jobs_[slot].offer.load();
      found = {slot, offer};
      return offer.unclaimed != 0 && offer.seats != 0 &&
             (id < offer.helpers || offer.is_gang ||
              (overlapping != 0 && id < workers_to_share({demand_.load()})));
    };
    for (std::uint64_t slots = overlapping; slots != 0; slots &= slots - 1) {
      if (has_seat(std::countr_zero(slots))) return true;
    }
    return has_seat(0);
  }

  [[noreturn]] void serve(Index id) {
    for (Vacancy vacancy{};;) {
      const auto found = [&] { return find_vacancy(id, vacancy); };
      // The budget starts at the end of the job, since the next one tends to follow at once.
      auto gives_up = [&, busy = nanoseconds(0)](nanoseconds spent) mutable {
        if (jobs_[0].unfinished.load() != 0 || overlapping_.load() != 0) busy = spent;
        return spent > kLongestSpin || (spent - busy) * hired_.load() > kSpinBudget;
      };
      if (spin(found, gives_up)) {
        join(vacancy);
      } else {
        workers_.sleep(id, found);
      }
    }
  }

  /// Does nothing if the offer has changed.
  void join(Vacancy vacancy) {
    Job& job = jobs_[vacancy.slot];
    Offer left = vacancy.offer;
    --left.unclaimed;
    --left.seats;
    if (!job.offer.compare_exchange_strong(vacancy.offer, left)) return;
    wake_workers(left.helpers);
    job.run_claimed(vacancy.offer);
    // A worker that left a gang early could take a second seat at it.
    while (left.is_gang && job.offer.load().unclaimed != 0) std::this_thread::yield();
    if (job.finish(1 + job.run_rest())) callers_.wake(vacancy.slot);
  }

  std::array<Job, kSlots> jobs_;
  Sleepers<kSlots> callers_;
  Sleepers<kMostWorkers> workers_;
  // A lone caller writes nothing in this line, which the workers poll.
  /// A bit for each slot in use but 0.
  alignas(kCacheLine) std::atomic<std::uint64_t> overlapping_{0};
  std::atomic<Index> hired_{0};
  /// The most workers that ordinary jobs share: the most that one asked for, or the default gives.
  std::atomic<Index> width_{0};
  // While there is a lone caller, no worker reads this line.
  alignas(kCacheLine) std::atomic<Index> demand_{0};
  std::mutex hiring_;
};

constinit Lazy<Pool> the_pool;

Pool& pool() {
  return the_pool.get([] { return Pool(); });
}

// The child has none of the workers, and their locks may be held.
[[gnu::constructor]] void forget_pool_on_fork() {
  pthread_atfork(nullptr, nullptr, [] { the_pool.abandon(); });
}

}  // namespace

Executor& thread_pool() { return pool(); }

bool run_together(int count, Executor::Task task, void* state) {
  if (count == 1) task(state, 0);
  if (count <= 1) return true;
  try {
    return count <= kMaxThreads && can_throw() && pool().run(count, count - 1, true, task, state);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace cliffless
