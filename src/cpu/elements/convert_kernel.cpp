#include <array>
#include <cstring>
#include <numeric>

#include "cpu/costs.hpp"
#include "cpu/elements/kernels.hpp"
#include "cpu/elements/move.hpp"
#include "cpu/elements/tiles.hpp"
#include "platform/float_mode.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

enum Slot { kTm, kTn, kNonTemporal };
constexpr std::array kParameters = {Parameter::block("tm", 1 << 24, 16),
                                    Parameter::block("tn", 1 << 24, 64), Parameter::flag("stream")};

/// Holds every value of the input.
DType staged_type(const ConvertProblem& problem) {
  return problem.x.dtype == DType::f64 ? DType::f64 : DType::f32;
}

/// How many rows of an output there are until one has the first one's place in a cache line.
Index alignment_period(const Matrix& y) {
  return kCacheLine / std::gcd(y.row_stride * y.element_size(), kCacheLine);
}

class ConvertKernel final : public Kernel {
 public:
  ConvertKernel(const CpuModel& model, const InstructionSet& set, bool transposes)
      : Kernel(name_of(set.isa), transposes ? "transpose" : "runs"),
        model_(model),
        routines_(*set.target->elements),
        own_(set.conversions),
        transposes_(transposes) {
    if (own_ == nullptr) return;
    for (int from = 0; from < kFloatTypes; ++from) {
      for (int to = 0; to < kFloatTypes; ++to) {
        if (own_->convert[from][to] != nullptr)
          routines_.convert[from][to] = own_->convert[from][to];
      }
    }
  }

  bool serves(const Problem& problem) const override { return problem.is<ConvertProblem>(); }
  std::span<const Parameter> parameters() const override { return kParameters; }
  std::string_view order() const override { return "exact"; }

  const char* unsupported(const Problem& given) const override {
    const auto& problem = given.as<ConvertProblem>();
    if (own_ != nullptr &&
        own_->convert[float_index(problem.x.dtype)][float_index(problem.y.dtype)] == nullptr)
      return "it is for other types";
    const bool flips = is_column_major(matrix_of(problem.x, nullptr), problem.m, problem.n);
    return transposes_ && !flips ? "both sides have their elements in one order" : nullptr;
  }

  void candidates(const Problem& given, int threads,
                  FunctionRef<void(const Plan&)> offer) const override {
    const auto& problem = given.as<ConvertProblem>();
    const auto offer_tile = [&](Index tm, Index tn) {
      for (const bool non_temporal : {false, true}) {
        if (!non_temporal || routines_.non_temporal) offer({this, threads, {tm, tn, non_temporal}});
      }
    };
    if (transposes_) {
      for (const auto [rows, cols] :
           {std::array<Index, 2>{64, 32}, {128, 64}, {128, 128}, {128, 256}}) {
        const Index tn = even_piece(problem.n, rows * cols / lesser(problem.m, rows), 32);
        offer_tile(even_piece(problem.m, rows * cols / lesser(problem.n, tn), 32), tn);
      }
      // Longer runs of a matrix in memory, as far as L2 has room.
      if (bytes_moved(problem) > 16 * model_.blocks.large) {
        const Index rows = model_.blocks.large >= Index{512} * 256 * 4 ? 512 : 256;
        offer_tile(even_piece(problem.m, rows, 32), even_piece(problem.n, 256, 32));
      }
      // A short axis is best left whole: its side's lines then follow on from each other.
      constexpr Index kShort = 320;
      constexpr Index kElements = Index{128} * 256;
      if (problem.m <= kShort)
        offer_tile(round_up(problem.m, 16), even_piece(problem.n, kElements / problem.m, 32));
      if (problem.n <= kShort)
        offer_tile(even_piece(problem.m, kElements / problem.n, 32), round_up(problem.n, 32));
      return;
    }
    // A whole number of tiles for each thread, whatever the size's factors.
    const Index tiles = round_up(ceil_div(problem.m * problem.n, 1 << 16), threads);
    const Index tm = ceil_div(problem.m, tiles);
    offer_tile(tm, round_up(ceil_div(problem.n, ceil_div(tiles, problem.m)), 64));
  }

  const char* refusal(const Problem& given, const Plan& plan) const override {
    const auto& problem = given.as<ConvertProblem>();
    return scratch_bytes(problem, plan) > Scratch::kLimit
               ? "its tiles need more scratch memory than a thread may have"
               : nullptr;
  }

  double cost(const Problem& given, const Plan& plan) const override {
    const auto& problem = given.as<ConvertProblem>();
    const Tiles tiles(problem, {}, plan.values[kTm], plan.values[kTn]);
    Slab slab = tiles.first();
    const Coefficients& cost = model_.cost;
    double fetch = tiles.fetch_cost(model_);
    if (plan.values[kNonTemporal] != 0) {
      // In place, the output's lines have just been read. A transposition's runs are too short for
      // the hardware to fetch their lines in time, even from L3.
      const Index size = slab.y.element_size();
      const Index cached = problem.in_place ? 6 * cached_bytes()
                           : transposes_ && slab.cols < problem.n
                               ? static_cast<Index>(cost.non_temporal_tiles_from * kMebibyte)
                               : cached_bytes();
      // Unless the output is aligned, which few are, a run starts and ends with plain stores.
      const Matrix source = transposes_ ? stage_for(problem, slab, nullptr).matrix() : slab.x;
      const bool has_lines =
          slab.cols * size >= (transposes_ && overlap(problem, plan) > 0 ? 4 : 64) * kCacheLine ||
          (slab.y.row_stride == slab.cols && source.row_stride == slab.cols);
      // Where the output is most of the traffic, sending it to memory costs more than it frees.
      const Index spared = transposes_ || problem.in_place ? 0 : problem.elements() * size * 2 / 3;
      const bool pays =
          bytes_moved(problem) - spared > cached && has_lines && slab.y.col_stride == 1;
      fetch = pays ? (transposes_ ? cost.non_temporal_tiles : cost.non_temporal) * fetch
                   : fetch + cost.non_temporal_waste * cost.memory_byte *
                                 to_double(slab.rows * slab.cols * size);
    }
    if (!transposes_) {
      const double work = convert_rows_cost(cost, routines_, slab.x, slab.rows, slab.cols, slab.y);
      const bool flips = is_column_major(slab.x, slab.rows, slab.cols);
      const Index line = lesser(std::abs(slab.x.col_stride) * slab.x.element_size(), kCacheLine);
      // Lines at a long stride use few of L1's sets.
      const double misses =
          flips && slab.cols * line > model_.caches.l1 / 8
              ? cost.l2_line * to_double(slab.rows * slab.cols * line) / kCacheLine
              : 0;
      return tiles.cost(model_, plan.threads, overlapped(work, fetch) + misses + cost.element_tile);
    }
    if (needs_no_stage(problem, plan, slab)) {
      return tiles.cost(
          model_, plan.threads,
          output_as_stage(slab).read_cost(model_, slab.x) + fetch + cost.element_tile);
    }
    if (alignment_period(slab.y) > 1) {
      if (plan.values[kNonTemporal] == 0 && slab.cols < problem.n)
        fetch += cost.straddling_store * to_double(slab.rows * slab.cols * slab.y.element_size()) /
                 kCacheLine;
      slab.cols += overlap(problem, plan);
    }
    const Stage stage = stage_for(problem, slab, nullptr);
    const Index staged = slab.rows * slab.cols * stage.matrix().element_size();
    // It shares each cache with the tiles of both operands.
    const double spills =
        1 + cost.stage_doubling *
                std::max(std::log2(to_double(4 * staged) / to_double(model_.caches.l1)), 0.0);
    const double lost =
        cost.stage_beyond_l2 * to_double(staged) * cycles_per_byte(model_, 4 * staged);
    return tiles.cost(model_, plan.threads,
                      spills * (stage.read_cost(model_, slab.x) + stage.write_cost(cost, slab.y)) +
                          lost + fetch + 2 * cost.element_tile);
  }

  Plan refit(const Plan& plan, const Problem& old, const Problem& given) const override {
    const auto& from = old.as<ConvertProblem>();
    const auto& to = given.as<ConvertProblem>();
    return {this,
            plan.threads,
            {rescaled_tile(plan.values[kTm], from.m, to.m, transposes_ ? 16 : 1),
             rescaled_tile(plan.values[kTn], from.n, to.n, 32), plan.values[kNonTemporal]}};
  }

  void run(const Problem& given, const Plan& plan, const Arguments& any_arguments,
           const Context& context) const override {
    const auto& problem = given.as<ConvertProblem>();
    const auto& arguments = std::get<TensorArguments>(any_arguments);
    if (problem.in_place && size_of(problem.x.dtype) > size_of(problem.y.dtype))
      return narrow_in_place(problem, plan, arguments, context);
    run_tiles(problem, plan, arguments, context);
  }

 private:
  Index scratch_bytes(const ConvertProblem& problem, const Plan& plan) const {
    if (!transposes_) return 0;
    return Stage::bytes(staged_type(problem), lesser(problem.m, plan.values[kTm]),
                        lesser(problem.n, plan.values[kTn] + overlap(problem, plan)));
  }

  /// A line that two tiles share cannot be streamed, and has to be read from memory first. So in
  /// each row, streamed tiles meet at the start of a line: up to this many elements early.
  static Index overlap(const ConvertProblem& problem, const Plan& plan) {
    const Index line = kCacheLine / size_of(problem.y.dtype);
    const bool streams = plan.values[kNonTemporal] != 0 && problem.y.col_stride == 1;
    return streams && plan.values[kTn] >= 2 * line && plan.values[kTn] < problem.n ? line : 0;
  }

  void transpose_whole_lines(const ConvertProblem& problem, const Slab& slab, ConvertFlags flags,
                             std::byte* memory) const {
    const auto cut = [&](Index row, Index col) {
      if (slab.first_col + col == 0 || slab.first_col + col == problem.n) return col;
      const auto address = reinterpret_cast<std::uintptr_t>(slab.y.from(row, col).data);
      return col - static_cast<Index>(address % kCacheLine) / slab.y.element_size();
    };
    const Index period = lesser(alignment_period(slab.y), slab.rows);
    Index begin = 0;
    Index end = 0;
    for (Index row = 0; row < period; ++row) {
      begin = lesser(begin, cut(row, 0));
      end = greater(end, cut(row, slab.cols));
    }
    const Slab whole{slab.x.from(0, begin), slab.y.from(0, begin), slab.rows, end - begin};
    const Stage stage = stage_for(problem, whole, memory);
    stage.read(whole.x);
    for (Index row = 0; row < period; ++row) {
      const Index first = cut(row, 0);
      Matrix from = stage.matrix().from(row, first - begin);
      Matrix to = slab.y.from(row, first);
      from.row_stride *= period;
      to.row_stride *= period;
      convert_rows(routines_, from, ceil_div(slab.rows - row, period), cut(row, slab.cols) - first,
                   to, flags);
    }
  }

  Stage stage_for(const ConvertProblem& problem, const Slab& slab, std::byte* memory) const {
    return {routines_,
            transposes_as_stored(routines_, slab.x, slab.rows, slab.cols) ? problem.x.dtype
                                                                          : staged_type(problem),
            slab.rows,
            slab.cols,
            Stage::stride_like(slab.y, slab.cols),
            memory};
  }

  /// Whether a tile is best transposed straight into the output. At a round stride, the lines that
  /// are half written would evict each other.
  bool needs_no_stage(const ConvertProblem& problem, const Plan& plan, const Slab& slab) const {
    return problem.x.dtype == problem.y.dtype && !problem.saturate &&
           plan.values[kNonTemporal] == 0 && slab.y.col_stride == 1 &&
           slab.y.row_stride * slab.y.element_size() % (4 * kCacheLine) != 0 &&
           is_column_major(slab.x, slab.rows, slab.cols) &&
           transposes_as_stored(routines_, slab.x, slab.rows, slab.cols);
  }

  Stage output_as_stage(const Slab& slab) const {
    return {routines_, slab.y.dtype, slab.rows, slab.cols, slab.y.row_stride, slab.y.writable()};
  }

  void run_tiles(const ConvertProblem& problem, const Plan& plan, const TensorArguments& arguments,
                 const Context& context) const {
    const Tiles tiles(problem, arguments, plan.values[kTm], plan.values[kTn]);
    const ConvertFlags flags{problem.saturate, plan.values[kNonTemporal] != 0, transposes_};
    tiles.share(context, plan.threads, [&](Index begin, Index end) {
      const Scratch scratch(Scratch::Use::task, scratch_bytes(problem, plan));
      for (Index index = begin; index < end; ++index) {
        const Slab slab = tiles.at(index);
        if (!transposes_) {
          convert_rows(routines_, slab.x, slab.rows, slab.cols, slab.y, flags);
        } else if (overlap(problem, plan) > 0) {
          transpose_whole_lines(problem, slab, flags, scratch.data());
        } else if (needs_no_stage(problem, plan, slab)) {
          output_as_stage(slab).read(slab.x);
        } else {
          const Stage stage = stage_for(problem, slab, scratch.data());
          stage.read(slab.x);
          stage.write(slab.y, flags);
        }
      }
      if (flags.non_temporal) routines_.fence();
    });
  }

  /// Of one run. Elements [a, b) narrow onto the bytes of [a, b) / ratio, so the work goes in ever
  /// longer waves that overlap nothing. A task takes the same share of each wave, and so overwrites
  /// only what it has read itself: it waits for nobody, and no line changes core.
  void narrow_in_place(const ConvertProblem& problem, const Plan& plan,
                       const TensorArguments& arguments, const Context& context) const {
    constexpr Index kFirst = 1024;
    const Matrix x = matrix_of(problem.x, arguments.x);
    const Matrix y = matrix_of(problem.y, arguments.y);
    const Index ratio = x.element_size() / y.element_size();
    const auto narrow = [&](Index begin, Index end, bool non_temporal) {
      if (begin >= problem.n) return;
      convert_rows(routines_, x.from(0, begin), 1, lesser(end, problem.n) - begin, y.from(0, begin),
                   {problem.saturate, non_temporal});
    };
    // Fixed shares stay in their cores' caches. Beyond those, more let a fast core take more.
    const Index tasks =
        plan.threads * std::clamp<Index>(bytes_moved(problem) / cached_bytes(), 1, 8);
    Index growth = 1;
    while (plan.threads > 1 && problem.n >= growth * ratio * kFirst * tasks) growth *= ratio;
    const Index lead = round_up(ceil_div(problem.n, growth), 16);

    const StandardFloatMode mode;
    std::array<std::byte, kFirst * sizeof(double)> copy;
    const Index count = lesser(problem.n, kFirst);
    std::memcpy(copy.data(), x.data, count * x.element_size());
    convert_rows(routines_, {copy.data(), x.dtype, 1, 1}, 1, count, y, {problem.saturate});
    const auto bypasses_caches = [&](Index done) {
      return plan.values[kNonTemporal] != 0 && done * x.element_size() > cached_bytes() / 4;
    };
    for (Index done = kFirst; done < lead; done *= ratio)
      narrow(done, lesser(done * ratio, lead), bypasses_caches(done));
    if (plan.values[kNonTemporal] != 0) routines_.fence();
    parallel_for(context, growth > 1 ? tasks : 0, plan.threads, [&](Index task) {
      const auto start = [&](Index at) {
        return lead + round_up(lead * (ratio - 1) * at / tasks, 16);
      };
      for (Index scale = 1; scale < growth; scale *= ratio)
        narrow(start(task) * scale, start(task + 1) * scale, bypasses_caches(lead * scale));
      if (plan.values[kNonTemporal] != 0) routines_.fence();
    });
  }

  /// Beyond this, an output would leave the caches before anyone read it.
  Index cached_bytes() const {
    return static_cast<Index>(model_.cost.non_temporal_from * kMebibyte);
  }

  const CpuModel& model_;
  ElementRoutines routines_;
  /// Of an instruction set that has only some conversions.
  const ElementRoutines* own_;
  bool transposes_;
};

}  // namespace

std::unique_ptr<const Kernel> make_convert_kernel(const CpuModel& model, const InstructionSet& set,
                                                  bool transposes) {
  return std::make_unique<ConvertKernel>(model, set, transposes);
}

}  // namespace cliffless::cpu
