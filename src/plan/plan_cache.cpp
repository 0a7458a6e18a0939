#include <array>
#include <cstdlib>
#include <utility>

#include "cpu/dense/small.hpp"
#include "plan/planner.hpp"
#include "plan/records.hpp"
#include "platform/per_thread.hpp"

namespace cliffless {
namespace {

bool are_near(const Sizes& x, const Sizes& y) {
  return std::ranges::equal(x, y, [](Index a, Index b) { return 8 * std::abs(a - b) <= a; });
}

/// The plans that this thread made last. A model's layers take turns, so none may evict another
/// while there is room.
class PlanCache {
 public:
  Plan find(const Problem& problem, int threads, std::string_view forced) {
    if (const unsigned now = records_generation(); std::exchange(generation_, now) != now)
      made_ = 0;
    const Sizes sizes = problem.sizes();
    const auto hash = static_cast<std::uint32_t>(
        (static_cast<std::uint64_t>(sizes[1]) * 8191 + sizes[2]) * 8191 + sizes[3]);
    for (std::size_t age = 0; age < std::min(made_, kSize); ++age) {
      const std::size_t slot = (made_ - 1 - age) % kSize;
      const Entry& entry = entries_[slot];
      if (hashes_[slot] == hash && entry.threads == threads && entry.problem == problem &&
          entry.forced == forced) {
        return entry.plan;
      }
    }
    if (const auto plan = forced.empty() ? borrow(problem, sizes, threads) : std::nullopt)
      return *plan;
    const Plan plan = choose_plan(problem, threads, forced);
    const bool lends = forced.empty() && problem.accuracy() == Accuracy::strict &&
                       !problem.on_device() && plan.kernel->cost(problem, plan) < kShortCycles;
    const std::size_t slot = made_++ % kSize;
    entries_[slot] = {problem, sizes, threads, lends, 0, std::string(forced), plan};
    hashes_[slot] = hash;
    return plan;
  }

 private:
  static constexpr std::size_t kSize = 128;
  /// Planning takes up to a twentieth of this.
  static constexpr double kShortCycles = 500'000;
  /// One in this many borrowers is planned in full, so a shape that stays gets a plan of its own.
  static constexpr unsigned kLoans = 64;
  static constexpr std::size_t kLenders = 32;

  struct Entry {
    Problem problem;
    Sizes sizes{};
    int threads = 0;
    bool lends = false;
    unsigned loans = 0;
    std::string forced;
    Plan plan;
  };

  /// One plan will do for problems that differ only in sizes, by an eighth at most.
  std::optional<Plan> borrow(const Problem& problem, const Sizes& sizes, int threads) {
    if (cpu::small_family(problem) != nullptr) return std::nullopt;
    for (std::size_t age = 0; age < std::min(made_, kLenders); ++age) {
      Entry& entry = entries_[(made_ - 1 - age) % kSize];
      if (!entry.lends || entry.threads != threads || !are_near(entry.sizes, sizes) ||
          !entry.problem.is_like(problem))
        continue;
      if (++entry.loans % kLoans == 0) break;
      const std::optional<Plan> plan = fitted_plan(entry.plan, entry.problem, problem);
      if (plan && order_of(problem, *plan) == strict_order(problem, kernel_table({}))) return plan;
    }
    return std::nullopt;
  }

  unsigned generation_ = 0;
  std::size_t made_ = 0;
  std::array<std::uint32_t, kSize> hashes_{};
  std::array<Entry, kSize> entries_;
};

}  // namespace

Plan cached_plan(const Problem& problem, int threads, std::string_view forced) {
  auto* cache = per_thread<PlanCache>();
  return cache != nullptr ? cache->find(problem, threads, forced)
                          : choose_plan(problem, threads, forced);
}

}  // namespace cliffless
