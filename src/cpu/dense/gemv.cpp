#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {
namespace {

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, 48);
  offer({.tm = rows, .tn = lesser(whole.resident_elements() / rows, 8192)});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  if (whole.packed || whole.b.col_stride != 1) return "B's rows are not contiguous";
  if (!whole.loads_b()) return "f64 sums need an f64 B";
  return nullptr;
}

Index scratch(const Product& part, const Blocking& /*blocking*/) {
  return part.m * (2 * kChunkStride + part.n + part.kernel->nr) * part.accumulator_size();
}

double cost(const Product& whole, const Product& part, const Blocking& /*blocking*/) {
  const Coefficients& cost = part.model->cost;
  const MicroKernel& kernel = *part.kernel;
  const double vectors = to_double(round_up(part.n, kernel.nr) / kernel.lanes);
  const double bands = to_double(ceil_div(part.m, kernel.mr));
  const double widening = part.b.dtype != part.accumulator ? cost.widened_vector : 0;
  // Half of the loads of B hide behind the FMAs. A strip that is cut short is read under masks.
  const double step =
      vectors * (cost.gemv_fma * to_double(part.m) + (cost.load + widening) / 2 * bands) +
      cost.gemv_row * (part.n < kernel.nr ? 1 + bands : 1);
  const double per_chunk = 2 * copy_cost(part, part.a, part.m, lesser(part.k, kChunk)) +
                           cost.gemv_sums_vector * vectors * to_double(part.m);
  const double work =
      step * to_double(round_up(part.k, 8)) + per_chunk * to_double(ceil_div(part.k, kChunk));
  const double far = distance_of_b(whole);
  const double fetch = fetch_cost(part, part.b, part.k, part.n, far);
  // Only whole rows follow on from each other, and nothing hides the start of any other.
  const double starts = fetch - runs_cost(part.b, part.k, part.n, far, 0);
  return overlapped(work, cost.row_streams_read * fetch) + cost.column_read * starts +
         fetch_cost(part, part.a, part.m, part.k, distance_of_a(whole));
}

template <class T>
void compute(const Product& part, const Blocking& /*blocking*/, const Epilogue<T>& sums,
             const TaskState& task) {
  const DenseRoutines<T>& routines = part.target->routines<T>();
  T* a = reinterpret_cast<T*>(task.scratch);
  for (Index k = 0; k < part.k; k += kChunk) {
    const Product chunk = part.slice(k, kChunk);
    routines[chunk.a.dtype].widen(chunk.a.strided(), chunk.m, chunk.k, {a, kChunkStride}, true);
    Block<T> block{chunk.m,      chunk.n,          chunk.k,           a,
                   kChunkStride, chunk.b_panels(), continued(sums, k)};
    block.prefetch.distance = part.model->prefetch.gemv;
    part.kernel_as<GemvKernel<T>>().multiply[chunk.b.dtype](block, a + chunk.m * kChunkStride);
  }
}

}  // namespace

constinit const Family kGemv{.name = "stream",
                             .role = MicroKernel::Role::gemv,
                             .variants = variants,
                             .refusal = refusal,
                             .scratch = scratch,
                             .cost = cost,
                             .compute_f32 = compute<float>,
                             .compute_f64 = compute<double>};

}  // namespace cliffless::cpu
