// Large products. For each chunk of K, B is packed once into narrow panels, and A a block of mc
// rows at a time into L2; a panel then stays in L1 for a whole column of tiles. Each panel is
// packed when the first block of A comes to it. Whatever is to be packed or read next, the
// micro-kernel prefetches meanwhile: B in groups of nc columns, for the sake of longer runs.
#include "cpu/dense/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/prefetch_list.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kSettings = {Setting{{"mc", 1, kLargestSetting, 8}, &Blocking::mc},
                                  Setting{{"nc", 1, kLargestSetting, 24}, &Blocking::nc}};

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
      : width(part.elements_in(part.geometry().column_width)),
        depth(lesser(part.k, kChunk)),
        rows(even_piece(part.m, blocking.mc, part.elements_in(part.geometry().column_panel_rows))),
        cols(even_piece(part.n, blocking.nc, width)),
        kept(part.m <= rows ? width : round_up(part.n, width)) {}
};

bool packs_as_it_goes(const Product& part) {
  return part.loads_b() && (part.packed || part.b.col_stride == 1);
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index lines = kBlockBytes / kChunk / whole.sum_size();
  offer({.tm = 4096,
         .tn = 16 * lines + lines / 8,
         .mc = lines * 3 / 4,
         .nc = whole.quantized() ? 96 : 384 / whole.b.element_size()});
}

const char* refusal(const Product& /*whole*/, const Blocking& /*blocking*/) { return nullptr; }

Index scratch(const Product& part, const Blocking& blocking) {
  const Blocks blocks(part, blocking);
  return (blocks.rows + blocks.kept) * blocks.depth * part.sum_size() + kCacheLine;
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Geometry& g = part.geometry();
  const Blocks blocks(part, blocking);
  const double chunks = real(ceil_div(part.k, kChunk));
  const Product seen = part.as_real();
  const double tile_rows = real(ceil_div(seen.m, g.column_rows));
  const double panels = real(ceil_div(seen.n, g.column_width));
  const Index edge = ceil_div(seen.n % g.column_width, g.lanes) * g.column_rows;
  const double step =
      real(ceil_div(seen.n, g.lanes) * g.column_rows + (edge > 0 ? greater(8 - edge, 0) : 0)) / 2;
  const double work = tile_rows * (0.92 * step * real(part.k) + 7.5 * panels * chunks) +
                      chunks * panels * real(ceil_div(part.m, blocks.rows)) * 120.0;
  const double slices = real(part.k) / real(blocks.depth);
  const double packing_b =
      part.quantized()
          ? decode_cost(part) + 2.6 * real(ceil_div(part.n, g.lanes) * part.k)
          : slices * (packs_as_it_goes(part) ? 1.02 : 1.24) * copy_b_cost(part, blocks.depth);
  const double copies =
      (part.sum_size() > 4 ? 2.0 : 1.43) * slices *
          copy_cost(part, part.a.transposed(), blocks.depth, part.m) +
      packing_b +
      (blocks.kept > blocks.width ? 0.052 * real(part.n * part.sum_size()) * real(part.k) : 0);
  const Index cols = lesser(blocks.cols, part.n);
  const double fetch_a = slices * real(part.m) / real(lesser(blocks.rows, part.m)) *
                         prefetch_cost(part.a, lesser(blocks.rows, part.m), blocks.depth,
                                       distance(whole.a, whole.m, whole.k));
  const double fetch_b = (part.packed || part.quantized() ? 1 : weights_of(part).short_runs) *
                         slices * real(part.n) / real(cols) *
                         prefetch_b_cost(whole, blocks.depth, cols);
  // With little to sum, walking down the columns of a distant C takes longer than the FMAs.
  const double walk = 360.0 * distance(whole.c, whole.m, whole.n) * real(part.m) * panels * chunks;
  // A is packed in one go, and some of it has left L2 again by then. Nor is a distant B free.
  return overlapped(std::max(work, sums_bytes(part) > 0 ? 0 : walk), fetch_a + fetch_b) + copies +
         500 + 0.85 * fetch_a +
         (fetch_b > 0 ? 0.013 * real(bytes_of(part.b.dtype, part.n * part.k)) : 0);
}

template <class T>
class Loops {
 public:
  Loops(const Product& part, const Blocking& blocking, std::byte* scratch)
      : part_(part),
        routines_(part.target->routines<T>()),
        g_(part.geometry()),
        blocks_(part, blocking),
        parts_(part.parts()),
        a_copy_(reinterpret_cast<T*>(scratch)),
        b_copy_(a_copy_ + round_up(blocks_.rows * blocks_.depth * parts_, kCacheLine / sizeof(T))) {
  }

  void run(const Update<T>& sums) {
    const Merge<T> merge = part_.merge<T>();
    const auto column = part_.complex() ? routines_.column_complex : routines_.column;
    for (Index k = 0; k < part_.k; k += kChunk) {
      const Product chunk = part_.slice(k, kChunk);
      for (Index i = 0; i < chunk.m; i += blocks_.rows) {
        const Index rows = lesser(chunk.m - i, blocks_.rows);
        const Index a_stride = g_.column_panel_rows * chunk.k;
        pack_a<T>(chunk, i, rows, {a_copy_, g_.column_panel_rows, a_stride, g_.column_panel_rows});
        for (Index j = 0; j < chunk.n; j += blocks_.width) {
          plan_fetches(k, i, j);
          Lookahead ahead = list_.take(ceil_div(rows * parts_, g_.column_rows));
          const Index cols = lesser(chunk.n - j, blocks_.width);
          T* panel = b_copy_ + (blocks_.kept > blocks_.width ? j * parts_ * chunk.k : 0);
          Block<T> block{rows,          cols * parts_,         chunk.k, a_copy_, a_stride,
                         {panel, 0, 0}, continued(sums, k, i), &merge};
          block.c.data += j * parts_;
          if (i == 0 && cols == blocks_.width && packs_as_it_goes(chunk)) {
            routines_[chunk.b.dtype].column_packing(block, vectors_from(chunk, j), ahead);
            continue;
          }
          if (i == 0) fill_panel(chunk, j, cols, panel);
          column(block, ahead);
        }
      }
    }
  }

 private:
  void fill_panel(const Product& chunk, Index j, Index cols, T* panel) const {
    if constexpr (std::is_same_v<T, float>) {
      if (chunk.quantized()) return expand_columns(chunk, j, cols, panel, g_.column_width);
    }
    pack_b(chunk, j, cols, panel, g_.column_width);
  }

  Unpacked vectors_from(const Product& chunk, Index j) const {
    Unpacked source{{}, chunk.b.row_stride * parts_};
    for (Index v = 0; v * g_.lanes < g_.column_width; ++v) {
      source.vectors[v] = chunk.complex() ? chunk.b_column(j) + v * g_.lanes * sizeof(T)
                                          : chunk.b_column(j + v * g_.lanes);
    }
    return source;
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
      const Index depth = lesser(part_.k - k, kChunk) * parts_;
      const T* next = b_copy_ + (panels_left == 1 ? 0 : (j + width) * depth);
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
  const DenseRoutines<T>& routines_;
  const Geometry& g_;
  Blocks blocks_;
  Index parts_;
  T* a_copy_;
  T* b_copy_;
  PrefetchList list_;
};

template <class T>
void compute(const Product& part, const Blocking& blocking, const Update<T>& sums,
             std::byte* scratch) {
  Loops<T>(part, blocking, scratch).run(sums);
}

}  // namespace

constinit const Family kBlocked{"blocked",
                                "lanes",
                                kChunk,
                                kSettings,
                                &Geometry::column_panel_rows,
                                &Geometry::column_width,
                                variants,
                                refusal,
                                scratch,
                                cost,
                                compute<float>,
                                compute<double>,
                                kReal | kComplex | kQuantized};

}  // namespace cliffless::cpu
