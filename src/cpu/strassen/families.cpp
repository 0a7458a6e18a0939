// Products with fewer multiplications. Strassen's algorithm is applied to each tile of C, and to a
// complex one 3M: Re·Re, Im·Im and (Re + Im)·(Re + Im). The sums of blocks are taken while packing,
// and each tile of a product goes from the registers to all the blocks of C that get it, so nothing
// of a matrix's size is ever stored. With shared packing, a slab is packed once for all threads.
//
// Packing reads up to four times as much as a classical product's does. So the slabs for the next
// step are packed in small pieces between this step's columns of tiles, each prefetched during one.
#include <bitset>
#include <cmath>
#include <complex>

#include "cpu/dense/costs.hpp"
#include "cpu/strassen/slab.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array<Parameter, 4> parameters_from(Index least_levels) {
  return {Parameter::range("levels", least_levels, kMostLevels, &Blocking::levels),
          Parameter::block("mc", kMostStrassenRows, 8, &Blocking::mc),
          Parameter::block("kc", 1024, 128, &Blocking::kc),
          Parameter::flag("team", &Blocking::shared_packing)};
}
constexpr std::array kRealParameters = parameters_from(1);
constexpr std::array kComplexParameters = parameters_from(0);

constexpr Index kSlabRowBytes = 4096;

/// How a tile is cut.
struct Cuts {
  Side a;
  Side b;
  /// Of a slab, and of a block of A.
  Index depth;
  Index rows;
  /// Real products for each of Strassen's.
  Index planes;

  Cuts(const Product& part, const Blocking& blocking) : planes(part.complex() ? 3 : 1) {
    const MicroKernel& kernel = *part.kernel;
    const auto cut = [&](Index size) { return ceil_div(size, Index{1} << blocking.levels); };
    a = {part.a.transposed(), part.k, part.m, cut(part.k), cut(part.m), kernel.a_layout.width};
    b = {part.b, part.k, part.n, cut(part.k), cut(part.n), kernel.nr};
    depth = even_piece(a.depth, blocking.kc, 8);
    rows = even_piece(a.width, blocking.mc, a.panel);
  }

  Index chunks() const { return ceil_div(a.depth, depth); }
  Index slab(const Side& side) const {
    return round_up(round_up(side.width, side.panel) * depth, 16);
  }
};

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  for (Index levels = whole.complex() ? 0 : 1; levels <= kMostLevels; ++levels) {
    for (const Index shared : {0, 1}) {
      const Index side = Index{1056} << levels;
      offer({.tm = side,
             .tn = side,
             .mc = lesser(whole.model->blocks.large / kSlabRowBytes * 3 / 4, kMostStrassenRows),
             .kc = kSlabRowBytes / size_of(part_of(whole.accumulator)),
             .levels = levels,
             .shared_packing = shared});
    }
  }
}

const char* refusal(const Product& whole, const Blocking& blocking) {
  if (whole.packed) return "B is packed";
  if (blocking.split > 0) return "it does not split along K";
  for (const Matrix* x : {&whole.a, &whole.b}) {
    if (x->row_stride != 1 && x->col_stride != 1)
      return "an operand is contiguous along neither axis";
    if (x->dtype != whole.accumulator && whole.accumulator != DType::f32)
      return "an operand does not have the type of the sums";
  }
  return nullptr;
}

/// For two slabs of B. Those of A take as much at most, from the thread's other buffer.
Index scratch(const Product& part, const Blocking& blocking) {
  const Cuts cuts(part, blocking);
  return 2 * greater(cuts.slab(cuts.a), cuts.slab(cuts.b)) * size_of(part_of(part.accumulator));
}

double shared_cost(const Product& whole, const Product& part, const Blocking& blocking,
                   int threads) {
  const Coefficients& cost = part.model->cost;
  const MicroKernel& kernel = *part.kernel;
  const Cuts cuts(part, blocking);
  const double terms = std::pow(12.0 / 7, to_double(blocking.levels)) * to_double(part.parts());
  const double chunks = to_double(cuts.chunks());
  const double tile_rows = to_double(ceil_div(cuts.a.width, kernel.mr));
  const double panels = to_double(ceil_div(cuts.b.width, kernel.nr));
  const Index vectors = ceil_div(cuts.b.width, kernel.lanes);
  const double update =
      cost.strassen_output_tile * (1 + terms) + terms * cost.output_row * distance_of_c(whole);
  const double fmas = to_double(vectors * kernel.mr) * cost.strassen_fma;
  double cycles = tile_rows * (std::max(fmas, cost.fma_latency) * to_double(cuts.a.depth) +
                               update * panels * chunks) +
                  chunks * (1 + panels * to_double(ceil_div(cuts.a.width, cuts.rows))) *
                      (cost.prefetch_list + cost.copy_call);
  for (const Side* side : {&cuts.a, &cuts.b}) {
    // What prefetches hide of a far block leaves a fifth of a line's time for each vector.
    const double far =
        kCacheLine / 5.0 * (side == &cuts.a ? distance_of_a(whole) : distance_of_b(whole));
    cycles += to_double(ceil_div(side->width, kernel.lanes) * side->depth) *
              (2 * (side->by_rows() ? cost.copied_vector : cost.transposed_vector) +
               terms * (cost.strassen_operand_vector + far));
  }
  if (threads > 1) {
    // The threads meet at every step, and each reads slabs that the others have packed.
    const double moved =
        cost.l3_byte / 2 *
        to_double((cuts.slab(cuts.a) + cuts.slab(cuts.b)) * size_of(part_of(part.accumulator)));
    cycles = cycles / threads +
             chunks * (moved + spread(*part.model, 1, cost.strassen_meeting, threads));
  }
  return to_double(recipes_for(blocking.levels) * cuts.planes) * cycles;
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  return shared_cost(whole, part, blocking, 1);
}

template <class T>
class Steps {
 public:
  Steps(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
        const TaskState& task)
      : part_(part),
        routines_(part.target->routines<T>()),
        cuts_(part, blocking),
        blocking_(blocking),
        task_(task),
        sums_(sums),
        a_slabs_(Scratch::Use::call, 2 * cuts_.slab(cuts_.a) * Index{sizeof(T)}),
        b_slabs_(reinterpret_cast<T*>(task.scratch)),
        panels_(ceil_div(cuts_.b.width, cuts_.b.panel)),
        columns_(ceil_div(cuts_.a.width, cuts_.rows) * panels_) {}

  void run() {
    const Index count = recipes_for(blocking_.levels) * cuts_.chunks() * cuts_.planes;
    Step next = step(0);
    share(next.pieces(), [&](Index begin, Index end) { pack(next, begin, end); });
    for (Index index = 1; index <= count; ++index) {
      const Step now = next;
      if (index < count) next = step(index);
      const Index pieces = index < count ? next.pieces() : 0;
      share(columns_, [&](Index begin, Index end) { multiply(now, begin, end, next, pieces); });
      for (const Terms::Term& term : now.c.all()) begun_.set(place_of(term));
    }
  }

 private:
  struct Step {
    SummedSlab<T> a;
    SummedSlab<T> b;
    Terms c;
    Factor<T> factor;

    Index pieces() const { return a.pieces() + b.pieces(); }
  };

  /// Calls run(begin, end) for stretches of [0, count) that get shorter, so that the threads end
  /// together.
  void share(Index count, FunctionRef<void(Index, Index)> run) const {
    const Index threads = task_.threads;
    const Index rounds = threads > 1 ? 6 : 1;
    const auto left = [&](Index round) { return round < rounds ? count >> round : 0; };
    const auto start = [&](Index task) {
      const Index round = task / threads;
      return count - left(round) + (left(round) - left(round + 1)) * (task % threads) / threads;
    };
    parallel_for(*task_.context, rounds * threads, task_.threads,
                 [&](Index task) { run(start(task), start(task + 1)); });
  }

  Step step(Index index) const {
    const Index plane = index % cuts_.planes;
    const Index k = index / cuts_.planes % cuts_.chunks() * cuts_.depth;
    const Recipe terms = recipe(blocking_.levels, index / cuts_.planes / cuts_.chunks());
    const Index depth = lesser(cuts_.a.depth - k, cuts_.depth);
    T* a = reinterpret_cast<T*>(a_slabs_.data()) + index % 2 * cuts_.slab(cuts_.a);
    T* b = b_slabs_ + index % 2 * cuts_.slab(cuts_.b);
    const auto parts = [&](bool conjugate) {
      return Factor<T>{T(plane != 1), plane == 0 ? T{0} : conjugate ? T{-1} : T{1}};
    };
    Factor<T> factor{sums_.alpha, sums_.alpha};
    if (part_.complex()) {
      constexpr std::array<std::complex<double>, 3> kWeights = {{{1, -1}, {-1, -1}, {0, 1}}};
      const auto z = kWeights[plane] *
                     std::complex(part_.complex_alpha->re, part_.complex_alpha->im) *
                     double{sums_.alpha};
      factor = {static_cast<T>(z.real()), static_cast<T>(z.imag())};
    }
    return {{cuts_.a, terms.a, true, parts(part_.conjugate_a), k, depth, a},
            {cuts_.b, terms.b, false, parts(part_.conjugate_b), k, depth, b},
            terms.c,
            factor};
  }

  template <class Visit>
  static void for_pieces(const Step& step, Index begin, Index end, Visit visit) {
    const Index first = step.a.pieces();
    for (; begin < end; ++begin)
      begin < first ? visit(step.a, begin) : visit(step.b, begin - first);
  }

  void pack(const Step& step, Index begin, Index end) const {
    for_pieces(step, begin, end,
               [&](const SummedSlab<T>& slab, Index piece) { slab.pack(piece, routines_); });
  }

  /// Columns of tiles [begin, end), and with them their share of the next step's `pieces`.
  void multiply(const Step& now, Index begin, Index end, const Step& next, Index pieces) const {
    const Index width = cuts_.b.panel;
    const Index depth = now.a.depth();
    PrefetchList list;
    for (Index column = begin; column < end; ++column) {
      const Index i = column / panels_ * cuts_.rows;
      const Index j = column % panels_ * width;
      const Index rows = lesser(cuts_.a.width - i, cuts_.rows);
      const Index cols = lesser(cuts_.b.width - j, width);
      const Index first = pieces * column / columns_;
      const Index last = pieces * (column + 1) / columns_;
      for_pieces(next, first, last,
                 [&](const SummedSlab<T>& slab, Index piece) { slab.fetch(piece, list); });
      Lookahead ahead = list.take(ceil_div(rows, part_.kernel->mr) * ceil_div(depth, kChunk));
      const OutputUpdates<T> outputs = outputs_of(now, i, j, rows, cols);
      if (outputs.count > 0) {
        part_.kernel_as<StrassenKernel<T>>().multiply(
            {rows, cols, depth, now.a.panel(i), cuts_.a.panel * depth, {now.b.panel(j), 0, 0}, {}},
            outputs, ahead);
      }
      pack(next, first, last);
    }
  }

  static std::size_t place_of(const Terms::Term& term) {
    return term.row << kMostLevels | term.col;
  }

  OutputUpdates<T> outputs_of(const Step& step, Index i, Index j, Index rows, Index cols) const {
    OutputUpdates<T> outputs{part_.complex(), 0, {}};
    for (const Terms::Term& term : step.c.all()) {
      const Index row = term.row * cuts_.a.width + i;
      const Index col = term.col * cuts_.b.width + j;
      if (row >= part_.m || col >= part_.n) continue;
      const auto sign = static_cast<T>(term.sign);
      outputs.each[outputs.count++] = {sums_.data + row * sums_.row_stride + col * part_.parts(),
                                       sums_.row_stride,
                                       lesser(part_.m - row, rows),
                                       lesser(part_.n - col, cols) * part_.parts(),
                                       {sign * step.factor.re, sign * step.factor.im},
                                       begun_[place_of(term)] ? T{1} : sums_.beta};
    }
    return outputs;
  }

  const Product& part_;
  const DenseRoutines<T>& routines_;
  Cuts cuts_;
  const Blocking& blocking_;
  const TaskState& task_;
  Epilogue<T> sums_;
  Scratch a_slabs_;
  T* b_slabs_;
  Index panels_;
  Index columns_;
  /// The blocks of C to which beta has been applied.
  std::bitset<1 << 2 * kMostLevels> begun_;
};

template <class T>
void compute(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
             const TaskState& task) {
  Steps<T>(part, blocking, sums, task).run();
}

constexpr Family make_family(std::string_view name, std::span<const Parameter> parameters,
                             Takes kind) {
  return {.name = name,
          .role = MicroKernel::Role::strassen,
          .takes = kind | kOnlyRelaxed,
          .chunk = 128,
          .parameters = parameters,
          .variants = variants,
          .refusal = refusal,
          .scratch = scratch,
          .cost = cost,
          .shared_cost = shared_cost,
          .compute_f32 = compute<float>,
          .compute_f64 = compute<double>};
}

}  // namespace

constinit const Family kStrassen = make_family("strassen", kRealParameters, kReal);
constinit const Family kThreeProducts = make_family("3m", kComplexParameters, kComplex);

}  // namespace cliffless::cpu
