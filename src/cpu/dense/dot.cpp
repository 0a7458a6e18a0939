#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {kDepthParameter, kCopyAParameter};

/// Columns of B to copy at once, where they cannot be read in place.
constexpr Index kCopiedColumns = 24;

/// Two columns fill too little of a vector for the other kernels, and of a square for a copy.
bool has_two_columns(const Product& product) {
  return product.thin && product.n == 2 && product.b.row_stride == 2 && product.b.col_stride == 1;
}

bool reads_b_in_place(const Product& product) {
  return (product.b.row_stride == 1 || has_two_columns(product)) && product.loads_b();
}

/// The padding keeps the rows of a copy in different cache sets.
Index copy_stride(const Product& part, const Blocking& blocking) {
  return round_up(lesser(part.k, blocking.kc), 32) + 16;
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, 48);
  const Index chunks = reads_b_in_place(whole) ? whole.resident_elements() / rows / kDotChunk : 1;
  Blocking blocking{.tm = rows, .tn = whole.n, .kc = greater(chunks, 1) * kDotChunk};
  blocking.copy_a = true;
  offer(blocking);
  blocking.copy_a = false;
  offer(blocking);
}

const char* refusal(const Product& whole, const Blocking& blocking) {
  if (whole.packed) return "B is packed";
  if (!blocking.copy_a && !whole.a.is_plain(whole.accumulator)) return "this A needs copy_a=1";
  return nullptr;
}

Index scratch(const Product& part, const Blocking& blocking) {
  const Index rows = (blocking.copy_a ? part.m : 0) + (reads_b_in_place(part) ? 0 : kCopiedColumns);
  return rows * copy_stride(part, blocking) * part.accumulator_size();
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Coefficients& cost = part.model->cost;
  const MicroKernel& kernel = *part.kernel;
  const Index depth = lesser(part.k, blocking.kc);
  const double blocks = to_double(part.k) / to_double(depth);
  const double rows = to_double(part.m);
  const double bands = to_double(ceil_div(part.m, has_two_columns(part) ? 1 : kernel.mr));
  // A tile has four columns, unless it is a lone dot product.
  const double cols = part.m * part.n == 1 ? 1 : to_double(round_up(part.n, 4));
  const double widening = part.b.dtype != part.accumulator ? cost.widened_vector : 0;
  const double step = std::max(
      cost.dot_fma * rows + (widening + (has_two_columns(part) ? cost.dot_unzip : 0)) * bands,
      cost.fma_latency / 4 * (has_two_columns(part) ? bands : 1));
  const double reduce = cost.dot_reduction * (rows + 4 * bands);
  double work = cols * (step * to_double(ceil_div(part.k, kernel.lanes)) +
                        reduce * to_double(ceil_div(part.k, kDotChunk)));
  double copies = 0;
  if (blocking.copy_a) {
    copies += blocks * copy_cost(part, part.a, part.m, depth);
  } else if (part.m > 1) {
    work *= 1 + cost.in_place_straddle;  // Rows in place may straddle lines, or share their sets.
  }
  // Beyond L1, each tile reads its rows of A from L2.
  const Index a_bytes = part.m * depth * part.accumulator_size();
  if (a_bytes > part.model->caches.l1)
    work += (cost.dot_a_l2_byte + cost.dot_a_evicted * cycles_per_byte(*part.model, 2 * a_bytes)) *
            blocks * to_double(a_bytes) * cols / 4;
  if (!reads_b_in_place(part))
    copies += blocks * copy_cost(part, part.b.transposed(), part.n, depth);
  const Index together = reads_b_in_place(part) ? part.n : lesser(part.n, kCopiedColumns);
  const double b = cost.row_streams_read * blocks * to_double(part.n) / to_double(together) *
                   fetch_cost(part, part.b, depth, together, distance_of_b(whole));
  return overlapped(work, b) + copies + cost.kernel_call +
         cost.dot_a_read * fetch_cost(part, part.a, part.m, part.k, distance_of_a(whole));
}

Index chunks_a_call(const Product& part, const Blocking& blocking) {
  return part.m * part.n == 1 ? blocking.kc / kDotChunk : 1;
}

template <class T>
void compute(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
             const TaskState& task) {
  const DenseRoutines<T>& routines = part.target->routines<T>();
  const auto& kernel = part.kernel_as<DotKernel<T>>();
  const auto& multiply = part.thin ? kernel.multiply_thin : kernel.multiply;
  const Index stride = copy_stride(part, blocking);
  T* a_copy = reinterpret_cast<T*>(task.scratch);
  T* b_copy = a_copy + (blocking.copy_a ? part.m * stride : 0);
  for (Index k = 0; k < part.k; k += blocking.kc) {
    const Product slice = part.slice(k, blocking.kc);
    Block<T> block{slice.m,
                   slice.n,
                   slice.k,
                   reinterpret_cast<const T*>(slice.a.data),
                   slice.a.row_stride,
                   {slice.b.data, slice.b.col_stride, 0},
                   continued(sums, k)};
    block.prefetch = {part.model->prefetch.dot, part.model->prefetch.into_l1};
    if (blocking.copy_a) {
      routines[slice.a.dtype].widen(slice.a.strided(), slice.m, slice.k, {a_copy, stride}, true);
      block.a = a_copy;
      block.a_stride = stride;
    }
    if (reads_b_in_place(part)) {
      (has_two_columns(part) ? kernel.multiply_two_columns : multiply)[slice.b.dtype](block);
      continue;
    }
    block.b = {b_copy, stride, 0};
    for (Index j = 0; j < slice.n; j += kCopiedColumns) {
      block.n = lesser(slice.n - j, kCopiedColumns);
      block.c.data = sums.data + j;
      routines[slice.b.dtype].widen(slice.b.from(0, j).transposed().strided(), block.n, slice.k,
                                    {b_copy, stride}, true);
      multiply[part.accumulator](block);
    }
  }
}

}  // namespace

constinit const Family kDot{.name = "dot",
                            .role = MicroKernel::Role::dot,
                            .chunk = kDotChunk,
                            .parameters = kParameters,
                            .col_unit = columns_of_gemm,
                            .variants = variants,
                            .refusal = refusal,
                            .scratch = scratch,
                            .cost = cost,
                            .chunks_a_call = chunks_a_call,
                            .compute_f32 = compute<float>,
                            .compute_f64 = compute<double>};

}  // namespace cliffless::cpu
