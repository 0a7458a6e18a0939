#include "cpu/dense/schedule.hpp"

#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "cpu/amx/routines.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/panels.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

/// In real numbers. At a round one, a tile's rows would share a few cache sets.
Index accumulator_stride(const Product& part) {
  const Index lanes = part.lanes();
  const Index whole = (part.n * part.parts() + lanes - 1) & -lanes;
  return whole % 256 == 0 && part.m > 4 ? whole + 16 : whole;
}

/// The accumulators of a part of C: in C itself if its type and strides allow, else in a buffer.
template <class T>
class Accumulators {
 public:
  Accumulators(const Product& part, const ProductArguments& arguments, std::byte* buffer,
               Index stride)
      : part_(part),
        buffered_(!part.c.is_plain(part.accumulator)),
        beta_{static_cast<T>(arguments.beta), static_cast<T>(arguments.beta_imag)},
        epilogue_{reinterpret_cast<T*>(buffered_ ? buffer : part_.c.writable()),
                  buffered_ ? stride : part.c.row_stride * part.parts(),
                  static_cast<T>(arguments.alpha),
                  arguments.bias != nullptr || beta_.im != 0 ? T{1} : beta_.re} {}

  const Epilogue<T>& epilogue() const { return epilogue_; }

  /// Puts in place what the first chunk is to be added to.
  void begin(const Matrix& bias) const {
    if (bias.data != nullptr || (buffered_ && epilogue_.beta != 0)) {
      read_into(part_, bias.data != nullptr ? bias : part_.c, part_.m, part_.n, epilogue_.data,
                epilogue_.row_stride, false);
    }
    if (beta_.im != 0) {
      part_.target->routines<T>().scale(epilogue_.data, epilogue_.row_stride, part_.m, 2 * part_.n,
                                        beta_);
    }
  }

  void end() const {
    if (buffered_)
      write_from(part_, epilogue_.data, epilogue_.row_stride, part_.m, part_.n, part_.c);
  }

 private:
  const Product& part_;
  bool buffered_;
  Factor<T> beta_;
  Epilogue<T> epilogue_;
};

template <class T>
class Tasks {
 public:
  Tasks(const Family& family, const Product& first, const ProductProblem& problem,
        const Blocking& blocking, const ProductArguments& arguments, const Context& context,
        int threads, RoundedRows rounded)
      : family_(family),
        compute_(family.compute<T>()),
        problem_(problem),
        blocking_(blocking),
        arguments_(arguments),
        context_(context),
        threads_(threads),
        first_(first),
        rounded_(rounded),
        across_(first_.n <= blocking.tn ? 1 : ceil_div(first_.n, blocking.tn)),
        tiles_(across_ * (first_.m <= blocking.tm ? 1 : ceil_div(first_.m, blocking.tm))) {}

  void run() const {
    const int threads = blocking_.shared_packing != 0 ? 1 : threads_;
    const Index products = problem_.batch_count();
    if (blocking_.split > 0) {
      for (Index item = 0; item < products; ++item) run_split(product(item), threads);
      return;
    }
    const Index total = products * tiles_;
    if (threads == 1 && blocking_.taper == 0) {
      parallel_for(context_, 1, 1, [&](Index) { run_tiles(0, total); });
      return;
    }
    const Index cut = blocking_.taper > 0 ? lesser(total, threads) : 0;
    const Index uncut = total - cut;
    // A task takes several tiles where there are many: claiming one costs a cache miss.
    const Index each = greater(uncut / (Index{16} * threads), 1);
    const Index groups = ceil_div(uncut, each);
    const auto share = cut > 0 ? parallel_for : parallel_stretches;
    share(context_, groups + cut * (blocking_.taper + 1), threads, [&](Index task) {
      if (task < groups) return run_tiles(task * each, lesser(uncut, (task + 1) * each));
      const Index index = uncut + (task - groups) % cut;
      run_tiles(index, index + 1, (task - groups) / cut);
    });
  }

 private:
  Repeat steps(int axis) const {
    const auto bytes = [&](const Operand& x) { return x.batch_strides[axis] * size_of(x.dtype); };
    const Operand& left = blocking_.swap != 0 ? problem_.b : problem_.a;
    const Operand& right = blocking_.swap != 0 ? problem_.a : problem_.b;
    return {1, bytes(left), bytes(right), bytes(problem_.c)};
  }

  /// Moves to another product of the batch.
  void step(Product& part, int axis, Index count) const {
    const Repeat apart = steps(axis);
    part.a.data += count * apart.a;
    part.b.data += count * apart.b;
    part.c.data += count * apart.c;
  }

  Product product(Index item) const {
    Product result = first_;
    for (int axis = problem_.batch.size() - 1; item > 0; item /= problem_.batch[axis--]) {
      step(result, axis, item % problem_.batch[axis]);
    }
    return result;
  }

  /// The bias as a matrix with the shape of C, from element (i, j).
  Matrix bias_from(Index i, Index j) const {
    const Matrix bias{static_cast<const std::byte*>(arguments_.bias), arguments_.bias_type, 0,
                      arguments_.bias_stride};
    if (bias.data == nullptr) return bias;
    return (blocking_.swap ? bias.transposed() : bias).from(i, j);
  }

  /// With a `level`, only that piece of each.
  void run_tiles(Index begin, Index end, Index level = -1) const {
    if (tiles_ == 1 && level < 0) return run_products(begin, end);
    for (Index index = begin; index < end; ++index) {
      const Index i = index % tiles_ / across_ * blocking_.tm;
      const Index j = index % across_ * blocking_.tn;
      const Product tile = product(index / tiles_).tile(i, j, blocking_.tm, blocking_.tn);
      const Piece piece =
          level < 0 ? Piece{0, 0, tile.m, tile.n} : tapered(family_, tile, blocking_, level);
      if (piece.rows <= 0 || piece.cols <= 0) continue;
      const Product part = tile.tile(piece.i, piece.j, piece.rows, piece.cols);
      Workspace workspace(*this, part);
      if (rounded_.first != nullptr) workspace.state.rounded = rounded_.from(i + piece.i);
      run_tile(part, i + piece.i, j + piece.j, workspace);
    }
  }

  /// How many products the family takes in one call. Each of its tiles goes through them all, so
  /// they must fit in L1.
  Index repeats(const Product& part) const {
    if ((family_.takes & kRepeats) == 0 || !part.c.is_plain(part.accumulator) ||
        arguments_.bias != nullptr || arguments_.beta_imag != 0)
      return 1;
    return greater(part.model->caches.l1 / part.accumulator_size() /
                       (part.m * part.n + (part.m + part.n) * part.k),
                   1);
  }

  /// Whole products of a batch, which may take only nanoseconds each.
  void run_products(Index begin, Index end) const {
    Product part = product(begin);
    Workspace workspace(*this, part);
    if (begin + 1 == end) return run_tile(part, 0, 0, workspace);
    const int last = problem_.batch.size() - 1;
    const Index together = repeats(part);
    const Repeat& apart = workspace.state.repeat = steps(last);
    const Index each = std::abs(apart.a) + std::abs(apart.b) + std::abs(apart.c);
    workspace.state.from_memory =
        apart.b != 0 && to_double(each) * to_double(problem_.batch_count()) >
                            part.model->cost.usable_l3 * kMebibyte;
    for (Index item = begin, wrap = last > 0 ? round_up(begin + 1, problem_.batch[last]) : end;;) {
      const Index count = workspace.state.repeat.count = lesser(lesser(end, wrap) - item, together);
      run_tile(part, 0, 0, workspace);
      if ((item += count) == end) return;
      if (item < wrap) {
        step(part, last, count);
      } else {
        part = product(item);
        wrap += problem_.batch[last];
      }
    }
  }

  /// The family's scratch memory, and then the buffer for the accumulators.
  struct Workspace {
    Index own;
    Scratch scratch;
    TaskState state;

    Workspace(const Tasks& tasks, const Product& part)
        : own(round_up(tasks.family_.scratch(part, tasks.blocking_), kCacheLine)),
          scratch(Scratch::Use::task, own + accumulator_bytes(part)),
          state{.scratch = scratch.data(),
                .context = &tasks.context_,
                .threads = tasks.blocking_.shared_packing != 0 ? tasks.threads_ : 1,
                .rounded = tasks.rounded_} {}
  };

  [[gnu::always_inline]] void run_tile(const Product& part, Index i, Index j,
                                       const Workspace& workspace) const {
    if (part.finishes_itself) {
      TaskState state = workspace.state;
      state.bias = bias_from(i, j);
      return compute_(
          part, blocking_,
          {nullptr, 0, static_cast<T>(arguments_.alpha), static_cast<T>(arguments_.beta)}, state);
    }
    const Accumulators<T> sums(part, arguments_, workspace.scratch.data() + workspace.own,
                               accumulator_stride(part));
    sums.begin(bias_from(i, j));
    compute_(part, blocking_, sums.epilogue(), workspace.state);
    sums.end();
  }

  /// Tasks store the sums of each chunk apart, and those are then added in order: the bits are
  /// the same as without a split.
  void run_split(const Product& whole, int threads) const {
    const Index stride = accumulator_stride(whole);
    const Index chunk_stride = chunk_sums_bytes(whole) / Index{sizeof(T)};
    const Index parts = whole.parts();
    const Index depth = family_.chunk;
    const Index chunks = ceil_div(whole.k, depth);
    const Index wave = lesser(chunks, chunks_a_wave(whole));
    const Scratch shared(Scratch::Use::call, (wave + 1) * chunk_sums_bytes(whole));
    T* totals = reinterpret_cast<T*>(shared.data());
    T* partial = totals + chunk_stride;

    for (Index first = 0; first < chunks; first += wave) {
      const Index count = lesser(wave, chunks - first);
      parallel_stretches(
          context_, tiles_ * ceil_div(count, blocking_.split), threads, [&](Index task) {
            const Index i = task % tiles_ / across_ * blocking_.tm;
            const Index j = task % across_ * blocking_.tn;
            const Product part = whole.tile(i, j, blocking_.tm, blocking_.tn);
            const Scratch scratch(Scratch::Use::task, family_.scratch(part, blocking_));
            const Index begin = task / tiles_ * blocking_.split;
            const Index end = lesser(count, begin + blocking_.split);
            const Index run = chunks_a_call(family_, part, blocking_);
            for (Index chunk = begin; chunk < end; chunk += run) {
              compute_(part.slice((first + chunk) * depth, lesser(run, end - chunk) * depth),
                       blocking_,
                       {partial + chunk * chunk_stride + i * stride + j * parts, stride, 1, 0,
                        run > 1 ? chunk_stride : 0},
                       {scratch.data()});
            }
          });

      // Pieces small enough to stay in L1 while the chunks are added, and to go round the threads.
      const int adders = count * chunk_stride > 16384 ? threads : 1;
      const Index piece = lesser(round_up(ceil_div(chunk_stride, adders), 32), 512);
      const Index cols = lesser(stride, piece) / parts;
      const Index rows = greater(piece / parts / cols, 1);
      const Index across = ceil_div(whole.n, cols);
      parallel_for(context_, across * ceil_div(whole.m, rows), adders, [&](Index task) {
        const Index i = task / across * rows;
        const Index j = task % across * cols;
        const Product part = whole.tile(i, j, rows, cols);
        const Accumulators<T> sums(part, arguments_,
                                   reinterpret_cast<std::byte*>(totals + i * stride + j * parts),
                                   stride);
        if (first == 0) sums.begin(bias_from(i, j));
        whole.target->routines<T>().add_chunks(partial + i * stride + j * parts, stride,
                                               chunk_stride, count, part.m, part.n * parts,
                                               continued(sums.epilogue(), first));
        if (first + count == chunks) sums.end();
      });
    }
  }

  const Family& family_;
  Compute<T> compute_;
  const ProductProblem& problem_;
  const Blocking& blocking_;
  const ProductArguments& arguments_;
  const Context& context_;
  int threads_;
  const Product& first_;
  RoundedRows rounded_;
  Index across_;
  Index tiles_;
};

constexpr Index kScaleWidth = 1024;

template <class T>
void add_nothing(const Product& part, const Blocking& /*blocking*/, const Epilogue<T>& sums,
                 const TaskState& /*task*/) {
  static constexpr std::array<T, 2 * kScaleWidth> kZeros{};
  // Adding -0 leaves every number as it is, zeros included.
  const T zero = sums.beta == 0 ? T{0} : -T{0};
  part.target->routines<T>().add_chunks(kZeros.data(), 0, 0, 1, part.m, part.n * part.parts(),
                                        {sums.data, sums.row_stride, zero, sums.beta});
}

}  // namespace

Product orient(const CpuModel& model, const Target& target, const MicroKernel& kernel,
               const ProductProblem& problem, const ProductArguments& arguments, bool swap) {
  Product product{.model = &model,
                  .target = &target,
                  .kernel = &kernel,
                  .accumulator = problem.accumulator_type(),
                  .packed = problem.packed,
                  .thin = lesser(problem.m, problem.n) <= (is_complex(problem.c.dtype) ? 1 : 2),
                  .conjugate_a = problem.a.conjugate,
                  .conjugate_b = problem.b.conjugate,
                  .complex_alpha = &arguments.complex_alpha,
                  .m = problem.m,
                  .n = problem.n,
                  .k = problem.k,
                  .a = matrix_of(problem.a, arguments.a),
                  .b = matrix_of(problem.b, arguments.b),
                  .c = matrix_of(problem.c, arguments.c)};
  if (problem.packed) {
    const Layout layout = target.weights_layout(problem.b.dtype);
    product.b.row_stride = layout.width;
    product.b.col_stride = padded_depth(layout, problem.k);
    if (product.in_pairs() && product.b_is_paired() && arguments.b != nullptr) {
      product.least_exponents = static_cast<const std::uint8_t*>(arguments.b) +
                                panels_bytes(layout, problem.b.dtype, problem.n, problem.k);
    }
  }
  product.finishes_itself = kernel.role == MicroKernel::Role::matrix && !swap &&
                            problem.k <= kMatrixChunk &&
                            (product.c.is_plain(DType::f32) || product.c.is_plain(DType::bf16));
  if (swap) {
    std::swap(product.m, product.n);
    std::swap(product.conjugate_a, product.conjugate_b);
    product.a = std::exchange(product.b, product.a.transposed()).transposed();
    product.c = product.c.transposed();
  }
  return product;
}

Index accumulator_bytes(const Product& part) {
  return part.c.is_plain(part.accumulator) || part.finishes_itself
             ? 0
             : part.m * accumulator_stride(part) * size_of(part_of(part.accumulator));
}

Index column_unit(const Family& family, const Product& product) {
  return std::lcm(product.elements_in(family.col_unit(product)), product.packed_width());
}

Piece tapered(const Family& family, const Product& tile, const Blocking& blocking, Index level) {
  const bool by_rows = tile.m >= tile.n;
  const Index length = by_rows ? tile.m : tile.n;
  const Index unit = by_rows ? row_unit(family, tile) : column_unit(family, tile);
  const auto start = [&](Index at) {
    return at > blocking.taper ? length : lesser(round_up(length - (length >> at), unit), length);
  };
  const Index size = start(level + 1) - start(level);
  return by_rows ? Piece{start(level), 0, size, tile.n} : Piece{0, start(level), tile.m, size};
}

Index chunk_sums_bytes(const Product& whole) {
  if (whole.m * whole.n == 1) return whole.accumulator_size();
  return round_up(whole.m * accumulator_stride(whole) * size_of(part_of(whole.accumulator)),
                  kCacheLine);
}

Index chunks_a_wave(const Product& whole) { return (Index{4} << 20) / chunk_sums_bytes(whole); }

void run_tasks(const Family& family, const Product& first, const ProductProblem& problem,
               const Blocking& blocking, const ProductArguments& arguments, const Context& context,
               int threads, RoundedRows rounded) {
  if (part_of(first.accumulator) == DType::f64)
    return Tasks<double>(family, first, problem, blocking, arguments, context, threads, rounded)
        .run();
  Tasks<float>(family, first, problem, blocking, arguments, context, threads, rounded).run();
}

void scale_output(const Target& target, const ProductProblem& problem, ProductArguments arguments,
                  const Context& context, int threads) {
  if (arguments.beta == 1 && is_zero(arguments.beta_imag)) return;
  ProductProblem output = problem;
  output.packed = false;
  output.a = {.dtype = problem.a.dtype};
  output.b = {.dtype = problem.b.dtype};
  Family nothing{};
  nothing.scratch = [](const Product&, const Blocking&) { return Index{0}; };
  nothing.compute_f32 = add_nothing<float>;
  nothing.compute_f64 = add_nothing<double>;
  const Blocking blocking{.swap = problem.c.col_stride != 1, .tm = 64, .tn = kScaleWidth};
  const bool large = problem.elements() > 1 << 17;
  run_tasks(nothing,
            orient(cpu_model(), target, target.gemm(output.accumulator_type()), output, arguments,
                   blocking.swap != 0),
            output, blocking, arguments, context, large ? threads : 1);
}

}  // namespace cliffless::cpu
