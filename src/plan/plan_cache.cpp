#include <array>
#include <cstdlib>
#include <utility>

#include "cpu/dense/small.hpp"
#include "plan/planner.hpp"
#include "plan/records.hpp"
#include "platform/per_thread.hpp"

namespace cliffless {
namespace {

/// Whether one plan will do for both: they differ only in sizes, by an eighth at most.
bool are_near(const Problem& x, const Problem& y) {
  const auto close = [](Index a, Index b) { return 8 * std::abs(a - b) <= a; };
  const auto alike = [](const Operand& a, const Operand& b) {
    return a.dtype == b.dtype && (a.row_stride == 1) == (b.row_stride == 1) &&
           (a.col_stride == 1) == (b.col_stride == 1);
  };
  return close(x.m, y.m) && close(x.n, y.n) && close(x.k, y.k) &&
         close(x.batch_count(), y.batch_count()) && x.op == y.op && x.accuracy == y.accuracy &&
         x.packed == y.packed && x.in_place == y.in_place && x.device == y.device &&
         alike(x.a, y.a) && alike(x.b, y.b) && alike(x.c, y.c);
}

/// The plans that this thread made last. A model's layers take turns, so none may evict another
/// while there is room.
class PlanCache {
 public:
  Plan find(const Problem& problem, int threads, std::string_view forced) {
    if (const unsigned now = records_generation(); std::exchange(generation_, now) != now)
      made_ = 0;
    const auto hash = static_cast<std::uint32_t>(
        (static_cast<std::uint64_t>(problem.m) * 8191 + problem.n) * 8191 + problem.k);
    for (std::size_t age = 0; age < std::min(made_, kSize); ++age) {
      const std::size_t slot = (made_ - 1 - age) % kSize;
      const Entry& entry = entries_[slot];
      if (hashes_[slot] == hash && entry.threads == threads && entry.problem == problem &&
          entry.forced == forced) {
        return entry.plan;
      }
    }
    if (const auto plan = forced.empty() ? borrow(problem, threads) : std::nullopt) return *plan;
    const Plan plan = choose_plan(problem, threads, forced);
    const bool lends = forced.empty() && problem.accuracy == Accuracy::strict &&
                       !problem.on_device() && plan.kernel->cost(problem, plan) < kShortCycles;
    const std::size_t slot = made_++ % kSize;
    entries_[slot] = {problem, threads, lends, 0, std::string(forced), plan};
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
    int threads = 0;
    bool lends = false;
    unsigned loans = 0;
    std::string forced;
    Plan plan;
  };

  std::optional<Plan> borrow(const Problem& problem, int threads) {
    if (cpu::small_family(problem) != nullptr) return std::nullopt;
    for (std::size_t age = 0; age < std::min(made_, kLenders); ++age) {
      Entry& entry = entries_[(made_ - 1 - age) % kSize];
      if (!entry.lends || entry.threads != threads || !are_near(entry.problem, problem)) continue;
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
