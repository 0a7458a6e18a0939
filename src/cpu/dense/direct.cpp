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
  if (!whole.a.is_plain(whole.accumulator))
    return "A's rows are not contiguous in the type of the sums";
  if (!whole.packed && !whole.b.is_plain(whole.accumulator)) {
    return "B's rows are not contiguous in the type of the sums";
  }
  return nullptr;
}

Index scratch(const Product& /*part*/, const Blocking& /*blocking*/) { return 0; }

double cost(const Product& whole, const Product& part, const Blocking& /*blocking*/) {
  double work = multiply_cost(part, part.b.dtype != part.accumulator);
  // Nothing prefetches C.
  work += 0.5 * fetch_cost(part.c, part.m, part.n, cycles_per_byte(whole.c, whole.m, whole.n));
  // Every band of rows reads all of B again.
  const double bands = to_double(ceil_div(part.m * part.parts(), part.kernel->mr));
  const double bytes = to_double(part.k) * to_double(part.n * part.b.element_size());
  const double again = (bands - 1) * bytes *
                       (0.51 * cycles_per_byte(part.b, part.k, part.n) +
                        (2 * bytes > to_double(part.block_bytes()) ? 0.0036 : 0));
  const double far = cycles_per_byte(whole.b, whole.k, whole.n);
  // Beside a B of a column or two, rows of several lines are read as `dot` reads them, and no
  // faster.
  const bool as_dot = 2 * part.n <= part.lanes() && part.k * part.a.element_size() > 2 * kCacheLine;
  const double a = (as_dot ? kRowStreamsSlowdown : 1) *
                   fetch_cost(part.a, part.m, part.k, cycles_per_byte(whole.a, whole.m, whole.k));
  if (part.packed) return overlapped(work / bands, bytes * far) + work - work / bands + again + a;
  const bool strides = std::abs(part.b.row_stride) * part.b.element_size() > 256;
  // Few rows wait for L2, and a row of B that starts inside a line takes one more.
  const Index size = part.b.element_size();
  const Index lines = ceil_div(part.n * size, kCacheLine) +
                      (part.n < whole.n && part.b.row_stride * size % kCacheLine != 0 ? 1 : 0);
  const double waiting = bytes > kL1Bytes ? 2.7 * bands * to_double(part.k * lines) : 0;
  return overlapped(std::max(work * in_place_slowdown(part, part.k), waiting), a) + again +
         bytes * far * (strides ? 1.46 : 0.62);
}

/// For a complex product, several at once, or one of a batch that comes from memory: the hardware
/// fetches nothing of the next while this one is summed. Out of line, since a small real product
/// would notice.
template <class T>
[[gnu::noinline]] void compute_any(const Product& part, const TaskState& task,
                                   const Epilogue<T>& sums) {
  const auto& kernel = part.kernel_as<GemmKernel<T>>();
  const Merge<T> merge = part.merge<T>();
  Block<T> block{part.m,
                 part.n * part.parts(),
                 part.k,
                 reinterpret_cast<const T*>(part.a.data),
                 part.a.row_stride * part.parts(),
                 part.b_panels(),
                 sums,
                 &merge};
  const auto multiply = kernel.multiply[part.b.dtype];
  if (task.repeat.count > 1) block.repeat = &task.repeat;
  if (!task.from_memory || block.repeat != nullptr ||
      part.k * part.n * part.b.element_size() < kLeastFetched)
    return multiply(block, nullptr);
  Product next = part;
  next.a.data += task.repeat.a;
  next.b.data += task.repeat.b;
  PrefetchList list;
  list.add(next.b, part.k, part.n);
  list.add(next.a, part.m, part.k);
  Lookahead ahead =
      list.take(ceil_div(part.m * part.parts(), kernel.mr) * ceil_div(block.n, kernel.nr));
  multiply(block, &ahead);
}

template <class T>
void compute(const Product& part, const Blocking& /*blocking*/, const Epilogue<T>& sums,
             const TaskState& task) {
  if (part.complex() || task.from_memory || task.repeat.count > 1)
    return compute_any(part, task, sums);
  const auto* a = reinterpret_cast<const T*>(part.a.data);
  part.kernel_as<GemmKernel<T>>().multiply[part.b.dtype](
      {part.m, part.n, part.k, a, part.a.row_stride, part.b_panels(), sums}, nullptr);
}

}  // namespace

constinit const Family kDirect{.name = "direct",
                               .role = MicroKernel::Role::gemm,
                               .takes = kReal | kComplex | kRepeats,
                               .variants = variants,
                               .refusal = refusal,
                               .scratch = scratch,
                               .cost = cost,
                               .compute_f32 = compute<float>,
                               .compute_f64 = compute<double>};

}  // namespace cliffless::cpu
