// A softmax is three passes over a working copy: find the peaks, exponentiate and sum, scale. A
// task takes `tm` whole rows through all three, or with `split` the threads share each pass.
#include <array>
#include <utility>

#include "cpu/costs.hpp"
#include "cpu/elements/kernels.hpp"
#include "cpu/elements/softmax_passes.hpp"
#include "platform/float_mode.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

enum Slot { kTm, kSplit };
constexpr std::array kParameters = {Parameter::range("tm", 1, 1 << 16), Parameter::flag("split")};

/// The memory for slabs no larger than `slab`, in bytes.
struct Regions {
  Index pieces;
  /// Of one piece.
  Index values;
  Index stage;
  /// One vector for each line.
  Index vectors;

  Regions(const SoftmaxLayout& layout, const Slab& slab) : pieces(layout.pieces(slab)) {
    const Slab piece = layout.piece(slab, 0);
    const Slab oriented = layout.oriented(piece);
    values = layout.values_bytes(piece);
    stage = Stage::bytes(layout.compute, oriented.rows, oriented.cols);
    vectors = round_up(layout.lines(slab) * layout.lanes * Index{sizeof(double)}, kCacheLine);
  }

  /// Peaks and sums, and in the slab's own also the factors.
  Index statistics() const { return 5 * vectors; }
  /// Whether the working copy of a whole slab is kept. If not, each pass makes its piece again.
  bool keeps() const {
    return pieces == 1 ||
           to_double(pieces) * to_double(values + statistics()) < to_double(Scratch::kLimit / 2);
  }
  /// Pieces whose statistics are held at once.
  Index wave() const { return keeps() ? pieces : greater(Scratch::kLimit / 4 / statistics(), 1); }
  Index shared() const { return (wave() + 1) * statistics() + (keeps() ? pieces * values : 0); }
  Index own() const { return stage + (keeps() ? 0 : values); }
};

template <class T>
class Slabs {
 public:
  Slabs(const SoftmaxLayout& layout, const SoftmaxPasses<T>& passes, const Regions& regions,
        std::byte* shared)
      : layout_(layout), passes_(passes), regions_(regions), shared_(shared) {}

  /// `each(count, visit)` calls visit(index, memory of its own) for that many pieces.
  template <class Each>
  void run(const Slab& slab, const Slab& next, Each each) const {
    if (regions_.pieces > 1) return run_pieces(slab, next, each);
    each(1, [&](Index, std::byte* own) {
      T* values = reinterpret_cast<T*>(statistics(2));
      passes_.load(slab, values, peaks(0), own);
      passes_.exponentiate(slab, values, peaks(0), sums(0), next);
      passes_.make_factors(slab, sums(0), factors());
      passes_.store(slab, values, factors(), own);
    });
  }

 private:
  template <class Each>
  void run_pieces(const Slab& slab, const Slab& next, Each each) const {
    const Index pieces = regions_.pieces;
    const Index lanes = layout_.lines(slab) * layout_.lanes;
    const bool keeps = regions_.keeps();
    const auto values = [&](Index piece, std::byte* own) {
      return reinterpret_cast<T*>(keeps ? statistics(regions_.wave() + 1) + piece * regions_.values
                                        : own + regions_.stage);
    };
    // Slot 0 has the slab's statistics, and takes those of its first piece.
    const auto in_waves = [&](auto visit, auto combine) {
      for (Index first = 0; first < pieces; first += regions_.wave()) {
        const Index count = lesser(pieces - first, regions_.wave());
        const Index slot = first == 0 ? 0 : 1;
        each(count, [&](Index i, std::byte* own) { visit(first + i, slot + i, own); });
        for (Index other = 1; other < slot + count; ++other) combine(other);
      }
    };
    // With no working copy, an output of the arithmetic's own type holds the second pass's values.
    const bool parks = !keeps && slab.y.dtype == layout_.compute;
    for (Index i = 0; parks && i < 2 * lanes; ++i)
      factors()[i] = i / layout_.lanes % 2 == 0 ? 1 : 0;
    const auto load_again = [&](const Slab& piece, std::byte* own) {
      passes_.load(piece, values(0, own), reinterpret_cast<T*>(own + regions_.own()), own);
    };

    in_waves(
        [&](Index index, Index slot, std::byte* own) {
          passes_.load(layout_.piece(slab, index), values(index, own), peaks(slot), own);
        },
        [&](Index slot) {
          for (Index i = 0; i < lanes; ++i) peaks(0)[i] = std::max(peaks(0)[i], peaks(slot)[i]);
        });
    in_waves(
        [&](Index index, Index slot, std::byte* own) {
          const Slab piece = layout_.piece(slab, index);
          if (!keeps) load_again(piece, own);
          passes_.exponentiate(piece, values(index, own), peaks(0), sums(slot),
                               layout_.piece(next, index));
          if (parks) passes_.store(piece, values(index, own), factors(), own);
        },
        [&](Index slot) {
          for (Index i = 0; i < 2 * lanes; ++i) sums(0)[i] += sums(slot)[i];
        });
    passes_.make_factors(slab, sums(0), factors());
    each(pieces, [&](Index index, std::byte* own) {
      const Slab piece = layout_.piece(slab, index);
      if (parks) {
        load_again({piece.y, piece.y, piece.rows, piece.cols}, own);
      } else if (!keeps) {
        load_again(piece, own);
        passes_.exponentiate(piece, values(index, own), peaks(0),
                             reinterpret_cast<double*>(own + regions_.own()), piece);
      }
      passes_.store(piece, values(index, own), factors(), own);
    });
  }

  std::byte* statistics(Index slot) const { return shared_ + slot * regions_.statistics(); }
  T* peaks(Index slot) const { return reinterpret_cast<T*>(statistics(slot)); }
  double* sums(Index slot) const {
    return reinterpret_cast<double*>(statistics(slot) + regions_.vectors);
  }
  T* factors() const { return reinterpret_cast<T*>(shared_ + 3 * regions_.vectors); }

  const SoftmaxLayout& layout_;
  const SoftmaxPasses<T>& passes_;
  const Regions& regions_;
  std::byte* shared_;
};

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const CpuModel& model, const InstructionSet& set, bool across)
      : Kernel(name_of(set.isa), across ? "across" : "along"),
        model_(model),
        routines_(*set.target->elements),
        across_(across) {}

  bool serves(const Problem& problem) const override { return problem.is<SoftmaxProblem>(); }
  std::span<const Parameter> parameters() const override { return kParameters; }
  std::string_view order() const override { return family(); }
  const char* unsupported(const Problem& /*problem*/) const override { return nullptr; }

  void candidates(const Problem& given, int threads,
                  FunctionRef<void(const Plan&)> offer) const override {
    const auto& problem = given.as<SoftmaxProblem>();
    const SoftmaxLayout layout(routines_, across_, problem);
    const Index unit = across_ ? 16 : 1;
    // Shorter runs would waste part of a line, or with line-wide vectors each be fetched alone.
    const Index least =
        across_
            ? greater((routines_.line_wide() ? 2 : 1) * kCacheLine / size_of(problem.x.dtype), unit)
            : 1;
    for (Index elements = 1024, last = 0; elements <= 1 << 20; elements *= 2) {
      const Index limit = std::clamp<Index>(elements / problem.n, least, 4096);
      const Index tm = lesser(even_piece(problem.m, limit, unit), problem.m);
      if (std::exchange(last, tm) == tm) continue;
      offer({this, threads, {tm, 0}});
      if (problem.n > layout.piece_terms()) offer({this, threads, {tm, 1}});
    }
  }

  const char* refusal(const Problem& given, const Plan& plan) const override {
    const auto& problem = given.as<SoftmaxProblem>();
    const SoftmaxLayout layout(routines_, across_, problem);
    const Regions regions(layout, tiles_of(problem, plan, {}).first());
    return regions.shared() + own_bytes(regions) > Scratch::kLimit
               ? "its tiles need more scratch memory than a thread may have"
               : nullptr;
  }

  double cost(const Problem& given, const Plan& plan) const override {
    const auto& problem = given.as<SoftmaxProblem>();
    const SoftmaxLayout layout(routines_, across_, problem);
    const Tiles tiles = tiles_of(problem, plan, {});
    const Slab slab = tiles.first();
    const Regions regions(layout, slab);
    const Slab piece = layout.oriented(layout.piece(slab, 0));
    const double pieces = to_double(slab.cols) / to_double(layout.piece(slab, 0).cols);
    const double lines = to_double(layout.lines(slab));
    const double vectors = lines * to_double(layout.vectors(slab));
    const Coefficients& cost = model_.cost;
    // A full-precision exponential has half as many instructions again.
    double work = vectors * cost.exponential_vector *
                  (layout.compute == DType::f64 || layout.precise ? 1.5 : 1);
    // Across rows, a line needs no sums over its lanes, and each term starts a row of the operands.
    work += across_
                ? cost.exponential_vector * lines + cost.converted_row / 4 * to_double(slab.cols)
                : cost.softmax_row * lines;
    work += pieces * cost.softmax_piece;
    Index held = regions.pieces * regions.values;
    for (const Matrix* side : {&piece.x, &piece.y}) {
      if (layout.is_direct(*side, piece.cols)) continue;
      const Stage stage = layout.stage(piece, nullptr);
      work += pieces *
              (side == &piece.x ? stage.read_cost(model_, *side) : stage.write_cost(cost, *side));
      held += regions.values;
    }
    // The working copy shares each cache with two tiles of operands.
    const double doublings =
        std::max(std::log2(2 * to_double(held) / to_double(model_.caches.l1)), 0.0);
    work += vectors * (cost.softmax_doubling * doublings +
                       cost.softmax_l2_doubling * std::min(doublings, 2.0));
    // Without one, the exponentials are taken twice.
    if (!regions.keeps()) work += vectors * cost.exponential_vector;
    const double each = overlapped(work, cost.softmax_read * tiles.fetch_cost(model_));
    if (plan.values[kSplit] == 0) {
      // On an outer axis, two threads' tiles meet inside a line at every term.
      const bool meet = plan.threads > 1 && slab.rows < problem.m && slab.y.row_stride == 1 &&
                        slab.y.col_stride * slab.y.element_size() % kCacheLine != 0;
      return tiles.cost(model_, plan.threads, each) +
             (meet ? cost.shared_line * to_double(slab.cols) : 0);
    }
    // The threads meet after each of the three passes, and nothing overlaps the first.
    const double longest =
        std::max(std::ceil(std::floor(pieces) / plan.threads), pieces / plan.threads);
    return to_double(tiles.count()) * 3 *
           (cost.softmax_piece +
            spread(model_, plan.threads, each / 3 / pieces * longest, plan.threads));
  }

  Plan refit(const Plan& plan, const Problem& old, const Problem& given) const override {
    const auto& from = old.as<SoftmaxProblem>();
    const auto& to = given.as<SoftmaxProblem>();
    const Index tm = plan.values[kTm] >= from.m ? to.m : lesser(plan.values[kTm], to.m);
    const bool splits =
        plan.values[kSplit] != 0 && to.n > SoftmaxLayout(routines_, across_, to).piece_terms();
    return {this, plan.threads, {lesser(tm, kParameters[kTm].most), splits}};
  }

  void run(const Problem& given, const Plan& plan, const Arguments& any_arguments,
           const Context& context) const override {
    const auto& problem = given.as<SoftmaxProblem>();
    const auto& arguments = std::get<SoftmaxArguments>(any_arguments);
    problem.accumulator_type() == DType::f64 ? run_in<double>(problem, plan, arguments, context)
                                             : run_in<float>(problem, plan, arguments, context);
  }

 private:
  static Tiles tiles_of(const SoftmaxProblem& problem, const Plan& plan,
                        const SoftmaxArguments& arguments) {
    return {problem, arguments, plan.values[kTm], problem.n};
  }

  /// With room for statistics that are thrown away.
  static Index own_bytes(const Regions& regions) { return regions.own() + regions.statistics(); }

  template <class T>
  void run_in(const SoftmaxProblem& problem, const Plan& plan, const SoftmaxArguments& arguments,
              const Context& context) const {
    const SoftmaxLayout layout(routines_, across_, problem);
    const SoftmaxPasses<T> passes(layout, problem, arguments.zero_masked_rows);
    Tiles tiles = tiles_of(problem, plan, arguments);
    const Regions regions(layout, tiles.first());
    if (across_) tiles.align_bands();
    const auto run_slabs = [&](Index begin, Index end, std::byte* shared, auto each) {
      const Slabs<T> slabs(layout, passes, regions, shared);
      for (Slab slab = tiles.at(begin); begin < end;) {
        const Slab next = tiles.at(lesser(++begin, tiles.count() - 1));
        slabs.run(std::exchange(slab, next), next, each);
      }
    };
    if (plan.values[kSplit] == 0) {
      return tiles.share(context, plan.threads, [&](Index begin, Index end) {
        const Scratch scratch(Scratch::Use::task, regions.shared() + own_bytes(regions));
        run_slabs(begin, end, scratch.data(), [&](Index count, auto visit) {
          for (Index i = 0; i < count; ++i) visit(i, scratch.data() + regions.shared());
        });
      });
    }
    const Scratch shared(Scratch::Use::call, regions.shared());
    const StandardFloatMode mode;
    run_slabs(0, tiles.count(), shared.data(), [&](Index count, auto visit) {
      // Stretches, so that a piece tends to stay with one core through the passes.
      parallel_stretches(context, count, plan.threads, [&](Index piece) {
        const Scratch own(Scratch::Use::task, own_bytes(regions));
        visit(piece, own.data());
      });
    });
  }

  const CpuModel& model_;
  const ElementRoutines& routines_;
  bool across_;
};

}  // namespace

std::unique_ptr<const Kernel> make_softmax_kernel(const CpuModel& model, const InstructionSet& set,
                                                  bool across) {
  return std::make_unique<SoftmaxKernel>(model, set, across);
}

}  // namespace cliffless::cpu
