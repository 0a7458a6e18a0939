// Turns gemm's and gemv's arguments into views, and multiplies those.
#include "products.hpp"

#include <cliffless/matmul.hpp>
#include <vector>

#include "arguments.hpp"
#include "choice.hpp"
#include "core/extent.hpp"
#include "platform/gang.hpp"

namespace cliffless::blas {

/// Views start as copies of this. Were it constant, g++ would clear them with `rep stos`, which
/// takes as long as a tiny product.
template <class Void>
constinit BasicView<Void> blank_view;

namespace {

/// 3M and the classical product take about as long where the shortest side is a little shorter.
constexpr Index kLeastFor3m = 256;

template <class Void>
BasicView<Void> matrix_of(const Stored& x, DType dtype, int layout, int op, Index rows, Index cols,
                          Index count = 1) {
  BasicView<Void> view = blank_view<Void>;
  view.data = const_cast<void*>(x.data);
  view.dtype = dtype;
  view.conjugate = op >= kAdjoint;
  const auto add_axis = [&](Index extent, Index stride) {
    view.shape.push_back(extent);
    view.strides.push_back(stride);
  };
  if (count != 1) add_axis(count, x.stride);
  add_axis(rows, by_rows(layout, op) ? x.leading : 1);
  add_axis(cols, by_rows(layout, op) ? 1 : x.leading);
  return view;
}

/// As a column. With a negative increment, its first element lies last.
template <class Void>
BasicView<Void> vector_of(Stored x, DType dtype, Index length) {
  if (x.leading < 0 && length > 0) x = advanced(x, dtype, (1 - length) * x.leading);
  return matrix_of<Void>(x, dtype, kRowMajor, kPlain, length, 1);
}

/// A copy of the memory that a view reaches, which the view then points to.
std::vector<std::byte> detach(View& view) {
  if (is_empty(view.shape)) return {};
  const auto [first, count] = byte_extent_of(view);
  const std::byte* begin = static_cast<const std::byte*>(view.data) + first;
  std::vector<std::byte> copy(begin, begin + count);
  view.data = copy.data() - first;
  return copy;
}

void multiply_views(const Entry& entry, const View& a, const View& b, const MutableView& c,
                    std::complex<double> alpha, std::complex<double> beta, const Options& options) {
  try {
    try {
      matmul(a, b, c, alpha, beta, options);
    } catch (const OverlapError&) {
      // The standard forbids an output that overlaps an input, but other libraries let it pass.
      View own_a = a;
      View own_b = b;
      const std::array copies = {detach(own_a), detach(own_b)};
      matmul(own_a, own_b, c, alpha, beta, options);
    }
  } catch (const std::exception& error) {
    give_up(entry.symbol, error.what());
  }
}

DType output_type(const Entry& entry) {
  return size_of(entry.dtype) == 2 ? DType::f32 : entry.dtype;
}

/// A group of a grouped batch, whose first pointers are at `first` in the lists.
class Group {
 public:
  Group(const Entry& entry, const Gemm& shape, Index first)
      : entry_(entry), shape_(shape), first_(first) {}

  void run() {
    const double work = work_of(shape_).multiplications();
    const int allowed = threads_for(entry_, work * static_cast<double>(shape_.count));
    Gemm all = item(0);
    all.count = shape_.count;
    if (find_stride(shape_.a, all.a) && find_stride(shape_.b, all.b) &&
        find_stride(shape_.c, all.c) && !outputs_overlap(all)) {
      return multiply(entry_, all, allowed);
    }
    // With enough products to go round, each thread takes whole ones.
    const int threads = allowed > 0 ? allowed : default_threads();
    const bool shares = shape_.count >= Index{4} * threads &&
                        work * static_cast<double>(shape_.count) >= kLeastForThreads;
    // NOLINTNEXTLINE(bugprone-exception-escape): only a view of over 8 axes throws.
    const auto task = [](void* self, Index) noexcept { static_cast<Group*>(self)->take_items(1); };
    if (!shares || !run_together(threads, task, this)) take_items(allowed);
  }

 private:
  const void* pointer(const Stored& list, Index i) const {
    return static_cast<const void* const*>(list.data)[first_ + i];
  }

  Gemm item(Index i) const {
    Gemm one = shape_;
    one.count = 1;
    for (Stored* x : {&one.a, &one.b, &one.c}) x->data = pointer(*x, i);
    return one;
  }

  /// Whether the list ascends in even steps, as those of a tensor's matrices do.
  bool find_stride(const Stored& list, Stored& strided) const {
    const auto gap = [&](Index i) {
      return reinterpret_cast<std::intptr_t>(pointer(list, i)) -
             reinterpret_cast<std::intptr_t>(pointer(list, i - 1));
    };
    const Index size = size_of(entry_.dtype);
    strided.stride = shape_.count > 1 ? gap(1) / size : 0;
    for (Index i = 1; i < shape_.count; ++i) {
      if (gap(i) != strided.stride * size) return false;
    }
    return strided.stride >= 0;
  }

  void take_items(int threads) {
    for (Index i = next_++; i < shape_.count; i = next_++) multiply(entry_, item(i), threads);
  }

  const Entry& entry_;
  Gemm shape_;
  Index first_;
  std::atomic<Index> next_ = 0;
};

}  // namespace

void multiply(const Entry& entry, const Gemm& call, int threads) {
  // By columns it is Cᵀ = Bᵀ·Aᵀ by rows, in which form a tiny product needs no plan.
  const bool flips = call.layout == kColumnMajor;
  const Index m = flips ? call.n : call.m;
  const Index n = flips ? call.m : call.n;
  const Index k = call.alpha.is_zero() ? 0 : call.k;
  Options options;
  if (entry.variant == Variant::three_m && std::min({m, n, k}) >= kLeastFor3m)
    options = {.accuracy = Accuracy::relaxed, .plan = "3m,levels=0"};
  options.threads = threads;
  multiply_views(entry,
                 matrix_of<const void>(flips ? call.b : call.a, entry.dtype, kRowMajor,
                                       flips ? call.op_b : call.op_a, m, k, call.count),
                 matrix_of<const void>(flips ? call.a : call.b, entry.dtype, kRowMajor,
                                       flips ? call.op_a : call.op_b, k, n, call.count),
                 matrix_of<void>(call.c, output_type(entry), kRowMajor, kPlain, m, n, call.count),
                 call.alpha, call.beta, options);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a view of over 8 axes throws.
void compute(const Entry& entry, const Gemm& call) noexcept {
  if (is_refused(entry, call) || call.m == 0 || call.n == 0 || call.count == 0) return;
  const double work = work_of(call).multiplications() * static_cast<double>(call.count);
  multiply(entry, call, threads_for(entry, work));
}

// NOLINTNEXTLINE(bugprone-exception-escape)
void compute(const Entry& entry, const GemmGroups& call) noexcept {
  if (is_refused(entry, call)) return;
  for (Index i = 0, first = 0; i < call.count; ++i) {
    const Gemm shape = call.group(i);
    if (shape.m > 0 && shape.n > 0 && shape.count > 0) Group(entry, shape, first).run();
    first += shape.count;
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape)
void compute(const Entry& entry, const Gemv& call) noexcept {
  if (is_refused(entry, call) || call.m == 0 || call.n == 0) return;
  const bool transposed = call.op == kTransposed || call.op == kAdjoint;
  const Index rows = transposed ? call.n : call.m;
  const Index cols = call.alpha.is_zero() ? 0 : transposed ? call.m : call.n;
  Options options;
  options.threads = threads_for(entry, work_of(call).multiplications());
  multiply_views(entry,
                 matrix_of<const void>(call.a, entry.dtype, call.layout, call.op, rows, cols),
                 vector_of<const void>(call.x, entry.dtype, cols),
                 vector_of<void>(call.y, entry.dtype, rows), call.alpha, call.beta, options);
}

}  // namespace cliffless::blas
