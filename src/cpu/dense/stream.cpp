#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {
namespace {

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, 48);
  offer({.tm = rows, .tn = lesser(kBlockBytes / whole.sum_size() / rows, 8192)});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  if (whole.packed || whole.b.col_stride != 1) return "B's rows are not contiguous";
  if (!whole.loads_b()) return "f64 sums need an f64 B";
  return nullptr;
}

Index scratch(const Product& part, const Blocking& /*blocking*/) {
  return part.m * (2 * kChunkStride + part.n + part.geometry().stream_width) * part.sum_size();
}

double cost(const Product& whole, const Product& part, const Blocking& /*blocking*/) {
  const Geometry& g = part.geometry();
  const double vectors = real(round_up(part.n, g.stream_width) / g.lanes);
  const double bands = real(ceil_div(part.m, g.stream_rows));
  const double widening = part.b.dtype != part.compute ? 0.086 : 0;
  const double edge = part.n < g.stream_width ? 6.2 * bands : 0;
  const double step =
      vectors * (0.6 * weights_of(part).stream * real(part.m) + (0.21 + widening) * bands) + edge +
      7.2;
  const double per_chunk = copy_cost(part, part.a, part.m, lesser(part.k, kChunk)) +
                           17.0 * vectors * real(part.m) + 370.0;
  const double work = step * real(round_up(part.k, 8)) + per_chunk * real(ceil_div(part.k, kChunk));
  const double far = distance(whole.b, whole.k, whole.n);
  const double fetch = fetch_cost(part.b, part.k, part.n, far);
  // Only whole rows follow on from each other, and nothing hides the start of any other.
  const double starts = fetch - runs_cost(part.b, part.k, part.n, far, 0);
  return overlapped(work, 1.32 * fetch) + 1.5 * starts +
         fetch_cost(part.a, part.m, part.k, distance(whole.a, whole.m, whole.k));
}

template <class T>
void compute(const Product& part, const Blocking& /*blocking*/, const Update<T>& sums,
             std::byte* scratch) {
  const DenseRoutines<T>& routines = part.target->routines<T>();
  T* a = reinterpret_cast<T*>(scratch);
  for (Index k = 0; k < part.k; k += kChunk) {
    const Product chunk = part.slice(k, kChunk);
    routines[chunk.a.dtype].widen(chunk.a.strided(), chunk.m, chunk.k, {a, kChunkStride}, true);
    routines[chunk.b.dtype].stream(
        {chunk.m, chunk.n, chunk.k, a, kChunkStride, chunk.b_panels(), continued(sums, k)},
        a + chunk.m * kChunkStride);
  }
}

}  // namespace

constinit const Family kStream{
    "stream", "strands", kChunk,  {},   &Geometry::stream_rows, &Geometry::stream_width,
    variants, refusal,   scratch, cost, compute<float>,         compute<double>};

}  // namespace cliffless::cpu
