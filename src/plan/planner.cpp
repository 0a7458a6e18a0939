#include "plan/planner.hpp"

#include <atomic>
#include <cmath>
#include <limits>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/dense/small.hpp"
#include "cpu/dense/tiny.hpp"
#include "gpu/family.hpp"
#include "plan/records.hpp"
#include "plan/request.hpp"
#include "platform/float_mode.hpp"

namespace cliffless {
namespace {

/// The cheapest plan that has been considered.
class Search {
 public:
  explicit Search(const Problem& problem) : problem_(problem) {}

  void consider(const Request& request, int threads) {
    if (const char* reason = request.kernel->serves(problem_)
                                 ? request.kernel->unsupported(problem_)
                                 : "it is for another operation") {
      refusal = reason;
      return;
    }
    request.kernel->candidates(problem_, threads, [&](const Plan& candidate) {
      const Plan plan = request.applied_to(candidate);
      if (order && order_of(problem_, plan) != *order) return;
      if (const char* reason = plan.kernel->refusal(problem_, plan)) {
        if (refusal == nullptr) refusal = reason;
      } else if (const double cycles = plan.kernel->cost(problem_, plan); cycles < cost) {
        best = plan;
        cost = cycles;
      }
    });
  }

  /// Tries `threads`, and fewer where that many would have too little to do.
  void consider_parallel(const Request& request, int threads, double serial_cost) {
    constexpr double kLeastShare = 1500;
    constexpr double kAmpleShare = 100000;
    for (; threads > 1; threads = (threads + 1) / 2) {
      if (serial_cost / threads > kLeastShare) consider(request, threads);
      if (serial_cost / threads > kAmpleShare) break;
    }
  }

  /// If set, only plans with this order count.
  std::optional<Order> order;
  Plan best;
  double cost = std::numeric_limits<double>::infinity();
  const char* refusal = nullptr;

 private:
  const Problem& problem_;
};

/// The best plan that any of the requests allows. The best for one thread fixes a strict result's
/// bits, whatever threads are asked for.
Search search_within(const Problem& problem, const std::vector<Request>& requests, int threads) {
  Search search(problem);
  for (const Request& request : requests) {
    search.refusal = nullptr;
    search.consider(request, 1);
  }
  const double serial_cost = search.cost;
  if (search.best.kernel != nullptr && problem.accuracy() == Accuracy::strict)
    search.order = order_of(problem, search.best);
  if (const std::optional<int> exactly = requests.front().threads; exactly > 1) {
    search.best = {};
    search.cost = std::numeric_limits<double>::infinity();
    for (const Request& request : requests) search.consider(request, *exactly);
  } else if (!exactly) {
    for (const Request& request : requests) search.consider_parallel(request, threads, serial_cost);
  }
  return search;
}

/// Throws std::invalid_argument if it does not apply.
Plan recorded_plan(const TuningRecord& record, const Problem& problem, int threads,
                   const Plan& usual) {
  const Problem tuned = parse_problem(record.problem, problem.device());
  const Request request = parse_request(record.plan, problem.device()).back();
  const Kernel& kernel = *request.kernel;
  if (tuned.name() != problem.name() || !kernel.serves(problem))
    refuse("it is for another operation");
  if (const char* reason = kernel.unsupported(problem)) refuse(reason);
  if (std::ranges::count(preferred_kernels(problem.device()), &kernel) == 0)
    refuse("it is for another instruction set");
  const Search search = search_within(tuned, {request}, threads);
  if (search.best.kernel == nullptr) refuse(search.refusal);
  Plan plan = kernel.refit(search.best, tuned, problem);
  plan.threads = std::min(plan.threads, threads);
  if (!may_replace(problem, plan, usual)) refuse("it would change a strict result's bits");
  if (const char* reason = kernel.refusal(problem, plan)) refuse(reason);
  return plan;
}

}  // namespace

Plan modelled_plan(const Problem& problem, int threads, std::span<const Record> table) {
  const StandardFloatMode mode;  // The caller's rounding must not tip a choice.
  const cpu::Family* small = cpu::small_family(problem);
  Search search(problem);
  if (problem.accuracy() == Accuracy::strict && !problem.on_device())
    search.order = strict_order(problem, table);
  const auto competes = [&](const Record& record) {
    return record.preferred && (!search.order || record.kernel->order() == search.order->name) &&
           (small == nullptr || record.kernel->family() == small->name);
  };
  for (const Record& record : table) {
    if (competes(record)) search.consider({record.kernel.get()}, 1);
  }
  if (search.best.kernel == nullptr) gpu::refuse_on(gpu::info_of(problem.device()), problem);
  if (small != nullptr || problem.on_device()) return search.best;
  const double serial_cost = search.cost;
  for (const Record& record : table) {
    if (competes(record)) search.consider_parallel({record.kernel.get()}, threads, serial_cost);
  }
  return search.best;
}

bool has_small_tunings() {
  // The answer in the lowest bit, and above it one more than the records' generation.
  static constinit std::atomic<unsigned> known{0};
  const unsigned stamp = (records_generation() + 1) << 1;
  if (const unsigned last = known.load(std::memory_order_relaxed); (last & ~1U) == stamp)
    return (last & 1) != 0;
  const bool any = std::ranges::any_of(stored_records(), [](const TuningRecord& record) {
    try {
      return !record.plan.empty() && cpu::small_family(parse_problem(record.problem)) != nullptr;
    } catch (const std::invalid_argument&) {
      return false;
    }
  });
  known.store(stamp | (any ? 1 : 0), std::memory_order_relaxed);
  return any;
}

Choice choose(const Problem& problem, int threads, std::string_view forced) {
  const StandardFloatMode mode;
  if (!forced.empty()) {
    const Search search = search_within(problem, parse_request(forced, problem.device()), threads);
    if (search.best.kernel == nullptr)
      refuse("plan '", forced, "' does not apply: ", search.refusal);
    return {search.best, "forced"};
  }
  Choice choice{modelled_plan(problem, threads), "cost model"};
  if (cpu::is_tiny(problem)) return choice;
  const bool skips_planner = cpu::small_family(problem) != nullptr && !has_small_tunings();
  for (const TuningRecord* record : records_for(problem, threads)) {
    if (skips_planner && !record->plan.empty()) continue;
    const DeviceName& device = record->key.device;
    const DeviceName own = key_for(problem, threads).device;
    const std::string name = concat(
        "the tuning of ", record->problem, " on ",
        device == own ? "this device"
                      : concat(device.model, ", of this ",
                               device.architecture == own.architecture ? "architecture" : "vendor"),
        ", in ", record->file.string());
    try {
      if (!record->plan.empty())
        choice.plan = recorded_plan(*record, problem, threads, choice.plan);
      choice.tuned = !record->plan.empty();
      choice.source = choice.tuned ? name : "cost model, unbeaten in " + name;
      break;
    } catch (const std::invalid_argument& error) {
      choice.notes.push_back(concat("not ", name, ": ", error.what()));
    }
  }
  return choice;
}

std::vector<Verdict> explain_choice(const Problem& problem, int threads, std::string_view forced) {
  const Choice choice = choose(problem, threads, forced);
  const Plan& chosen = choice.plan;
  const double chosen_cost = chosen.kernel->cost(problem, chosen);
  std::vector<Verdict> verdicts;
  for (const Record& record : kernel_table(problem.device())) {
    const Kernel& kernel = *record.kernel;
    if (!kernel.serves(problem)) continue;
    if (&kernel == chosen.kernel) {
      verdicts.push_back({kernel.name(), to_string(chosen), chosen_cost, ""});
      continue;
    }
    const Search own = search_within(problem, {Request{&kernel}}, threads);
    if (record.unavailable != nullptr || own.best.kernel == nullptr) {
      verdicts.push_back(
          {kernel.name(), "", 0, record.unavailable != nullptr ? record.unavailable : own.refusal});
      continue;
    }
    const char* reason = !forced.empty()           ? "another plan is forced"
                         : !record.preferred       ? "a faster instruction set is available"
                         : choice.tuned            ? "a tuning found another faster"
                         : own.cost >= chosen_cost ? "estimated to be slower"
                         : cpu::small_family(problem) != nullptr
                             ? "small products skip the planner"
                             : "a strict result has another order of summation";
    verdicts.push_back({kernel.name(), to_string(own.best), own.cost, reason});
  }
  return verdicts;
}

}  // namespace cliffless
