#include <cstdlib>

#include "cpu/dense/costs.hpp"
#include "cpu/dense/prefetch_list.hpp"

namespace cliffless::cpu {
namespace {

/// The bytes of a B that are worth listing for prefetch.
constexpr Index kLeastFetched = 4096;

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  offer({.tm = whole.m, .tn = whole.n});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  if (!whole.a.is_plain(whole.compute))
    return "A's rows are not contiguous in the type of the sums";
  if (!whole.packed && !whole.b.is_plain(whole.compute)) {
    return "B's rows are not contiguous in the type of the sums";
  }
  return nullptr;
}

Index scratch(const Product& /*part*/, const Blocking& /*blocking*/) { return 0; }

double cost(const Product& whole, const Product& part, const Blocking& /*blocking*/) {
  double work = multiply_cost(part, part.b.dtype != part.compute);
  // Nothing prefetches C.
  work += 0.5 * fetch_cost(part.c, part.m, part.n, distance(whole.c, whole.m, whole.n));
  // Every band of rows reads all of B again.
  const double bands = real(ceil_div(part.m * part.parts(), part.geometry().tile_rows));
  const double bytes = real(part.k) * real(part.n * part.b.element_size());
  const double again = (bands - 1) * bytes *
                       (0.51 * distance(part.b, part.k, part.n) +
                        (2 * bytes > real(part.block_bytes()) ? 0.0036 : 0));
  const double far = distance(whole.b, whole.k, whole.n);
  const double a = fetch_cost(part.a, part.m, part.k, distance(whole.a, whole.m, whole.k));
  if (part.packed) return overlapped(work / bands, bytes * far) + work - work / bands + again + a;
  const bool strides = std::abs(part.b.row_stride) * part.b.element_size() > 256;
  // Few rows wait for L2, and a row of B that starts inside a line takes one more.
  const Index size = part.b.element_size();
  const Index lines = ceil_div(part.n * size, kCacheLine) +
                      (part.n < whole.n && part.b.row_stride * size % kCacheLine != 0 ? 1 : 0);
  const double waiting = bytes > kL1Bytes ? 2.7 * bands * real(part.k * lines) : 0;
  return overlapped(std::max(work * in_place_slowdown(part, part.k), waiting), a) + again +
         bytes * far * (strides ? 1.46 : 0.62);
}

/// For a complex product, several at once, or one of a batch that comes from memory: the hardware
/// fetches nothing of the next while this one is summed. Out of line, since a small real product
/// would notice.
template <class T>
[[gnu::noinline]] void compute_any(const Product& part, const Blocking& blocking,
                                   const Update<T>& sums) {
  const Geometry& g = part.geometry();
  const Merge<T> merge = part.merge<T>();
  Block<T> block{part.m,
                 part.n * part.parts(),
                 part.k,
                 reinterpret_cast<const T*>(part.a.data),
                 part.a.row_stride * part.parts(),
                 part.b_panels(),
                 sums,
                 &merge};
  const auto multiply = part.target->routines<T>()[part.b.dtype].multiply;
  if (blocking.repeat.count > 1) block.repeat = &blocking.repeat;
  if (!blocking.distant || block.repeat != nullptr ||
      part.k * part.n * part.b.element_size() < kLeastFetched)
    return multiply(block, nullptr);
  Product next = part;
  next.a.data += blocking.repeat.a;
  next.b.data += blocking.repeat.b;
  PrefetchList list;
  list.add(next.b, part.k, part.n);
  list.add(next.a, part.m, part.k);
  Lookahead ahead =
      list.take(ceil_div(part.m * part.parts(), g.tile_rows) * ceil_div(block.n, g.panel_width));
  multiply(block, &ahead);
}

template <class T>
void compute(const Product& part, const Blocking& blocking, const Update<T>& sums,
             std::byte* /*scratch*/) {
  if (part.complex() || blocking.distant || blocking.repeat.count > 1)
    return compute_any(part, blocking, sums);
  const auto* a = reinterpret_cast<const T*>(part.a.data);
  part.target->routines<T>()[part.b.dtype].multiply(
      {part.m, part.n, part.k, a, part.a.row_stride, part.b_panels(), sums}, nullptr);
}

}  // namespace

constinit const Family kDirect{"direct",
                               "lanes",
                               kChunk,
                               {},
                               &Geometry::tile_rows,
                               &Geometry::panel_width,
                               variants,
                               refusal,
                               scratch,
                               cost,
                               compute<float>,
                               compute<double>,
                               kReal | kComplex | kRepeats};

}  // namespace cliffless::cpu
