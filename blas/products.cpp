// Checks the arguments in the reference's order, and turns them into views.
#include <cliffless/matmul.hpp>
#include <vector>

#include "core/extent.hpp"
#include "routines.hpp"

namespace cliffless::blas {

/// Views start as copies of this. Were it constant, g++ would clear them with `rep stos`, which
/// takes as long as a tiny product.
template <class Void>
constinit BasicView<Void> blank_view;

namespace {

/// 3M and the classical product take about as long where the shortest side is a little shorter.
constexpr Index kLeastFor3m = 256;

bool is_layout(int flag) { return flag == kRowMajor || flag == kColumnMajor; }
bool is_op(int flag) { return flag >= kPlain && flag <= kConjugate; }

/// Whether the rows of op(X) are contiguous.
bool by_rows(int layout, int op) {
  return (layout == kRowMajor) == (op == kPlain || op == kConjugate);
}

bool is_short(const Stored& x, bool rows_first, Index rows, Index cols) {
  return x.leading < std::max<Index>(rows_first ? cols : rows, 1);
}

/// The outputs of a batch follow each other, or lie side by side within the leading dimension.
bool outputs_overlap(const Gemm& g) {
  if (g.count <= 1 || g.m <= 0 || g.n <= 0) return false;
  const Index length = g.layout == kRowMajor ? g.n : g.m;
  const Index lines = g.layout == kRowMajor ? g.m : g.n;
  const auto spans = [&](Index room, Index count, Index step) {
    return static_cast<double>(room - length) >=
           static_cast<double>(count - 1) * static_cast<double>(step);
  };
  return !spans(g.c.stride, lines, g.c.leading) &&
         !(g.c.stride >= length && spans(g.c.leading, g.count, g.c.stride));
}

/// The place of the first that is true, from 1, or 0.
int first_of(std::initializer_list<bool> faults) {
  const bool* found = std::ranges::find(faults, true);
  return found == faults.end() ? 0 : static_cast<int>(found - faults.begin()) + 1;
}

/// Its position in CBLAS's list, which has the layout first.
int bad_argument(const Gemm& g) {
  const int fault = first_of({!is_layout(g.layout), !is_op(g.op_a), !is_op(g.op_b), g.m < 0,
                              g.n < 0, g.k < 0, is_short(g.a, by_rows(g.layout, g.op_a), g.m, g.k),
                              g.a.stride < 0, is_short(g.b, by_rows(g.layout, g.op_b), g.k, g.n),
                              g.b.stride < 0, is_short(g.c, g.layout == kRowMajor, g.m, g.n),
                              g.c.stride < 0 || outputs_overlap(g), g.count < 0});
  constexpr int kSingle[] = {0, 1, 2, 3, 4, 5, 6, 9, 0, 11, 0, 14, 0, 0};
  constexpr int kBatched[] = {0, 1, 2, 3, 4, 5, 6, 9, 10, 12, 13, 16, 17, 18};
  return (g.batched ? kBatched : kSingle)[fault];
}

int bad_argument(const Gemv& g) {
  constexpr int kPositions[] = {0, 1, 2, 3, 4, 7, 9, 12};
  return kPositions[first_of({!is_layout(g.layout), !is_op(g.op), g.m < 0, g.n < 0,
                              is_short(g.a, g.layout == kRowMajor, g.m, g.n), g.x.leading == 0,
                              g.y.leading == 0})];
}

template <class Call>
bool is_refused(const Entry& entry, const Call& call) {
  const int position = bad_argument(call);
  if (position != 0) report(entry, entry.cblas ? position : position - 1);
  return position != 0;
}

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
  if (x.leading < 0 && length > 0)
    x.data = static_cast<const std::byte*>(x.data) + (1 - length) * x.leading * size_of(dtype);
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

void multiply(const Entry& entry, const View& a, const View& b, const MutableView& c, Scalar alpha,
              Scalar beta, const Options& options = {}) {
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
    give_up(entry, error.what());
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a view of over 8 axes throws.
void gemm(const Entry& entry, const Gemm& call) noexcept {
  if (is_refused(entry, call) || call.m == 0 || call.n == 0 || call.count == 0) return;
  if (entry.dtype == DType::bf16 && host_takes(entry, call)) return;
  // By columns it is Cᵀ = Bᵀ·Aᵀ by rows, in which form a tiny product needs no plan.
  const bool flips = call.layout == kColumnMajor;
  const Index m = flips ? call.n : call.m;
  const Index n = flips ? call.m : call.n;
  const Index k = call.alpha == 0.0 ? 0 : call.k;
  const DType sums = entry.dtype == DType::bf16 ? DType::f32 : entry.dtype;
  Options options;
  if (entry.three_m && std::min({m, n, k}) >= kLeastFor3m)
    options = {.accuracy = Accuracy::relaxed, .plan = "3m,levels=0"};
  multiply(entry,
           matrix_of<const void>(flips ? call.b : call.a, entry.dtype, kRowMajor,
                                 flips ? call.op_b : call.op_a, m, k, call.count),
           matrix_of<const void>(flips ? call.a : call.b, entry.dtype, kRowMajor,
                                 flips ? call.op_a : call.op_b, k, n, call.count),
           matrix_of<void>(call.c, sums, kRowMajor, kPlain, m, n, call.count), call.alpha,
           call.beta, options);
}

// NOLINTNEXTLINE(bugprone-exception-escape)
void gemv(const Entry& entry, const Gemv& call) noexcept {
  if (is_refused(entry, call) || call.m == 0 || call.n == 0) return;
  const bool transposed = call.op == kTransposed || call.op == kAdjoint;
  const Index rows = transposed ? call.n : call.m;
  const Index cols = call.alpha == 0.0 ? 0 : transposed ? call.m : call.n;
  multiply(entry, matrix_of<const void>(call.a, entry.dtype, call.layout, call.op, rows, cols),
           vector_of<const void>(call.x, entry.dtype, cols),
           vector_of<void>(call.y, entry.dtype, rows), call.alpha, call.beta);
}

}  // namespace cliffless::blas
