#include "cpu/dense/dense_kernel.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "cpu/dense/costs.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/targets.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

constexpr Index kLargest = Index{1} << 24;
constexpr std::array<Parameter, 8> kParameters = {{{"swap", 0, 1},
                                                   {"tm", 1, kLargest},
                                                   {"tn", 1, kLargest},
                                                   {"split", 0, kLargest},
                                                   {"kc", 1, kLargest},
                                                   {"copy_a", 0, 1},
                                                   {"copy_b", 0, 1},
                                                   {"prefetch", 0, 1}}};

Blocking blocking_of(const Plan& plan) {
  const auto& v = plan.values;
  return {v[0] != 0, v[1], v[2], v[3], v[4], v[5] != 0, v[6] != 0, v[7] != 0};
}

Plan plan_of(const Kernel* kernel, const Blocking& b, int threads) {
  return {kernel, threads, {b.swap, b.tm, b.tn, b.split, b.kc, b.copy_a, b.copy_b, b.prefetch}};
}

/// Cycles for `count` tasks of `each`. Cores differ in speed, so long tasks leave some idle.
double spread(double count, double each, int threads) {
  if (threads == 1) return count * each;
  const double waking = 1500 + 100.0 * threads;
  return waking + (std::ceil(count / threads - 0.05) + 0.15) * (each + 150);
}

}  // namespace

DenseKernel::DenseKernel(const Target& target, const Family& family)
    : Kernel(name_of(target.isa), family.name), target_(target), family_(family) {}

std::span<const Parameter> DenseKernel::parameters() const {
  return std::span(kParameters).first(family_.parameter_count);
}

void DenseKernel::candidates(const Problem& problem, int threads,
                             FunctionRef<void(const Plan&)> offer) const {
  for (const bool swap : {false, true}) {
    if (swap && problem.packed) break;
    const Product whole = orient(target_, problem, {}, swap);
    family_.variants(whole, [&](Blocking blocking) {
      blocking.swap = swap;
      blocking.tm = lesser(blocking.tm, kLargest / 2);
      blocking.tn = lesser(blocking.tn, kLargest / 2);
      if (!whole.c.is_plain(whole.compute)) {
        // Buffered sums should stay in L2 if K is short, and may go to L3 if it repays that.
        const Index room = std::clamp<Index>(whole.k << 12, kBlockBytes / 2, 4 << 20) / whole.sum_size();
        blocking.tn = lesser(blocking.tn, greater(room / lesser(whole.m, blocking.tm), 256));
        blocking.tm = lesser(blocking.tm, room / round_up(lesser(whole.n, blocking.tn), 16));
      }
      offer_tilings(whole, problem.batch_count(), blocking, threads, offer);
    });
  }
}

void DenseKernel::offer_tilings(const Product& whole, Index products, Blocking blocking,
                                int threads, FunctionRef<void(const Plan&)> offer) const {
  const Geometry& g = whole.geometry();
  const Index fewest_down = ceil_div(whole.m, blocking.tm);
  const Index fewest_across = ceil_div(whole.n, blocking.tn);
  const auto offer_grid = [&](Index down, Index across) {
    blocking.tm = lesser(round_up(ceil_div(whole.m, down), g.tile_rows), whole.m);
    blocking.tn = round_up(ceil_div(whole.n, across), g.panel_width);
    offer(plan_of(this, blocking, threads));
  };
  offer_grid(fewest_down, fewest_across);
  if (threads == 1 || family_.refusal(whole, blocking) != nullptr) return;

  // Finer grids, with a whole number of tasks for each thread.
  const Index enough = Index{8} * threads;
  const auto finer = [&](Index count, Index others) {
    const Index rounded = round_up(count, threads / std::gcd(others, Index{threads}));
    return rounded > count ? rounded : 2 * count;
  };
  for (Index down = fewest_down;; down *= 2) {
    for (Index across = fewest_across;; across = finer(across, products * down)) {
      offer_grid(down, across);
      if (blocking.tn == g.panel_width || products * down * across >= enough) break;
    }
    offer_grid(finer(down, products * fewest_across), fewest_across);
    if (down * g.tile_rows >= whole.m || products * down * fewest_across >= enough) break;
  }

  const Index chunks = lesser(ceil_div(whole.k, family_.chunk), chunks_a_wave(whole));
  if (chunks < 2 || products >= threads) return;
  blocking.split = ceil_div(chunks, enough);
  for (Index across = fewest_across;; across *= 2) {
    offer_grid(fewest_down, across);
    if (blocking.tn == g.panel_width || across * chunks >= threads) break;
  }
}

const char* DenseKernel::refusal(const Problem& problem, const Plan& plan) const {
  const Blocking blocking = blocking_of(plan);
  if (problem.packed && &target_ != &best_target()) return "B is packed for another target";
  if (problem.packed && blocking.swap) return "a packed B cannot be swapped";
  const Product whole = orient(target_, problem, {}, blocking.swap);
  if (const char* reason = family_.refusal(whole, blocking)) return reason;
  if (problem.packed && blocking.tn % whole.geometry().panel_width != 0) {
    return "tn cuts through a packed panel";
  }
  if (blocking.split > 0 && chunks_a_wave(whole) == 0) return "C is too large for a split along K";
  const Product part = whole.tile(0, 0, blocking.tm, blocking.tn);
  if (family_.scratch(part, blocking) + sums_bytes(part) > Scratch::kLimit) {
    return "its blocks need more scratch memory than a thread may have";
  }
  return nullptr;
}

double DenseKernel::cost(const Problem& problem, const Plan& plan) const {
  const Blocking blocking = blocking_of(plan);
  const Product whole = orient(target_, problem, {}, blocking.swap);
  const Product part = whole.tile(0, 0, blocking.tm, blocking.tn);
  const double products = real(problem.batch_count());
  const double tiles = real(whole.m) / real(part.m) * real(whole.n) / real(part.n);
  double output = 0.5 * fetch_cost(part.c, part.m, part.n, distance(whole.c, whole.m, whole.n));
  if (sums_bytes(part) > 0) output += copy_cost(part, part.c, part.m, part.n);
  constexpr double kTileCall = 60;
  if (blocking.split == 0) {
    return spread(products * tiles, family_.cost(whole, part, blocking) + output + kTileCall, plan.threads);
  }
  const double chunks = real(ceil_div(whole.k, family_.chunk));
  const double each = family_.cost(whole, part.slice(0, family_.chunk), blocking) + kTileCall;
  const double split = std::min(real(blocking.split), chunks);
  const double adding = chunks * (0.25 * real(chunk_sums_bytes(whole)) + 10) + tiles * output;
  return products * (spread(tiles * chunks / split, split * each, plan.threads) +
                     std::min(adding, spread(plan.threads, adding / plan.threads, plan.threads)));
}

void DenseKernel::run(const Problem& problem, const Plan& plan, const Arguments& arguments,
                      const Context& context) const {
  run_tasks(family_, target_, problem, blocking_of(plan), arguments, context, plan.threads);
}

}  // namespace cliffless::cpu
