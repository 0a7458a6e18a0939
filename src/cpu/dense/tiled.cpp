// A kc x tn block of B is packed and stays in L2, while A passes through L1 a band of rows at a
// time. So C is walked along its rows, and A needs no large copy and no transposition: whatever
// its type, a band is widened just before its use. The micro-kernel prefetches the next band, and
// the next block of B, as it works.
#include <cstdlib>

#include "cpu/dense/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/prefetch_list.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {kDepthParameter, kCopyAParameter,
                                    Parameter::flag("copy_b", &Blocking::copy_b),
                                    Parameter::flag("prefetch", &Blocking::prefetch)};

/// Rows of A to take at once. Where they are not contiguous, enough to use whole cache lines.
Index band_rows(const Product& part, const Blocking& blocking) {
  const Index rows = part.elements_in(part.kernel->mr);
  if (part.a.col_stride != 1) return round_up(48, rows);
  return blocking.prefetch ? rows : 4 * rows;
}

bool needs_copy_of_a(const Product& whole) {
  return whole.in_pairs() || !whole.a.is_plain(whole.accumulator);
}

Index block_elements(const Product& part, const Blocking& blocking) {
  if (!blocking.copy_b) return 0;
  return round_up(
      part.steps(lesser(part.k, blocking.kc)) * round_up(part.n, part.elements_in(part.kernel->nr)),
      16);
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index width = whole.elements_in(whole.kernel->nr);
  const Index room = whole.model->blocks.large;
  const Index budget = room / whole.accumulator_size();
  const bool far = std::max({whole.m * whole.k * whole.a.element_size(),
                             whole.k * whole.n * whole.b.element_size(),
                             whole.m * whole.n * whole.c.element_size()}) > 2 * room;
  Blocking blocking{.tm = 4096, .prefetch = far};
  blocking.tn = lesser(budget / lesser(round_up(whole.k, 64), kChunk), 1024);
  // A narrow B leaves room for more depth, and so for longer runs of A.
  blocking.kc = greater(budget / round_up(whole.n, width) / kChunk, 1) * kChunk;
  blocking.copy_a = needs_copy_of_a(whole);
  blocking.copy_b = true;
  offer(blocking);
  blocking.copy_b = false;
  if (whole.packed || blocking.copy_a) offer(blocking);
  // Read in place, a block shares L2 with the next one as that arrives.
  if (whole.packed && far && whole.m <= Index{8} * whole.kernel->mr && whole.n > blocking.tn) {
    blocking.tn /= 2;
    offer(blocking);
  }
}

const char* refusal(const Product& whole, const Blocking& blocking) {
  if (whole.in_pairs() && whole.a.col_stride != 1) return "A's rows are not contiguous";
  if (!blocking.copy_a && needs_copy_of_a(whole)) return "this A needs copy_a=1";
  if (!blocking.copy_b && !whole.packed && !whole.b.is_plain(whole.accumulator)) {
    return "this B needs copy_b=1";
  }
  return nullptr;
}

Index scratch(const Product& part, const Blocking& blocking) {
  const Index band = blocking.copy_a ? lesser(part.m, band_rows(part, blocking)) * kChunkStride : 0;
  return (block_elements(part, blocking) + band) * part.accumulator_size();
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Coefficients& cost = part.model->cost;
  const Index depth = lesser(part.k, blocking.kc);
  const Index band = lesser(part.m, band_rows(part, blocking));
  const double blocks = to_double(part.k) / to_double(depth);
  const double calls = to_double(ceil_div(part.m, band) * ceil_div(part.k, kChunk));
  Product seen = part;
  if (blocking.copy_a) seen.a.row_stride = kChunkStride;
  double work = multiply_cost(seen, !blocking.copy_b && part.b.dtype != part.kernel->b_type,
                              blocking.prefetch);
  work += calls * (cost.band + (blocking.prefetch ? cost.prefetch_list : 0));
  if (!blocking.copy_b && !part.packed) work *= in_place_slowdown(part, depth);
  const double fetch_a = blocks * prefetch_cost(part, part.a, part.m, depth, distance_of_a(whole));
  const double fetch_b =
      blocks * prefetch_b_cost(whole, depth, part.n) * (part.packed ? cost.panel_chunks_read : 1);
  // Later bands find the block pushed out of L2 by the next one.
  if (part.packed && !blocking.copy_b && fetch_b > 0 && part.m > 2 * band)
    work *= 1 + cost.in_place_l2;
  double copies = part.a.col_stride != 1 ? cost.packing_wait * fetch_a : 0;
  if (blocking.copy_a)
    copies += calls * copy_cost(part, part.a, band, part.steps(lesser(part.k, kChunk)));
  if (blocking.copy_b) copies += blocks * copy_b_cost(part, depth) + cost.packing_wait * fetch_b;
  if (!blocking.prefetch) return work + copies + cost.column_read * (fetch_a + fetch_b);
  // Nothing prefetches the first block.
  return overlapped(work, fetch_a + fetch_b) + copies + fetch_b / std::max(blocks, 2.0);
}

template <class T>
class Blocks {
 public:
  Blocks(const Product& part, const Blocking& blocking, std::byte* scratch)
      : part_(part),
        blocking_(blocking),
        width_(part.kernel->nr),
        parts_(part.parts()),
        merge_(part.merge<T>()),
        band_(band_rows(part, blocking)),
        b_copy_(reinterpret_cast<T*>(scratch)),
        a_copy_(b_copy_ + block_elements(part, blocking) * parts_) {}

  void run(const Epilogue<T>& sums) {
    for (Index k = 0; k < part_.k; k += blocking_.kc) {
      const Product block = part_.slice(k, blocking_.kc);
      Panels<const void> b = block.b_panels();
      int least_of_b = kNoExponent;
      if (blocking_.copy_b) {
        least_of_b = pack_b(block, 0, block.n, b_copy_);
        b = {b_copy_, width_, round_up(block.k, block.kernel->kr) * width_};
      } else if (block.in_pairs()) {
        least_of_b = least_packed_exponent(block, 0, block.n);
      }
      const DType b_type = blocking_.copy_b ? block.kernel->b_type : block.b.dtype;
      const Index chunks = ceil_div(block.k, kChunk);
      Index steps_left = ceil_div(block.m, band_) * chunks;
      // The next block of B is fetched late, so that it is not evicted again before its use.
      const Index fetching = lesser(steps_left, 16 * chunks);
      for (Index i = 0, rows = 0; i < block.m; i += rows) {
        const Index left = block.m - i;
        rows = left > band_ && left < 2 * band_ && block.a.col_stride == 1 ? (left + 1) / 2
                                                                           : lesser(left, band_);
        for (Index kk = 0; kk < block.k; kk += kChunk, --steps_left) {
          Block<T> step{rows,
                        block.n * parts_,
                        lesser(block.k - kk, kChunk),
                        nullptr,
                        0,
                        b,
                        continued(sums, k + kk, i),
                        &merge_};
          step.b.data =
              static_cast<const std::byte*>(b.data) + kk * b.row_stride * size_of(part_of(b_type));
          const auto multiply = prepare_a(step, block.a.from(i, kk), least_of_b).multiply[b_type];
          if (!blocking_.prefetch) {
            multiply(step, nullptr);
            continue;
          }
          if (kk + kChunk < block.k) {
            fetch_a(i, k + kk + kChunk);
          } else {
            rows < left ? fetch_a(i + rows, k) : fetch_a(0, k + block.k);
          }
          if (steps_left <= fetching) fetch_b(k + block.k, fetching - steps_left, fetching);
          Lookahead ahead =
              list_.take(ceil_div(step.n, width_) * ceil_div(rows * parts_, part_.kernel->mr));
          multiply(step, &ahead);
        }
      }
    }
  }

 private:
  /// Points the step at its band of A, and returns the micro-kernel for it. The target's own reads
  /// B in `pairs` too.
  const GemmKernel<T>& prepare_a(Block<T>& step, const Matrix& a, int least_of_b) {
    if constexpr (std::is_same_v<T, float>) {
      if (part_.in_pairs()) {
        step.a = a_copy_;
        step.a_stride = kPairedStride;
        const int least_of_a = pack_rows(part_, a, step.m, step.k, a_copy_);
        if (!may_be_subnormal(least_of_a, least_of_b)) return part_.kernel_as<GemmKernel<T>>();
      }
    }
    if (blocking_.copy_a) read_into(part_, a, step.m, step.k, a_copy_, kChunkStride * parts_, true);
    step.a = blocking_.copy_a ? a_copy_ : reinterpret_cast<const T*>(a.data);
    step.a_stride = (blocking_.copy_a ? kChunkStride : a.row_stride) * parts_;
    return part_.in_pairs() ? part_.target->routines<T>().gemm : part_.kernel_as<GemmKernel<T>>();
  }

  void fetch_a(Index i, Index k) {
    if (k >= part_.k) return;
    list_.add(part_.a.from(i, k), lesser(part_.m - i, band_), lesser(part_.k - k, kChunk));
  }

  void fetch_b(Index k, Index share, Index shares) {
    if (k < part_.k) list_.add_b(part_.slice(k, blocking_.kc), share, shares);
  }

  const Product& part_;
  const Blocking& blocking_;

  Index width_;
  Index parts_;
  Merge<T> merge_;
  Index band_;
  T* b_copy_;
  T* a_copy_;
  PrefetchList list_;
};

template <class T>
void compute(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
             const TaskState& task) {
  Blocks<T>(part, blocking, task.scratch).run(sums);
}

}  // namespace

constinit const Family kTiled{.name = "tiled",
                              .role = MicroKernel::Role::gemm,
                              .takes = kReal | kComplex | kPairs,
                              .parameters = kParameters,
                              .variants = variants,
                              .refusal = refusal,
                              .scratch = scratch,
                              .cost = cost,
                              .compute_f32 = compute<float>,
                              .compute_f64 = compute<double>};

}  // namespace cliffless::cpu
