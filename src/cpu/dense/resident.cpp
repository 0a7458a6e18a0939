// So few rows that reading B takes about as long as the arithmetic. A copy of kc terms of A is
// resident in L2, and B passes by a chunk of nc columns at a time, while the micro-kernel
// prefetches the next. Packed weights are read in place, in the order in which they are stored.
#include "cpu/dense/costs.hpp"
#include "cpu/dense/packing.hpp"
#include "cpu/dense/prefetch_list.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {kDepthParameter,
                                    Parameter::block("nc", kLargestValue, 16, &Blocking::nc)};

/// Of one row's chunk in the copy of A, in f32.
Index copy_stride(const Product& part) { return part.in_pairs() ? kPairedStride : kChunkStride; }

Index copy_elements(const Product& part, const Blocking& blocking) {
  return ceil_div(lesser(part.k, blocking.kc), kChunk) * part.m * copy_stride(part);
}

Index group_columns(const Product& part, const Blocking& blocking) {
  return round_up(blocking.nc, part.kernel->nr);
}

/// Where B lies along K. Otherwise a chunk of a group is too large for L1, or its runs too short.
bool fetches_into_l1(const Product& part) {
  return part.model->prefetch.into_l1 && (part.packed || part.b.row_stride == 1);
}

/// Room for a chunk of a group of a B that is not packed.
Index panels_elements(const Product& part, const Blocking& blocking) {
  if (part.packed) return 0;
  return part.steps(kChunk) *
         lesser(group_columns(part, blocking), round_up(part.n, part.kernel->nr));
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const BlockSizes& blocks = whole.model->blocks;
  const Index lines =
      greater(blocks.deep, blocks.resident) / whole.accumulator_size() / whole.steps(kChunk);
  const Index rows = even_piece(whole.m, lines / 2, 1);
  Blocking blocking{.tm = rows, .tn = whole.n};
  blocking.kc = even_piece(whole.k, lines / rows * kChunk, kChunk);
  blocking.nc = whole.kernel->nr;
  if (whole.packed) {
    // A tile of few rows spans two panels.
    if (2 * rows <= whole.kernel->mr) blocking.nc *= 2;
  } else if (whole.b.row_stride != 1) {
    blocking.nc *= 4;
    blocking.kc = kChunk;
  }
  offer(blocking);
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  if (whole.accumulator != DType::f32) return "its sums are f32";
  return whole.in_pairs() && whole.a.col_stride != 1 ? "A's rows are not contiguous" : nullptr;
}

Index scratch(const Product& part, const Blocking& blocking) {
  const Index widened = part.in_pairs() ? part.m * kChunkStride : 0;
  return (copy_elements(part, blocking) + widened + panels_elements(part, blocking)) *
         Index{sizeof(float)};
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Coefficients& cost = part.model->cost;
  const Index depth = lesser(part.k, kChunk);
  const double chunks = to_double(part.k) / to_double(depth);
  const Index cols = lesser(group_columns(part, blocking), part.n);
  const double steps = chunks * to_double(part.n) / to_double(cols);
  const Product step = part.tile(0, 0, part.m, cols).slice(0, depth);
  const bool widens = part.packed && part.b.dtype != part.kernel->b_type;
  const double work = steps * (multiply_cost(step, widens, true) + cost.prefetch_list);
  const Index slab = lesser(part.k, blocking.kc);
  const double fetch_b = steps * to_double(depth) / to_double(slab) *
                         prefetch_b_cost(whole, slab, cols) *
                         (fetches_into_l1(part) ? cost.l1_prefetch : 1);
  const double copies =
      chunks * copy_cost(part, part.a, part.m, part.steps(depth)) +
      (part.packed ? 0 : steps * copy_b_cost(step, depth) + cost.packing_wait * fetch_b);
  return cost.resident * (overlapped(work, fetch_b) + copies + returning_sums_cost(part, slab) +
                          fetch_cost(part, part.a, part.m, part.k, distance_of_a(whole)));
}

class Passage {
 public:
  Passage(const Product& part, const Blocking& blocking, std::byte* scratch)
      : part_(part),
        depth_(blocking.kc),
        cols_(group_columns(part, blocking)),
        stride_(copy_stride(part)),
        panels_(reinterpret_cast<float*>(scratch)),
        copy_(panels_ + panels_elements(part, blocking)),
        widened_(copy_ + copy_elements(part, blocking)) {}

  void run(const Epilogue<float>& sums) {
    for (Index first = 0; first < part_.k; first += depth_) {
      const Index end = lesser(first + depth_, part_.k);
      copy_a(first, end);
      for (Index j = 0; j < part_.n; j += cols_) {
        const Product group = part_.tile(0, j, part_.m, cols_);
        for (Index k = first; k < end; k += kChunk) {
          if (k + kChunk < end) {
            fetch(j, k + kChunk);
          } else {
            j + cols_ < part_.n ? fetch(j + cols_, first) : fetch(0, end);
          }
          Epilogue<float> c = continued(sums, k);
          c.data += j;
          multiply(group.slice(k, kChunk), copy_of(k - first), c);
        }
      }
    }
  }

 private:
  float* copy_of(Index k) const { return copy_ + k / kChunk * part_.m * stride_; }

  void copy_a(Index first, Index end) {
    least_of_a_ = kNoExponent;
    for (Index k = first; k < end; k += kChunk) {
      least_of_a_ = std::min(least_of_a_, pack_rows(part_, part_.a.from(0, k), part_.m,
                                                    lesser(end - k, kChunk), copy_of(k - first)));
    }
  }

  void fetch(Index j, Index k) {
    if (k < part_.k) list_.add_b(part_.tile(0, j, part_.m, cols_).slice(k, kChunk), 0, 1);
  }

  void multiply(const Product& chunk, const float* a, const Epilogue<float>& c) {
    const auto* kernel = &chunk.kernel_as<GemmKernel<float>>();
    Block<float> block{chunk.m, chunk.n, chunk.k, a, stride_, chunk.b_panels(), c};
    int least_of_b = kNoExponent;
    if (!chunk.packed) {
      least_of_b = pack_b(chunk, 0, chunk.n, panels_);
      block.b = {panels_, kernel->nr, round_up(chunk.k, kernel->kr) * kernel->nr};
    } else if (chunk.in_pairs()) {
      least_of_b = least_packed_exponent(chunk, 0, chunk.n);
    }
    const DType b_type = chunk.packed ? chunk.b.dtype : kernel->b_type;
    if (chunk.in_pairs() && may_be_subnormal(least_of_a_, least_of_b)) {
      // The target's own micro-kernel reads B in `pairs` too.
      kernel = &chunk.target->f32.gemm;
      read_into(chunk, chunk.a, chunk.m, chunk.k, widened_, kChunkStride, true);
      block.a = widened_;
      block.a_stride = kChunkStride;
    }
    Lookahead ahead = list_.take(ceil_div(chunk.n, kernel->nr) * ceil_div(chunk.m, kernel->mr));
    ahead.into_l1 = fetches_into_l1(chunk);
    kernel->multiply[b_type](block, &ahead);
  }

  const Product& part_;
  Index depth_;
  Index cols_;
  Index stride_;
  float* panels_;
  float* copy_;
  float* widened_;
  int least_of_a_ = kNoExponent;
  PrefetchList list_;
};

void compute(const Product& part, const Blocking& blocking, const Epilogue<float>& sums,
             const TaskState& task) {
  Passage(part, blocking, task.scratch).run(sums);
}

}  // namespace

constinit const Family kResident{.name = "resident",
                                 .role = MicroKernel::Role::gemm,
                                 .takes = kReal | kPairs,
                                 .parameters = kParameters,
                                 .variants = variants,
                                 .refusal = refusal,
                                 .scratch = scratch,
                                 .cost = cost,
                                 .compute_f32 = compute};

}  // namespace cliffless::cpu
