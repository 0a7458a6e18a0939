// syrk and herk. The triangle is cut into small squares on the diagonal, and squares beside them
// whose sides double from level to level:
//
//     d . . .
//     1 d . .      Each level is one batch of products, which all the threads share.
//     2 2 d .      Only the blocks `d` compute elements that are not wanted, in a buffer.
//     2 2 1 d
#include <algorithm>
#include <cstring>
#include <vector>

#include "arguments.hpp"
#include "choice.hpp"
#include "products.hpp"

namespace cliffless::blas {
namespace {

/// The side of a block on the diagonal. Larger ones waste more, but run nearer to the peak.
Index diagonal_side(Index n) { return std::min<Index>(n, n < 768 ? 48 : 96); }

std::byte* bytes(const Stored& x) { return static_cast<std::byte*>(const_cast<void*>(x.data)); }

/// Everything is row-major: a column-major C is the other triangle of the conjugate update.
class Update {
 public:
  Update(const Entry& entry, const Syrk& call, int threads)
      : entry_(entry),
        call_(call),
        threads_(threads),
        size_(size_of(entry.dtype)),
        hermitian_(entry.variant == Variant::hermitian),
        lower_((call.triangle == kLower) == (call.layout == kRowMajor)),
        by_rows_(by_rows(call.layout, call.op)) {
    if (call.alpha.is_zero()) call_.k = 0;
    if (call_.k > 0) detach_input();
  }

  /// Every level reads all of A, so a long one is taken in slabs that stay in the cache meanwhile.
  void run() {
    constexpr Index kSlabBytes = 2 << 20;
    const Index slab = std::max<Index>(kSlabBytes / size_ / call_.n / 256, 8) * 256;
    for (Index left = call_.k;; call_.beta = 1.0) {
      call_.k = left < 2 * slab ? left : slab;
      run_slab();
      if ((left -= call_.k) == 0) return;
      call_.a = advanced(call_.a, entry_.dtype, by_rows_ ? slab : slab * call_.a.leading);
    }
  }

 private:
  void run_slab() const {
    const Index n = call_.n;
    const Index least = diagonal_side(n);
    on_diagonal(0, least, n / least);
    on_diagonal(n - n % least, n % least, 1);
    for (Index side = least; side < n; side *= 2) {
      const Index left = n % (2 * side);
      off_diagonal(0, side, side, n / (2 * side));
      off_diagonal(n - left, side, left - side, 1);
    }
  }

  /// C is written in several steps, so an A that may lie in it is copied first.
  void detach_input() {
    const Index lines = by_rows_ ? call_.n : call_.k;
    const Index length = by_rows_ ? call_.k : call_.n;
    const std::byte* a_end = bytes(call_.a) + ((lines - 1) * call_.a.leading + length) * size_;
    const std::byte* c_end = bytes(c_from(call_.n - 1, call_.n));
    if (!std::less()(call_.a.data, static_cast<const void*>(c_end)) ||
        !std::less()(call_.c.data, static_cast<const void*>(a_end))) {
      return;
    }
    own_a_.resize(lines * length * size_);
    for (Index i = 0; i < lines; ++i) {
      std::memcpy(&own_a_[i * length * size_], bytes(call_.a) + i * call_.a.leading * size_,
                  length * size_);
    }
    call_.a = {own_a_.data(), length};
  }

  Stored c_from(Index i, Index j) const {
    return advanced(call_.c, entry_.dtype, i * call_.c.leading + j);
  }

  /// Updates `count` blocks into `out`. The first is at (i, j) of C, and the next `step` further
  /// along the diagonal.
  void blocks(Index i, Index j, Index rows, Index cols, Index count, Index step, Stored out) const {
    const Index row_stride = call_.k == 0 ? 0 : by_rows_ ? call_.a.leading : 1;
    const auto rows_from = [&](Index first) {
      Stored x = advanced(call_.a, entry_.dtype, first * row_stride);
      x.stride = step * row_stride;
      return x;
    };
    const int across = hermitian_ ? kAdjoint : kTransposed;
    multiply(entry_,
             {kRowMajor, by_rows_ ? kPlain : across, by_rows_ ? across : kPlain, rows, cols,
              call_.k, call_.alpha, rows_from(i), rows_from(j), call_.beta, out, true, count},
             threads_);
  }

  /// The blocks between the diagonal's `side` elements from `first`, and its next `next`.
  void off_diagonal(Index first, Index side, Index next, Index count) const {
    if (next <= 0 || count == 0) return;
    const Index i = lower_ ? first + side : first;
    const Index j = lower_ ? first : first + side;
    Stored out = c_from(i, j);
    out.stride = 2 * side * (out.leading + 1);
    blocks(i, j, lower_ ? next : side, lower_ ? side : next, count, 2 * side, out);
  }

  void on_diagonal(Index first, Index side, Index count) const {
    if (side == 0) return;
    std::vector<std::byte> buffer(count * side * side * size_);
    const auto copy_triangles = [&](bool to_c) {
      for (Index row = 0; row < count * side; ++row) {
        const Index within = row % side;
        const Index start = lower_ ? 0 : within;
        std::byte* in_c = bytes(c_from(first + row, first + row - within + start));
        std::byte* in_buffer = &buffer[(row * side + start) * size_];
        std::byte* to = to_c ? in_c : in_buffer;
        std::memcpy(to, to_c ? in_buffer : in_c, (lower_ ? within + 1 : side - within) * size_);
        // herk ignores the diagonal's imaginary parts, and leaves them zero.
        if (hermitian_) std::memset(to + (within - start) * size_ + size_ / 2, 0, size_ / 2);
      }
    };
    if (!call_.beta.is_zero()) copy_triangles(false);
    blocks(first, first, side, side, count, side, {buffer.data(), side, side * side});
    copy_triangles(true);
  }

  const Entry& entry_;
  Syrk call_;
  int threads_;
  Index size_;
  bool hermitian_;
  bool lower_;
  /// Whether the n vectors whose products C holds are contiguous.
  bool by_rows_;
  std::vector<std::byte> own_a_;
};

}  // namespace

void compute(const Entry& entry, const Syrk& call) noexcept {
  if (is_refused(entry, call) || call.n == 0) return;
  if ((call.alpha.is_zero() || call.k == 0) && call.beta == 1.0) return;
  try {
    const int threads = threads_for(entry, work_of(call).multiplications());
    Update(entry, call, threads).run();
  } catch (const std::exception& error) {
    give_up(entry.symbol, error.what());
  }
}

}  // namespace cliffless::blas
