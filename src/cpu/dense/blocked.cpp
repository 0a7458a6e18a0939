// Large products. For each slab of kc terms, B is packed once into narrow panels, and A a block of
// mc rows at a time into L2; a chunk of a panel then stays in L1 for a whole column of tiles. Each
// is packed when the first block of A comes to it. A group of nc columns goes through all the
// slab's chunks, so that its part of C stays in the cache. Whatever is to be packed or read next,
// the micro-kernel prefetches meanwhile: B a group at a time, for the sake of longer runs.
#include <utility>

#include "cpu/dense/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/prefetch_list.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {Parameter::block("mc", kLargestValue, 8, &Blocking::mc),
                                    Parameter::block("nc", kLargestValue, 24, &Blocking::nc),
                                    kDepthParameter};

/// The blocks of one tile, in whole panels.
struct Blocks {
  /// A panel's columns.
  Index width;
  /// The terms of a chunk, and the chunks of a slab.
  Index depth;
  Index chunks;
  Index rows;
  Index cols;
  /// The chunks of panels to keep: with one block of A, each is used once.
  Index kept;

  Blocks(const Product& part, const Blocking& blocking)
      : width(part.elements_in(part.kernel->nr)),
        depth(lesser(part.k, kChunk)),
        chunks(ceil_div(lesser(part.k, blocking.kc), kChunk)),
        rows(even_piece(part.m, blocking.mc, part.elements_in(part.kernel->a_layout.width))),
        cols(even_piece(part.n, blocking.nc, width)),
        kept(part.m <= rows ? 1 : ceil_div(part.n, width) * chunks) {}
};

/// Where things lie in a task's scratch memory, in bytes. The packed block of A comes first.
struct Regions {
  /// Of one chunk of that, and of one chunk of a panel.
  Index a_chunk;
  Index b_chunk;
  Index b;
  /// For a micro-kernel on pairs: one chunk of each as the target's own kernel takes them, and the
  /// least exponent of each that is kept of B.
  Index wide_a;
  Index wide_b;
  Index exponents;
  Index end;

  Regions(const Product& part, const Blocks& blocks) {
    const auto bytes = [&](Index lines, Index depth) {
      return round_up(lines * depth * part.accumulator_size(), kCacheLine);
    };
    a_chunk = bytes(blocks.rows, part.steps(blocks.depth));
    b_chunk = bytes(blocks.width, part.steps(blocks.depth));
    b = blocks.chunks * a_chunk;
    wide_a = wide_b = exponents = end = b + blocks.kept * b_chunk;
    if (!part.in_pairs()) return;
    const MicroKernel& wide = part.target->f32.packed_gemm;
    wide_b = wide_a + bytes(round_up(blocks.rows, wide.a_layout.width), blocks.depth);
    exponents = wide_b + bytes(wide.nr, blocks.depth);
    end = exponents + blocks.kept;
  }
};

bool packs_as_it_goes(const Product& part) {
  return part.loads_b() && (part.packed || part.b.col_stride == 1);
}

/// Each of B's panels is then a few long runs.
bool lies_along_k(const Product& part) { return !part.packed && part.b.row_stride == 1; }

bool fetches_into_l1(const Product& part, const Blocks& blocks) {
  return part.model->prefetch.into_l1 && lies_along_k(part) && blocks.chunks > 1 &&
         blocks.cols == blocks.width && blocks.kept == 1;
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index lines = whole.resident_elements() / whole.steps(kChunk);
  Blocking blocking{.tm = 4096,
                    .tn = 16 * lines + lines / 8,
                    .mc = lines * 3 / 4,
                    .nc = whole.quantized() ? 96 : 384 / whole.b.element_size(),
                    .kc = kChunk};
  offer(blocking);
  // Slabs of several chunks, for as many rows as leave room for that.
  const Index deep_lines =
      whole.model->blocks.deep / whole.accumulator_size() / whole.steps(kChunk);
  if (deep_lines == 0 || whole.k <= kChunk) return;
  blocking.mc = lesser(round_up(whole.m, whole.lanes()), deep_lines / 2);
  const Index rows = even_piece(whole.m, blocking.mc, whole.lanes());
  blocking.kc = even_piece(whole.k, deep_lines / rows * kChunk, kChunk);
  if (whole.packed) blocking.nc = Index{2} * whole.kernel->nr;
  if (lies_along_k(whole)) blocking.nc = whole.elements_in(whole.kernel->nr);
  offer(blocking);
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
  const Index through_l2 = part.m + (blocks.kept > 1 ? part.n : 0);
  const double copies =
      slices * copy_cost(part, part.a.transposed(), part.steps(blocks.depth), part.m) + packing_b +
      cost.l2_line / kCacheLine * to_double(through_l2 * part.accumulator_size()) * steps;
  const Index rows = lesser(blocks.rows, part.m);
  const Index cols = lesser(blocks.cols, part.n);
  const Index slab = lesser(part.k, blocking.kc);
  const double slabs = to_double(part.k) / to_double(slab);
  const double fetch_a = slices * to_double(part.m) / to_double(rows) *
                         prefetch_cost(part, part.a, rows, blocks.depth, distance_of_a(whole));
  const double fetch_b = slabs * to_double(part.n) / to_double(cols) *
                         prefetch_b_cost(whole, slab, cols) *
                         (fetches_into_l1(part, blocks) ? cost.l1_prefetch : 1);
  // With little to sum, walking down the columns of a far C takes longer than the FMAs.
  const double crowding =
      part.c.row_stride * part.c.element_size() % 4096 == 0 ? cost.output_conflict : 1;
  const double walk = accumulator_bytes(part) > 0
                          ? 0
                          : cost.output_row * crowding * distance_of_c(whole) * to_double(part.m) *
                                panels * std::ceil(slabs);
  // A is packed in one go, and some of it has left L2 again by then.
  return overlapped(std::max(work, walk), fetch_a + fetch_b) + copies +
         returning_sums_cost(part, slab) + cost.packing_wait * fetch_a +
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
        merge_(part.merge<T>()),
        scratch_(scratch) {}

  void run(const Epilogue<T>& sums) {
    for (Step step{0, 0, 0}; step.k < part_.k;) {
      const Step next = after(step);
      if (step.j == 0 && step.k == slab_of(step)) pack_block(step);
      multiply_group(step, next, continued(sums, step.k, step.i));
      step = next;
    }
  }

 private:
  /// One chunk of a block of A times one of a group of B, by their first row, column and term.
  struct Step {
    Index i;
    Index j;
    Index k;
  };

  Index slab_of(Step step) const { return step.k - step.k % (blocks_.chunks * kChunk); }
  Index chunk_in_slab(Step step) const { return step.k / kChunk % blocks_.chunks; }

  Step after(Step step) const {
    const Index first = slab_of(step);
    const Index k = step.k + kChunk;
    if (k < lesser(first + blocks_.chunks * kChunk, part_.k)) return {step.i, step.j, k};
    if (step.j + blocks_.cols < part_.n) return {step.i, step.j + blocks_.cols, first};
    if (step.i + blocks_.rows < part_.m) return {step.i + blocks_.rows, 0, first};
    return {0, 0, k};
  }

  T* packed_a(Step step) const { return at(chunk_in_slab(step) * regions_.a_chunk); }

  /// Which of the kept chunks of panels is the one at column `j`.
  Index place_of(Step step, Index j) const {
    return blocks_.kept == 1 ? 0 : j / blocks_.width * blocks_.chunks + chunk_in_slab(step);
  }
  T* packed_b(Index place) const { return at(regions_.b + place * regions_.b_chunk); }

  void pack_block(Step step) {
    least_of_a_ = kNoExponent;
    const Index end = lesser(step.k + blocks_.chunks * kChunk, part_.k);
    for (; step.k < end; step.k += kChunk) {
      least_of_a_ =
          std::min(least_of_a_, pack_a(part_.slice(step.k, kChunk), step.i,
                                       lesser(part_.m - step.i, blocks_.rows), packed_a(step)));
    }
    widened_at_ = -1;
  }

  void multiply_group(Step step, Step next, const Epilogue<T>& sums) {
    const Product chunk = part_.slice(step.k, kChunk);
    Block<T> block{lesser(chunk.m - step.i, blocks_.rows),        0,  chunk.k, packed_a(step),
                   kernel_.a_layout.width * chunk.steps(chunk.k), {}, sums,    &merge_};
    for (Index j = step.j; j < lesser(step.j + blocks_.cols, chunk.n); j += blocks_.width) {
      plan_fetches(step, next, j);
      Lookahead ahead = list_.take(ceil_div(block.m * parts_, kernel_.mr));
      const Index cols = lesser(chunk.n - j, blocks_.width);
      ahead.into_l1 = fetches_into_l1(part_, blocks_);
      block.n = cols * parts_;
      block.b.data = packed_b(place_of(step, j));
      block.c.data = sums.data + j * parts_;
      const bool packs = step.i == 0 && cols == blocks_.width && packs_as_it_goes(chunk);
      if (chunk.in_pairs()) {
        multiply_pairs(chunk, step, j, packs, block, ahead);
      } else if (packs) {
        multiply_packing(chunk, j, block, ahead);
      } else {
        if (step.i == 0) fill_panel(chunk, j, cols, panel_of(block));
        kernel_.multiply(block, ahead);
      }
    }
  }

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
  void multiply_pairs(const Product& chunk, Step step, Index j, bool packs, const Block<T>& block,
                      Lookahead& ahead) {
    if (packs && !may_be_subnormal(least_of_a_, least_packed_exponent(chunk, j, block.n)))
      return multiply_packing(chunk, j, block, ahead);
    auto& noted = reinterpret_cast<std::uint8_t&>(scratch_[regions_.exponents + place_of(step, j)]);
    if (step.i == 0) noted = pack_b(chunk, j, block.n, panel_of(block));
    if (may_be_subnormal(least_of_a_,
                         chunk.packed ? least_packed_exponent(chunk, j, block.n) : noted))
      return multiply_widened(chunk, step, j, block, ahead);
    kernel_.multiply(block, ahead);
  }

  /// The same on the target's FMAs.
  void multiply_widened(Product chunk, Step step, Index j, Block<T> block, Lookahead& ahead) {
    const PackedGemmKernel<T>& wide = chunk.target->routines<T>().packed_gemm;
    chunk.kernel = &wide;
    if (std::exchange(widened_at_, step.k) != step.k)
      pack_a(chunk, step.i, block.m, at(regions_.wide_a));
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
  void plan_fetches(Step step, Step next, Index j) {
    const Index width = blocks_.width;
    const Index share = (j - step.j) / width;
    const Index shares = ceil_div(lesser(part_.n - step.j, blocks_.cols), width);
    // The next panel's place, whether it is to be read or written.
    if (blocks_.kept > 1) {
      const Index place = share + 1 < shares ? place_of(step, j + width) : place_of(next, next.j);
      list_.add_runs(reinterpret_cast<const std::byte*>(packed_b(place)), 0, 1, regions_.b_chunk);
    }
    if (next.i == 0 && next.k < part_.k) {
      const Index first = next.j - next.j % part_.packed_width();
      list_.add_b(
          part_.slice(next.k, kChunk).tile(0, first, part_.m, blocks_.cols + next.j - first), share,
          shares);
    }
    // Each of the last panels brings a share of the same chunk of the next block of A.
    const Index panels_left = ceil_div(part_.n - j, width);
    const Index closing = lesser(ceil_div(part_.n, width), blocks_.cols / width);
    const bool last_block = step.i + blocks_.rows >= part_.m;
    const Index i = last_block ? 0 : step.i + blocks_.rows;
    const Index k = step.k + (last_block ? blocks_.chunks * kChunk : 0);
    if (panels_left > closing || k >= part_.k) return;
    list_.add(part_.a.from(i, k), lesser(part_.m - i, blocks_.rows), lesser(part_.k - k, kChunk),
              closing - panels_left, closing);
  }

  const Product& part_;
  const PackedGemmKernel<T>& kernel_;
  Blocks blocks_;
  Regions regions_;
  Index parts_;
  Merge<T> merge_;
  std::byte* scratch_;
  /// Of the block of A that is packed now.
  int least_of_a_ = kNoExponent;
  /// The first term of its chunk that has been widened.
  Index widened_at_ = -1;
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
