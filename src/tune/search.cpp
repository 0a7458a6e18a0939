// The machine's speed drifts, so a plan's score is its time over that of a reference plan, taken in
// turns. The search screens plans, races the best of them, and then confirms the winner on fresh
// samples: the best of many noisy scores looks better than it is.
#include "tune/search.hpp"

#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "measure/statistics.hpp"

namespace cliffless {
namespace {

/// The shares of the budget by which each stage ends.
constexpr double kOffered = 0.3;
constexpr double kScreened = 0.65;
constexpr double kRaced = 0.85;
constexpr double kConfirmed = 0.97;
constexpr std::size_t kFinalists = 16;
/// Less than this is not worth a record, however sure.
constexpr double kLeastGain = 0.99;
/// A plan gets another sample only while its score is within the next of these factors of the best.
/// A descent has many plans to try, and looks only for better ones.
using Margins = std::array<double, 5>;
constexpr Margins kNearTheBest = {1.3, 1.15, 1.08, 1.04, 0};
constexpr Margins kAheadOfTheBest = {1.1, 1.0, 0.99, 0.99, 0};
/// In seconds.
constexpr double kReportEvery = 0.1;
constexpr double kAfterStop = 0.5;

/// Unwinds the search from inside a trial. It is no std::exception, since those fail a plan.
struct GivenUp {};

class Search {
 public:
  Search(const Space& space, Trials& trials, const SearchLimits& limits,
         FunctionRef<bool(std::size_t, double)> go_on)
      : space_(space),
        trials_(trials),
        limits_(limits),
        go_on_(go_on),
        entries_(space.plans.size()),
        start_(trials.now()),
        patience_(std::max(limits.first_patience, limits.budget / 4)) {}

  Tuning run() {
    trials_.while_waiting([this] { watch(); });
    try {
      if (find_reference()) {
        screen();
        confirm(race());
      }
    } catch (const GivenUp&) {
      if (raised_) std::rethrow_exception(raised_);
      if (!stopped_ && !compared_) throw OutOfTime();
    }
    trials_.while_waiting({});
    return report(winner());
  }

 private:
  struct Entry {
    bool tried = false;
    bool expanded = false;
    std::string failure;
    /// Over the reference's time.
    std::vector<double> ratios;
    double score = INFINITY;
  };

  bool has_time(double share) const {
    return !stopped_ && (limits_.exhaustive || trials_.now() - start_ < share * limits_.budget);
  }

  void ask_to_go_on() {
    if (stopped_) return;
    asked_at_ = trials_.now();
    try {
      stopped_ = !go_on_(tried_, speedup_);
    } catch (...) {
      raised_ = std::current_exception();
      throw GivenUp();
    }
  }

  /// Before each trial, and during it.
  void watch() {
    const double now = trials_.now();
    if (now - asked_at_ >= kReportEvery) ask_to_go_on();
    if ((stopped_ && now - asked_at_ > kAfterStop) ||
        now - start_ > (compared_ ? limits_.deadline : limits_.first_deadline))
      throw GivenUp();
  }

  /// Returns whether the plan survived.
  bool guarded(std::size_t index, FunctionRef<void(const Plan&)> work) {
    watch();
    try {
      work(space_.plans[index]);
      return true;
    } catch (const NoTrials&) {
      throw;
    } catch (const std::exception& error) {
      entries_[index].failure = error.what();
      entries_[index].score = INFINITY;
      return false;
    }
  }

  bool check(std::size_t index) {
    entries_[index].tried = true;
    ++tried_;
    speedup_ = 1 / best_score_;
    ask_to_go_on();
    return guarded(index, [&](const Plan& plan) { trials_.check(plan, patience_); });
  }

  /// The first plan that works, which as a rule is the cost model's.
  bool find_reference() {
    for (; reference_ < entries_.size() && (reference_ == 0 || has_time(1)); ++reference_) {
      const double before = trials_.now();
      if (!check(reference_) || !guarded(reference_, [&](const Plan& plan) {
            seconds_.push_back(trials_.time(plan, patience_));
          }))
        continue;
      patience_ = std::max(10 * (trials_.now() - before), limits_.least_patience);
      entries_[reference_].score = 1;
      return true;
    }
    return false;
  }

  /// Times a plan and the reference once each, with either first by turns.
  bool add_pair(std::size_t index) {
    Entry& entry = entries_[index];
    const auto time_reference = [&] {
      watch();
      // It has worked before, so it is only waited for.
      seconds_.push_back(trials_.time(space_.plans[reference_], INFINITY));
    };
    const bool reference_first = entry.ratios.size() % 2 == 0;
    if (reference_first) time_reference();
    double seconds = 0;
    if (!guarded(index, [&](const Plan& plan) { seconds = trials_.time(plan, patience_); }))
      return false;
    if (!reference_first) time_reference();
    entry.ratios.push_back(seconds / seconds_.back());
    entry.score = median(entry.ratios);
    compared_ = true;
    return true;
  }

  void try_plan(std::size_t index, const Margins& margins = kNearTheBest) {
    if (entries_[index].tried || !check(index)) return;
    for (const double within : margins) {
      if (!add_pair(index) || entries_[index].score > within * best_score_ || !has_time(1)) break;
    }
    if (entries_[index].ratios.size() == 5)
      best_score_ = std::min(best_score_, entries_[index].score);
  }

  void screen() {
    const double before = trials_.now();
    // However small the budget, a tuning compares two plans.
    if (reference_ + 1 < entries_.size() && !stopped_) try_plan(reference_ + 1);
    for (std::size_t index = 0; index < space_.offered && has_time(kOffered); ++index)
      try_plan(index);
    const double each = (trials_.now() - before) / static_cast<double>(tried_);
    if (limits_.exhaustive ||
        each * static_cast<double>(entries_.size()) < kScreened * limits_.budget) {
      for (std::size_t index = 0; index < entries_.size() && has_time(kScreened); ++index)
        try_plan(index);
      return;
    }
    // The neighbours of the best plan whose own have not been tried, until a better one turns up.
    while (has_time(kScreened)) {
      const auto centre = std::ranges::min_element(
          entries_, {}, [](const Entry& e) { return e.expanded ? INFINITY : e.score; });
      if (centre->expanded || std::isinf(centre->score)) return;
      const Plan& plan = space_.plans[centre - entries_.begin()];
      centre->expanded = true;
      for (std::size_t index = 0; index < entries_.size() && centre->expanded; ++index) {
        if (entries_[index].tried || !are_neighbours(plan, space_.plans[index])) continue;
        if (!has_time(kScreened)) return;
        try_plan(index, kAheadOfTheBest);
        centre->expanded = entries_[index].score > 0.97 * centre->score;
      }
    }
  }

  /// The plans that work, but for the reference, the fastest first.
  std::vector<std::size_t> ranked(std::vector<std::size_t> indices) const {
    std::erase_if(indices,
                  [&](std::size_t i) { return i == reference_ || std::isinf(entries_[i].score); });
    std::ranges::stable_sort(indices, {}, [&](std::size_t i) { return entries_[i].score; });
    return indices;
  }

  /// Each stage drops the slower half.
  std::optional<std::size_t> race() {
    std::vector<std::size_t> left(entries_.size());
    std::iota(left.begin(), left.end(), 0);
    left = ranked(left);
    left.resize(std::min(left.size(), kFinalists));
    for (int stage = 1; left.size() > 1; ++stage) {
      const double share = std::lerp(kScreened, kRaced, stage / std::log2(kFinalists));
      for (int round = 0; round < 8 << stage && has_time(share); ++round) {
        for (const std::size_t index : left) {
          if (entries_[index].failure.empty() && has_time(kRaced)) add_pair(index);
        }
        speedup_ = 1 / entries_[left.front()].score;
      }
      left = ranked(left);
      left.resize((left.size() + 1) / 2);
    }
    return left.empty() ? std::nullopt : std::optional(left.front());
  }

  void confirm(std::optional<std::size_t> best) {
    if (!best || entries_[*best].score > kLeastGain) return;
    finalist_ = best;
    std::vector<double>& ratios = entries_[*best].ratios;
    ratios.clear();
    // Eight pairs are the fewest that can be sure, and worth a moment beyond the budget.
    const double latest = std::max(start_ + limits_.budget, trials_.now()) + limits_.overrun;
    while (ratios.size() < 200 &&
           (has_time(kConfirmed) || (ratios.size() < 16 && trials_.now() < latest))) {
      if (!add_pair(*best)) return;
    }
  }

  /// By what is known, however the search ended.
  std::optional<std::size_t> winner() const {
    if (seconds_.empty()) return std::nullopt;
    if (!finalist_) return reference_;
    const Entry& entry = entries_[*finalist_];
    if (entry.ratios.empty() || !entry.failure.empty()) return reference_;
    const Ratio ratio = paired_ratio(entry.ratios, std::vector(entry.ratios.size(), 1.0));
    return ratio.high < 1 && ratio.value < kLeastGain ? *finalist_ : reference_;
  }

  Tuning report(std::optional<std::size_t> winner) const {
    const double seconds = seconds_.empty() ? 0 : median(seconds_);
    const auto describe = [&](std::size_t index) {
      const Entry& entry = entries_[index];
      return Candidate{to_string(space_.plans[index]),
                       entry.failure.empty() ? entry.score * seconds : 0, entry.failure};
    };
    Tuning tuning;
    tuning.space = entries_.size();
    tuning.usual = describe(0);
    if (winner) tuning.best = describe(*winner);
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      // One that was given up has neither a time nor a failure.
      if (!std::isinf(entries_[index].score) || !entries_[index].failure.empty())
        tuning.candidates.push_back(describe(index));
    }
    std::ranges::stable_sort(tuning.candidates, {}, [](const Candidate& c) {
      return c.failure.empty() ? c.seconds : INFINITY;
    });
    return tuning;
  }

  const Space& space_;
  Trials& trials_;
  const SearchLimits& limits_;
  FunctionRef<bool(std::size_t, double)> go_on_;
  std::vector<Entry> entries_;
  double start_;
  double patience_;
  std::size_t reference_ = 0;
  /// The reference's samples.
  std::vector<double> seconds_;
  std::size_t tried_ = 0;
  double best_score_ = 1;
  double speedup_ = 1;
  /// The plan whose ratios are the fresh samples of `confirm`.
  std::optional<std::size_t> finalist_;
  bool compared_ = false;
  bool stopped_ = false;
  /// When `go_on_` was last called, and what it threw.
  double asked_at_ = start_;
  std::exception_ptr raised_;
};

}  // namespace

Tuning search(const Space& space, Trials& trials, const SearchLimits& limits,
              FunctionRef<bool(std::size_t, double)> go_on) {
  return Search(space, trials, limits, go_on).run();
}

}  // namespace cliffless
