// Large products. For each chunk of K, B is packed once into narrow panels, and A a block of mc
// rows at a time into L2; a panel then stays in L1 for a whole column of tiles. Each panel is
// packed when the first block of A comes to it. Whatever is to be packed or read next, the
// micro-kernel prefetches meanwhile: B in groups of nc columns, for the sake of longer runs.
#include <utility>

#include "cpu/dense/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/prefetch_list.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {Parameter::block("mc", kLargestValue, 8, &Blocking::mc),
                                    Parameter::block("nc", kLargestValue, 24, &Blocking::nc)};

/// The blocks of one tile, in whole panels.
struct Blocks {
  /// A panel's columns.
  Index width;
  Index depth;
  Index rows;
  Index cols;
  /// The columns of packed B to keep: with one block of A, each is used once.
  Index kept;

  Blocks(const Product& part, const Blocking& blocking)
      : width(part.elements_in(part.kernel->nr)),
        depth(lesser(part.k, kChunk)),
        rows(even_piece(part.m, blocking.mc, part.elements_in(part.kernel->a_layout.width))),
        cols(even_piece(part.n, blocking.nc, width)),
        kept(part.m <= rows ? width : round_up(part.n, width)) {}
};

/// Where things lie in a task's scratch memory, in bytes. The packed block of A comes first.
struct Regions {
  Index b;
  /// For a micro-kernel on pairs: the same block and one panel as the target's own kernel takes
  /// them, and the least exponent of each panel.
  Index wide_a;
  Index wide_b;
  Index exponents;
  Index end;

  Regions(const Product& part, const Blocks& blocks) {
    const auto bytes = [&](Index lines, Index depth) {
      return round_up(lines * depth * part.accumulator_size(), kCacheLine);
    };
    b = bytes(blocks.rows, part.steps(blocks.depth));
    wide_a = wide_b = exponents = end = b + bytes(blocks.kept, part.steps(blocks.depth));
    if (!part.in_pairs()) return;
    const MicroKernel& wide = part.target->f32.packed_gemm;
    wide_b = wide_a + bytes(round_up(blocks.rows, wide.a_layout.width), blocks.depth);
    exponents = wide_b + bytes(wide.nr, blocks.depth);
    end = exponents + blocks.kept / blocks.width;
  }
};

bool packs_as_it_goes(const Product& part) {
  return part.loads_b() && (part.packed || part.b.col_stride == 1);
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index lines = whole.resident_elements() / whole.steps(kChunk);
  offer({.tm = 4096,
         .tn = 16 * lines + lines / 8,
         .mc = lines * 3 / 4,
         .nc = whole.quantized() ? 96 : 384 / whole.b.element_size()});
}

const char* refusal(const Product& /*whole*/, const Blocking& /*blocking*/) { return nullptr; }

Index scratch(const Product& part, const Blocking& blocking) {
  return Regions(part, Blocks(part, blocking)).end;
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Coefficients& cost = part.model->cost;
  const MicroKernel& kernel = *part.kernel;
  const Blocks blocks(part, blocking);
  const double chunks = to_double(ceil_div(part.k, kChunk));
  const Product seen = part.as_real();
  const double panels = to_double(ceil_div(seen.n, kernel.nr));
  // A narrow last panel has too few sums to hide the latency.
  const double edge =
      cost.packed_fma * to_double(ceil_div(seen.n % kernel.nr, kernel.lanes) * kernel.mr);
  const double step =
      cost.packed_fma * to_double(seen.n / kernel.nr * kernel.nr / kernel.lanes * kernel.mr) +
      (edge > 0 ? std::max(edge, cost.fma_latency) : 0);
  const double steps = to_double(part.steps(part.k));
  const double update = cost.tile + cost.updated_vector * kernel.mr * kernel.nr / kernel.lanes;
  const double work =
      to_double(ceil_div(seen.m, kernel.mr)) *
          (step * instruction_time(part) * steps + update * panels * chunks) +
      chunks * panels * to_double(ceil_div(part.m, blocks.rows)) * cost.prefetch_list;
  const double slices = to_double(part.k) / to_double(blocks.depth);
  const double packing_b =
      part.quantized() ? decode_cost(part) +
                             cost.expanded_step * to_double(ceil_div(part.n, kernel.lanes) * part.k)
                       : slices * copy_b_cost(part, blocks.depth) *
                             (packs_as_it_goes(part) ? cost.packing_wait : 1);
  // Packed operands go out to L2 and come back; so does a kept B, for each later block of A.
  const Index through_l2 = part.m + (blocks.kept > blocks.width ? part.n : 0);
  const double copies =
      slices * copy_cost(part, part.a.transposed(), part.steps(blocks.depth), part.m) + packing_b +
      cost.l2_line / kCacheLine * to_double(through_l2 * part.accumulator_size()) * steps;
  const Index rows = lesser(blocks.rows, part.m);
  const Index cols = lesser(blocks.cols, part.n);
  const double fetch_a = slices * to_double(part.m) / to_double(rows) *
                         prefetch_cost(part, part.a, rows, blocks.depth, distance_of_a(whole));
  const double fetch_b =
      slices * to_double(part.n) / to_double(cols) * prefetch_b_cost(whole, blocks.depth, cols);
  // With little to sum, walking down the columns of a far C takes longer than the FMAs.
  const double crowding =
      part.c.row_stride * part.c.element_size() % 4096 == 0 ? cost.output_conflict : 1;
  const double walk =
      accumulator_bytes(part) > 0
          ? 0
          : cost.output_row * crowding * distance_of_c(whole) * to_double(part.m) * panels * chunks;
  // A is packed in one go, and some of it has left L2 again by then.
  return overlapped(std::max(work, walk), fetch_a + fetch_b) + copies +
         cost.packing_wait * fetch_a +
         (fetch_b > 0 ? cost.l2_byte * to_double(bytes_of(part.b.dtype, part.n * part.k)) : 0);
}

template <class T>
class Loops {
 public:
  Loops(const Product& part, const Blocking& blocking, std::byte* scratch)
      : part_(part),
        kernel_(part.kernel_as<PackedGemmKernel<T>>()),
        blocks_(part, blocking),
        regions_(part, blocks_),
        parts_(part.parts()),
        scratch_(scratch) {}

  void run(const Epilogue<T>& sums) {
    const Merge<T> merge = part_.merge<T>();
    for (Index k = 0; k < part_.k; k += kChunk) {
      const Product chunk = part_.slice(k, kChunk);
      const Index steps = chunk.steps(chunk.k);
      for (Index i = 0; i < chunk.m; i += blocks_.rows) {
        const Index rows = lesser(chunk.m - i, blocks_.rows);
        least_of_a_ = pack_a(chunk, i, rows, at(0));
        has_wide_a_ = false;
        for (Index j = 0; j < chunk.n; j += blocks_.width) {
          plan_fetches(k, i, j);
          Lookahead ahead = list_.take(ceil_div(rows * parts_, kernel_.mr));
          const Index cols = lesser(chunk.n - j, blocks_.width);
          const Index place = blocks_.kept > blocks_.width ? j : 0;
          Block<T> block{rows,
                         cols * parts_,
                         chunk.k,
                         at(0),
                         kernel_.a_layout.width * steps,
                         {at(regions_.b) + place * parts_ * steps, 0, 0},
                         continued(sums, k, i),
                         &merge};
          block.c.data += j * parts_;
          const bool packs = i == 0 && cols == blocks_.width && packs_as_it_goes(chunk);
          if (chunk.in_pairs()) {
            multiply_pairs(chunk, i, j, place, packs, block, ahead);
          } else if (packs) {
            multiply_packing(chunk, j, block, ahead);
          } else {
            if (i == 0) fill_panel(chunk, j, cols, panel_of(block));
            kernel_.multiply(block, ahead);
          }
        }
      }
    }
  }

 private:
  T* at(Index bytes) const { return reinterpret_cast<T*>(scratch_ + bytes); }
  static T* panel_of(const Block<T>& block) {
    return static_cast<T*>(const_cast<void*>(block.b.data));
  }

  void fill_panel(const Product& chunk, Index j, Index cols, T* panel) const {
    if constexpr (std::is_same_v<T, float>) {
      if (chunk.quantized()) return expand_columns(chunk, j, cols, panel, kernel_.nr);
    }
    pack_b(chunk, j, cols, panel);
  }

  void multiply_packing(const Product& chunk, Index j, const Block<T>& block,
                        Lookahead& ahead) const {
    Unpacked source{{}, chunk.b.row_stride * (chunk.b_is_paired() ? 2 : parts_)};
    for (Index v = 0; v * kernel_.lanes < kernel_.nr; ++v) {
      source.vectors[v] = chunk.complex() ? chunk.b_column(j) + v * kernel_.lanes * sizeof(T)
                                          : chunk.b_column(j + v * kernel_.lanes);
    }
    (chunk.b_is_paired() ? kernel_.multiply_packing_pairs
                         : kernel_.multiply_packing[chunk.b.dtype])(block, source, ahead);
  }

  /// One column of tiles on a micro-kernel that flushes subnormals, unless it could meet one.
  void multiply_pairs(const Product& chunk, Index i, Index j, Index place, bool packs,
                      const Block<T>& block, Lookahead& ahead) {
    if (packs && !may_be_subnormal(least_of_a_, least_packed_exponent(chunk, j, block.n)))
      return multiply_packing(chunk, j, block, ahead);
    auto& noted =
        reinterpret_cast<std::uint8_t&>(scratch_[regions_.exponents + place / blocks_.width]);
    if (i == 0) noted = pack_b(chunk, j, block.n, panel_of(block));
    if (may_be_subnormal(least_of_a_,
                         chunk.packed ? least_packed_exponent(chunk, j, block.n) : noted))
      return multiply_widened(chunk, i, j, block, ahead);
    kernel_.multiply(block, ahead);
  }

  /// The same on the target's FMAs.
  void multiply_widened(Product chunk, Index i, Index j, Block<T> block, Lookahead& ahead) {
    const PackedGemmKernel<T>& wide = chunk.target->routines<T>().packed_gemm;
    chunk.kernel = &wide;
    if (!std::exchange(has_wide_a_, true)) pack_a(chunk, i, block.m, at(regions_.wide_a));
    block.a = at(regions_.wide_a);
    block.a_stride = wide.a_layout.width * chunk.k;
    block.b.data = at(regions_.wide_b);
    for (const Index end = j + block.n; j < end; j += wide.nr, block.c.data += wide.nr) {
      block.n = lesser(end - j, wide.nr);
      pack_b(chunk, j, block.n, at(regions_.wide_b));
      wide.multiply(block, ahead);
    }
  }

  /// Lists what should arrive while the panel at column `j` is in use.
  void plan_fetches(Index k, Index i, Index j) {
    const Index width = blocks_.width;
    const Index panels_left = ceil_div(part_.n - j, width);
    const Index closing = lesser(ceil_div(part_.n, width), blocks_.cols / width);
    const bool last_block = i + blocks_.rows >= part_.m;
    const Index next_cols = (j / blocks_.cols + 1) * blocks_.cols;
    if (i == 0 && next_cols < part_.n) {
      fetch_b(k, next_cols, j % blocks_.cols / width, blocks_.cols / width);
    }
    // The next panel's place, whether it is to be read or written.
    if (part_.m > blocks_.rows) {
      const Index depth = part_.steps(lesser(part_.k - k, kChunk)) * parts_;
      const T* next = at(regions_.b) + (panels_left == 1 ? 0 : (j + width) * depth);
      list_.add_runs(reinterpret_cast<const std::byte*>(next), 0, 1,
                     width * depth * Index{sizeof(T)});
    }
    if (panels_left > closing) return;
    const Index next_k = last_block ? k + kChunk : k;
    const Index next_i = last_block ? 0 : i + blocks_.rows;
    if (next_k >= part_.k) return;
    if (last_block) fetch_b(next_k, 0, closing - panels_left, closing);
    list_.add(part_.a.from(next_i, next_k), lesser(part_.m - next_i, blocks_.rows),
              lesser(part_.k - next_k, kChunk), closing - panels_left, closing);
  }

  void fetch_b(Index k, Index j, Index share, Index shares) {
    const Index first = j - j % part_.packed_width();
    list_.add_b(part_.slice(k, kChunk).tile(0, first, part_.m, blocks_.cols + j - first), share,
                shares);
  }

  const Product& part_;
  const PackedGemmKernel<T>& kernel_;
  Blocks blocks_;
  Regions regions_;
  Index parts_;
  std::byte* scratch_;
  /// Of the block of A that is packed now.
  int least_of_a_ = kNoExponent;
  bool has_wide_a_ = false;
  PrefetchList list_;
};

template <class T>
void compute(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
             const TaskState& task) {
  Loops<T>(part, blocking, task.scratch).run(sums);
}

}  // namespace

constinit const Family kBlocked{.name = "blocked",
                                .role = MicroKernel::Role::packed_gemm,
                                .takes = kReal | kComplex | kQuantized | kPairs,
                                .parameters = kParameters,
                                .variants = variants,
                                .refusal = refusal,
                                .scratch = scratch,
                                .cost = cost,
                                .compute_f32 = compute<float>,
                                .compute_f64 = compute<double>};

}  // namespace cliffless::cpu
