// Products on a matrix unit. For each slab of kc terms, one operand is packed whole and kept in L2,
// while the other passes by in groups: of mc rows of A, or nc columns of B. The kernel prefetches
// the next group. Sums wait between slabs just as the unit left them, so kc changes no bit.
#include <utility>

#include "cpu/amx/packing.hpp"
#include "cpu/dense/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/prefetch_list.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {
    Parameter::block("mc", kLargestValue, kMatrixSquare, &Blocking::mc),
    Parameter::block("nc", kLargestValue, kMatrixSquare, &Blocking::nc), kDepthParameter};

Index squares_in(Index size) { return ceil_div(size, kMatrixSquare); }

/// The blocks of one tile, and where things lie in a task's scratch memory, in words. The block of
/// A comes first.
struct Blocks {
  Index rows;
  Index cols;
  Index depth;
  Index b;
  Index wide;
  Index bias;
  Index sums;
  /// A byte for each band of A, panel of B, and square of sums.
  Index notes;
  Index end;

  Blocks(const Product& part, const Blocking& blocking)
      : rows(even_piece(part.m, blocking.mc, kMatrixSquare)),
        cols(even_piece(part.n, blocking.nc, kMatrixSquare)),
        depth(lesser(lesser(part.k, blocking.kc), kMatrixChunk)),
        b(rows * band_stride(depth)),
        wide(b + (reads_b_in_place(part) ? 0 : cols * padded_words(depth))),
        bias(wide + kWideRoom),
        sums(bias + round_up(part.n, kMatrixSquare)),
        notes(sums + (depth < part.k ? squares_in(part.m) * squares_in(part.n) * kSquareSums : 0)),
        end(notes + (squares_in(part.m) + 1) * (squares_in(part.n) + 1) / 4 + 1) {}

  bool keeps_a(const Product& part) const { return rows >= part.m && cols < part.n; }
};

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index unit = whole.quantized() ? kChunk : kMatrixStep;
  const Index kept = whole.model->blocks.large / 2;
  const bool by_rows = !whole.packed && !whole.quantized() && whole.b.col_stride == 1;
  for (Index most = 4096, last = 0; most >= (by_rows && whole.m <= 128 ? 64 : 512); most /= 2) {
    const Index kc = even_piece(whole.k, most, unit);
    if (std::exchange(last, kc) == kc) continue;
    const Index lines = kept / kc / kMatrixSquare * kMatrixSquare;
    const auto passing = [&](Index own) {
      return kc >= whole.k ? kLargestValue : (Index{1} << 20) / lesser(lines, own);
    };
    if (most >= 512 && !reads_b_in_place(whole))
      offer({.tm = passing(whole.n), .tn = lines, .mc = kMatrixSquare, .nc = lines, .kc = kc});
    // A row-major B needs wide groups, for the sake of long runs.
    const Index nc = by_rows ? round_up(kept / 8 / kc, kMatrixSquare) : kMatrixSquare;
    if (reads_b_in_place(whole) || (whole.n > nc && (nc >= 128 || !by_rows)))
      offer({.tm = lines, .tn = passing(whole.m), .mc = lines, .nc = nc, .kc = kc});
  }
}

const char* refusal(const Product& whole, const Blocking& blocking) {
  if (whole.quantized() && blocking.kc % kChunk != 0) return "kc is not a multiple of 256";
  if (blocking.tn % kMatrixSquare != 0 && whole.packed) return "tn cuts through a packed panel";
  return nullptr;
}

Index scratch(const Product& part, const Blocking& blocking) {
  return Blocks(part, blocking).end * Index{sizeof(float)};
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Coefficients& cost = part.model->cost;
  const Blocks blocks(part, blocking);
  const Index rows = lesser(blocks.rows, part.m);
  const Index cols = lesser(blocks.cols, part.n);
  const double slabs = to_double(ceil_div(part.k, blocks.depth));
  const double steps = to_double(ceil_div(part.k, kMatrixStep));
  const double tiles = to_double(ceil_div(part.m, kMatrixTile) * ceil_div(part.n, kMatrixTile));
  const double squares = to_double(squares_in(part.m) * squares_in(part.n));
  const bool fits_l1 = 3 * kMatrixSquare * blocks.depth <= part.model->caches.l1;
  const double work = tiles * steps * cost.matrix_step * (fits_l1 ? 1 : 1 + cost.matrix_l2) +
                      squares * slabs * cost.matrix_square;

  const double line_of_a = part.a.col_stride == 1
                               ? cost.matrix_copied_line * to_double(part.a.element_size()) / 2
                               : cost.matrix_copied_line + 2 * cost.matrix_transposed_line;
  const double line_of_b =
      reads_b_in_place(part) ? 0
      : part.quantized() ? cost.matrix_decoded_line + (part.packed ? 0 : 2 * cost.interleaved_step)
      : part.packed || part.b.col_stride == 1 ? cost.matrix_copied_line
                                              : cost.matrix_transposed_line;
  const double turns_of_b = cols < part.n ? to_double(ceil_div(part.m, rows)) : 1;
  const double packing =
      steps * (to_double(part.m) * line_of_a +
               to_double(round_up(part.n, kMatrixTile)) * line_of_b * turns_of_b);

  const auto fetch = [&](const Matrix& x, Index lines, Index all, double far) {
    return runs_cost(x, lines, blocks.depth, far, cost.matrix_run_start) * to_double(all * part.k) /
           to_double(lines * blocks.depth);
  };
  const double fetch_a = fetch(part.a, rows, part.m, distance_of_a(whole));
  const double fetch_b =
      turns_of_b * (part.packed || part.quantized()
                        ? distance_of_b(whole) * to_double(bytes_of(part.b.dtype, part.n * part.k))
                        : fetch(part.b.transposed(), cols, part.n, distance_of_b(whole)));
  const Index sums = part.m * part.n * part.accumulator_size();
  const double fetch_sums =
      (slabs - 1) * to_double(sums) * cycles_per_byte(*part.model, sums + part.model->blocks.large);
  const bool keeps_a = blocks.keeps_a(part);
  const double output =
      runs_cost(part.c, part.m, cols, distance_of_c(whole), cost.matrix_run_start) *
      to_double(part.n) / to_double(cols);
  return overlapped(work + packing, cost.matrix_read * (keeps_a ? fetch_b : fetch_a) +
                                        cost.matrix_sums_read * fetch_sums +
                                        cost.matrix_output * output) +
         cost.matrix_kept_read * (keeps_a ? fetch_a : fetch_b) + cost.matrix_start;
}

/// One chunk of a tile.
class Loops {
 public:
  Loops(const Product& part, const Blocks& blocks, float* scratch, const MatrixOutput& c)
      : part_(part),
        kernel_(part.kernel_as<MatrixKernel>()),
        blocks_(blocks),
        c_(c),
        by_panels_(blocks.keeps_a(part)),
        has_far_sums_(part.m * part.n * part.c.element_size() > part.model->blocks.resident / 2),
        a_(scratch),
        b_(scratch + blocks.b),
        wide_(scratch + blocks.wide),
        sums_(blocks.depth < part.k ? scratch + blocks.sums : nullptr),
        bands_(reinterpret_cast<std::uint8_t*>(scratch + blocks.notes)),
        panels_(bands_ + squares_in(part.m)),
        widened_(panels_ + squares_in(part.n)) {}

  void run() {
    std::fill_n(widened_, squares_in(part_.m) * squares_in(part_.n), 0);
    for (Step step{}; step.k < part_.k;) {
      const Product block = block_at(step);
      if (packs_a(step)) pack_bands(block, a_, bands_, wide_);
      if (packs_b(step)) pack_square_panels(block, b_, panels_);
      const Step next = after(step, block);
      if (next.k < part_.k) plan_fetches(next);
      multiply(step, block);
      step = next;
    }
  }

 private:
  /// A block by its first row, column and term, and the squares that come before it in its slab.
  struct Step {
    Index i = 0;
    Index j = 0;
    Index k = 0;
    Index squares = 0;
  };

  Product block_at(Step step) const {
    return part_.tile(step.i, step.j, blocks_.rows, blocks_.cols).slice(step.k, blocks_.depth);
  }
  Step after(Step step, const Product& block) const {
    const Index squares = step.squares + squares_in(block.m) * squares_in(block.n);
    if (step.j + block.n < part_.n) return {step.i, step.j + block.n, step.k, squares};
    if (step.i + block.m < part_.m) return {step.i + block.m, 0, step.k, squares};
    return {0, 0, step.k + block.k, 0};
  }
  static bool packs_a(Step step) { return step.j == 0; }
  bool packs_b(Step step) const { return step.i == 0 || blocks_.cols < part_.n; }

  void plan_fetches(Step next) {
    const Product block = block_at(next);
    by_panels_ ? list_.add_b(block, 0, 1) : list_.add(block.a, block.m, block.k);
  }

  MatrixOutput output_at(Index i, Index j) const {
    MatrixOutput c = c_;
    c.data = static_cast<std::byte*>(c.data) + (i * c.row_stride + j) * (c.is_bf16 ? 2 : 4);
    if (c.bias != nullptr) c.bias += j;
    return c;
  }

  void multiply(Step step, const Product& block) {
    const bool in_place = reads_b_in_place(block);
    const MatrixOutput c = output_at(step.i, step.j);
    const MatrixBlock all{
        block.m,
        block.n,
        ceil_div(block.k, kMatrixStep),
        a_,
        band_stride(block.k),
        in_place ? reinterpret_cast<const float*>(block.b.data) : b_,
        (in_place ? block.b.col_stride / 2 : padded_words(block.k)) * kMatrixSquare,
        by_panels_,
        sums_ != nullptr ? sums_ + step.squares * kSquareSums : nullptr,
        step.k > 0,
        step.k + block.k == part_.k ? &c : nullptr,
        has_far_sums_};
    const Index down = squares_in(block.m);
    const Index across = squares_in(block.n);
    Lookahead ahead = list_.take(down * across);
    ahead.per_turn = ceil_div(ahead.per_tile, all.steps);
    if (has_widened_ || may_be_subnormal(*std::min_element(bands_, bands_ + down),
                                         *std::min_element(panels_, panels_ + across)))
      return multiply_each_square(step, block, all, ahead);
    kernel_.multiply(all, ahead);
  }

  /// A square that could meet a subnormal goes to the FMAs. It stays there for the later slabs,
  /// since its sums may then be anything.
  void multiply_each_square(Step step, const Product& block, const MatrixBlock& all,
                            Lookahead& ahead) {
    const Index down = squares_in(block.m);
    const Index across = squares_in(block.n);
    alignas(kCacheLine) float own_sums[kSquareSums];
    for (Index index = 0; index < down * across; ++index) {
      const Index band = by_panels_ ? index % down : index / across;
      const Index panel = by_panels_ ? index / down : index % across;
      const Index i = band * kMatrixSquare;
      const Index j = panel * kMatrixSquare;
      const Product square = block.tile(i, j, kMatrixSquare, kMatrixSquare);
      const MatrixOutput c = output_at(step.i + i, step.j + j);
      MatrixBlock one = all;
      one.m = square.m;
      one.n = square.n;
      one.a += i * all.a_stride;
      one.b += panel * all.panel_stride;
      one.sums = all.sums != nullptr ? all.sums + index * kSquareSums : own_sums;
      if (all.c != nullptr) one.c = &c;
      std::uint8_t& widened = widened_[step.squares + index];
      if (widened != 0 || may_be_subnormal(bands_[band], panels_[panel])) {
        has_widened_ = true;
        widened = 1;
        if (!one.resumes) std::fill_n(one.sums, kSquareSums, 0.0F);
        multiply_widened(square, one.sums, wide_);
        one.resumes = true;
        one.steps = 0;
      }
      kernel_.multiply(one, ahead);
    }
  }

  const Product& part_;
  const MatrixKernel& kernel_;
  const Blocks& blocks_;
  MatrixOutput c_;
  bool by_panels_;
  bool has_far_sums_;
  float* a_;
  float* b_;
  float* wide_;
  float* sums_;
  /// The least exponents of what is packed now.
  std::uint8_t* bands_;
  std::uint8_t* panels_;
  std::uint8_t* widened_;
  bool has_widened_ = false;
  PrefetchList list_;
};

void compute(const Product& part, const Blocking& blocking, const Epilogue<float>& sums,
             const TaskState& task) {
  const Blocks blocks(part, blocking);
  auto* scratch = reinterpret_cast<float*>(task.scratch);
  MatrixOutput c{sums.data, sums.row_stride, false, sums.alpha, sums.beta, nullptr};
  if (sums.data == nullptr) {
    c.data = part.c.writable();
    c.row_stride = part.c.row_stride;
    c.is_bf16 = part.c.dtype == DType::bf16;
    if (task.bias.data != nullptr) {
      read_into(part, task.bias, 1, part.n, scratch + blocks.bias, 0, true);
      c.bias = scratch + blocks.bias;
    }
  }
  const TileScope scope(part.kernel_as<MatrixKernel>());
  for (Index k = 0; k < part.k; k += kMatrixChunk, c.beta = 1) {
    Loops(part.slice(k, kMatrixChunk), blocks, scratch, c).run();
  }
}

}  // namespace

constinit const Family kMatrix{.name = "matrix",
                               .role = MicroKernel::Role::matrix,
                               .takes = kReal | kQuantized | kPairs,
                               .chunk = kMatrixChunk,
                               .parameters = kParameters,
                               .variants = variants,
                               .refusal = refusal,
                               .scratch = scratch,
                               .cost = cost,
                               .compute_f32 = compute};

}  // namespace cliffless::cpu
