// The bands of a layer are laid end to end, each as long as its estimated cycles. A task is a
// stretch of that line, so the threads get equal shares however the rows are routed.
#include "cpu/fused/layer.hpp"

#include <bit>
#include <cmath>

#include "cpu/costs.hpp"
#include "cpu/fused/band.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

/// Of the results in one wave, which bounds the memory of its routing and its bands.
constexpr Index kMostWaveRows = 1 << 15;
/// BandPlan::planned_rows has no more values.
constexpr Index kMostPlans = 32;
/// A shorter task would not repay starting its streams.
constexpr double kLeastTaskCycles = 30'000;
/// Nor would a narrower one repay packing its rows.
constexpr double kLeastTaskColumns = 128;

Index results_a_token(const Layer& layer) { return layer.ids != nullptr ? layer.ids->shape[1] : 1; }
Index inputs_a_token(const Layer& layer) {
  return layer.x.rank() == 3 ? results_a_token(layer) : 1;
}

/// As many tokens as are rounded at once.
class Wave {
 public:
  Wave(const Layer& layer, Index first, Index tokens, int threads, Planner planner)
      : layer_(layer),
        most_threads_(threads),
        first_(first),
        tokens_(tokens),
        rows_(tokens * results_a_token(layer)),
        scratch_(Scratch::Use::operands,
                 Routing::bytes(layer, rows_) +
                     std::ssize(layer.projections) *
                         (kMostPlans * Index{sizeof(BandPlan)} + rows_ * Index{sizeof(Band)})),
        routing_(layer, first * results_a_token(layer), rows_, scratch_.data()),
        plans_(reinterpret_cast<BandPlan*>(scratch_.data() + Routing::bytes(layer, rows_))),
        bands_(reinterpret_cast<Band*>(plans_ + std::ssize(layer.projections) * kMostPlans)) {
    for (const Projection& projection : layer.projections) {
      for (Index expert = 0; expert < layer.experts; ++expert) {
        const Index start = routing_.start(expert);
        if (const Index rows = routing_.start(expert + 1) - start; rows > 0)
          add_bands(plan_for(projection, rows, planner), expert, start, rows);
      }
    }
  }

  void run(const Context& context) const {
    clear_unrouted();
    if (band_count_ == 0) return;
    const int threads = threads_to_use();
    const Index k = layer_.x.shape.back();
    const Index inputs = tokens_ * inputs_a_token(layer_);
    Roundings roundings{.first = first_ * inputs_a_token(layer_)};
    const Index kinds = list_roundings(roundings);
    const Scratch room(Scratch::Use::call, kinds * rounded_bytes(inputs, k));
    for (Index kind = 0; kind < kinds; ++kind) {
      roundings.rows[kind] = round_rows(
          best_target(), roundings.functions[kind],
          [&](Index i) { return row_of(layer_.x, roundings.first + i); }, inputs, k,
          room.data() + kind * rounded_bytes(inputs, k), context, threads);
    }

    // A thread's share is a half, a quarter and so on, so that a faster one can take the last.
    const double share = cycles_ / threads;
    const Index each = threads == 1 ? 1 : 1 + std::clamp(std::ilogb(share / least_task_), 0, 5);
    const auto start = [&](Index task) {
      const Index thread = task / each;
      return thread == threads
                 ? cycles_
                 : share * (to_double(thread + 1) - 1 / to_double(Index{1} << task % each));
    };
    parallel_stretches(context, threads * each, threads,
                       [&](Index task) { run_stretch(roundings, start(task), start(task + 1)); });
  }

 private:
  const BandPlan& plan_for(const Projection& projection, Index rows, Planner planner) {
    const Index m = BandPlan::planned_rows(layer_, projection, rows);
    for (const BandPlan& plan : std::span(plans_, plan_count_)) {
      if (plan.projection == &projection && plan.m == m) return plan;
    }
    return *new (plans_ + plan_count_++) BandPlan(layer_, projection, m, planner);
  }

  void add_bands(const BandPlan& plan, Index expert, Index start, Index rows) {
    // A task packs its rows of A and its columns of B, which is least if its share is a square.
    const Index n = plan.projection->y->shape.back();
    const auto side = static_cast<Index>(std::sqrt(to_double(rows_ * n) / most_threads_));
    const Index most = lesser(plan.most_rows, greater(side, 48));
    // Most register tiles' rows divide 12.
    const Index each = lesser(even_piece(rows, most, 12), plan.most_rows);
    for (Index i = 0; i < rows; i += each) {
      const Index count = lesser(rows - i, each);
      const double cycles = plan.cycles * to_double(count) / to_double(plan.m);
      bands_[band_count_++] = {&plan, expert, start + i, count, cycles_, cycles};
      cycles_ += cycles;
      if (plan.roundings[0] == nullptr)
        least_task_ = std::max(least_task_, cycles * kLeastTaskColumns / to_double(n));
    }
  }

  int threads_to_use() const {
    const auto time = [&](int threads) {
      return spread(cpu_model(), threads, cycles_ / threads, threads);
    };
    int best = 1;
    for (int threads = most_threads_; threads > 1; threads = (threads + 1) / 2) {
      if (time(threads) < time(best)) best = threads;
    }
    return best;
  }

  Index list_roundings(Roundings& roundings) const {
    Index count = 0;
    for (const BandPlan& plan : std::span(plans_, plan_count_)) {
      for (const Round round : plan.roundings) {
        if (round != nullptr && std::ranges::count(roundings.functions, round) == 0)
          roundings.functions[count++] = round;
      }
    }
    return count;
  }

  void clear_unrouted() const {
    static constexpr std::array<std::byte, sizeof(double)> kZero{};
    for (const Projection& projection : layer_.projections) {
      const Index n = projection.y->shape.back();
      for (Index place = 0; place < routing_.start(0); ++place) {
        const Matrix y = row_of(*projection.y, routing_.row_at(place));
        if (y.col_stride == 1) {
          std::fill_n(y.writable(), bytes_of(y.dtype, n), std::byte{0});
        } else {
          copy({kZero.data(), y.dtype, 0, 0}, 1, n, y);
        }
      }
    }
  }

  void run_stretch(const Roundings& roundings, double from, double to) const {
    const std::span all(bands_, band_count_);
    for (auto band = std::ranges::upper_bound(all, from, {}, &Band::start) - 1;
         band != all.end() && band->start < to; ++band) {
      const Index n = band->plan->projection->y->shape.back();
      const Index unit = band->plan->unit;
      const auto column = [&](double at) {
        if (at >= band->start + band->cycles) return n;
        const double units = (at - band->start) / band->cycles * to_double(ceil_div(n, unit));
        return std::clamp<Index>(std::llround(units) * unit, 0, n);
      };
      if (const Index begin = column(from), end = column(to); begin < end)
        run_band(layer_, routing_, roundings, *band, begin, end);
    }
  }

  const Layer& layer_;
  int most_threads_;
  Index first_;
  Index tokens_;
  Index rows_;
  Scratch scratch_;
  Routing routing_;
  BandPlan* plans_;
  Band* bands_;
  Index plan_count_ = 0;
  Index band_count_ = 0;
  double cycles_ = 0;
  double least_task_ = kLeastTaskCycles;
};

Index tokens_a_wave(const Layer& layer) {
  std::uint64_t formats = 0;
  for (const Projection& projection : layer.projections) {
    for (const Experts& w : {projection.w, projection.gate.value_or(projection.w)}) {
      if (is_quantized(w.b.dtype) && layer.accuracy == Accuracy::relaxed)
        formats |= std::uint64_t{1} << static_cast<int>(w.b.dtype);
    }
  }
  const Index bytes =
      std::popcount(formats) * rounded_bytes(inputs_a_token(layer), layer.x.shape.back());
  return greater(lesser(kMostWaveRows / std::ssize(layer.projections) / results_a_token(layer),
                        Scratch::kLimit / greater(bytes, 1)),
                 1);
}

}  // namespace

void run_layer(const Layer& layer, Planner planner, const Context& context, int threads) {
  const Dims& shape = layer.projections.front().y->shape;
  const Index rows = count_of(shape) / shape.back();
  const Index tokens = rows / results_a_token(layer);
  const Index each = even_piece(tokens, tokens_a_wave(layer), 1);
  for (Index row = each * results_a_token(layer); layer.ids != nullptr && row < rows; ++row)
    expert_of(layer, row);
  for (Index first = 0; first < tokens; first += each)
    Wave(layer, first, lesser(tokens - first, each), threads, planner).run(context);
}

}  // namespace cliffless::cpu
