#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {
namespace {

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, 48);
  offer({.tm = rows, .tn = lesser(kBlockBytes / whole.accumulator_size() / rows, 8192)});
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
  const MicroKernel& kernel = *part.kernel;
  const double vectors = to_double(round_up(part.n, kernel.nr) / kernel.lanes);
  const double bands = to_double(ceil_div(part.m, kernel.mr));
  const double widening = part.b.dtype != part.accumulator ? 0.086 : 0;
  const double edge = part.n < kernel.nr ? 6.2 * bands : 0;
  const double step =
      vectors * (0.6 * weights_of(part).gemv * to_double(part.m) + (0.21 + widening) * bands) +
      edge + 7.2;
  const double per_chunk = copy_cost(part, part.a, part.m, lesser(part.k, kChunk)) +
                           17.0 * vectors * to_double(part.m) + 370.0;
  const double work =
      step * to_double(round_up(part.k, 8)) + per_chunk * to_double(ceil_div(part.k, kChunk));
  const double far = cycles_per_byte(whole.b, whole.k, whole.n);
  const double fetch = fetch_cost(part.b, part.k, part.n, far);
  // Only whole rows follow on from each other, and nothing hides the start of any other.
  const double starts = fetch - runs_cost(part.b, part.k, part.n, far, 0);
  return overlapped(work, 1.32 * fetch) + 1.5 * starts +
         fetch_cost(part.a, part.m, part.k, cycles_per_byte(whole.a, whole.m, whole.k));
}

template <class T>
void compute(const Product& part, const Blocking& /*blocking*/, const Epilogue<T>& sums,
             const TaskState& task) {
  const DenseRoutines<T>& routines = part.target->routines<T>();
  T* a = reinterpret_cast<T*>(task.scratch);
  for (Index k = 0; k < part.k; k += kChunk) {
    const Product chunk = part.slice(k, kChunk);
    routines[chunk.a.dtype].widen(chunk.a.strided(), chunk.m, chunk.k, {a, kChunkStride}, true);
    part.kernel_as<GemvKernel<T>>().multiply[chunk.b.dtype](
        {chunk.m, chunk.n, chunk.k, a, kChunkStride, chunk.b_panels(), continued(sums, k)},
        a + chunk.m * kChunkStride);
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
