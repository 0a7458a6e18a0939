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
  const CpuModel& model = *part.model;
  double work = multiply_cost(part, part.b.dtype != part.accumulator, false);
  // Nothing prefetches C.
  work +=
      2 * model.cost.output_wait * fetch_cost(part, part.c, part.m, part.n, distance_of_c(whole));
  // Every band of rows reads all of B again, partly hidden by its arithmetic.
  const double bands = to_double(ceil_div(part.m * part.parts(), part.kernel->mr));
  const Index size = part.b.element_size();
  const Index bytes = part.k * part.n * size;
  const double again =
      (bands - 1) * to_double(bytes) * model.cost.repeated_read *
      (cycles_per_byte(model, bytes) + (2 * bytes > model.blocks.large ? model.cost.l2_byte : 0));
  const double a = fetch_cost(part, part.a, part.m, part.k, distance_of_a(whole));
  const double b = to_double(bytes) * distance_of_b(whole);
  if (part.packed)
    return overlapped(work / bands, model.cost.panel_streams_read * b) + work - work / bands +
           again + a;
  // Few rows wait for L2, and a row of B that starts inside a line takes one more.
  const Index lines = ceil_div(part.n * size, kCacheLine) +
                      (part.n < whole.n && part.b.row_stride * size % kCacheLine != 0 ? 1 : 0);
  const double waiting =
      bytes > model.caches.l1 ? model.cost.l2_line * bands * to_double(part.k * lines) : 0;
  const bool short_rows = std::abs(part.b.row_stride) * size <= 4 * kCacheLine;
  return overlapped(std::max(work * in_place_slowdown(part, part.k), waiting), a) + again +
         b * (short_rows ? model.cost.packing_wait : model.cost.column_read);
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
