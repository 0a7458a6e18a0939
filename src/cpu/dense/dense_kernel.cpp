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

constexpr std::array kCommonSettings = {
    Setting{{"swap", 0, 1}, &Blocking::swap}, Setting{{"tm", 1, kLargestSetting}, &Blocking::tm},
    Setting{{"tn", 1, kLargestSetting}, &Blocking::tn}, Setting{{"taper", 0, 8}, &Blocking::taper},
    Setting{{"split", 0, kLargestSetting}, &Blocking::split}};

bool can_swap(const Problem& problem) { return !problem.packed && !is_quantized(problem.b.dtype); }

}  // namespace

DenseKernel::DenseKernel(const Target& target, const Family& family)
    : Kernel(name_of(target.isa), family.name), target_(target), family_(family) {
  for (const auto settings : {std::span<const Setting>(kCommonSettings), family.settings}) {
    for (const Setting& setting : settings) {
      parameters_.push_back(setting.parameter);
      values_.push_back(setting.value);
    }
  }
}

Blocking DenseKernel::blocking_of(const Plan& plan) const {
  Blocking blocking;
  for (std::size_t i = 0; i < values_.size(); ++i) blocking.*values_[i] = plan.values[i];
  if (blocking.team != 0) blocking.threads = plan.threads;
  return blocking;
}

Plan DenseKernel::plan_of(const Blocking& blocking, int threads) const {
  Plan plan{this, threads};
  for (std::size_t i = 0; i < values_.size(); ++i) plan.values[i] = blocking.*values_[i];
  return plan;
}

const char* DenseKernel::unsupported(const Problem& problem) const {
  const Takes kind = is_quantized(problem.b.dtype) ? kQuantized
                     : is_complex(problem.c.dtype) ? kComplex
                                                   : kReal;
  if ((family_.takes & kind) == 0) {
    return (family_.takes & (kReal | kComplex)) == 0 ? "B is not quantized"
           : kind == kQuantized                      ? "B is quantized"
           : kind == kComplex                        ? "the product is complex"
                                                     : "the product is real";
  }
  if ((family_.takes & kOnlyRelaxed) != 0 && problem.accuracy == Accuracy::strict)
    return "it needs relaxed accuracy";
  if (problem.packed && target_.f32_geometry != best_target().f32_geometry)
    return "B is packed for another target";
  return nullptr;
}

void DenseKernel::candidates(const Problem& problem, int threads,
                             FunctionRef<void(const Plan&)> offer) const {
  for (const bool swap : {false, true}) {
    if (swap && !can_swap(problem)) break;
    const Product whole = orient(target_, problem, {}, swap);
    family_.variants(whole, [&](Blocking blocking) {
      blocking.swap = swap;
      blocking.tm = lesser(blocking.tm, kLargestSetting / 2);
      blocking.tn = lesser(blocking.tn, kLargestSetting / 2);
      if (!whole.c.is_plain(whole.compute)) {
        // Buffered sums should stay in L2 if K is short, and may go to L3 if it repays that.
        const Index room =
            std::clamp<Index>(whole.k << 12, kBlockBytes / 2, 4 << 20) / whole.sum_size();
        blocking.tn = lesser(blocking.tn, greater(room / lesser(whole.m, blocking.tm), 256));
        blocking.tm = lesser(blocking.tm, room / round_up(lesser(whole.n, blocking.tn), 16));
      }
      offer_tilings(whole, problem.batch_count(), blocking, threads, offer);
    });
  }
}

void DenseKernel::offer_tilings(const Product& whole, Index products, Blocking blocking,
                                int threads, FunctionRef<void(const Plan&)> offer) const {
  const Index row_unit = cpu::row_unit(family_, whole);
  const Index col_unit = column_unit(family_, whole);
  const Index fewest_down = ceil_div(whole.m, blocking.tm);
  const Index fewest_across = ceil_div(whole.n, blocking.tn);
  const auto offer_grid = [&](Index down, Index across) {
    blocking.tm = lesser(round_up(ceil_div(whole.m, down), row_unit), whole.m);
    blocking.tn = round_up(ceil_div(whole.n, across), col_unit);
    const bool tapers =
        threads > 1 && blocking.team == 0 && products * down * across >= threads &&
        blocking.split == 0 &&
        real(blocking.tm * blocking.tn) * real(whole.k * whole.parts() * whole.parts()) > 1 << 20;
    for (blocking.taper = 0; blocking.taper <= (tapers ? 4 : 0); blocking.taper += 2)
      offer(plan_of(blocking, threads));
  };
  offer_grid(fewest_down, fewest_across);
  if (threads == 1 || blocking.team != 0 || family_.refusal(whole, blocking) != nullptr) return;

  // Finer grids, with a whole number of tasks for each thread.
  const Index enough = Index{8} * threads;
  const auto finer = [&](Index count, Index others) {
    const Index rounded = round_up(count, threads / std::gcd(others, Index{threads}));
    return rounded > count ? rounded : 2 * count;
  };
  for (Index down = fewest_down;; down *= 2) {
    for (Index across = fewest_across;; across = finer(across, products * down)) {
      offer_grid(down, across);
      if (blocking.tn == col_unit || products * down * across >= enough) break;
    }
    offer_grid(finer(down, products * fewest_across), fewest_across);
    if (down * row_unit >= whole.m || products * down * fewest_across >= enough) break;
  }

  const Index chunks = lesser(ceil_div(whole.k, family_.chunk), chunks_a_wave(whole));
  if (chunks < 2 || products >= threads) return;
  blocking.split = ceil_div(chunks, enough);
  for (Index across = fewest_across;; across *= 2) {
    offer_grid(fewest_down, across);
    if (blocking.tn == col_unit || across * chunks >= threads) break;
  }
}

const char* DenseKernel::refusal(const Problem& problem, const Plan& plan) const {
  const Blocking blocking = blocking_of(plan);
  if (blocking.swap != 0 && !can_swap(problem)) return "a packed or quantized B cannot be swapped";
  const Product whole = orient(target_, problem, {}, blocking.swap);
  if (const Index chunk = family_.chunk; blocking.kc % chunk != 0) {
    return chunk == 1024  ? "kc is not a multiple of 1024"
           : chunk == 512 ? "kc is not a multiple of 512"
           : chunk == 256 ? "kc is not a multiple of 256"
                          : "kc is not a multiple of 128";
  }
  if (const char* reason = family_.refusal(whole, blocking)) return reason;
  if (blocking.tn % whole.packed_width() != 0) {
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
  // A tile cut short by the edge saves some of its work, but not all of its fetching.
  const auto count = [](Index all, Index each) {
    return std::lerp(real(all) / real(each), real(ceil_div(all, each)), 0.42);
  };
  const double tiles = count(whole.m, part.m) * count(whole.n, part.n);
  // The kernels prefetch C as they go, but copying out of a buffer waits for both sides.
  const double far = distance(whole.c, whole.m, whole.n);
  double output = 0.3 * far * real(part.m * part.n * part.c.element_size());
  if (sums_bytes(part) > 0) {
    output =
        copy_cost(part, part.c, part.m, part.n) * (sums_bytes(part) > kBlockBytes ? 4.9 : 1.04) +
        fetch_cost(part.c, part.m, part.n, far) * (part.c.col_stride == 1 ? 1.0 : 1.29);
  }
  constexpr double kTileCall = 650;
  // Threads that share rows of C pass the lines at their edges back and forth.
  const Index edges =
      whole.c.col_stride == 1 ? (part.n < whole.n ? part.m : 0) : (part.m < whole.m ? part.n : 0);
  if (plan.threads > 1) output += 39.0 * real(edges);
  if (blocking.split == 0) {
    const double each = family_.cost(whole, part, blocking) + output + kTileCall;
    if (blocking.team != 0) return products * tiles * each;
    if (blocking.taper == 0) return spread(products * tiles, each, plan.threads);
    double pieces = output;
    double last = 1;
    for (Index level = 0; level <= blocking.taper; ++level) {
      const Piece piece = tapered(family_, part, blocking, level);
      if (piece.rows <= 0 || piece.cols <= 0) continue;
      pieces += family_.cost(whole, part.tile(0, 0, piece.rows, piece.cols), blocking) + kTileCall;
      last = real(piece.rows * piece.cols) / real(part.m * part.n);
    }
    return spread(products * tiles, each, plan.threads, last) + std::max(pieces - each, 0.0);
  }
  const Index chunk = family_.chunk;
  const double chunks = real(ceil_div(whole.k, chunk));
  const double each = family_.cost(whole, part.slice(0, chunk), blocking) + 0.36 * kTileCall;
  const double split = std::min(real(blocking.split), chunks);
  const double adding =
      chunks * (0.79 * real(chunk_sums_bytes(whole)) + 10.0) + tiles * output + 270.0;
  return products * (spread(tiles * chunks / split, split * each, plan.threads) +
                     std::min(adding, spread(plan.threads, adding / plan.threads, plan.threads)));
}

Plan DenseKernel::refit(const Plan& plan, const Problem& from, const Problem& to) const {
  Blocking blocking = blocking_of(plan);
  const Product before = orient(target_, from, {}, blocking.swap);
  const Product after = orient(target_, to, {}, blocking.swap);
  blocking.tm =
      lesser(rescaled_tile(blocking.tm, before.m, after.m, row_unit(family_, after)), after.m);
  blocking.tn = rescaled_tile(blocking.tn, before.n, after.n, column_unit(family_, after));
  const auto within = [](Index block, Index old_size, Index size) {
    return lesser(block >= old_size ? size : lesser(block, size), kLargestSetting);
  };
  const Index chunk = family_.chunk;
  blocking.kc = round_up(within(blocking.kc, before.k, after.k),
                         blocking.kc % chunk == 0 || blocking.kc >= before.k ? chunk : 1);
  blocking.mc = within(blocking.mc, lesser(blocking.tm, before.m), blocking.tm);
  blocking.nc = within(blocking.nc, lesser(blocking.tn, before.n), blocking.tn);
  if (plan.threads == 1) blocking.team = 0;
  if (plan.threads == 1 || blocking.split > 0 || blocking.team != 0) blocking.taper = 0;
  Plan fitted = plan_of(blocking, plan.threads);
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    fitted.values[i] = lesser(fitted.values[i], parameters_[i].most);
  return fitted;
}

std::optional<int> DenseKernel::levels(const Plan& plan) const {
  if (family_.order != kStrassen.order) return std::nullopt;
  return static_cast<int>(blocking_of(plan).levels);
}

void DenseKernel::run(const Problem& problem, const Plan& plan, const Arguments& arguments,
                      const Context& context) const {
  Blocking blocking = blocking_of(plan);
  blocking.context = context;
  run_tasks(family_, target_, problem, blocking, arguments, context,
            blocking.team != 0 ? 1 : plan.threads);
}

}  // namespace cliffless::cpu
