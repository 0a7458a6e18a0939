#include <array>
#include <utility>

#include "plan/planner.hpp"
#include "plan/records.hpp"
#include "platform/per_thread.hpp"

namespace cliffless {
namespace {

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
    const std::size_t slot = made_ % kSize;
    entries_[slot] = {problem, threads, std::string(forced), choose_plan(problem, threads, forced)};
    hashes_[slot] = hash;
    ++made_;
    return entries_[slot].plan;
  }

 private:
  static constexpr std::size_t kSize = 128;

  struct Entry {
    Problem problem;
    int threads = 0;
    std::string forced;
    Plan plan;
  };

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
